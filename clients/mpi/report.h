// What OFFRAMP_MPI_REPORT prints: where this rank's collectives went, and why.
#pragma once

#include <atomic>
#include <cinttypes>
#include <cstdio>
#include <optional>

#include "shim.h"

namespace shim {

enum Reason {
  kNever,
  kNoAgent,
  kIndirect,
  kBlocking,
  kSmall,
  kReduction,
  kInexact,
  kUnmeasured,
  kNoGain,
  kAlltoallv,
  kPersistent,
  kEarly,
  kCommunicator,
  kNeighbors,
  kNoGroup,
  kInvalid,
  kMismatch,
  kDevice,
  kBuffer,
  kLimit,
  kOtherRank,
  kBackoff,
  kReasons
};

inline struct { std::atomic<uint64_t> offloaded, copying, copied_bytes, passed[kReasons]; } counters;

// The job's first rank that is not direct, and the library's reason.
struct FirstIndirect {
  std::string text;
};

// If a setting forces offloading, this many uneven calls go straight to MPI on a communicator that has no group yet.
constexpr int kEarlyUnevenCalls = 4;

// Why this thread's last collective went to MPI. The profiler clears it before each call. With
// OFFRAMP_MPI_OFFLOAD=never, kNever marks a call that could otherwise be offloaded.
inline thread_local std::optional<Reason> last_reason;

__attribute__((noinline)) inline void note_reason(Reason reason) {
  if (settings.report) counters.passed[reason]++;
  last_reason = reason;
}

// Counts a call that goes to MPI.
inline std::nullopt_t pass_through(Reason reason) {
  if (__builtin_expect(records_reasons, false)) note_reason(reason);
  return std::nullopt;
}

inline std::string text_of(Reason reason) {
  const char* const texts[kReasons] = {
      "OFFRAMP_MPI_OFFLOAD is never",
      "not every rank has an agent and a DPU",
      "OFFRAMP_MPI_INDIRECT is not 1, and ",
      "blocking, and OFFRAMP_MPI_BLOCKING is not 1",
      "too small: below OFFRAMP_MPI_MIN_BYTES, which is ",
      "an op or a datatype that only MPI can reduce",
      "a float reduction, or another whose bits may differ from MPI's, which OFFRAMP_MPI_FLOATS=1 offloads if "
      "non-blocking",
      "still measuring MPI, before a trial of the DPUs",
      "no gain from the DPUs was measured or expected",
      "an uneven call, such as an alltoallv, and OFFRAMP_MPI_ALLTOALLV is not 1",
      "a persistent call, on MPICH before 4.3",
      "an uneven call on a communicator that has no group yet, where MPI gets the first ",
      "a communicator that has no group on the DPUs",
      "a topology in which a rank has no neighbours, or has one twice",
      "an agent refused the communicator a group",
      "invalid arguments",
      "sizes, ops or roots that differ between ranks",
      "a buffer that is not host memory",
      "a buffer that cannot be read or written, or that a pending call uses",
      "over a limit of this rank's agent",
      "refused by another rank, for its buffers, their size or a limit",
      "not offered, as the calls before it were refused",
  };
  if (reason == kIndirect) return texts[reason] + singleton<FirstIndirect>().text;
  if (reason == kEarly) return texts[reason] + std::to_string(kEarlyUnevenCalls);
  return texts[reason] + (reason == kSmall ? std::to_string(settings.min_bytes) : "");
}

inline void print_report() {
  uint64_t passed = 0;
  std::string lines;
  for (int reason = 0; reason < kReasons; reason++) {
    const uint64_t calls = counters.passed[reason];
    if (calls) lines += "offramp:   " + std::to_string(calls) + " passed through: " + text_of(Reason(reason)) + "\n";
    passed += calls;
  }
  if (counters.copying) {
    lines += "offramp:   " + std::to_string(counters.copying) + " offloaded with a copy, of " +
             std::to_string(counters.copied_bytes) + " bytes in all: not contiguous, or a reduce-scatter in place\n";
  }
  fprintf(stderr, "offramp: offloaded %" PRIu64 ", passed through %" PRIu64 "\n%s", counters.offloaded.load(), passed,
          lines.c_str());
}

}  // namespace shim
