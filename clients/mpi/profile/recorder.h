// Adds up one rank's calls. All time inside MPI goes to exactly one row. A wait's time goes to the rows of its
// requests.
#pragma once

#include <cstring>
#include <mutex>

#include "clock.h"
#include "overlap.h"
#include "tables.h"

namespace shim::profile {

// The model of how long a DPU needs for a collective: the latency, plus bytes * ranks / rate. An allreduce on n ranks
// counts its bytes 2 (n - 1) / n times.
struct Dpu {
  double latency = 0, nanoseconds_per_byte = 0;
  // How many ranks share the DPU's rate.
  int ranks = 1;
};

// For the trace: a call, or a request from its start to its completion.
struct Event {
  const Row* row;
  int64_t start, end, bytes;
  bool is_request;
};

// The requests that a wait or test completed: the first `count`, or those at `indices`.
struct Completed {
  int count = 0;
  const int* indices = nullptr;
};

// Whether the shim might offload the row's calls, at defaults or with OFFRAMP_MPI_FLOATS=1.
inline bool is_candidate(const Row& row) { return row.key.reason == kNever; }
inline bool is_float_candidate(const Row& row) {
  return row.key.reason == kInexact && functions[row.key.function].form != Form::kBlocking;
}

class Recorder {
 public:
  Timeline timeline;
  Labels labels;
  Rows rows;
  Requests requests;
  Dpu dpu;
  std::vector<Event> events;
  size_t max_events = 0;
  bool is_trace_cut = false;
  // The report needs only calls and bytes.
  bool only_counts = true;
  bool is_threaded = false;

  // Never held while MPI is called, as MPI may call the program back.
  std::unique_lock<std::mutex> lock() {
    return is_threaded ? std::unique_lock(mutex_) : std::unique_lock<std::mutex>();
  }

  // Whether to leave this poll untimed.
  bool skips_poll(Id id) { return timeline.skips_poll() && (untimed_polls_[id]++, true); }

  // `handle` is that of the request that the call made, if it made one.
  void add_call(Row::Key key, int64_t bytes, int64_t start, int64_t end, const MPI_Request* handle) {
    const int size_class = bytes > 0 ? 64 - __builtin_clzll(bytes) : 0;
    if (handle && functions[key.function].form == Form::kPersistent) {
      requests.add({*handle, &rows[{key.function, key.label, size_class, key.reason, true}], bytes});
      return add_call({key.function, key.label}, 0, start, end, nullptr);
    }
    key.size_class = size_class;
    Row& row = rows[key];
    row.calls++, row.bytes += bytes, row.inside += end - start;
    trace({&row, start, end, bytes, false});
    if (!handle) {
      estimate(row, bytes, end - start, timeline.computed());
    } else if (Request* const request = only_counts ? nullptr : requests.add({*handle, &row, bytes})) {
      activate(*request, start);
      request->inside = end - start;
    }
  }

  void add_start(Id id, int count, const MPI_Request* handles, int64_t start, int64_t end) {
    chosen_.clear();
    for (int i = 0; i < count; i++) {
      Request* const request = requests.find(handles[i]);
      if (!request) continue;
      request->row->calls++, request->row->bytes += request->bytes;
      activate(*request, start);
      chosen_.push_back(request);
    }
    trace({&charge(id, end - start), start, end, 0, false});
  }

  // A wait, or a poll that found something. `handles` are as they were before it.
  void add_completion(Id id, const MPI_Request* handles, Completed completed, int64_t start, int64_t end) {
    chosen_.clear();
    for (int i = 0; i < completed.count; i++) {
      const MPI_Request handle = handles[completed.indices ? completed.indices[i] : i];
      Request* const request = requests.find(handle);
      if (request && request->active) chosen_.push_back(request->row->key.starts ? request : requests.extract(handle));
    }
    trace({&charge(id, end - start + timeline.take_polled()), start, end, 0, false});
    for (Request* const request : chosen_) finish(*request, end);
  }

  void add_empty_poll(Id id, int count, const MPI_Request* handles, int64_t start, int64_t end) {
    chosen_.clear();
    for (int i = 0; i < count && chosen_.size() < kMaxPolled; i++) {
      Request* const request = handles[i] == MPI_REQUEST_NULL ? nullptr : requests.find(handles[i]);
      if (request && request->active) chosen_.push_back(request);
    }
    const int64_t polled = timeline.take_polled();
    const Row& row = charge(id, end - start + polled);
    // A poll may take long while much data is on its way, so then each is timed.
    if (large_requests_ == 0) timeline.note_empty_poll(start, end);
    // A run of polls is one event.
    if (ends_with_poll_ && start - polled - events.back().end < kMergedGap) {
      events.back().end = end;
    } else {
      ends_with_poll_ = trace({&row, start, end, 0, false});
    }
  }

