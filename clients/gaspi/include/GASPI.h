// GASPI 17.1 on Offramp. The standard describes each procedure, and docs/clients/gaspi.md has the differences.
// Where the standard leaves a width or a value open, it is GPI-2's, as programs rely on those.
#ifndef GASPI_H
#define GASPI_H

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

#define GASPI_MAJOR_VERSION 17
#define GASPI_MINOR_VERSION 1
#define GASPI_REVISION 0

typedef unsigned char gaspi_group_t, gaspi_queue_id_t, gaspi_segment_id_t;
typedef unsigned char gaspi_state_t, *gaspi_state_vector_t;  // Programs allocate one byte for each rank.
typedef unsigned short gaspi_rank_t, gaspi_notification_id_t;
typedef unsigned int gaspi_number_t, gaspi_notification_t, gaspi_statistic_counter_t, gaspi_topology_t;
typedef unsigned long gaspi_size_t, gaspi_offset_t, gaspi_atomic_value_t, gaspi_alloc_t, gaspi_cycles_t;
typedef unsigned long gaspi_timeout_t;  // In milliseconds.
typedef float gaspi_time_t;             // In milliseconds.
typedef int gaspi_memory_description_t;
typedef void *gaspi_pointer_t, *gaspi_reduce_state_t;
typedef const void* gaspi_const_pointer_t;
typedef char* gaspi_string_t;

typedef char gaspi_char;
typedef short gaspi_short;
typedef int gaspi_int;
typedef long gaspi_long;
typedef unsigned char gaspi_uchar;
typedef unsigned short gaspi_ushort;
typedef unsigned int gaspi_uint;
typedef unsigned long gaspi_ulong;
typedef float gaspi_float;
typedef double gaspi_double;

#define GASPI_GROUP_ALL ((gaspi_group_t)0)
#define GASPI_TEST ((gaspi_timeout_t)0)
#define GASPI_BLOCK ((gaspi_timeout_t)~0ul)

// gaspi_print_error describes each.
typedef enum {
  GASPI_ERROR = -1,
  GASPI_SUCCESS,
  GASPI_TIMEOUT,
  GASPI_ERR_EMFILE,
  GASPI_ERR_ENV,
  GASPI_ERR_SN_PORT,
  GASPI_ERR_CONFIG,
  GASPI_ERR_NOINIT,
  GASPI_ERR_INITED,
  GASPI_ERR_NULLPTR,
  GASPI_ERR_INV_SEGSIZE,
  GASPI_ERR_INV_SEG,
  GASPI_ERR_INV_GROUP,
  GASPI_ERR_INV_RANK,
  GASPI_ERR_INV_QUEUE,
  GASPI_ERR_INV_LOC_OFF,
  GASPI_ERR_INV_REM_OFF,
  GASPI_ERR_INV_COMMSIZE,
  GASPI_ERR_INV_NOTIF_VAL,
  GASPI_ERR_INV_NOTIF_ID,
  GASPI_ERR_INV_NUM,
  GASPI_ERR_INV_SIZE,
  GASPI_ERR_MANY_SEG,
  GASPI_ERR_MANY_GRP,
  GASPI_QUEUE_FULL,
  GASPI_ERR_UNALIGN_OFF,
  GASPI_ERR_ACTIVE_COLL,
  GASPI_ERR_DEVICE,
  GASPI_ERR_SN,
  GASPI_ERR_MEMALLOC
} gaspi_return_t;

