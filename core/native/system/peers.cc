// Who is at the other end of a Unix socket.
#include <pwd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <vector>

#include "system.h"

namespace offramp {
namespace {

Napi::Value PeerCredentials(const Napi::CallbackInfo& info) {
  ucred peer;
  socklen_t size = sizeof peer;
  if (getsockopt(ToInt(info[0]), SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0) {
    throw SystemError(info.Env(), "SO_PEERCRED", errno);
  }
  Napi::Object result = Napi::Object::New(info.Env());
  result["pid"] = peer.pid;
  result["uid"] = peer.uid;
  return result;
}

Napi::Value OpenProcess(const Napi::CallbackInfo& info) {
  const int fd = static_cast<int>(syscall(SYS_pidfd_open, ToInt(info[0]), 0));
  return Napi::Number::New(info.Env(), fd < 0 ? -errno : fd);
}

// The name may come from a directory server, so it is looked up off the event loop.
class UserLookup : public Napi::AsyncWorker {
 public:
  UserLookup(Napi::Env env, uid_t uid) : AsyncWorker(env), done(env), uid_(uid) {}
  Napi::Promise::Deferred done;

 private:
  void Execute() override {
    std::vector<char> strings(64 * 1024);
    passwd entry, *found = nullptr;
    getpwuid_r(uid_, &entry, strings.data(), strings.size(), &found);
    if (found != nullptr) name_ = found->pw_name;
  }
  void OnOK() override { done.Resolve(Napi::String::New(Env(), name_)); }
  const uid_t uid_;
  std::string name_;
};

Napi::Value UserName(const Napi::CallbackInfo& info) {
  auto* work = new UserLookup(info.Env(), static_cast<uid_t>(ToSize(info[0])));
  work->Queue();
  return work->done.Promise();
}

}  // namespace

void ExportPeers(Napi::Env env, Napi::Object exports) {
  exports["peerCredentials"] = Napi::Function::New<PeerCredentials>(env);
  exports["openProcess"] = Napi::Function::New<OpenProcess>(env);
  exports["userName"] = Napi::Function::New<UserName>(env);
}

}  // namespace offramp
