// Sums 16 MiB over the ranks, three times, in shared memory. Usage: allreduce RANK SIZE
#include <fcntl.h>
#include <grpcpp/grpcpp.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <iostream>

#include "offramp/v1/collectives.grpc.pb.h"

namespace pb = offramp::v1;

constexpr size_t kCount = 4 << 20, kBytes = kCount * sizeof(float);

static std::string Variable(const char* name, const char* fallback) {
  const char* value = std::getenv(name);
  return value ? value : fallback;
}

static void Check(bool ok, const std::string& why) {
  if (ok) return;
  std::cerr << why << "\n";
  std::exit(1);
}

static void Check(const grpc::Status& status) { Check(status.ok(), status.error_message()); }

int main(int argc, char** argv) {
  Check(argc == 3, "usage: allreduce RANK SIZE");
  const int rank = std::atoi(argv[1]), size = std::atoi(argv[2]);
  const auto agent = pb::Collectives::NewStub(grpc::CreateChannel(
      "unix://" + Variable("OFFRAMP_SOCKET", "/run/offramp/agent.sock"), grpc::InsecureChannelCredentials()));

  pb::AllocateRequest allocate;
  allocate.set_group("cpp");
  allocate.set_rank(rank);
  allocate.set_length(kBytes);
  pb::AllocateResponse memory;
  grpc::ClientContext allocating;
  Check(agent->Allocate(&allocating, allocate, &memory));
  void* pages = mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_SHARED, open(memory.path().c_str(), O_RDWR), 0);
  Check(pages != MAP_FAILED, "cannot map " + memory.path());
  float* values = static_cast<float*>(pages);

  pb::CallRequest call;
  call.set_group("cpp");
  call.set_rank(rank);
  call.set_size(size);
  call.set_rendezvous(Variable("OFFRAMP_RENDEZVOUS", ""));
  call.set_collective(pb::COLLECTIVE_ALLREDUCE);
  call.set_type(pb::DATA_TYPE_F32);
  call.mutable_buffer()->set_path(memory.path());
  call.mutable_buffer()->set_length(kBytes);
  for (int step = 0; step < 3; step++) {
    std::fill_n(values, kCount, step + rank);
    call.set_sequence(step);
    pb::CallResponse response;
    grpc::ClientContext calling;
    Check(agent->Call(&calling, call, &response));
    Check(std::count(values, values + kCount, values[0]) == kCount, "the sums differ");
    std::cout << "step " << step << ": " << values[0] << "\n";
  }

  pb::LeaveRequest leave;
  leave.set_group("cpp");
  leave.set_rank(rank);
  pb::LeaveResponse left;
  grpc::ClientContext leaving;
  Check(agent->Leave(&leaving, leave, &left));
}
