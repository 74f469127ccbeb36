// libibverbs and librdmacm, opened at run time so that one build serves machines with and without them.
#pragma once

#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>

#include <memory>

#include "../../util/os.h"

namespace offramp::plane::rdma {

// clang-format off
#define OFFRAMP_VERBS(F) \
  F(ibv_ack_cq_events) F(ibv_alloc_pd) F(ibv_create_comp_channel) F(ibv_create_cq) F(ibv_dealloc_pd) F(ibv_dereg_mr) \
  F(ibv_destroy_comp_channel) F(ibv_destroy_cq) F(ibv_get_cq_event) F(ibv_modify_qp) F(ibv_reg_mr_iova2) \
  F(ibv_wc_status_str)
#define OFFRAMP_CM(F) \
  F(rdma_accept) F(rdma_ack_cm_event) F(rdma_bind_addr) F(rdma_connect) F(rdma_create_event_channel) \
  F(rdma_create_id) F(rdma_create_qp) F(rdma_destroy_event_channel) F(rdma_destroy_id) F(rdma_destroy_qp) \
  F(rdma_event_str) F(rdma_get_cm_event) F(rdma_get_src_port) F(rdma_listen) F(rdma_reject) F(rdma_resolve_addr) \
  F(rdma_resolve_route) F(rdma_set_option)
// clang-format on

struct Library {
#define OFFRAMP_DECLARE(name) decltype(&::name) name;
  OFFRAMP_VERBS(OFFRAMP_DECLARE)
  OFFRAMP_CM(OFFRAMP_DECLARE)
#undef OFFRAMP_DECLARE
  // The error from dlopen or dlsym. If it is not empty, no function may be called.
  std::string error;
};

const Library& Lib();

template <typename Object, auto kDestroy>
struct Destroyer {
  void operator()(Object* object) const { (Lib().*kDestroy)(object); }
};
template <typename Object, auto kDestroy>
using Owned = std::unique_ptr<Object, Destroyer<Object, kDestroy>>;

struct IdDestroyer {
  void operator()(rdma_cm_id* id) const {
    if (id->qp) Lib().rdma_destroy_qp(id);
    Lib().rdma_destroy_id(id);
  }
};
using Id = std::unique_ptr<rdma_cm_id, IdDestroyer>;

// Like Checked, for calls that return a pointer and for calls that return an errno.
template <typename Object>
Object* CheckedPointer(Object* object, const char* call) {
  Checked(object ? 0 : -1, call);
  return object;
}
inline void CheckCode(int code, const char* call) {
  if (code != 0) throw std::system_error(code, std::generic_category(), call);
}

}  // namespace offramp::plane::rdma
