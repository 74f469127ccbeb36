#include <mpi.h>

#include "library.h"

namespace {

struct Mpi : Library {
  Mpi() {
    MPI_Init(nullptr, nullptr);
    MPI_Comm_rank(world, &rank);
    MPI_Comm_size(world, &size);
  }
  ~Mpi() override { MPI_Finalize(); }

  void Start(const Call& call) override {
    Run(call, MPI_Iallreduce, MPI_Ialltoall, MPI_Ibcast, MPI_Iallgather, &request);
  }
  void Wait() override { MPI_Wait(&request, MPI_STATUS_IGNORE); }
  bool Block(const Call& call) override {
    return Run(call, MPI_Allreduce, MPI_Alltoall, MPI_Bcast, MPI_Allgather), true;
  }
  double Max(double value) override {
    return MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_MAX, world), value;
  }
  double Sum(double value) override {
    return MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_SUM, world), value;
  }

  int Run(const Call& call, auto allreduce, auto alltoall, auto broadcast, auto allgather, auto... request) {
    const auto [collective, input, output, count] = call;
    switch (collective) {
      case Collective::kAllreduce:
        return allreduce(MPI_IN_PLACE, output, count, MPI_FLOAT, MPI_SUM, world, request...);
      case Collective::kAlltoall:
        return alltoall(input, count / size, MPI_FLOAT, output, count / size, MPI_FLOAT, world, request...);
      case Collective::kAllgather:
        return allgather(input, count / size, MPI_FLOAT, output, count / size, MPI_FLOAT, world, request...);
      default:
        return broadcast(output, count, MPI_FLOAT, 0, world, request...);
    }
  }

  const MPI_Comm world = MPI_COMM_WORLD;
  MPI_Request request;
};

}  // namespace

std::unique_ptr<Library> Open() { return std::make_unique<Mpi>(); }
