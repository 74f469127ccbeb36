#pragma once
#include <mpi.h>
#include <stdio.h>

// Rank 0 prints a hash of every bit of every rank's values.
static void print_hash(const double* values, size_t length) {
  int rank;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  unsigned long hash = rank;
  for (size_t i = 0; i < length * sizeof *values; i++) hash = 31 * hash + ((const unsigned char*)values)[i];
  MPI_Allreduce(MPI_IN_PLACE, &hash, 1, MPI_UNSIGNED_LONG, MPI_BXOR, MPI_COMM_WORLD);
  if (rank == 0) printf("hash %lx\n", hash);
}
