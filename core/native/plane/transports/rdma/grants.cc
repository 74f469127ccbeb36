#include "grants.h"

#include <sys/mman.h>

#include <thread>

namespace offramp::plane::rdma {
namespace {

// Unpinning visits every page, so more than this would keep the caller's loop from its other work.
constexpr size_t kMostUnpinnedAtOnce = 16 << 20;

}  // namespace

Remote Grants::Add(const std::shared_ptr<Domain>& domain, uint32_t id, const Region& region) {
  {
    std::lock_guard lock(mutex_);
    if (const auto found = pins_.find(id); found != pins_.end()) return found->second->RemoteAt(region.data);
  }
  // Before Linux 5.12, a fork would leave the device with the child's copy of a private page.
  madvise(region.data, region.length, MADV_DONTFORK);
  auto pin = std::make_unique<Pin>(domain, Pin::kGranted, region);
  std::lock_guard lock(mutex_);
  if (closed_) return {};
  return pins_.try_emplace(id, std::move(pin)).first->second->RemoteAt(region.data);
}

void Grants::Remove(uint32_t id) {
  std::unique_lock lock(mutex_);
  auto entry = pins_.extract(id);
  lock.unlock();
  if (entry) Unpin(std::move(entry.mapped()));
}

void Grants::Close() {
  std::unique_lock lock(mutex_);
  closed_ = true;
  auto pins = std::exchange(pins_, {});
  lock.unlock();
  for (auto& [id, pin] : pins) Unpin(std::move(pin));
}

// A pin keeps its pages, so a write that comes before its key has died lands in nobody else's memory.
void Grants::Unpin(std::unique_ptr<Pin> pin) {
  if (pin->length() <= kMostUnpinnedAtOnce) return;
  {
    std::lock_guard lock(doomed_->mutex);
    doomed_->pins.push_back(std::move(pin));
    if (std::exchange(doomed_->served, true)) return;
  }
  try {
    std::thread([doomed = doomed_] { doomed->Serve(); }).detach();
  } catch (const std::system_error&) {
    doomed_->Serve();
  }
}

void Grants::Doomed::Serve() {
  for (;;) {
    // Declared first, so that it is destroyed after the lock.
    std::vector<std::unique_ptr<Pin>> batch;
    std::lock_guard lock(mutex);
    batch.swap(pins);
    if (!(served = !batch.empty())) return;
  }
}

}  // namespace offramp::plane::rdma
