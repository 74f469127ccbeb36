// One end of a reliable connection, which may be dropped and made again. Nothing here waits, or calls back.
#include <arpa/inet.h>
#include <fcntl.h>

#include <vector>

#include "verbs.h"

namespace offramp {
namespace {

constexpr int kResolveMs = 2000;
// The most that the protocol allows.
constexpr uint8_t kRetries = 7;
constexpr int kPollBatch = 32;

// Members are destroyed last to first, which is the order that verbs demand.
struct Resources {
  std::shared_ptr<Protection> protection;
  Owned<rdma_event_channel, &Library::rdma_destroy_event_channel> events;
  Owned<ibv_comp_channel, &Library::ibv_destroy_comp_channel> completions;
  Owned<ibv_cq, &Library::ibv_destroy_cq> cq;
  Id listener;
  Id id;
};

class Connection : public Napi::ObjectWrap<Connection> {
 public:
  explicit Connection(const Napi::CallbackInfo& info) : ObjectWrap(info), depth_(ToU32(info[1])) {
    const Napi::Env env = info.Env();
    own_->protection = ProtectionOf(info[0]);
    ibv_context* device = own_->protection->pd->context;
    own_->events.reset(Lib().rdma_create_event_channel());
    Check(env, "rdma_create_event_channel", own_->events != nullptr);
    own_->completions.reset(Lib().ibv_create_comp_channel(device));
    Check(env, "ibv_create_comp_channel", own_->completions != nullptr);
    own_->cq.reset(Lib().ibv_create_cq(device, depth_, nullptr, own_->completions.get(), 0));
    Check(env, "ibv_create_cq", own_->cq != nullptr);
    Arm(env);
    auto self = info.This().As<Napi::Object>();
    for (const auto& [name, fd] : {std::pair{"eventFd", own_->events->fd}, {"completionFd", own_->completions->fd}}) {
      Check(env, "fcntl", fcntl(fd, F_SETFL, O_NONBLOCK) == 0);
      self[name] = fd;
    }
  }

  Napi::Value Listen(const Napi::CallbackInfo& info) {
    const Napi::Env env = Open(info);
    Remember(info[0]);
    own_->listener = NewId(env);
    rdma_cm_id* id = own_->listener.get();
    Check(env, "rdma_bind_addr", Lib().rdma_bind_addr(id, Raw(own_->protection->address)) == 0);
    Check(env, "rdma_listen", Lib().rdma_listen(id, 8) == 0);
    return Napi::Number::New(env, ntohs(Lib().rdma_get_src_port(id)));
  }

  void Dial(const Napi::CallbackInfo& info) {
    const Napi::Env env = Open(info);
    sockaddr_storage to = ToAddress(info[0], ToU32(info[1]));
    Remember(info[2]);
    Forget();
    own_->id = NewId(env);
    Check(env, "rdma_resolve_addr",
          Lib().rdma_resolve_addr(own_->id.get(), Raw(own_->protection->address), Raw(to), kResolveMs) == 0);
  }

  Napi::Value NextEvent(const Napi::CallbackInfo& info) {
    const Napi::Env env = Open(info);
    for (rdma_cm_event* event; Lib().rdma_get_cm_event(own_->events.get(), &event) == 0;) {
      const rdma_cm_event_type type = event->event;
      rdma_cm_id* id = event->id;
      const bool invited = type == RDMA_CM_EVENT_CONNECT_REQUEST && KnowsSecret(event->param.conn);
      // Destroying an id waits for its events to be acknowledged.
      Lib().rdma_ack_cm_event(event);
      switch (type) {
        case RDMA_CM_EVENT_ADDR_RESOLVED:
          Check(env, "rdma_resolve_route", Lib().rdma_resolve_route(id, kResolveMs) == 0);
          break;
        case RDMA_CM_EVENT_ROUTE_RESOLVED:
          Start(env, "rdma_connect", Lib().rdma_connect);
          break;
        case RDMA_CM_EVENT_CONNECT_REQUEST:
          if (!invited) {
            Lib().rdma_reject(id, nullptr, 0);
            Lib().rdma_destroy_id(id);
            break;
          }
          Forget();
          own_->id.reset(id);
          Start(env, "rdma_accept", Lib().rdma_accept);
          return Napi::String::New(env, "replaced");
        case RDMA_CM_EVENT_ESTABLISHED:
          return Napi::String::New(env, "established");
        case RDMA_CM_EVENT_TIMEWAIT_EXIT:
          break;
        default:
          return Napi::String::New(env, Lib().rdma_event_str(type));
      }
    }
    Check(env, "rdma_get_cm_event", errno == EAGAIN || errno == EINTR);
    return env.Undefined();
  }

