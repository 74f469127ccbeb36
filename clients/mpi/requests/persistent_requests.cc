#include "persistent_requests.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <optional>
#include <unordered_map>
#include <utility>

#include "../choice/choice.h"
#include "../choice/deferred_free.h"
#include "../choice/metered_waits.h"
#include "../report.h"
#include "requests.h"

namespace shim {
namespace {

class PersistentRequest {
 public:
  PersistentRequest(const SizedInvocation& site, const CallVariants& variants, bool is_measured)
      : comm_(site.comm),
        bytes_(site.bytes),
        parent_(site.communicator.shared_from_this()),
        own_(parent_->make_child(comm_)),
        collective_(variants.for_dpu(own_->rank, own_->size)) {
    collective_.kind = site.kind;
    refusal_ = refusal_of(collective_, site.in_place);
    if (!refusal_ && !is_measured && bytes_ < settings.min_bytes) refusal_ = kSmall;
    if (collective_.input) collective_.input->keep_types();
    if (collective_.output) collective_.output->keep_types();
    if (is_measured) choice_ = std::make_shared<Choice>(comm_, Voting::kPersistent, is_uneven(site.kind) ? 0 : bytes_);
    // Small uneven calls are not worth forming a group.
    if (!is_measured && is_uneven(site.kind)) early_starts_ = kEarlyUnevenCalls;
    parent_->hold();
  }

  int start(MPI_Request* request) {
    if (early_starts_ > 0) return early_starts_--, pass_through(kEarly), real.Start(request);
    if (!choice_) return run(request, true, refusal_);
    const Target target = choice_->next_target();
    const bool is_large = !is_small(bytes_);
    const int64_t began = is_large ? read_clock() : 0;
    const auto refusal = choice_->refusal_of(target, bytes_);
    if (const int code = run(request, target.on_dpu, refusal ? refusal : refusal_)) return code;
    if (is_large) watch(*request, choice_->meter, began, bytes_, target.on_dpu);
    choice_->count_call();
    return MPI_SUCCESS;
  }

  void close() {
    const auto free = [choice = choice_, parent = parent_, comm = comm_] {
      if (choice) choice->free_vote();
      return parent->release(comm);
    };
    free_after_votes([choice = choice_] { return !choice || choice->test_votes(); }, free);
  }

 private:
  int run(MPI_Request* request, bool takes_number, std::optional<Reason> refusal) {
    if (!refusal) refusal = refusal_of(*own_->group, collective_.kind, true);
    if (refusal) {
      pass_through(*refusal);
      const int code = real.Start(request);
      if (code == MPI_SUCCESS && takes_number) refuse(*own_, collective_.kind, nullptr);
      return code;
    }
    const auto offload = std::make_shared<Offload>(comm_, *own_, collective_.kind, nullptr);
    offload->prepare_fallback(*request);
    offload->offer(collective_);
    track(offload, *request);
    return MPI_SUCCESS;
  }

  const MPI_Comm comm_;
  const int64_t bytes_;
  const std::shared_ptr<Communicator> parent_, own_;
  Collective collective_;
  // Why this rank refuses every start, if it does.
  std::optional<Reason> refusal_;
  // Null if a setting forces offloading.
  std::shared_ptr<Choice> choice_;
  int early_starts_ = 0;
};

struct PersistentRequests {
  std::mutex mutex;
  std::unordered_map<MPI_Request, PersistentRequest> by_handle;
};
std::atomic<size_t> adopted_count;

PersistentRequest* find_adopted(MPI_Request handle) {
  auto& all = singleton<PersistentRequests>();
  std::lock_guard lock(all.mutex);
  const auto found = all.by_handle.find(handle);
  return found == all.by_handle.end() ? nullptr : &found->second;
}

int start_request(MPI_Request* request) {
  PersistentRequest* const adopted = adopted_count > 0 && request ? find_adopted(*request) : nullptr;
  return adopted ? adopted->start(request) : real.Start(request);
}

int start_requests(int count, MPI_Request* requests) {
  if (adopted_count == 0 || count <= 0 || !requests || std::none_of(requests, requests + count, find_adopted)) {
    return real.Startall(count, requests);
  }
  for (int i = 0; i < count; i++) {
    if (const int code = start_request(&requests[i])) return code;
  }
  return MPI_SUCCESS;
}

int free_request(MPI_Request* request) {
  if (request) unwatch(*request);
  if (adopted_count == 0 || !request) return real.Request_free(request);
  auto& all = singleton<PersistentRequests>();
  std::unique_lock lock(all.mutex);
  const auto adopted = all.by_handle.extract(*request);
  lock.unlock();
  if (!adopted) return real.Request_free(request);
  adopted_count--;
  // MPI forbids freeing an active request. Wait anyway, as the DPUs may still use its buffers.
  wait(request, MPI_STATUS_IGNORE);
  const int code = real.Request_free(request);
  adopted.mapped().close();
  return code;
}

}  // namespace

void adopt_request(const SizedInvocation& site, const CallVariants& variants, bool is_measured) {
  PersistentRequest adopted(site, variants, is_measured);
  auto& all = singleton<PersistentRequests>();
  std::lock_guard lock(all.mutex);
  adopted_count += all.by_handle.emplace(*site.request, std::move(adopted)).second;
}

void hook_persistent_requests(Mpi& hooks) {
  hooks.Start = start_request;
  hooks.Startall = start_requests;
  hooks.Request_free = free_request;
}

}  // namespace shim
