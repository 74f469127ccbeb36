// Transforms a cube forwards and back with FFTW's MPI library.
#include <fftw3-mpi.h>

#include "hash.h"

enum { kSide = 128, kRepeats = 36 };

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  fftw_mpi_init();
  ptrdiff_t planes, first;
  const ptrdiff_t room = fftw_mpi_local_size_3d(kSide, kSide, kSide, MPI_COMM_WORLD, &planes, &first);
  fftw_complex *cube = fftw_alloc_complex(room), *spectrum = fftw_alloc_complex(room);
  // A measured plan differs from run to run, and so do the last bits of its result.
  const unsigned flags = FFTW_ESTIMATE | FFTW_DESTROY_INPUT;
  fftw_plan forward = fftw_mpi_plan_dft_3d(kSide, kSide, kSide, cube, spectrum, MPI_COMM_WORLD, FFTW_FORWARD, flags);
  fftw_plan back = fftw_mpi_plan_dft_3d(kSide, kSide, kSide, spectrum, cube, MPI_COMM_WORLD, FFTW_BACKWARD, flags);

  double* values = (double*)cube;
  const ptrdiff_t length = 2 * planes * kSide * kSide;
  for (ptrdiff_t i = 0; i < length; i++) values[i] = 1.0 / (1 + (i + first) % 1021);
  for (int repeat = 0; repeat < kRepeats; repeat++) {
    fftw_execute(forward);
    fftw_execute(back);
    for (ptrdiff_t i = 0; i < length; i++) values[i] /= kSide * kSide * kSide;
  }

  print_hash(values, length);
  return MPI_Finalize();
}
