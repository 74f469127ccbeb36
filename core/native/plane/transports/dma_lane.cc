// A direct lane over the lab's dma link. The DPU's process copies to and from the rank's own pages with
// process_vm_readv and process_vm_writev, in place of RDMA. clients/c/direct/dma.c has the rank's side.
//
// The gate takes the place of an RDMA key. It is a page that the rank maps at a random address, which this side
// chooses. Every copy lists the gate before its payload. The kernel stops at the first unmapped range, and never
// freezes a process inside the call. So no copy can begin once the rank has unmapped the gate, and no copy can reach
// another program that reuses the rank's pid.
//
// The lab is no barrier between users. A rank whose pages never arrive, as with a stalled FUSE mount, stalls this DPU.
#include <sys/random.h>
#include <sys/uio.h>

#include <optional>

#include "wire.h"

namespace offramp::plane {
namespace {

// One flag for each stripe follows the gate, and is set while that stripe writes. A closing rank waits for the flags to
// clear.
constexpr uint64_t kGateBytes = 64 << 10;
// Neither the kernel nor the sanitizers map anything in this range by themselves.
constexpr uint64_t kGatesFrom = 0x5500'0000'0000, kGateCount = 0x50'0000'0000 / (2 * kGateBytes);

struct Process {
  pid_t pid;
  uint64_t gate;
};

iovec At(uint64_t address, size_t length) { return {reinterpret_cast<void*>(address), length}; }

class DmaLaneTransport final : public Transport, Wire::Reader {
 public:
  DmaLaneTransport(TransportParams& params, Process process)
      : handler_(params.handler),
        pid_(process.pid),
        gate_(At(process.gate, 1)),
        flag_(At(process.gate + kGateBytes + params.stripe, 1)) {
    if (!params.socket) return;
    wire_.emplace(params, static_cast<Wire::Reader&>(*this), Wire::kRank);
    // Under Yama, a process can name one ptracer, whose descendants may access it. The lab is the parent of all its
    // DPUs.
    wire_->Send({Kind::kGate, process.gate, static_cast<uint32_t>(getppid())});
  }

  void SendFrame(std::string frame) override { wire_->SendFrame(frame); }

  // The gate is also read last, so that the read fails if the rank unmapped the gate meanwhile.
  void Read(const SlotSpan& into, Remote from, Done done) override {
    uint8_t unused;
    const iovec here[] = {{&unused, 1}, {into.data, into.length}, {&unused, 1}};
    const iovec there[] = {gate_, At(from.offset, into.length), gate_};
    done(Outcome(process_vm_readv(pid_, here, 3, there, 3, 0), 1, into.length, from, "read"));
  }

  void Write(const SlotSpan& from, Remote to, Done done) override {
    uint8_t set[] = {1, 1}, clear = 0;
    const iovec here[] = {{set, 2}, {from.data, from.length}, {&clear, 1}};
    const iovec there[] = {flag_, gate_, At(to.offset, from.length), flag_};
    const Failure failure = Outcome(process_vm_writev(pid_, here, 3, there, 4, 0), 2, from.length, to, "write");
    if (failure) process_vm_writev(pid_, &here[2], 1, &flag_, 1, 0);
    done(failure);
  }

  void Probe(Done done) override {
    uint8_t byte = 0;
    const iovec here{&byte, 1};
    if (process_vm_writev(pid_, &here, 1, &gate_, 1, 0) == 1) return done({});
    done({Failure::kRefused, "the lab's DPU cannot reach this process's memory (" +
                                 std::generic_category().message(errno) +
                                 "); run the lab and the program as one user, with kernel.yama.ptrace_scope below 2"});
  }

  void Transmit() override { wire_->Transmit(); }

  void Close(const std::string& reason) override { wire_ ? wire_->Close(reason) : OnWireClosed(reason, false); }

 private:
  // A copy is `before` bytes of the gate and the flag, the payload, and one more byte.
  static Failure Outcome(ssize_t moved, ssize_t before, ssize_t length, Remote place, const char* verb) {
    if (moved == before + length + 1) return {};
    if (moved < before || moved == before + length) return {Failure::kLost, "it closed the connection"};
    char address[24];
    std::snprintf(address, sizeof address, "%p", At(place.offset + moved - before, 0).iov_base);
    return {Failure::kBadAddress, std::string("cannot ") + verb + " its memory at " + address};
  }

  Wire::Payload OnHeader(const Header& header) override { Wire::Reject(header); }
  void OnRecord(const Header&, std::string) override {}
  // Always fenced: the rank protects its own memory, and cannot reach this side's.
  void OnWireClosed(const std::string& reason, bool hung_up) override {
    handler_.OnClosed({reason, true, false, hung_up});
  }

  Handler& handler_;
  const pid_t pid_;
  const iovec gate_, flag_;
  // Only the primary connection has a wire.
  std::optional<Wire> wire_;
};

class DmaLane final : public LaneLink {
 public:
  explicit DmaLane(uint32_t pid) {
    uint64_t random;
    Checked(getrandom(&random, sizeof random, 0), "getrandom");
    process_ = {static_cast<pid_t>(pid), kGatesFrom + random % kGateCount * 2 * kGateBytes};
  }

  std::unique_ptr<Transport> Open(TransportParams params) override {
    return std::make_unique<DmaLaneTransport>(params, process_);
  }

 private:
  Process process_;
};

}  // namespace

std::shared_ptr<Link> MakeDmaLane(uint32_t pid) { return std::make_shared<DmaLane>(pid); }

}  // namespace offramp::plane
