// Hooks for an MPI with no progress callback. While a pending call may still be refused, blocking sends, receives and
// probes spin in the shim. fallback/progress.h says why.
#include <climits>
#include <vector>

#include "../datatypes/datatypes.h"
#include "../fallback/fallback.h"
#include "../fallback/progress.h"
#include "requests.h"

namespace shim {

#if HAS_PROGRESS_CALLBACK

void hook_point_to_point(Mpi&) {}

#else

namespace {

template <auto start, class... Arguments>
int send(Arguments... arguments) {
  MPI_Request request;
  const int code = (real.*start)(arguments..., &request);
  return code ? code : wait(&request, MPI_STATUS_IGNORE);
}

// Probes and then receives, because an error from MPI_Irecv's request would go to the handler of MPI_COMM_WORLD.
template <auto function, class Count>
int receive(void* data, Count count, MPI_Datatype type, int source, int tag, MPI_Comm comm, MPI_Status* status) {
  int code = MPI_SUCCESS, found;
  spin_with_progress([&] { return (code = real.Iprobe(source, tag, comm, &found, MPI_STATUS_IGNORE)) || found; });
  return code ? code : (real.*function)(data, count, type, source, tag, comm, status);
}

template <auto start_send, auto receive_function, class Count>
int exchange(const void* sent, Count send_count, MPI_Datatype send_type, int target, int send_tag, void* data,
             Count count, MPI_Datatype type, int source, int tag, MPI_Comm comm, MPI_Status* status) {
  MPI_Request sending;
  if (const int code = (real.*start_send)(sent, send_count, send_type, target, send_tag, comm, &sending)) return code;
  const int receive_code = receive<receive_function>(data, count, type, source, tag, comm, status);
  const int send_code = wait(&sending, MPI_STATUS_IGNORE);
  return receive_code ? receive_code : send_code;
}

int replace(void* data, int count, MPI_Datatype type, int target, int send_tag, int source, int tag, MPI_Comm comm,
            MPI_Status* status) {
  const MPI_Count bytes = count * size_of(type);
  // MPI_Pack counts bytes in an int, and refuses MPI_BOTTOM.
  if (bytes < 0 || bytes > INT_MAX || (bytes > 0 && data == MPI_BOTTOM)) {
    return real.Sendrecv_replace(data, count, type, target, send_tag, source, tag, comm, status);
  }
  std::vector<char> packed(bytes);
  int end = 0;
  if (const int code = bytes ? PMPI_Pack(data, count, type, packed.data(), bytes, &end, comm) : 0) return code;
  return exchange<&Mpi::Isend, &Mpi::Recv>(packed.data(), end, MPI_PACKED, target, send_tag, data, count, type, source,
                                           tag, comm, status);
}

int probe(int source, int tag, MPI_Comm comm, MPI_Status* status) {
  int code, found;
  const auto test = [&] { return (code = real.Iprobe(source, tag, comm, &found, status)) || found; };
  return spin_with_progress(test) ? code : real.Probe(source, tag, comm, status);
}

int matched_probe(int source, int tag, MPI_Comm comm, MPI_Message* message, MPI_Status* status) {
  int code, found;
  const auto test = [&] { return (code = real.Improbe(source, tag, comm, &found, message, status)) || found; };
  return spin_with_progress(test) ? code : real.Mprobe(source, tag, comm, message, status);
}

template <auto function, class... Arguments>
int polling(Arguments... arguments) {
  progress();
  return (real.*function)(arguments...);
}

template <class Function>
struct Blocking;
template <class... Arguments>
struct Blocking<int (*Mpi::*)(Arguments...)> {
  template <auto function, int (*spinning)(Arguments...)>
  static int call(Arguments... arguments) {
    return (Fallback::any_has_steps() ? spinning : real.*function)(arguments...);
  }
};

}  // namespace

#define HOOK_BLOCKING(name, ...) hooks.name = Blocking<decltype(&Mpi::name)>::call<&Mpi::name, __VA_ARGS__>

#define HOOK_TRANSFERS(c)                         \
  HOOK_BLOCKING(Send##c, send<&Mpi::Isend##c>);   \
  HOOK_BLOCKING(Ssend##c, send<&Mpi::Issend##c>); \
  HOOK_BLOCKING(Recv##c, receive<&Mpi::Recv##c>); \
  HOOK_BLOCKING(Sendrecv##c, exchange<&Mpi::Isend##c, &Mpi::Recv##c>)

void hook_point_to_point(Mpi& hooks) {
  HOOK_TRANSFERS();
#if HAS_MPI(4, 0)
  HOOK_TRANSFERS(_c);
#endif
  HOOK_BLOCKING(Sendrecv_replace, replace);
  hooks.Probe = probe;
  hooks.Mprobe = matched_probe;
  hooks.Iprobe = polling<&Mpi::Iprobe>;
  hooks.Improbe = polling<&Mpi::Improbe>;
}

#endif

}  // namespace shim
