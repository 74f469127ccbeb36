// One offloaded collective, from the program's buffers to the agent and back.
#pragma once

#include <optional>

#include "buffer.h"
#include "communicators.h"
#include "memory.h"
#include "reductions.h"

namespace shim {

// This rank's part. With MPI_IN_PLACE, `input` is where MPI says that the input is.
struct Collective {
  offramp_collective kind;
  std::optional<Buffer> input, output;
  Elements elements = {};
  int root = 0;
  // In Offramp's elements, when blocks are uneven.
  std::vector<uint64_t> counts = {}, receive_counts = {};
};

class Offload {
 public:
  // The call is under way, or has its place in the queue, when this returns.
  Offload(MPI_Comm comm, std::shared_ptr<Communicator> communicator, Collective collective);

  bool is_done() const { return call_->done; }
  bool has_failed() const { return is_done() && call_->outcome.code != OFFRAMP_OK; }
  // Once it is done: puts the result where the program wants it.
  void deliver();
  // Once it has failed.
  int raise() const;

 private:
  Outcome place(Collective& collective, offramp_call& call);

  const MPI_Comm comm_;
  const std::shared_ptr<Communicator> communicator_;
  std::shared_ptr<Call> call_;
  Staging staged_input_, staged_output_;
  // Only if it is staged.
  std::optional<Buffer> output_;
};

// Gives it an MPI request; or, if `request` is null, waits for it.
int track(std::unique_ptr<Offload> offload, MPI_Request* request);

}  // namespace shim
