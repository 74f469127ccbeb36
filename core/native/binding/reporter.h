// Passes the data plane's events to the JavaScript methods of the same names; see PlaneEvents in ../plane.ts.
#pragma once

#include "values.h"

namespace offramp::binding {

class Reporter final : public Events {
 public:
  explicit Reporter(const Napi::Object& listener)
      : env_(listener.Env()), listener_(Napi::Persistent(listener)), context_(env_, "offramp.Plane") {}

  template <typename... Arguments>
  void Report(const char* name, const Arguments&... arguments) {
    Napi::HandleScope scope(env_);
    const napi_value values[] = {From(env_, arguments)...};
    napi_value thrown;
    const Napi::Object listener = listener_.Value();
    if (napi_make_callback(env_, context_, listener, listener.Get(name), sizeof...(arguments), values, nullptr) ==
            napi_pending_exception &&
        napi_get_and_clear_last_exception(env_, &thrown) == napi_ok) {
      napi_fatal_exception(env_, thrown);
    }
  }

 private:
  using Tickets = std::vector<Ticket>;

  void LinkOpened(uint32_t link) override { Report("linkOpened", link); }
  void LinkFrame(uint32_t link, std::string_view frame) override { Report("linkFrame", link, frame); }
  void LinkClosed(uint32_t link, const CloseInfo& closure) override { Report("linkClosed", link, closure); }
  void SecondaryNeeded(uint32_t link, uint32_t stripe) override { Report("secondaryNeeded", link, stripe); }
  void SecondaryClosed(uint32_t link, uint32_t stripe) override { Report("secondaryClosed", link, stripe); }
  void PeerNeeded(uint64_t group, const std::string& peer) override { Report("peerNeeded", group, peer); }
  // A plain call, so that no other JavaScript runs before the answer is used.
  Shape CheckCall(uint32_t link, const LaneState& state, std::string_view call) override {
    Napi::HandleScope scope(env_);
    const Napi::Object listener = listener_.Value();
    try {
      return ToShape(listener.Get("checkCall")
                         .As<Napi::Function>()
                         .Call(listener, {From(env_, link), From(env_, state), From(env_, call)}));
    } catch (const Napi::Error& error) {
      throw ProtocolError(error.Message());
    }
  }
  void CallCancelled(uint32_t link, uint64_t group) override { Report("callCancelled", link, group); }
  void ProgramNeeded(uint64_t group, uint64_t sequence, const std::vector<RankArguments>& all_args) override {
    Report("programNeeded", group, sequence, all_args);
  }
  void ReserveNeeded(uint64_t group, uint64_t sequence, size_t bytes) override {
    Report("reserveNeeded", group, sequence, bytes);
  }
  void ReserveReleased(uint64_t group, uint64_t sequence) override { Report("reserveReleased", group, sequence); }
  void CallMismatched(uint64_t group, uint64_t sequence, const Tickets& tickets, std::string_view all_args) override {
    Report("callMismatched", group, sequence, tickets, all_args);
  }
  void CallStopped(uint64_t group, uint64_t sequence, const Tickets& tickets) override {
    Report("callStopped", group, sequence, tickets);
  }
  void CallOverdue(uint64_t group, uint64_t sequence, uint32_t rank, uint64_t timeout_ms) override {
    Report("callOverdue", group, sequence, rank, timeout_ms);
  }
  void GroupFailed(uint64_t group, const Fault& fault) override { Report("groupFailed", group, fault); }
  void GroupIdle(uint64_t group) override { Report("groupIdle", group); }
  void GroupClosed(uint64_t group) override { Report("groupClosed", group); }

  const Napi::Env env_;
  Napi::ObjectReference listener_;
  Napi::AsyncContext context_;
};

}  // namespace offramp::binding
