// What the profiler knows of each MPI function: its name, its form, and the communicator and bytes in its arguments.
#pragma once

#include <strings.h>

#include <algorithm>
#include <string>

#include "../communicators/topology.h"
#include "../datatypes/datatypes.h"
#include "../kinds.h"

namespace shim::profile {

#define ID(name, arity) k##name,
enum Id { FUNCTIONS(ID, ID) kFunctions };
#undef ID

// Arguments are read as machine words, so that one piece of code serves every form of a call.
using Word = intptr_t;

struct Arguments {
  const Word* words;
  // Whether arrays hold MPI_Count.
  bool large;
  MPI_Comm comm;

  int64_t bytes(int count, int type) const {
    return words[count] > 0 ? words[count] * size_of((MPI_Datatype)words[type]) : 0;
  }

  int64_t count(int counts, int index) const {
    return large ? ((const MPI_Count*)words[counts])[index] : ((const int*)words[counts])[index];
  }

  // The bytes in `blocks` blocks of one datatype.
  int64_t sum(int counts, int type, int blocks) const {
    int64_t total = 0;
    while (blocks-- > 0) total += count(counts, blocks);
    return total > 0 ? total * size_of((MPI_Datatype)words[type]) : 0;
  }

  // The bytes in `blocks` blocks that each have their own datatype.
  int64_t sum_typed(int counts, int types, int blocks) const {
    int64_t total = 0;
    while (blocks-- > 0) {
      if (const int64_t own = count(counts, blocks)) total += own * size_of(((MPI_Datatype*)words[types])[blocks]);
    }
    return total;
  }

  bool in_place() const { return (void*)words[0] == MPI_IN_PLACE; }
  bool is_proc_null(int rank) const { return words[rank] == MPI_PROC_NULL; }

  bool is_inter() const {
    int inter;
    PMPI_Comm_test_inter(comm, &inter);
    return inter;
  }

  bool is_root(int root) const {
    int rank;
    PMPI_Comm_rank(comm, &rank);
    return words[root] == (is_inter() ? MPI_ROOT : rank);
  }

  int size() const {
    int size;
    PMPI_Comm_size(comm, &size);
    return size;
  }

