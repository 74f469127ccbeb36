#include "worker.h"

#include <pthread.h>

#include <csignal>

namespace offramp::plane {
namespace {

// How much RunOnce may copy and reduce. A small call waits for about one iteration at each engine.
constexpr int64_t kBytesPerIteration = 1 << 20;

}  // namespace

void Worker::Routes::Set(const std::string& peer, std::shared_ptr<Link> link) {
  std::lock_guard lock(mutex_);
  if (link) {
    links_[peer] = std::move(link);
  } else {
    links_.erase(peer);
  }
}

std::shared_ptr<Link> Worker::Routes::Find(const std::string& peer) const {
  std::lock_guard lock(mutex_);
  const auto found = links_.find(peer);
  return found == links_.end() ? nullptr : found->second;
}

Worker::Worker(Shared& shared, uint32_t stripe, Worker* main)
    : staging(loop, shared.budget,
              [this] { EnqueueOnMain([&listener = listener_] { listener.OnStagingPressure(); }); }),
      executor(*this, stripe, shared.kernels, shared.budget, staging),
      shared_(shared),
      listener_(shared.listener),
      stripe_(stripe),
      main_(main ? main : this) {
  if (main) thread_ = std::thread([this] { RunThread(); });
}

Worker::~Worker() {
  if (!thread_.joinable()) {
    CloseAll();
    return;
  }
  loop.Post([this] { ending_ = true; });
  thread_.join();
}

void Worker::RunThread() {
  // The main thread handles signals.
  sigset_t all;
  sigfillset(&all);
  // A blocked SIGBUS would kill the process instead of reaching the handler in system/truncation.h.
  sigdelset(&all, SIGBUS);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);
  pthread_setname_np(pthread_self(), ("offramp-" + std::to_string(stripe_)).c_str());
  for (bool more = false; !ending_; more = RunOnce()) loop.Poll(more ? 0 : -1);
  CloseAll();
}

void Worker::CloseAll() {
  while (!connections_.empty()) connections_.begin()->second->Close("this agent is stopping");
  loop.Clear();
}

bool Worker::RunOnce() {
  loop.RunDeferred();
  executor.Work(kBytesPerIteration);
  Transmit();
  return loop.HasDeferred() || executor.HasWork() || !transmitting_.empty();
}

void Worker::Transmit() {
  for (const Key& key : std::exchange(transmitting_, {})) {
    if (const auto found = connections_.find(key); found != connections_.end()) found->second->Transmit();
  }
}

void Worker::Open(std::shared_ptr<Link> link, uint32_t stripe, Descriptor socket, bool dialled) {
  if (link->closed.load(std::memory_order_relaxed)) return;
  const Key key{link->id, stripe};
  if (const auto old = connections_.find(key); old != connections_.end()) old->second->Close("it was dialled again");
  const auto connection = std::make_shared<Connection>(static_cast<Connection::Owner&>(*this), std::move(link), stripe);
  connections_.emplace(key, connection);
  connection->Open(loop, staging, std::move(socket), dialled, shared_.silence_seconds);
  // Fail the waiting steps, or they would ask for a new connection forever.
  if (connection->closure) executor.Refuse(*connection->link, connection->closure->AsFailure());
  executor.Resume();
}

Connection* Worker::Find(const Link& link) {
  const auto found = connections_.find({link.id, stripe_});
  return found == connections_.end() ? nullptr : found->second.get();
}

bool Worker::Close(const Link& link, const std::string& reason) {
  bool fenced = true;
  for (;;) {
    const auto found = connections_.lower_bound({link.id, 0});
    if (found == connections_.end() || found->first.first != link.id) break;
    Connection& connection = *found->second;
    connection.Close(reason);
    fenced &= connection.closure->fenced;
  }
  executor.Resume();
  return fenced;
}

void Worker::OnOpened(Connection& connection) {
  if (connection.stripe == 0)
    EnqueueOnMain([&listener = listener_, link = connection.link->id] { listener.OnOpened(link); });
}

void Worker::OnFrame(Connection& connection, std::string frame) {
  Loop::Job job = [&listener = listener_, link = connection.link->id, frame = std::move(frame)] {
    listener.OnFrame(link, frame);
  };
  // Handle a rank's requests before its host's report that the rank has left, even if that report was read first.
  connection.link->IsLane() ? loop.DeferAhead(std::move(job)) : EnqueueOnMain(std::move(job));
}

void Worker::WantTransmit(Connection& connection) {
  transmitting_.emplace_back(connection.link->id, connection.stripe);
}

void Worker::OnClosed(Connection& connection, const CloseInfo& closure) {
  const Key key{connection.link->id, connection.stripe};
  if (!closure.fenced) connection.link->unfenced.store(true, std::memory_order_relaxed);
  loop.Defer([closed = std::move(connections_.extract(key).mapped())] {});
  EnqueueOnMain([&listener = listener_, key, closure] { listener.OnClosed(key.first, key.second, closure); });
}

Connection* Worker::FindOrConnect(const std::shared_ptr<Link>& link) {
  Connection* connection = Find(*link);
  if (connection || stripe_ == 0) return connection;
  if (link->NeedsSecondaries()) {
    EnqueueOnMain([&listener = listener_, id = link->id, stripe = stripe_] { listener.OnSecondaryNeeded(id, stripe); });
    return nullptr;
  }
  Open(link, stripe_, Descriptor(), false);
  return Find(*link);
}

std::shared_ptr<Link> Worker::LinkToPeer(uint64_t group, const std::string& peer) {
  std::shared_ptr<Link> link = shared_.routes.Find(peer);
  if (!link) EnqueueOnMain([&listener = listener_, group, peer] { listener.OnPeerNeeded(group, peer); });
  return link;
}

void Worker::OnFailed(const Task* task, const Fault& fault) {
  EnqueueOnMain([&listener = listener_, task, fault] { listener.OnFailed(task, fault); });
}

void Worker::OnStripeDone(const Task* task, bool fenced, bool released) {
  EnqueueOnMain([&listener = listener_, task, fenced, released] { listener.OnStripeDone(task, fenced, released); });
}

}  // namespace offramp::plane
