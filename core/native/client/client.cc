// One embedded client, and the memory of its pending calls.
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "library.h"
#include "stores.h"

namespace offramp::client {
namespace {

using Info = const Napi::CallbackInfo&;

int64_t ToInteger(const Napi::Value& value) { return value.As<Napi::Number>().Int64Value(); }
offramp_code ToCode(const Napi::Value& value) { return static_cast<offramp_code>(ToInteger(value)); }
std::string ToText(const Napi::Value& value) { return value.As<Napi::String>(); }
ofr_segment* ToSegment(const Napi::Value& value) { return value.As<Napi::External<ofr_segment>>().Data(); }

std::vector<uint64_t> ToCounts(const Napi::Value& value, const offramp_group* group) {
  const auto array = value.As<Napi::Array>();
  std::vector<uint64_t> counts(array.Length());
  if (!counts.empty() && counts.size() != static_cast<size_t>(offramp_size(group))) {
    throw Napi::RangeError::New(value.Env(), "expected a count for each rank");
  }
  for (uint32_t rank = 0; rank < counts.size(); rank++) counts[rank] = ToInteger(array.Get(rank));
  return counts;
}

// One buffer of a call.
struct Operand {
  // An empty array may have no address, or that of the other buffer. Both would mean "in place".
  Operand(const Napi::Value& value, size_t width, char* if_empty) {
    if (value.IsUndefined()) return;
    auto array = value.As<Napi::Uint8Array>();
    store = StoreOf(array);
    count = array.ByteLength() / width;
    address = count > 0 ? static_cast<void*>(array.Data()) : if_empty;
  }
  void* address = nullptr;
  uint64_t count = 0;
  Store store;
};

class Client : public Napi::ObjectWrap<Client> {
 public:
  explicit Client(Info info) : ObjectWrap(info), env_(info.Env()), client_(ofr_embed(ToText(info[0]).c_str())) {
    if (!client_) Check(env_, ofr_last_code());
    napi_add_env_cleanup_hook(env_, AtThreadEnd, this);
  }

  ~Client() override {
    if (hooked_) napi_remove_env_cleanup_hook(env_, AtThreadEnd, this);
    Abandon();
    for (ofr_segment* staging : staged_) ofr_release_segment(client_, staging, true);
    ofr_free_embedded(client_);
  }

  Napi::Value Descriptor(Info) { return Napi::Number::New(env_, offramp_descriptor(client_)); }
  Napi::Value IdleMs(Info) { return Napi::Number::New(env_, ofr_idle_ms(client_)); }
  Napi::Value NextNumber(Info) { return Napi::Number::New(env_, ofr_next_number(client_)); }
  void End(Info info) { ofr_end_embedded(client_, ToCode(info[0]), ToText(info[1]).c_str()); }

  Napi::Value Progress(Info) {
    offramp_progress(client_);
    const offramp_code code = ofr_check_session(client_);
    return code ? LastFailure(env_, code) : Napi::Env(env_).Undefined();
  }

  Napi::Value Forward(Info info) {
    const int64_t id = ToInteger(info[0]);
    auto encoded = info[1].As<Napi::Uint8Array>();
    offramp_request* const request = ofr_forward(client_, encoded.Data(), encoded.ByteLength());
    if (request) Track(request, {id, false, {}, {}});
    return Napi::Boolean::New(env_, request != nullptr);
  }

