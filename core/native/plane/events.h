// The events that the data plane reports to its owner. Plane::Drive calls them on the main thread, and a handler may
// call the plane.
#pragma once

#include <string>
#include <vector>

#include "direct/shape.h"
#include "execution/task.h"

namespace offramp::plane {

// Identifies one rank's call, so that the owner can answer it.
struct Ticket {
  uint32_t rank;
  uint64_t ticket;
  // The link that the call arrived on.
  uint32_t link;
};

// The arguments of one rank's call that the program depends on.
struct RankArguments {
  std::string encoded;
  bool in_place;
};

class Events {
 public:
  // The first bytes have arrived from the other side.
  virtual void LinkOpened(uint32_t link) = 0;
  // A frame that the plane does not handle: it is not part of a collective, or its group is not open here.
  virtual void LinkFrame(uint32_t link, std::string_view frame) = 0;
  // Not called for Plane::Close.
  virtual void LinkClosed(uint32_t link, const CloseInfo& closure) = 0;
  // The owner answers with Plane::Attach or Plane::Refuse. The event may repeat until then.
  virtual void SecondaryNeeded(uint32_t link, uint32_t stripe) = 0;
  virtual void SecondaryClosed(uint32_t link, uint32_t stripe) = 0;
  // The owner answers with Plane::Route, or stops the group's tasks.
  virtual void PeerNeeded(uint64_t group, const std::string& peer) = 0;

  // Checks a direct rank's call, synchronously. The lane asks only if the shape is new, the sequence number is
  // unexpected or a limit is reached.
  virtual Shape CheckCall(uint32_t link, const LaneState& state, std::string_view call) = 0;
  virtual void CallCancelled(uint32_t link, uint64_t group) = 0;

  // A call has a new shape. The owner answers with Group::Load, and no later call starts until then.
  virtual void ProgramNeeded(uint64_t group, uint64_t sequence, const std::vector<RankArguments>& all_args) = 0;
  // The engines agree on the call, but one of them could not reserve staging. The owner answers with Group::Proceed.
  virtual void ReserveNeeded(uint64_t group, uint64_t sequence, size_t bytes) = 0;
  virtual void ReserveReleased(uint64_t group, uint64_t sequence) = 0;
  // The ranks' arguments differ, or one rank's call was refused. `all_args` is an encoded RankArgumentsList of all
  // ranks.
  virtual void CallMismatched(uint64_t group, uint64_t sequence, const std::vector<Ticket>& tickets,
                              std::string_view all_args) = 0;
  // The call was stopped by Group::CutOff, and nothing touches its buffers any more.
  virtual void CallStopped(uint64_t group, uint64_t sequence, const std::vector<Ticket>& tickets) = 0;
  virtual void CallOverdue(uint64_t group, uint64_t sequence, uint32_t rank, uint64_t timeout_ms) = 0;
  // The owner must answer with Group::CutOff(0). Fault::buffer counts two buffers for each local rank: input, then
  // output.
  virtual void GroupFailed(uint64_t group, const Fault& fault) = 0;
  // A call has ended while no rank is attached.
  virtual void GroupIdle(uint64_t group) = 0;
  // The group's last event, after Plane::CloseGroup.
  virtual void GroupClosed(uint64_t group) = 0;

 protected:
  ~Events() = default;
};

}  // namespace offramp::plane
