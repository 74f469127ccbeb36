#include "offload.h"

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <utility>

#include "../fallback/fallback.h"
#include "../fallback/placeholder.h"
#include "../fallback/progress.h"

namespace shim {
namespace {

bool holds_for_both(const Collective& collective, bool (Buffer::*is)() const) {
  return (!collective.input || (*collective.input.*is)()) && (!collective.output || (*collective.output.*is)());
}

// Whether the input and the output start at the same address. MPI forbids that, but not every MPI checks.
bool is_aliased(const Collective& collective) {
  const char* const input = collective.input ? collective.input->first_byte() : nullptr;
  const char* const output = collective.output ? collective.output->first_byte() : nullptr;
  return input && output && (input == output || input == output + collective.own_offset);
}

std::shared_ptr<Call> submit_refusal(Communicator& communicator, Kind kind, Outcome refusal,
                                     std::shared_ptr<Decision> decision) {
  const auto start = [kind, refusal = std::move(refusal)](offramp_group* group, auto) {
    offramp_refuse(group, collective_of(kind), refusal.code, refusal.message.c_str());
    return refusal;
  };
  return submit(communicator.group, kind, start, std::move(decision));
}

}  // namespace

bool Collective::is_valid() const { return holds_for_both(*this, &Buffer::is_valid); }

std::optional<Reason> refusal_of(const Collective& collective, bool in_place) {
  if (!collective.is_valid() || (!in_place && is_aliased(collective))) return kInvalid;
  if (!holds_for_both(collective, &Buffer::is_host_memory)) return kDevice;
  return std::nullopt;
}

std::optional<Reason> refusal_of(Group& group, Kind kind, bool is_decided) {
  if (group.is_refused) return kNoGroup;
  if (is_decided && would_skip(group, kind)) return kBackoff;
  return std::nullopt;
}

void refuse(Communicator& communicator, Kind kind, std::shared_ptr<Decision> decision) {
  if (communicator.group->is_refused || (!decision && skip(*communicator.group, kind))) return;
  submit_refusal(communicator, kind, {OFFRAMP_RESOURCE_EXHAUSTED, "left to MPI", true, communicator.rank},
                 std::move(decision));
}

void Offload::Rerun::start(const Duplicate* duplicate) {
  code = duplicate ? call(duplicate->comm(), Form::kNonblocking, &request) : real.Start(&request);
  started = true;
}

Offload::Offload(MPI_Comm comm, Communicator& communicator, Kind kind, std::shared_ptr<Decision> decision)
    : comm_(comm), kind_(kind), communicator_(communicator.shared_from_this()), decision_(std::move(decision)) {}

int Offload::prepare_fallback(MpiCall in_mpi) {
  form_ = Form::kNonblocking;
  rerun_->call = std::move(in_mpi);
  return communicator_->duplicate ? MPI_SUCCESS : rerun_->call(comm_, Form::kPersistent, &rerun_->request);
}

void Offload::prepare_fallback(MPI_Request persistent) {
  form_ = Form::kPersistent;
  rerun_->request = persistent;
}

void Offload::offer(Collective collective) {
  communicator_->hold();
  call_ = submit_call(collective);
  if (form_ != Form::kBlocking) queue_fallback();
}

void Offload::leave_to_mpi(Reason refusal) {
  communicator_->hold();
  refusal_ = refusal;
  // A placeholder already has its place in MPI's order, so it can start now.
  communicator_->duplicate ? queue_fallback() : rerun_->start(nullptr);
}

void Offload::queue_fallback() {
  // The raw pointer is safe, as a refused call keeps its communicator and the duplicate alive until it has started.
  schedule_step(*communicator_->fallback, [duplicate = communicator_->duplicate.get(), call = call_, rerun = rerun_] {
    if (call && !call->done) return false;
    if (!call || call->outcome.is_for_mpi()) rerun->start(duplicate);
    return true;
  });
  Fallback::run_all_steps();
}

std::shared_ptr<Call> Offload::submit_call(Collective& collective) {
  offramp_call call{};
  call.collective = collective_of(collective.kind);
  call.type = collective.elements.type;
  call.op = collective.elements.op;
  call.root = collective.root;
  if (!place(collective, call)) {
    const Outcome refusal{OFFRAMP_RESOURCE_EXHAUSTED, "there is no memory to pack a buffer", true, communicator_->rank};
    return submit_refusal(*communicator_, collective.kind, refusal, decision_);
  }
  auto start = [call, counts = std::move(collective.counts), receive_counts = std::move(collective.receive_counts)](
                   offramp_group* group, auto request) mutable {
    if (!counts.empty()) call.counts = counts.data();
    if (!receive_counts.empty()) call.receive_counts = receive_counts.data();
    return outcome_of(offramp_start(group, &call, request));
  };
  return submit(communicator_->group, collective.kind, std::move(start), decision_);
}

// Points `call` at the program's own buffers, or at packed copies of those that are not contiguous. False if there is
// no memory for a copy.
bool Offload::place(Collective& collective, offramp_call& call) {
  auto& input = collective.input;
  auto& output = collective.output;
  const size_t input_bytes = input ? input->bytes() : 0, output_bytes = output ? output->bytes() : 0;
  bytes_ = collective.bytes();
  // The library takes a null `into` to mean in place, so each empty buffer needs an address of its own.
  static char no_input, no_output;
  char* from = !input ? nullptr : input_bytes == 0 ? &no_input : input->contiguous();
  char* to = !output ? nullptr : output_bytes == 0 ? &no_output : output->contiguous();

  bool in_place = false;
  if (from && to && input_bytes > 0 && output_bytes > 0 && from < to + output_bytes && to < from + input_bytes) {
    const offramp_collective as = call.collective;
    in_place = as != OFFRAMP_REDUCE_SCATTER && as != OFFRAMP_SCATTER && from == to + collective.own_offset &&
               (as != OFFRAMP_ALLTOALL || collective.counts == collective.receive_counts);
    // MPI wants a reduce-scatter's result at the start of its input, which is still being read.
    if (!in_place) to = nullptr;
  }

  if (output && !to) {
    if (!(packed_output_ = take_scratch(output_bytes))) return false;
    to = packed_output_.get();
    output_ = std::move(output);
    output_->keep_types();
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

bool Offload::has_ended() {
  if (!is_with_mpi()) return call_->done && !call_->outcome.is_for_mpi();
  if (form_ == Form::kBlocking) return true;
  if (!rerun_->started) return false;
  int done = 1;
  if (rerun_->code == MPI_SUCCESS) rerun_->code = real.Test(&rerun_->request, &done, MPI_STATUS_IGNORE);
  return done || rerun_->code != MPI_SUCCESS;
}

bool Offload::complete() {
  if (!has_ended()) return false;
  if (output_ && call_->outcome.code == OFFRAMP_OK) output_->unpack(packed_output_.get());
  // Reset here, because MPI may destroy this object in a callback where MPI calls are not allowed.
  output_.reset();
  if (form_ == Form::kNonblocking && !communicator_->duplicate && rerun_->request != MPI_REQUEST_NULL) {
    free_persistent(&rerun_->request);
  }
  rerun_->call = nullptr;
  packed_input_.reset();
  packed_output_.reset();
  count();
  if (!has_failed()) communicator_->release(comm_);
  return true;
}

void Offload::count() const {
  if (!is_with_mpi()) {
    counters.offloaded++;
    counters.copying += copied_bytes_ > 0;
    counters.copied_bytes += copied_bytes_;
    return;
  }
  const Group& group = *communicator_->group;
  if (static std::atomic<bool> warned; group.is_refused && communicator_->rank == 0 && !warned.exchange(true)) {
    if (!settings.quiet)
      fprintf(stderr, "offramp: a communicator runs on plain MPI: %s\n", group.failure.message.c_str());
  }
  if (refusal_ || group.is_refused) return void(pass_through(refusal_.value_or(kNoGroup)));
  if (decision_ && !decision_->takes_number()) return void(pass_through(kNoGain));
  if (call_->outcome.code == OFFRAMP_MISMATCH) return void(pass_through(kMismatch));
  const int failed_rank = call_->outcome.failed_rank;
  const Reason own = call_->outcome.code == OFFRAMP_INVALID_ARGUMENT ? kBuffer : kLimit;
  const Reason reason = failed_rank < 0 ? kBackoff : failed_rank == communicator_->rank ? own : kOtherRank;
  pass_through(reason);
  static std::atomic<bool> warned;
  if (reason == own && !settings.quiet && !warned.exchange(true)) {
    fprintf(stderr, "offramp: a call runs on plain MPI: %s\n", call_->outcome.message.c_str());
  }
}

int Offload::raise() const {
  // If MPI ran the call, it has already called the error handler.
  const int code = is_with_mpi() ? rerun_->code : raise_error(comm_, call_->outcome);
  communicator_->release(comm_);
  return code;
}

}  // namespace shim
