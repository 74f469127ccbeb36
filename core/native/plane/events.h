// What the data plane leaves to its owner. All are called on the main thread, from Plane::Drive, and may call the
// plane.
#pragma once

#include <string>
#include <vector>

#include "direct/shape.h"
#include "execution/task.h"

namespace offramp::plane {

// A rank's call that its owner must answer.
struct Ticket {
  uint32_t rank;
  uint64_t ticket;
  // Where it came from.
  uint32_t link;
};

// One rank's side of a call, as far as its program depends on it.
struct RankArguments {
  std::string encoded;
  bool in_place;
};

class Events {
 public:
  // The side that was dialled has spoken.
  virtual void LinkOpened(uint32_t link) = 0;
  // One that is not part of a collective, or not of a group that the plane has.
  virtual void LinkFrame(uint32_t link, std::string_view frame) = 0;
  // Not called for Plane::Close.
  virtual void LinkClosed(uint32_t link, const Closure& closure) = 0;
  // Answered with Plane::Attach or Plane::Refuse. It may be repeated until then.
  virtual void SecondaryNeeded(uint32_t link, uint32_t stripe) = 0;
  virtual void SecondaryClosed(uint32_t link, uint32_t stripe) = 0;
  // Answered with Plane::Route, or by stopping what the group runs.
  virtual void PeerNeeded(uint64_t group, const std::string& peer) = 0;

  // Of a direct lane. It is asked about a call that is new or out of the ordinary, and answers at once.
  virtual Shape CheckCall(uint32_t link, const Standing& standing, std::string_view call) = 0;
  virtual void CallCancelled(uint32_t link, uint64_t group) = 0;

  // A call of a new shape. Answered with Group::Load, before which no later call starts.
  virtual void ProgramNeeded(uint64_t group, uint64_t sequence, const std::vector<RankArguments>& all_args) = 0;
  // The call is agreed, but some engine had no staging to spare. Answered with Group::Proceed.
  virtual void ReserveNeeded(uint64_t group, uint64_t sequence, size_t bytes) = 0;
  virtual void ReserveReleased(uint64_t group, uint64_t sequence) = 0;
  // The ranks disagree, or one refused. `all_args` is an encoded RankArgumentsList with every rank's.
  virtual void CallMismatched(uint64_t group, uint64_t sequence, const std::vector<Ticket>& tickets,
                              std::string_view all_args) = 0;
  // It was cut off, and nothing touches its buffers any more.
  virtual void CallStopped(uint64_t group, uint64_t sequence, const std::vector<Ticket>& tickets) = 0;
  virtual void CallOverdue(uint64_t group, uint64_t sequence, uint32_t rank, uint64_t timeout_ms) = 0;
  // It must be cut off from the start. A buffer counts two for each rank of this engine.
  virtual void GroupFailed(uint64_t group, const Fault& fault) = 0;
  // A call has ended while no rank is attached.
  virtual void GroupIdle(uint64_t group) = 0;
  // After Plane::CloseGroup, this is its last event.
  virtual void GroupClosed(uint64_t group) = 0;

 protected:
  ~Events() = default;
};

}  // namespace offramp::plane