  void Start(Info info) {
    static char placeholders[2];
    const int64_t id = ToInteger(info[0]);
    offramp_group* const group = GroupOf(info[1]);
    const auto fields = info[2].As<Napi::Object>();
    const auto counts = ToCounts(fields["counts"], group), receive_counts = ToCounts(fields["receiveCounts"], group);
    const std::string algorithm = ToText(fields["algorithm"]);
    const Napi::Value root = fields["root"], reproducible = fields["reproducible"];
    offramp_call call{};
    call.collective = static_cast<offramp_collective>(ToInteger(fields["collective"]));
    call.type = static_cast<offramp_type>(ToInteger(fields["type"]));
    call.op = static_cast<offramp_op>(ToInteger(fields["op"]));
    call.root = !root.IsUndefined() ? ToInteger(root) : call.collective == OFFRAMP_RECEIVE ? OFFRAMP_ANY_RANK : 0;
    call.counts = counts.empty() ? nullptr : counts.data();
    call.receive_counts = receive_counts.empty() ? nullptr : receive_counts.data();
    call.tag = ToInteger(fields["tag"]);
    call.reproducible = reproducible.IsUndefined() ? 0 : reproducible.ToBoolean() ? 1 : -1;
    call.timeout_ms = ToInteger(fields["timeoutMs"]);
    call.algorithm = algorithm.c_str();
    const size_t width = std::max<int64_t>(ToInteger(info[3]), 1);
    Operand buffer(info[4], width, placeholders), into(info[5], width, placeholders + 1);
    call.buffer = buffer.address;
    call.count = buffer.count;
    call.into = into.address;
    call.into_count = into.count;

    offramp_request* request;
    Check(env_, offramp_start(group, &call, &request));
    Track(request, {id, true, std::move(buffer.store), std::move(into.store)});
    // Make this hook the newest, so that it runs first when the thread ends. Another hook frees an addon's buffers even
    // while their stores are held.
    napi_remove_env_cleanup_hook(env_, AtThreadEnd, this);
    napi_add_env_cleanup_hook(env_, AtThreadEnd, this);
  }

  void Refuse(Info info) {
    offramp_refuse(GroupOf(info[0]), static_cast<offramp_collective>(ToInteger(info[1])), ToCode(info[2]),
                   ToText(info[3]).c_str());
  }

  void Cancel(Info info) {
    const auto found = requests_.find(ToInteger(info[0]));
    if (found != requests_.end()) offramp_cancel(found->second);
  }

  Napi::Value Collect(Info) {
    ofr_outcome outcome;
    if (!ofr_collect(client_, &outcome)) return Napi::Env(env_).Undefined();
    const std::unique_ptr<char, decltype(&std::free)> text(outcome.text, std::free);
    const Pending pending = std::move(pending_.extract(outcome.request).mapped());
    requests_.erase(pending.id);
    Napi::Object collected = Napi::Object::New(env_);
    collected["id"] = pending.id;
    if (outcome.code) {
      if (outcome.descriptor >= 0) close(outcome.descriptor);
      collected["error"] = LastFailure(env_, outcome.code);
      collected["unfenced"] = outcome.unfenced;
    } else if (pending.is_call) {
      collected["result"] = ResultOf(outcome);
    } else {
      collected["response"] = Napi::Buffer<char>::Copy(env_, outcome.text, outcome.text_bytes);
      if (outcome.descriptor >= 0) collected["descriptor"] = outcome.descriptor;
    }
    return collected;
  }

  Napi::Value WhyNotDirect(Info info) {
    const char* const why = offramp_why_not_direct(GroupOf(info[0]));
    return why ? Napi::String::New(env_, why) : Napi::Env(env_).Undefined();
  }

  Napi::Value Adopt(Info info) {
    auto pages = info[1].As<Napi::ArrayBuffer>();
    return Wrap(ofr_adopt_segment(client_, ToInteger(info[0]), pages.Data(), pages.ByteLength()));
  }

  Napi::Value Stage(Info info) {
    ofr_segment* const staging = ofr_stage(client_, ToInteger(info[0]));
    if (staging) staged_.insert(staging);
    return Wrap(staging);
  }

  void Release(Info info) {
    staged_.erase(ToSegment(info[0]));
    ofr_release_segment(client_, ToSegment(info[0]), info[1].ToBoolean());
  }

  void Copy(Info info) {
    const ofr_segment_state staging = ofr_state_of(ToSegment(info[0]));
    auto array = info[1].As<Napi::Uint8Array>();
    const size_t bytes = std::min(array.ByteLength(), staging.bytes);
    if (bytes == 0) return;
    if (info[2].ToBoolean())
      std::memcpy(staging.address, array.Data(), bytes);
    else
      std::memcpy(array.Data(), staging.address, bytes);
  }

  void Use(Info info) { ofr_use_segment(ToSegment(info[0])); }
  Napi::Value Disown(Info info) { return Napi::Boolean::New(env_, ofr_disown_segment(client_, ToSegment(info[0]))); }
  Napi::Value NumberOf(Info info) { return Napi::Number::New(env_, ofr_state_of(ToSegment(info[0])).number); }
  Napi::Value WhyFenced(Info info) { return Napi::Number::New(env_, ofr_state_of(ToSegment(info[0])).fenced); }
  Napi::Value TrimStaging(Info) { return Napi::Boolean::New(env_, ofr_trim_staging(client_)); }

