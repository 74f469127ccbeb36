// Makes a reliable connection with librdmacm, and reconnects whenever it breaks. One side keeps listening, and the
// other side dials. The listener accepts only a caller that presents the secret.
#pragma once

#include <array>
#include <optional>

#include "domain.h"

namespace offramp::plane::rdma {

using Secret = std::array<uint8_t, 16>;
Secret NewSecret();

// Describes a connection that an exception has ended.
CloseInfo ClosureFor(const std::exception& error);

// What each side tells the other as they connect.
struct ConnectInfo {
  // How many receives have completed, on all earlier connections.
  uint64_t received;
  // A byte that the other side may always read, to flush its writes.
  uint64_t flush_address;
  uint32_t flush_key, unused;
};

// What all connections of a link have in common.
struct Path {
  std::shared_ptr<Domain> domain;
  Address remote;
  uint8_t traffic_class;
};

// An exception from any method is fatal to the connector.
class Connector {
 public:
  class Owner {
   public:
    // Creates a new connection's queue pair, and returns what to tell the other side.
    virtual ConnectInfo CreateQueuePair(rdma_cm_id* id) = 0;
    // The connection can take work.
    virtual void OnConnected(const ConnectInfo& theirs) = 0;
    // Called just before the queue pair is destroyed, and just after.
    virtual void OnBreaking(const std::string& why) = 0;
    virtual void OnBroken() = 0;

   protected:
    ~Owner() = default;
  };

  // Runs an event handler, and handles its exceptions.
  using Guard = std::function<void(const Loop::Job&)>;

  Connector(Loop& loop, const Path& path, Owner& owner, const Guard& guard);

  // Returns the port.
  uint16_t Listen(const Secret& secret);
  // After this, the other side cannot reconnect.
  void StopListening() { listener_.reset(); }
  void Dial(uint16_t port, const Secret& secret);
  // Drops the connection and reconnects. When the listener drops it, the dialler notices and dials again.
  void Restart(const std::string& why);
  // Destroys the queue pair without calling the owner.
  void Close();

  ibv_qp* qp() const { return id_ ? id_->qp : nullptr; }

 private:
  // The private data of a connection request, which may have up to 56 bytes. clients/c/direct/rdma.c has the same
  // layout.
  struct Hello {
    Secret secret;
    // Numbers the dialler's requests, so that a late request cannot replace a newer one.
    uint64_t attempt;
    ConnectInfo info;
  };
  static_assert(sizeof(Hello) == 48);

  Id NewId();
  void Drop(const std::string& why);
  void DialAgain();
  void TakeEvents();
  void OnEvent(rdma_cm_event_type type, const std::optional<Hello>& hello);
  void OnRequest(Id id, const std::optional<Hello>& hello);
  bool KnowsSecret(const std::optional<Hello>& hello) const;
  // Returns the result of rdma_connect or rdma_accept.
  int Start(decltype(Library::rdma_connect) start);

  const Path& path_;
  Owner& owner_;
  Owned<rdma_event_channel, &Library::rdma_destroy_event_channel> events_;
  Id listener_, id_;
  Loop::Watch watch_;
  Loop::Timer redial_;
  Secret secret_{};
  // Set on the side that dials.
  uint16_t port_ = 0;
  uint64_t attempt_ = 0;
  // Requests since the last connection.
  int unanswered_ = 0;
  bool up_ = false, ever_up_ = false;
  ConnectInfo theirs_{};
};

}  // namespace offramp::plane::rdma