enum { GASPI_ALLOC_DEFAULT = 0, GASPI_MEM_UNINITIALIZED = 0, GASPI_MEM_INITIALIZED = 1 };
enum { GASPI_TOPOLOGY_NONE, GASPI_TOPOLOGY_STATIC, GASPI_TOPOLOGY_DYNAMIC };
typedef enum { GASPI_IB, GASPI_ROCE, GASPI_ETHERNET, GASPI_GEMINI, GASPI_ARIES } gaspi_network_t;
enum { GASPI_STATE_HEALTHY, GASPI_STATE_CORRUPT };
typedef enum { GASPI_STATISTIC_ARGUMENT_NONE, GASPI_STATISTIC_ARGUMENT_RANK } gaspi_statistic_argument_t;
typedef enum { GASPI_OP_MIN, GASPI_OP_MAX, GASPI_OP_SUM } gaspi_operation_t;
typedef enum {
  GASPI_TYPE_INT,
  GASPI_TYPE_UINT,
  GASPI_TYPE_FLOAT,
  GASPI_TYPE_DOUBLE,
  GASPI_TYPE_LONG,
  GASPI_TYPE_ULONG
} gaspi_datatype_t;

typedef gaspi_return_t (*gaspi_reduce_operation_t)(gaspi_pointer_t operand_one, gaspi_pointer_t operand_two,
                                                   gaspi_pointer_t result, gaspi_reduce_state_t state,
                                                   gaspi_number_t num, gaspi_size_t element_size,
                                                   gaspi_timeout_t timeout);

typedef struct {
  gaspi_network_t network_type;
  struct {
    struct {
      int netdev_id;
      unsigned int mtu, port_check;
    } ib;
    struct {
      unsigned int port;
    } tcp;
  } params;
} gaspi_dev_config_t;

// gaspi_config_set lowers a value that is above Offramp's limit. The getters return the values in effect. By default an
// allreduce takes up to 255 elements, and a passive message up to 1 MiB.
typedef struct gaspi_config {
  gaspi_number_t group_max, segment_max, queue_num, queue_size_max;
  gaspi_size_t transfer_size_max;
  gaspi_number_t notification_num, passive_queue_size_max;
  gaspi_size_t passive_transfer_size_max, allreduce_buf_size;
  gaspi_number_t allreduce_elem_max;
  gaspi_network_t network;
  gaspi_number_t build_infrastructure;
  void* user_defined;
  gaspi_number_t rw_list_elem_max;
  // GPI-2's settings, which have no effect.
  unsigned int logger, net_info, user_net, sn_port;
  int sn_persistent;
  gaspi_timeout_t sn_timeout;
  gaspi_dev_config_t dev_config;
} gaspi_config_t;

// Processes.

gaspi_return_t gaspi_config_get(gaspi_config_t* config);
gaspi_return_t gaspi_config_set(gaspi_config_t new_config);
gaspi_return_t gaspi_proc_init(gaspi_timeout_t timeout);
gaspi_return_t gaspi_proc_term(gaspi_timeout_t timeout);
gaspi_return_t gaspi_proc_num(gaspi_rank_t* proc_num);
gaspi_return_t gaspi_proc_rank(gaspi_rank_t* rank);
gaspi_return_t gaspi_proc_kill(gaspi_rank_t rank, gaspi_timeout_t timeout);
gaspi_return_t gaspi_connect(gaspi_rank_t rank, gaspi_timeout_t timeout);
gaspi_return_t gaspi_disconnect(gaspi_rank_t rank, gaspi_timeout_t timeout);
gaspi_return_t gaspi_state_vec_get(gaspi_state_vector_t state_vector);

// Groups.

gaspi_return_t gaspi_group_create(gaspi_group_t* group);
gaspi_return_t gaspi_group_add(gaspi_group_t group, gaspi_rank_t rank);
gaspi_return_t gaspi_group_commit(gaspi_group_t group, gaspi_timeout_t timeout);
gaspi_return_t gaspi_group_delete(gaspi_group_t group);
gaspi_return_t gaspi_group_num(gaspi_number_t* group_num);
gaspi_return_t gaspi_group_size(gaspi_group_t group, gaspi_number_t* group_size);
gaspi_return_t gaspi_group_ranks(gaspi_group_t group, gaspi_rank_t* group_ranks);

// Segments.

