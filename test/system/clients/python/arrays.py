"""One rank of the scenarios that the arguments name. The oracle is NumPy, on every rank's inputs from one seed."""

import gc
import itertools
import mmap
import os
import pickle
import signal
import sys
import threading
import time
import weakref

import numpy as np

import offramp

client = offramp.connect()
group = client.join_group(call_timeout_ms=60_000)
rank, size = group.rank, group.size
assert len({member.node for member in group.members}) == 2

FOLDS = {"sum": np.add, "product": np.multiply, "min": np.minimum, "max": np.maximum}
KINDS = [
    "allreduce",
    "reduce",
    "scan",
    "exscan",
    "broadcast",
    "allgather",
    "gather",
    "scatter",
    "reduce_scatter",
    "alltoall",
]
DTYPES = ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"]


def code_of(action):
    try:
        outcome = action()
        if isinstance(outcome, offramp.Request):
            outcome.wait()
    except offramp.OfframpError as error:
        return error.code, error.ranks
    raise AssertionError("it succeeded")


def draw(shared, own):
    """A random call: its options, this rank's input, its result or None, and where they lie when it works in place."""
    kind, dtype = shared.choice(KINDS), np.dtype(shared.choice(DTYPES))
    op = "sum" if dtype.kind == "c" else shared.choice(list(FOLDS))
    most, root, uneven = shared.choice([0, 3, 500, 40_000]), int(shared.integers(size)), shared.random() < 0.5
    table = shared.integers(most + 1, size=(size, size)) if uneven else np.full((size, size), most)
    if shared.random() < 0.5:
        table = np.minimum(table, table.T)
    counts = table[0]
    cuts = np.cumsum(counts)[:-1]
    block = slice(counts[:rank].sum(), counts[: rank + 1].sum())
    lengths = {"allgather": counts, "gather": counts, "alltoall": table.sum(axis=1)}.get(kind, [counts.sum()] * size)
    inputs = [shared.integers(4, size=length).astype(dtype) for length in lengths]
    if dtype.kind == "c":
        inputs = [values * dtype.type(1 + 2j) for values in inputs]

    def reduced(ranks):
        return FOLDS[op].reduce(inputs[:ranks], dtype=dtype)

    result = {
        "allreduce": lambda: reduced(size),
        "reduce": lambda: reduced(size) if rank == root else None,
        "scan": lambda: reduced(rank + 1),
        "exscan": lambda: reduced(rank) if rank else None,
        "broadcast": lambda: inputs[root],
        "allgather": lambda: np.concatenate(inputs),
        "gather": lambda: np.concatenate(inputs) if rank == root else None,
        "scatter": lambda: np.split(inputs[root], cuts)[rank],
        "reduce_scatter": lambda: reduced(size)[block],
        "alltoall": lambda: np.concatenate([np.split(x, np.cumsum(row)[:-1])[rank] for x, row in zip(inputs, table)]),
    }[kind]()
    options = {"op": op} if kind in ("allreduce", "reduce", "scan", "exscan", "reduce_scatter") else {}
    if kind in ("reduce", "broadcast", "gather", "scatter"):
        options["root"] = root
    if uneven and kind in ("allgather", "gather", "scatter", "reduce_scatter"):
        options["counts"] = counts
    if uneven and kind == "alltoall":
        options.update(counts=table[rank], receive_counts=table[:, rank])

    mine = inputs[rank]
    if own.random() < 0.5 or (kind == "alltoall" and (table != table.T).any()):
        return kind, options, mine, np.full(len(mine if result is None else result), 9, dtype), result
    before, after = mine, mine if result is None else result
    if kind in ("allgather", "gather") and result is not None:
        before = np.full_like(result, 9)
        before[block] = mine
    elif kind == "scatter":
        before, after = (mine, mine) if rank == root else (np.full_like(result, 9), result)
    elif kind == "reduce_scatter":
        after = mine.copy()
        after[block] = result
    return kind, options, before, None, after


def collectives():
    shared, own = np.random.default_rng(7), np.random.default_rng(100 + rank)

    def place(values):
        array = client.allocate(len(values) + 2, values.dtype)[1:-1] if own.random() < 0.5 else np.empty_like(values)
        array[:] = values
        return array

    for case in range(int(os.environ.get("CASES", "150"))):
        kind, options, before, room, expected = draw(shared, own)
        buffer, into = place(before), None if room is None else place(room)
        # The DPU treats a repeated call differently from a first one.
        for _ in range(shared.choice([1, 3])):
            buffer[:] = before
            if into is not None:
                into[:] = room
            assert getattr(group, kind)(buffer, into=into, **options).wait().executed_on == "dpu"
            found = buffer if into is None else into
            assert np.array_equal(found, room if expected is None else expected), (case, kind, options)
            assert into is None or np.array_equal(buffer, before), (case, kind)


