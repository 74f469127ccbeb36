#include "placeholder.h"

#include <dlfcn.h>

#include <cstdlib>
#include <cstring>
#include <utility>
#include <vector>

namespace shim {

#if HAS_PLACEHOLDERS && defined(OPEN_MPI)

// Open MPI's libnbc never frees a persistent collective's schedule or its temporary buffer, which is as large as the
// data. So the shim frees them. These are the layouts of Open MPI 4.0 to 5.0, and MPI_Init checks them.
namespace {

struct OpalClass {
  const char* name;
  void *parent, *constructor, *destructor;
  int initialized, depth;
  void* constructors;
  void (**destructors)(void*);
  size_t bytes;
};

struct OpalObject {
  const OpalClass* type;
  int32_t references;
};

// The last fields of ompi_coll_libnbc_request_t.
struct RequestTail {
  MPI_Comm comm;
  long row_offset;
  bool complete;
  int tag, request_count;
  void *requests, *module;
  OpalObject* schedule;
  void* buffer;
};

const OpalClass* request_class;

const OpalClass* class_of(const void* object) { return static_cast<const OpalObject*>(object)->type; }

// dladdr comes first, because in a debug build an object starts with a magic number and not a pointer.
bool is_a(const void* object, const char* name) {
  Dl_info home;
  return object && dladdr(class_of(object), &home) && strcmp(class_of(object)->name, name) == 0;
}

RequestTail& tail_of(MPI_Request request) {
  return reinterpret_cast<RequestTail*>(reinterpret_cast<char*>(request) + class_of(request)->bytes)[-1];
}

// Collective. Each rank sends to the next, because a call that sends nothing gets no request of its own.
bool is_alltoallv_a(const char* name, MPI_Comm comm) {
  int rank, size, received;
  PMPI_Comm_rank(comm, &rank);
  PMPI_Comm_size(comm, &size);
  std::vector<int> sends(size), receives(size), offsets(size);
  sends[(rank + 1) % size] = receives[(rank + size - 1) % size] = 1;
  MPI_Request request;
  real.Ialltoallv(&rank, sends.data(), offsets.data(), MPI_INT, &received, receives.data(), offsets.data(), MPI_INT,
                  comm, &request);
  const bool matches = is_a(request, name);
  real.Wait(&request, MPI_STATUS_IGNORE);
  return matches;
}

}  // namespace

bool has_usable_placeholders(MPI_Comm comm) {
  constexpr char kRequest[] = "ompi_coll_libnbc_request_t";
  // Use placeholders only with libnbc. Another component, such as hcoll or UCC, may be faster or accept GPU memory.
  const int sent = 0;
  int value = 0, all_libnbc = true;
  MPI_Request request;
  const auto check = [&](int) {
    all_libnbc &= is_a(request, kRequest);
    real.Wait(&request, MPI_STATUS_IGNORE);
  };
  check(real.Iallreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_MAX, comm, &request));
  check(real.Ibcast(&value, 1, MPI_INT, 0, comm, &request));
  check(real.Ireduce(&sent, &value, 1, MPI_INT, MPI_MAX, 0, comm, &request));
  all_libnbc &= is_alltoallv_a(kRequest, comm);
  real.Allreduce(MPI_IN_PLACE, &all_libnbc, 1, MPI_INT, MPI_MIN, comm);
  if (!all_libnbc) return false;

  real.Allreduce_init(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_MAX, comm, MPI_INFO_NULL, &request);
  if (is_a(request, kRequest) && tail_of(request).comm == comm && is_a(tail_of(request).schedule, "NBC_Schedule")) {
    request_class = class_of(request);
  }
  free_persistent(&request);
  return request_class != nullptr;
}

void free_persistent(MPI_Request* request) {
  // A request with nothing to do has another class.
  if (class_of(*request) == request_class) {
    RequestTail& tail = tail_of(*request);
    free(std::exchange(tail.buffer, nullptr));
    if (tail.schedule && tail.schedule->references == 1) {
      for (auto* destructor = tail.schedule->type->destructors; *destructor; destructor++) (*destructor)(tail.schedule);
      free(std::exchange(tail.schedule, nullptr));
    }
  }
  real.Request_free(request);
}

#else

bool has_usable_placeholders(MPI_Comm) { return HAS_PLACEHOLDERS; }

void free_persistent(MPI_Request* request) { real.Request_free(request); }

#endif

}  // namespace shim
