! halo.c in Fortran: heat spreading down a plate, with each rank writing its outer rows into its neighbours' halos.
!
!   gfortran docs/examples/halo.f90 $(offramp gaspi-library --fortran) -o halo
!   offramp lab -- offramp run -n 4 ./halo [STEPS]
program halo
  use, intrinsic :: iso_c_binding
  use, intrinsic :: iso_fortran_env, only: error_unit, output_unit
  use gaspi
  implicit none

  integer, parameter :: width = 1024, height = 48
  integer(gaspi_size_t), parameter :: row_bytes = 8 * width
  integer(gaspi_notification_id_t), parameter :: above = 0, below = 1
  integer(gaspi_queue_id_t), parameter :: queue = 0
  integer(gaspi_rank_t) :: rank = 0, ranks
  integer(gaspi_segment_id_t) :: grid
  integer :: steps = 200, rows, step, y
  real(c_double), pointer :: now(:, :), next(:, :)
  real(c_double), target :: own, heat
  character(len=16) :: argument

  call get_command_argument(1, argument)
  if (argument /= "") read (argument, *) steps
  call check(gaspi_proc_init(GASPI_BLOCK))
  call check(gaspi_proc_rank(rank))
  call check(gaspi_proc_num(ranks))
  if (ranks > height) error stop "the plate has too few rows to share out"
  rows = rows_of(int(rank))

  ! Steps alternate between two grids. In each, rows 0 and rows + 1 are the halos.
  do grid = 0, 1
    call check(gaspi_segment_create(grid, (rows + 2) * row_bytes, GASPI_GROUP_ALL, GASPI_BLOCK, GASPI_MEM_INITIALIZED))
    call point_at(int(grid), now)
    if (rank == 0) now(:, 0) = 100
  end do
  if (rank == 0) print "(i0, a)", ranks, " ranks"
  flush (output_unit)

  do step = 0, steps - 1
    grid = int(mod(step, 2), gaspi_segment_id_t)
    call point_at(step, now)
    call point_at(step + 1, next)
    if (rank > 0) call send_row(1, rank - 1, rows_of(rank - 1) + 1, below)
    if (rank < ranks - 1) call send_row(rows, rank + 1, 0, above)
    do y = 2, rows - 1
      call relax(y)
    end do

    if (rank > 0) call await_halo(above)
    if (rank < ranks - 1) call await_halo(below)
    call relax(1)
    call relax(rows)
    call check(gaspi_wait(queue, GASPI_BLOCK))
  end do

  call point_at(steps, now)
  own = sum(now(:, 1:rows))
  call check(gaspi_allreduce(c_loc(own), c_loc(heat), 1, GASPI_OP_SUM, GASPI_TYPE_DOUBLE, GASPI_GROUP_ALL, GASPI_BLOCK))
  if (rank == 0) print "(a, i0, a, f0.9)", "mean temperature after ", steps, " steps: ", heat / (width * height)
  call check(gaspi_proc_term(GASPI_BLOCK))

contains

  subroutine check(result)
    integer(gaspi_return_t), intent(in) :: result
    character(len=64) :: message
    if (result == GASPI_SUCCESS) return
    if (gaspi_print_error(result, message) == GASPI_SUCCESS) &
      write (error_unit, "(a, i0, 2a)") "rank ", rank, ": ", message(:index(message, c_null_char) - 1)
    stop 1
  end subroutine

  integer function rows_of(other)
    integer, intent(in) :: other
    rows_of = (other + 1) * height / ranks - other * height / ranks
  end function

  ! The grid of that step.
  subroutine point_at(turn, cells)
    integer, intent(in) :: turn
    real(c_double), pointer :: cells(:, :), flat(:)
    type(c_ptr) :: memory
    call check(gaspi_segment_ptr(int(mod(turn, 2), gaspi_segment_id_t), memory))
    call c_f_pointer(memory, flat, [width * (rows + 2)])
    cells(1:width, 0:rows + 1) => flat
  end subroutine

  subroutine relax(at)
    integer, intent(in) :: at
    integer :: x
    do x = 2, width - 1
      next(x, at) = (now(x, at - 1) + now(x, at + 1) + now(x - 1, at) + now(x + 1, at)) / 4
    end do
  end subroutine

  subroutine send_row(edge, to, into, side)
    integer, intent(in) :: edge, to, into
    integer(gaspi_notification_id_t), intent(in) :: side
    call check(gaspi_write_notify(grid, edge * row_bytes, int(to, gaspi_rank_t), grid, into * row_bytes, row_bytes, &
                                  side, 1, queue, GASPI_BLOCK))
  end subroutine

  subroutine await_halo(side)
    integer(gaspi_notification_id_t), intent(in) :: side
    integer(gaspi_notification_id_t) :: id
    integer(gaspi_notification_t) :: old
    call check(gaspi_notify_waitsome(grid, side, 1, id, GASPI_BLOCK))
    call check(gaspi_notify_reset(grid, id, old))
  end subroutine
end program halo
