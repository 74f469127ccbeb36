// Sets the calling thread's time slice, so that it runs sooner after it wakes.
#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "system.h"

namespace offramp {
namespace {

// struct sched_attr, which glibc declares only from 2.41.
struct Attributes {
  uint32_t size = sizeof(Attributes), policy = SCHED_OTHER;
  uint64_t flags = 0;
  int32_t nice = 0;
  uint32_t priority = 0;
  uint64_t runtime_ns = 0, deadline_ns = 0, period_ns = 0;
};

void SetTimeSlice(const Napi::CallbackInfo& info) {
  if (sched_getscheduler(0) != SCHED_OTHER) return;
  Attributes attributes;
  attributes.nice = getpriority(PRIO_PROCESS, 0);
  attributes.runtime_ns = 1000 * ToSize(info[0]);
  syscall(SYS_sched_setattr, 0, &attributes, 0);
}

}  // namespace

void ExportScheduling(Napi::Env env, Napi::Object exports) {
  exports["setTimeSlice"] = Napi::Function::New<SetTimeSlice>(env);
}

}  // namespace offramp
