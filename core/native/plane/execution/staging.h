// Staging: the engine's own buffers, which every byte passes through. The agent has one budget, and each thread maps
// its own slabs.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "../util/loop.h"

namespace offramp::plane {

// Accounts for the half of the staging budget that collectives take without waiting. core/plane/plane.ts divides the
// other half. The counters publish no other memory, so relaxed order is enough.
class Budget {
 public:
  explicit Budget(size_t bytes) : bytes(bytes) {}

  bool TryTake(size_t wanted) {
    for (size_t seen = taken_.load(std::memory_order_relaxed); seen + wanted <= bytes / 2;) {
      if (taken_.compare_exchange_weak(seen, seen + wanted, std::memory_order_relaxed)) return true;
    }
    return false;
  }
  void Give(size_t taken) { taken_.fetch_sub(taken, std::memory_order_relaxed); }

  const size_t bytes;
  // The size of all threads' slabs.
  std::atomic<size_t> mapped{0};

 private:
  std::atomic<size_t> taken_{0};
};

// One mapping, cut into slots of one size.
class Slab {
 public:
  Slab(Budget& budget, size_t slot_bytes);
  Slab(const Slab&) = delete;
  ~Slab();

  const size_t slot_bytes, bytes;
  uint8_t* const data;
  // Per-transport state, such as a memory registration, keyed by an address that the transport chooses. It is destroyed
  // before the pages are unmapped.
  std::map<const void*, std::shared_ptr<void>> attachments;
  // The keys that let peers write to one slot. They are destroyed before the slot serves another group.
  struct Exposure {
    uint64_t group;
    std::map<const void*, std::shared_ptr<void>> keys;
  };
  // By the slot's first byte.
  std::map<const uint8_t*, Exposure> exposures;
  // Set when a transfer was cut short and the kernel may still read its slot. The slab's slots are then never reused.
  bool retired = false;

 private:
  friend class Staging;
  Budget& budget_;
  size_t used_ = 0;
};

// A range of bytes within one slot.
struct SlotSpan {
  Slab* slab = nullptr;
  uint8_t* data = nullptr;
  size_t length = 0;
};

// One thread's slots. The caller must hold budget for each slot that it takes.
class Staging {
 public:
  // `on_pressure` is called when the threads together have mapped most of the budget.
  Staging(Loop& loop, Budget& budget, std::function<void()> on_pressure);

  // Returns a slot that only the peers of `group` can reach. Throws if there is no memory.
  SlotSpan Take(size_t slot_bytes, uint64_t group = 0);
  void Give(const SlotSpan& slot);

  // Faults in enough slots for one call, unless some of that size are free. Throws if there is no memory.
  void Warm(size_t slot_bytes);
  // Unmaps the unused slabs, except for the oldest `kept` slabs.
  void Trim(size_t kept = 0);
  // Drops one transport's attachments and keys.
  void Detach(const void* owner);

 private:
  Slab& Grow(size_t slot_bytes);
  bool Choose(std::vector<SlotSpan>& free, uint64_t group);

  Budget& budget_;
  const std::function<void()> on_pressure_;
  std::vector<std::unique_ptr<Slab>> slabs_;
  // Free slots by size. The most recently freed slot is the likeliest to be in cache.
  std::map<size_t, std::vector<SlotSpan>> free_;
  bool used_lately_ = false;
  Loop::Timer idle_;
};

}  // namespace offramp::plane
