#include "domain.h"

#include <sys/mman.h>
#include <sys/resource.h>

#include <cmath>
#include <cstdio>

namespace offramp::plane::rdma {
namespace {

// Granted addresses pass through JavaScript, whose integers end at 2^53. All other regions get addresses above that.
constexpr uint64_t kGrantedBlocks = (uint64_t{1} << 53) / kBlockBytes;
constexpr uint64_t kOtherBlocks = (uint64_t{1} << 62) / kBlockBytes;

// As formatBytes in common/units.ts.
std::string FormatBytes(double bytes) {
  const char* const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
  size_t unit = 0;
  for (; bytes >= 1024 && unit + 1 < std::size(units); unit++) bytes /= 1024;
  char text[32];
  std::snprintf(text, sizeof text, "%g %s", std::round(bytes * 10) / 10, units[unit]);
  return text;
}

// Takes `count` consecutive blocks out of a ring of `all`, and returns the first.
uint64_t TakeBlocks(std::atomic<uint64_t>& taken, uint64_t count, uint64_t all) {
  for (;;) {
    const uint64_t first = taken.fetch_add(count, std::memory_order_relaxed) % all;
    if (first + count <= all) return first;
  }
}

// Relaxed ordering lets writes overtake each other on the way to memory. That is safe, because a payload is used only
// after a later completion or read on the same queue pair, and neither of those can overtake a write.
unsigned AccessFor(Pin::Use use) {
  constexpr unsigned kPayload = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_RELAXED_ORDERING;
  switch (use) {
    case Pin::kStaging:
      return kPayload;
    case Pin::kExposed:
      return kPayload | IBV_ACCESS_REMOTE_WRITE;
    case Pin::kGranted:
      return kPayload | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;
    default:
      return IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ;
  }
}

}  // namespace

Domain::Domain(const Address& local) : local(local) {
  if (!Lib().error.empty()) throw std::runtime_error(Lib().error);
  try {
    rdma_cm_id* id;
    Checked(Lib().rdma_create_id(nullptr, &id, nullptr, RDMA_PS_TCP), "rdma_create_id");
    bound_id_.reset(id);
    Checked(Lib().rdma_bind_addr(id, Address(local).raw()), "rdma_bind_addr");
    // A loopback address binds, but to no device.
    if (!id->verbs) CheckCode(ENODEV, "rdma_bind_addr");
    pd_.reset(CheckedPointer(Lib().ibv_alloc_pd(id->verbs), "ibv_alloc_pd"));
  } catch (const std::system_error& error) {
    const int code = error.code().value();
    throw std::runtime_error(code == ENODEV || code == EADDRNOTAVAIL
                                 ? "no RDMA device that the agent may open has the address " + local.ip()
                                 : "cannot open the RDMA device of " + local.ip() + ": " + error.what());
  }
}

void Domain::ThrowExhausted(const std::string& what) const {
  const int code = errno;
  std::string why = std::generic_category().message(code) + "; free some memory or segments, or use the tcp link";
  // Memory and queues both count against the limit, and the kernel does not say that it was the cause.
  rlimit limit;
  if ((code == ENOMEM || code == EPERM) && getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY) {
    // As MEMLOCK_REMEDY in core/native/rdma.ts.
    why = "its memlock limit is " + FormatBytes(limit.rlim_cur) +
          " in all; set LimitMEMLOCK=infinity in its unit, or start it after `ulimit -l unlimited`";
  }
  throw Exhausted("the agent at " + local.ip() + " cannot pin " + what + " for RDMA: " + why);
}

Pin::Pin(std::shared_ptr<Domain> domain, Use use, Region region)
    : domain_(std::move(domain)), region_(std::move(region)) {
  // A byte's virtual address and its device address must have the same page offset.
  const uint64_t in_page = reinterpret_cast<uintptr_t>(region_.data) % getpagesize();
  const uint64_t blocks = (in_page + length()) / kBlockBytes + 1;
  const uint64_t first = use == kGranted ? TakeBlocks(domain_->granted_blocks_, blocks, kGrantedBlocks)
                                         : kGrantedBlocks + TakeBlocks(domain_->other_blocks_, blocks, kOtherBlocks);
  iova_ = first * kBlockBytes + in_page;
  const std::string what = use == kControls ? "a queue" : FormatBytes(length());
  mr_.reset(Lib().ibv_reg_mr_iova2(domain_->pd(), region_.data, length(), iova_, AccessFor(use)));
  if (!mr_) domain_->ThrowExhausted(what);
}

Region MapUnforked(size_t bytes) {
  void* data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (data == MAP_FAILED) Checked(-1, "mapping a queue");
  madvise(data, bytes, MADV_DONTFORK);
  return {{data, [bytes](void* at) { munmap(at, bytes); }}, static_cast<uint8_t*>(data), bytes};
}

}  // namespace offramp::plane::rdma