  // The end of a freed request is unknown, so it counts as no overlap.
  void free_request(MPI_Request handle) {
    Request* const request = requests.extract(handle);
    if (!request) return;
    deactivate(*request);
    requests.recycle(request);
  }

  // An untimed poll that found something is recorded like any other.
  void uncount_poll(Id id) { untimed_polls_[id]--; }

  // Returns the length of the run.
  int64_t stop() {
    for (int id = 0; id < kFunctions; id++) {
      if (untimed_polls_[id]) rows[{Id(id)}].calls += untimed_polls_[id];
    }
    return timeline.enter();
  }

 private:
  static constexpr int64_t kLargeBytes = 64 * 1024;
  // A message's latency is about the time to move this many bytes.
  static constexpr int64_t kLatencyBytes = 4096;
  // What starting and ending an offloaded call costs the host.
  static constexpr int64_t kHostTime = 50'000;
  // A poll's time is split among at most this many of its requests.
  static constexpr size_t kMaxPolled = 64;
  static constexpr int64_t kMergedGap = 20'000;

  void activate(Request& request, int64_t start) {
    deactivate(request);
    if (request.bytes >= kLargeBytes) large_requests_++, timeline.time_next_poll();
    request.active = true, request.started = start, request.computed = timeline.computed(), request.inside = 0;
  }

  void deactivate(Request& request) {
    if (std::exchange(request.active, false)) large_requests_ -= request.bytes >= kLargeBytes;
  }

  // Splits a call's time among the chosen requests by their sizes. With none, it stays in the call's own row.
  Row& charge(Id id, int64_t time) {
    double weights = 0;
    for (const Request* request : chosen_) weights += request->bytes + kLatencyBytes;
    const double rate = chosen_.empty() ? 0 : time / weights;
    for (Request* const request : chosen_) {
      const int64_t share = request == chosen_.back() ? time : rate * (request->bytes + kLatencyBytes);
      request->inside += share, request->row->inside += share, time -= share;
    }
    Row& row = rows[{id}];
    row.calls++, row.inside += time;
    return row;
  }

  void finish(Request& request, int64_t end) {
    Row& row = *request.row;
    deactivate(request);
    row.compute += timeline.computed() - request.computed;
    if (functions[row.key.function].is_transfer()) {
      row.hidden += for_transfers_.take(request.computed, timeline.computed(), request.inside);
    }
    estimate(row, request.bytes, request.inside, request.computed);
    trace({&row, request.started, end, request.bytes, true});
    if (!row.key.starts) requests.recycle(&request);
  }

  // The gain of a call is its time inside MPI, minus kHostTime, minus the part of the DPU's time that compute does not
  // cover. Concurrent calls share the DPU, so each uses only compute that no other call has used.
  void estimate(Row& row, int64_t bytes, int64_t inside, int64_t computed_at_start) {
    if (!is_candidate(row) && !is_float_candidate(row)) return;
    const double size = std::max(labels.all[row.key.label].size, 2);
    // An allreduce is a reduce-scatter and then an allgather.
    const double passes = !strcmp(functions[row.key.function].shape.name, "Allreduce") ? 2 * (size - 1) / size : 1;
    const int64_t needed = std::min(dpu.latency + bytes * passes * dpu.ranks * dpu.nanoseconds_per_byte, 1e15);
    const auto exposed = [&](FreeCompute& free) {
      return kHostTime + needed - free.take(computed_at_start, timeline.computed(), needed);
    };
    row.sample({inside, is_candidate(row) ? exposed(for_candidates_) : needed, exposed(with_floats_)});
  }

  bool trace(const Event& event) {
    ends_with_poll_ = false;
    if (events.size() == max_events) return is_trace_cut = true, false;
    return events.push_back(event), true;
  }

  std::mutex mutex_;
  int64_t large_requests_ = 0;
  uint64_t untimed_polls_[kFunctions] = {};
  bool ends_with_poll_ = false;
  std::vector<Request*> chosen_;
  FreeCompute for_transfers_, for_candidates_, with_floats_;
};

// Null unless calls are being recorded.
inline Recorder* recorder;

// Collective, after MPI_Init. Returns false, on every rank, if the job cannot be profiled.
bool begin_profile(Recorder& recorder);
// Collective, before MPI_Finalize.
void write_profile(Recorder& recorder);
void print_transfers(const Recorder& recorder);

}  // namespace shim::profile
