// Runs Link::Prepare on Node's thread pool.
#pragma once

#include "values.h"

namespace offramp::binding {

class Preparation final : public Napi::AsyncWorker {
 public:
  // The link is null if it has closed.
  static Napi::Promise Start(Napi::Env env, std::shared_ptr<Link> link, uint32_t id, Region region) {
    // It deletes itself.
    auto* work = new Preparation(env, std::move(link), id, std::move(region));
    work->Queue();
    return work->outcome_.Promise();
  }

 private:
  Preparation(Napi::Env env, std::shared_ptr<Link> link, uint32_t id, Region region)
      : AsyncWorker(env), outcome_(env), link_(std::move(link)), id_(id), region_(std::move(region)) {}

  void Execute() override {
    try {
      if (link_) link_->Prepare(id_, region_);
    } catch (const Exhausted& error) {
      exhausted_ = true;
      SetError(error.what());
    }
  }

  void OnOK() override { outcome_.Resolve(Env().Undefined()); }

  void OnError(const Napi::Error& error) override {
    error.Value().Set("exhausted", exhausted_);
    outcome_.Reject(error.Value());
  }

  const Napi::Promise::Deferred outcome_;
  const std::shared_ptr<Link> link_;
  const uint32_t id_;
  const Region region_;
  bool exhausted_ = false;
};

}  // namespace offramp::binding
