// Delivers the ranks' records to `offramp profile`. Nodes may share no folder, so the first rank that can write to the
// command's folder gathers the records over MPI. It writes one line of JSON per rank, for cli/profile/records.ts.
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cinttypes>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "../report.h"
#include "recorder.h"

namespace shim::profile {
namespace {

// The first kTracedRanks ranks share kTraceEvents events.
constexpr int kTraceEvents = 500'000, kTracedRanks = 64;

struct Gathering {
  // A private duplicate, so that the program's receives cannot match these messages.
  MPI_Comm comm;
  int rank, size, writer;
  // The file's path, without its extension.
  std::string path;
};

__attribute__((format(printf, 2, 3))) void append(std::string& text, const char* format, ...) {
  char piece[512];
  va_list values;
  va_start(values, format);
  vsnprintf(piece, sizeof piece, format, values);
  va_end(values);
  text += piece;
}

// A name may hold any bytes.
void append_hex(std::string& text, const char* field, const std::string& bytes) {
  append(text, "\"%s\":\"", field);
  for (const unsigned char byte : bytes) append(text, "%02x", byte);
  text += "\",";
}

void close_list(std::string& text) {
  if (text.back() == ',') text.pop_back();
  text += "]";
}

void append_row(std::string& text, const Row& row) {
  const Function& function = functions[row.key.function];
  const bool is_setup = function.form == Form::kPersistent && !row.key.starts;
  const char* const kind = is_setup                                   ? "other"
                           : function.is_transfer()                   ? "point-to-point"
                           : function.shape.role != Role::kCollective ? "other"
                           : is_candidate(row)                        ? "candidate"
                           : is_float_candidate(row)                  ? "float-candidate"
                                                                      : "collective";
  append(text, "{\"call\":\"%s%s\",\"kind\":\"%s\",", row.key.starts ? "Start of " : "", function.name.c_str(), kind);
  append_hex(text, "reason", row.key.reason ? text_of(*row.key.reason) : "");
  append(text, "\"blocking\":%s,\"label\":%d,\"sizeClass\":%d,",
         function.form == Form::kBlocking || is_setup ? "true" : "false", row.key.label, row.key.size_class);
  append(text, "\"calls\":%" PRIu64 ",\"bytes\":%" PRIu64 ",", row.calls, row.bytes);
  append(text, "\"inside\":%" PRId64 ",\"compute\":%" PRId64 ",\"hidden\":%" PRId64 ",\"samples\":[", row.inside,
         row.compute, row.hidden);
  for (const Sample& sample : row.samples) {
    append(text, "[%" PRId64 ",%" PRId64 ",%" PRId64 "],", sample.inside, sample.exposed, sample.exposed_with_floats);
  }
  close_list(text);
  text += "},";
}

std::string line_of(Recorder& recorder, int rank) {
  std::string text;
  const int64_t wall = recorder.stop();
  append(text, "{\"rank\":%d,\"wall\":%" PRId64 ",\"compute\":%" PRId64 ",", rank, wall, recorder.timeline.computed());
  append(text, "\"ranksPerDpu\":%d,\"untracked\":%" PRIu64 ",\"isTraceCut\":%s,\"labels\":[", recorder.dpu.ranks,
         recorder.requests.untracked, recorder.is_trace_cut ? "true" : "false");
  for (const Label& label : recorder.labels.all) {
    text += "{";
    append_hex(text, "name", label.name);
    append(text, "\"origin\":\"%s\",\"size\":%d,\"members\":\"%s\"},", label.origin.c_str(), label.size,
           label.members.c_str());
  }
  close_list(text);
  text += ",\"rows\":[";
  for (const Row& row : recorder.rows.all) append_row(text, row);
  close_list(text);
  text += ",\"events\":[";
  for (const Event& event : recorder.events) {
    append(text, "[%zu,%" PRId64 ",%" PRId64 ",%" PRId64 ",%d],", event.row->index, event.start, event.end, event.bytes,
           event.is_request);
  }
  close_list(text);
  return text + "}\n";
}

int ranks_on_this_node(MPI_Comm comm) {
  MPI_Comm node;
  int size;
  real.Comm_split_type(comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
  PMPI_Comm_size(node, &size);
  real.Comm_free(&node);
  return size;
}

}  // namespace

bool begin_profile(Recorder& recorder) {
  auto& [comm, rank, size, writer, path] = singleton<Gathering>();
  PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
  PMPI_Comm_size(MPI_COMM_WORLD, &size);
  const char* const request = getenv(kProfileVariable);
  // The fields are the DPU's latency in ns, its bytes per second, its ranks or 0, whether to trace, and the folder.
  long long latency = 0, bytes_per_second = 1;
  int ranks = 0, traces = 0, length = 0;
  const bool is_asked =
      request && sscanf(request, "%lld %lld %d %d %n", &latency, &bytes_per_second, &ranks, &traces, &length) == 4;
  const std::string folder = is_asked ? request + length : "";
  // The first rank that was not asked, and the first that can write.
  int first[2] = {is_asked ? size : rank, access(folder.c_str(), W_OK) == 0 ? rank : size};
  real.Allreduce(MPI_IN_PLACE, first, 2, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
  if (rank == 0 && first[0] < size) {
    fprintf(stderr, "offramp: not profiling, as rank %d lacks %s. Have the launcher pass it on\n", first[0],
            kProfileVariable);
  } else if (rank == 0 && first[1] == size) {
    fprintf(stderr,
            "offramp: not profiling, as no rank can write to the cache folder of `offramp profile`. Run it on one "
            "of the job's nodes, or set XDG_CACHE_HOME to a shared folder\n");
  }
  if (first[0] < size || first[1] == size) return false;

  writer = first[1];
  path = folder + "/" + settings.job;
  // If the job never finishes, this file shows that it began.
  if (rank == writer) close(creat((path + ".partial").c_str(), 0600));
  real.Comm_dup(MPI_COMM_WORLD, &comm);
  const int here = ranks_on_this_node(comm);
  recorder.dpu = {static_cast<double>(latency), 1e9 / bytes_per_second, ranks ? ranks : here};
  recorder.max_events = traces && rank < kTracedRanks ? kTraceEvents / std::min(size, kTracedRanks) : 0;
  recorder.events.reserve(recorder.max_events);
  recorder.only_counts = false;
  // Ranks' clocks start together.
  real.Barrier(comm);
  recorder.timeline.clock.start();
  return true;
}

void write_profile(Recorder& recorder) {
  auto& [comm, rank, size, writer, path] = singleton<Gathering>();
  const std::string own = line_of(recorder, rank), partial = path + ".partial";
  if (rank != writer) {
    // A synchronous send, so that the writer holds only one rank's record at a time.
    real.Ssend(own.data(), own.size(), MPI_CHAR, writer, 0, comm);
  } else {
    FILE* const file = fopen(partial.c_str(), "we");
    int error = file ? 0 : errno;
    for (int from = 0; from < size; from++) {
      std::string line = from == rank ? own : "";
      if (from != rank) {
        MPI_Status status;
        int length;
        real.Probe(from, 0, comm, &status);
        PMPI_Get_count(&status, MPI_CHAR, &length);
        line.resize(length);
        real.Recv(line.data(), length, MPI_CHAR, from, 0, comm, &status);
      }
      if (!error && fputs(line.c_str(), file) < 0) error = errno;
    }
    if (file && fclose(file) && !error) error = errno;
    if (!error && rename(partial.c_str(), (path + ".whole").c_str())) error = errno;
    if (error) fprintf(stderr, "offramp: cannot write the profile to the cache folder: %s\n", strerror(error));
  }
  real.Comm_free(&comm);
}

}  // namespace shim::profile