def types():
    halves = (np.array([1.5, -2], "f4").view("u4") >> 16).astype("u2")
    group.allreduce(halves, type="bf16").wait()
    assert ((halves.astype("u4") << 16).view("f4") == [1.5 * size, -2 * size]).all()
    flags = np.array([rank == 1, False])
    group.allreduce(flags, op="lor").wait()
    assert flags.tolist() == [True, False]
    records = np.zeros((size, 2), [("name", "U3"), ("age", ">i2")])
    records[rank] = (f"r{rank}", rank)
    assert group.allgather(records).wait().elements == 2 * size
    assert records[:, 1].tolist() == [(f"r{other}", other) for other in range(size)]


def messages():
    room = np.zeros(50_000)
    receiving = group.receive(room, tag=3)
    group.send(np.full(20_000 + rank, rank, float), (rank + 1) % size, tag=3).wait()
    sender = (rank - 1) % size
    assert receiving.wait() == ("dpu", 20_000 + sender, sender)
    assert room.sum() == sender * (20_000 + sender)
    with group.split(rank % 2, -rank) as half:
        ranks = np.zeros(half.size, "i4")
        half.allgather(np.array([rank], "i4"), into=ranks).wait()
        assert ranks.tolist() == list(range(rank % 2, size, 2))[::-1]
    assert code_of(half.barrier)[0] == "FAILED_PRECONDITION"
    assert group.split(None) is None


def refusals():
    good, frozen = np.ones(4), np.ones(4)
    frozen.flags.writeable = False
    wrongs = [
        lambda: group.allreduce([1.0] * 4),
        lambda: group.allreduce(np.ones(8)[::2]),
        lambda: group.allreduce(frozen),
        lambda: group.allreduce(good, op="mean"),
        lambda: group.allreduce(good, type="f32"),
        lambda: group.allreduce(good, into=np.ones(4, "f4")),
        lambda: group.allreduce(good, timeout_ms=2**64),
        lambda: group.allreduce(np.ones(4, ">f8")),
        lambda: group.allreduce(np.ones(4, object)),
        lambda: group.allreduce(np.ones(4, "c8"), op="max"),
        lambda: group.allgather(good, counts=[4]),
        lambda: group.allgather(good, counts=4),
        lambda: group.broadcast(good, root=2**32),
        lambda: group.broadcast(good, root=None),
        lambda: group.split(-1),
    ]
    for wrong in wrongs:
        assert code_of(wrong if rank == 1 else lambda: group.allreduce(good)) == ("INVALID_ARGUMENT", (1,))
    assert code_of(lambda: group.allreduce(np.ones(4 + rank)))[0] == "MISMATCH"
    group.allreduce(frozen, into=good).wait()
    assert (good == size).all()
    assert pickle.loads(pickle.dumps(offramp.OfframpError("ABORTED", "why", [2]))).ranks == (2,)


def kibibytes(field):
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith(f"{field}:"))


def own_memory():
    assert group.why_not_direct is None
    values = np.full(2**20, rank + 1.0)
    before = {field: kibibytes(field) for field in ("RssShmem", "VmHWM")}
    group.allreduce(values).wait()
    # A copy would take 8 MiB, of one kind or the other.
    assert all(kibibytes(field) - was < 1024 for field, was in before.items())
    assert (values == size * (size + 1) / 2).all()


def awkward_memory():
    # Any write to these pages would fault.
    with open(sys.executable, "rb") as file:
        read_only = np.frombuffer(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ), "u4", 50_000, 4093)
    around = np.full(read_only.nbytes + 2, 7, "u1")
    unaligned = around[1:-1].view("u4")
    assert not (read_only.flags.writeable or read_only.flags.aligned or unaligned.flags.aligned)
    group.allreduce(read_only, into=unaligned).wait()
    group.allreduce(unaligned).wait()
    assert np.array_equal(unaligned, read_only * size**2) and around[0] == around[-1] == 7


def in_child(action):
    if (child := os.fork()) == 0:
        try:
            action()
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0


def forks():
    def scribble():
        assert code_of(group.barrier)[0] == "FAILED_PRECONDITION"
        values[:] = -1

    for values in (np.empty(100_000), client.allocate(100_000)):
        values[:] = 1
        in_child(scribble)
        request = held_allreduce(values)
        in_child(scribble)
        release_others()
        request.wait()
        in_child(scribble)
        assert (values == size).all()

        # Nor does a child that outlives a call see its result.
        go, went = os.pipe()
        if (child := os.fork()) == 0:
            os.close(went)
            os.read(go, 1)
            os._exit(int((values != size).any()))
        group.allreduce(values).wait()
        os.close(went)
        assert os.waitpid(child, 0)[1] == 0 and (values == size**2).all()


