#pragma once

#include <mutex>
#include <unordered_map>

#include "link.h"

namespace offramp::plane {

// A thread-safe table of regions by id. A result of Find keeps its pages mapped, even after Remove.
class Regions {
 public:
  void Add(uint32_t id, Region region) {
    std::lock_guard lock(mutex_);
    regions_[id] = std::move(region);
  }

  void Remove(uint32_t id) {
    std::lock_guard lock(mutex_);
    regions_.erase(id);
  }

  void Clear() {
    std::lock_guard lock(mutex_);
    regions_.clear();
  }

  // The result's `data` is null unless the whole range lies within a region.
  Region Find(Remote place, uint64_t length) const {
    std::lock_guard lock(mutex_);
    const auto found = regions_.find(place.key);
    if (found == regions_.end() || !found->second.Contains(place.offset, length)) return {};
    const Region& whole = found->second;
    return {whole.owner, whole.data + place.offset, length, whole.fd};
  }

 private:
  mutable std::mutex mutex_;
  std::unordered_map<uint32_t, Region> regions_;
};

}  // namespace offramp::plane
