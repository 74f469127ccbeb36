// A pipelined 3-D FFT in plain MPI: each chunk of planes is exchanged while the next is transformed.
//
//   mpicc -O2 fft.c -lfftw3 -lm -o fft
//   mpirun ./fft [FORM [N [FIELDS [REPEATS]]]]
//
// It transforms FIELDS arrays of N x N x N complex numbers, as a fluid code does the components of a velocity. A rank
// starts with a slab of x, as [x][y][z], and ends with a slab of y, as [y][x][z]. FORM says how chunks are exchanged:
//
//   pipelined  MPI_Ialltoall, with a wait only when the data is needed
//   polling    the same, with MPI_Testall after each plane, for an MPI that moves data only inside its calls
//   blocking   MPI_Alltoall
#include <complex.h>
#include <fftw3.h>
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kChunks = 4 };

typedef struct {
  fftw_complex *input, *sent, *received, *output;
  MPI_Request requests[kChunks];
} Field;

static int rank, size, n, field_count, polling, blocking;
static int slab_planes, chunk_planes;
// Numbers in a plane, in a chunk, and in the part of a plane that goes to one rank.
static size_t plane_length, chunk_length, part_length;
static Field* fields;
static fftw_complex* scratch;
static fftw_plan along_yz, along_x;

static void poll_requests(void) {
  int done;
  for (int f = 0; polling && f < field_count; f++) MPI_Testall(kChunks, fields[f].requests, &done, MPI_STATUSES_IGNORE);
}

// Transforms the slab along y and z, and exchanges it. A chunk travels as [rank][x][y][z].
static void transform_and_send(Field* field) {
  for (int chunk = 0; chunk < kChunks; chunk++) {
    // A blocking call is done with its buffer, so the next can use it while it is still in the cache.
    fftw_complex* sent = blocking ? fields[0].sent : field->sent + chunk * chunk_length;
    for (int x = 0; x < chunk_planes; x++) {
      fftw_execute_dft(along_yz, field->input + chunk * chunk_length + x * plane_length, scratch);
      for (int to = 0; to < size; to++) {
        memcpy(sent + (to * chunk_planes + x) * part_length, scratch + to * part_length, part_length * sizeof *sent);
      }
      poll_requests();
    }
    fftw_complex* received = field->received + chunk * chunk_length;
    const int count = chunk_length / size;
    const MPI_Datatype type = MPI_C_DOUBLE_COMPLEX;
    if (blocking) {
      MPI_Alltoall(sent, count, type, received, count, type, MPI_COMM_WORLD);
    } else {
      MPI_Ialltoall(sent, count, type, received, count, type, MPI_COMM_WORLD, &field->requests[chunk]);
    }
  }
}

// Waits for the chunks, and transforms along x.
static void receive_and_transform(Field* field) {
  MPI_Waitall(kChunks, field->requests, MPI_STATUSES_IGNORE);
  for (int y = 0; y < slab_planes; y++) {
    for (int x = 0; x < n; x++) {
      const int from = x / slab_planes, chunk = x % slab_planes / chunk_planes;
      const fftw_complex* part =
          field->received + chunk * chunk_length + (from * chunk_planes + x % chunk_planes) * part_length;
      memcpy(scratch + x * n, part + y * n, n * sizeof *part);
    }
    fftw_execute_dft(along_x, scratch, field->output + y * plane_length);
    poll_requests();
  }
}

// A field's last chunks travel while the next field is begun.
static void transform_all(void) {
  for (int f = 0; f < field_count; f++) {
    transform_and_send(&fields[f]);
    if (blocking) receive_and_transform(&fields[f]);
    if (!blocking && f > 0) receive_and_transform(&fields[f - 1]);
  }
  if (!blocking) receive_and_transform(&fields[field_count - 1]);
}

// The input is a product of three geometric series, each of whose spectra has a closed form with no zero in it.
static double complex ratio(int f, int axis) { return 0.99 * cexp(I * (1 + f + 0.3 * axis)); }
static double complex term(double complex r, int j) { return cpow(r, j); }
static double complex spectrum(double complex r, int k) {
  return (1 - cpow(r, n)) / (1 - r * cexp(-2 * M_PI * I * k / n));
}

