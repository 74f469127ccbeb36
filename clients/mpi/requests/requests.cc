// The hooks of waits and tests. An offloaded call has a generalized request, so MPI does the bookkeeping. The shim only
// completes the request first, in the thread that waits.
#include "requests.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <unordered_map>
#include <utility>
#include <vector>

#include "../fallback/fallback.h"
#include "../fallback/progress.h"
#include "../groups/calls.h"
#include "pacing.h"

namespace shim {
namespace {

// Open MPI 5's Fortran bindings assume that a collective's pending request is one of their own, and write past the end
// of a generalized request. So there the program gets a proxy request that is already complete. Each wait and test
// swaps in the real request.
#if defined(OPEN_MPI) && OMPI_MAJOR_VERSION >= 5
constexpr bool kHandleIsProxy = true;
#else
constexpr bool kHandleIsProxy = false;
#endif

struct Request {
  // `handle` is what the program holds. `generalized` is pending until the call completes.
  MPI_Request handle, generalized;
  bool is_persistent;
  std::shared_ptr<Offload> offload;
  std::atomic<bool> completing = false, completed = false;

  bool complete() {
    if (completed) return true;
    // Two threads may ask for the status of one request.
    if (completing.exchange(true)) return false;
    if (!offload->complete()) return completing = false;
    PMPI_Grequest_complete(generalized);
    return completed = true;
  }
};

// Holds each request from its start until MPI frees it.
struct Registry {
  std::mutex mutex;
  std::unordered_map<MPI_Request, std::shared_ptr<Request>> by_handle;
};
std::atomic<size_t> registered;

bool is_idle() { return registered == 0 && !Fallback::any_has_steps(); }

int on_query(void*, MPI_Status* status) {
  status->MPI_SOURCE = MPI_ANY_SOURCE;
  status->MPI_TAG = MPI_ANY_TAG;
  PMPI_Status_set_cancelled(status, 0);
  return PMPI_Status_set_elements(status, MPI_BYTE, 0);
}

int on_free_handle(void* state) {
  Request& request = *static_cast<Request*>(state);
  // Freeing a pending collective is an error. Leak the call, so that the next call cannot reuse its scratch memory.
  if (!request.completing) new auto(request.offload);
  auto& registry = singleton<Registry>();
  std::unique_lock lock(registry.mutex);
  const auto entry = registry.by_handle.extract(request.handle);
  registered -= !entry.empty();
  lock.unlock();
  return MPI_SUCCESS;
}

int on_free_generalized(void* state) {
  const Request& request = *static_cast<Request*>(state);
  MPI_Request handle = request.handle;
  return kHandleIsProxy && !request.is_persistent ? real.Request_free(&handle) : on_free_handle(state);
}

int on_cancel(void*, int) { return MPI_SUCCESS; }

// The offloaded requests among those of one wait or test.
class ShimRequests {
 public:
  ShimRequests(int count, MPI_Request* handles) : handles_(handles) {
    auto& registry = singleton<Registry>();
    std::lock_guard lock(registry.mutex);
    for (int index = 0; handles && index < count; index++) {
      const auto found = registry.by_handle.find(handles[index]);
      if (found == registry.by_handle.end()) {
        has_others_ |= handles[index] != MPI_REQUEST_NULL;
        continue;
      }
      all_.emplace_back(index, found->second);
      pending_.push_back(found->second.get());
      handles[index] = found->second->generalized;
    }
  }

  ~ShimRequests() {
    for (const auto& [index, request] : all_) {
      if (handles_[index] != MPI_REQUEST_NULL || request->is_persistent) handles_[index] = request->handle;
    }
  }

  // Completes the requests that are done, and returns whether all are.
  bool complete() {
    if (pending_.empty()) return progress(), true;
    std::all_of(pending_.begin(), pending_.end(), is_with_mpi) ? progress() : advance();
    Fallback::run_all_steps();
    const auto completed = [](Request* request) { return request->complete(); };
    pending_.erase(std::remove_if(pending_.begin(), pending_.end(), completed), pending_.end());
    return pending_.empty();
  }

