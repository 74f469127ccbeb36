// Makes a reliable connection with librdmacm, and another whenever that one breaks. One side listens for as long as it
// lives, and the other dials. Only a caller that shows the secret is accepted.
#pragma once

#include <array>
#include <optional>

#include "domain.h"

namespace offramp::plane::rdma {

using Secret = std::array<uint8_t, 16>;
Secret NewSecret();

// For what has ended a connection.
Closure ClosureFor(const std::exception& error);

// What each side tells the other as they connect.
struct Greeting {
  // How many receives have completed, on all earlier connections.
  uint64_t received;
  // A byte that may always be read.
  uint64_t flush_address;
  uint32_t flush_key, unused;
};

// What all connections of a link have in common.
struct Path {
  std::shared_ptr<Domain> domain;
  Address remote;
  uint8_t traffic_class;
};

// Its methods throw what should end it for good.
class Connector {
 public:
  class Owner {
   public:
    // Gives a new connection its queue pair.
    virtual Greeting Equip(rdma_cm_id* id) = 0;
    // The connection can take work.
    virtual void OnConnected(const Greeting& theirs) = 0;
    // The queue pair is about to be destroyed, and then has been.
    virtual void OnBreaking(const std::string& why) = 0;
    virtual void OnBroken() = 0;

   protected:
    ~Owner() = default;
  };

  // Runs a job of the loop's, and deals with what it throws.
  using Guard = std::function<void(const Loop::Job&)>;

  Connector(Loop& loop, const Path& path, Owner& owner, const Guard& guard);

  // Returns the port.
  uint16_t Listen(const Secret& secret);
  // Makes the present connection the last.
  void StopListening() { listener_.reset(); }
  void Dial(uint16_t port, const Secret& secret);
  // Gives up the connection. The listener's doing so is what tells the dialler to make another.
  void Restart(const std::string& why);
  // Destroys the queue pair, and tells the owner nothing.
  void Close();

  ibv_qp* qp() const { return id_ ? id_->qp : nullptr; }

 private:
  // A connection's private data, of which a request has room for 56 bytes. clients/c/direct/rdma.c has it too.
  struct Hello {
    Secret secret;
    // Counts the dialler's requests, so that one that comes late cannot replace its successor.
    uint64_t attempt;
    Greeting greeting;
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
  Greeting theirs_{};
};

}  // namespace offramp::plane::rdma
