// Communicators from every constructor, and threads that each have one. In C++, as many programs are.
#include <malloc.h>

#include <complex>
#include <numeric>
#include <thread>
#include <vector>

#include "cases.h"

namespace {

constexpr int kCount = 300;

// An allgather, as its result shows the order of the ranks.
void use(MPI_Comm& comm, const char* name, bool offloads = true) {
  std::vector<int> own(kCount, rank), all(size * kCount, -1);
  if (comm != MPI_COMM_NULL) {
    MPI_Request request;
    MPI_Iallgather(own.data(), kCount, MPI_INT, all.data(), kCount, MPI_INT, comm, &request);
    (offloads ? offloaded : passed)++;
    finish(&request);
    MPI_Comm_free(&comm);
  }
  record(all.data(), all.size() * sizeof(int), "%s", name);
}

void constructors() {
  const MPI_Comm world = MPI_COMM_WORLD;
  MPI_Comm comm, other;
  for (int again = 0; again < 3; again++) MPI_Comm_dup(world, &comm), use(comm, "dup");
  MPI_Comm_dup_with_info(world, MPI_INFO_NULL, &comm), use(comm, "dup_with_info");
  MPI_Comm_split(world, 0, -rank, &comm), use(comm, "reversed");
  MPI_Comm_split(world, rank / 2, rank, &comm), use(comm, "pairs");
  MPI_Comm_split(world, rank < 2 ? 0 : MPI_UNDEFINED, -rank, &comm), use(comm, "some");
  MPI_Comm_split(world, rank, 0, &comm), use(comm, "alone", false);
  MPI_Comm_split_type(world, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &comm), use(comm, "node");

  MPI_Group everyone, two;
  const int chosen[] = {1, 0};
  MPI_Comm_group(world, &everyone);
  MPI_Group_incl(everyone, 2, chosen, &two);
  MPI_Comm_create(world, two, &comm), use(comm, "create");
  other = MPI_COMM_NULL;
  if (rank < 2) MPI_Comm_create_group(world, two, 7, &comm), MPI_Comm_create_group(world, two, 7, &other);
  use(comm, "create_group"), use(other, "create_group again");
  MPI_Group_free(&two);
  MPI_Group_free(&everyone);

  const int dimensions[] = {size, 1}, periods[] = {0, 0}, kept[] = {1, 0};
  MPI_Cart_create(world, 2, dimensions, periods, 0, &other);
  MPI_Cart_sub(other, kept, &comm), use(comm, "cart_sub"), use(other, "cart");
  const int next = (rank + 1) % size, previous = (rank + size - 1) % size, one = 1;
  std::vector<int> ends(size), edges(size);
  for (int i = 0; i < size; i++) ends[i] = i + 1, edges[i] = (i + 1) % size;
  MPI_Graph_create(world, size, ends.data(), edges.data(), 0, &comm), use(comm, "graph");
  MPI_Dist_graph_create(world, 1, &rank, &one, &next, &one, MPI_INFO_NULL, 0, &comm), use(comm, "dist_graph");
  MPI_Dist_graph_create_adjacent(world, 1, &previous, &one, 1, &next, &one, MPI_INFO_NULL, 0, &comm);
  use(comm, "adjacent");

  MPI_Comm half;
  MPI_Comm_split(world, rank & 1, rank, &half);
  MPI_Intercomm_create(half, 0, world, !(rank & 1), 0, &other);
  MPI_Comm_free(&half);
  MPI_Comm_dup(other, &half);
  MPI_Intercomm_merge(other, !(rank & 1), &comm), use(other, "inter", false);
  MPI_Comm_dup(comm, &other), use(comm, "merged"), use(other, "dup of merged"), use(half, "dup of inter", false);
}

// Rank 1 starts only after rank 0 has returned from starting.
void nonblocking_duplicates() {
  MPI_Comm first, second, unused;
  MPI_Request request;
  if (rank == 1) MPI_Recv(nullptr, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Comm_idup(MPI_COMM_WORLD, &first, &request);
  if (rank == 0) MPI_Ssend(nullptr, 0, MPI_INT, 1, 0, MPI_COMM_WORLD);
  finish(&request);
#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
  MPI_Comm_idup_with_info(first, MPI_INFO_NULL, &second, &request), finish(&request);
#else
  MPI_Comm_idup(first, &second, &request), finish(&request);
#endif
  MPI_Comm_idup(first, &unused, &request), finish(&request);
  MPI_Comm_free(&unused);
  // Blocking constructors work after them, and on them.
  MPI_Comm third;
  MPI_Comm_split(second, 0, -rank, &third);
  use(first, "idup");
  use(second, "idup of idup");
  use(third, "split of idup");
}

// Twins' first calls start in opposite orders, so they would be mixed up if their identities were equal. One is freed
// while its call is pending.
void crossed(MPI_Comm first, MPI_Comm second, const char* name) {
  MPI_Comm comms[] = {first, second};
  MPI_Request pending[2];
  std::vector<std::complex<double>> values(2 * kCount);
  for (int i = 0; i < 2 * kCount; i++) values[i] = {1.0 * i, 1.0 * rank};
  for (int i : {rank & 1, ~rank & 1}) {
    MPI_Iallreduce(MPI_IN_PLACE, &values[i * kCount], kCount, MPI_CXX_DOUBLE_COMPLEX, MPI_SUM, comms[i], &pending[i]);
    offloaded++;
  }
  if (may_free_with_calls_pending()) MPI_Comm_free(&comms[0]);
  for (MPI_Request& request : pending) finish(&request);
  for (MPI_Comm& comm : comms) comm != MPI_COMM_NULL&& MPI_Comm_free(&comm);
  record(values.data(), values.size() * sizeof values[0], "crossed %s", name);
}

void twins() {
  const MPI_Comm world = MPI_COMM_WORLD;
  MPI_Comm first, second;
  MPI_Group everyone;
  MPI_Comm_group(world, &everyone);
  MPI_Comm_dup(world, &first), MPI_Comm_split(world, 0, 0, &second), crossed(first, second, "siblings");
  MPI_Comm_dup(world, &first), MPI_Comm_dup(first, &second), crossed(first, second, "parent and child");
  MPI_Comm_create_group(world, everyone, 7, &first), MPI_Comm_create_group(world, everyone, 7, &second);
  crossed(first, second, "of one tag");
  MPI_Group_free(&everyone);
}

}  // namespace

// Rank 0's first call returns before the others make theirs, and it then blocks in a constructor that they make first.
void first_call_ahead() {
  MPI_Comm comm, later;
  MPI_Request request;
  std::vector<int> values(kCount, rank);
  const auto start = [&] { MPI_Iallreduce(MPI_IN_PLACE, values.data(), kCount, MPI_INT, MPI_SUM, comm, &request); };
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  if (rank == 0) start();
  MPI_Comm_dup(MPI_COMM_WORLD, &later);
  if (rank != 0) start();
  offloaded++;
  // The call must go on while rank 0 is blocked elsewhere.
  if (rank == 0) MPI_Barrier(later);
  finish(&request);
  if (rank != 0) MPI_Barrier(later);
  record(values.data(), kCount * sizeof(int), "first call ahead");
  use(comm, "after the first call"), use(later, "made meanwhile");
}

void communicators() {
  constructors();
  nonblocking_duplicates();
  twins();
  first_call_ahead();
}

static void run_threads(int kind, int& counter) {
  constexpr int kThreads = 3, kCalls = 10, kBytes = kThreads * kCount * sizeof(int);
  MPI_Comm comms[kThreads];
  int* const sums = static_cast<int*>(take(kBytes, kind));
  std::iota(sums, sums + kThreads * kCount, rank);
  for (MPI_Comm& comm : comms) MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  std::vector<std::thread> workers;
  for (int i = 0; i < kThreads; i++) {
    workers.emplace_back([&, i] {
      MPI_Comm own;
      i == 0 ? MPI_Comm_split(comms[i], 0, 0, &own) : MPI_Comm_dup(comms[i], &own);
      for (int call = 0; call < kCalls; call++) {
        MPI_Request request;
        MPI_Iallreduce(MPI_IN_PLACE, &sums[i * kCount], kCount, MPI_INT, MPI_SUM, own, &request);
        finish(&request);
      }
      MPI_Comm_free(&own);
    });
  }
  for (std::thread& worker : workers) worker.join();
  for (MPI_Comm& comm : comms) MPI_Comm_free(&comm);
  counter += kThreads * kCalls;
  record(sums, kBytes, "threads");
  give_back(sums, kind);
}

void threads() { run_threads(kOrdinary, offloaded); }
void device_threads() { run_threads(rank == 1 ? kDevice : kOrdinary, passed); }

// Nearly all that MPICH has room for, so the shim may add none. Nor may its calls there leak.
void thousands() {
#ifdef OPEN_MPI  // It has room for far more, and makes them slowly on a busy machine.
  std::vector<MPI_Comm> comms(300);
#else
  std::vector<MPI_Comm> comms(2000);
#endif
  for (MPI_Comm& comm : comms) MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  use(comms.back(), "the last of thousands");
  std::vector<int> zeros(1 << 16);
  const auto allocated = [] { return mallinfo2().uordblks + mallinfo2().hblkhd; };
  const size_t before = allocated();
  for (int i = 0; i < 40; i++)
    RUN(offloaded, MPI_Iallreduce, MPI_IN_PLACE, zeros.data(), 1 << 16, MPI_INT, MPI_SUM, comms[0]);
  require(allocated() < before + (4 << 20), "calls leave no memory behind");
  comms.pop_back();
  for (MPI_Comm& comm : comms) MPI_Comm_free(&comm);
}

// More than the shim serves if each needs a private duplicate, which with MPI_COMM_WORLD is 256.
void crowd() {
  std::vector<MPI_Comm> comms(256);
  for (MPI_Comm& comm : comms) MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  use(comms[255], "beyond the limit", false);
  use(comms[254], "the last within it");
  MPI_Comm_dup(MPI_COMM_WORLD, &comms[255]);
  use(comms[255], "once there is room");
}

// For a job whose last rank is not direct.
void without_the_last() {
  MPI_Comm all, rest;
  MPI_Comm_dup(MPI_COMM_WORLD, &all);
  MPI_Comm_split(MPI_COMM_WORLD, rank == size - 1, 0, &rest);
  const MPI_Comm comms[] = {MPI_COMM_WORLD, all, rest};
  constexpr int kValues = 20'000;
  for (const MPI_Comm comm : comms) {
    double* const values = take_doubles(kValues, kOrdinary);
    RUN((comm == rest ? offloaded : passed), MPI_Iallreduce, MPI_IN_PLACE, values, kValues, MPI_DOUBLE, MPI_SUM, comm);
    record(values, kValues * sizeof *values, "with or without the last");
    give_back(values, kOrdinary);
  }
  MPI_Comm_free(&all);
  MPI_Comm_free(&rest);
}
