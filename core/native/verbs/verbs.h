// RDMA, through libibverbs and librdmacm. Policy stays in TypeScript; see ../verbs.ts for each function's contract.
#pragma once

#include <infiniband/verbs.h>
#include <napi.h>
#include <rdma/rdma_cma.h>

#include <memory>
#include <string>
#include <unordered_map>

// The header hides this function behind a macro.
#undef ibv_reg_mr_iova

namespace offramp {

// clang-format off
#define OFFRAMP_VERBS(F) \
  F(ibv_ack_cq_events) F(ibv_alloc_pd) F(ibv_create_comp_channel) F(ibv_create_cq) F(ibv_dealloc_pd) F(ibv_dereg_mr) \
  F(ibv_destroy_comp_channel) F(ibv_destroy_cq) F(ibv_get_cq_event) F(ibv_reg_mr_iova) F(ibv_wc_status_str)
#define OFFRAMP_CM(F) \
  F(rdma_accept) F(rdma_ack_cm_event) F(rdma_bind_addr) F(rdma_connect) F(rdma_create_event_channel) \
  F(rdma_create_id) F(rdma_create_qp) F(rdma_destroy_event_channel) F(rdma_destroy_id) F(rdma_destroy_qp) \
  F(rdma_event_str) F(rdma_get_cm_event) F(rdma_get_src_port) F(rdma_listen) F(rdma_reject) F(rdma_resolve_addr) \
  F(rdma_resolve_route)
// clang-format on

// The libraries are opened at run time, so that one build serves machines with and without them.
struct Library {
#define OFFRAMP_DECLARE(name) decltype(&::name) name;
  OFFRAMP_VERBS(OFFRAMP_DECLARE)
  OFFRAMP_CM(OFFRAMP_DECLARE)
  std::string error;
};
const Library& Lib();

template <typename T, auto kDestroy>
struct Destroyer {
  void operator()(T* object) const { (Lib().*kDestroy)(object); }
};
template <typename T, auto kDestroy>
using Owned = std::unique_ptr<T, Destroyer<T, kDestroy>>;

struct IdDestroyer {
  void operator()(rdma_cm_id* id) const {
    if (id->qp != nullptr) Lib().rdma_destroy_qp(id);
    Lib().rdma_destroy_id(id);
  }
};
using Id = std::unique_ptr<rdma_cm_id, IdDestroyer>;

// Members are destroyed last to first, which is the order that verbs demand.
struct Protection {
  sockaddr_storage address;
  // Bound to the address, which keeps its device open.
  Id anchor;
  Owned<ibv_pd, &Library::ibv_dealloc_pd> pd;
  std::unordered_map<uint32_t, Owned<ibv_mr, &Library::ibv_dereg_mr>> regions;
};

std::shared_ptr<Protection> ProtectionOf(const Napi::Value& domain);
void ExportDomain(Napi::Env env, Napi::Object exports);
void ExportConnection(Napi::Env env, Napi::Object exports);

// Throws an Error with `errno` set, as Node's own are.
void Check(Napi::Env env, const char* call, bool ok);
sockaddr_storage ToAddress(const Napi::Value& ip, uint32_t port);
inline sockaddr* Raw(sockaddr_storage& address) { return reinterpret_cast<sockaddr*>(&address); }
inline uint32_t ToU32(const Napi::Value& value) { return value.As<Napi::Number>().Uint32Value(); }
inline uint64_t ToU64(const Napi::Value& value) { return value.As<Napi::Number>().Int64Value(); }

}  // namespace offramp
