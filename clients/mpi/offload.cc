#include "offload.h"

#include <algorithm>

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
    : comm_(comm), kind_(collective.kind), communicator_(std::move(communicator)), refusal_(refusal) {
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
  if (!place(collective, call)) {
    const Outcome refusal{OFFRAMP_RESOURCE_EXHAUSTED, "there is no memory to pack a buffer", true, communicator_->rank};
    return submit_refusal(*communicator_, collective.kind, refusal);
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

// Points `call` at the program's own buffers, or at packed copies of those that are not contiguous. False if there is
// no memory for a copy.
bool Offload::place(Collective& collective, offramp_call& call) {
  auto& input = collective.input;
  auto& output = collective.output;
  const size_t input_bytes = input ? input->bytes() : 0, output_bytes = output ? output->bytes() : 0;
  bytes_ = std::max(input_bytes, output_bytes);
  // To the library a null `into` means in place, so each empty buffer needs an address of its own.
  static char no_input, no_output;
  char* from = !input ? nullptr : input_bytes == 0 ? &no_input : input->contiguous();
  char* to = !output ? nullptr : output_bytes == 0 ? &no_output : output->contiguous();

  bool in_place = false;
  if (from && to && input_bytes > 0 && output_bytes > 0 && from < to + output_bytes && to < from + input_bytes) {
    const size_t own_offset = collective.kind == Kind::kAllgather ? communicator_->rank * input_bytes : 0;
    in_place = collective.kind != Kind::kReduceScatter && from == to + own_offset;
    // MPI wants a reduce-scatter's result at the start of its input, which is still being read.
    if (!in_place) to = nullptr;
  }

  if (output && !to) {
    if (!(packed_output_ = take_scratch(output_bytes))) return false;
    to = packed_output_.get();
    output_ = std::move(output);
    output_->retain_type();
    copied_bytes_ += output_bytes;
  }
  if (input && !from) {
    if (!(packed_input_ = take_scratch(input_bytes))) return false;
    input->pack(from = packed_input_.get());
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
  return true;
}

bool Offload::complete() {
  if (!call_->done) return false;
  if (is_with_mpi()) {
    if (!rerun_->started) return false;
    int done = 1;
    if (rerun_->code == MPI_SUCCESS) rerun_->code = real.Test(&rerun_->request, &done, MPI_STATUS_IGNORE);
    if (rerun_->code == MPI_SUCCESS && !done) return false;
  }
  if (output_ && call_->outcome.code == OFFRAMP_OK) output_->unpack(packed_output_.get());
  // Here, as MPI may destroy this object where it does not allow calls.
  if (output_) output_->release_type();
  rerun_->start = nullptr;
  packed_input_.reset();
  packed_output_.reset();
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
  const Reason own = call_->outcome.code == OFFRAMP_INVALID_ARGUMENT ? kBuffer : kLimit;
  const Reason reason = refusal_.value_or(culprit < 0 ? kBackoff : culprit == communicator_->rank ? own : kOtherRank);
  pass(reason);
  static std::atomic<bool> warned;
  if (reason == own && !warned.exchange(true)) {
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
