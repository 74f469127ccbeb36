// The profiler's tables of communicators, rows and pending requests. Each has a bound, and none takes a lock.
#pragma once

#include <deque>
#include <unordered_map>
#include <vector>

#include "../report.h"
#include "calls.h"

namespace shim::profile {

inline size_t hash_to_bits(uint64_t key, int bits) { return key * 0x9e3779b97f4a7c15 >> (64 - bits); }

// Communicators with equal labels share their rows, so a program may make and free any number of them.
struct Label {
  std::string name;
  // The function that made it, if that is known.
  std::string origin;
  int size = 0;
  // The world ranks of three members, which distinguish the children of one split.
  std::string members;
};

class Labels {
 public:
  static constexpr int kNone = 0, kOthers = 1, kUnknown = -1;

  std::vector<Label> all{{"", "", 0, ""}, {"(others)", "", 0, ""}};

  int find(MPI_Comm comm) {
    if (comm == MPI_COMM_NULL) return kNone;
    if (comm != last_comm_) {
      const auto found = live_.find(comm);
      if (found == live_.end() || found->second.index == kUnknown) return kUnknown;
      last_comm_ = comm, last_index_ = found->second.index;
    }
    return last_index_;
  }

  int add(MPI_Comm comm, Label label) {
    Live& live = live_[comm];
    label.origin = live.origin;
    const std::string key = label.members + label.origin + " " + std::to_string(label.size) + " " + label.name;
    if (const auto found = by_key_.find(key); found != by_key_.end()) return live.index = found->second;
    if (all.size() == kMax) return live.index = kOthers;
    all.push_back(label);
    return live.index = by_key_[key] = all.size() - 1;
  }

  // The label is made at first use, because by then the program has named the communicator.
  void note_made(MPI_Comm comm, const char* origin) { forget(comm), live_[comm].origin = origin; }

  void forget(MPI_Comm comm) {
    live_.erase(comm);
    last_comm_ = MPI_COMM_NULL;
  }

 private:
  static constexpr size_t kMax = 1024;
  struct Live {
    const char* origin = "";
    int index = kUnknown;
  };

  std::unordered_map<MPI_Comm, Live> live_;
  std::unordered_map<std::string, int> by_key_;
  MPI_Comm last_comm_ = MPI_COMM_NULL;
  int last_index_ = kNone;
};

// One call that the shim might offload: its time inside MPI, and the wait that would remain on the DPUs.
struct Sample {
  int64_t inside, exposed, exposed_with_floats;
};

// The calls of one function, size class and communicator that stay with MPI for one reason.
struct Row {
  struct Key {
    Id function;
    int label = Labels::kNone;
    // Class n has sizes from 2^(n - 1) to 2^n - 1. Class 0 has empty calls.
    int size_class = 0;
    std::optional<Reason> reason = std::nullopt;
    // Whether the row counts the starts of a persistent request, and not the call that made it.
    bool starts = false;

    uint64_t packed() const {
      return uint64_t(function) << 40 | uint64_t(label) << 24 | size_class << 16 | (reason ? *reason + 1 : 0) << 1 |
             starts;
    }
  };

  Key key;
  size_t index;
  uint64_t calls = 0, bytes = 0;
  // Time inside MPI, compute between starts and completions, and how much of `inside` could overlap that compute.
  int64_t inside = 0, compute = 0, hidden = 0;
  uint64_t sampled = 0;
  std::vector<Sample> samples = {};

  // Reservoir sampling. Every rank keeps the same calls, so that their times can be compared.
  void sample(const Sample& sample) {
    constexpr size_t kSamples = 64;
    sampled++;
    if (samples.size() < kSamples) return samples.push_back(sample);
    const size_t slot = hash_to_bits(sampled * sampled, 40) % sampled;
    if (slot < kSamples) samples[slot] = sample;
  }
};

class Rows {
 public:
  std::deque<Row> all;

  Row& operator[](const Row::Key& key) {
    const uint64_t packed = key.packed();
    auto& recent = recent_[hash_to_bits(packed, kRecentBits)];
    if (!recent.second || recent.first != packed) recent = {packed, &find(key)};
    return *recent.second;
  }

 private:
  // Rows beyond this limit count under the communicator "(others)".
  static constexpr size_t kMax = 8192;
  static constexpr int kRecentBits = 9;

  Row& find(Row::Key key) {
    if (all.size() >= kMax && key.label != Labels::kNone && !by_key_.count(key.packed())) key.label = Labels::kOthers;
    Row*& row = by_key_[key.packed()];
    if (!row) row = &all.emplace_back(Row{key, all.size()});
    return *row;
  }

  std::unordered_map<uint64_t, Row*> by_key_;
  std::pair<uint64_t, Row*> recent_[1 << kRecentBits] = {};
};

struct Request {
  MPI_Request handle;
  Row* row;
  int64_t bytes;
  bool active = false;
  // The start time on the wall clock and on the compute clock, and the time inside MPI since then.
  int64_t started = 0, computed = 0, inside = 0;
  Request* next = nullptr;
};

// The pending requests. A handle may occur many times, as MPI uses one handle for all sends that complete at once.
class Requests {
 public:
  // How many requests were dropped because the table was full.
  uint64_t untracked = 0;

  Request* add(const Request& request) {
    if (!unused_ && pool_.size() == kMax) return untracked++, nullptr;
    Request* const added = unused_ ? std::exchange(unused_, unused_->next) : &pool_.emplace_back();
    *added = request;
    added->next = std::exchange(bucket(request.handle), added);
    return added;
  }

  Request* find(MPI_Request handle) { return *link_to(handle); }

  // Removes and returns the latest request with that handle.
  Request* extract(MPI_Request handle) {
    Request** const link = link_to(handle);
    return *link ? std::exchange(*link, (*link)->next) : nullptr;
  }

  void recycle(Request* request) { request->next = std::exchange(unused_, request); }

 private:
  static constexpr size_t kMax = 1 << 18;
  static constexpr int kBits = 16;

  Request*& bucket(MPI_Request handle) { return buckets_[hash_to_bits((Word)handle, kBits)]; }

  Request** link_to(MPI_Request handle) {
    Request** link = &bucket(handle);
    while (*link && (*link)->handle != handle) link = &(*link)->next;
    return link;
  }

  std::deque<Request> pool_;
  Request* unused_ = nullptr;
  Request* buckets_[1 << kBits] = {};
};

}  // namespace shim::profile