  // Repeats `test` while an offloaded call is pending, and returns true if `test` did. Otherwise the caller may block
  // in MPI.
  template <class Test>
  bool await(Test test) {
    bool found = false;
    for (Pacing pacing = pace(); !found && !complete();) {
      if (std::any_of(pending_.begin(), pending_.end(), needs_polling)) {
        found = test();
      } else {
        pacing.poll_or_sleep([&] { return found = test(); });
      }
    }
    return found || spin_with_progress(test);
  }

  // Raises any failure, after a call that retires at most one request.
  int conclude(int code) const {
    for (const auto& [index, request] : all_) {
      if (has_failed(index, *request)) return request->offload->raise();
    }
    return code;
  }

  // Raises any failures, after a call that filled `count` statuses. `indices` is null if they cover all the requests.
  int conclude(int code, int count, const int* indices, MPI_Status* statuses) const {
    for (const auto& [index, request] : all_) {
      if (!has_failed(index, *request)) continue;
      const int error = request->offload->raise();
      if (statuses != MPI_STATUSES_IGNORE) {
        for (int i = 0; code == MPI_SUCCESS && i < count; i++) statuses[i].MPI_ERROR = MPI_SUCCESS;
        statuses[indices ? std::find(indices, indices + count, index) - indices : index].MPI_ERROR = error;
      }
      code = MPI_ERR_IN_STATUS;
    }
    return code;
  }

 private:
  static bool is_with_mpi(const Request* request) { return request->offload->is_with_mpi(); }
  static bool needs_polling(const Request* request) { return request->offload->needs_polling(); }

  Pacing pace() const {
    if (has_others_) return {};
    size_t bytes = 0;
    for (const Request* request : pending_) bytes = std::max(bytes, request->offload->bytes());
    return {bytes, pending_.size() == 1 ? &pending_[0]->offload->wait_record() : nullptr};
  }

  bool has_failed(int index, const Request& request) const {
    return handles_[index] == MPI_REQUEST_NULL && request.offload->has_failed();
  }

