// libibverbs and librdmacm, opened at run time so that one build serves machines with and without them.
#pragma once

#include "../errors.h"

#if __has_include(<infiniband/verbs.h>) && __has_include(<rdma/rdma_cma.h>)
#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>
#endif

// Sets this thread's error, with a remedy, unless this process can let a device reach any memory that it has.
offramp_code ofr_check_verbs(void);

// ibv_reg_mr became a macro in the rdma-core release that added relaxed ordering.
#ifdef ibv_reg_mr
#define HAS_VERBS

// clang-format off
#define VERBS_FUNCTIONS(F) \
  F(ibv_alloc_pd) F(ibv_close_device) F(ibv_create_cq) F(ibv_create_qp) F(ibv_dealloc_pd) F(ibv_dereg_mr) \
  F(ibv_destroy_cq) F(ibv_destroy_qp) F(ibv_dofork_range) F(ibv_free_device_list) F(ibv_get_device_list) \
  F(ibv_modify_qp) F(ibv_open_device) F(ibv_reg_mr_iova2)
#define CM_FUNCTIONS(F) \
  F(rdma_ack_cm_event) F(rdma_connect) F(rdma_create_event_channel) F(rdma_create_id) F(rdma_destroy_event_channel) \
  F(rdma_destroy_id) F(rdma_establish) F(rdma_event_str) F(rdma_get_cm_event) F(rdma_init_qp_attr) \
  F(rdma_resolve_addr) F(rdma_resolve_route) F(rdma_set_option)
// clang-format on

// libibverbs exports this function, but only a header for providers declares it.
int ibv_dofork_range(void* base, size_t size);

#define DECLARE(name) __typeof__(&name) name;
typedef struct {
  VERBS_FUNCTIONS(DECLARE)
  CM_FUNCTIONS(DECLARE)
} verbs;
#undef DECLARE

// Valid once ofr_check_verbs has passed.
extern verbs ofr_verbs;
#endif
