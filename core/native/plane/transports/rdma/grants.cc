#include "grants.h"

#include <sys/mman.h>

#include <thread>

namespace offramp::plane::rdma {
namespace {

// Unpinning visits every page, so a larger region is unpinned on another thread.
constexpr size_t kMaxInlineUnpinBytes = 16 << 20;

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

// A Pin keeps its pages, so a write that arrives before the key is destroyed cannot land in anybody else's memory.
void Grants::Unpin(std::unique_ptr<Pin> pin) {
  if (pin->length() <= kMaxInlineUnpinBytes) return;
  {
    std::lock_guard lock(unpin_queue_->mutex);
    unpin_queue_->pins.push_back(std::move(pin));
    if (std::exchange(unpin_queue_->has_thread, true)) return;
  }
  try {
    std::thread([queue = unpin_queue_] { queue->Drain(); }).detach();
  } catch (const std::system_error&) {
    unpin_queue_->Drain();
  }
}

void Grants::UnpinQueue::Drain() {
  for (;;) {
    // Declared first, so that it is destroyed after the lock.
    std::vector<std::unique_ptr<Pin>> batch;
    std::lock_guard lock(mutex);
    batch.swap(pins);
    if (!(has_thread = !batch.empty())) return;
  }
}

}  // namespace offramp::plane::rdma