gaspi_return_t gaspi_segment_alloc(gaspi_segment_id_t segment_id, gaspi_size_t size, gaspi_alloc_t alloc_policy);
gaspi_return_t gaspi_segment_bind(gaspi_segment_id_t segment_id, gaspi_pointer_t pointer, gaspi_size_t size,
                                  gaspi_memory_description_t memory_description);
gaspi_return_t gaspi_segment_register(gaspi_segment_id_t segment_id, gaspi_rank_t rank, gaspi_timeout_t timeout);
gaspi_return_t gaspi_segment_create(gaspi_segment_id_t segment_id, gaspi_size_t size, gaspi_group_t group,
                                    gaspi_timeout_t timeout, gaspi_alloc_t alloc_policy);
gaspi_return_t gaspi_segment_use(gaspi_segment_id_t segment_id, gaspi_pointer_t pointer, gaspi_size_t size,
                                 gaspi_group_t group, gaspi_timeout_t timeout,
                                 gaspi_memory_description_t memory_description);
gaspi_return_t gaspi_segment_delete(gaspi_segment_id_t segment_id);
gaspi_return_t gaspi_segment_num(gaspi_number_t* segment_num);
gaspi_return_t gaspi_segment_list(gaspi_number_t num, gaspi_segment_id_t* segment_id_list);
gaspi_return_t gaspi_segment_ptr(gaspi_segment_id_t segment_id, gaspi_pointer_t* pointer);

// One-sided communication.

gaspi_return_t gaspi_write(gaspi_segment_id_t segment_id_local, gaspi_offset_t offset_local, gaspi_rank_t rank,
                           gaspi_segment_id_t segment_id_remote, gaspi_offset_t offset_remote, gaspi_size_t size,
                           gaspi_queue_id_t queue, gaspi_timeout_t timeout);
gaspi_return_t gaspi_read(gaspi_segment_id_t segment_id_local, gaspi_offset_t offset_local, gaspi_rank_t rank,
                          gaspi_segment_id_t segment_id_remote, gaspi_offset_t offset_remote, gaspi_size_t size,
                          gaspi_queue_id_t queue, gaspi_timeout_t timeout);
gaspi_return_t gaspi_write_notify(gaspi_segment_id_t segment_id_local, gaspi_offset_t offset_local, gaspi_rank_t rank,
                                  gaspi_segment_id_t segment_id_remote, gaspi_offset_t offset_remote, gaspi_size_t size,
                                  gaspi_notification_id_t notification_id, gaspi_notification_t notification_value,
                                  gaspi_queue_id_t queue, gaspi_timeout_t timeout);
gaspi_return_t gaspi_read_notify(gaspi_segment_id_t segment_id_local, gaspi_offset_t offset_local, gaspi_rank_t rank,
                                 gaspi_segment_id_t segment_id_remote, gaspi_offset_t offset_remote, gaspi_size_t size,
                                 gaspi_notification_id_t notification_id, gaspi_queue_id_t queue,
                                 gaspi_timeout_t timeout);
gaspi_return_t gaspi_write_list(gaspi_number_t num, const gaspi_segment_id_t* segment_id_local,
                                const gaspi_offset_t* offset_local, gaspi_rank_t rank,
                                const gaspi_segment_id_t* segment_id_remote, const gaspi_offset_t* offset_remote,
                                const gaspi_size_t* size, gaspi_queue_id_t queue, gaspi_timeout_t timeout);
gaspi_return_t gaspi_read_list(gaspi_number_t num, const gaspi_segment_id_t* segment_id_local,
                               const gaspi_offset_t* offset_local, gaspi_rank_t rank,
                               const gaspi_segment_id_t* segment_id_remote, const gaspi_offset_t* offset_remote,
                               const gaspi_size_t* size, gaspi_queue_id_t queue, gaspi_timeout_t timeout);
