// Runs one collective on the DPUs, or in MPI if a rank refuses it.
#pragma once

#include <algorithm>
#include <optional>

#include "../communicators/communicators.h"
#include "../datatypes/buffer.h"
#include "../datatypes/reductions.h"
#include "../datatypes/scratch.h"
#include "../report.h"

namespace shim {

// Runs any form of the call in MPI. It owns copies of the arguments that the program may free.
using MpiCall = std::function<int(MPI_Comm, Form, MPI_Request*)>;

// This rank's part of a collective. With MPI_IN_PLACE, `input` is the part of the output that holds the input.
struct Collective {
  std::optional<Buffer> input, output;
  Elements elements = {};
  int root = 0;
  // The block sizes in elements, if they differ.
  std::vector<uint64_t> counts = {}, receive_counts = {};
  // Where this rank's own block lies in the result of a gather, in bytes.
  size_t own_offset = 0;
  Kind kind = {};

  // The size of the larger buffer.
  size_t bytes() const { return std::max(input ? input->bytes() : 0, output ? output->bytes() : 0); }
  bool is_valid() const;
};

// Why this rank's buffers cannot go to the DPU, or nothing if they can.
std::optional<Reason> refusal_of(const Collective& collective, bool in_place);
// Why the group cannot take the next call of this kind, or nothing if it can. `is_decided` is false if the call still
// waits for a Decision.
std::optional<Reason> refusal_of(Group& group, Kind kind, bool is_decided);

// Takes a sequence number for the call and refuses it, so that it goes to MPI on every rank.
void refuse(Communicator& communicator, Kind kind, std::shared_ptr<Decision> decision);

class Offload {
 public:
  // `decision` is null unless the call waits for a vote.
  Offload(MPI_Comm comm, Communicator& communicator, Kind kind, std::shared_ptr<Decision> decision);

  // Call one of these first, so that MPI can still run the call later. A blocking call needs neither: if it is refused,
  // it ends at once and the caller runs it in MPI.
  int prepare_fallback(MpiCall in_mpi);
  void prepare_fallback(MPI_Request persistent);
  // Then call one of these, which start or queue the call. `leave_to_mpi` takes no sequence number.
  void offer(Collective collective);
  void leave_to_mpi(Reason refusal);

  // The size of the larger buffer.
  size_t bytes() const { return bytes_; }
  WaitRecord& wait_record() const { return communicator_->group->wait_records[static_cast<int>(kind_)]; }
  // Whether a rank has refused the call.
  bool is_with_mpi() const { return refusal_ || (call_->done && call_->outcome.is_for_mpi()); }
  // Whether the call makes progress only while MPI is called.
  bool needs_polling() const { return is_with_mpi() || (decision_ && !decision_->is_set()); }
  // Returns true once the result is in the program's buffer, or the call has failed. Not thread-safe.
  bool complete();
  // Valid once `complete` has returned true.
  bool has_failed() const { return is_with_mpi() ? rerun_->code != MPI_SUCCESS : call_->outcome.code != OFFRAMP_OK; }
  // Reports the failure to the error handler, and returns its code. Call this exactly once for a failed call.
  int raise() const;

 private:
  struct Rerun {
    // Starts the call on `duplicate`, or starts the persistent request if `duplicate` is null.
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
  // Set if this rank refused the call. Then `call_` is null.
  std::optional<Reason> refusal_;
  std::shared_ptr<Call> call_;
  const std::shared_ptr<Rerun> rerun_ = std::make_shared<Rerun>();
  Scratch packed_input_, packed_output_;
  size_t bytes_ = 0, copied_bytes_ = 0;
  // Set only if the output must be unpacked.
  std::optional<Buffer> output_;
};

}  // namespace shim
