// Each op on each type that the standard gives it, and what only MPI can reduce.
#include <complex.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

#include "cases.h"

enum { kCount = 1031 };

// All of a type's ops are in flight at once. Values are small: Open MPI's own 8-bit and 16-bit sums saturate.
#define REDUCE(counter, C, type, value, ...)                                                      \
  do {                                                                                            \
    const MPI_Op ops[] = {__VA_ARGS__};                                                           \
    enum { kOps = sizeof ops / sizeof *ops };                                                     \
    unsigned char* noise = take(kCount, 0);                                                       \
    C *in = calloc(kCount, sizeof(C)), *out = calloc(kOps * kCount, sizeof(C));                   \
    for (int i = 0, n; i < kCount; i++) n = noise[i], in[i] = value;                              \
    MPI_Request pending[kOps];                                                                    \
    for (int op = 0; op < kOps; op++, counter++) {                                                \
      MPI_Iallreduce(in, out + op * kCount, kCount, type, ops[op], MPI_COMM_WORLD, &pending[op]); \
    }                                                                                             \
    for (int op = 0; op < kOps; op++) finish(&pending[op]);                                       \
    record(out, kOps* kCount * sizeof(C), #type);                                                 \
    free(noise), free(in), free(out);                                                             \
  } while (0)

#define ARITHMETIC MPI_SUM, MPI_PROD, MPI_MIN, MPI_MAX
#define BITWISE MPI_BAND, MPI_BOR, MPI_BXOR
#define LOGICAL MPI_LAND, MPI_LOR, MPI_LXOR
#define SIGNED(C, type) REDUCE(offloaded, C, type, n % 5 - 2, ARITHMETIC, BITWISE, LOGICAL)
#define UNSIGNED(C, type) REDUCE(offloaded, C, type, n % 4, ARITHMETIC, BITWISE, LOGICAL)

typedef struct {
  int value, index;
} int_pair;
typedef struct {
  double value, index;
} double_pair;
typedef struct {
  float value;
  int index;
} mixed_pair;

static void subtract(void* in, void* inout, int* count, MPI_Datatype* type) {
  (void)type;
  for (int i = 0; i < *count; i++) ((int*)inout)[i] += ((int*)in)[i] - 1;
}

void reductions(void) {
  SIGNED(signed char, MPI_SIGNED_CHAR);
  SIGNED(short, MPI_SHORT);
  SIGNED(int, MPI_INT);
  SIGNED(long, MPI_LONG);
  SIGNED(int64_t, MPI_INT64_T);
  UNSIGNED(uint8_t, MPI_UINT8_T);
  UNSIGNED(unsigned short, MPI_UNSIGNED_SHORT);
  UNSIGNED(unsigned, MPI_UNSIGNED);
  UNSIGNED(unsigned long long, MPI_UNSIGNED_LONG_LONG);
  REDUCE(offloaded, float, MPI_FLOAT, n % 7 - 3.5f, ARITHMETIC);
  REDUCE(offloaded, double, MPI_DOUBLE, n % 7 - 3.5, ARITHMETIC);
  REDUCE(offloaded, float complex, MPI_C_FLOAT_COMPLEX, n + n % 7 * I, MPI_SUM);
  REDUCE(offloaded, double complex, MPI_C_DOUBLE_COMPLEX, n + n % 7 * I, MPI_SUM);
  REDUCE(offloaded, bool, MPI_C_BOOL, n % 3, LOGICAL);
  REDUCE(offloaded, unsigned char, MPI_BYTE, n, BITWISE);
  REDUCE(offloaded, int_pair, MPI_2INT, ((int_pair){n % 3 - 1, size - rank}), MPI_MINLOC, MPI_MAXLOC);
  REDUCE(offloaded, double_pair, MPI_2DOUBLE_PRECISION, ((double_pair){n % 3, rank}), MPI_MINLOC, MPI_MAXLOC);

  MPI_Op own;
  MPI_Op_create(subtract, 1, &own);
  REDUCE(passed, int, MPI_INT, n, own);
  MPI_Op_free(&own);
  REDUCE(passed, double complex, MPI_C_DOUBLE_COMPLEX, n + n % 7 * I, MPI_PROD);
  REDUCE(passed, mixed_pair, MPI_FLOAT_INT, ((mixed_pair){n % 3, rank}), MPI_MINLOC);

  long double* wide = calloc(kCount, sizeof *wide);
  wide[0] = rank + 1;
  RUN(passed, MPI_Iallreduce, MPI_IN_PLACE, wide, kCount, MPI_LONG_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  require(wide[0] == size * (size + 1) / 2, "long doubles are summed");
  free(wide);
}
