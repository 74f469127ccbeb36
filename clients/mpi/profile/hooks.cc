// The hooks of `offramp profile`, and of the report's count of point-to-point calls. They wrap the shim's own.
#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <utility>

#include "../report.h"
#include "recorder.h"

namespace shim::profile {
namespace {

Mpi inner;

// Replaces the start time of a call that is not recorded.
constexpr int64_t kIgnored = -1;
// An MPI call inside another, such as from a callback, counts as part of the outer call.
thread_local bool is_inside;

__attribute__((noinline)) int64_t enter(Id id) {
  if (!recorder || std::exchange(is_inside, true)) return kIgnored;
  if (functions[id].shape.role == Role::kCollective) last_reason.reset();
  const auto lock = recorder->lock();
  return recorder->timeline.enter();
}

// Passes the end time of the call that began at `start` to `record`.
template <class Record>
void leave(int64_t start, Record record) {
  if (start == kIgnored) return;
  is_inside = false;
  if (!recorder) return;
  const auto lock = recorder->lock();
  record(recorder->timeline.leave());
}

Label label_of(MPI_Comm comm) {
  char name[MPI_MAX_OBJECT_NAME];
  int length = 0, size, members[3];
  PMPI_Comm_get_name(comm, name, &length);
  PMPI_Comm_size(comm, &size);
  const int ranks[3] = {0, 1 % size, size - 1};
  MPI_Group group, world;
  PMPI_Comm_group(comm, &group);
  PMPI_Comm_group(MPI_COMM_WORLD, &world);
  PMPI_Group_translate_ranks(group, 3, ranks, world, members);
  PMPI_Group_free(&group);
  PMPI_Group_free(&world);
  Label label{std::string(name, length), "", size, ""};
  for (const int member : members) label.members += std::to_string(member) + " ";
  return label;
}

int find_label(MPI_Comm comm) {
  {
    const auto lock = recorder->lock();
    if (const int index = recorder->labels.find(comm); index != Labels::kUnknown) return index;
  }
  const Label label = label_of(comm);
  const auto lock = recorder->lock();
  return recorder->labels.add(comm, label);
}

// The arguments are read only once MPI has accepted them.
__attribute__((noinline)) int record_call(Id id, const Word* words, int64_t start, int code) {
  if (start == kIgnored || !recorder) return code;
  const Function& function = functions[id];
  const Shape& shape = function.shape;
  const bool is_valid = code == MPI_SUCCESS;
  const MPI_Comm comm = is_valid && shape.comm >= 0 ? (MPI_Comm)words[shape.comm] : MPI_COMM_NULL;
  const int64_t bytes = is_valid && shape.bytes ? shape.bytes({words, function.large, comm}) : 0;
  Row::Key key{id, recorder->only_counts ? Labels::kNone : find_label(comm)};
  if (shape.role == Role::kCollective) key.reason = last_reason;
  const Word last = words[function.arity - 1];
  leave(start, [&](int64_t end) {
    const bool makes_request = is_valid && function.form != Form::kBlocking;
    recorder->add_call(key, bytes, start, end, makes_request ? (MPI_Request*)last : nullptr);
    if (is_valid && shape.role == Role::kConstructor)
      recorder->labels.note_made(*(MPI_Comm*)last, function.name.c_str());
  });
  return code;
}

// This template has hundreds of instances, so it does as little as possible.
template <Id id, auto function, class... Values>
int call(Values... values) {
  const Word words[] = {(Word)values...};
  const int64_t start = enter(id);
  return record_call(id, words, start, (inner.*function)(values...));
}

template <class Call>
int start_requests(Id id, int count, MPI_Request* handles, Call call) {
  const int64_t start = enter(id);
  const int code = call();
  leave(start, [&](int64_t end) { recorder->add_start(id, code ? 0 : count, handles, start, end); });
  return code;
}

int free_request(MPI_Request* handle) {
  if (recorder && handle) {
    const auto lock = recorder->lock();
    recorder->free_request(*handle);
  }
  return inner.Request_free(handle);
}

int free_communicator(MPI_Comm* comm) {
  const MPI_Comm freed = comm ? *comm : MPI_COMM_NULL;
  // Forget the label only afterwards, as attribute callbacks may still use the communicator.
  const int code = inner.Comm_free(comm);
  if (recorder) {
    const auto lock = recorder->lock();
    recorder->labels.forget(freed);
  }
  return code;
}

// A wait's handles as they were before it, since MPI clears those that it completes.
class Handles {
 public:
  __attribute__((always_inline)) Handles(int count, const MPI_Request* handles)
      : count(handles ? std::max(count, 0) : 0) {
    if (__builtin_expect(this->count > kFew, false)) {
      many_.reset(data = new MPI_Request[count]);
      std::copy_n(handles, count, data);
    } else {
      // Copy in pieces of a fixed size, or the compiler calls memmove, which is slower.
      int at = 0;
      for (; at + 4 <= this->count; at += 4) memcpy(few_ + at, handles + at, 4 * sizeof *few_);
      for (; at < this->count; at++) few_[at] = handles[at];
    }
  }