gaspi_return_t gaspi_write_list_notify(gaspi_number_t num, const gaspi_segment_id_t* segment_id_local,
                                       const gaspi_offset_t* offset_local, gaspi_rank_t rank,
                                       const gaspi_segment_id_t* segment_id_remote, const gaspi_offset_t* offset_remote,
                                       const gaspi_size_t* size, gaspi_segment_id_t segment_id_notification,
                                       gaspi_notification_id_t notification_id, gaspi_notification_t notification_value,
                                       gaspi_queue_id_t queue, gaspi_timeout_t timeout);
gaspi_return_t gaspi_read_list_notify(gaspi_number_t num, const gaspi_segment_id_t* segment_id_local,
                                      const gaspi_offset_t* offset_local, gaspi_rank_t rank,
                                      const gaspi_segment_id_t* segment_id_remote, const gaspi_offset_t* offset_remote,
                                      const gaspi_size_t* size, gaspi_segment_id_t segment_id_notification,
                                      gaspi_notification_id_t notification_id, gaspi_queue_id_t queue,
                                      gaspi_timeout_t timeout);
gaspi_return_t gaspi_notify(gaspi_segment_id_t segment_id_remote, gaspi_rank_t rank,
                            gaspi_notification_id_t notification_id, gaspi_notification_t notification_value,
                            gaspi_queue_id_t queue, gaspi_timeout_t timeout);
gaspi_return_t gaspi_notify_waitsome(gaspi_segment_id_t segment_id, gaspi_notification_id_t notification_begin,
                                     gaspi_number_t num, gaspi_notification_id_t* first_id, gaspi_timeout_t timeout);
gaspi_return_t gaspi_notify_reset(gaspi_segment_id_t segment_id, gaspi_notification_id_t notification_id,
                                  gaspi_notification_t* old_notification_val);
gaspi_return_t gaspi_wait(gaspi_queue_id_t queue, gaspi_timeout_t timeout);
gaspi_return_t gaspi_queue_create(gaspi_queue_id_t* queue, gaspi_timeout_t timeout);
gaspi_return_t gaspi_queue_delete(gaspi_queue_id_t queue);
gaspi_return_t gaspi_queue_size(gaspi_queue_id_t queue, gaspi_number_t* queue_size);
gaspi_return_t gaspi_queue_purge(gaspi_queue_id_t queue, gaspi_timeout_t timeout);

// Passive communication.

gaspi_return_t gaspi_passive_send(gaspi_segment_id_t segment_id_local, gaspi_offset_t offset_local, gaspi_rank_t rank,
                                  gaspi_size_t size, gaspi_timeout_t timeout);
gaspi_return_t gaspi_passive_receive(gaspi_segment_id_t segment_id_local, gaspi_offset_t offset_local,
                                     gaspi_rank_t* rank, gaspi_size_t size, gaspi_timeout_t timeout);
gaspi_return_t gaspi_passive_queue_purge(gaspi_timeout_t timeout);

// Atomics.

gaspi_return_t gaspi_atomic_fetch_add(gaspi_segment_id_t segment_id, gaspi_offset_t offset, gaspi_rank_t rank,
                                      gaspi_atomic_value_t value_add, gaspi_atomic_value_t* value_old,
                                      gaspi_timeout_t timeout);
gaspi_return_t gaspi_atomic_compare_swap(gaspi_segment_id_t segment_id, gaspi_offset_t offset, gaspi_rank_t rank,
                                         gaspi_atomic_value_t comparator, gaspi_atomic_value_t value_new,
                                         gaspi_atomic_value_t* value_old, gaspi_timeout_t timeout);

// Collectives.

gaspi_return_t gaspi_barrier(gaspi_group_t group, gaspi_timeout_t timeout);
gaspi_return_t gaspi_allreduce(gaspi_const_pointer_t buffer_send, gaspi_pointer_t buffer_receive, gaspi_number_t num,
                               gaspi_operation_t operation, gaspi_datatype_t datatype, gaspi_group_t group,
                               gaspi_timeout_t timeout);
