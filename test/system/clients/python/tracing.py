"""One of two ranks that read torch.profiler and the flight recorder. The oracle is Gloo, in the same process."""

import contextlib
import datetime
import itertools
import json
import os
import pickle
import signal
import sys
import time
import unittest
import weakref
from pathlib import Path

import torch
import torch.distributed as dist
from torch import ones
from torch.nn.parallel import DistributedDataParallel
from torch.profiler import profile, record_function

import offramp.torch

torch.set_num_threads(1)
rank = int(os.environ["RANK"])


def failed(function, *arguments, **named):
    with unittest.TestCase().assertRaises(offramp.OfframpError) as caught:
        function(*arguments, **named)
    return str(caught.exception)


if "small_buffer" in sys.argv:
    os.environ["TORCH_FR_BUFFER_SIZE"] = "many"
    assert "TORCH_FR_BUFFER_SIZE" in failed(
        dist.init_process_group, "offramp", store=dist.HashStore(), rank=0, world_size=1
    )
    del os.environ["TORCH_FR_BUFFER_SIZE"]
    if rank == 0:
        os.environ["TORCH_NCCL_TRACE_BUFFER_SIZE"] = "4"
else:
    os.environ["TORCH_FR_BUFFER_SIZE"] = "1000"
dist.init_process_group("offramp", f"file://{os.environ['STORE']}", datetime.timedelta(seconds=60), 2, rank)
c10d = torch._C._distributed_c10d


def shared_calls(group):
    """Those that Gloo runs under their own names."""

    def pair(n):
        return [ones(n), ones(n)]

    for dtype in (torch.float32, torch.bfloat16, torch.int64, torch.uint8, torch.bool):
        dist.all_reduce(ones(2, 3, dtype=dtype), group=group)
    dist.all_reduce(ones(4), group=group, async_op=True).wait()
    dist.all_reduce(ones(5).to_sparse(), group=group)
    group.allreduce_coalesced([ones(1), ones(2)]).wait()
    dist.broadcast(ones(6), 1, group)
    dist.reduce(ones(7), 1, group=group)
    dist.all_gather(pair(8), ones(8), group)
    dist.gather(ones(9), pair(9) if rank == 1 else None, 1, group)
    dist.scatter(ones(10), pair(10) if rank == 1 else None, 1, group)
    dist.all_to_all_single(ones(12), ones(12), group=group)
    dist.barrier(group)
    for source in (0, None):
        dist.send(ones(13), 1, group) if rank == 0 else dist.recv(ones(13), source, group)
    # DDP makes its calls from C++.
    model = DistributedDataParallel(torch.nn.Linear(14, 2), process_group=group)
    model(ones(14)).sum().backward()


def other_calls():
    dist.all_gather_into_tensor(ones(6), ones(3))
    dist.group.WORLD.allgather_coalesced([[ones(1), ones(2)] for _ in range(2)], [ones(1), ones(2)]).wait()
    dist.reduce_scatter(ones(4), [ones(4), ones(4)])
    dist.reduce_scatter_tensor(ones(5), ones(10))
    dist.all_to_all([ones(rank + 1), ones(rank + 1)], [ones(1), ones(2)])


def events_of(profiler, backend="offramp"):
    events = [event for event in profiler.events() if event.name.startswith(f"{backend}:")]
    return sorted(events, key=lambda event: event.time_range.start)


def named_shapes(profiler, backend):
    return [(event.name.partition(":")[2], event.input_shapes) for event in events_of(profiler, backend)]


def dump(*arguments, **named):
    return pickle.loads(c10d._dump_fr_trace(*arguments, **named))


def entries_of(group, whole=None):
    return [entry for entry in (whole or dump())["entries"] if entry["process_group"][0] == group.group_name]


def states_of(group, **options):
    return [(entry["state"], entry["retired"], entry.get("error")) for entry in entries_of(group, dump(**options))]


def like_gloo():
    ours, gloo = dist.new_group(), dist.new_group(backend="gloo")
    with profile(record_shapes=True) as profiler:
        # Gloo ends an event some time after its call has returned, so it must not come last.
        shared_calls(gloo)
        shared_calls(ours)
    shapes = named_shapes(profiler, "offramp")
    assert shapes == named_shapes(profiler, "gloo"), (shapes, named_shapes(profiler, "gloo"))
    assert shapes[-1] == ("all_reduce", [[30]])

    same = "collective_seq_id p2p_seq_id op_id input_sizes input_dtypes output_sizes output_dtypes is_p2p thread_id"
    for whole in (dump(), json.loads(c10d._dump_fr_trace_json())):
        assert [entry["record_id"] for entry in whole["entries"]] == list(range(len(whole["entries"])))
        for entry, expected in zip(entries_of(ours, whole), entries_of(gloo, whole), strict=True):
            assert entry.keys() == expected.keys() | {"duration_ms"}
            assert entry["profiling_name"] == expected["profiling_name"].replace("gloo", "offramp")
            assert all(entry[key] == expected[key] for key in same.split()), (entry, expected)
            assert (entry["state"], entry["retired"], entry["timeout_ms"]) == ("completed", True, 1_800_000)
            # The two are called from different lines of this function.
            assert entry.get("frames", [])[:-2] == expected.get("frames", [])[:-2], (entry, expected)
        status, gloo_status = (whole["pg_status"][str(last["pg_id"])] for last in (entry, expected))
        assert status == {key: type(value)(expected["collective_seq_id"]) for key, value in gloo_status.items()}
        assert whole["pg_config"][ours.group_name] == {"name": ours.group_name, "desc": "undefined", "ranks": "[0, 1]"}
    assert "entries" not in dump(False) and "frames" not in entries_of(ours, dump(includeStackTraces=False))[0]

    with profile(record_shapes=True) as profiler:
        other_calls()
    assert named_shapes(profiler, "offramp") == [
        ("all_gather", [[3]]),
        ("all_gather", [[1], [2]]),
        ("reduce_scatter", [[4], [4]]),
        ("reduce_scatter", [[10]]),
        ("all_to_all", [[1], [2]]),
    ]
    alone = dist.new_group([1])
    if rank == 1:
        for group in (alone, alone.split_group([0])):
            assert dump()["pg_config"][group.group_name]["ranks"] == "[1]"