  void Post(const Napi::CallbackInfo& info) {
    const Napi::Env env = Open(info);
    if (!own_->id || own_->id->qp == nullptr) throw Napi::Error::New(env, "there is no connection");
    ibv_sge local{ToU64(info[2]), ToU32(info[5]), ToU32(info[1])};
    ibv_send_wr request{}, *refused;
    request.opcode = info[0].ToBoolean() ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ;
    request.sg_list = &local;
    request.num_sge = 1;
    request.wr.rdma.rkey = ToU32(info[3]);
    request.wr.rdma.remote_addr = ToU64(info[4]);
    Check(env, "ibv_post_send", (errno = ibv_post_send(own_->id->qp, &request, &refused)) == 0);
  }

  Napi::Value Poll(const Napi::CallbackInfo& info) {
    const Napi::Env env = Open(info);
    ibv_cq* cq;
    void* context;
    if (Lib().ibv_get_cq_event(own_->completions.get(), &cq, &context) == 0) {
      Lib().ibv_ack_cq_events(cq, 1);
      // Before polling, or a completion in between would wake nobody.
      Arm(env);
    }
    uint32_t done = 0;
    ibv_wc_status status = IBV_WC_SUCCESS;
    ibv_wc batch[kPollBatch];
    for (int count = kPollBatch; count == kPollBatch;) {
      Check(env, "ibv_poll_cq", (count = ibv_poll_cq(own_->cq.get(), kPollBatch, batch)) >= 0);
      for (int at = 0; at < count && status == IBV_WC_SUCCESS; at++) {
        done += (status = batch[at].status) == IBV_WC_SUCCESS;
      }
    }
    Napi::Object result = Napi::Object::New(env);
    result["done"] = done;
    if (status == IBV_WC_SUCCESS) return result;
    result["error"] = Lib().ibv_wc_status_str(status);
    result["refused"] = status == IBV_WC_REM_ACCESS_ERR;
    return result;
  }

  void Drop(const Napi::CallbackInfo&) {
    if (own_) Forget();
  }
  void Close(const Napi::CallbackInfo&) { own_.reset(); }

 private:
  Napi::Env Open(const Napi::CallbackInfo& info) const {
    if (!own_) throw Napi::Error::New(info.Env(), "the connection is closed");
    return info.Env();
  }

  void Arm(Napi::Env env) { Check(env, "ibv_req_notify_cq", (errno = ibv_req_notify_cq(own_->cq.get(), 0)) == 0); }

  Id NewId(Napi::Env env) {
    rdma_cm_id* id;
    Check(env, "rdma_create_id", Lib().rdma_create_id(own_->events.get(), &id, nullptr, RDMA_PS_TCP) == 0);
    return Id(id);
  }

  void Remember(const Napi::Value& value) {
    const auto secret = value.As<Napi::Uint8Array>();
    secret_.assign(secret.Data(), secret.Data() + secret.ByteLength());
  }

  // The transport pads private data with zeros.
  bool KnowsSecret(const rdma_conn_param& request) const {
    if (request.private_data_len < secret_.size()) return false;
    const auto* shown = static_cast<const uint8_t*>(request.private_data);
    uint8_t difference = 0;
    for (size_t at = 0; at < secret_.size(); at++) difference |= shown[at] ^ secret_[at];
    return difference == 0;
  }

  void Start(Napi::Env env, const char* call, decltype(Library::rdma_connect) start) {
    ibv_qp_init_attr queues{};
    queues.send_cq = queues.recv_cq = own_->cq.get();
    queues.cap = {depth_, 1, 1, 1, 0};
    queues.qp_type = IBV_QPT_RC;
    queues.sq_sig_all = 1;
    Check(env, "rdma_create_qp", Lib().rdma_create_qp(own_->id.get(), own_->protection->pd.get(), &queues) == 0);
    rdma_conn_param terms{};
    terms.private_data = secret_.data();
    terms.private_data_len = secret_.size();
    terms.responder_resources = RDMA_MAX_RESP_RES;
    terms.initiator_depth = RDMA_MAX_INIT_DEPTH;
    terms.retry_count = kRetries;
    Check(env, call, start(own_->id.get(), &terms) == 0);
  }

  // Ends the connection, if there is one. What it left in the completion queue must not pass for the next one's.
  void Forget() {
    own_->id.reset();
    ibv_wc batch[kPollBatch];
    while (ibv_poll_cq(own_->cq.get(), kPollBatch, batch) > 0) continue;
  }

  const uint32_t depth_;
  std::vector<uint8_t> secret_;
  std::unique_ptr<Resources> own_ = std::make_unique<Resources>();
};

}  // namespace

void ExportConnection(Napi::Env env, Napi::Object exports) {
  using C = Connection;
  exports["Connection"] = C::DefineClass(env, "Connection",
                                         {C::InstanceMethod<&C::Listen>("listen"), C::InstanceMethod<&C::Dial>("dial"),
                                          C::InstanceMethod<&C::NextEvent>("nextEvent"),
                                          C::InstanceMethod<&C::Post>("post"), C::InstanceMethod<&C::Poll>("poll"),
                                          C::InstanceMethod<&C::Drop>("drop"), C::InstanceMethod<&C::Close>("close")});
}

}  // namespace offramp
