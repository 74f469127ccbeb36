#include "plane.h"

namespace offramp::plane {
namespace {

// Drive returns after this long, so that the owner can do its other work.
constexpr int64_t kDriveUs = 1000;

}  // namespace

Plane::Plane(Events& events, const Kernels& kernels, size_t staging_bytes, uint32_t threads, int silence_seconds)
    : events_(events),
      shared_{*this, kernels, Budget(staging_bytes), {}, silence_seconds},
      eager_(kernels),
      workers_(threads) {
  main_ = (workers_.at(0) = std::make_unique<Worker>(shared_, 0, nullptr)).get();
}

Plane::~Plane() {
  workers_.resize(1);
  while (!links_.empty()) Close(links_.begin()->first, "this agent is stopping");
  running_.clear();
  lanes_.clear();
  groups_.clear();
  workers_.clear();
}

void Plane::Drive(bool ready) {
  if (ready) main_->loop.Poll(0);
  for (int64_t until = 0; main_->RunOnce();) {
    const int64_t now = NowUs();
    if (until == 0) until = now + kDriveUs;
    if (now > until) return Post([] {});
    if (main_->executor.HasWork()) main_->loop.Poll(0);
  }
}

Worker& Plane::WorkerAt(uint32_t stripe) {
  if (stripe >= workers_.size()) {
    throw ProtocolError("a frame asked for stripe " + std::to_string(stripe) + " of " +
                        std::to_string(workers_.size()));
  }
  if (!workers_[stripe]) workers_[stripe] = std::make_unique<Worker>(shared_, stripe, main_);
  return *workers_[stripe];
}

void Plane::EnqueueOnAll(const std::function<void(Worker&)>& job) {
  for (const auto& worker : workers_) {
    if (worker) worker->Enqueue([job, &worker = *worker] { job(worker); });
  }
}

uint32_t Plane::Open(std::shared_ptr<Link> link, Descriptor socket, bool dialled) {
  link->id = ++last_link_;
  links_[link->id].link = link;
  main_->Open(link, 0, std::move(socket), dialled);
  return link->id;
}

std::shared_ptr<Link> Plane::Find(uint32_t link) const {
  const auto found = links_.find(link);
  return found == links_.end() ? nullptr : found->second.link;
}

Transport* Plane::PrimaryOf(uint32_t id) const {
  const std::shared_ptr<Link> link = Find(id);
  const Connection* primary = link ? main_->Find(*link) : nullptr;
  return primary ? primary->transport() : nullptr;
}

void Plane::Send(uint32_t link, std::string frame) {
  if (Lane* lane = FindLane(link)) return lane->OnComplete(Complete::Read(Frame::Read(frame).body));
  Respond(link, std::move(frame));
}

void Plane::Respond(uint32_t link, std::string response) {
  if (Transport* primary = PrimaryOf(link)) primary->SendFrame(std::move(response));
}

void Plane::Probe(uint32_t link, Done done) {
  if (Transport* primary = PrimaryOf(link)) primary->Probe(std::move(done));
}

uint32_t Plane::OpenLane(std::shared_ptr<Link> link, Descriptor socket, const std::string& user, size_t max_calls) {
  std::shared_ptr<Lane::Account> account = accounts_[user].lock();
  if (!account) accounts_[user] = account = std::make_shared<Lane::Account>();
  const uint32_t id = Open(link, std::move(socket), true);
  lanes_[id] = std::make_shared<Lane>(Lane::Context{*this, events_, totals_, link, account, max_calls});
  return id;
}

Lane* Plane::FindLane(uint32_t link) const {
  const auto found = lanes_.find(link);
  return found == lanes_.end() ? nullptr : found->second.get();
}

void Plane::DropLane(uint32_t link) {
  Close(link, "it is no longer wanted");
  lanes_.erase(link);
  for (auto at = accounts_.begin(); at != accounts_.end();)
    at = at->second.expired() ? accounts_.erase(at) : std::next(at);
}

// Only the agreement round uses this. It sends to neighbours, whose links are up before the first call and are never
// paused.
void Plane::SendToPeer(const std::string& peer, std::string frame) {
  if (const std::shared_ptr<Link> link = shared_.routes.Find(peer)) Send(link->id, std::move(frame));
}

void Plane::Attach(uint32_t id, uint32_t stripe, Descriptor socket, bool dialled, bool served) {
  const std::shared_ptr<Link> link = Find(id);
  if (!link || stripe == 0 || !link->NeedsSecondaries()) return;
  Worker& worker = served ? *main_ : WorkerAt(stripe);
  worker.Enqueue([&worker, link, stripe, dialled, socket = std::make_shared<Descriptor>(std::move(socket))] {
    worker.Open(link, stripe, std::move(*socket), dialled);
  });
}

void Plane::Refuse(uint32_t id, uint32_t stripe, const std::string& reason) {
  const std::shared_ptr<Link> link = Find(id);
  if (!link) return;
  Worker& worker = WorkerAt(stripe);
  worker.Enqueue([&worker, link, reason] { worker.executor.Refuse(*link, {Failure::kLost, reason}); });
}

Plane::Activity Plane::ActivityOf(uint32_t id) const {
  const std::shared_ptr<Link> link = Find(id);
  const Connection* primary = link ? main_->Find(*link) : nullptr;
  return {link ? link->transfers.load(std::memory_order_relaxed) : 0, primary && primary->busy(),
          primary && primary->quiet()};
}

std::vector<std::pair<const char*, std::string>> Plane::Awaited(uint64_t key) const {
  std::vector<std::pair<const char*, std::string>> awaited;
  for (const auto& [id, entry] : links_) {
    const Connection* primary = main_->Find(*entry.link);
    const auto [data, credit] = primary ? primary->Awaits(key) : std::pair(false, false);
    if (data) awaited.emplace_back("data", entry.peer);
    if (credit) awaited.emplace_back("credit", entry.peer);
  }
  return awaited;
}

CloseInfo Plane::Close(uint32_t id, const std::string& reason) {
  // Send the queued frames first, if the socket has room.
  const std::shared_ptr<Link> link = Find(id);
  if (Connection* primary = link ? main_->Find(*link) : nullptr) primary->Transmit();
  return FinishClose(id, {reason, true});
}

// Closes the link's remaining connections. The link is fenced only if every connection was.
CloseInfo Plane::FinishClose(uint32_t id, CloseInfo closure) {
  const auto entry = links_.extract(id);
  if (!entry) return closure;
  const auto [link, peer] = entry.mapped();
  link->closed.store(true, std::memory_order_relaxed);
  if (shared_.routes.Find(peer) == link) shared_.routes.Set(peer, nullptr);
  closure.fenced &= main_->Close(*link, closure.reason) && !link->unfenced.load(std::memory_order_relaxed);
  link->RevokeAll();
  EnqueueOnAll([link = link, reason = closure.reason](Worker& worker) { worker.Close(*link, reason); });
  return closure;
}

void Plane::Route(const std::string& peer, uint32_t link, bool usable) {
  const auto found = links_.find(link);
  if (found == links_.end()) return;
  found->second.peer = peer;
  shared_.routes.Set(peer, usable ? found->second.link : nullptr);
  EnqueueOnAll([](Worker& worker) { worker.executor.Resume(); });
}

void Plane::OnOpened(uint32_t id) {
  const std::shared_ptr<Link> link = Find(id);
  if (!link) return;
  try {
    for (uint32_t stripe = 1; link->OpensEveryStripe() && stripe < threads(); stripe++) {
      Worker& worker = WorkerAt(stripe);
      worker.Enqueue([&worker, link, stripe] { worker.Open(link, stripe, Descriptor(), false); });
    }
  } catch (const std::system_error& error) {
    return events_.LinkClosed(id, Close(id, std::string("a thread cannot start: ") + error.what()));
  }
  events_.LinkOpened(id);
}

void Plane::OnFrame(uint32_t link, const std::string& frame) {
  if (links_.count(link) == 0) return;
  try {
    // Hold a reference, because an event handler may drop the lane.
    if (const auto lane = lanes_.find(link); lane != lanes_.end())
      return std::shared_ptr(lane->second)->OnRequest(frame);
    if (TakeFrame(link, frame)) return;
  } catch (const ProtocolError& error) {
    return events_.LinkClosed(link, Close(link, std::string("it broke the protocol: ") + error.what()));
  }
  events_.LinkFrame(link, frame);
}

bool Plane::TakeFrame(uint32_t link, std::string_view bytes) {
  const Frame frame = Frame::Read(bytes);
  const auto found = frame.kind == Frame::kOther ? groups_.end() : groups_.find(frame.group);
  if (found == groups_.end()) return false;
  if (frame.kind == Frame::kRound) {
    const LinkEntry& entry = links_.at(link);
    entry.link->transfers.fetch_add(1, std::memory_order_relaxed);
    return found->second->OnRound(entry.peer, Round::Read(frame.body));
  }
  const Submit submit = Submit::Read(frame.body);
  return !submit.point_to_point && found->second->OnSubmit(link, submit);
}

void Plane::OnClosed(uint32_t link, uint32_t stripe, const CloseInfo& closure) {
  if (links_.count(link) == 0) return;
  // If a secondary connection closed without a fence, its transfers may still touch memory, so the whole link closes.
  if (stripe > 0 && closure.fenced) return events_.SecondaryClosed(link, stripe);
  events_.LinkClosed(link, FinishClose(link, closure));
}

void Plane::OnSecondaryNeeded(uint32_t link, uint32_t stripe) {
  if (links_.count(link) > 0) events_.SecondaryNeeded(link, stripe);
}

void Plane::OpenGroup(GroupConfig config) {
  const Group::Context context{*this, events_, main_->loop, shared_.budget, eager_, program_bytes_};
  const auto group = std::make_shared<Group>(context, std::move(config));
  groups_[group->config.id] = group;
  try {
    main_->staging.Warm(group->config.reserve_bytes / kSlotsPerPass);
  } catch (const std::system_error&) {
    // The first call that needs staging will report the error.
  }
}

Group* Plane::FindGroup(const std::string& id) const {
  const auto found = groups_.find(id);
  return found == groups_.end() ? nullptr : found->second.get();
}

void Plane::CloseGroup(const std::string& id) {
  if (const auto entry = groups_.extract(id)) entry.mapped()->CutOff(0);
}

void Plane::Start(std::shared_ptr<const Task> task, TaskCallbacks callbacks) {
  const std::vector<uint32_t>& stripes = task->program->stripes;
  for (uint32_t stripe : stripes) WorkerAt(stripe);
  const size_t count = std::max<size_t>(stripes.size(), 1);
  running_.emplace(task.get(), Running{task, std::move(callbacks), count, count});
  if (stripes.empty()) main_->Enqueue([this, task] { OnStripeDone(task.get(), true, true); });
  for (uint32_t stripe : stripes) {
    Worker& worker = *workers_[stripe];
    worker.Enqueue([&worker, task] { worker.executor.Start(task); });
  }
}

void Plane::Stop(const Task* stopped) {
  const auto found = running_.find(stopped);
  if (found == running_.end() || std::exchange(found->second.stopped, true)) return;
  for (uint32_t stripe : stopped->program->stripes) {
    Worker& worker = *workers_[stripe];
    // The main thread stops its stripe at once, so that it issues no more steps before the queued job runs.
    if (stripe == 0) worker.executor.Stop(stopped);
    worker.Enqueue([&worker, task = found->second.task] { worker.executor.Stop(task.get()); });
  }
}

void Plane::OnFailed(const Task* task, const Fault& fault) {
  const Running& running = running_.at(task);
  if (running.stopped) return;
  Stop(task);
  running.callbacks.failed(fault);
}

void Plane::OnStripeDone(const Task* task, bool fenced, bool released) {
  Running& running = running_.at(task);
  if (fenced && --running.unfenced == 0) running.callbacks.fenced();
  if (!released || --running.unreleased > 0) return;
  running.callbacks.released();
  running_.erase(task);
}

void Plane::OnStagingPressure() {
  EnqueueOnAll([](Worker& worker) { worker.staging.Trim(); });
}

}  // namespace offramp::plane
