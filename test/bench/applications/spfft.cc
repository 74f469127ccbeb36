// Transforms a density and its gradient to real space and back with SpFFT, as a plane-wave code does. The library
// overlaps one transform's exchange with the next one's FFTs. Every option is its default.
#include <spfft/spfft.hpp>
#include <vector>

#include "hash.h"

constexpr int kSide = 128, kRadius = kSide / 2 - 1, kFields = 4, kRepeats = 50;

static void transform_fields(int rank, int size) {
  // The frequencies fill a sphere, whose columns along z are dealt to the ranks in turn.
  std::vector<int> indices;
  int columns = 0;
  for (int x = -kRadius; x <= kRadius; x++) {
    for (int y = -kRadius; y <= kRadius; y++) {
      const int room = kRadius * kRadius - x * x - y * y;
      if (room < 0 || columns++ % size != rank) continue;
      for (int z = -kRadius; z <= kRadius; z++) {
        if (z * z <= room) indices.insert(indices.end(), {x, y, z});
      }
    }
  }

  const int count = indices.size() / 3, planes = kSide / size;
  std::vector<double> values(kFields * 2 * count);
  for (size_t i = 0; i < values.size(); i++) values[i] = 1.0 / (1 + (i + rank) % 1021);
  std::vector<spfft::Transform> transforms;
  std::vector<double*> fields;
  for (int f = 0; f < kFields; f++) {
    spfft::Grid grid(kSide, kSide, kSide, columns / size + 1, planes, SPFFT_PU_HOST, 1, MPI_COMM_WORLD,
                     SPFFT_EXCH_DEFAULT);
    transforms.push_back(grid.create_transform(SPFFT_PU_HOST, SPFFT_TRANS_C2C, kSide, kSide, kSide, planes, count,
                                               SPFFT_INDEX_TRIPLETS, indices.data()));
    fields.push_back(&values[f * 2 * count]);
  }
  const std::vector places(kFields, SPFFT_PU_HOST);
  const std::vector scalings(kFields, SPFFT_FULL_SCALING);
  for (int repeat = 0; repeat < kRepeats; repeat++) {
    spfft::multi_transform_backward(kFields, transforms.data(), fields.data(), places.data());
    spfft::multi_transform_forward(kFields, transforms.data(), places.data(), fields.data(), scalings.data());
  }
  print_hash(values.data(), values.size());
}

int main(int argc, char** argv) {
  int rank, size, threading;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &threading);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  transform_fields(rank, size);
  return MPI_Finalize();
}
