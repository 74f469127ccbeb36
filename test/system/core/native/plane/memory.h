#pragma once

#include <fcntl.h>
#include <sys/mman.h>

#include "../../../../../core/native/plane/transports/link.h"
#include "support.h"

// Null under TSan.
extern "C" [[gnu::weak]] void __asan_poison_memory_region(const volatile void*, size_t);
extern "C" [[gnu::weak]] void __asan_unpoison_memory_region(const volatile void*, size_t);

namespace offramp::test {

// A segment, as an agent makes them.
class Memory : public std::enable_shared_from_this<Memory> {
 public:
  explicit Memory(const std::string& contents)
      : file_(plane::Checked(memfd_create("test", MFD_ALLOW_SEALING), "memfd_create")), length_(contents.size()) {
    CHECK(ftruncate(file_.get(), length_) == 0 && fcntl(file_.get(), F_ADD_SEALS, F_SEAL_SHRINK) == 0, "no memfd");
    data_ = static_cast<uint8_t*>(mmap(nullptr, length_, PROT_READ | PROT_WRITE, MAP_SHARED, file_.get(), 0));
    std::memcpy(data_, contents.data(), length_);
  }

  ~Memory() {
    if (__asan_unpoison_memory_region) __asan_unpoison_memory_region(data_, length_);
    CHECK(!fenced_ || view() == std::string(length_, kFence), "a buffer was written after its fence");
    munmap(data_, length_);
  }

  // From now on ASan and TSan report any access. They cannot see dma's other mapping, whose writes show in the end.
  void Fence() {
    std::memset(data_, kFence, length_);
    if (__asan_poison_memory_region) __asan_poison_memory_region(data_, length_);
    fenced_ = true;
  }

  plane::Region region() { return {shared_from_this(), data_, length_, file_.get()}; }
  std::string_view view() const { return {reinterpret_cast<char*>(data_), length_}; }

  const uint32_t id = ++last_id_;

 private:
  static constexpr char kFence = 0x5a;
  static inline uint32_t last_id_ = 0;

  const plane::Descriptor file_;
  const size_t length_;
  uint8_t* data_;
  bool fenced_ = false;
};

}  // namespace offramp::test
