#include "scratch.h"

#include <cstdlib>
#include <map>
#include <mutex>

namespace shim {
namespace {

constexpr size_t kMaxIdleBlocks = 64, kMaxIdleBytes = 1 << 30;

// Blocks are kept for the next call, as fresh pages cost several times what packing does.
class IdleBlocks {
 public:
  Scratch take(size_t bytes) {
    std::lock_guard lock(mutex_);
    if (const auto best = by_size_.lower_bound(bytes); best != by_size_.end()) {
      const auto block = by_size_.extract(best);
      total_bytes_ -= block.key();
      return Scratch(block.mapped(), {block.key()});
    }
    // Free the idle blocks, which are all too small. They would pile up in a program whose sizes grow.
    while (!by_size_.empty()) free_smallest();
    char* const memory = static_cast<char*>(malloc(bytes));
    if (memory && bytes >= kRegisteredBytes) offramp_register(client, memory, bytes);
    return Scratch(memory, {bytes});
  }

  void keep(char* memory, size_t bytes) {
    std::lock_guard lock(mutex_);
    if (bytes > kMaxIdleBytes) return release(memory, bytes);
    by_size_.emplace(bytes, memory);
    total_bytes_ += bytes;
    while (by_size_.size() > kMaxIdleBlocks || total_bytes_ > kMaxIdleBytes) free_smallest();
  }

 private:
  static void release(char* memory, size_t bytes) {
    if (bytes >= kRegisteredBytes) offramp_deregister(client, memory);
    free(memory);
  }

  void free_smallest() {
    const auto block = by_size_.extract(by_size_.begin());
    total_bytes_ -= block.key();
    release(block.mapped(), block.key());
  }

  std::mutex mutex_;
  std::multimap<size_t, char*> by_size_;
  size_t total_bytes_ = 0;
};

}  // namespace

Scratch take_scratch(size_t bytes) { return singleton<IdleBlocks>().take(bytes); }

void ReturnScratch::operator()(char* memory) const { singleton<IdleBlocks>().keep(memory, bytes); }

}  // namespace shim