  int peers() const {
    int remote;
    return is_inter() ? (PMPI_Comm_remote_size(comm, &remote), remote) : size();
  }
};

enum class Role { kOther, kSend, kReceive, kCollective, kConstructor };

// Describes the arguments of a blocking call. Its other forms start with the same arguments.
struct Shape {
  const char* name;
  Role role;
  // The position of the communicator, or -1.
  int comm;
  // The bytes that a send sends, that a receive has room for, or that a collective's larger buffer holds. It reads only
  // the arguments that MPI reads, as the others may be garbage.
  int64_t (*bytes)(const Arguments&) = nullptr;
};

#define BYTES(...) [](const Arguments& a) -> int64_t { return __VA_ARGS__; }
#define NEIGHBOR_BYTES(sent, received)                           \
  [](const Arguments& a) -> int64_t {                            \
    const auto [sources, destinations] = neighbors_of(a.comm);   \
    const int in = sources.size(), out = destinations.size();    \
    return std::max<int64_t>(out ? sent : 0, in ? received : 0); \
  }

inline int64_t message_bytes(const Arguments& a) { return a.is_proc_null(3) ? 0 : a.bytes(1, 2); }
inline int64_t reduced_bytes(const Arguments& a) { return a.bytes(2, 3); }

inline const Shape kShapes[] = {
    {"Send", Role::kSend, 5, message_bytes},
    {"Ssend", Role::kSend, 5, message_bytes},
    {"Bsend", Role::kSend, 5, message_bytes},
    {"Rsend", Role::kSend, 5, message_bytes},
    {"Sendrecv", Role::kSend, 10, message_bytes},
    {"Sendrecv_replace", Role::kSend, 7, message_bytes},
    {"Recv", Role::kReceive, 5, message_bytes},
    {"Mrecv", Role::kReceive, -1, BYTES(a.bytes(1, 2))},
    {"Barrier", Role::kCollective, 0},
    {"Allreduce", Role::kCollective, 5, reduced_bytes},
    {"Scan", Role::kCollective, 5, reduced_bytes},
    {"Exscan", Role::kCollective, 5, reduced_bytes},
    {"Reduce", Role::kCollective, 6, BYTES(a.is_proc_null(5) ? 0 : a.bytes(2, 3))},
    {"Reduce_scatter", Role::kCollective, 5, BYTES(a.sum(2, 3, a.size()))},
    {"Reduce_scatter_block", Role::kCollective, 5, BYTES(a.bytes(2, 3) * a.size())},
    {"Bcast", Role::kCollective, 4, message_bytes},
    {"Gather", Role::kCollective, 7,
     BYTES(a.is_proc_null(6) ? 0
           : a.is_root(6)    ? a.bytes(4, 5) * a.peers()
                             : a.bytes(1, 2))},
    {"Gatherv", Role::kCollective, 8,
     BYTES(a.is_proc_null(7) ? 0
           : a.is_root(7)    ? a.sum(4, 6, a.peers())
                             : a.bytes(1, 2))},
    {"Scatter", Role::kCollective, 7,
     BYTES(a.is_proc_null(6) ? 0
           : a.is_root(6)    ? a.bytes(1, 2) * a.peers()
                             : a.bytes(4, 5))},
    {"Scatterv", Role::kCollective, 8,
     BYTES(a.is_proc_null(7) ? 0
           : a.is_root(7)    ? a.sum(1, 3, a.peers())
                             : a.bytes(5, 6))},
    {"Allgather", Role::kCollective, 6, BYTES(a.bytes(4, 5) * a.peers())},
    {"Allgatherv", Role::kCollective, 7, BYTES(a.sum(4, 6, a.peers()))},
    {"Alltoall", Role::kCollective, 6, BYTES(a.bytes(4, 5) * a.peers())},
    {"Alltoallv", Role::kCollective, 8,
     BYTES(std::max(a.in_place() ? 0 : a.sum(1, 3, a.peers()), a.sum(5, 7, a.peers())))},
    {"Alltoallw", Role::kCollective, 8,
     BYTES(std::max(a.in_place() ? 0 : a.sum_typed(1, 3, a.peers()), a.sum_typed(5, 7, a.peers())))},
    {"Neighbor_allgather", Role::kCollective, 6, NEIGHBOR_BYTES(a.bytes(1, 2), a.bytes(4, 5) * in)},
    {"Neighbor_allgatherv", Role::kCollective, 7, NEIGHBOR_BYTES(a.bytes(1, 2), a.sum(4, 6, in))},
    {"Neighbor_alltoall", Role::kCollective, 6, NEIGHBOR_BYTES(a.bytes(1, 2) * out, a.bytes(4, 5) * in)},
    {"Neighbor_alltoallv", Role::kCollective, 8, NEIGHBOR_BYTES(a.sum(1, 3, out), a.sum(5, 7, in))},
    {"Neighbor_alltoallw", Role::kCollective, 8, NEIGHBOR_BYTES(a.sum_typed(1, 3, out), a.sum_typed(5, 7, in))},
    {"Probe", Role::kOther, 2},
    {"Mprobe", Role::kOther, 2},
};

#undef BYTES
#undef NEIGHBOR_BYTES

struct Function {
  // Without MPI_, and without the _c of a large-count form.
  std::string name;
  int arity;
  bool large = false;
  Form form = Form::kBlocking;
  Shape shape{"", Role::kOther, -1};

  bool is_transfer() const { return shape.role == Role::kSend || shape.role == Role::kReceive; }
};

inline bool remove_suffix(std::string& text, const std::string& suffix) {
  if (text.size() < suffix.size() || text.substr(text.size() - suffix.size()) != suffix) return false;
  text.resize(text.size() - suffix.size());
  return true;
}

// MPI's names say which form of which call a function is.
inline Function describe(Id id) {
#define ENTRY(name, arity) {#name, arity},
  static constexpr std::pair<const char*, int> kAll[] = {FUNCTIONS(ENTRY, ENTRY)};
#undef ENTRY
  Function function{kAll[id].first, kAll[id].second};
  function.large = remove_suffix(function.name, "_c");
  std::string base = function.name;
  if (remove_suffix(base, "_init")) function.form = Form::kPersistent;
  for (const Shape& shape : kShapes) {
    const bool is_nonblocking = base[0] == 'I' && !strcasecmp(base.c_str() + 1, shape.name);
    if (is_nonblocking) function.form = Form::kNonblocking;
    if (is_nonblocking || base == shape.name) function.shape = shape;
  }
  return function;
}

// Indexed by Id. Null unless this process records calls.
inline Function* functions;

}  // namespace shim::profile
