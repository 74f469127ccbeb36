#include "lane.h"

namespace offramp::plane {
namespace {

// As MAX_CALLS_IN_FLIGHT in common/limits.ts, and RECENT_CALLS in core/groups/recorder.ts.
constexpr size_t kMaxCallsInFlight = 1024, kRecentCalls = 16;
// A lane that passes this limit drops all its shapes, and TypeScript checks them again on demand.
constexpr size_t kMaxShapeBytes = 1 << 20;
// ErrorCode, in proto/offramp/v1/common.proto.
constexpr uint64_t kPermissionDenied = 6;

Submit::Operand Within(const Submit::Operand& whole, Extent part) {
  if (part.offset > whole.length || part.length > whole.length - part.offset) {
    throw ProtocolError("a call whose buffers can be read in two ways");
  }
  if (part.length == 0) return {};
  if (whole.remote) return {Remote{whole.remote->key, whole.remote->offset + part.offset}, part.length, {}};
  return {{}, part.length, whole.data.empty() ? whole.data : whole.data.substr(part.offset, part.length)};
}

}  // namespace

Lane::~Lane() { context_.account->calls -= tickets_.size(); }

void Lane::Admit(uint64_t number, std::string group, uint32_t rank) {
  Dismiss(number);
  members_[number] = std::make_shared<Member>(Member{number, std::move(group), rank});
}

void Lane::Dismiss(uint64_t number) {
  // The number may come to mean another group.
  if (members_.erase(number) == 0) return;
  shapes_.clear();
  shape_bytes_ = 0;
}

std::shared_ptr<Lane::Member> Lane::MemberOf(uint64_t number) const {
  const auto found = members_.find(number);
  return found == members_.end() ? nullptr : found->second;
}

Group& Lane::GroupOf(const Member& member) const {
  if (Group* group = context_.owner.FindGroup(member.group)) return *group;
  throw ProtocolError("a call on a group that is closed");
}

void Lane::OnRequest(std::string_view bytes) {
  const Request request = Request::Read(bytes);
  if (tickets_.count(request.id) > 0) throw ProtocolError("the id of a pending request came again");
  if (request.kind == Request::kCall) return OnCall(request);
  if (request.kind == Request::kPing) return OnPing(request.id);
  context_.owner.Respond(context_.link->id, WriteAcknowledgement(request.id));
  const auto ticket = tickets_.find(request.cancelled);
  if (ticket != tickets_.end())
    context_.events.CallCancelled(context_.link->id, calls_.at(ticket->second).member->number);
}

void Lane::OnPing(uint64_t id) {
  if (std::exchange(*probing_, true)) throw ProtocolError("a ping before the last was answered");
  const uint32_t link = context_.link->id;
  context_.owner.Probe(link, [&owner = context_.owner, link, id, probing = probing_](const Failure& failure) {
    *probing = false;
    owner.Respond(
        link, failure ? WriteError(id, WriteFailure(kPermissionDenied, failure.message)) : WriteAcknowledgement(id));
  });
}

// Uses the cached shape for an ordinary call. TypeScript checks every other call, and writes the error if it refuses
// one.
std::shared_ptr<const Shape> Lane::ShapeOf(const Request& request) {
  const std::shared_ptr<Member> member = MemberOf(request.group);
  LaneState state{request.group, member != nullptr, request.sequence, 0, 0, 0, context_.account->calls};
  if (member) {
    // Splits go through the host's agent, and use up sequence numbers too.
    member->next = std::max(member->next, GroupOf(*member).StartedBy(member->rank));
    state.next = member->next;
    state.refusals = member->refusals;
    state.pending = member->pending.size() - member->refusals;
    const auto known = shapes_.find(request.shape);
    if (known != shapes_.end() && (known->second->point_to_point || request.sequence == member->next) &&
        state.pending < kMaxCallsInFlight && state.of_user < context_.max_calls) {
      return known->second;
    }
  }
  const auto shape = std::make_shared<const Shape>(context_.events.CheckCall(context_.link->id, state, request.shape));
  if (!shape->refusal.empty()) return shape;
  const size_t bytes = request.shape.size() + shape->args.size() + sizeof(Shape);
  if ((shape_bytes_ += bytes) > kMaxShapeBytes) {
    shapes_.clear();
    shape_bytes_ = bytes;
  }
  return shapes_[request.shape] = shape;
}

void Lane::OnCall(const Request& request) {
  const std::shared_ptr<const Shape> shape = ShapeOf(request);
  const std::shared_ptr<Member> member = MemberOf(request.group);
  const uint32_t link = context_.link->id;
  const bool refused = !shape->refusal.empty();
  if (refused) context_.owner.Respond(link, WriteError(request.id, shape->refusal));
  if (!member) return;

  Submit submit;
  submit.SetArguments(shape->args);
  submit.input = Within(request.buffer, shape->input);
  submit.output = Within(shape->has_into ? request.into : request.buffer, shape->output);
  submit.output.data = {};
  submit.in_place = shape->in_place;
  submit.timeout_ms = shape->timeout_ms;
  if (!shape->point_to_point) {
    // A few numbers may be skipped, because splits may still be on their way. A call that was refused for a bad number
    // takes the next free number.
    const bool follows = request.sequence - member->next <= kMaxCallsInFlight;
    submit.sequence = follows ? request.sequence : member->next;
    member->next = submit.sequence + 1;
  }
  const Record record{shape, submit.sequence, NowUs()};
  if (refused) AddToHistory(*member, record, shape->refusal);
  // A refused collective still takes a sequence number, so that it fails on every rank and the next call matches.
  if (refused && shape->point_to_point) return;
  Group& group = GroupOf(*member);

  submit.ticket = ++last_ticket_;
  member->pending.emplace(submit.ticket, record);
  calls_.emplace(submit.ticket, Call{member, refused ? 0 : request.id});
  if (refused) {
    member->refusals++;
  } else {
    tickets_.emplace(request.id, submit.ticket);
    context_.account->calls++;
  }
  if (shape->point_to_point) return context_.events.LinkFrame(link, submit.Write(member->group, shape->addressing));
  group.OnDirectSubmit(context_.link, submit);
}

void Lane::OnComplete(const Complete& complete) {
  const auto entry = calls_.extract(complete.ticket);
  if (!entry) return;
  const auto& [member, id] = entry.mapped();
  Record record = std::move(member->pending.extract(complete.ticket).mapped());
  if (id == 0) {
    member->refusals--;
    return;
  }
  tickets_.erase(id);
  context_.account->calls--;
  Extent output = record.shape->output;
  if (record.shape->receives) output.length = complete.length;
  context_.owner.Respond(context_.link->id,
                         complete.error.empty() ? WriteResult(id, complete, output) : WriteError(id, complete.error));
  AddToHistory(*member, std::move(record), complete.error);
}

void Lane::AddToHistory(Member& member, Record record, std::string_view error) {
  record.ended = NowUs();
  record.error = error;
  Total& total = context_.totals[{record.shape->collective, CodeOf(error)}];
  total.calls++;
  total.bytes += record.shape->bytes;
  total.us += record.ended - record.began;
  if (member.recent.size() == kRecentCalls) member.recent.pop_front();
  member.recent.push_back(std::move(record));
}

std::vector<Lane::Record> Lane::RecordsOf(uint64_t number, bool pending) const {
  const std::shared_ptr<Member> member = MemberOf(number);
  if (!member) return {};
  if (!pending) return {member->recent.begin(), member->recent.end()};
  std::vector<Record> records;
  for (const auto& [ticket, record] : member->pending) records.push_back(record);
  return records;
}

}  // namespace offramp::plane
