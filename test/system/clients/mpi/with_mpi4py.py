"""mpi4py loads MPI late, asks for MPI_THREAD_MULTIPLE, and makes large-count calls where MPI has them."""

import hashlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from mpi4py import MPI

world = MPI.COMM_WORLD
rank, size = world.rank, world.size
COUNT = 6000


def noise(count, dtype="f8"):
    return np.random.default_rng([rank, count]).integers(0, 100, count).astype(dtype)


def record(name, array):
    digests = np.empty((size, 8), "u1")
    world.Gather(np.frombuffer(hashlib.sha256(array).digest()[:8], "u1"), digests)
    if rank == 0:
        print(name, digests.tobytes().hex())


def work(comm):
    memory = MPI.Alloc_mem(8 * COUNT)
    allocated = np.frombuffer(memory, "f8")
    allocated[:] = noise(COUNT)
    waves, sums = noise(COUNT, "c16") * (1 + 2j), np.empty(COUNT, "c16")
    gathered, swapped, block = (
        np.empty(size * COUNT, "i4"),
        np.empty(size * COUNT, "f4"),
        np.empty(COUNT, "i8"),
    )
    inputs = noise(COUNT, "i4"), noise(size * COUNT, "f4"), noise(size * COUNT, "i8")
    grid, greatest = noise(2 * COUNT), np.zeros(COUNT, "i4")
    every_other = MPI.DOUBLE.Create_vector(COUNT, 1, 2).Commit()
    counts = [(comm.rank + other) % 3 * 1000 for other in range(size)]
    uneven = np.empty(sum(counts), "f4")
    pending = [
        comm.Iallreduce(MPI.IN_PLACE, allocated),
        comm.Iallreduce(waves, sums),
        comm.Ireduce(inputs[0], greatest, MPI.MAX, root=1),
        comm.Iallgather(inputs[0], gathered),
        comm.Ialltoall(inputs[1], swapped),
        comm.Ialltoallv([inputs[1], counts], [uneven, counts]),
        comm.Ireduce_scatter_block(inputs[2], block),
        comm.Ibcast([grid, 1, every_other] if rank else grid[:COUNT], root=1),
    ]
    neighbour = comm.sendrecv(rank, dest=(comm.rank + 1) % size)
    MPI.Request.Waitall(pending)
    results = [
        allocated.copy(),
        sums,
        greatest * (comm.rank == 1),
        gathered,
        swapped,
        uneven,
        block,
        grid,
    ]
    every_other.Free()
    MPI.Free_mem(memory)
    return [*results, np.array(neighbour)]


with ThreadPoolExecutor() as pool:
    for results in list(pool.map(work, [world.Dup(), world.Split(0, -rank)])):
        for index, result in enumerate(results):
            record(f"result {index}", result)
if rank == 0:
    print("expected: offloaded 16, passed through 18")
