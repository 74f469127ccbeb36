! The transpose of a complex 3-D grid from slabs in z to slabs in x and back, as a parallel FFT does it.
! Compile with -DBINDING=1 for mpif.h, 2 for `use mpi` or 3 for `use mpi_f08`.
#if BINDING == 3
#define HANDLE(kind) type(kind)
#else
#define HANDLE(kind) integer
#endif
program transposition
  use iso_c_binding
#if BINDING == 3
  use mpi_f08
#elif BINDING == 2
  use mpi
#endif
  implicit none
#if BINDING == 1
  include 'mpif.h'
#endif
  integer, parameter :: dp = kind(1d0), width = 6, ny = 20, depth = 5, block = width * ny * depth
  complex(dp), allocatable, asynchronous :: grid(:, :, :), back(:, :, :)
  complex(dp), pointer, contiguous, asynchronous :: turned(:, :, :)
  logical, asynchronous :: right(400)
  integer, asynchronous :: previous
  HANDLE(MPI_Comm) :: comm
  HANDLE(MPI_Datatype) :: columns, slab
  HANDLE(MPI_Request) :: pending(3)
  type(c_ptr) :: memory
  integer(MPI_ADDRESS_KIND) :: bytes, address, zero = 0
  integer :: rank, ranks, x, y, z, which, error
  logical :: done

  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, error)
  call MPI_Comm_split(MPI_COMM_WORLD, 0, rank, comm, error)
  allocate (grid(width * ranks, ny, depth), back(width * ranks, ny, depth))
  bytes = 16 * block * ranks
#if BINDING == 3
  call MPI_Alloc_mem(bytes, MPI_INFO_NULL, memory, error)
#else
  call MPI_Alloc_mem(bytes, MPI_INFO_NULL, address, error)
  memory = transfer(address, memory)
#endif
  call c_f_pointer(memory, turned, [width, ny, depth * ranks])
  do concurrent(x=1:width * ranks, y=1:ny, z=1:depth)
    grid(x, y, z) = point(x, y, rank * depth + z)
  end do

  call MPI_Type_vector(ny * depth, width, width * ranks, MPI_DOUBLE_COMPLEX, columns, error)
  bytes = 16 * width
  call MPI_Type_create_resized(columns, zero, bytes, slab, error)
  call MPI_Type_commit(slab, error)
  call MPI_Ialltoall(grid, 1, slab, turned, block, MPI_DOUBLE_COMPLEX, comm, pending(1), error)
  call MPI_Irecv(previous, 1, MPI_INTEGER, MPI_ANY_SOURCE, 0, comm, pending(2), error)
  call MPI_Isend(rank, 1, MPI_INTEGER, mod(rank + 1, ranks), 0, comm, pending(3), error)
  call MPI_Waitall(3, pending, MPI_STATUSES_IGNORE, error)
  right = previous == mod(rank + ranks - 1, ranks)
  do z = 1, depth * ranks
    do y = 1, ny
      right(1) = right(1) .and. all(turned(:, y, z) == [(point(rank * width + x, y, z), x=1, width)])
    end do
  end do

  call MPI_Ialltoall(turned, block, MPI_DOUBLE_COMPLEX, back, 1, slab, comm, pending(2), error)
  call MPI_Waitany(3, pending, which, MPI_STATUS_IGNORE, error)
  right(2) = all(back == grid) .and. pending(2) == MPI_REQUEST_NULL
  right(3) = rank /= 1

  call MPI_Iallreduce(MPI_IN_PLACE, turned, block * ranks, MPI_DOUBLE_COMPLEX, MPI_SUM, comm, pending(1), error)
  done = .false.
  do while (.not. done)
    call MPI_Test(pending(1), done, MPI_STATUS_IGNORE, error)
  end do
  call MPI_Iallreduce(MPI_IN_PLACE, right, size(right), MPI_LOGICAL, MPI_LAND, comm, pending(1), error)
  call MPI_Wait(pending(1), MPI_STATUS_IGNORE, error)

  if (rank == 0) then
    print '(a, 4l2)', 'transposed, restored, false on one rank, received:', right(1:4)
    print '(a, 2f14.1)', 'sum:', sum(turned)
    print '(a)', 'expected: offloaded 4, passed through 0'
  end if
  call MPI_Free_mem(turned, error)
  call MPI_Type_free(slab, error)
  call MPI_Type_free(columns, error)
  call MPI_Comm_free(comm, error)
  call MPI_Finalize(error)

contains
  pure complex(dp) function point(x, y, z)
    integer, intent(in) :: x, y, z
    point = cmplx(x + 100 * y, z - x, dp)
  end function
end program
