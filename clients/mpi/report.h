// What OFFRAMP_MPI_REPORT prints: where this rank's collectives went, and why.
#pragma once

#include <atomic>
#include <cinttypes>
#include <cstdio>
#include <optional>

#include "shim.h"

namespace shim {

enum Reason {
  kNoAgent,
  kTcpLink,
  kBlocking,
  kSmall,
  kReduction,
  kAlltoallv,
  kCommunicator,
  kInvalid,
  kDevice,
  kLimit,
  kOtherRank,
  kBackoff,
  kReasons
};

inline struct { std::atomic<uint64_t> offloaded, copying, copied_bytes, passed[kReasons]; } tally;
// Why there is no client, if there is none.
inline Reason job_obstacle = kNoAgent;

// Counts a call that goes to MPI.
inline std::nullopt_t pass(Reason reason) {
  if (settings.report) tally.passed[reason]++;
  return std::nullopt;
}

inline std::string text_of(Reason reason) {
  const char* const texts[kReasons] = {
      "not every rank has an agent and a DPU",
      "a tcp link to a DPU, and OFFRAMP_MPI_TCP is not 1",
      "blocking, and OFFRAMP_MPI_BLOCKING is not 1",
      "below OFFRAMP_MPI_MIN_BYTES, which is ",
      "an op or a datatype that only MPI can reduce",
      "alltoallv, and OFFRAMP_MPI_ALLTOALLV is not 1",
      "a communicator that has no group on the DPUs",
      "invalid arguments",
      "a buffer that is not host memory",
      "over a limit of this rank's agent",
      "refused by another rank, whose part was small, not in host memory or over a limit",
      "not offered, as the calls before it were refused",
  };
  return texts[reason] + (reason == kSmall ? std::to_string(settings.min_bytes) : "");
}

inline void print_report() {
  uint64_t passed = 0;
  std::string lines;
  for (int reason = 0; reason < kReasons; reason++) {
    const uint64_t calls = tally.passed[reason];
    if (calls) lines += "offramp:   " + std::to_string(calls) + " passed through: " + text_of(Reason(reason)) + "\n";
    passed += calls;
  }
  if (tally.copying) {
    lines += "offramp:   " + std::to_string(tally.copying) + " offloaded with a copy, of " +
             std::to_string(tally.copied_bytes) + " bytes in all: not contiguous memory from MPI_Alloc_mem\n";
  }
  fprintf(stderr, "offramp: offloaded %" PRIu64 ", passed through %" PRIu64 "\n%s", tally.offloaded.load(), passed,
          lines.c_str());
}

}  // namespace shim
