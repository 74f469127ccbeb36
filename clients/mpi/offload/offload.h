// One collective that is offered to the DPUs, from the program's buffers to the DPU and back, or else to MPI.
#pragma once

#include <algorithm>
#include <optional>

#include "../communicators/communicators.h"
#include "../datatypes/buffer.h"
#include "../datatypes/reductions.h"
#include "../datatypes/scratch.h"
#include "../report.h"

namespace shim {

// Makes a form of the same call in MPI. It keeps whatever the program may free meanwhile.
using MpiCall = std::function<int(MPI_Comm, Form, MPI_Request*)>;

// This rank's part. With MPI_IN_PLACE, `input` is where MPI says that the input is.
struct Collective {
  std::optional<Buffer> input, output;
  Elements elements = {};
  int root = 0;
  // In Offramp's elements, when blocks are uneven.
  std::vector<uint64_t> counts = {}, receive_counts = {};
  // Where this rank's own block lies in the result of a gather, in bytes.
  size_t own_offset = 0;
  Kind kind = {};

  // Of its larger buffer.
  size_t bytes() const { return std::max(input ? input->bytes() : 0, output ? output->bytes() : 0); }
  bool is_valid() const;
};

// Why this rank's buffers cannot go to the DPU, or nothing if they can.
std::optional<Reason> refusal_of(const Collective& collective, bool in_place);
// Why the group cannot take the next call of this kind, or nothing if it can. `is_decided` is false if the call still
// waits for a Decision.
std::optional<Reason> refusal_of(Group& group, Kind kind, bool is_decided);

// Takes this rank's turn at a collective, so that it goes to MPI on every rank.
void refuse(Communicator& communicator, Kind kind, std::shared_ptr<Decision> decision);

class Offload {
 public:
  // `verdict` is that of its turn, if any.
  Offload(MPI_Comm comm, Communicator& communicator, Kind kind, std::shared_ptr<Decision> decision);

  // First, unless the call is blocking: one of these sees to it that MPI can still run the call later. A blocking call
  // that is refused ends at once, and its caller must then make it in MPI.
  int prepare_fallback(MpiCall in_mpi);
  void prepare_fallback(MPI_Request persistent);
  // Then one of these. The call is under way, or has its place in a queue, when they return. The second takes no turn.
  void offer(Collective collective);
  void leave_to_mpi(Reason refusal);

  // Of its larger buffer.
  size_t bytes() const { return bytes_; }
  WaitRecord& wait_record() const { return communicator_->group->wait_records[static_cast<int>(kind_)]; }
  // Whether a rank has refused it.
  bool is_with_mpi() const { return refusal_ || (call_->done && call_->outcome.is_for_mpi()); }
  // Whether it moves only while MPI is called.
  bool needs_polling() const { return is_with_mpi() || (decision_ && !decision_->is_set()); }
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
  void queue_fallback();
  bool has_ended();
  bool place(Collective& collective, offramp_call& call);
  void count() const;

  const MPI_Comm comm_;
  const Kind kind_;
  const std::shared_ptr<Communicator> communicator_;
  const std::shared_ptr<Decision> decision_;
  Form form_ = Form::kBlocking;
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
