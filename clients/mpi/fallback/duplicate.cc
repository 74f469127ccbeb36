#include "duplicate.h"

#include <atomic>
#include <cstdio>
#include <mutex>
#include <utility>
#include <vector>

namespace shim {
namespace {

// MPICH allows 2,048 communicators in all, and the program must keep most of them.
constexpr int kMaxDuplicates = 256;

struct Duplicates {
  std::atomic<int> count = 0;
  std::mutex mutex;
  std::vector<MPI_Comm> unused;
};

// Collective.
bool all_have_room(MPI_Comm comm) {
  int rank;
  PMPI_Comm_rank(comm, &rank);
  int full = singleton<Duplicates>().count < kMaxDuplicates ? -1 : rank;
  if (real.Allreduce(MPI_IN_PLACE, &full, 1, MPI_INT, MPI_MAX, comm) != MPI_SUCCESS) return false;
  static std::atomic<bool> warned;
  if (full == rank && !settings.quiet && !warned.exchange(true)) {
    fprintf(stderr,
            "offramp: a communicator runs on plain MPI: a rank offloads on %d communicators at most; free some\n",
            kMaxDuplicates);
  }
  return full < 0;
}

}  // namespace

Duplicate::Duplicate(MPI_Comm comm) : comm_(comm) { singleton<Duplicates>().count++; }

// Only queues the communicator for freeing, as this may run inside MPI's progress engine or after MPI_Finalize.
Duplicate::~Duplicate() {
  auto& all = singleton<Duplicates>();
  all.count--;
  std::lock_guard lock(all.mutex);
  all.unused.push_back(comm_);
}

void Duplicate::free_unused() {
  auto& all = singleton<Duplicates>();
  std::unique_lock lock(all.mutex);
  std::vector<MPI_Comm> unused = std::exchange(all.unused, {});
  lock.unlock();
  for (MPI_Comm& comm : unused) real.Comm_free(&comm);
}

std::unique_ptr<Duplicate> Duplicate::create(MPI_Comm comm) {
  free_unused();
  if (!all_have_room(comm)) return nullptr;
  MPI_Group everyone;
  MPI_Comm made;
  PMPI_Comm_group(comm, &everyone);
  // MPI_Comm_dup would run the program's attribute callbacks.
  const int code = real.Comm_create(comm, everyone, &made);
  PMPI_Group_free(&everyone);
  return code == MPI_SUCCESS ? std::make_unique<Duplicate>(made) : nullptr;
}

void Duplicate::follow_errors_of(MPI_Comm comm) {
  MPI_Errhandler handler;
  if (PMPI_Comm_get_errhandler(comm, &handler) != MPI_SUCCESS) return;
  // The duplicate keeps a reference to the last handler, so MPI cannot have reused that handle.
  if (std::exchange(handler_, handler) != handler) PMPI_Comm_set_errhandler(comm_, handler);
  PMPI_Errhandler_free(&handler);
}

}  // namespace shim
