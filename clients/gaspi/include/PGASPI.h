// The profiling interface. A tool defines gaspi_NAME itself, and calls pgaspi_NAME.
#ifndef PGASPI_H
#define PGASPI_H

#include "GASPI.h"

#ifdef __cplusplus
extern "C" {
#endif

// C++ overloads these, so their types are spelt out.
gaspi_return_t pgaspi_state_vec_get(gaspi_state_vector_t state_vector);
gaspi_return_t pgaspi_allreduce_user(gaspi_const_pointer_t buffer_send, gaspi_pointer_t buffer_receive,
                                     gaspi_number_t num, gaspi_size_t element_size,
                                     gaspi_reduce_operation_t reduce_operation, gaspi_reduce_state_t reduce_state,
                                     gaspi_group_t group, gaspi_timeout_t timeout);
gaspi_return_t pgaspi_time_ticks(gaspi_time_t* resolution);
gaspi_return_t pgaspi_statistic_counter_get(gaspi_statistic_counter_t counter, gaspi_number_t argument,
                                            gaspi_number_t* value);

#define GASPI_SHIFT_(name) extern __typeof__(gaspi_##name) pgaspi_##name
// clang-format off
GASPI_SHIFT_(config_get); GASPI_SHIFT_(config_set); GASPI_SHIFT_(proc_init); GASPI_SHIFT_(proc_term);
GASPI_SHIFT_(proc_num); GASPI_SHIFT_(proc_rank); GASPI_SHIFT_(proc_kill); GASPI_SHIFT_(connect);
GASPI_SHIFT_(disconnect); GASPI_SHIFT_(group_create); GASPI_SHIFT_(group_add);
GASPI_SHIFT_(group_commit); GASPI_SHIFT_(group_delete); GASPI_SHIFT_(group_num); GASPI_SHIFT_(group_size);
GASPI_SHIFT_(group_ranks); GASPI_SHIFT_(segment_alloc); GASPI_SHIFT_(segment_bind); GASPI_SHIFT_(segment_register);
GASPI_SHIFT_(segment_create); GASPI_SHIFT_(segment_use); GASPI_SHIFT_(segment_delete); GASPI_SHIFT_(segment_num);
GASPI_SHIFT_(segment_list); GASPI_SHIFT_(segment_ptr); GASPI_SHIFT_(write); GASPI_SHIFT_(read);
GASPI_SHIFT_(write_notify); GASPI_SHIFT_(read_notify); GASPI_SHIFT_(write_list); GASPI_SHIFT_(read_list);
GASPI_SHIFT_(write_list_notify); GASPI_SHIFT_(read_list_notify); GASPI_SHIFT_(notify); GASPI_SHIFT_(notify_waitsome);
GASPI_SHIFT_(notify_reset); GASPI_SHIFT_(wait); GASPI_SHIFT_(queue_create); GASPI_SHIFT_(queue_delete);
GASPI_SHIFT_(queue_size); GASPI_SHIFT_(queue_purge); GASPI_SHIFT_(passive_send); GASPI_SHIFT_(passive_receive);
GASPI_SHIFT_(passive_queue_purge); GASPI_SHIFT_(atomic_fetch_add); GASPI_SHIFT_(atomic_compare_swap);
GASPI_SHIFT_(barrier); GASPI_SHIFT_(allreduce); GASPI_SHIFT_(group_max);
GASPI_SHIFT_(segment_max); GASPI_SHIFT_(queue_num); GASPI_SHIFT_(queue_max); GASPI_SHIFT_(queue_size_max);
GASPI_SHIFT_(transfer_size_max); GASPI_SHIFT_(notification_num); GASPI_SHIFT_(passive_transfer_size_max);
GASPI_SHIFT_(atomic_max); GASPI_SHIFT_(allreduce_buf_size); GASPI_SHIFT_(allreduce_elem_max);
GASPI_SHIFT_(network_type); GASPI_SHIFT_(build_infrastructure); GASPI_SHIFT_(version); GASPI_SHIFT_(time_get);
GASPI_SHIFT_(print_error); GASPI_SHIFT_(statistic_verbosity_level); GASPI_SHIFT_(statistic_counter_max);
GASPI_SHIFT_(statistic_counter_info); GASPI_SHIFT_(statistic_counter_reset); GASPI_SHIFT_(pcontrol);
GASPI_SHIFT_(initialized); GASPI_SHIFT_(proc_local_rank); GASPI_SHIFT_(proc_local_num); GASPI_SHIFT_(proc_ping);
GASPI_SHIFT_(segment_avail_local); GASPI_SHIFT_(segment_size); GASPI_SHIFT_(rw_list_elem_max);
GASPI_SHIFT_(transfer_size_min); GASPI_SHIFT_(passive_transfer_size_min); GASPI_SHIFT_(cpu_frequency);
GASPI_SHIFT_(numa_socket); GASPI_SHIFT_(set_socket_affinity); GASPI_SHIFT_(time_cycles);
GASPI_SHIFT_(statistic_counter_get_long); GASPI_SHIFT_(state_vec_lend); GASPI_SHIFT_(allreduce_user_short);
// clang-format on

#ifdef __cplusplus
}
#endif

// A tracer defines these names, which GASPI.h has as macros in C.
#undef gaspi_allreduce_user
#undef gaspi_state_vec_get
#endif  // PGASPI_H
