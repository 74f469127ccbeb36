// The regions that one link has pinned for its other side.
#pragma once

#include <mutex>
#include <unordered_map>
#include <vector>

#include "domain.h"

namespace offramp::plane::rdma {

// Any thread may use it. No lock is held while the kernel pins or unpins.
class Grants {
 public:
  // Pins the region, unless that id is pinned already.
  Remote Add(const std::shared_ptr<Domain>& domain, uint32_t id, const Region& region);
  void Remove(uint32_t id);
  // Unpins everything. A later Add is undone at once.
  void Close();

 private:
  // Large regions that a background thread is unpinning. The thread exits when none are left.
  struct UnpinQueue {
    std::mutex mutex;
    std::vector<std::unique_ptr<Pin>> pins;
    bool has_thread = false;

    void Drain();
  };

  void Unpin(std::unique_ptr<Pin> pin);

  std::mutex mutex_;
  std::unordered_map<uint32_t, std::unique_ptr<Pin>> pins_;
  bool closed_ = false;
  const std::shared_ptr<UnpinQueue> unpin_queue_ = std::make_shared<UnpinQueue>();
};

}  // namespace offramp::plane::rdma