  MPI_Request* const handles_;
  std::vector<std::pair<int, std::shared_ptr<Request>>> all_;
  std::vector<Request*> pending_;
  // Whether some of the requests are MPI's own.
  bool has_others_ = false;
};

// Tests the requests without retiring them.
bool are_complete(int count, MPI_Request* requests) {
  const auto is_complete = [](MPI_Request request) {
    int done = 1;
    return real.Request_get_status(request, &done, MPI_STATUS_IGNORE) != MPI_SUCCESS || done;
  };
  return !requests || std::all_of(requests, requests + std::max(count, 0), is_complete);
}

int waitall(int count, MPI_Request* requests, MPI_Status* statuses) {
  ShimRequests ours(count, requests);
  int code = MPI_SUCCESS, done = 0;
  ours.await([&] {
    // MPICH's MPI_Testall fails on a persistent collective, where its MPI_Waitall works.
    if (has_persistent_collectives) return are_complete(count, requests);
    // Test all requests, as some make progress only when they are tested, such as those of MPICH's collective I/O.
    return (code = real.Testall(count, requests, &done, statuses)) != MPI_SUCCESS || done;
  });
  if (code == MPI_SUCCESS && !done) code = real.Waitall(count, requests, statuses);
  return ours.conclude(code, count, nullptr, statuses);
}

int waitany(int count, MPI_Request* requests, int* index, MPI_Status* status) {
  ShimRequests ours(count, requests);
  int code, done;
  const auto test = [&] { return (code = real.Testany(count, requests, index, &done, status)) != MPI_SUCCESS || done; };
  return ours.conclude(ours.await(test) ? code : real.Waitany(count, requests, index, status));
}

int waitsome(int count, MPI_Request* requests, int* done, int* indices, MPI_Status* statuses) {
  ShimRequests ours(count, requests);
  int code;
  const auto test = [&] { return (code = real.Testsome(count, requests, done, indices, statuses)) || *done != 0; };
  if (!ours.await(test)) code = real.Waitsome(count, requests, done, indices, statuses);
  return ours.conclude(code, done ? *done : 0, indices, statuses);
}

int test(MPI_Request* request, int* done, MPI_Status* status) {
  ShimRequests ours(1, request);
  ours.complete();
  return ours.conclude(real.Test(request, done, status));
}

int testall(int count, MPI_Request* requests, int* done, MPI_Status* statuses) {
  ShimRequests ours(count, requests);
  ours.complete();
  return ours.conclude(real.Testall(count, requests, done, statuses), count, nullptr, statuses);
}

int testany(int count, MPI_Request* requests, int* index, int* done, MPI_Status* status) {
  ShimRequests ours(count, requests);
  ours.complete();
  return ours.conclude(real.Testany(count, requests, index, done, status));
}

int testsome(int count, MPI_Request* requests, int* done, int* indices, MPI_Status* statuses) {
  ShimRequests ours(count, requests);
  ours.complete();
  const int code = real.Testsome(count, requests, done, indices, statuses);
  return ours.conclude(code, done ? *done : 0, indices, statuses);
}

// These functions retire no request, so a later wait or test reports any failure.
int get_status(MPI_Request request, int* done, MPI_Status* status) {
  ShimRequests ours(1, &request);
  ours.complete();
  return real.Request_get_status(request, done, status);
}

template <auto function, class Requests, class... Arguments>
int get_statuses(int count, Requests requests, Arguments... arguments) {
  if (is_idle() || count <= 0 || !requests) return (real.*function)(count, requests, arguments...);
  std::vector<MPI_Request> shown(requests, requests + count);
  ShimRequests ours(count, shown.data());
  ours.complete();
  return (real.*function)(count, shown.data(), arguments...);
}

template <auto function, auto with_ours, class... Arguments>
int completing(Arguments... arguments) {
  return (is_idle() ? real.*function : with_ours)(arguments...);
}

}  // namespace

int wait(MPI_Request* request, MPI_Status* status) {
  ShimRequests ours(1, request);
  int code, done;
  const auto test = [&] { return (code = real.Test(request, &done, status)) != MPI_SUCCESS || done; };
  return ours.conclude(ours.await(test) ? code : real.Wait(request, status));
}

MPI_Request track(std::shared_ptr<Offload> offload, MPI_Request persistent) {
  const auto request = std::make_shared<Request>();
  request->offload = std::move(offload);
  const auto start = [&](MPI_Grequest_free_function* on_free) {
    MPI_Request made;
    // This cannot be undone, as the DPU already has the buffers.
    if (const int code = PMPI_Grequest_start(on_query, on_free, on_cancel, request.get(), &made)) {
      PMPI_Abort(MPI_COMM_WORLD, code);
    }
    return made;
  };
  request->handle = request->generalized = start(on_free_generalized);
  request->is_persistent = persistent != MPI_REQUEST_NULL;
  if (request->is_persistent) {
    request->handle = persistent;
  } else if (kHandleIsProxy) {
    PMPI_Grequest_complete(request->handle = start(on_free_handle));
  }
  auto& registry = singleton<Registry>();
  std::lock_guard lock(registry.mutex);
  registry.by_handle[request->handle] = request;
  registered++;
  return request->handle;
}

void hook_requests(Mpi& hooks) {
  hooks.Wait = completing<&Mpi::Wait, wait>;
  hooks.Waitall = completing<&Mpi::Waitall, waitall>;
  hooks.Waitany = completing<&Mpi::Waitany, waitany>;
  hooks.Waitsome = completing<&Mpi::Waitsome, waitsome>;
  hooks.Test = completing<&Mpi::Test, test>;
  hooks.Testall = completing<&Mpi::Testall, testall>;
  hooks.Testany = completing<&Mpi::Testany, testany>;
  hooks.Testsome = completing<&Mpi::Testsome, testsome>;
  hooks.Request_get_status = completing<&Mpi::Request_get_status, get_status>;
#if HAS_MPI(4, 1)
  hooks.Request_get_status_all = get_statuses<&Mpi::Request_get_status_all>;
  hooks.Request_get_status_any = get_statuses<&Mpi::Request_get_status_any>;
  hooks.Request_get_status_some = get_statuses<&Mpi::Request_get_status_some>;
#endif
}

}  // namespace shim