  void Fence(Info info) {
    if (!ofr_fence_segment(ToSegment(info[0]), ToCode(info[1]))) throw Napi::Error::New(env_, "out of memory");
  }

 private:
  struct Pending {
    int64_t id;
    bool is_call;
    Store buffer, into;
  };

  static void AtThreadEnd(void* context) {
    auto* const self = static_cast<Client*>(context);
    self->hooked_ = false;
    self->Abandon();
  }

  // Fence the DPU before releasing the calls' memory.
  void Abandon() {
    ofr_end_embedded(client_, OFFRAMP_FAILED_PRECONDITION, "the client's thread has ended");
    for (ofr_outcome outcome; ofr_collect(client_, &outcome); std::free(outcome.text)) {
      if (outcome.descriptor >= 0) close(outcome.descriptor);
    }
    pending_.clear();
    requests_.clear();
  }

  void Track(offramp_request* request, Pending pending) {
    requests_.emplace(pending.id, request);
    pending_.emplace(request, std::move(pending));
  }

  offramp_group* GroupOf(const Napi::Value& number) const {
    offramp_group* const group = ofr_find_group(client_, ToInteger(number));
    if (!group) throw Napi::RangeError::New(env_, "no such group");
    return group;
  }

  Napi::Value Wrap(ofr_segment* segment) const {
    if (!segment) Check(env_, ofr_last_code());
    return Napi::External<ofr_segment>::New(env_, segment);
  }

  Napi::Object ResultOf(const ofr_outcome& outcome) const {
    Napi::Object result = Napi::Object::New(env_);
    result["executedOn"] = static_cast<int>(outcome.result.executed_on);
    result["algorithm"] = Napi::String::New(env_, outcome.text, outcome.text_bytes);
    result["sender"] = outcome.result.sender;
    result["offset"] = static_cast<double>(outcome.result_offset);
    result["length"] = static_cast<double>(outcome.result_bytes);
    return result;
  }

  const napi_env env_;
  offramp_client* const client_;
  bool hooked_ = true;
  std::unordered_map<offramp_request*, Pending> pending_;
  // By the caller's id.
  std::unordered_map<int64_t, offramp_request*> requests_;
  std::unordered_set<ofr_segment*> staged_;
};

}  // namespace

void ExportClient(Napi::Env env, Napi::Object exports) {
  exports["keepsMemory"] = kStoreGetter != nullptr;
  exports["Client"] = Client::DefineClass(env, "Client",
                                          {Client::InstanceMethod<&Client::Descriptor>("descriptor"),
                                           Client::InstanceMethod<&Client::IdleMs>("idleMs"),
                                           Client::InstanceMethod<&Client::Progress>("progress"),
                                           Client::InstanceMethod<&Client::End>("end"),
                                           Client::InstanceMethod<&Client::NextNumber>("nextNumber"),
                                           Client::InstanceMethod<&Client::Forward>("forward"),
                                           Client::InstanceMethod<&Client::Start>("start"),
                                           Client::InstanceMethod<&Client::Refuse>("refuse"),
                                           Client::InstanceMethod<&Client::Cancel>("cancel"),
                                           Client::InstanceMethod<&Client::Collect>("collect"),
                                           Client::InstanceMethod<&Client::WhyNotDirect>("whyNotDirect"),
                                           Client::InstanceMethod<&Client::Adopt>("adopt"),
                                           Client::InstanceMethod<&Client::Disown>("disown"),
                                           Client::InstanceMethod<&Client::Use>("use"),
                                           Client::InstanceMethod<&Client::Stage>("stage"),
                                           Client::InstanceMethod<&Client::Release>("release"),
                                           Client::InstanceMethod<&Client::Copy>("copy"),
                                           Client::InstanceMethod<&Client::NumberOf>("numberOf"),
                                           Client::InstanceMethod<&Client::Fence>("fence"),
                                           Client::InstanceMethod<&Client::WhyFenced>("whyFenced"),
                                           Client::InstanceMethod<&Client::TrimStaging>("trimStaging")});
}

}  // namespace offramp::client