def pending():
    """Rank 1 joins each call only once rank 0, which has it pending, says so through the store."""
    group, turns = dist.new_group(), (f"turn {n}" for n in itertools.count())
    store = group.get_group_store()

    def late(tensor):
        if rank == 1:
            store.wait([next(turns)])
        return dist.all_reduce(tensor, group=group, async_op=True)

    def release():
        if rank == 0:
            store.set(next(turns), "")

    with profile(with_stack=True) as profiler:
        work = late(ones(3))
        with record_function("before"):
            pass
        release()
        # The event ends with the call, whether or not the program waits.
        while not work.is_completed():
            time.sleep(0.001)
        with record_function("after"):
            pass
    (event,) = events_of(profiler)
    before, after = (next(each for each in profiler.events() if each.name == name) for name in ("before", "after"))
    assert event.is_async and event.time_range.start < before.time_range.start
    assert rank == 1 or before.time_range.end < event.time_range.end
    assert event.time_range.end < after.time_range.start

    # Calls that outlive their profile end with it, and leave the next alone.
    tensor = ones(3)
    with profile() as first:
        works = [late(tensor), dist.all_reduce(tensor, group=group, async_op=True)]
    assert [event.is_async and event.time_range.elapsed_us() > 0 for event in events_of(first)] == [True, True]
    if rank == 0:
        # The second shares the tensor of the first, so it stays queued.
        assert states_of(group, onlyActive=True) == [("started", False, None), ("scheduled", False, None)]
    with profile() as second:
        release()
        assert all(work.wait() for work in works)
    assert not events_of(second)
    assert states_of(group) == [("completed", True, None)] * 3 and not states_of(group, onlyActive=True)
    memory = weakref.ref(tensor.untyped_storage())
    del tensor, works
    # The backend's thread lets go of a call soon after it has ended.
    dist.all_reduce(ones(1), group=group, async_op=True).wait()
    assert memory() is None


def failures():
    group = dist.new_group()
    with profile(record_shapes=True) as profiler:
        errors = [
            failed(dist.all_reduce, tensor, group=group)
            for tensor in (ones(rank + 1), ones(1, device="meta" if rank else "cpu"))
        ]
    assert len(events_of(profiler)) == 2 and "MISMATCH" in errors[0]
    assert states_of(group) == states_of(group, onlyActive=True) == [("started", True, error) for error in errors]

    if rank == 1:
        dist.barrier()
        os.kill(os.getpid(), signal.SIGKILL)
    work = dist.barrier(group, async_op=True)
    # Its answer may come after rank 1 is gone.
    with contextlib.suppress(offramp.OfframpError):
        dist.barrier()
    error = failed(work.wait)
    assert "PEER_LOST" in error and states_of(group)[-1] == ("started", True, error)


def for_torchfrtrace():
    """Rank 0 makes one call more than rank 1."""
    shared_calls(dist.group.WORLD)
    other_calls()
    if rank == 0:
        dist.all_reduce(ones(99), async_op=True)
    Path(os.environ["DUMPS"], f"rank_{rank}").write_bytes(c10d._dump_fr_trace())
    if rank == 1:
        # Rank 0 has dumped once it sends.
        dist.recv(ones(1), 0)
        dist.all_reduce(ones(99))
    else:
        dist.send(ones(1), 1)


def small_buffer():
    """Rank 0 keeps the last 4 entries of both backends together, and rank 1, with no setting, keeps only Gloo's."""
    gloo = dist.new_group(backend="gloo")
    for n in range(1, 13):
        dist.all_reduce(ones(n), group=gloo if n % 2 else None)
    kept = [(entry["record_id"], entry["input_sizes"]) for entry in dump()["entries"]]
    expected = [(n - 1, [[n]]) for n in range(9, 13)] if rank == 0 else [(n // 2, [[n]]) for n in range(1, 13, 2)]
    assert kept == expected, kept


for scenario in sys.argv[1:]:
    globals()[scenario]()
