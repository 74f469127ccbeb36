// Sealed memfds, mapped files, and the process's one table of mappings.
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "shared.h"
#include "system.h"
#include "truncation.h"

namespace offramp {
namespace {

constexpr int kReadWrite = PROT_READ | PROT_WRITE;
// The huge page size assumes 4 KiB pages. kCollapse is MADV_COLLAPSE, from Linux 6.1, which older headers lack.
constexpr size_t kHugePageBytes = 2 << 20;
constexpr int kCollapse = 25;

// Reserves an address range for later MAP_FIXED mappings.
uint8_t* ReserveAddresses(size_t length, size_t alignment) {
  length += -length & (getpagesize() - 1);
  void* room = mmap(nullptr, length + alignment, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (room == MAP_FAILED) return nullptr;
  const size_t skipped = -reinterpret_cast<uintptr_t>(room) & (alignment - 1);
  uint8_t* const at = static_cast<uint8_t*>(room) + skipped;
  if (skipped > 0) munmap(room, skipped);
  munmap(at + length, alignment - skipped);
  return at;
}

// Maps at an address that is aligned for huge pages. Returns null on failure.
uint8_t* MapAligned(size_t length, int flags, int fd) {
  uint8_t* const at = ReserveAddresses(length, length < kHugePageBytes ? getpagesize() : kHugePageBytes);
  if (at == nullptr || mmap(at, length, kReadWrite, flags | MAP_FIXED, fd, 0) != MAP_FAILED) return at;
  const int error = errno;
  munmap(at, length);
  errno = error;
  return nullptr;
}

// By default most machines give shared memory no huge pages, and then every 4 KiB that a DPU copies is a TLB miss. The
// kernel collapses only a range that already has a page. If it cannot, the memory keeps small pages.
void TakeHugePages(int fd, size_t length) {
  uint8_t* const pages = length < kHugePageBytes ? nullptr : MapAligned(length, MAP_SHARED, fd);
  if (pages == nullptr) return;
  for (size_t at = 0; at + kHugePageBytes <= length; at += kHugePageBytes) {
    if (fallocate(fd, 0, at, 1) < 0 || madvise(pages + at, kHugePageBytes, kCollapse) < 0) break;
  }
  munmap(pages, length);
}

// The table holds one reference and each view another, so no view outlives its pages.
struct Mapping {
  Mapping(void* start, size_t bytes) : address(static_cast<uint8_t*>(start)), length(bytes) {}
  ~Mapping() {
    guard.reset();
    munmap(address, length);
    if (file >= 0) close(file);
  }
  uint8_t* const address;
  const size_t length;
  // Only for a file that a client can truncate.
  int file = -1;
  std::optional<TruncationGuard> guard;
};
using Reference = std::shared_ptr<Mapping>;

std::mutex table_mutex;
std::unordered_map<size_t, Reference> table;
size_t last_id = 0;

Reference Find(const Napi::Value& id) {
  std::lock_guard lock(table_mutex);
  const auto found = table.find(ToSize(id));
  if (found == table.end()) throw Napi::RangeError::New(id.Env(), "no such mapping");
  return found->second;
}

Napi::Value AddMapping(Napi::Env env, Reference mapping) {
  std::lock_guard lock(table_mutex);
  table.emplace(++last_id, std::move(mapping));
  return Napi::Number::New(env, static_cast<double>(last_id));
}

Napi::Value AddMapping(Napi::Env env, size_t length, int flags, int fd) {
  void* address = MapAligned(length, flags, fd);
  if (address == nullptr) throw SystemError(env, "mmap", errno);
  // Only a hint: huge pages spare the TLB wherever the machine's settings allow them.
  madvise(address, length, MADV_HUGEPAGE);
  return AddMapping(env, std::make_shared<Mapping>(address, length));
}

Napi::Value CreateMemfd(const Napi::CallbackInfo& info) {
  const size_t length = ToSize(info[0]);
  const int fd = memfd_create("offramp", MFD_CLOEXEC | MFD_ALLOW_SEALING);
  if (fd < 0) throw SystemError(info.Env(), "memfd_create", errno);
  if (ftruncate(fd, length) < 0 || fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0) {
    const int error = errno;
    close(fd);
    throw SystemError(info.Env(), "sizing a memfd", error);
  }
  return Napi::Number::New(info.Env(), fd);
}

// Runs a system call that may take seconds on the thread pool. `work` returns the call's result.
class Background : public Napi::AsyncWorker {
 public:
  static Napi::Value Run(Napi::Env env, const char* call, std::function<int()> work) {
    auto* worker = new Background(env, call, std::move(work));
    worker->Queue();
    return worker->done_.Promise();
  }

 private:
  Background(Napi::Env env, const char* call, std::function<int()> work)
      : AsyncWorker(env), done_(env), call_(call), work_(std::move(work)) {}
  void Execute() override {
    do error_ = work_() < 0 ? errno : 0;
    while (error_ == EINTR);
  }
  void OnOK() override {
    if (error_ != 0) return done_.Reject(SystemError(Env(), call_, error_).Value());
    done_.Resolve(Env().Undefined());
  }
  Napi::Promise::Deferred done_;
  const char* const call_;
  const std::function<int()> work_;
  int error_ = 0;
};

Napi::Value Reserve(const Napi::CallbackInfo& info) {
  const int fd = ToInt(info[0]);
  const size_t length = ToSize(info[1]);
  return Background::Run(info.Env(), "fallocate", [=] {
    TakeHugePages(fd, length);
    return fallocate(fd, 0, 0, length);
  });
}

Napi::Value ZeroFile(const Napi::CallbackInfo& info) {
  const int fd = ToInt(info[0]);
  const size_t offset = ToSize(info[1]), length = ToSize(info[2]);
  return Background::Run(info.Env(), "zeroing a file", [=] {
    if (fallocate(fd, FALLOC_FL_ZERO_RANGE, offset, length) == 0) return 0;
    // tmpfs and hugetlbfs lack that mode. Any other failure may have left a hole.
    if (errno != EOPNOTSUPP && fallocate(fd, 0, offset, length) < 0) return -1;
    void* pages = mmap(nullptr, length, kReadWrite, MAP_SHARED, fd, offset);
    return pages == MAP_FAILED ? -1 : munmap(std::memset(pages, 0, length), length);
  });
}

Napi::Value Sync(const Napi::CallbackInfo& info) {
  const Reference mapping = Find(info[0]);
  return Background::Run(info.Env(), "msync", [=] { return msync(mapping->address, mapping->length, MS_SYNC); });
}

Napi::Value TryLock(const Napi::CallbackInfo& info) {
  const bool locked = flock(ToInt(info[0]), LOCK_EX | LOCK_NB) == 0;
  if (!locked && errno != EWOULDBLOCK) throw SystemError(info.Env(), "flock", errno);
  return Napi::Boolean::New(info.Env(), locked);
}

// Touching a file that has shrunk, or a hole in hugetlbfs, is SIGBUS. The seals are read first, because on any other
// kind of file the calls after that could block.
size_t SealedSize(Napi::Env env, int fd) {
  const int seals = fcntl(fd, F_GET_SEALS);
  struct statfs system;
  struct stat file;
  if (seals >= 0 && (seals & F_SEAL_SHRINK) && fstatfs(fd, &system) == 0 && system.f_type == TMPFS_MAGIC &&
      fstat(fd, &file) == 0) {
    return file.st_size;
  }
  throw SystemError(env, "not a memfd sealed against shrinking", EINVAL);
}

Napi::Value SizeOfMemfd(const Napi::CallbackInfo& info) {
  return Napi::Number::New(info.Env(), SealedSize(info.Env(), ToInt(info[0])));
}

Napi::Value MapShared(const Napi::CallbackInfo& info) {
  const int fd = ToInt(info[0]);
  const size_t length = ToSize(info[1]);
  if (length > SealedSize(info.Env(), fd)) throw SystemError(info.Env(), "the memfd is too short", EINVAL);
  return AddMapping(info.Env(), length, MAP_SHARED, fd);
}

Napi::Value MapSharedFile(const Napi::CallbackInfo& info) {
  const int fd = ToInt(info[0]);
  const Napi::Value id = AddMapping(info.Env(), ToSize(info[1]), MAP_SHARED, fd);
  const Reference mapping = Find(id);
  // A transfer may keep the mapping after its owner has closed `fd`.
  mapping->file = fcntl(fd, F_DUPFD_CLOEXEC, 0);
  if (mapping->file < 0) {
    const int error = errno;
    std::lock_guard lock(table_mutex);
    table.erase(ToSize(id));
    throw SystemError(info.Env(), "dup", error);
  }
  mapping->guard.emplace(mapping->address, mapping->length, mapping->file);
  return id;
}

Napi::Value MapPrivate(const Napi::CallbackInfo& info) {
  return AddMapping(info.Env(), ToSize(info[0]), MAP_PRIVATE | MAP_ANONYMOUS, -1);
}

Napi::Value MapFiles(const Napi::CallbackInfo& info) {
  const auto pieces = info[0].As<Napi::Array>();
  const auto field = [&](uint32_t index, const char* name) { return pieces.Get(index).As<Napi::Object>().Get(name); };
  const size_t alignment = ToSize(info[1]);
  size_t length = 0;
  for (uint32_t index = 0; index < pieces.Length(); index++) length += ToSize(field(index, "length"));

  uint8_t* at = ReserveAddresses(length, alignment);
  if (at == nullptr) throw SystemError(info.Env(), "mmap", errno);
  const auto mapping = std::make_shared<Mapping>(at, length);
  for (uint32_t index = 0; index < pieces.Length(); index++) {
    const size_t bytes = ToSize(field(index, "length")), offset = ToSize(field(index, "offset"));
    if (mmap(at, bytes, kReadWrite, MAP_SHARED | MAP_FIXED, ToInt(field(index, "fd")), offset) == MAP_FAILED) {
      throw SystemError(info.Env(), "mmap", errno);
    }
    at += bytes;
  }
  return AddMapping(info.Env(), mapping);
}

Napi::Value View(const Napi::CallbackInfo& info) {
  const Reference mapping = Find(info[0]);
  const size_t offset = ToSize(info[1]), length = ToSize(info[2]);
  if (offset + length > mapping->length) throw Napi::RangeError::New(info.Env(), "view outside its mapping");
  const auto release = [](Napi::Env, void*, Reference* reference) { delete reference; };
  return Napi::ArrayBuffer::New(info.Env(), mapping->address + offset, length, release, new Reference(mapping));
}

void Detach(const Napi::CallbackInfo& info) { info[0].As<Napi::ArrayBuffer>().Detach(); }

void Unmap(const Napi::CallbackInfo& info) {
  std::lock_guard lock(table_mutex);
  table.erase(ToSize(info[0]));
}

Mapped FindMapped(size_t id) {
  std::lock_guard lock(table_mutex);
  const auto found = table.find(id);
  return found == table.end() ? Mapped() : Mapped{found->second, found->second->address, found->second->length};
}

Mappings mappings{FindMapped};

}  // namespace

void ExportMemory(Napi::Env env, Napi::Object exports) {
  exports["createMemfd"] = Napi::Function::New<CreateMemfd>(env);
  exports["reserve"] = Napi::Function::New<Reserve>(env);
  exports["sizeOfMemfd"] = Napi::Function::New<SizeOfMemfd>(env);
  exports["mapShared"] = Napi::Function::New<MapShared>(env);
  exports["mapSharedFile"] = Napi::Function::New<MapSharedFile>(env);
  exports["mapPrivate"] = Napi::Function::New<MapPrivate>(env);
  exports["mapFiles"] = Napi::Function::New<MapFiles>(env);
  exports["zeroFile"] = Napi::Function::New<ZeroFile>(env);
  exports["sync"] = Napi::Function::New<Sync>(env);
  exports["tryLock"] = Napi::Function::New<TryLock>(env);
  exports["view"] = Napi::Function::New<View>(env);
  exports["detach"] = Napi::Function::New<Detach>(env);
  exports["unmap"] = Napi::Function::New<Unmap>(env);
  exports["mappings"] = Napi::External<Mappings>::New(env, &mappings);
}

}  // namespace offramp