def growing():
    """Together the sizes come to several times the lab's limits.memory_bytes."""
    assert "OFFRAMP_DIRECT" in group.why_not_direct
    values = np.empty(2**18)
    for length in range(len(values) // 2, len(values), 2_003):
        values[:] = 1
        group.allreduce(values[:length]).wait()
        assert values.sum() == len(values) + (size - 1) * length
    assert kibibytes("RssShmem") * 1024 <= 4 * values.nbytes


def lifetimes():
    for make in (np.zeros, client.allocate):
        values = make(100_000)[50_000:]
        values[:] = 1
        assert client.is_shared(values) == (make is not np.zeros)
        memory = weakref.ref(values.base)
        # Nobody waits for rank 0's call, and nobody keeps its array.
        request = held_allreduce(values)
        if rank == 0:
            del request, values
            gc.collect()
            assert memory() is not None
            release_others()
            deadline = time.monotonic() + 30
            while memory() is not None:
                assert time.monotonic() < deadline
                client.allocate(0)
        else:
            request.wait()
            assert (values == size).all()

    # A client that is dropped with a call pending ends that call before its array goes.
    dropped = offramp.connect().join_group("dropped", call_timeout_ms=60_000)
    if rank == 0:
        values = np.ones(100_000)
        dropped.allreduce(values)
        del dropped
        gc.collect()
        release_others()
    else:
        assert code_of(lambda: held_allreduce(np.ones(100_000), dropped)) == ("PEER_LOST", (0,))
    group.barrier().wait()
    assert rank > 0 or (values == 1).all()


def held_allreduce(values, on=group):
    """It cannot finish until rank 0 calls release_others."""
    if rank > 0:
        group.receive(np.ones(1), 0).wait()
    return on.allreduce(values)


def release_others():
    for to in range(1, size) if rank == 0 else ():
        group.send(np.ones(1), to).wait()


def waits():
    """The other ranks come only once rank 0 has been interrupted, which another of its threads has to do."""
    values = np.ones(1)
    request = held_allreduce(values)
    if rank == 0:
        assert not request.done()
        try:
            request.wait(0.01)
            raise AssertionError("it finished")
        except TimeoutError:
            pass
        other = threading.Thread(target=request.wait)
        other.start()
        try:
            threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
            request.wait()
            raise AssertionError("it finished")
        except KeyboardInterrupt:
            pass
        release_others()
        other.join()
    assert request.wait() == request.wait() and values[0] == size


def interrupts():
    """Python raises an interrupt as a function starts or a call into C returns. Each such point is tried in turn."""
    values = np.ones(1)
    request = held_allreduce(values)
    if rank == 0:
        point = 0
        while is_interrupted(lambda: request.wait(0), point):
            point += 1
        assert point > 3
        release_others()
    request.wait(30)
    assert values[0] == size


def is_interrupted(wait, point):
    points = itertools.count()

    def interrupt(_frame, event, _argument):
        if event in ("call", "c_return") and next(points) == point:
            raise KeyboardInterrupt

    try:
        sys.setprofile(interrupt)
        wait()
    except KeyboardInterrupt:
        return True
    except TimeoutError:
        return False
    finally:
        sys.setprofile(None)
    raise AssertionError("it finished")


def one_sided():
    """Each rank writes its own row of every segment of the next, and all ranks' rows come from one seed."""
    rows = np.random.default_rng(5).integers(2**62, size=(size, 2000))
    previous, following, row = (rank - 1) % size, (rank + 1) % size, rows[0].nbytes
    own = client.allocate(rows.shape, np.int64, shared=True)
    places = [{"bytes": rows.nbytes}, {"array": own}, {"bytes": rows.nbytes, "side": "dpu"}]
    places.append({"bytes": rows.nbytes, "name": f"rows {os.getpid()}"})
    segments = [group.create_segment(number, **place) for number, place in enumerate(places)]
    source, queue = group.allocate_segment(9, row), group.queue(3)
    source.put(rows[rank])
    pieces = [offramp.Piece(source.view(), number, rank * row) for number in range(3)]
    queue.write_list(following, pieces)
    queue.write(source.slice(), following, 3, rank * row, notify=offramp.Notification(7, 2**32 - 1))
    assert queue.size == 5
    queue.wait()
    assert segments[3].wait_some() == 7 and segments[3].reset(7) == 2**32 - 1 and queue.size == 0
    expected, found = np.zeros_like(rows), np.empty_like(rows)
    expected[previous] = rows[previous]
    for segment in segments:
        segment.get(found)
        assert (found == expected).all()
    assert (own == expected).all() and (segments[0].view(np.int64) == expected.ravel()).all()
    group.barrier().wait()
    queue.read(source.slice(8), previous, 2, (previous - 1) % size * row, notify=offramp.Notification(1))
    assert source.wait_some(1) == 1 and (source.view(np.int64)[1:] == rows[previous - 1][:-1]).all()
    queue.wait()

    tickets = np.zeros(size, np.int64)
    tickets[group.fetch_add(0, 2, 0, 1).wait()] = 1
    group.allreduce(tickets).wait()
    assert (tickets == 1).all()
    assert group.compare_swap(following, 0, following * row, 0, -1).wait() == 0
    assert group.fetch_add(following, 0, following * row, -1).wait() == 2**64 - 1

    own[0, :2] = rank, 0
    assert code_of(lambda: group.passive_send(own[0, :1], following, timeout_ms=0).wait())[0] == "TIMED_OUT"
    group.barrier().wait()
    receiving = group.passive_receive(own[0, 1:])
    group.passive_send(own[0, :1], following).wait()
    assert receiving.wait() == (previous, 8) and own[0, 1] == previous
    assert group.health() == ("healthy",) * size
    group.barrier().wait()

    # A view outlasts its segment, whose number another may take.
    view = source.view(np.int64)
    segments[3].flush()
    for segment in [source, *segments]:
        segment.delete()
    assert (
        view[1] == rows[previous - 1][0] and (client.pool.get(places[3]["name"]) == expected.view("u1").ravel()).all()
    )
    with group.allocate_segment(9, 8):
        assert code_of(lambda: source.reset(0))[0] == "NOT_FOUND"


def segment_failures():
    for wrong in [{"bytes": -1}, {"array": np.zeros(1)}, {"array": client.allocate(1)}]:
        code, _ = code_of(lambda: group.create_segment(0, **(wrong if rank == 1 else {"bytes": 8})))  # noqa: B023
        assert code == "INVALID_ARGUMENT"
    if rank == 0:
        assert code_of(lambda: group.create_segment(0, 8, timeout_ms=0))[0] == "TIMED_OUT"
        threading.Timer(0.05, os.kill, [os.getpid(), signal.SIGINT]).start()
        try:
            group.create_segment(0, 8)
            raise AssertionError("it returned")
        except KeyboardInterrupt:
            pass
    group.barrier().wait()
    with group.create_segment(0, 8) as segment:
        assert code_of(lambda: segment.wait_some(timeout_ms=0))[0] == "TIMED_OUT"
        group.barrier().wait()
        # The array is dropped at once, and its memory lasts until the wait.
        dropped = client.allocate(1, np.int64, shared=True)
        dropped[0], address = 42, dropped.ctypes.data
        group.queue().write(dropped, (rank + 1) % size, 0, notify=offramp.Notification(0))
        del dropped
        is_allocated = lambda: client._session.c.offramp_is_shared(client._session.handle, address, 8)
        assert is_allocated()
        group.queue().wait()
        assert not is_allocated() and segment.wait_some() == 0 and segment.view(np.int64)[0] == 42


def pool():
    name, state = f"état {os.getpid()}", np.arange(1000.0) + rank
    client.pool.put(name, state)
    assert (client.pool.get(name, into=np.empty(1000)) == state).all()
    assert client.pool.get(name).tobytes() == state.tobytes()
    assert code_of(lambda: client.pool.get(name, into=np.empty(1001)))[0] == "INVALID_ARGUMENT"
    (status,), segments = client.pool.list()
    assert [(one.length, one.dpu) for one in segments if one.name == name] == [(8000, status.dpu)]
    assert status.used_bytes >= 8000 and status.free_bytes > 0 and status.error == ""
    client.pool.remove(name)
    assert code_of(lambda: client.pool.get(name))[0] == "NOT_FOUND"


def ending():
    kept = client.allocate(3)
    kept[:] = 5
    group.barrier().wait()
    if rank == size - 1:
        os._exit(0)
    assert code_of(group.barrier) == ("PEER_LOST", (size - 1,))
    rest = group.shrink()
    assert rest.size == size - 1
    if rank == 0:
        rest.abort("enough")
    assert code_of(rest.barrier) == ("ABORTED", (0,))
    client.close()
    assert kept.sum() == 15 and not client.is_shared(kept)
    assert code_of(lambda: client.allocate(1))[0] == "FAILED_PRECONDITION"


signal.signal(signal.SIGINT, signal.default_int_handler)
for scenario in sys.argv[1:]:
    globals()[scenario]()
    if scenario != "ending":
        group.barrier().wait()
