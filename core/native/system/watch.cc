// Calls back when a descriptor is ready, on Node's own event loop.
#include <unistd.h>

#include <cstdlib>

#include "shared.h"
#include "system.h"

// Node exports libuv, but node-api-headers has no uv.h. This much of its ABI has held since 1.19.
extern "C" {
struct uv_handle;
constexpr int kUvPollHandle = 8;
size_t uv_handle_size(int type);
void* uv_handle_get_data(const uv_handle*);
void uv_handle_set_data(uv_handle*, void* data);
int uv_poll_init(uv_loop_s*, uv_handle*, int fd);
int uv_poll_start(uv_handle*, int events, void (*)(uv_handle*, int, int));
void uv_ref(uv_handle*);
void uv_unref(uv_handle*);
void uv_close(uv_handle*, void (*)(uv_handle*));
}

namespace offramp {
namespace {

// Owns its descriptor, and lives until close() or the end of its thread, whatever the collector thinks.
class Poll {
 public:
  Poll(Napi::Env env, std::shared_ptr<Endpoint> endpoint, Napi::Function callback, Poll** owner)
      : env_(env),
        endpoint_(endpoint),
        owner_(owner),
        callback_(Napi::Persistent(callback)),
        context_(env, "offramp.Watch") {
    uv_loop_s* loop;
    napi_get_uv_event_loop(env, &loop);
    handle_ = static_cast<uv_handle*>(std::calloc(1, uv_handle_size(kUvPollHandle)));
    if (const int error = uv_poll_init(loop, handle_, endpoint->fd)) {
      std::free(handle_);
      throw SystemError(env, "uv_poll_init", -error);
    }
    uv_handle_set_data(handle_, this);
    const auto at_exit = [](napi_async_cleanup_hook_handle, void* poll) { static_cast<Poll*>(poll)->Close(); };
    napi_add_async_cleanup_hook(env, at_exit, this, &cleanup_);
  }

  void Want(int events) { uv_poll_start(handle_, events, OnReady); }
  void KeepAlive(bool keep) { keep ? uv_ref(handle_) : uv_unref(handle_); }
  void Disown() { owner_ = nullptr; }

  void Close() {
    if (!endpoint_->open) return;
    endpoint_->open = false;
    if (owner_ != nullptr) *owner_ = nullptr;
    uv_close(handle_, [](uv_handle* handle) {
      auto* poll = static_cast<Poll*>(uv_handle_get_data(handle));
      const napi_async_cleanup_hook_handle cleanup = poll->cleanup_;
      delete poll;
      std::free(handle);
      napi_remove_async_cleanup_hook(cleanup);
    });
    close(endpoint_->fd);
  }

 private:
  static void OnReady(uv_handle* handle, int status, int events) {
    auto* poll = static_cast<Poll*>(uv_handle_get_data(handle));
    if (status == 0 && poll->endpoint_->serve) return poll->endpoint_->serve();
    Napi::HandleScope scope(poll->env_);
    napi_value argument = Napi::Number::New(poll->env_, status < 0 ? status : events), thrown;
    if (napi_make_callback(poll->env_, poll->context_, poll->env_.Global(), poll->callback_.Value(), 1, &argument,
                           nullptr) == napi_pending_exception &&
        napi_get_and_clear_last_exception(poll->env_, &thrown) == napi_ok) {
      napi_fatal_exception(poll->env_, thrown);
    }
  }

  const Napi::Env env_;
  const std::shared_ptr<Endpoint> endpoint_;
  Poll** owner_;
  Napi::FunctionReference callback_;
  Napi::AsyncContext context_;
  uv_handle* handle_;
  napi_async_cleanup_hook_handle cleanup_;
};

// The JavaScript face of a Poll. Its methods do nothing once that has closed.
class Watch : public Napi::ObjectWrap<Watch> {
 public:
  explicit Watch(const Napi::CallbackInfo& info) : ObjectWrap(info) {
    endpoint_->fd = ToInt(info[0]);
    poll_ = new Poll(info.Env(), endpoint_, info[1].As<Napi::Function>(), &poll_);
  }
  ~Watch() override {
    if (poll_ != nullptr) poll_->Disown();
  }
  void Want(const Napi::CallbackInfo& info) {
    if (poll_ != nullptr) poll_->Want(ToInt(info[0]) & 3);
  }
  void KeepAlive(const Napi::CallbackInfo& info) {
    if (poll_ != nullptr) poll_->KeepAlive(info[0].ToBoolean());
  }
  void Close(const Napi::CallbackInfo&) {
    if (poll_ != nullptr) poll_->Close();
  }

  Napi::Value Share(const Napi::CallbackInfo& info) {
    using Reference = std::shared_ptr<Endpoint>;
    return Napi::External<Reference>::New(info.Env(), new Reference(endpoint_),
                                          [](Napi::Env, Reference* it) { delete it; });
  }

 private:
  const std::shared_ptr<Endpoint> endpoint_ = std::make_shared<Endpoint>();
  Poll* poll_ = nullptr;
};

}  // namespace

void ExportWatch(Napi::Env env, Napi::Object exports) {
  exports["Watch"] = Watch::DefineClass(
      env, "Watch",
      {Watch::InstanceMethod<&Watch::Want>("want"), Watch::InstanceMethod<&Watch::KeepAlive>("keepAlive"),
       Watch::InstanceMethod<&Watch::Share>("share"), Watch::InstanceMethod<&Watch::Close>("close")});
}

}  // namespace offramp
