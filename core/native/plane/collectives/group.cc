#include "group.h"

#include <cstring>

namespace offramp::plane {
namespace {

// As in common/limits.ts.
constexpr uint64_t kSmallBufferBytes = 32 * 1024, kMaxTimeoutMs = INT32_MAX;
// No call finishes anywhere until it has started here, so a peer leads by its pending and refused calls at most.
constexpr uint64_t kMaxLead = 8 * 1024;
// Twice what a signature with every rank's count and all eager parts come to. Only a diagnosis carries more.
constexpr size_t kMaxRoundBytes = 160 * 1024;
// A group with too many plans drops them, and they are compiled again as they come. It may keep more than its own
// bytes while all groups together stay within theirs, since one plan of thousands of ranks is larger than that.
constexpr size_t kMaxPlans = 1024, kOwnPlanBytes = 1 << 20, kAllPlanBytes = 64 << 20;

void Insist(bool holds, const char* what) {
  if (!holds) throw ProtocolError(std::string("a frame held ") + what);
}

Buffer BufferOf(const Submit::Operand& operand, const std::shared_ptr<Link>& home) {
  if (operand.remote) return {{}, home, *operand.remote, operand.length};
  Insist(operand.length <= kSmallBufferBytes, "too large a buffer");
  return Buffer::Holding(operand.data.empty() ? std::string(operand.length, 0) : std::string(operand.data));
}

bool IsBalanced(const std::vector<std::string>& balances) {
  uint32_t sums[2] = {}, words[2];
  for (const std::string& balance : balances) {
    Insist(balance.size() == sizeof words, "a bad balance");
    std::memcpy(words, balance.data(), sizeof words);
    sums[0] += words[0];
    sums[1] += words[1];
  }
  return sums[0] == 0 && sums[1] == 0;
}

}  // namespace

Group::Group(Context context, GroupTerms given)
    : terms(std::move(given)),
      context_(context),
      queue_(context.host.NewQueue()),
      homes_(terms.ranks.size()),
      started_(terms.ranks.size()),
      deadline_(context.loop, [this] { CheckDeadlines(); }) {}

Group::~Group() {
  DropPlans();
  Tell([](Events& events, uint64_t handle) { events.GroupClosed(handle); });
}

void Group::Tell(std::function<void(Events&, uint64_t)> event) {
  context_.loop.Defer(
      [&events = context_.events, handle = terms.handle, event = std::move(event)] { event(events, handle); });
}

template <typename Work>
void Group::Guard(Work work) {
  try {
    work();
  } catch (const std::exception& error) {
    const Fault fault{{Failure::kFault, error.what()}, -1, {}};
    Tell([fault](Events& events, uint64_t handle) { events.GroupFailed(handle, fault); });
    CutOff(0);
  }
}

// The number of this engine's ranks, if it is none of them.
size_t Group::IndexOf(uint64_t rank) const {
  const auto found = std::lower_bound(terms.ranks.begin(), terms.ranks.end(), rank);
  return found != terms.ranks.end() && *found == rank ? found - terms.ranks.begin() : terms.ranks.size();
}

void Group::Attach(uint32_t rank, std::shared_ptr<Link> home) { homes_.at(IndexOf(rank)) = std::move(home); }

void Group::Admit(uint32_t rank) { early_[IndexOf(rank)]; }

Group::Call& Group::CallAt(uint64_t sequence) {
  return calls_.try_emplace(sequence, sequence, terms.engines.size()).first->second;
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
  if (index == homes_.size() || !homes_[index] || homes_[index]->id != link) return false;
  Take(index, homes_[index], submit);
  return true;
}

void Group::OnDirectSubmit(const std::shared_ptr<Link>& lane, const Submit& submit) {
  const size_t index = IndexOf(submit.rank);
  Insist(index < homes_.size(), "another engine's rank");
  Take(index, lane, submit);
}

void Group::TakeTurn(size_t index, uint64_t sequence) {
  uint64_t& started = started_[index];
  const auto early = early_.find(index);
  if (sequence != started) {
    Insist(early != early_.end() && sequence - started < kMaxLead && early->second.insert(sequence).second,
           "a call out of turn");
    return;
  }
  for (started++; early != early_.end() && early->second.erase(started) > 0;) started++;
}

void Group::Take(size_t index, const std::shared_ptr<Link>& from, const Submit& submit) {
  const Ticket ticket{terms.ranks[index], submit.ticket, from->id};
  bool taken = false;
  Guard([&] {
    TakeTurn(index, submit.sequence);
    if (submit.sequence >= cutoff_) return;
    // This engine's ranks and its peers may each lead by that many.
    Insist(calls_.size() < 2 * kMaxLead, "too many calls");
    Insist(submit.timeout_ms <= kMaxTimeoutMs, "too long a timeout");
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
    OpenCalls();
  });
  if (!taken) {
    Tell([ticket, sequence = submit.sequence](Events& events, uint64_t handle) {
      events.CallStopped(handle, sequence, {ticket});
    });
  }
}

bool Group::OnRound(const std::string& peer, const Round& round) {
  const size_t engines = terms.engines.size();
  const bool has_step = round.step < 32 && (size_t{1} << round.step) < engines;
  if (!has_step || terms.engines[(terms.self + (size_t{1} << round.step)) % engines] != peer) return false;
  Guard([&] {
    if (round.sequence >= cutoff_) return;
    Insist(round.sequence < started_[0] + kMaxLead, "a call too far ahead");
    Insist(round.sequence >= opened_ || calls_.count(round.sequence) > 0, "a call that is over");
    size_t bytes = round.signature.size();
    for (std::string_view part : round.parts) bytes += part.size();
    Insist(round.parts.size() <= size_t{1} << round.step, "too many parts");
    Insist(round.diagnosis || bytes <= kMaxRoundBytes, "too large a round");
    Insist(!round.diagnosis || round.sequence < opened_, "a diagnosis of no call");
    Call& call = CallAt(round.sequence);
    (round.diagnosis ? call.diagnosis : call.agreement).Receive(round);
    Advance(call);
  });
  return true;
}

void Group::Load(uint64_t sequence, std::shared_ptr<const Plan> plan) {
  const auto found = calls_.find(sequence);
  if (found == calls_.end() || sequence != opened_) return;
  std::string shape = ShapeOf(found->second);
  const size_t bytes = shape.size() + sizeof(Plan) + (plan->program ? plan->program->bytes : 0);
  const bool too_large = plan_bytes_ + bytes > kOwnPlanBytes && context_.plan_bytes + bytes > kAllPlanBytes;
  if (too_large || plans_.size() == kMaxPlans) DropPlans();
  plan_bytes_ += bytes;
  context_.plan_bytes += bytes;
  plans_[std::move(shape)] = std::move(plan);
  Guard([this] { OpenCalls(); });
}

void Group::DropPlans() {
  plans_.clear();
  context_.plan_bytes -= std::exchange(plan_bytes_, 0);
}

void Group::OpenCalls() {
  while (opened_ < cutoff_) {
    const auto found = calls_.find(opened_);
    if (found == calls_.end() || found->second.ranks.size() < terms.ranks.size() || !Open(found->second)) return;
    opened_++;
    Advance(found->second);
  }
}

// False while it waits for its plan.
bool Group::Open(Call& call) {
  Agreement::Terms own{call.ranks.begin()->second.signature, false, false, {{}}};
  for (const auto& [index, rank] : call.ranks) own.mismatched |= rank.refused || rank.signature != own.signature;
  if (!own.mismatched) {
    const auto cached = plans_.find(ShapeOf(call));
    if (cached == plans_.end()) {
      if (std::exchange(call.compiling, true)) return false;
      std::vector<RankArguments> all_args;
      for (const auto& [index, rank] : call.ranks) all_args.push_back(rank.args);
      Tell([all_args, sequence = call.sequence](Events& events, uint64_t handle) {
        events.ProgramNeeded(handle, sequence, all_args);
      });
      return false;
    }
    call.plan = cached->second;
    own.parts[0] = call.plan->balance;
  }
  if (const Program* program = call.plan ? call.plan->program.get() : nullptr) {
    std::vector<uint64_t> lengths;
    for (const auto& [index, rank] : call.ranks) {
      call.buffers.insert(call.buffers.end(), {rank.input, rank.output});
      lengths.insert(lengths.end(), {rank.input.length, rank.output.length});
    }
    program->CheckBuffers(lengths);
    if (program->eager) {
      own.parts[0] += context_.eager.Run(*program, 0, call.buffers, {}, terms.self);
    } else {
      own.unreserved = !TryReserve(call);
    }
  }
  call.agreement.Open(std::move(own));
  return true;
}

// Never waits, since the call may yet wait long for other engines' ranks.
bool Group::TryReserve(Call& call) {
  for (uint32_t stripe : call.plan->program->stripes) {
    std::shared_ptr<void>& reserve = call.reserves.emplace_back(reserves_[stripe].lock());
    if (reserve) continue;
    if (!context_.budget.TryTake(terms.reserve_bytes)) return false;
    reserve.reset(&context_.budget, [bytes = terms.reserve_bytes](Budget* budget) { budget->Give(bytes); });
    reserves_[stripe] = reserve;
  }
  return true;
}

void Group::Advance(Call& call) {
  const auto send = [&](bool diagnosis) {
    return [this, &call, diagnosis](size_t distance, Round& round) {
      const size_t engines = terms.engines.size();
      round.sequence = call.sequence;
      round.diagnosis = diagnosis;
      context_.host.SendToPeer(terms.engines[(terms.self + engines - distance) % engines], round.Write(terms.id));
    };
  };
  if (call.agreement.Advance(send(false))) {
    const Agreement::Terms& agreed = call.agreement.terms();
    if (!agreed.mismatched && (call.plan->balance.empty() || IsBalanced(agreed.parts))) return OnAgreed(call);
    // Only now do the engines exchange what each rank passed.
    std::string all_args;
    for (const auto& [index, rank] : call.ranks) AppendArguments(all_args, rank.args.encoded);
    call.reserves.clear();
    call.diagnosis.Open({{}, false, false, {std::move(all_args)}});
  }
  if (!call.diagnosis.Advance(send(true))) return;
  std::string all_args;
  for (const std::string& part : call.diagnosis.terms().parts) all_args += part;
  Tell([sequence = call.sequence, tickets = TicketsOf(call), all_args = std::move(all_args)](
           Events& events, uint64_t handle) { events.CallMismatched(handle, sequence, tickets, all_args); });
  Forget(call);
}

void Group::OnAgreed(Call& call) {
  const Program* program = call.plan->program.get();
  if (!program || program->eager) {
    if (program) context_.eager.Run(*program, 1, call.buffers, call.agreement.terms().parts, terms.self);
    return Complete(call);
  }
  if (!call.agreement.terms().unreserved) return Start(call, queue_, [reserves = std::move(call.reserves)] {});
  call.reserves.clear();
  Tell([sequence = call.sequence, bytes = program->stripes.size() * terms.reserve_bytes](
           Events& events, uint64_t handle) { events.ReserveNeeded(handle, sequence, bytes); });
}

bool Group::Proceed(uint64_t sequence) {
  const auto found = calls_.find(sequence);
  if (found == calls_.end() || found->second.task) return false;
  bool started = false;
  Guard([&] {
    // It has a queue of its own, as engines come to it at different times.
    Start(found->second, context_.host.NewQueue(), [this, sequence] {
      Tell([sequence](Events& events, uint64_t handle) { events.ReserveReleased(handle, sequence); });
    });
    started = true;
  });
  return started;
}

void Group::Start(Call& call, uint64_t queue, std::function<void()> released) {
  const auto task = std::make_shared<Task>(Task{call.plan->program, std::move(call.buffers), terms.handle, terms.key,
                                                2 * call.sequence, queue, terms.window});
  const auto failed = [this, sequence = call.sequence](const Fault& fault) {
    if (std::exchange(calls_.at(sequence).stopped, true)) return;
    Tell([fault](Events& events, uint64_t handle) { events.GroupFailed(handle, fault); });
  };
  const auto fenced = [self = shared_from_this(), sequence = call.sequence] { self->OnFenced(sequence); };
  context_.host.Start(task, {failed, fenced, std::move(released)});
  call.task = task.get();
}

void Group::OnFenced(uint64_t sequence) {
  Call& call = calls_.at(sequence);
  call.fenced = true;
  // One that has failed waits to be cut off, when its error is known.
  if (!call.stopped) return Complete(call);
  if (sequence >= cutoff_) Abandon(call);
}

void Group::Complete(Call& call) {
  for (const auto& [index, rank] : call.ranks) {
    const std::string_view output = call.plan->program ? rank.output.view() : std::string_view();
    context_.host.Send(rank.ticket.link,
                       WriteComplete(terms.id, rank.ticket.rank, rank.ticket.ticket, output, call.plan->outcome));
  }
  Forget(call);
}

void Group::CutOff(uint64_t from) {
  cutoff_ = std::min(cutoff_, from);
  for (auto next = calls_.lower_bound(cutoff_); next != calls_.end();) {
    Call& call = (next++)->second;
    if (!call.task || call.fenced) {
      Abandon(call);
    } else if (!std::exchange(call.stopped, true)) {
      context_.host.Stop(call.task);
    }
  }
}

void Group::Abandon(Call& call) {
  if (!call.ranks.empty()) {
    Tell([sequence = call.sequence, tickets = TicketsOf(call)](Events& events, uint64_t handle) {
      events.CallStopped(handle, sequence, tickets);
    });
  }
  Forget(call);
}

void Group::Forget(Call& call) {
  calls_.erase(uint64_t{call.sequence});
  if (std::none_of(homes_.begin(), homes_.end(), [](const auto& home) { return home != nullptr; })) {
    Tell([](Events& events, uint64_t handle) { events.GroupIdle(handle); });
  }
}

std::vector<Group::Pending> Group::pending() const {
  std::vector<Pending> pending;
  for (const auto& [sequence, call] : calls_) {
    if (call.ranks.empty() || sequence >= cutoff_) continue;
    const Agreement& round = call.agreement.underway() ? call.agreement : call.diagnosis;
    const int awaited = round.underway() ? (terms.self + round.distance()) % terms.engines.size() : -1;
    pending.push_back({sequence, awaited, call.task != nullptr});
  }
  return pending;
}

// The timer is set for the oldest deadline and left there, so a call that ends in time costs it nothing.
void Group::CheckDeadlines() {
  const int64_t now = NowMs();
  int64_t next = INT64_MAX;
  for (auto& [sequence, call] : calls_) {
    for (auto& [index, rank] : call.ranks) {
      if (rank.deadline < now) {
        rank.deadline = INT64_MAX;
        Tell([sequence = sequence, number = rank.ticket.rank, ms = rank.timeout_ms](Events& events, uint64_t handle) {
          events.CallOverdue(handle, sequence, number, ms);
        });
      }
      next = std::min(next, rank.deadline);
    }
  }
  if (next != INT64_MAX) deadline_.Start(next - now);
}

}  // namespace offramp::plane
