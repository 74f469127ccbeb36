// Barriers and reductions. A call that times out leaves its collective running, and the next call of that kind resumes
// it.
#include "groups.h"

static const offramp_op OPS[] = {
    [GASPI_OP_MIN] = OFFRAMP_MIN, [GASPI_OP_MAX] = OFFRAMP_MAX, [GASPI_OP_SUM] = OFFRAMP_SUM};
static const struct {
  offramp_type type;
  size_t bytes;
} TYPES[] = {
    [GASPI_TYPE_INT] = {OFFRAMP_I32, 4},    [GASPI_TYPE_UINT] = {OFFRAMP_U32, 4}, [GASPI_TYPE_FLOAT] = {OFFRAMP_F32, 4},
    [GASPI_TYPE_DOUBLE] = {OFFRAMP_F64, 8}, [GASPI_TYPE_LONG] = {OFFRAMP_I64, 8}, [GASPI_TYPE_ULONG] = {OFFRAMP_U64, 8},
};

// The channel's buffer gets `into_bytes` for the output, followed by a copy of the input.
static gaspi_return_t start(ofg_channel* channel, offramp_call call, size_t bytes, size_t into_bytes) {
  char* buffer = channel->call.buffer = malloc(into_bytes + bytes + 1);
  if (!buffer) {
    offramp_refuse(channel->group, call.collective, OFFRAMP_RESOURCE_EXHAUSTED, "its process is out of memory");
    return GASPI_ERR_MEMALLOC;
  }
  if (call.buffer) {
    call.buffer = memcpy(buffer + into_bytes, call.buffer, bytes);
    call.into = buffer;
  }
  return ofg_result(offramp_start(channel->group, &call, &channel->call.request));
}

// `arguments` tells a repeat of the collective from another one.
static gaspi_return_t run(ofg_channel* channel, offramp_call call, size_t bytes, size_t into_bytes, uint64_t arguments,
                          int64_t deadline) {
  if (!channel->call.buffer) {
    channel->call.arguments = arguments;
    TRY(start(channel, call, bytes, into_bytes));
  }
  REQUIRE(channel->call.arguments == arguments, GASPI_ERR_ACTIVE_COLL);
  return channel->call.request ? ofg_finish_by(&channel->call.request, deadline, NULL) : GASPI_SUCCESS;
}

gaspi_return_t ofg_allgather(ofg_channel* channel, const void* own, size_t bytes, uint64_t arguments,
                             int64_t deadline) {
  const size_t all = bytes * offramp_size(channel->group);
  const offramp_call call = {OFFRAMP_ALLGATHER, OFFRAMP_U8, .buffer = own, .count = bytes, .into_count = all};
  return run(channel, call, bytes, all, arguments, deadline);
}

PROCEDURE(barrier)(gaspi_group_t group, gaspi_timeout_t timeout) {
  const int64_t deadline = ofg_deadline(timeout);
  ofg_channel* channel;
  TRY(ofg_acquire_channel(group, BARRIER, deadline, &channel));
  return ofg_release_channel(channel, run(channel, (offramp_call){.collective = OFFRAMP_BARRIER}, 0, 0, 0, deadline));
}

PROCEDURE(allreduce)
(gaspi_const_pointer_t send, gaspi_pointer_t receive, gaspi_number_t num, gaspi_operation_t op, gaspi_datatype_t type,
 gaspi_group_t group, gaspi_timeout_t timeout) {
  REQUIRE(send && receive, GASPI_ERR_NULLPTR);
  REQUIRE(num <= ofg_config.allreduce_elem_max && op <= GASPI_OP_SUM && type <= GASPI_TYPE_ULONG, GASPI_ERR_INV_NUM);
  const int64_t deadline = ofg_deadline(timeout);
  ofg_channel* channel;
  TRY(ofg_acquire_channel(group, ALLREDUCE, deadline, &channel));
  const size_t bytes = num * TYPES[type].bytes;
  const offramp_call call = {OFFRAMP_ALLREDUCE, TYPES[type].type, OPS[op],
                             .buffer = send,    .count = num,     .into_count = num};
  const gaspi_return_t result = run(channel, call, bytes, bytes, (uint64_t)num << 16 | op << 8 | type, deadline);
  if (!result) memcpy(receive, channel->call.buffer, bytes);
  return ofg_release_channel(channel, result);
}

// A DPU cannot run the program's function, so each rank gathers every operand and reduces them in rank order.
PROCEDURE(allreduce_user)
(gaspi_const_pointer_t send, gaspi_pointer_t receive, gaspi_number_t num, gaspi_size_t element_size,
 gaspi_reduce_operation_t operation, gaspi_reduce_state_t state, gaspi_group_t group, gaspi_timeout_t timeout) {
  REQUIRE(send && receive && operation, GASPI_ERR_NULLPTR);
  size_t bytes;
  REQUIRE(!__builtin_mul_overflow(num, element_size, &bytes) && bytes <= ofg_config.allreduce_buf_size,
          GASPI_ERR_INV_SIZE);
  const int64_t deadline = ofg_deadline(timeout);
  ofg_channel* channel;
  TRY(ofg_acquire_channel(group, ALLREDUCE_USER, deadline, &channel));
  gaspi_return_t result = ofg_allgather(channel, send, bytes, (uint64_t)num << 32 | bytes, deadline);
  const int32_t size = offramp_size(channel->group);
  char* const blocks = channel->call.buffer;
  while (!result && channel->call.reduced + 1 < size) {
    char *next = blocks + (channel->call.reduced + 1) * bytes, *spare = blocks + size * bytes;
    if ((result = operation(blocks, next, spare, state, num, element_size, timeout))) break;
    memcpy(blocks, spare, bytes);
    channel->call.reduced++;
  }
  if (!result) memcpy(receive, blocks, bytes);
  return ofg_release_channel(channel, result);
}

typedef struct {
  gaspi_short_reduce_operation_t operation;
  gaspi_reduce_state_t state;
} short_reduction;

static gaspi_return_t call_short(gaspi_pointer_t one, gaspi_pointer_t two, gaspi_pointer_t result,
                                 gaspi_reduce_state_t state, UNUSED gaspi_number_t num,
                                 UNUSED gaspi_size_t element_size, gaspi_timeout_t timeout) {
  const short_reduction* reduction = state;
  return reduction->operation(one, two, result, reduction->state, timeout);
}

PROCEDURE(allreduce_user_short)
(gaspi_const_pointer_t send, gaspi_pointer_t receive, gaspi_number_t num, gaspi_size_t element_size,
 gaspi_short_reduce_operation_t operation, gaspi_reduce_state_t state, gaspi_group_t group, gaspi_timeout_t timeout) {
  REQUIRE(operation, GASPI_ERR_NULLPTR);
  return pgaspi_allreduce_user(send, receive, num, element_size, call_short, &(short_reduction){operation, state},
                               group, timeout);
}
