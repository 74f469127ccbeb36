#include "offload.h"

namespace shim {
namespace {

offramp_collective collective_of(Kind kind) {
  constexpr offramp_collective kCollectives[kKinds] = {OFFRAMP_ALLREDUCE,     OFFRAMP_REDUCE,   OFFRAMP_BROADCAST,
                                                       OFFRAMP_ALLGATHER,     OFFRAMP_ALLTOALL, OFFRAMP_ALLTOALL,
                                                       OFFRAMP_REDUCE_SCATTER};
  return kCollectives[static_cast<int>(kind)];
}

std::shared_ptr<Call> submit_refusal(Communicator& communicator, Kind kind, Outcome refusal) {
  const std::shared_ptr<Group>& group = communicator.group;
  const auto start = [kind, refusal = std::move(refusal), handle = group->handle](auto) {
    offramp_refuse(handle, collective_of(kind), refusal.code, refusal.message.c_str());
    return refusal;
  };
  return submit(group, kind, start);
}

}  // namespace

std::shared_ptr<Call> refuse(Communicator& communicator, Kind kind) {
  return submit_refusal(communicator, kind, {OFFRAMP_RESOURCE_EXHAUSTED, "left to MPI", true, communicator.rank});
}

Offload::Offload(MPI_Comm comm, std::shared_ptr<Communicator> communicator, Collective collective, MpiCall in_mpi,
                 std::optional<Reason> refusal)
    : comm_(comm), communicator_(std::move(communicator)), refusal_(refusal) {
  call_ = refusal ? refuse(*communicator_, collective.kind) : offer(collective);
  rerun_->start = std::move(in_mpi);
  Fallback* const fallback = communicator_->fallback.get();
  fallback->enqueue([fallback, call = call_, rerun = rerun_] {
    if (!call->done) return false;
    if (call->outcome.is_for_mpi()) rerun->code = rerun->start(fallback->comm(), &rerun->request);
    return rerun->started = true;
  });
  Fallback::take_all_steps();
}

std::shared_ptr<Call> Offload::offer(Collective& collective) {
  offramp_call call{};
  call.collective = collective_of(collective.kind);
  call.type = collective.elements.type;
  call.op = collective.elements.op;
  call.root = collective.root;
  if (Outcome failure = place(collective, call); failure.code != OFFRAMP_OK) {
    staged_output_.reset();
    failure.refused = true;
    failure.culprit = communicator_->rank;
    return submit_refusal(*communicator_, collective.kind, std::move(failure));
  }
  const std::shared_ptr<Group>& group = communicator_->group;
  auto start = [call, handle = group->handle, counts = std::move(collective.counts),
                receive_counts = std::move(collective.receive_counts)](auto request) mutable {
    if (!counts.empty()) call.counts = counts.data();
    if (!receive_counts.empty()) call.receive_counts = receive_counts.data();
    return outcome_of(offramp_start(handle, &call, request));
  };
  return submit(group, collective.kind, std::move(start));
}

// Points `call` at the program's own memory where it can, and else at staging.
Outcome Offload::place(Collective& collective, offramp_call& call) {
  auto& input = collective.input;
  auto& output = collective.output;
  const size_t input_bytes = input ? input->bytes() : 0, output_bytes = output ? output->bytes() : 0;
  char* from = input ? input->shared() : nullptr;
  char* to = output ? output->shared() : nullptr;

  bool in_place = false;
  if (from && to && from < to + output_bytes && to < from + input_bytes) {
    const size_t own_offset = collective.kind == Kind::kAllgather ? communicator_->rank * input_bytes : 0;
    in_place = collective.kind != Kind::kReduceScatter && from == to + own_offset;
    // MPI wants a reduce-scatter's result at the start of its input, which is still being read.
    if (!in_place) to = nullptr;
  }

  Outcome refusal;
  if (output && !to) {
    if (!(staged_output_ = take_staging(output_bytes, refusal))) return refusal;
    to = staged_output_.get();
    output_ = std::move(output);
    output_->retain_type();
    copied_bytes_ += output_bytes;
  }
  if (input && !from) {
    // A reduction can fold over its copy, which halves the memory that it goes through.
    in_place = to && (collective.kind == Kind::kAllreduce || collective.kind == Kind::kReduce);
    if (!in_place && !(staged_input_ = take_staging(input_bytes, refusal))) return refusal;
    from = in_place ? to : staged_input_.get();
    input->pack(from);
    copied_bytes_ += input_bytes;
  }

  const int width = collective.elements.bytes;
  if (in_place || !from) {
    call.buffer = to;
    call.count = output_bytes / width;
  } else {
    call.buffer = from;
    call.count = input_bytes / width;
    call.into = to;
    call.into_count = output_bytes / width;
  }
  return {};
}

bool Offload::complete() {
  if (!call_->done) return false;
  if (is_with_mpi()) {
    if (!rerun_->started) return false;
    int done = 1;
    if (rerun_->code == MPI_SUCCESS) rerun_->code = real.Test(&rerun_->request, &done, MPI_STATUS_IGNORE);
    if (rerun_->code == MPI_SUCCESS && !done) return false;
  }
  if (output_ && call_->outcome.code == OFFRAMP_OK) output_->unpack(staged_output_.get());
  // Here, as MPI may destroy this object where it does not allow calls.
  if (output_) output_->release_type();
  rerun_->start = nullptr;
  staged_input_.reset();
  staged_output_.reset();
  count();
  return true;
}

void Offload::count() const {
  if (!is_with_mpi()) {
    tally.offloaded++;
    tally.copying += copied_bytes_ > 0;
    tally.copied_bytes += copied_bytes_;
    return;
  }
  const int culprit = call_->outcome.culprit;
  const Reason reason = refusal_.value_or(culprit < 0                      ? kBackoff
                                          : culprit == communicator_->rank ? kLimit
                                                                           : kOtherRank);
  pass(reason);
  static std::atomic<bool> warned;
  if (reason == kLimit && !warned.exchange(true)) {
    fprintf(stderr, "offramp: a call runs on plain MPI: %s\n", call_->outcome.message.c_str());
  }
}

int Offload::raise() const {
  // MPI has called the error handler itself.
  if (is_with_mpi()) return rerun_->code;
  // The fallback has the handler that a freed communicator had.
  return raise_error(communicator_->freed ? communicator_->fallback->comm() : comm_, call_->outcome);
}

}  // namespace shim
