// One collective that is offered to the DPUs, from the program's buffers to the DPU and back, or else to MPI.
#pragma once

#include <optional>

#include "buffer.h"
#include "communicators.h"
#include "reductions.h"
#include "report.h"
#include "scratch.h"

namespace shim {

// Starts the same call in MPI, or makes its persistent form. It keeps whatever the program may free meanwhile.
using MpiCall = std::function<int(MPI_Comm, bool persistent, MPI_Request*)>;

// This rank's part. With MPI_IN_PLACE, `input` is where MPI says that the input is.
struct Collective {
  std::optional<Buffer> input, output;
  Elements elements = {};
  int root = 0;
  // In Offramp's elements, when blocks are uneven.
  std::vector<uint64_t> counts = {}, receive_counts = {};
  Kind kind = {};
};

// Takes this rank's turn at a collective, so that it goes to MPI on every rank.
void refuse(Communicator& communicator, Kind kind);

class Offload {
 public:
  Offload(MPI_Comm comm, std::shared_ptr<Communicator> communicator, Kind kind, MpiCall in_mpi);

  // First: sees to it that MPI can still run the call later. Returns MPI's error code.
  int keep_place();
  // Then one of these. The call is under way, or has its place in a queue, when they return.
  void offer(Collective collective);
  void leave_to_mpi(Reason refusal);

  // Of its larger buffer.
  size_t bytes() const { return bytes_; }
  WaitRecord& wait_record() const { return communicator_->group->wait_records[static_cast<int>(kind_)]; }
  // Whether a rank has refused it.
  bool is_with_mpi() const { return refusal_ || (call_->done && call_->outcome.is_for_mpi()); }
  // Returns true once the result is where the program wants it, or the call has failed. Not for two threads at once.
  bool complete();
  // Once it is complete.
  bool has_failed() const { return is_with_mpi() ? rerun_->code != MPI_SUCCESS : call_->outcome.code != OFFRAMP_OK; }
  // Once, if it has failed.
  int raise() const;

 private:
  struct Rerun {
    // On the duplicate, or by starting the persistent request if that is null.
    void start(const Duplicate* duplicate);

    MpiCall call;
    std::atomic<bool> started = false;
    MPI_Request request = MPI_REQUEST_NULL;
    int code = MPI_SUCCESS;
  };

  std::shared_ptr<Call> submit_call(Collective& collective);
  void fall_back_in_turn();
  bool has_ended();
  bool place(Collective& collective, offramp_call& call);
  void count() const;

  const MPI_Comm comm_;
  const Kind kind_;
  const std::shared_ptr<Communicator> communicator_;
  // This rank's own. If there is one, there is no `call_`.
  std::optional<Reason> refusal_;
  std::shared_ptr<Call> call_;
  const std::shared_ptr<Rerun> rerun_ = std::make_shared<Rerun>();
  Scratch packed_input_, packed_output_;
  size_t bytes_ = 0, copied_bytes_ = 0;
  // Only if it is packed.
  std::optional<Buffer> output_;
};

}  // namespace shim
