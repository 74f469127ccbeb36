#include "staging.h"

#include <sys/mman.h>

#include <algorithm>

namespace offramp::plane {
namespace {

constexpr size_t kHugePageBytes = 2 << 20;
// Slabs are unmapped after one to two idle periods of this length.
constexpr int64_t kIdleMs = 5000;
// This many slabs stay mapped, which is enough for one call. Faulting in a new slab takes longer than sending it.
constexpr size_t kKeptSlabs = 2;

// Slots start this far into a page. The kernel copies several times slower on AMD's Zen 3 if the two sides lie just a
// few bytes apart within their pages, and malloc puts a large buffer 16 bytes into one.
constexpr size_t kSlotOffset = 2048;

// On a huge page, a slot is contiguous for the TLB, for splice and for an RDMA device.
uint8_t* MapSlab(size_t slab_bytes) {
  const size_t bytes = slab_bytes + getpagesize();
  void* room = mmap(nullptr, bytes + kHugePageBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (room == MAP_FAILED) Checked(-1, "mapping a staging buffer");
  const size_t skipped = -reinterpret_cast<uintptr_t>(room) & (kHugePageBytes - 1);
  uint8_t* const data = static_cast<uint8_t*>(room) + skipped;
  if (skipped > 0) munmap(room, skipped);
  munmap(data + bytes, kHugePageBytes - skipped);
  madvise(data, bytes, MADV_HUGEPAGE);
  // A fork would leave a device or a socket with the child's copy of a page.
  madvise(data, bytes, MADV_DONTFORK);
  return data + kSlotOffset;
}

size_t SlabBytes(size_t slot_bytes) {
  const size_t whole_slots = std::max<size_t>(1, kHugePageBytes / slot_bytes) * slot_bytes;
  return whole_slots + (-whole_slots & (getpagesize() - 1));
}

}  // namespace

Slab::Slab(Budget& budget, size_t slot_bytes)
    : slot_bytes(slot_bytes), bytes(SlabBytes(slot_bytes)), data(MapSlab(bytes)), budget_(budget) {
  budget.mapped.fetch_add(bytes, std::memory_order_relaxed);
}

Slab::~Slab() {
  attachments.clear();
  exposures.clear();
  munmap(data - kSlotOffset, bytes + getpagesize());
  budget_.mapped.fetch_sub(bytes, std::memory_order_relaxed);
}

Staging::Staging(Loop& loop, Budget& budget, std::function<void()> on_pressure)
    : budget_(budget), on_pressure_(std::move(on_pressure)), idle_(loop, [this] {
        const bool used = std::exchange(used_lately_, false);
        if (!used) Trim(kKeptSlabs);
        if (used || slabs_.size() > kKeptSlabs) idle_.Start(kIdleMs);
      }) {}

// Moves a slot that the group may use to the back of `free`. Returns false if a new slab should be mapped instead.
bool Staging::Choose(std::vector<SlotSpan>& free, uint64_t group) {
  const auto usable = [](const SlotSpan& slot) { return !slot.slab->retired; };
  const auto fits = [&](const SlotSpan& slot) {
    const auto exposure = slot.slab->exposures.find(slot.data);
    return usable(slot) && (exposure == slot.slab->exposures.end() || exposure->second.group == group);
  };
  if (const auto found = std::find_if(free.rbegin(), free.rend(), fits); found != free.rend()) {
    std::rotate(free.rbegin(), found, std::next(found));
    return true;
  }
  // Registering is slow, so a group takes over another group's slot only when memory is getting short.
  const auto oldest = std::find_if(free.begin(), free.end(), usable);
  if (oldest == free.end() || budget_.mapped.load(std::memory_order_relaxed) < budget_.bytes / 4) return false;
  oldest->slab->exposures.erase(oldest->data);
  std::rotate(oldest, oldest + 1, free.end());
  return true;
}

Slab& Staging::Grow(size_t slot_bytes) {
  Slab& slab = *slabs_.emplace_back(std::make_unique<Slab>(budget_, slot_bytes));
  for (size_t slot = slab.bytes / slot_bytes; slot-- > 0;) {
    free_[slot_bytes].push_back({&slab, slab.data + slot * slot_bytes, slot_bytes});
  }
  return slab;
}

void Staging::Warm(size_t slot_bytes) {
  if (slot_bytes == 0 || !free_[slot_bytes].empty()) return;
  if (budget_.mapped.load(std::memory_order_relaxed) > budget_.bytes / 4) return;
  for (size_t count = 0; count < kKeptSlabs; count++) {
    Slab& slab = Grow(slot_bytes);
    for (size_t at = 0; at < slab.bytes; at += getpagesize()) slab.data[at] = 0;
  }
  if (!idle_.running()) idle_.Start(kIdleMs);
}

SlotSpan Staging::Take(size_t slot_bytes, uint64_t group) {
  used_lately_ = true;
  std::vector<SlotSpan>& free = free_[slot_bytes];
  if (!Choose(free, group)) {
    if (budget_.mapped.load(std::memory_order_relaxed) > budget_.bytes / 4 * 3) on_pressure_();
    Grow(slot_bytes);
  }
  if (!idle_.running()) idle_.Start(kIdleMs);
  const SlotSpan slot = free.back();
  free.pop_back();
  slot.slab->used_++;
  return slot;
}

void Staging::Give(const SlotSpan& slot) {
  slot.slab->used_--;
  if (!slot.slab->retired)
    free_[slot.slab->slot_bytes].push_back(slot);
  else if (slot.slab->used_ == 0)
    Trim();
}

void Staging::Trim(size_t kept) {
  for (const auto& slab : slabs_) {
    const bool stays = kept > 0 && !slab->retired;
    kept -= stays;
    if (slab->used_ > 0) continue;
    slab->retired = !stays;
    slab->exposures.clear();
  }
  const auto gone = [](const Slab& slab) { return slab.retired && slab.used_ == 0; };
  for (auto& [size, free] : free_) {
    free.erase(std::remove_if(free.begin(), free.end(), [&](const SlotSpan& slot) { return gone(*slot.slab); }),
               free.end());
  }
  slabs_.erase(std::remove_if(slabs_.begin(), slabs_.end(), [&](const auto& slab) { return gone(*slab); }),
               slabs_.end());
}

void Staging::Detach(const void* owner) {
  for (const auto& slab : slabs_) {
    slab->attachments.erase(owner);
    for (auto at = slab->exposures.begin(); at != slab->exposures.end();) {
      at->second.keys.erase(owner);
      at = at->second.keys.empty() ? slab->exposures.erase(at) : std::next(at);
    }
  }
}

}  // namespace offramp::plane