gaspi_return_t gaspi_allreduce_user(gaspi_const_pointer_t buffer_send, gaspi_pointer_t buffer_receive,
                                    gaspi_number_t num, gaspi_size_t element_size,
                                    gaspi_reduce_operation_t reduce_operation, gaspi_reduce_state_t reduce_state,
                                    gaspi_group_t group, gaspi_timeout_t timeout);

// Getters.

gaspi_return_t gaspi_group_max(gaspi_number_t* group_max);
gaspi_return_t gaspi_segment_max(gaspi_number_t* segment_max);
gaspi_return_t gaspi_queue_num(gaspi_number_t* queue_num);
gaspi_return_t gaspi_queue_max(gaspi_number_t* queue_max);
gaspi_return_t gaspi_queue_size_max(gaspi_number_t* queue_size_max);
gaspi_return_t gaspi_transfer_size_max(gaspi_size_t* transfer_size_max);
gaspi_return_t gaspi_notification_num(gaspi_number_t* notification_num);
gaspi_return_t gaspi_passive_transfer_size_max(gaspi_size_t* transfer_size_max);
gaspi_return_t gaspi_atomic_max(gaspi_atomic_value_t* max_value);
gaspi_return_t gaspi_allreduce_buf_size(gaspi_size_t* buf_size);
gaspi_return_t gaspi_allreduce_elem_max(gaspi_number_t* elem_max);
gaspi_return_t gaspi_network_type(gaspi_network_t* network_type);
gaspi_return_t gaspi_build_infrastructure(gaspi_number_t* build_infrastructure);

// The environment, and profiling.

gaspi_return_t gaspi_version(float* version);
gaspi_return_t gaspi_time_get(gaspi_time_t* wtime);
gaspi_return_t gaspi_time_ticks(gaspi_time_t* resolution);
// The caller may free the message.
gaspi_return_t gaspi_print_error(gaspi_return_t error_code, gaspi_string_t* error_message);
gaspi_return_t gaspi_statistic_verbosity_level(gaspi_number_t verbosity_level);
gaspi_return_t gaspi_statistic_counter_max(gaspi_statistic_counter_t* counter_max);
gaspi_return_t gaspi_statistic_counter_info(gaspi_statistic_counter_t counter, gaspi_statistic_argument_t* argument,
                                            gaspi_string_t* counter_name, gaspi_string_t* counter_description,
                                            gaspi_number_t* verbosity_level);
gaspi_return_t gaspi_statistic_counter_get(gaspi_statistic_counter_t counter, gaspi_number_t argument,
                                           gaspi_number_t* value);
gaspi_return_t gaspi_statistic_counter_reset(gaspi_statistic_counter_t counter);
gaspi_return_t gaspi_pcontrol(gaspi_pointer_t argument);

// GPI-2's extensions.

gaspi_return_t gaspi_initialized(gaspi_number_t* initialized);
gaspi_return_t gaspi_proc_local_rank(gaspi_rank_t* local_rank);
gaspi_return_t gaspi_proc_local_num(gaspi_rank_t* local_num);
gaspi_return_t gaspi_proc_ping(gaspi_rank_t rank, gaspi_timeout_t timeout);
gaspi_return_t gaspi_segment_avail_local(gaspi_segment_id_t* segment_id);
// Works for this rank's segment, and for another rank's that was created together with it under the same id.
gaspi_return_t gaspi_segment_size(gaspi_segment_id_t segment_id, gaspi_rank_t rank, gaspi_size_t* size);
gaspi_return_t gaspi_rw_list_elem_max(gaspi_number_t* elem_max);
gaspi_return_t gaspi_transfer_size_min(gaspi_size_t* transfer_size_min);
gaspi_return_t gaspi_passive_transfer_size_min(gaspi_size_t* transfer_size_min);
// The rate of the clock that gaspi_time_cycles reads, which counts nanoseconds.
gaspi_return_t gaspi_cpu_frequency(float* mhz);
gaspi_return_t gaspi_numa_socket(unsigned char* socket);
gaspi_return_t gaspi_set_socket_affinity(unsigned char socket);
gaspi_string_t gaspi_error_str(gaspi_return_t error_code);
// Both print to this rank's standard output.
void gaspi_printf(const char* format, ...);
void gaspi_printf_to(gaspi_rank_t rank, const char* format, ...);

