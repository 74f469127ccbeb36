#include "metered_waits.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <unordered_map>
#include <utility>
#include <vector>

namespace shim {
namespace {

struct Watches {
  std::mutex mutex;
  std::unordered_map<MPI_Request, std::shared_ptr<Meter>> by_handle;
};
std::atomic<size_t> watch_count;

// The requests of one wait or test that have a meter.
class Watched {
 public:
  Watched(int count, const MPI_Request* handles) {
    auto& all = singleton<Watches>();
    std::lock_guard lock(all.mutex);
    for (int index = 0; handles && index < count; index++) {
      // Remove the entry during the wait, as MPI may reuse the handle for another thread as soon as the call ends.
      if (auto node = all.by_handle.extract(handles[index])) entries_.push_back({index, std::move(node)});
    }
    if (!entries_.empty()) from_ = read_clock();
  }

  // `has_ended` gets the index of a request. Returns `code`.
  template <class HasEnded>
  int charge(int code, HasEnded has_ended) {
    if (entries_.empty()) return code;
    const int64_t to = read_clock();
    std::vector<std::pair<std::shared_ptr<Meter>, int>> ends;
    auto& all = singleton<Watches>();
    std::lock_guard lock(all.mutex);
    for (auto& [index, node] : entries_) {
      const auto& meter = node.mapped();
      auto end = std::find_if(ends.begin(), ends.end(), [&](const auto& end) { return end.first == meter; });
      if (end == ends.end()) end = ends.insert(end, {meter, 0});
      if (code == MPI_SUCCESS && !has_ended(index) && all.by_handle.insert(std::move(node)).inserted) continue;
      end->second++;
      watch_count--;
    }
    for (const auto& [meter, ended] : ends) meter->charge(from_, to, ended);
    return code;
  }

 private:
  std::vector<std::pair<int, decltype(Watches::by_handle)::node_type>> entries_;
  int64_t from_ = 0;
};

// The wait and test functions that the metered ones wrap.
Mpi unmetered;

bool is_listed(int index, int count, const int* indices) {
  return count > 0 && std::find(indices, indices + count, index) != indices + count;
}

int metered_wait(MPI_Request* request, MPI_Status* status) {
  Watched watched(1, request);
  return watched.charge(unmetered.Wait(request, status), [](int) { return true; });
}

int metered_waitall(int count, MPI_Request* requests, MPI_Status* statuses) {
  Watched watched(count, requests);
  return watched.charge(unmetered.Waitall(count, requests, statuses), [](int) { return true; });
}

int metered_waitany(int count, MPI_Request* requests, int* index, MPI_Status* status) {
  Watched watched(count, requests);
  return watched.charge(unmetered.Waitany(count, requests, index, status), [=](int i) { return i == *index; });
}

int metered_test(MPI_Request* request, int* done, MPI_Status* status) {
  Watched watched(1, request);
  return watched.charge(unmetered.Test(request, done, status), [=](int) { return *done; });
}

int metered_testall(int count, MPI_Request* requests, int* done, MPI_Status* statuses) {
  Watched watched(count, requests);
  return watched.charge(unmetered.Testall(count, requests, done, statuses), [=](int) { return *done; });
}

int metered_testany(int count, MPI_Request* requests, int* index, int* done, MPI_Status* status) {
  Watched watched(count, requests);
  return watched.charge(unmetered.Testany(count, requests, index, done, status), [=](int i) { return i == *index; });
}

template <auto function>
int metered_some(int count, MPI_Request* requests, int* done, int* indices, MPI_Status* statuses) {
  Watched watched(count, requests);
  const int code = (unmetered.*function)(count, requests, done, indices, statuses);
  return watched.charge(code, [=](int i) { return is_listed(i, *done, indices); });
}

template <auto function, auto metered, class... Arguments>
int metering(Arguments... arguments) {
  return (watch_count.load(std::memory_order_relaxed) == 0 ? unmetered.*function : metered)(arguments...);
}

}  // namespace

void watch(MPI_Request request, std::shared_ptr<Meter> meter, int64_t began, int64_t bytes, bool on_dpu) {
  auto& all = singleton<Watches>();
  std::lock_guard lock(all.mutex);
  // Calls that have nothing to do may share a handle.
  if (!all.by_handle.emplace(request, meter).second) return;
  watch_count++;
  meter->start(began, bytes, on_dpu);
  meter->charge(began, read_clock(), 0);
}

void unwatch(MPI_Request request) {
  if (watch_count > 0) Watched(1, &request).charge(MPI_SUCCESS, [](int) { return true; });
}

void hook_metered_waits(Mpi& hooks) {
  unmetered = hooks;
  hooks.Wait = metering<&Mpi::Wait, metered_wait>;
  hooks.Waitall = metering<&Mpi::Waitall, metered_waitall>;
  hooks.Waitany = metering<&Mpi::Waitany, metered_waitany>;
  hooks.Waitsome = metering<&Mpi::Waitsome, metered_some<&Mpi::Waitsome>>;
  hooks.Test = metering<&Mpi::Test, metered_test>;
  hooks.Testall = metering<&Mpi::Testall, metered_testall>;
  hooks.Testany = metering<&Mpi::Testany, metered_testany>;
  hooks.Testsome = metering<&Mpi::Testsome, metered_some<&Mpi::Testsome>>;
}

}  // namespace shim
