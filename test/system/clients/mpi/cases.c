// Usage: cases NAME...
#include "cases.h"

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

int rank, size, offloaded, passed;

void* take(size_t bytes, int kind) {
  static _Atomic uint64_t calls;
  unsigned char* memory;
  if (kind == kOrdinary) memory = malloc(bytes);
  if (kind == kAllocMem) MPI_Alloc_mem(bytes, MPI_INFO_NULL, &memory);
  if (kind == kDevice) memory = mmap(NULL, bytes, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  uint64_t state = ++calls * 1000 + rank;
  for (size_t i = 0; i < bytes; i++) memory[i] = (state = state * 6364136223846793005u + 1442695040888963407u) >> 56;
  return memory;
}

double* take_doubles(size_t count, int kind) {
  double* values = take(count * sizeof *values, kind);
  for (size_t i = 0; i < count; i++) values[i] = *(unsigned char*)&values[i] % 3;
  return values;
}

// The device's memory lasts until the process ends.
void give_back(void* memory, int kind) {
  if (kind == kOrdinary) free(memory);
  if (kind == kAllocMem) MPI_Free_mem(memory);
}

void record(const void* memory, size_t bytes, const char* name, ...) {
  uint64_t digest = 14695981039346656037u, all[size];
  for (size_t i = 0; i < bytes; i++) digest = (digest ^ ((const unsigned char*)memory)[i]) * 1099511628211u;
  MPI_Gather(&digest, 1, MPI_UINT64_T, all, 1, MPI_UINT64_T, 0, MPI_COMM_WORLD);
  passed++;
  if (rank != 0) return;
  va_list arguments;
  va_start(arguments, name);
  vprintf(name, arguments);
  va_end(arguments);
  for (int other = 0; other < size; other++) printf(" %016llx", (unsigned long long)all[other]);
  printf("\n");
}

void require(int truth, const char* what) {
  if (truth) return;
  fprintf(stderr, "rank %d: not so: %s\n", rank, what);
  MPI_Abort(MPI_COMM_WORLD, 1);
}

void finish(MPI_Request* request) {
  require(MPI_Wait(request, MPI_STATUS_IGNORE) == MPI_SUCCESS && *request == MPI_REQUEST_NULL, "a wait succeeds");
}

// Open MPI's own collectives crash if their communicator is freed, so there only the run with the shim does it.
int may_free_with_calls_pending(void) {
#ifdef OPEN_MPI
  return getenv("LD_PRELOAD") && *getenv("LD_PRELOAD");
#else
  return 1;
#endif
}

static const struct {
  const char* name;
  void (*run)(void);
} kCases[] = {{"collectives", collectives},
              {"reductions", reductions},
              {"datatypes", datatypes},
              {"requests", requests},
              {"communicators", communicators},
              {"first_call_ahead", first_call_ahead},
              {"threads", threads},
              {"buffers", buffers},
              {"forks", forks},
              {"growth", growth},
              {"files", files},
              {"device_collectives", device_collectives},
              {"refusals", refusals},
              {"device_threads", device_threads},
              {"thousands", thousands},
              {"crowd", crowd},
              {"without_the_last", without_the_last}};

int main(int argc, char** argv) {
  int provided;
  if (strstr(argv[argc - 1], "threads")) {
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
  } else {
    MPI_Init(&argc, &argv);
  }
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  setvbuf(stdout, NULL, _IOLBF, 0);
  for (int i = 1; i < argc; i++) {
    for (size_t j = 0; j < sizeof kCases / sizeof *kCases; j++) {
      if (strcmp(argv[i], kCases[j].name) == 0) kCases[j].run();
    }
  }
  if (rank == 0) printf("expected: offloaded %d, passed through %d\n", offloaded, passed);
  return MPI_Finalize();
}
