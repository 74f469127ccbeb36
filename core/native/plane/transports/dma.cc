// The dma link, for the lab only, where host and DPU share a kernel. The DPU's process maps each region that the host
// grants and copies with its own core, standing in for the card's DMA engine. Frames still go over TCP.
#include <sys/mman.h>
#include <sys/stat.h>

#if defined(__x86_64__)
#include <emmintrin.h>
#endif

#include <algorithm>
#include <cstring>
#include <optional>

#include "../../system/truncation.h"
#include "regions.h"
#include "wire.h"

namespace offramp::plane {
namespace {

// A real DMA engine bypasses the DPU's cache, so long writes do too. Shorter writes are faster through the cache.
constexpr size_t kUncachedBytes = 128 * 1024;

// Where the other side finds a region's file.
struct Handle {
  uint32_t pid, fd;
  uint64_t inode, length;
};

void CopyPastCache(uint8_t* to, const uint8_t* from, size_t length) {
  size_t at = 0;
#if defined(__x86_64__)
  constexpr size_t kLine = 64;
  at = std::min(length, -reinterpret_cast<uintptr_t>(to) & (kLine - 1));
  std::memcpy(to, from, at);
  for (; at + kLine <= length; at += kLine) {
    // Loads between the stores would stall wherever `to` lies just after `from` within a page.
    const auto load = [in = reinterpret_cast<const __m128i*>(from + at)](int part) {
      return _mm_loadu_si128(in + part);
    };
    const __m128i line[] = {load(0), load(1), load(2), load(3)};
#pragma GCC unroll 4
    for (int part = 0; part < 4; part++) _mm_stream_si128(reinterpret_cast<__m128i*>(to + at) + part, line[part]);
  }
  _mm_sfence();
#endif
  std::memcpy(to + at, from + at, length - at);
}

struct Mapping {
  ~Mapping() {
    guard.reset();
    if (room != MAP_FAILED) munmap(room, length);
  }
  void* room = MAP_FAILED;
  size_t length = 0;
  // Only for a file that can shrink.
  Descriptor file;
  std::optional<TruncationGuard> guard;
};

// Returns an empty region if the host has released it since, and perhaps reused its descriptor. Transfers to it are
// then refused.
Region MapHandle(const Handle& handle) {
  const std::string path = "/proc/" + std::to_string(handle.pid) + "/fd/" + std::to_string(handle.fd);
  Descriptor file(open(path.c_str(), O_RDWR | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
  const int seals = fcntl(file.get(), F_GET_SEALS);
  struct stat facts;
  if (seals < 0 || fstat(file.get(), &facts) < 0 || facts.st_ino != handle.inode) return {};
  const bool can_shrink = !(seals & F_SEAL_SHRINK);
  if (!can_shrink && handle.length > static_cast<uint64_t>(facts.st_size)) return {};
  const size_t length = handle.length;
  // Huge pages of a memfd are mapped whole only at an address that fits them.
  constexpr size_t kAlignment = 2 << 20;
  auto owner = std::make_shared<Mapping>();
  owner->length = length + kAlignment;
  void* room = owner->room =
      mmap(nullptr, owner->length, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (room == MAP_FAILED) return {};
  uint8_t* const data = static_cast<uint8_t*>(room) + (-reinterpret_cast<uintptr_t>(room) & (kAlignment - 1));
  if (mmap(data, length, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file.get(), 0) == MAP_FAILED) return {};
  madvise(data, length, MADV_HUGEPAGE);
  if (can_shrink) {
    owner->file = std::move(file);
    owner->guard.emplace(data, length, owner->file.get());
  }
  return {std::move(owner), data, length};
}

// What the threads of one link share.
struct DmaState {
  // The other side's regions, by its ids.
  Regions mapped;
  // The other side treats a hang-up as a fence, so the socket stays open until every stripe has stopped.
  std::mutex mutex;
  std::shared_ptr<Descriptor> socket;
  // Only for the main thread.
  Wire* primary = nullptr;
};

class DmaTransport final : public Transport, Wire::Reader {
 public:
  DmaTransport(TransportParams& params, DmaState& state) : loop_(params.loop), handler_(params.handler), state_(state) {
    std::lock_guard lock(state.mutex);
    if (params.socket) {
      state.socket = std::make_shared<Descriptor>(Checked(fcntl(params.socket.get(), F_DUPFD_CLOEXEC, 0), "dup"));
      state.primary = &wire_.emplace(params, static_cast<Wire::Reader&>(*this));
    }
    socket_ = state.socket;
  }

  void SendFrame(std::string frame) override { wire_->SendFrame(frame); }

  void Read(const SlotSpan& into, Remote from, Done done) override {
    const Region part = FindMapped(from, into.length);
    if (!part.data) return done({Failure::kRefused, {}});
    std::memcpy(into.data, part.data, into.length);
    done({});
  }

  void Write(const SlotSpan& from, Remote to, Done done) override {
    const Region part = FindMapped(to, from.length);
    if (!part.data) return done({Failure::kRefused, {}});
    if (from.length >= kUncachedBytes) {
      CopyPastCache(part.data, from.data, from.length);
    } else {
      std::memcpy(part.data, from.data, from.length);
    }
    done({});
  }

  bool IsQuiet() const override { return wire_->quiet(); }
  void Transmit() override { wire_->Transmit(); }

  void Close(const std::string& reason) override {
    if (wire_) return wire_->Close(reason);
    socket_.reset();
    handler_.OnClosed({reason, true});
  }

 private:
  Region FindMapped(Remote place, size_t length) const {
    return socket_ ? state_.mapped.Find(place, length) : Region();
  }

  Wire::Payload OnHeader(const Header& header) override {
    if (header.kind == Kind::kShare && header.length == sizeof(Handle)) return {true};
    if (header.kind == Kind::kUnshare) return {};
    Wire::Reject(header);
  }

  // Deferred, so that the record stays in order with the frames. A later job destroys this transport, so `this` is
  // still valid.
  void OnRecord(const Header& header, std::string collected) override {
    loop_.Defer([this, id = header.key, collected] {
      state_.mapped.Remove(id);
      if (collected.empty() || !wire_->open()) return;
      Handle handle;
      std::memcpy(&handle, collected.data(), sizeof handle);
      if (Region region = MapHandle(handle); region.data) state_.mapped.Add(id, std::move(region));
    });
  }

  void OnWireClosed(const std::string& reason, bool hung_up) override {
    state_.primary = nullptr;
    socket_.reset();
    {
      std::lock_guard lock(state_.mutex);
      state_.socket.reset();
    }
    handler_.OnClosed({reason, hung_up});
  }

  Loop& loop_;
  Handler& handler_;
  DmaState& state_;
  std::shared_ptr<Descriptor> socket_;
  // Only the primary connection has a wire.
  std::optional<Wire> wire_;
};

class DmaLink final : public Link {
 public:
  std::unique_ptr<Transport> Open(TransportParams params) override {
    return std::make_unique<DmaTransport>(params, state_);
  }
  bool NeedsSecondaries() const override { return false; }

  Remote Grant(uint32_t id, const Region& region) override {
    struct stat facts;
    Checked(fstat(region.fd, &facts), "sharing a region");
    const Handle handle{static_cast<uint32_t>(getpid()), static_cast<uint32_t>(region.fd), facts.st_ino, region.length};
    Announce({Kind::kShare, 0, id, sizeof handle}, {reinterpret_cast<const char*>(&handle), sizeof handle});
    return {id, 0};
  }
  void Revoke(uint32_t id) override { Announce({Kind::kUnshare, 0, id}, {}); }
  void RevokeAll() override { state_.mapped.Clear(); }

 private:
  void Announce(const Header& header, std::string_view payload) {
    if (state_.primary) state_.primary->Send(header, payload);
  }

  DmaState state_;
};

}  // namespace

std::shared_ptr<Link> MakeDmaLink() { return std::make_shared<DmaLink>(); }

}  // namespace offramp::plane