// In GPI-2, two of the standard's procedures have a different result type. The macros and overloads below select these
// variants by that type.
gaspi_return_t gaspi_time_cycles(gaspi_cycles_t* ticks);
gaspi_return_t gaspi_statistic_counter_get_long(gaspi_statistic_counter_t counter, gaspi_number_t argument,
                                                unsigned long* value);

// The standard's header and GPI-2 disagree on an argument's type in two procedures. These variants take the standard's
// type. The library owns the returned vector, which is valid until the next call.
gaspi_return_t gaspi_state_vec_lend(gaspi_state_vector_t* state_vector);
typedef gaspi_return_t (*gaspi_short_reduce_operation_t)(gaspi_const_pointer_t operand_one,
                                                         gaspi_const_pointer_t operand_two, gaspi_pointer_t result,
                                                         gaspi_reduce_state_t state, gaspi_timeout_t timeout);
gaspi_return_t gaspi_allreduce_user_short(gaspi_const_pointer_t buffer_send, gaspi_pointer_t buffer_receive,
                                          gaspi_number_t num, gaspi_size_t element_size,
                                          gaspi_short_reduce_operation_t reduce_operation,
                                          gaspi_reduce_state_t reduce_state, gaspi_group_t group,
                                          gaspi_timeout_t timeout);

#pragma GCC visibility pop
#ifdef __cplusplus
}
extern "C++" {
inline gaspi_return_t gaspi_time_ticks(gaspi_cycles_t* ticks) { return gaspi_time_cycles(ticks); }
inline gaspi_return_t gaspi_statistic_counter_get(gaspi_statistic_counter_t counter, gaspi_number_t argument,
                                                  unsigned long* value) {
  return gaspi_statistic_counter_get_long(counter, argument, value);
}
inline gaspi_return_t gaspi_state_vec_get(gaspi_state_vector_t* state_vector) {
  return gaspi_state_vec_lend(state_vector);
}
inline gaspi_return_t gaspi_allreduce_user(gaspi_const_pointer_t send, gaspi_pointer_t receive, gaspi_number_t num,
                                           gaspi_size_t element_size, gaspi_short_reduce_operation_t operation,
                                           gaspi_reduce_state_t state, gaspi_group_t group, gaspi_timeout_t timeout) {
  return gaspi_allreduce_user_short(send, receive, num, element_size, operation, state, group, timeout);
}
}
#else
#define GASPI_BY_TYPE_(result, standard, wide) \
  (__extension__ _Generic(result, unsigned long* : wide, default : standard))
#define gaspi_time_ticks(result) GASPI_BY_TYPE_(result, gaspi_time_ticks, gaspi_time_cycles)(result)
#define gaspi_statistic_counter_get(counter, argument, value) \
  GASPI_BY_TYPE_(value, gaspi_statistic_counter_get, gaspi_statistic_counter_get_long)(counter, argument, value)
#define gaspi_state_vec_get(vector) \
  (__extension__ _Generic(vector, gaspi_state_vector_t * : gaspi_state_vec_lend, default : gaspi_state_vec_get))(vector)
#define gaspi_allreduce_user(send, receive, num, size, operation, ...) \
  (__extension__ _Generic(operation, gaspi_short_reduce_operation_t    \
                          : gaspi_allreduce_user_short, default        \
                          : gaspi_allreduce_user))(send, receive, num, size, operation, __VA_ARGS__)
#endif
#endif  // GASPI_H
