// Calls back when a descriptor is ready, on Node's own event loop.
#include <unistd.h>
#include <uv.h>

#include <cstdlib>

#include "shared.h"
#include "system.h"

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
    uv_loop_t* loop;
    napi_get_uv_event_loop(env, &loop);
    // Sized by the running libuv, which may be newer than the header.
    handle_ = static_cast<uv_poll_t*>(std::calloc(1, uv_handle_size(UV_POLL)));
    if (const int error = uv_poll_init(loop, handle_, endpoint->fd)) {
      std::free(handle_);
      throw SystemError(env, "uv_poll_init", -error);
    }
    handle_->data = this;
    const auto at_exit = [](napi_async_cleanup_hook_handle, void* poll) { static_cast<Poll*>(poll)->Close(); };
    napi_add_async_cleanup_hook(env, at_exit, this, &cleanup_);
  }

  void Want(int events) { uv_poll_start(handle_, events, OnReady); }
  void KeepAlive(bool keep) { keep ? uv_ref(base()) : uv_unref(base()); }
  void Disown() { owner_ = nullptr; }

  void Close() {
    if (!endpoint_->open) return;
    endpoint_->open = false;
    if (owner_ != nullptr) *owner_ = nullptr;
    uv_close(base(), [](uv_handle_t* handle) {
      auto* poll = static_cast<Poll*>(handle->data);
      const napi_async_cleanup_hook_handle cleanup = poll->cleanup_;
      delete poll;
      std::free(handle);
      napi_remove_async_cleanup_hook(cleanup);
    });
    close(endpoint_->fd);
  }

 private:
  uv_handle_t* base() { return reinterpret_cast<uv_handle_t*>(handle_); }

  static void OnReady(uv_poll_t* handle, int status, int events) {
    auto* poll = static_cast<Poll*>(handle->data);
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
  uv_poll_t* handle_;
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
    if (poll_ != nullptr) poll_->Want(ToInt(info[0]) & (UV_READABLE | UV_WRITABLE));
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
