! GASPI 17.1 on Offramp. The standard describes each procedure, and docs/clients/gaspi.md has the differences.
! These modules hold no code, so a program needs only their .mod files and the library.

module gaspi_types
  use, intrinsic :: iso_c_binding
  implicit none

  integer, parameter :: gaspi_group_t = c_signed_char, gaspi_queue_id_t = c_signed_char, &
      gaspi_segment_id_t = c_signed_char, gaspi_state_t = c_signed_char
  integer, parameter :: gaspi_rank_t = c_short, gaspi_short = c_short
  integer, parameter :: gaspi_int = c_int, gaspi_return_t = c_int, gaspi_timeout_t = c_int, gaspi_number_t = c_int, &
      gaspi_notification_id_t = c_int, gaspi_notification_t = c_int, gaspi_alloc_t = c_int, &
      gaspi_memory_description_t = c_int, gaspi_operation_t = c_int, gaspi_datatype_t = c_int, &
      gaspi_network_t = c_int, gaspi_statistic_counter_t = c_int, gaspi_statistic_argument_t = c_int
  integer, parameter :: gaspi_long = c_long, gaspi_size_t = c_long, gaspi_offset_t = c_long, &
      gaspi_atomic_value_t = c_long, gaspi_time_t = c_long, gaspi_cycles_t = c_long
  integer, parameter :: gaspi_char = c_char, gaspi_float = c_float, gaspi_double = c_double

  integer(gaspi_group_t), parameter :: GASPI_GROUP_ALL = 0
  integer(gaspi_timeout_t), parameter :: GASPI_BLOCK = -1, GASPI_TEST = 0
  integer(gaspi_alloc_t), parameter :: GASPI_ALLOC_DEFAULT = 0, GASPI_MEM_UNINITIALIZED = 0, GASPI_MEM_INITIALIZED = 1
  enum, bind(C)
    enumerator :: GASPI_ERROR = -1, GASPI_SUCCESS, GASPI_TIMEOUT, GASPI_ERR_EMFILE, GASPI_ERR_ENV, &
        GASPI_ERR_SN_PORT, GASPI_ERR_CONFIG, GASPI_ERR_NOINIT, GASPI_ERR_INITED, GASPI_ERR_NULLPTR, &
        GASPI_ERR_INV_SEGSIZE, GASPI_ERR_INV_SEG, GASPI_ERR_INV_GROUP, GASPI_ERR_INV_RANK, GASPI_ERR_INV_QUEUE, &
        GASPI_ERR_INV_LOC_OFF, GASPI_ERR_INV_REM_OFF, GASPI_ERR_INV_COMMSIZE, GASPI_ERR_INV_NOTIF_VAL, &
        GASPI_ERR_INV_NOTIF_ID, GASPI_ERR_INV_NUM, GASPI_ERR_INV_SIZE, GASPI_ERR_MANY_SEG, GASPI_ERR_MANY_GRP, &
        GASPI_QUEUE_FULL, GASPI_ERR_UNALIGN_OFF, GASPI_ERR_ACTIVE_COLL, GASPI_ERR_DEVICE, GASPI_ERR_SN, &
        GASPI_ERR_MEMALLOC
  end enum
  enum, bind(C)
    enumerator :: GASPI_TOPOLOGY_NONE, GASPI_TOPOLOGY_STATIC, GASPI_TOPOLOGY_DYNAMIC
  end enum
  enum, bind(C)
    enumerator :: GASPI_IB, GASPI_ROCE, GASPI_ETHERNET, GASPI_GEMINI, GASPI_ARIES
  end enum
  enum, bind(C)
    enumerator :: GASPI_STATE_HEALTHY, GASPI_STATE_CORRUPT
  end enum
  enum, bind(C)
    enumerator :: GASPI_STATISTIC_ARGUMENT_NONE, GASPI_STATISTIC_ARGUMENT_RANK
  end enum
  enum, bind(C)
    enumerator :: GASPI_OP_MIN, GASPI_OP_MAX, GASPI_OP_SUM
  end enum
  enum, bind(C)
    enumerator :: GASPI_TYPE_INT, GASPI_TYPE_UINT, GASPI_TYPE_FLOAT, GASPI_TYPE_DOUBLE, GASPI_TYPE_LONG, &
        GASPI_TYPE_ULONG
  end enum

  type, bind(C) :: gaspi_config_t
    integer(gaspi_number_t) :: group_max, segment_max, queue_num, queue_size_max
    integer(gaspi_size_t) :: transfer_size_max
    integer(gaspi_number_t) :: notification_num, passive_queue_size_max
    integer(gaspi_size_t) :: passive_transfer_size_max, allreduce_buf_size
    integer(gaspi_number_t) :: allreduce_elem_max
    integer(gaspi_network_t) :: network
    integer(gaspi_number_t) :: build_infrastructure
    type(c_ptr) :: user_defined
    integer(gaspi_number_t) :: rw_list_elem_max
    ! GPI-2's settings, which have no effect.
    integer(c_int) :: logger, net_info, user_net, sn_port, sn_persistent
    integer(c_long) :: sn_timeout
    integer(c_int) :: dev_config(5)
  end type
