// Times one class of calls on this rank, in MPI and on the DPUs.
#pragma once

#include <mutex>

#include "policy.h"

namespace shim {

// In nanoseconds.
int64_t read_clock();

// Calls that are pending together slow each other down, so one sample covers a whole batch. A batch lasts from the
// start of a call until no call is pending.
class Meter {
 public:
  // `began` is when the program made the call.
  void start(int64_t began, int64_t bytes, bool on_dpu);
  // Records that the program was inside MPI for this class from `from` to `to`, and that `ended` calls completed.
  void charge(int64_t from, int64_t to, int ended);
  bool has_calls_since_vote() const { return calls_ > 0; }
  // Whether MPI has been timed often enough for the next vote.
  bool has_enough_mpi_samples();
  void count_untimed(int64_t calls) { untimed_calls_ += calls; }
  Ballot vote();

 private:
  struct Sample {
    int64_t inside = 0, pending = 0, bytes = 0;
  };

  // The times of the calls that ran on MPI, or of those that ran on the DPUs.
  struct Record {
    void add(const Sample& batch);
    // Makes a measurement of the batches since the last one, if there are enough.
    void conclude(int64_t bytes);

    Sample sum, worst;
    int batches = 0;
    Times latest{Times::kUnknown, Times::kUnknown}, result = latest;
  };

  void end_batch(int64_t now);

  std::mutex mutex_;
  Record records_[2];
  Sample batch_;
  int64_t began_ = 0, pending_calls_ = 0, batch_calls_ = 0, ended_calls_ = 0;
  // Where the batch's calls ran, as a mask of kInMpi and kOnDpu.
  int places_ = 0, last_place_ = 0;
  // These count from the last vote.
  int64_t calls_ = 0, untimed_calls_ = 0, all_bytes_ = 0, depth_ = 1;
  int64_t bytes_ = 0, last_depth_ = 1;
};

}  // namespace shim
