// One stripe of an rdma link. Payloads and controls use its queue pair. Frames and heartbeats stay on its TCP
// connection, where the side that was dialled also sends an invitation: the port and the secret for the RDMA
// connection.
#pragma once

#include "../wire.h"
#include "queue.h"
#include "slot_pins.h"

namespace offramp::plane::rdma {

class RdmaTransport final : public Transport, Wire::Reader {
 public:
  // `find_path` throws if the device cannot be opened, which the other side is then told.
  RdmaTransport(TransportParams& params, std::function<Path()> find_path);

  void SendFrame(std::string frame) override { wire_.SendFrame(frame); }

  void Read(const SlotSpan& into, Remote from, Done done) override;
  void Write(const SlotSpan& from, Remote to, Done done) override;
  void Flush(Done done) override;

  Remote Expose(const SlotSpan& room, uint64_t group) override;
  void SendControl(const Control& control) override;
  void SendMessage(const SlotSpan& from, const Control& credit, Done done) override;

  bool IsQuiet() const override { return wire_.quiet(); }
  void Transmit() override;
  void Close(const std::string& reason) override;

 private:
  Wire::Payload OnHeader(const Header& header) override;
  void OnRecord(const Header& header, std::string collected) override;
  void OnWireClosed(const std::string& reason, bool hung_up) override;

  const Path& path();
  Queue& MakeQueue();
  void Invite();
  void Add(Work work);
  void Fail(const std::exception& error);

  Loop& loop_;
  Handler& handler_;
  const std::function<Path()> find_path_;
  const bool dialled_;
  std::optional<Path> path_;
  SlotPins slots_;
  Backlog backlog_;
  // The side that dialled has none until it is invited.
  std::optional<Queue> queue_;
  Loop::Timer invitation_timer_;
  // Set when it begins to close.
  std::optional<CloseInfo> closure_;
  Wire wire_;
};

}  // namespace offramp::plane::rdma