  const int count;
  MPI_Request* data = few_;

 private:
  static constexpr int kFew = 64;
  MPI_Request few_[kFew];
  std::unique_ptr<MPI_Request[]> many_;
};

// What a wait, a test or a probe came back with. A probe finds a message, and completes no request.
struct Found {
  bool any;
  Completed completed;
};

Found all_of(const Handles& handles, bool done) {
  // Programs poll null requests too.
  return {done && (handles.count != 1 || handles.data[0] != MPI_REQUEST_NULL), {handles.count}};
}
Found some_of(int count, const int* indices) { return {count != MPI_UNDEFINED && count > 0, {count, indices}}; }
Found one_of(const int* index) { return some_of(*index != MPI_UNDEFINED, index); }

__attribute__((noinline)) void record_wait(Id id, int64_t start, const Handles& before, Found found) {
  leave(start, [&](int64_t end) {
    if (found.any) return recorder->add_completion(id, before.data, found.completed, start, end);
    recorder->add_empty_poll(id, before.count, before.data, start, end);
  });
}

// After an error, the requests that are complete are those that MPI has cleared.
__attribute__((noinline)) void record_failure(Id id, int64_t start, Handles& before, const MPI_Request* after) {
  int cleared = 0;
  for (int i = 0; i < before.count; i++) {
    if (after[i] == MPI_REQUEST_NULL) before.data[cleared++] = before.data[i];
  }
  record_wait(id, start, before, {true, {cleared}});
}

__attribute__((noinline)) bool skips_poll_locked(Id id) {
  const auto lock = recorder->lock();
  return recorder->skips_poll(id);
}

// Programs poll tens of millions of times a second, so each instruction here counts.
__attribute__((always_inline)) inline bool skips_poll(Id id) {
  return recorder && (recorder->is_threaded ? skips_poll_locked(id) : recorder->skips_poll(id));
}

__attribute__((noinline)) int64_t enter_late(Id id) {
  if (recorder) {
    const auto lock = recorder->lock();
    recorder->uncount_poll(id);
  }
  return enter(id);
}

constexpr bool kWaits = false, kPolls = true;

template <bool is_poll, class Call, class Result>
__attribute__((always_inline)) inline int await(Id id, int count, const MPI_Request* handles, Call call,
                                                Result result) {
  Handles before(count, handles);
  const bool is_untimed = is_poll && skips_poll(id);
  int64_t start = is_untimed ? kIgnored : enter(id);
  const int code = call();
  const Found found = code ? Found{true, {}} : result(before);
  if (is_untimed && !found.any) return code;
  if (is_untimed) start = enter_late(id);
  code ? record_failure(id, start, before, handles) : record_wait(id, start, before, found);
  return code;
}

// Hooks the wait or test `name`. `result` is an expression for what the call found.
#define AWAIT(kind, name, count, handles, result, parameters, arguments)          \
  hooks.name = [] parameters {                                                    \
    return await<kind>(                                                           \
        k##name, count, handles, [&] { return inner.name arguments; },            \
        [&]([[maybe_unused]] const Handles& before) -> Found { return result; }); \
  }

void hook_waits(Mpi& hooks) {
  using R = MPI_Request;
  using S = MPI_Status;
  // clang-format off
  AWAIT(kWaits, Wait, 1, r, all_of(before, true), (R* r, S* s), (r, s));
  AWAIT(kWaits, Waitall, n, r, all_of(before, true), (int n, R* r, S* s), (n, r, s));
  AWAIT(kWaits, Waitany, n, r, one_of(at), (int n, R* r, int* at, S* s), (n, r, at, s));
  AWAIT(kWaits, Waitsome, n, r, some_of(*done, at), (int n, R* r, int* done, int* at, S* s), (n, r, done, at, s));
  AWAIT(kPolls, Test, 1, r, all_of(before, *done), (R* r, int* done, S* s), (r, done, s));
  AWAIT(kPolls, Testall, n, r, all_of(before, *done), (int n, R* r, int* done, S* s), (n, r, done, s));
  AWAIT(kPolls, Testany, n, r, some_of(*done && *at != MPI_UNDEFINED, at),
        (int n, R* r, int* at, int* done, S* s), (n, r, at, done, s));
  AWAIT(kPolls, Testsome, n, r, some_of(*done, at), (int n, R* r, int* done, int* at, S* s), (n, r, done, at, s));
  AWAIT(kPolls, Request_get_status, 1, &r, {}, (R r, int* done, S* s), (r, done, s));
  AWAIT(kPolls, Iprobe, 0, nullptr, all_of(before, *done),
        (int from, int tag, MPI_Comm comm, int* done, S* s), (from, tag, comm, done, s));
  AWAIT(kPolls, Improbe, 0, nullptr, all_of(before, *done),
        (int from, int tag, MPI_Comm comm, int* done, MPI_Message* m, S* s), (from, tag, comm, done, m, s));
  // clang-format on
}

// Null in a process that neither profiles nor reports.
Recorder* prepared;

template <auto function, class... Values>
int initialize(Values... values) {
  const int code = (inner.*function)(values...);
  if (code != MPI_SUCCESS || (!settings.profile && !prepared)) return code;
  int rank, level;
  PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
  PMPI_Query_thread(&level);
  // A rank that was not asked to profile must still tell the others so.
  if (!prepared) prepared = new Recorder;
  prepared->is_threaded = level == MPI_THREAD_MULTIPLE;
  const bool profiles = settings.profile && begin_profile(*prepared);
  // Nothing is offloaded now, so the shim's own tests have nothing to do.
  if (profiles)
    inner.Test = real.Test, inner.Testany = real.Testany, inner.Testall = real.Testall, inner.Testsome = real.Testsome;
  if (profiles || (settings.report && rank == 0)) recorder = prepared;
  return code;
}

int finalize() {
  Recorder* const stopped = std::exchange(recorder, nullptr);
  int rank = 0;
  if (stopped) PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (stopped && !stopped->only_counts) write_profile(*stopped);
  const int code = inner.Finalize();
  if (stopped && settings.report && rank == 0) print_transfers(*stopped);
  return code;
}

#define WRAP(name, arity) hooks.name = call<k##name, &Mpi::name>;
#define CONSTRUCTOR(name) WRAP(name, ) functions[k##name].shape = {#name, Role::kConstructor, 0};

void hook_transfers(Mpi& hooks) {
  TRANSFERS(WRAP, )
#if HAS_MPI(4, 0)
  TRANSFERS(WRAP, _c)
#endif
  hooks.Start = [](MPI_Request* handle) {
    return start_requests(kStart, 1, handle, [=] { return inner.Start(handle); });
  };
  hooks.Startall = [](int count, MPI_Request* handles) {
    return start_requests(kStartall, count, handles, [=] { return inner.Startall(count, handles); });
  };
  hooks.Request_free = free_request;
}

void hook_the_rest(Mpi& hooks) {
  // clang-format off
  COLLECTIVES(WRAP, ) PERSISTENT(WRAP, WRAP) SINCE_4_0(WRAP)
  WRAP(Barrier, ) WRAP(Ibarrier, ) WRAP(Probe, ) WRAP(Mprobe, )
  CONSTRUCTOR(Comm_dup) CONSTRUCTOR(Comm_dup_with_info) CONSTRUCTOR(Comm_split) CONSTRUCTOR(Comm_split_type)
  CONSTRUCTOR(Comm_create) CONSTRUCTOR(Comm_create_group) CONSTRUCTOR(Intercomm_merge) CONSTRUCTOR(Cart_create)
  CONSTRUCTOR(Cart_sub) CONSTRUCTOR(Graph_create) CONSTRUCTOR(Dist_graph_create) CONSTRUCTOR(Dist_graph_create_adjacent)
  hooks.Comm_free = free_communicator;
  // clang-format on
  hook_waits(hooks);
}

#undef AWAIT
#undef WRAP
#undef CONSTRUCTOR

void hook(Mpi& hooks) {
  inner = hooks;
  hooks.Init = initialize<&Mpi::Init>;
  hooks.Init_thread = initialize<&Mpi::Init_thread>;
  const char* const report = getenv("OFFRAMP_MPI_REPORT");
  const bool profiles = getenv(kProfileVariable);
  if (!profiles && (!report || !strcmp(report, "0"))) return;
  functions = new Function[kFunctions];
  for (int id = 0; id < kFunctions; id++) functions[id] = describe(Id(id));
  prepared = new Recorder;
  hooks.Finalize = finalize;
  hook_transfers(hooks);
  if (!profiles) return;
  // Set here and not in the command, as the launcher may not pass these to rank 0. Floats get a separate estimate.
  setenv("OFFRAMP_MPI_OFFLOAD", "never", 1);
  setenv("OFFRAMP_MPI_FLOATS", "0", 1);
  hook_the_rest(hooks);
}

}  // namespace
}  // namespace shim::profile

void shim::hook_profile(Mpi& hooks) { profile::hook(hooks); }
