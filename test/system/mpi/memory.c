// MPI_Alloc_mem as an allocator: blocks of all sizes come and go, and none may overlap another.
#include <stdint.h>
#include <stdlib.h>

#include "cases.h"

void memory(void) {
  enum { kSlots = 64, kTurns = 2000, kMarked = 4096 };
  char* blocks[kSlots] = {0};
  size_t sizes[kSlots];
  unsigned seed = 1;
  MPI_Info aligned;
  MPI_Info_create(&aligned);
  MPI_Info_set(aligned, "mpi_minimum_memory_alignment", "8192");
  for (int turn = 0; turn < kTurns + kSlots; turn++) {
    const int slot = turn < kTurns ? rand_r(&seed) % kSlots : turn - kTurns;
    for (size_t at = 0; blocks[slot] && at < sizes[slot]; at += at < kMarked ? 1 : sizes[slot] / 16) {
      require(blocks[slot][at] == slot, "a block keeps its contents");
    }
    if (blocks[slot]) MPI_Free_mem(blocks[slot]);
    if (turn >= kTurns) continue;
    sizes[slot] = 1 + rand_r(&seed) % (turn % 200 == 0 ? 40 << 20 : 2 << rand_r(&seed) % 20);
    MPI_Alloc_mem(sizes[slot], turn % 5 ? MPI_INFO_NULL : aligned, &blocks[slot]);
    if (turn % 5 == 0 && getenv("LD_PRELOAD")) require((uintptr_t)blocks[slot] % 8192 == 0, "a block is aligned");
    for (size_t at = 0; at < sizes[slot]; at += at < kMarked ? 1 : sizes[slot] / 16) blocks[slot][at] = slot;
  }
  MPI_Info_free(&aligned);
}
