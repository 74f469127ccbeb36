#include "group.h"

#include <cstring>

namespace offramp::plane {
namespace {

// As in common/limits.ts.
constexpr uint64_t kSmallBufferBytes = 32 * 1024, kMaxTimeoutMs = INT32_MAX;
// A call cannot finish anywhere before it has started here. So a peer is ahead by at most its pending and refused
// calls.
constexpr uint64_t kMaxLead = 8 * 1024;
// Twice the size of a signature with every rank's count plus all eager parts. Only a diagnosis carries more.
constexpr size_t kMaxRoundBytes = 160 * 1024;
// A group that passes these limits drops all its programs, and TypeScript compiles them again on demand. One program
// for thousands of ranks is larger than kOwnProgramBytes, so a group may pass that limit while all groups together stay
// within kAllProgramBytes.
constexpr size_t kMaxPrograms = 1024, kOwnProgramBytes = 1 << 20, kAllProgramBytes = 64 << 20;

void CheckFrame(bool holds, const char* what) {
  if (!holds) throw ProtocolError(std::string("a frame held ") + what);
}

Buffer BufferOf(const Submit::Operand& operand, const std::shared_ptr<Link>& link) {
  if (operand.remote) return {{}, link, *operand.remote, operand.length};
  CheckFrame(operand.length <= kSmallBufferBytes, "too large a buffer");
  return Buffer::FromBytes(operand.data.empty() ? std::string(operand.length, 0) : std::string(operand.data));
}

bool IsBalanced(const std::vector<std::string>& balances) {
  uint32_t sums[2] = {}, words[2];
  for (const std::string& balance : balances) {
    CheckFrame(balance.size() == sizeof words, "a bad balance");
    std::memcpy(words, balance.data(), sizeof words);
    sums[0] += words[0];
    sums[1] += words[1];
  }
  return sums[0] == 0 && sums[1] == 0;
}

}  // namespace

Group::Group(Context context, GroupConfig given)
    : config(std::move(given)),
      context_(context),
      queue_(context.owner.NewQueue()),
      rank_links_(config.ranks.size()),
      started_(config.ranks.size()),
      deadline_(context.loop, [this] { CheckDeadlines(); }) {}

Group::~Group() {
  DropPrograms();
  Notify([](Events& events, uint64_t handle) { events.GroupClosed(handle); });
}

void Group::Notify(std::function<void(Events&, uint64_t)> event) {
  context_.loop.Defer(
      [&events = context_.events, handle = config.handle, event = std::move(event)] { event(events, handle); });
}

template <typename Work>
void Group::Guard(Work work) {
  try {
    work();
  } catch (const std::exception& error) {
    const Fault fault{{Failure::kFault, error.what()}, -1, {}};
    Notify([fault](Events& events, uint64_t handle) { events.GroupFailed(handle, fault); });
    CutOff(0);
  }
}

// Returns the rank's local index, or the number of local ranks if the rank is not local.
size_t Group::IndexOf(uint64_t rank) const {
  const auto found = std::lower_bound(config.ranks.begin(), config.ranks.end(), rank);
  return found != config.ranks.end() && *found == rank ? found - config.ranks.begin() : config.ranks.size();
}

void Group::Attach(uint32_t rank, std::shared_ptr<Link> link) { rank_links_.at(IndexOf(rank)) = std::move(link); }

void Group::Admit(uint32_t rank) { early_[IndexOf(rank)]; }

Group::Call& Group::CallAt(uint64_t sequence) {
  return calls_.try_emplace(sequence, sequence, config.engines.size()).first->second;
}

std::string Group::ShapeOf(const Call& call) {
  std::string shape;
  for (const auto& [index, rank] : call.ranks) {
    AppendArguments(shape, rank.args.encoded);
    shape.push_back(rank.args.in_place);
  }
  return shape;
}

std::vector<Ticket> Group::TicketsOf(const Call& call) {
  std::vector<Ticket> tickets;
  for (const auto& [index, rank] : call.ranks) tickets.push_back(rank.ticket);
  return tickets;
}

bool Group::OnSubmit(uint32_t link, const Submit& submit) {
  const size_t index = IndexOf(submit.rank);
  if (index == rank_links_.size() || !rank_links_[index] || rank_links_[index]->id != link) return false;
  AddRankCall(index, rank_links_[index], submit);
  return true;
}

void Group::OnDirectSubmit(const std::shared_ptr<Link>& lane, const Submit& submit) {
  const size_t index = IndexOf(submit.rank);
  CheckFrame(index < rank_links_.size(), "another engine's rank");
  AddRankCall(index, lane, submit);
}

void Group::TakeSequenceNumber(size_t index, uint64_t sequence) {
  uint64_t& started = started_[index];
  const auto early = early_.find(index);
  if (sequence != started) {
    CheckFrame(early != early_.end() && sequence - started < kMaxLead && early->second.insert(sequence).second,
               "a call out of sequence");
    return;
  }
  for (started++; early != early_.end() && early->second.erase(started) > 0;) started++;
}

void Group::AddRankCall(size_t index, const std::shared_ptr<Link>& from, const Submit& submit) {
  const Ticket ticket{config.ranks[index], submit.ticket, from->id};
  bool taken = false;
  Guard([&] {
    TakeSequenceNumber(index, submit.sequence);
    if (submit.sequence >= cutoff_) return;
    // The local ranks and the peers may each be kMaxLead calls ahead.
    CheckFrame(calls_.size() < 2 * kMaxLead, "too many calls");
    CheckFrame(submit.timeout_ms <= kMaxTimeoutMs, "too long a timeout");
    const int64_t deadline = NowMs() + submit.timeout_ms;
    RankCall call{ticket,
                  {std::string(submit.args), submit.in_place},
                  std::string(submit.signature),
                  submit.refused,
                  BufferOf(submit.input, from),
                  BufferOf(submit.output, from),
                  submit.timeout_ms,
                  deadline};
    taken = CallAt(submit.sequence).ranks.emplace(index, std::move(call)).second;
    if (!deadline_.running() || deadline + 1 < deadline_.due()) deadline_.Start(submit.timeout_ms);
    BeginReadyCalls();
  });
  if (!taken) {
    Notify([ticket, sequence = submit.sequence](Events& events, uint64_t handle) {
      events.CallStopped(handle, sequence, {ticket});
    });
  }
}

bool Group::OnRound(const std::string& peer, const Round& round) {
  const size_t engines = config.engines.size();
  const bool has_step = round.step < 32 && (size_t{1} << round.step) < engines;
  if (!has_step || config.engines[(config.self + (size_t{1} << round.step)) % engines] != peer) return false;
  Guard([&] {
    if (round.sequence >= cutoff_) return;
    CheckFrame(round.sequence < started_[0] + kMaxLead, "a call too far ahead");
    CheckFrame(round.sequence >= next_to_begin_ || calls_.count(round.sequence) > 0, "a call that is over");
    size_t bytes = round.signature.size();
    for (std::string_view part : round.parts) bytes += part.size();
    CheckFrame(round.parts.size() <= size_t{1} << round.step, "too many parts");
    CheckFrame(round.diagnosis || bytes <= kMaxRoundBytes, "too large a round");
    CheckFrame(!round.diagnosis || round.sequence < next_to_begin_, "a diagnosis of no call");
    Call& call = CallAt(round.sequence);
    (round.diagnosis ? call.diagnosis : call.agreement).Receive(round);
    AdvanceAgreement(call);
  });
  return true;
}

void Group::Load(uint64_t sequence, std::shared_ptr<const CompiledCall> compiled) {
  const auto found = calls_.find(sequence);
  if (found == calls_.end() || sequence != next_to_begin_) return;
  std::string shape = ShapeOf(found->second);
  const size_t bytes = shape.size() + sizeof(CompiledCall) + (compiled->program ? compiled->program->bytes : 0);
  const bool too_large = program_bytes_ + bytes > kOwnProgramBytes && context_.program_bytes + bytes > kAllProgramBytes;
  if (too_large || compiled_.size() == kMaxPrograms) DropPrograms();
  program_bytes_ += bytes;
  context_.program_bytes += bytes;
  compiled_[std::move(shape)] = std::move(compiled);
  Guard([this] { BeginReadyCalls(); });
}

void Group::DropPrograms() {
  compiled_.clear();
  context_.program_bytes -= std::exchange(program_bytes_, 0);
}

void Group::BeginReadyCalls() {
  while (next_to_begin_ < cutoff_) {
    const auto found = calls_.find(next_to_begin_);
    if (found == calls_.end() || found->second.ranks.size() < config.ranks.size() || !BeginAgreement(found->second))
      return;
    next_to_begin_++;
    AdvanceAgreement(found->second);
  }
}

// Returns false while the call waits for its program.
bool Group::BeginAgreement(Call& call) {
  Agreement::State own{call.ranks.begin()->second.signature, false, false, {{}}};
  for (const auto& [index, rank] : call.ranks) own.mismatched |= rank.refused || rank.signature != own.signature;
  if (!own.mismatched) {
    const auto cached = compiled_.find(ShapeOf(call));
    if (cached == compiled_.end()) {
      if (std::exchange(call.compiling, true)) return false;
      std::vector<RankArguments> all_args;
      for (const auto& [index, rank] : call.ranks) all_args.push_back(rank.args);
      Notify([all_args, sequence = call.sequence](Events& events, uint64_t handle) {
        events.ProgramNeeded(handle, sequence, all_args);
      });
      return false;
    }
    call.compiled = cached->second;
    own.parts[0] = call.compiled->balance;
  }
  if (const Program* program = call.compiled ? call.compiled->program.get() : nullptr) {
    std::vector<uint64_t> lengths;
    for (const auto& [index, rank] : call.ranks) {
      call.buffers.insert(call.buffers.end(), {rank.input, rank.output});
      lengths.insert(lengths.end(), {rank.input.length, rank.output.length});
    }
    program->CheckBuffers(lengths);
    if (program->eager) {
      own.parts[0] += context_.eager.Run(*program, 0, call.buffers, {}, config.self);
    } else {
      own.unreserved = !TryReserve(call);
    }
  }
  call.agreement.Begin(std::move(own));
  return true;
}

// Never waits for staging. The call may still wait a long time for other engines' ranks, and two engines that each gave
// their last slots to such a call would deadlock.
bool Group::TryReserve(Call& call) {
  for (uint32_t stripe : call.compiled->program->stripes) {
    std::shared_ptr<void>& reserve = call.reserves.emplace_back(reserves_[stripe].lock());
    if (reserve) continue;
    if (!context_.budget.TryTake(config.reserve_bytes)) return false;
    reserve.reset(&context_.budget, [bytes = config.reserve_bytes](Budget* budget) { budget->Give(bytes); });
    reserves_[stripe] = reserve;
  }
  return true;
}

void Group::AdvanceAgreement(Call& call) {
  const auto send = [&](bool diagnosis) {
    return [this, &call, diagnosis](size_t distance, Round& round) {
      const size_t engines = config.engines.size();
      round.sequence = call.sequence;
      round.diagnosis = diagnosis;
      context_.owner.SendToPeer(config.engines[(config.self + engines - distance) % engines], round.Write(config.id));
    };
  };
  if (call.agreement.Advance(send(false))) {
    const Agreement::State& agreed = call.agreement.state();
    if (!agreed.mismatched && (call.compiled->balance.empty() || IsBalanced(agreed.parts))) return OnAgreed(call);
    // The ranks disagree. A second round gathers every rank's arguments for the error message.
    std::string all_args;
    for (const auto& [index, rank] : call.ranks) AppendArguments(all_args, rank.args.encoded);
    call.reserves.clear();
    call.diagnosis.Begin({{}, false, false, {std::move(all_args)}});
  }
  if (!call.diagnosis.Advance(send(true))) return;
  std::string all_args;
  for (const std::string& part : call.diagnosis.state().parts) all_args += part;
  Notify([sequence = call.sequence, tickets = TicketsOf(call), all_args = std::move(all_args)](
             Events& events, uint64_t handle) { events.CallMismatched(handle, sequence, tickets, all_args); });
  Erase(call);
}

void Group::OnAgreed(Call& call) {
  const Program* program = call.compiled->program.get();
  if (!program || program->eager) {
    if (program) context_.eager.Run(*program, 1, call.buffers, call.agreement.state().parts, config.self);
    return Complete(call);
  }
  if (!call.agreement.state().unreserved) return Execute(call, queue_, [reserves = std::move(call.reserves)] {});
  call.reserves.clear();
  Notify([sequence = call.sequence, bytes = program->stripes.size() * config.reserve_bytes](
             Events& events, uint64_t handle) { events.ReserveNeeded(handle, sequence, bytes); });
}

bool Group::Proceed(uint64_t sequence) {
  const auto found = calls_.find(sequence);
  if (found == calls_.end() || found->second.task) return false;
  bool started = false;
  Guard([&] {
    // The call gets its own queue, because engines reach it at different times.
    Execute(found->second, context_.owner.NewQueue(), [this, sequence] {
      Notify([sequence](Events& events, uint64_t handle) { events.ReserveReleased(handle, sequence); });
    });
    started = true;
  });
  return started;
}

void Group::Execute(Call& call, uint64_t queue, std::function<void()> released) {
  const auto task = std::make_shared<Task>(Task{call.compiled->program, std::move(call.buffers), config.handle,
                                                config.key, 2 * call.sequence, queue, config.window});
  const auto failed = [this, sequence = call.sequence](const Fault& fault) {
    if (std::exchange(calls_.at(sequence).stopped, true)) return;
    Notify([fault](Events& events, uint64_t handle) { events.GroupFailed(handle, fault); });
  };
  const auto fenced = [self = shared_from_this(), sequence = call.sequence] { self->OnFenced(sequence); };
  context_.owner.Start(task, {failed, fenced, std::move(released)});
  call.task = task.get();
}

void Group::OnFenced(uint64_t sequence) {
  Call& call = calls_.at(sequence);
  call.fenced = true;
  // A failed call is reported only after CutOff, when the owner knows its error.
  if (!call.stopped) return Complete(call);
  if (sequence >= cutoff_) Abandon(call);
}

void Group::Complete(Call& call) {
  for (const auto& [index, rank] : call.ranks) {
    const std::string_view output = call.compiled->program ? rank.output.view() : std::string_view();
    context_.owner.Send(rank.ticket.link,
                        WriteComplete(config.id, rank.ticket.rank, rank.ticket.ticket, output, call.compiled->outcome));
  }
  Erase(call);
}

void Group::CutOff(uint64_t from) {
  cutoff_ = std::min(cutoff_, from);
  for (auto next = calls_.lower_bound(cutoff_); next != calls_.end();) {
    Call& call = (next++)->second;
    if (!call.task || call.fenced) {
      Abandon(call);
    } else if (!std::exchange(call.stopped, true)) {
      context_.owner.Stop(call.task);
    }
  }
}

void Group::Abandon(Call& call) {
  if (!call.ranks.empty()) {
    Notify([sequence = call.sequence, tickets = TicketsOf(call)](Events& events, uint64_t handle) {
      events.CallStopped(handle, sequence, tickets);
    });
  }
  Erase(call);
}

void Group::Erase(Call& call) {
  calls_.erase(uint64_t{call.sequence});
  if (std::none_of(rank_links_.begin(), rank_links_.end(), [](const auto& link) { return link != nullptr; })) {
    Notify([](Events& events, uint64_t handle) { events.GroupIdle(handle); });
  }
}

std::vector<Group::Pending> Group::pending() const {
  std::vector<Pending> pending;
  for (const auto& [sequence, call] : calls_) {
    if (call.ranks.empty() || sequence >= cutoff_) continue;
    const Agreement& round = call.agreement.underway() ? call.agreement : call.diagnosis;
    const int awaited = round.underway() ? (config.self + round.distance()) % config.engines.size() : -1;
    pending.push_back({sequence, awaited, call.task != nullptr});
  }
  return pending;
}

// The timer is set for the oldest deadline and never cancelled, so a call that ends in time causes no timer work.
void Group::CheckDeadlines() {
  const int64_t now = NowMs();
  int64_t next = INT64_MAX;
  for (auto& [sequence, call] : calls_) {
    for (auto& [index, rank] : call.ranks) {
      if (rank.deadline < now) {
        rank.deadline = INT64_MAX;
        Notify([sequence = sequence, number = rank.ticket.rank, ms = rank.timeout_ms](Events& events, uint64_t handle) {
          events.CallOverdue(handle, sequence, number, ms);
        });
      }
      next = std::min(next, rank.deadline);
    }
  }
  if (next != INT64_MAX) deadline_.Start(next - now);
}

}  // namespace offramp::plane
