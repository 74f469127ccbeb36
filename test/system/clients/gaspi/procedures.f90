! The calls whose Fortran types differ from C's, and that the halo example does not make. Two ranks run it.
module reductions
  use gaspi
  implicit none
contains
  integer(gaspi_return_t) function multiply(one, two, product, state, num, element_size, timeout) bind(C)
    integer(gaspi_number_t), value :: num
    integer(c_int) :: one(num), two(num), product(num)
    type(c_ptr), value :: state
    integer(gaspi_size_t), value :: element_size
    integer(gaspi_timeout_t), value :: timeout
    product = one * two
    multiply = merge(GASPI_SUCCESS, GASPI_ERROR, element_size == 4 .and. timeout == GASPI_BLOCK)
  end function
end module

program procedures
  use reductions
  implicit none
  integer(gaspi_segment_id_t), parameter :: segment = -56  ! 200 in C.
  integer(gaspi_segment_id_t), target :: segments(2) = segment
  integer(gaspi_offset_t), target :: sources(2) = [8, 0], targets(2) = [16, 24], copies(2) = [32, 40], sizes(2) = 8
  integer(gaspi_rank_t) :: rank, other, sender
  integer(gaspi_queue_id_t) :: queue
  integer(gaspi_atomic_value_t) :: old
  integer(c_long), pointer :: words(:)
  integer(c_int), target :: factor, product
  integer(gaspi_state_t), target :: states(2) = -1
  integer :: id = -1, number
  type(gaspi_config_t) :: config
  type(c_ptr) :: memory

  call ok(gaspi_config_get(config))
  call check(config%allreduce_elem_max == 255 .and. config%rw_list_elem_max == 255)
  config%queue_num = 2
  call ok(gaspi_config_set(config))
  call ok(gaspi_proc_init(60000))
  call ok(gaspi_proc_rank(rank))
  other = 1_gaspi_rank_t - rank
  call ok(gaspi_queue_create(queue, GASPI_BLOCK))
  call check(queue == 2)
  call ok(gaspi_segment_alloc(segment, 64_gaspi_size_t, GASPI_MEM_INITIALIZED))
  call ok(gaspi_segment_register(segment, other, GASPI_BLOCK))
  call ok(gaspi_segment_ptr(segment, memory))
  call c_f_pointer(memory, words, [8])
  words(1:2) = [10, 20] + rank
  call check(gaspi_notify_waitsome(segment, 0, 65536, id, GASPI_TEST) == GASPI_TIMEOUT)
  call check(gaspi_notify(segment, other, 65536, 1, queue, GASPI_BLOCK) == GASPI_ERR_INV_NOTIF_ID)
  call ok(gaspi_barrier(GASPI_GROUP_ALL, GASPI_BLOCK))

  call ok(gaspi_write_list_notify(2, c_loc(segments), c_loc(sources), other, c_loc(segments), c_loc(targets), &
                                  c_loc(sizes), segment, 40000, 7, queue, GASPI_BLOCK))
  call ok(gaspi_read_list(2, c_loc(segments), c_loc(copies), other, c_loc(segments), c_loc(sources), c_loc(sizes), &
                          queue, GASPI_BLOCK))
  call ok(gaspi_wait(queue, GASPI_BLOCK))
  call ok(gaspi_notify_waitsome(segment, 0, 65536, id, GASPI_BLOCK))
  call ok(gaspi_notify_reset(segment, id, number))
  call check(id == 40000 .and. number == 7 .and. all(words(3:6) == [20, 10, 20, 10] + other))

  call ok(gaspi_atomic_fetch_add(segment, 48_gaspi_offset_t, other, -2_c_long, old, GASPI_BLOCK))
  call ok(gaspi_atomic_compare_swap(segment, 48_gaspi_offset_t, other, -2_c_long, 5_c_long, old, GASPI_BLOCK))
  call check(old == -2)
  if (rank == 1) call ok(gaspi_passive_send(segment, 0_c_long, other, 8_c_long, GASPI_BLOCK))
  if (rank == 0) call ok(gaspi_passive_receive(segment, 56_c_long, sender, 8_c_long, GASPI_BLOCK))
  if (rank == 0) call check(sender == 1 .and. words(8) == 11)

  factor = 3 + rank
  call ok(gaspi_allreduce_user(c_loc(factor), c_loc(product), 1, 4_gaspi_size_t, c_funloc(multiply), c_null_ptr, &
                               GASPI_GROUP_ALL, GASPI_BLOCK))
  call ok(gaspi_state_vec_get(c_loc(states)))
  call check(product == 12 .and. words(7) == 5 .and. all(states == GASPI_STATE_HEALTHY))
  call gaspi_printf("100%s done" // c_new_line // c_null_char)
  call ok(gaspi_proc_term(GASPI_BLOCK))

contains
  subroutine check(holds)
    logical :: holds
    if (.not. holds) error stop
  end subroutine

  subroutine ok(result)
    integer(gaspi_return_t) :: result
    call check(result == GASPI_SUCCESS)
  end subroutine
end program
