// The memory that one link's connections can use: a protection domain, and what is pinned in it.
#pragma once

#include <atomic>

#include "../link.h"
#include "address.h"
#include "library.h"

namespace offramp::plane::rdma {

// Devices reuse keys, so a late write with a dead key could land in whichever pin has it next. Each pin that the other
// side can reach therefore has addresses of its own, in blocks of this size.
constexpr uint64_t kBlockBytes = uint64_t{1} << 36;

// Any thread may use it.
class Domain {
 public:
  // On the device that has this address.
  explicit Domain(const Address& local);

  ibv_pd* pd() const { return pd_.get(); }

  // Throws Exhausted, with the cause that errno holds.
  [[noreturn]] void ThrowExhausted(const std::string& what) const;

  const Address local;

 private:
  friend class Pin;

  // Bound to the address, which keeps its device open.
  Id anchor_;
  Owned<ibv_pd, &Library::ibv_dealloc_pd> pd_;
  // Blocks taken so far. They publish no other memory.
  std::atomic<uint64_t> granted_blocks_{0}, other_blocks_{0};
};

// A memory region. Once it is destroyed, the device no longer touches the bytes.
class Pin {
 public:
  // It decides what the other side may do.
  enum Use {
    // Nothing.
    kStaging,
    // Write.
    kExposed,
    // Read and write.
    kGranted,
    // Read. It holds no payload, and keeps strict ordering.
    kMailbox,
  };

  // Throws Exhausted. It takes time in proportion to the length.
  Pin(std::shared_ptr<Domain> domain, Use use, Region region);

  uint8_t* data() const { return region_.data; }
  size_t length() const { return region_.length; }

  // How the other side, and this one, name bytes of it.
  Remote RemoteAt(const uint8_t* data) const { return {mr_->rkey, iova_ + (data - region_.data)}; }
  ibv_sge LocalAt(const uint8_t* data, size_t length) const {
    return {iova_ + (data - region_.data), static_cast<uint32_t>(length), mr_->lkey};
  }

 private:
  const std::shared_ptr<Domain> domain_;
  const Region region_;
  uint64_t iova_;
  Owned<ibv_mr, &Library::ibv_dereg_mr> mr_;
};

// Pages to pin, which no child gets. A fork could leave the device with the child's copy.
Region MapUnforked(size_t bytes);

}  // namespace offramp::plane::rdma
