// A direct lane over the lab's dma link. The DPU's process copies to and from the rank's own pages with
// process_vm_readv and process_vm_writev, standing in for RDMA.
//
// The gate stands in for a key. It is a page that the rank maps at an address of this side's choosing, and every copy
// names it too. The kernel stops at the first range that is not mapped, and a process is never frozen inside the call.
// So once the rank has unmapped the gate, no copy begins, however long ago this side last looked. Nor can a copy reach
// another program that has come to have the rank's pid. clients/c/direct/dma.c has the other side.
#include <sys/random.h>
#include <sys/uio.h>

#include <optional>

#include "wire.h"

namespace offramp::plane {
namespace {

// The gate is followed by a flag for each stripe, which is set while that writes. A rank waits for them to clear.
constexpr uint64_t kGateBytes = 64 << 10;
// The kernel maps nothing here unasked, and the sanitizers leave it to the program.
constexpr uint64_t kGatesFrom = 0x5500'0000'0000, kGateCount = 0x50'0000'0000 / (2 * kGateBytes);

struct Process {
  pid_t pid;
  uint64_t gate;
};

iovec At(uint64_t address, size_t length) { return {reinterpret_cast<void*>(address), length}; }

class DmaLaneTransport final : public Transport, Wire::Reader {
 public:
  DmaLaneTransport(Opening& opening, Process process)
      : handler_(opening.handler),
        pid_(process.pid),
        gate_(At(process.gate, 1)),
        flag_(At(process.gate + kGateBytes + opening.stripe, 1)) {
    if (!opening.socket) return;
    wire_.emplace(opening, static_cast<Wire::Reader&>(*this), Wire::kRank);
    // For Yama, which lets a process name one whose descendants may reach it. A lab is the parent of all its DPUs.
    wire_->Send({Kind::kGate, process.gate, static_cast<uint32_t>(getppid())});
  }

  void SendFrame(std::string frame) override { wire_->SendFrame(frame); }

  // The gate comes last as well, so that what was read after it closed is thrown away.
  void Read(const Staged& into, Remote from, Done done) override {
    uint8_t unused;
    const iovec here[] = {{&unused, 1}, {into.data, into.length}, {&unused, 1}};
    const iovec there[] = {gate_, At(from.offset, into.length), gate_};
    done(Outcome(process_vm_readv(pid_, here, 3, there, 3, 0), 1, into.length, from, "read"));
  }

  void Write(const Staged& from, Remote to, Done done) override {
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
  // The rank fences its own memory, and has no way into this side's.
  void OnWireClosed(const std::string& reason, bool hung_up) override {
    handler_.OnClosed({reason, true, false, hung_up});
  }

  Handler& handler_;
  const pid_t pid_;
  const iovec gate_, flag_;
  // Only the primary has one.
  std::optional<Wire> wire_;
};

class DmaLane final : public LaneLink {
 public:
  explicit DmaLane(uint32_t pid) {
    uint64_t random;
    Checked(getrandom(&random, sizeof random, 0), "getrandom");
    process_ = {static_cast<pid_t>(pid), kGatesFrom + random % kGateCount * 2 * kGateBytes};
  }

  std::unique_ptr<Transport> Open(Opening opening) override {
    return std::make_unique<DmaLaneTransport>(opening, process_);
  }

 private:
  Process process_;
};

}  // namespace

std::shared_ptr<Link> MakeDmaLane(uint32_t pid) { return std::make_shared<DmaLane>(pid); }

}  // namespace offramp::plane
