// One rank on each host, whose agent's CPU is counted as its own.
#include <offramp.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <string_view>

#include "library.h"

namespace {

void Require(bool holds, const char* otherwise) {
  if (holds) return;
  std::fprintf(stderr, "%s\n", otherwise);
  std::exit(1);
}

void Check(offramp_code code) { Require(code == OFFRAMP_OK, offramp_error_message()); }

clockid_t CpuClockOfAgent() {
  const char* const named = std::getenv("OFFRAMP_SOCKET");
  sockaddr_un address{AF_UNIX, {}};
  std::snprintf(address.sun_path, sizeof address.sun_path, "%s", named ? named : "/run/offramp/agent.sock");
  const int fd = socket(AF_UNIX, SOCK_STREAM, 0);
  ucred agent{};
  socklen_t size = sizeof agent;
  clockid_t clock;
  Require(connect(fd, reinterpret_cast<sockaddr*>(&address), sizeof address) == 0 &&
              getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &agent, &size) == 0 && agent.pid > 0 &&
              clock_getcpuclockid(agent.pid, &clock) == 0,
          "cannot read the agent's CPU time");
  close(fd);
  return clock;
}

struct Offramp : Library {
  Offramp() {
    offramp_result joined;
    Check(offramp_connect(nullptr, &client));
    Check(offramp_join(client, nullptr, &request));
    Check(offramp_wait(request, OFFRAMP_FOREVER, &joined));
    group = joined.group;
    rank = offramp_rank(group);
    size = offramp_size(group);
    const std::string_view node = offramp_member_node(group, rank);
    for (int other = 0; other < rank; other++) Require(node != offramp_member_node(group, other), "ranks share a node");
  }
  ~Offramp() override { offramp_close(client); }

  float* Allocate(size_t count) override {
    void* memory;
    Check(offramp_allocate(client, count * sizeof(float), &memory));
    return static_cast<float*>(memory);
  }
  void Free(float* memory) override { Check(offramp_free(client, memory)); }

  void Start(const Call& call) override {
    constexpr offramp_collective kNames[] = {OFFRAMP_ALLREDUCE, OFFRAMP_ALLTOALL, OFFRAMP_BROADCAST, OFFRAMP_ALLGATHER};
    offramp_call ours{};
    ours.collective = kNames[static_cast<int>(call.collective)];
    ours.type = OFFRAMP_F32;
    ours.buffer = call.input;
    ours.count = call.collective == Collective::kAllgather ? call.count / size : call.count;
    if (call.output != call.input) ours.into = call.output, ours.into_count = call.count;
    Check(offramp_start(group, &ours, &request));
  }
  void Wait() override { Check(offramp_wait(request, OFFRAMP_FOREVER, nullptr)); }
  double Max(double value) override { return Across(OFFRAMP_MAX, value); }
  double Sum(double value) override { return Across(OFFRAMP_SUM, value); }

  double AgentCpuSeconds() override {
    timespec used;
    clock_gettime(agent_clock, &used);
    return used.tv_sec + used.tv_nsec / 1e9;
  }

  double Across(offramp_op op, double value) {
    offramp_call call{};
    call.collective = OFFRAMP_ALLREDUCE;
    call.type = OFFRAMP_F64;
    call.op = op;
    call.buffer = &value;
    call.count = 1;
    Check(offramp_start(group, &call, &request));
    Wait();
    return value;
  }

  const clockid_t agent_clock = CpuClockOfAgent();
  offramp_client* client;
  offramp_group* group;
  offramp_request* request;
};

}  // namespace

std::unique_ptr<Library> Open() { return std::make_unique<Offramp>(); }