static void tabulate(double complex (*function)(double complex, int), int f, double complex table[3][n]) {
  for (int i = 0; i < 3 * n; i++) table[i / n][i % n] = function(ratio(f, i / n), i % n);
}

static void create_field(int f) {
  const size_t length = slab_planes * plane_length;
  Field* field = &fields[f];
  fftw_complex* memory = fftw_alloc_complex(4 * length);
  if (!memory) fprintf(stderr, "out of memory: lower N or FIELDS\n"), MPI_Abort(MPI_COMM_WORLD, 1);
  *field = (Field){memory, memory + length, memory + 2 * length, memory + 3 * length};
  for (int chunk = 0; chunk < kChunks; chunk++) field->requests[chunk] = MPI_REQUEST_NULL;
  double complex along[3][n];
  tabulate(term, f, along);
  for (size_t i = 0; i < length; i++) {
    field->input[i] = along[0][rank * slab_planes + i / plane_length] * along[1][i / n % n] * along[2][i % n];
  }
}

static long count_wrong(int f) {
  double complex along[3][n];
  tabulate(spectrum, f, along);
  long wrong = 0;
  for (size_t i = 0; i < slab_planes * plane_length; i++) {
    const double complex right =
        along[0][i / n % n] * along[1][rank * slab_planes + i / plane_length] * along[2][i % n];
    wrong += !(cabs(fields[f].output[i] - right) <= 1e-8 * cabs(right));
  }
  return wrong;
}

static void plan(void) {
  scratch = fftw_alloc_complex(plane_length);
  fftw_complex* other = fftw_alloc_complex(plane_length);
  along_yz = fftw_plan_dft_2d(n, n, other, scratch, FFTW_FORWARD, FFTW_MEASURE);
  along_x = fftw_plan_many_dft(1, &n, n, scratch, NULL, n, 1, other, NULL, n, 1, FFTW_FORWARD, FFTW_MEASURE);
  fftw_free(other);
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  const char* form = argc > 1 ? argv[1] : "pipelined";
  n = argc > 2 ? atoi(argv[2]) : 128;
  field_count = argc > 3 ? atoi(argv[3]) : 3;
  const int repeats = argc > 4 ? atoi(argv[4]) : 50;
  polling = strcmp(form, "polling") == 0;
  blocking = strcmp(form, "blocking") == 0;
  const int known = polling || blocking || strcmp(form, "pipelined") == 0;
  if (!known || n < 1 || n > 2048 || n % (size * kChunks) != 0 || field_count < 1 || repeats < 1) {
    const char* usage = "Usage: fft [pipelined|polling|blocking [N [FIELDS [REPEATS]]]]";
    if (rank == 0) fprintf(stderr, "%s\nN is a multiple of %d, up to 2048.\n", usage, size * kChunks);
    MPI_Finalize();
    return 2;
  }
  slab_planes = n / size;
  chunk_planes = slab_planes / kChunks;
  plane_length = (size_t)n * n;
  chunk_length = chunk_planes * plane_length;
  part_length = plane_length / size;
  plan();
  fields = calloc(field_count, sizeof *fields);
  for (int f = 0; f < field_count; f++) create_field(f);

  // The first pass touches the memory. What it received is cleared, so that it cannot pass for a later result.
  transform_all();
  for (int f = 0; f < field_count; f++) memset(fields[f].received, 0, kChunks * chunk_length * sizeof *scratch);
  MPI_Barrier(MPI_COMM_WORLD);
  const double began = MPI_Wtime();
  for (int i = 0; i < repeats; i++) transform_all();
  MPI_Barrier(MPI_COMM_WORLD);
  const double ms = 1000 * (MPI_Wtime() - began) / repeats / field_count;

  long wrong = 0;
  for (int f = 0; f < field_count; f++) wrong += count_wrong(f);
  MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
  if (rank == 0) printf("%ld values differ from the known spectrum\n%.3f ms per transform\n", wrong, ms);
  MPI_Finalize();
  return wrong != 0;
}
