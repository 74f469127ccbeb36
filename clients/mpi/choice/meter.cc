#include "meter.h"

#include <time.h>

#include <algorithm>
#include <utility>

namespace shim {
namespace {

// If a program always has a call pending, a batch ends after this many calls.
constexpr int64_t kLongestBatch = 32;
constexpr int kEnoughBatches = 12;
constexpr int kInMpi = 1, kOnDpu = 2;

}  // namespace

int64_t read_clock() {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC_RAW, &now);
  return now.tv_sec * int64_t{1'000'000'000} + now.tv_nsec;
}

void Meter::Record::add(const Sample& batch) {
  if (batches++ == 0 || 1.0 * batch.pending / batch.bytes > 1.0 * worst.pending / worst.bytes) worst = batch;
  sum = {sum.inside + batch.inside, sum.pending + batch.pending, sum.bytes + batch.bytes};
}

// The slowest batch is left out, as it may be the warm-up, or the rank may have been descheduled.
void Meter::Record::conclude(int64_t bytes) {
  if (batches < 2) return;
  const double scale = 1.0 * bytes / (sum.bytes - worst.bytes);
  const Times measured{static_cast<int64_t>(scale * (sum.inside - worst.inside)),
                       static_cast<int64_t>(scale * (sum.pending - worst.pending))};
  // Noise only ever adds time, so it takes two measurements to raise the result.
  result = {std::min(latest.inside, measured.inside), std::min(latest.pending, measured.pending)};
  latest = measured;
  sum = {};
  batches = 0;
}

void Meter::start(int64_t began, int64_t bytes, bool on_dpu) {
  std::lock_guard lock(mutex_);
  if (pending_calls_++ == 0) began_ = began;
  batch_calls_++;
  batch_.bytes += bytes;
  places_ |= last_place_ = on_dpu ? kOnDpu : kInMpi;
  all_bytes_ += bytes;
  bytes_ = all_bytes_ / ++calls_;
}

void Meter::charge(int64_t from, int64_t to, int ended) {
  std::lock_guard lock(mutex_);
  batch_.inside += to - from;
  pending_calls_ -= ended;
  ended_calls_ += ended;
  if (ended > 0 && (pending_calls_ == 0 || ended_calls_ >= kLongestBatch)) end_batch(to);
}

void Meter::end_batch(int64_t now) {
  // The calls that are still pending go into the next batch.
  const int64_t carried = batch_.bytes / batch_calls_ * pending_calls_;
  if (places_ == kInMpi || places_ == kOnDpu)
    records_[places_ == kOnDpu].add({batch_.inside, now - began_, batch_.bytes - carried});
  depth_ = std::max(depth_, std::min(ended_calls_, kLongestBatch));
  batch_ = {0, 0, carried};
  began_ = now;
  batch_calls_ = pending_calls_;
  ended_calls_ = 0;
  places_ = pending_calls_ == 0 ? 0 : last_place_;
}

bool Meter::has_enough_mpi_samples() {
  std::lock_guard lock(mutex_);
  return records_[0].batches >= kEnoughBatches;
}

Ballot Meter::vote() {
  std::lock_guard lock(mutex_);
  if (bytes_ == 0) return {};
  auto& [mpi, dpu] = records_;
  mpi.conclude(bytes_);
  dpu.conclude(bytes_);
  if (depth_ > 0) last_depth_ = std::exchange(depth_, 0);
  all_bytes_ = 0;
  const int64_t calls = std::exchange(calls_, 0) + std::exchange(untimed_calls_, 0);
  return {mpi.result, dpu.result, -mpi.result.inside, bytes_, last_depth_, calls};
}

}  // namespace shim
