#include "offload.h"

#include "report.h"

namespace shim {

Offload::Offload(MPI_Comm comm, std::shared_ptr<Communicator> communicator, Collective collective)
    : comm_(comm), communicator_(std::move(communicator)), call_(communicator_->formation) {
  tally.offloaded++;
  const std::shared_ptr<Group> group = call_->made;
  // Then the failure to make the group is this call's too.
  if (!group) return;
  offramp_call call{};
  call.collective = collective.kind;
  call.type = collective.elements.type;
  call.op = collective.elements.op;
  call.root = collective.root;
  const Outcome refusal = place(collective, call);
  call_ = submit(group, [call, refusal, handle = group->handle, counts = std::move(collective.counts),
                         receive_counts = std::move(collective.receive_counts)](auto request) mutable {
    if (refusal.code != OFFRAMP_OK) {
      offramp_refuse(handle, call.collective, refusal.code, refusal.message.c_str());
      return refusal;
    }
    if (!counts.empty()) call.counts = counts.data();
    if (!receive_counts.empty()) call.receive_counts = receive_counts.data();
    return outcome_of(offramp_start(handle, &call, request));
  });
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
    const size_t own_offset = collective.kind == OFFRAMP_ALLGATHER ? communicator_->rank * input_bytes : 0;
    in_place = collective.kind != OFFRAMP_REDUCE_SCATTER && from == to + own_offset;
    // MPI wants a reduce-scatter's result at the start of its input, which is still being read.
    if (!in_place) to = nullptr;
  }

  Outcome refusal;
  size_t copied_bytes = 0;
  if (output && !to) {
    if (!(staged_output_ = take_staging(output_bytes, refusal))) return refusal;
    to = staged_output_.get();
    output_ = std::move(output);
    output_->retain_type();
    copied_bytes += output_bytes;
  }
  if (input && !from) {
    // A reduction can fold over its copy, which halves the memory that it goes through.
    in_place = to && (collective.kind == OFFRAMP_ALLREDUCE || collective.kind == OFFRAMP_REDUCE);
    if (!in_place && !(staged_input_ = take_staging(input_bytes, refusal))) return refusal;
    from = in_place ? to : staged_input_.get();
    input->pack(from);
    copied_bytes += input_bytes;
  }
  tally.copying += copied_bytes > 0;
  tally.copied_bytes += copied_bytes;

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

void Offload::deliver() {
  if (output_ && !has_failed()) output_->unpack(staged_output_.get());
  if (output_) output_->release_type();
  staged_input_.reset();
  staged_output_.reset();
}

int Offload::raise() const { return raise_error(communicator_->freed ? MPI_COMM_WORLD : comm_, call_->outcome); }

}  // namespace shim
