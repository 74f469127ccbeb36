// Runs reductions from stdin through one build of the kernels, without Node. Usage: driver avx2|baseline|neon
//
// A job is five uint32 (type, op, partial, ranks, count) and then each rank's input, which is an accumulator if
// `partial`. Its answer is the accumulator before `finish`, and then the result.
#include <cstdio>
#include <cstring>
#include <initializer_list>
#include <vector>

#include "../../../../../core/native/kernels/kernels.h"

using namespace offramp;

namespace {

struct Job {
  Type type;
  Op op;
  uint32_t partial, ranks, count;
};

bool Read(void* to, size_t bytes) { return std::fread(to, 1, bytes, stdin) == bytes; }

bool Run(const Kernels& kernels, const Job& job) {
  const size_t raw_bytes = job.count * RawBytes(job.type);
  const size_t accumulator_bytes = job.count * AccumulatorBytes(job.type, job.op);
  const size_t input_bytes = job.partial ? accumulator_bytes : raw_bytes;
  // Misaligned, and with no room after them, so that a sanitizer sees any overrun.
  std::vector<uint8_t> slot_memory(1 + accumulator_bytes), source_memory(3 + input_bytes);
  uint8_t* slot = slot_memory.data() + 1;
  uint8_t* source = source_memory.data() + 3;

  if (!Read(slot, input_bytes)) return false;
  if (!job.partial) kernels.widen(slot, job.count, job.type, job.op);
  for (uint32_t rank = 1; rank < job.ranks; rank++) {
    if (!Read(source, input_bytes)) return false;
    kernels.reduce(slot, source, job.count, job.type, job.op, job.partial);
  }
  std::fwrite(slot, 1, accumulator_bytes, stdout);
  kernels.finish(slot, job.count, job.type, job.op, job.ranks);
  std::fwrite(slot, 1, raw_bytes, stdout);
  return true;
}

}  // namespace

int main(int argc, char** argv) {
  for (const Kernels* kernels : {&BaselineKernels(), Avx2Kernels()}) {
    if (!kernels || argc != 2 || std::strcmp(argv[1], kernels->name) != 0) continue;
    for (Job job; Read(&job, sizeof job);) {
      if (Run(*kernels, job)) continue;
      std::fputs("the input ends inside a job\n", stderr);
      return 1;
    }
    return 0;
  }
  std::fputs("name a build of the kernels that this processor can run\n", stderr);
  return 2;
}
