// What the cases share. Each prints a digest of every rank's buffers, which must not depend on the shim, and counts the
// calls that it expects to be offloaded. They run with OFFRAMP_MPI_MIN_BYTES=1K.
#pragma once
#define OMPI_SKIP_MPICXX 1
#define MPICH_SKIP_MPICXX 1
#include <mpi.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

extern int rank, size;
extern int offloaded, passed;

// No test has a GPU. kDevice is write-only memory instead: MPI can use it, but the shim's probe cannot read it.
enum { kOrdinary, kAllocMem, kDevice };

// From malloc, MPI_Alloc_mem or the device. Filled with bytes that differ by rank and by call.
void* take(size_t bytes, int kind);
// Whole numbers from 0 to 2, whose sums are exact in any order.
double* take_doubles(size_t count, int kind);
void give_back(void* memory, int kind);
// Collective on MPI_COMM_WORLD.
__attribute__((format(printf, 3, 4))) void record(const void* memory, size_t bytes, const char* name, ...);
void require(int truth, const char* what);
void finish(MPI_Request* request);
int may_free_with_calls_pending(void);

void collectives(void);
void reductions(void);
void datatypes(void);
void requests(void);
void files(void);
void communicators(void);
void first_call_ahead(void);
void threads(void);
void buffers(void);
void forks(void);
void growth(void);
void device_collectives(void);
void refusals(void);
void device_threads(void);
void thousands(void);
void crowd(void);
void without_the_last(void);

#ifdef __cplusplus
}
#endif

// Starts a non-blocking call that should be offloaded, or should not, and waits for it.
#define RUN(counter, function, ...)   \
  do {                                \
    MPI_Request request_;             \
    function(__VA_ARGS__, &request_); \
    finish(&request_);                \
    counter++;                        \
  } while (0)
