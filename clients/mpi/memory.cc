#include "memory.h"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <mutex>
#include <set>

namespace shim {
namespace {

constexpr size_t kCacheLine = 64, kPage = 4096;
// A segment costs a round trip and counts against a limit, so small allocations share one.
constexpr size_t kSlabBytes = 16 << 20;

size_t round_up(size_t value, size_t unit) { return (value + unit - 1) / unit * unit; }

// Best fit, within segments.
class Heap {
 public:
  char* take(size_t bytes, size_t alignment, Outcome& failure) {
    bytes = round_up(std::max<size_t>(bytes, 1), kCacheLine);
    std::lock_guard lock(mutex_);
    auto hole = holes_.lower_bound({bytes + alignment - kCacheLine, nullptr});
    if (hole == holes_.end()) {
      // None of them would do.
      release_idle_slabs(0);
      const size_t slab_bytes = std::max(round_up(bytes + (alignment > kPage ? alignment : 0), kPage), kSlabBytes);
      void* slab;
      if (const auto code = offramp_allocate(client, slab_bytes, &slab)) return failure = outcome_of(code), nullptr;
      slabs_[static_cast<char*>(slab)] = slab_bytes;
      hole = add_hole(static_cast<char*>(slab), slab_bytes);
    }
    const auto [room, start] = *hole;
    char* const memory = reinterpret_cast<char*>(round_up(reinterpret_cast<size_t>(start), alignment));
    remove_hole(start);
    if (memory > start) add_hole(start, memory - start);
    if (memory + bytes < start + room) add_hole(memory + bytes, start + room - (memory + bytes));
    taken_[memory] = bytes;
    return memory;
  }

  // False if it is not from here. Up to `idle_bytes` of empty segments are kept.
  bool give_back(char* start, size_t idle_bytes) {
    std::lock_guard lock(mutex_);
    const auto taken = taken_.extract(start);
    if (!taken) return false;
    char* end = start + taken.mapped();
    if (!slabs_.count(end) && hole_at_.count(end)) end += remove_hole(end);
    if (auto before = hole_at_.lower_bound(start); !slabs_.count(start) && before != hole_at_.begin()) {
      if (--before; before->first + before->second == start) start -= remove_hole(before->first);
    }
    add_hole(start, end - start);
    if (slabs_.count(start) && idle_bytes != SIZE_MAX) release_idle_slabs(idle_bytes);
    return true;
  }

 private:
  using Holes = std::set<std::pair<size_t, char*>>;

  Holes::iterator add_hole(char* start, size_t bytes) {
    hole_at_[start] = bytes;
    return holes_.emplace(bytes, start).first;
  }

  size_t remove_hole(char* start) {
    const size_t bytes = hole_at_.extract(start).mapped();
    holes_.erase({bytes, start});
    return bytes;
  }

  void release_idle_slabs(size_t kept_bytes) {
    for (auto slab = slabs_.begin(); slab != slabs_.end();) {
      const auto [start, bytes] = *slab++;
      if (!holes_.count({bytes, start})) continue;
      if (bytes <= kept_bytes) {
        kept_bytes -= bytes;
      } else {
        remove_hole(start);
        slabs_.erase(start);
        offramp_free(client, start);
      }
    }
  }

  std::mutex mutex_;
  std::map<char*, size_t> slabs_, taken_, hole_at_;
  Holes holes_;
};

struct ProgramHeap : Heap {};
// It keeps what it has until it needs more, as fresh pages cost several times what the copy does.
struct StagingHeap : Heap {};

size_t alignment_in(MPI_Info info) {
  char text[32] = "";
  int found = 0;
  if (info != MPI_INFO_NULL) PMPI_Info_get(info, "mpi_minimum_memory_alignment", sizeof text - 1, text, &found);
  return round_up(std::max(atoi(text), 1), kCacheLine);
}

int alloc_mem(MPI_Aint bytes, MPI_Info info, void* pointer) {
  Outcome refusal;
  char* memory = client && bytes > 0 && pointer ? lasting<ProgramHeap>().take(bytes, alignment_in(info), refusal) : 0;
  if (!memory) return real.Alloc_mem(bytes, info, pointer);
  *static_cast<void**>(pointer) = memory;
  return MPI_SUCCESS;
}

int free_mem(void* memory) {
  return lasting<ProgramHeap>().give_back(static_cast<char*>(memory), kSlabBytes) ? MPI_SUCCESS : real.Free_mem(memory);
}

}  // namespace

Staging take_staging(size_t bytes, Outcome& failure) {
  return Staging(lasting<StagingHeap>().take(bytes, kCacheLine, failure));
}

void ReturnStaging::operator()(char* memory) const { lasting<StagingHeap>().give_back(memory, SIZE_MAX); }

void hook_memory(Mpi& hooks) {
  hooks.Alloc_mem = alloc_mem;
  hooks.Free_mem = free_mem;
}

}  // namespace shim
