// The buffers that every byte passes through. The budget is the agent's, and each thread maps its own slabs.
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

// The half of the budget that is taken without waiting. TypeScript deals out the rest; see core/plane/plane.ts.
// The counters publish no other memory, so relaxed order is enough.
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
  // Of all threads' slabs.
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
  // What transports keep for it, such as a registration, by any address of theirs. It is destroyed before the pages.
  std::map<const void*, std::shared_ptr<void>> attachments;
  // Likewise the keys with which peers can write to one slot. They die before it serves another group.
  struct Exposure {
    uint64_t group;
    std::map<const void*, std::shared_ptr<void>> keys;
  };
  // By the slot's first byte.
  std::map<const uint8_t*, Exposure> exposures;
  // A transfer was cut short, and the kernel may still read its slot. So no slot is handed out again.
  bool retired = false;

 private:
  friend class Staging;
  Budget& budget_;
  size_t used_ = 0;
};

// Bytes of a slot.
struct Staged {
  Slab* slab = nullptr;
  uint8_t* data = nullptr;
  size_t length = 0;
};

// One thread's slots. Whoever takes one must have budget for it.
class Staging {
 public:
  // `crowded` is called when the threads together have mapped most of the budget.
  Staging(Loop& loop, Budget& budget, std::function<void()> crowded);

  // No peer but those of `group` can reach it. Throws if there is no memory.
  Staged Take(size_t slot_bytes, uint64_t group = 0);
  void Give(const Staged& slot);

  // Faults in enough for one call, unless there are free slots of that size. Throws if there is no memory.
  void Warm(size_t slot_bytes);
  // Unmaps the slabs that are not in use, but for the oldest `kept`.
  void Trim(size_t kept = 0);
  // Drops one transport's attachments and keys.
  void Detach(const void* owner);

 private:
  Slab& Grow(size_t slot_bytes);
  bool Choose(std::vector<Staged>& free, uint64_t group);

  Budget& budget_;
  const std::function<void()> crowded_;
  std::vector<std::unique_ptr<Slab>> slabs_;
  // By size. The last to be given back is the likeliest to be in cache.
  std::map<size_t, std::vector<Staged>> free_;
  bool used_lately_ = false;
  Loop::Timer idle_;
};

}  // namespace offramp::plane
