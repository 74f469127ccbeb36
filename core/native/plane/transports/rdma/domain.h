// A link's protection domain, and the memory regions that are registered in it.
#pragma once

#include <atomic>

#include "../link.h"
#include "address.h"
#include "library.h"

namespace offramp::plane::rdma {

// Devices reuse keys, so a late write with a destroyed key could land in the next region that gets the key. Each region
// therefore has its own range of device addresses, in blocks of this size.
constexpr uint64_t kBlockBytes = uint64_t{1} << 36;

// Any thread may use it.
class Domain {
 public:
  // Opens the device that has this address.
  explicit Domain(const Address& local);

  ibv_pd* pd() const { return pd_.get(); }

  // Throws Exhausted, with the cause that errno holds.
  [[noreturn]] void ThrowExhausted(const std::string& what) const;

  const Address local;

 private:
  friend class Pin;

  // This id is bound to the address, which keeps the device open.
  Id bound_id_;
  Owned<ibv_pd, &Library::ibv_dealloc_pd> pd_;
  // Counts of the address blocks handed out. They publish no other memory.
  std::atomic<uint64_t> granted_blocks_{0}, other_blocks_{0};
};

// A registered memory region. Once it is destroyed, the device no longer touches the bytes.
class Pin {
 public:
  // The use decides the remote access.
  enum Use {
    // No remote access.
    kStaging,
    // Remote write.
    kExposed,
    // Remote read and write.
    kGranted,
    // Remote read. The region holds no payload, and keeps strict ordering.
    kControls,
  };

  // Throws Exhausted. It takes time in proportion to the length.
  Pin(std::shared_ptr<Domain> domain, Use use, Region region);

  uint8_t* data() const { return region_.data; }
  size_t length() const { return region_.length; }

  // The address of some bytes for the other side's work requests, and for this side's.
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

// Maps pages that a forked child does not inherit. Otherwise a fork could leave the device with the child's copy.
Region MapUnforked(size_t bytes);

}  // namespace offramp::plane::rdma
