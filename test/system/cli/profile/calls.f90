! Calls whose counts and bytes are known, on 2 ranks.
program calls
  use mpi_f08
  implicit none
  integer :: rank, step
  integer, asynchronous :: sums(100000) = 1
  double precision, asynchronous :: sent(500) = 0, received(500)
  type(MPI_Request) :: requests(3)

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  do step = 1, 5
    call MPI_Irecv(received, 500, MPI_DOUBLE_PRECISION, 1 - rank, 0, MPI_COMM_WORLD, requests(1))
    call MPI_Isend(sent, 500, MPI_DOUBLE_PRECISION, 1 - rank, 0, MPI_COMM_WORLD, requests(2))
    call MPI_Iallreduce(MPI_IN_PLACE, sums, 100000, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, requests(3))
    call MPI_Waitall(3, requests, MPI_STATUSES_IGNORE)
  end do
  call MPI_Finalize()
end program
