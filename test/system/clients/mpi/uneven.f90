! The collectives whose Fortran bindings keep arrays with the request. Each is waited for in another way.
program uneven
  use mpi
  implicit none
  integer, parameter :: block = 300
  integer, allocatable, asynchronous :: sent(:), exchanged(:), summed(:)
  integer, allocatable :: counts(:), offsets(:)
  integer :: rank, ranks, pending(2), i, error
  logical :: done

  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, error)
  sent = [(1000 * rank + i, i=1, block * ranks)]
  allocate (exchanged(block * ranks), summed(block), source=0)
  counts = [(block, i=1, ranks)]
  offsets = [(block * i, i=0, ranks - 1)]
  do i = 1, 2
    call MPI_Ialltoallv(sent, counts, offsets, MPI_INTEGER, exchanged, counts, offsets, MPI_INTEGER, MPI_COMM_WORLD, &
                        pending(1), error)
    call MPI_Ireduce_scatter(sent, summed, counts, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, pending(2), error)
    done = i == 1
    do while (.not. done)
      call MPI_Test(pending(2), done, MPI_STATUS_IGNORE, error)
    end do
    call MPI_Waitall(2, pending, MPI_STATUSES_IGNORE, error)
    if (rank == 0) print *, sum(exchanged), sum(summed), pending == MPI_REQUEST_NULL
    exchanged = 0
    summed = 0
  end do
  if (rank == 0) print '(a)', 'expected: offloaded 4, passed through 0'
  call MPI_Finalize(error)
end program
