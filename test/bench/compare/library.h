// What measure.cc needs of a library, so that all are timed by the same code.
#pragma once

#include <cstddef>
#include <memory>

enum class Collective { kAllreduce, kAlltoall, kBroadcast, kAllgather };

// Of f32. An allreduce sums in place, a broadcast is from rank 0, and `count` is that of the larger buffer.
struct Call {
  Collective collective;
  float *input, *output;
  size_t count;
};

struct Library {
  virtual ~Library() = default;
  virtual float* Allocate(size_t count) { return new float[count]; }
  virtual void Free(float* memory) { delete[] memory; }
  virtual void Start(const Call& call) = 0;
  virtual void Wait() = 0;
  // False if it has no blocking call other than Start then Wait.
  virtual bool Block(const Call&) { return false; }
  virtual double Max(double value) = 0;
  virtual double Sum(double value) = 0;
  // Used so far on this host, outside this process.
  virtual double AgentCpuSeconds() { return 0; }

  int rank, size;
};

std::unique_ptr<Library> Open();