end module gaspi_types

module gaspi
  use gaspi_types
  implicit none

  ! An array is passed as its c_loc. Text that is returned ends with c_null_char, within 64 characters.
  interface
    integer(gaspi_return_t) function gaspi_config_get(config) bind(C)
      import
      type(gaspi_config_t) :: config
    end function
    integer(gaspi_return_t) function gaspi_config_set(new_config) bind(C)
      import
      type(gaspi_config_t), value :: new_config
    end function
    integer(gaspi_return_t) function gaspi_proc_init(timeout_ms) bind(C, name="gaspi_fortran_proc_init")
      import
      integer(gaspi_timeout_t), value :: timeout_ms
    end function
    integer(gaspi_return_t) function gaspi_proc_term(timeout_ms) bind(C, name="gaspi_fortran_proc_term")
      import
      integer(gaspi_timeout_t), value :: timeout_ms
    end function
    integer(gaspi_return_t) function gaspi_proc_num(proc_num) bind(C)
      import
      integer(gaspi_rank_t) :: proc_num
    end function
    integer(gaspi_return_t) function gaspi_proc_rank(rank) bind(C)
      import
      integer(gaspi_rank_t) :: rank
    end function
    integer(gaspi_return_t) function gaspi_proc_kill(rank, timeout_ms) bind(C, name="gaspi_fortran_proc_kill")
      import
      integer(gaspi_rank_t), value :: rank
      integer(gaspi_timeout_t), value :: timeout_ms
    end function
    integer(gaspi_return_t) function gaspi_connect(rank, timeout_ms) bind(C, name="gaspi_fortran_connect")
      import
      integer(gaspi_rank_t), value :: rank
      integer(gaspi_timeout_t), value :: timeout_ms
    end function
    integer(gaspi_return_t) function gaspi_disconnect(rank, timeout_ms) bind(C, name="gaspi_fortran_disconnect")
      import
      integer(gaspi_rank_t), value :: rank
      integer(gaspi_timeout_t), value :: timeout_ms
    end function
    integer(gaspi_return_t) function gaspi_state_vec_get(state_vector) bind(C)
      import
      type(c_ptr), value :: state_vector
    end function
    integer(gaspi_return_t) function gaspi_group_create(group) bind(C)
      import
      integer(gaspi_group_t) :: group
    end function
    integer(gaspi_return_t) function gaspi_group_add(group, rank) bind(C)
      import
      integer(gaspi_group_t), value :: group
      integer(gaspi_rank_t), value :: rank
    end function
    integer(gaspi_return_t) function gaspi_group_commit(group, timeout_ms) &
        bind(C, name="gaspi_fortran_group_commit")
      import
      integer(gaspi_group_t), value :: group
      integer(gaspi_timeout_t), value :: timeout_ms
    end function
    integer(gaspi_return_t) function gaspi_group_delete(group) bind(C)
      import
      integer(gaspi_group_t), value :: group
    end function
    integer(gaspi_return_t) function gaspi_group_num(group_num) bind(C)
      import
      integer(gaspi_number_t) :: group_num
    end function
    integer(gaspi_return_t) function gaspi_group_size(group, group_size) bind(C)
      import
      integer(gaspi_group_t), value :: group
      integer(gaspi_number_t) :: group_size
    end function
    integer(gaspi_return_t) function gaspi_group_ranks(group, group_ranks) bind(C)
      import
      integer(gaspi_group_t), value :: group
      type(c_ptr), value :: group_ranks
    end function
    integer(gaspi_return_t) function gaspi_segment_alloc(segment_id, size, alloc_policy) &
        bind(C, name="gaspi_fortran_segment_alloc")
      import
      integer(gaspi_segment_id_t), value :: segment_id
      integer(gaspi_size_t), value :: size
      integer(gaspi_alloc_t), value :: alloc_policy
    end function
    integer(gaspi_return_t) function gaspi_segment_bind(segment_id, pointer, size, memory_description) bind(C)
      import
      integer(gaspi_segment_id_t), value :: segment_id
      type(c_ptr), value :: pointer
      integer(gaspi_size_t), value :: size
      integer(gaspi_memory_description_t), value :: memory_description
    end function
    integer(gaspi_return_t) function gaspi_segment_register(segment_id, rank, timeout_ms) &
        bind(C, name="gaspi_fortran_segment_register")
      import
      integer(gaspi_segment_id_t), value :: segment_id
      integer(gaspi_rank_t), value :: rank
      integer(gaspi_timeout_t), value :: timeout_ms
    end function
    integer(gaspi_return_t) function gaspi_segment_create(segment_id, size, group, timeout_ms, alloc_policy) &
        bind(C, name="gaspi_fortran_segment_create")
      import
      integer(gaspi_segment_id_t), value :: segment_id
      integer(gaspi_size_t), value :: size
      integer(gaspi_group_t), value :: group
      integer(gaspi_timeout_t), value :: timeout_ms
      integer(gaspi_alloc_t), value :: alloc_policy
    end function
    integer(gaspi_return_t) function gaspi_segment_use(segment_id, pointer, size, group, timeout_ms, &
        memory_description) bind(C, name="gaspi_fortran_segment_use")
      import
      integer(gaspi_segment_id_t), value :: segment_id
      type(c_ptr), value :: pointer
      integer(gaspi_size_t), value :: size
      integer(gaspi_group_t), value :: group
      integer(gaspi_timeout_t), value :: timeout_ms
      integer(gaspi_memory_description_t), value :: memory_description
    end function
    integer(gaspi_return_t) function gaspi_segment_delete(segment_id) bind(C)
      import
      integer(gaspi_segment_id_t), value :: segment_id
    end function
    integer(gaspi_return_t) function gaspi_segment_num(segment_num) bind(C)
      import
      integer(gaspi_number_t) :: segment_num
    end function
    integer(gaspi_return_t) function gaspi_segment_list(num, segment_id_list) bind(C)
      import
      integer(gaspi_number_t), value :: num
      type(c_ptr), value :: segment_id_list
    end function
    integer(gaspi_return_t) function gaspi_segment_ptr(segment_id, ptr) bind(C)
      import
      integer(gaspi_segment_id_t), value :: segment_id
      type(c_ptr) :: ptr
    end function
    integer(gaspi_return_t) function gaspi_write(segment_id_local, offset_local, rank, segment_id_remote, &
        offset_remote, size, queue, timeout_ms) bind(C, name="gaspi_fortran_write")
      import
      integer(gaspi_segment_id_t), value :: segment_id_local, segment_id_remote
      integer(gaspi_offset_t), value :: offset_local, offset_remote
      integer(gaspi_rank_t), value :: rank
      integer(gaspi_size_t), value :: size
      integer(gaspi_queue_id_t), value :: queue
      integer(gaspi_timeout_t), value :: timeout_ms
    end function
    integer(gaspi_return_t) function gaspi_read(segment_id_local, offset_local, rank, segment_id_remote, &
        offset_remote, size, queue, timeout_ms) bind(C, name="gaspi_fortran_read")
      import
      integer(gaspi_segment_id_t), value :: segment_id_local, segment_id_remote
      integer(gaspi_offset_t), value :: offset_local, offset_remote
      integer(gaspi_rank_t), value :: rank
      integer(gaspi_size_t), value :: size
      integer(gaspi_queue_id_t), value :: queue
      integer(gaspi_timeout_t), value :: timeout_ms
    end function
    integer(gaspi_return_t) function gaspi_write_notify(segment_id_local, offset_local, rank, segment_id_remote, &
        offset_remote, size, notification_id, notification_value, queue, timeout_ms) &
        bind(C, name="gaspi_fortran_write_notify")
      import
      integer(gaspi_segment_id_t), value :: segment_id_local, segment_id_remote
      integer(gaspi_offset_t), value :: offset_local, offset_remote
      integer(gaspi_rank_t), value :: rank
      integer(gaspi_size_t), value :: size
      integer(gaspi_notification_id_t), value :: notification_id
      integer(gaspi_notification_t), value :: notification_value
      integer(gaspi_queue_id_t), value :: queue
      integer(gaspi_timeout_t), value :: timeout_ms
    end function
    integer(gaspi_return_t) function gaspi_read_notify(segment_id_local, offset_local, rank, segment_id_remote, &
        offset_remote, size, notification_id, queue, timeout_ms) bind(C, name="gaspi_fortran_read_notify")
      import
      integer(gaspi_segment_id_t), value :: segment_id_local, segment_id_remote
      integer(gaspi_offset_t), value :: offset_local, offset_remote
      integer(gaspi_rank_t), value :: rank
      integer(gaspi_size_t), value :: size
      integer(gaspi_notification_id_t), value :: notification_id
      integer(gaspi_queue_id_t), value :: queue
      integer(gaspi_timeout_t), value :: timeout_ms
    end function
    integer(gaspi_return_t) function gaspi_write_list(num, segment_id_local, offset_local, rank, segment_id_remote, &
        offset_remote, size, queue, timeout_ms) bind(C, name="gaspi_fortran_write_list")
      import
      integer(gaspi_number_t), value :: num
      type(c_ptr), value :: segment_id_local, offset_local, segment_id_remote, offset_remote, size
      integer(gaspi_rank_t), value :: rank
      integer(gaspi_queue_id_t), value :: queue
      integer(gaspi_timeout_t), value :: timeout_ms
    end function
    integer(gaspi_return_t) function gaspi_read_list(num, segment_id_local, offset_local, rank, segment_id_remote, &
        offset_remote, size, queue, timeout_ms) bind(C, name="gaspi_fortran_read_list")
      import
      integer(gaspi_number_t), value :: num
      type(c_ptr), value :: segment_id_local, offset_local, segment_id_remote, offset_remote, size
      integer(gaspi_rank_t), value :: rank
      integer(gaspi_queue_id_t), value :: queue
      integer(gaspi_timeout_t), value :: timeout_ms
    end function
    integer(gaspi_return_t) function gaspi_write_list_notify(num, segment_id_local, offset_local, rank, &
        segment_id_remote, offset_remote, size, segment_id_notification, notification_id, notification_value, queue, &
        timeout_ms) bind(C, name="gaspi_fortran_write_list_notify")
      import
      integer(gaspi_number_t), value :: num
      type(c_ptr), value :: segment_id_local, offset_local, segment_id_remote, offset_remote, size
      integer(gaspi_rank_t), value :: rank
      integer(gaspi_segment_id_t), value :: segment_id_notification
      integer(gaspi_notification_id_t), value :: notification_id
      integer(gaspi_notification_t), value :: notification_value
      integer(gaspi_queue_id_t), value :: queue
      integer(gaspi_timeout_t), value :: timeout_ms
    end function
    integer(gaspi_return_t) function gaspi_read_list_notify(num, segment_id_local, offset_local, rank, &
        segment_id_remote, offset_remote, size, segment_id_notification, notification_id, queue, timeout_ms) &
        bind(C, name="gaspi_fortran_read_list_notify")
      import
      integer(gaspi_number_t), value :: num
      type(c_ptr), value :: segment_id_local, offset_local, segment_id_remote, offset_remote, size
      integer(gaspi_rank_t), value :: rank
      integer(gaspi_segment_id_t), value :: segment_id_notification
      integer(gaspi_notification_id_t), value :: notification_id
      integer(gaspi_queue_id_t), value :: queue
      integer(gaspi_timeout_t), value :: timeout_ms
    end function
    integer(gaspi_return_t) function gaspi_notify(segment_id_remote, rank, notification_id, notification_value, &
        queue, timeout_ms) bind(C, name="gaspi_fortran_notify")
      import
      integer(gaspi_segment_id_t), value :: segment_id_remote
      integer(gaspi_rank_t), value :: rank
      integer(gaspi_notification_id_t), value :: notification_id
      integer(gaspi_notification_t), value :: notification_value
      integer(gaspi_queue_id_t), value :: queue
      integer(gaspi_timeout_t), value :: timeout_ms
    end function
    integer(gaspi_return_t) function gaspi_notify_waitsome(segment_id_local, notification_begin, num, first_id, &
        timeout_ms) bind(C, name="gaspi_fortran_notify_waitsome")
      import
      integer(gaspi_segment_id_t), value :: segment_id_local
      integer(gaspi_notification_id_t), value :: notification_begin
      integer(gaspi_number_t), value :: num
      integer(gaspi_notification_id_t) :: first_id
      integer(gaspi_timeout_t), value :: timeout_ms
    end function
    integer(gaspi_return_t) function gaspi_notify_reset(segment_id_local, notification_id, old_notification_val) &
        bind(C, name="gaspi_fortran_notify_reset")
      import
      integer(gaspi_segment_id_t), value :: segment_id_local
      integer(gaspi_notification_id_t), value :: notification_id
      integer(gaspi_notification_t) :: old_notification_val
    end function
    integer(gaspi_return_t) function gaspi_wait(queue, timeout_ms) bind(C, name="gaspi_fortran_wait")
      import
      integer(gaspi_queue_id_t), value :: queue
      integer(gaspi_timeout_t), value :: timeout_ms
    end function
    integer(gaspi_return_t) function gaspi_queue_create(queue, timeout_ms) &
        bind(C, name="gaspi_fortran_queue_create")
      import
      integer(gaspi_queue_id_t) :: queue
      integer(gaspi_timeout_t), value :: timeout_ms
    end function
    integer(gaspi_return_t) function gaspi_queue_delete(queue) bind(C)
      import
      integer(gaspi_queue_id_t), value :: queue
    end function
    integer(gaspi_return_t) function gaspi_queue_size(queue, queue_size) bind(C)
      import
      integer(gaspi_queue_id_t), value :: queue
      integer(gaspi_number_t) :: queue_size
    end function
    integer(gaspi_return_t) function gaspi_queue_purge(queue, timeout_ms) bind(C, name="gaspi_fortran_queue_purge")
      import
      integer(gaspi_queue_id_t), value :: queue
      integer(gaspi_timeout_t), value :: timeout_ms
    end function
    integer(gaspi_return_t) function gaspi_passive_send(segment_id_local, offset_local, rank, size, timeout_ms) &
        bind(C, name="gaspi_fortran_passive_send")
      import
      integer(gaspi_segment_id_t), value :: segment_id_local
      integer(gaspi_offset_t), value :: offset_local
      integer(gaspi_rank_t), value :: rank
      integer(gaspi_size_t), value :: size
      integer(gaspi_timeout_t), value :: timeout_ms
    end function
    integer(gaspi_return_t) function gaspi_passive_receive(segment_id_local, offset_local, rem_rank, size, &
        timeout_ms) bind(C, name="gaspi_fortran_passive_receive")
      import
      integer(gaspi_segment_id_t), value :: segment_id_local
      integer(gaspi_offset_t), value :: offset_local
      integer(gaspi_rank_t) :: rem_rank
      integer(gaspi_size_t), value :: size
      integer(gaspi_timeout_t), value :: timeout_ms
    end function
    integer(gaspi_return_t) function gaspi_passive_queue_purge(timeout_ms) &
        bind(C, name="gaspi_fortran_passive_queue_purge")
      import
      integer(gaspi_timeout_t), value :: timeout_ms
    end function
    integer(gaspi_return_t) function gaspi_atomic_fetch_add(segment_id, offset, rank, val_add, val_old, timeout_ms) &
        bind(C, name="gaspi_fortran_atomic_fetch_add")
      import
      integer(gaspi_segment_id_t), value :: segment_id
      integer(gaspi_offset_t), value :: offset
      integer(gaspi_rank_t), value :: rank
      integer(gaspi_atomic_value_t), value :: val_add
      integer(gaspi_atomic_value_t) :: val_old
      integer(gaspi_timeout_t), value :: timeout_ms
    end function
    integer(gaspi_return_t) function gaspi_atomic_compare_swap(segment_id, offset, rank, comparator, val_new, &
        val_old, timeout_ms) bind(C, name="gaspi_fortran_atomic_compare_swap")
      import
      integer(gaspi_segment_id_t), value :: segment_id
      integer(gaspi_offset_t), value :: offset
      integer(gaspi_rank_t), value :: rank
      integer(gaspi_atomic_value_t), value :: comparator, val_new
      integer(gaspi_atomic_value_t) :: val_old
      integer(gaspi_timeout_t), value :: timeout_ms
    end function
    integer(gaspi_return_t) function gaspi_barrier(group, timeout_ms) bind(C, name="gaspi_fortran_barrier")
      import
      integer(gaspi_group_t), value :: group
      integer(gaspi_timeout_t), value :: timeout_ms
    end function
    integer(gaspi_return_t) function gaspi_allreduce(buffer_send, buffer_receive, num, operation, datatyp, group, &
        timeout_ms) bind(C, name="gaspi_fortran_allreduce")
      import
      type(c_ptr), value :: buffer_send, buffer_receive
      integer(gaspi_number_t), value :: num
      integer(gaspi_operation_t), value :: operation
      integer(gaspi_datatype_t), value :: datatyp
      integer(gaspi_group_t), value :: group
      integer(gaspi_timeout_t), value :: timeout_ms
    end function
    integer(gaspi_return_t) function gaspi_allreduce_user(buffer_send, buffer_receive, num, element_size, &
        reduce_operation, reduce_state, group, timeout_ms) bind(C, name="gaspi_fortran_allreduce_user")
      import
      type(c_ptr), value :: buffer_send, buffer_receive, reduce_state
      integer(gaspi_number_t), value :: num
      integer(gaspi_size_t), value :: element_size
      type(c_funptr), value :: reduce_operation
      integer(gaspi_group_t), value :: group
      integer(gaspi_timeout_t), value :: timeout_ms
    end function
    integer(gaspi_return_t) function gaspi_group_max(group_max) bind(C)
      import
      integer(gaspi_number_t) :: group_max
    end function
    integer(gaspi_return_t) function gaspi_segment_max(segment_max) bind(C)
      import
      integer(gaspi_number_t) :: segment_max
    end function
    integer(gaspi_return_t) function gaspi_queue_num(queue_num) bind(C)
      import
      integer(gaspi_number_t) :: queue_num
    end function
    integer(gaspi_return_t) function gaspi_queue_max(queue_max) bind(C)
      import
      integer(gaspi_number_t) :: queue_max
    end function
    integer(gaspi_return_t) function gaspi_queue_size_max(queue_size_max) bind(C)
      import
      integer(gaspi_number_t) :: queue_size_max
    end function
    integer(gaspi_return_t) function gaspi_transfer_size_max(transfer_size_max) bind(C)
      import
      integer(gaspi_size_t) :: transfer_size_max
    end function
    integer(gaspi_return_t) function gaspi_notification_num(notification_num) bind(C)
      import
      integer(gaspi_number_t) :: notification_num
    end function
    integer(gaspi_return_t) function gaspi_passive_transfer_size_max(transfer_size_max) bind(C)
      import
      integer(gaspi_size_t) :: transfer_size_max
    end function
    integer(gaspi_return_t) function gaspi_atomic_max(max_value) bind(C)
      import
      integer(gaspi_atomic_value_t) :: max_value
    end function
    integer(gaspi_return_t) function gaspi_allreduce_buf_size(buf_size) bind(C)
      import
      integer(gaspi_size_t) :: buf_size
    end function
    integer(gaspi_return_t) function gaspi_allreduce_elem_max(elem_max) bind(C)
      import
      integer(gaspi_number_t) :: elem_max
    end function
    integer(gaspi_return_t) function gaspi_network_type(network_type) bind(C)
      import
      integer(gaspi_network_t) :: network_type
    end function
    integer(gaspi_return_t) function gaspi_build_infrastructure(build_infrastructure) bind(C)
      import
      integer(gaspi_number_t) :: build_infrastructure
    end function
    integer(gaspi_return_t) function gaspi_version(version) bind(C)
      import
      real(c_float) :: version
    end function
    integer(gaspi_return_t) function gaspi_time_get(wtime) bind(C, name="gaspi_fortran_time_get")
      import
      integer(gaspi_time_t) :: wtime
    end function
    integer(gaspi_return_t) function gaspi_time_ticks(resolution) bind(C, name="gaspi_fortran_time_ticks")
      import
      integer(gaspi_time_t) :: resolution
    end function
    integer(gaspi_return_t) function gaspi_print_error(error_code, error_message) &
        bind(C, name="gaspi_fortran_print_error")
      import
      integer(gaspi_return_t), value :: error_code
      character(kind=c_char), dimension(*) :: error_message
    end function
    integer(gaspi_return_t) function gaspi_statistic_verbosity_level(verbosity_level_) bind(C)
      import
      integer(gaspi_number_t), value :: verbosity_level_
    end function
    integer(gaspi_return_t) function gaspi_statistic_counter_max(counter_max) bind(C)
      import
      integer(gaspi_statistic_counter_t) :: counter_max
    end function
    integer(gaspi_return_t) function gaspi_statistic_counter_info(counter, counter_argument, counter_name, &
        counter_description, verbosity_level) bind(C, name="gaspi_fortran_statistic_counter_info")
      import
      integer(gaspi_statistic_counter_t), value :: counter
      integer(gaspi_statistic_argument_t) :: counter_argument
      character(kind=c_char), dimension(*) :: counter_name, counter_description
      integer(gaspi_number_t) :: verbosity_level
    end function
    integer(gaspi_return_t) function gaspi_statistic_counter_get(counter, argument, value_arg) bind(C)
      import
      integer(gaspi_statistic_counter_t), value :: counter
      integer(gaspi_number_t), value :: argument
      integer(gaspi_number_t) :: value_arg
    end function
    integer(gaspi_return_t) function gaspi_statistic_counter_reset(counter) bind(C)
      import
      integer(gaspi_statistic_counter_t), value :: counter
    end function
    integer(gaspi_return_t) function gaspi_pcontrol(argument) bind(C)
      import
      type(c_ptr), value :: argument
    end function
    integer(gaspi_return_t) function gaspi_initialized(initialized) bind(C)
      import
      integer(gaspi_number_t) :: initialized
    end function
    integer(gaspi_return_t) function gaspi_proc_local_rank(local_rank) bind(C)
      import
      integer(gaspi_rank_t) :: local_rank
    end function
    integer(gaspi_return_t) function gaspi_proc_local_num(local_num) bind(C)
      import
      integer(gaspi_rank_t) :: local_num
    end function
    integer(gaspi_return_t) function gaspi_proc_ping(rank, timeout_ms) bind(C, name="gaspi_fortran_proc_ping")
      import
      integer(gaspi_rank_t), value :: rank
      integer(gaspi_timeout_t), value :: timeout_ms
    end function
    integer(gaspi_return_t) function gaspi_segment_avail_local(segment_id) bind(C)
      import
      integer(gaspi_segment_id_t) :: segment_id
    end function
    integer(gaspi_return_t) function gaspi_segment_size(segment_id, rank, size) bind(C)
      import
      integer(gaspi_segment_id_t), value :: segment_id
      integer(gaspi_rank_t), value :: rank
      integer(gaspi_size_t) :: size
    end function
    integer(gaspi_return_t) function gaspi_rw_list_elem_max(elem_max) bind(C)
      import
      integer(gaspi_number_t) :: elem_max
    end function
    integer(gaspi_return_t) function gaspi_transfer_size_min(transfer_size_min) bind(C)
      import
      integer(gaspi_size_t) :: transfer_size_min
    end function
    integer(gaspi_return_t) function gaspi_passive_transfer_size_min(transfer_size_min) bind(C)
      import
      integer(gaspi_size_t) :: transfer_size_min
    end function
    integer(gaspi_return_t) function gaspi_cpu_frequency(mhz) bind(C)
      import
      real(c_float) :: mhz
    end function
    integer(gaspi_return_t) function gaspi_numa_socket(socket) bind(C)
      import
      integer(c_signed_char) :: socket
    end function
    integer(gaspi_return_t) function gaspi_set_socket_affinity(socket) bind(C)
      import
      integer(c_signed_char), value :: socket
    end function
    subroutine gaspi_printf(text) bind(C, name="gaspi_fortran_printf")
      import
      character(kind=c_char), dimension(*) :: text
    end subroutine
  end interface
end module gaspi

! GPI-2 keeps its extensions in a module of this name.
module gaspi_ext
  use gaspi
end module gaspi_ext

! The standard's examples use this name.
module gaspi_c_binding
  use gaspi
end module gaspi_c_binding
