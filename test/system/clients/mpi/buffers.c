// The memory that programs already have. None of it is to be copied on the host.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "cases.h"

// A count of ints that is more than a chunk, and not a whole number of pages.
enum { kCount = 150001, kBytes = kCount * sizeof(int) };

static void fill(void* memory) {
  void* bytes = take(kBytes, kOrdinary);
  memcpy(memory, bytes, kBytes);
  free(bytes);
}

static void* map(void* at) {
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | (at ? MAP_FIXED_NOREPLACE : 0);
  void* memory = mmap(at, kBytes, PROT_READ | PROT_WRITE, flags, -1, 0);
  require(memory != MAP_FAILED, "memory is mapped");
  return memory;
}

static void use(const void* in, void* out, const char* name) {
  RUN(offloaded, MPI_Iallreduce, in, out, kCount, MPI_UNSIGNED, MPI_SUM, MPI_COMM_WORLD);
  record(out, kBytes, "%s: allreduce", name);
  RUN(offloaded, MPI_Ialltoall, in, kBytes / size, MPI_BYTE, out, kBytes / size, MPI_BYTE, MPI_COMM_WORLD);
  record(out, kBytes, "%s: alltoall", name);
}

static void fill_and_use(void* in, void* out, const char* name) {
  fill(in);
  fill(out);
  use(in, out, name);
  use(MPI_IN_PLACE, in, name);
}

static void read_only(void) {
  static const unsigned kConstants[kCount] = {1, 2, [kCount / 2] = 3, [kCount - 1] = 4};
  void *in = map(NULL), *out = map(NULL);
  use(kConstants, out, "constant");
  fill(in);
  mprotect(in, kBytes, PROT_READ);
  use(in, out, "read-only");
  RUN(offloaded, MPI_Ibcast, rank == 0 ? in : out, kBytes, MPI_BYTE, 0, MPI_COMM_WORLD);
  record(out, kBytes, "read-only: broadcast");
  munmap(in, kBytes);
  munmap(out, kBytes);
}

// The digest covers the bytes on either side, which must stay as they were.
static void unaligned(void) {
  enum { kAll = 2 * kBytes + 8 };
  char* memory = take(kAll, kOrdinary);
  fill_and_use(memory + 1, memory + kBytes + 3, "unaligned");
  record(memory, kAll, "around it");
  free(memory);
}

// A DPU that still had the old pages would read old inputs, and its results would never arrive.
static void same_address(void) {
  void *in = map(NULL), *out = map(NULL);
  for (int turn = 0; turn < 3; turn++) {
    fill_and_use(in, out, "mapped again");
    munmap(in, kBytes);
    munmap(out, kBytes);
    require(map(in) == in && map(out) == out, "the addresses are the same");
  }
  munmap(in, kBytes);
  munmap(out, kBytes);
}

void buffers(void) {
  static unsigned statics[2][kCount];
  unsigned stack[2][kCount];
  fill_and_use(statics[0], statics[1], "static");
  fill_and_use(stack[0], stack[1], "stack");
  // The later blocks are likely to get the addresses of those before.
  for (int turn = 0; turn < 4; turn++) {
    const int kind = turn & 1 ? kOrdinary : kAllocMem;
    void *in = take(kBytes, kind), *out = take(kBytes, kind);
    fill_and_use(in, out, "heap");
    give_back(in, kind);
    give_back(out, kind);
  }
  read_only();
  unaligned();
  same_address();
}

// The most that this process has had resident, shared memory included.
static double peak_bytes(void) {
  FILE* status = fopen("/proc/self/status", "r");
  char line[256];
  double kib = -1;
  while (fgets(line, sizeof line, status)) sscanf(line, "VmHWM: %lf", &kib);
  fclose(status);
  require(kib > 0, "the peak is known");
  return kib * 1024;
}

// A copy needs somewhere to go, so it shows as growth. This must be the first case of its run.
void growth(void) {
  enum { kLarge = 8 << 20 };
  char* memory = malloc(kLarge);
  memset(memory, rank + 1, kLarge);
  const double before = peak_bytes();
  RUN(offloaded, MPI_Iallreduce, MPI_IN_PLACE, memory, kLarge / sizeof(int), MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  if (rank == 0) fprintf(stderr, "grew by %.3f of the buffer\n", (peak_bytes() - before) / kLarge);
  record(memory, kLarge, "large");
  free(memory);
}
