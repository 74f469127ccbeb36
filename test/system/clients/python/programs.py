"""One of two ranks under torchrun. Each check is a program that is right on Gloo, and runs on both backends."""

import datetime
import os
import re
import signal
import sys
import threading
import time
from unittest import mock

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from torch import nn
from torch.distributed import checkpoint
from torch.distributed.distributed_c10d import _set_pg_timeout
from torch.nn.parallel import DistributedDataParallel
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

import offramp.torch
from offramp.torch import _connection

torch.set_num_threads(1)
rank = int(os.environ["RANK"])
peer = 1 - rank
os.environ["OFFRAMP_SOCKET"] = os.environ["SOCKETS"].split(":")[rank]
LONG, SHORT = datetime.timedelta(seconds=60), datetime.timedelta(seconds=0.3)


def failure(function, *arguments, **options):
    try:
        function(*arguments, **options)
    except RuntimeError as error:
        return error
    raise AssertionError("it succeeded")


def own(n=4):
    return torch.arange(float(n)) + 10 * rank


def total(n=4):
    return 2 * torch.arange(float(n)) + 10


def ahead(start):
    """Rank 0 has made all those calls before rank 1 makes any, so none can have finished, and none may have blocked."""
    if rank == 1:
        dist.barrier(side)
    works = start()
    if rank == 0:
        dist.barrier(side)
    return works


def finish(works):
    for work in works:
        work.wait()


def many_collectives(group):
    tensors = [own() + index for index in range(1100)]
    works = ahead(lambda: [dist.all_reduce(tensor, group=group, async_op=True) for tensor in tensors])
    assert_close(works[-1].get_future().wait(), [total() + 2 * 1099])
    finish(works)
    assert_close(torch.stack(tensors), total() + 2 * torch.arange(1100.0)[:, None])


def many_messages(group):
    """The receives come first on both ranks, so the sends must not queue behind them."""
    for tag_of in (lambda index: 7, lambda index: index):
        sent, received = torch.arange(1030.0) + rank, torch.zeros(1030)
        works = [dist.irecv(one, peer, group, tag_of(index)) for index, one in enumerate(received)]
        finish(works + [dist.isend(one, peer, group, tag_of(index)) for index, one in enumerate(sent)])
        assert_close(received, torch.arange(1030.0) + peer)


def any_source_in_order(group):
    """The last receive takes any rank, and must not overtake those that are queued."""
    values = torch.zeros(41)
    if rank == 0:
        works = [dist.irecv(value, 1 if at < 40 else None, group) for at, value in enumerate(values.split(1))]
    dist.barrier(side)
    if rank == 0:
        finish(works)
    for at in range(41 * rank):
        dist.send(torch.tensor([float(at)]), 0, group)
    return values


def saved_for_backward(group):
    weight = torch.ones(4, requires_grad=True)
    loss = (weight * weight).sum()
    other = dist.new_group(backend=dist.get_backend(group), timeout=LONG)
    for work in ahead(lambda: [dist.broadcast(weight.detach(), 1, on, async_op=True) for on in (group, other)]):
        work.wait(60.0)
    loss.backward()
    return weight.grad


def signal_handler(group):
    """It interrupts a call that is waiting for rank 1, and makes one of its own."""
    first, second = own(), own()
    if rank == 0:
        signal.signal(signal.SIGUSR1, lambda *_: dist.all_reduce(second, group=group))
        timer = threading.Timer(SHORT.total_seconds(), os.kill, (os.getpid(), signal.SIGUSR1))
        timer.start()
        dist.all_reduce(first, group=group)
        timer.join()
    else:
        time.sleep(2 * SHORT.total_seconds())
        dist.all_reduce(first, group=group)
        dist.all_reduce(second, group=group)
    return first, second


def waiting_callbacks(group):
    """Callbacks wait for a future of another group, which ends after theirs."""
    other = dist.new_group(backend=dist.get_backend(group), timeout=LONG)
    if rank == 1:
        dist.barrier(side)
        for on in (group, group, other, group):
            dist.all_reduce(own(), group=on)
        return []
    norm = dist.all_reduce(own(), group=other, async_op=True).get_future()
    futures = [dist.all_reduce(own(), group=group, async_op=True).get_future() for _ in range(3)]
    scaled = [future.then(lambda future: future.value()[0] / norm.wait()[0]) for future in futures]
    dist.barrier(side)
    return torch.futures.wait_all(scaled)


def same_tensor(group):
    for weight in (own(), own(20_000), offramp.torch.zeros(20_000).copy_(own(20_000))):
        views = [weight, weight.detach(), weight[1:], weight[::2]]
        finish(ahead(lambda views=views: [dist.broadcast(view, 1, group, async_op=True) for view in views]))
        assert_close(weight, torch.arange(float(len(weight))) + 10)

    # The later receive is matched first.
    flag = torch.zeros(1)
    if rank == 0:
        first = dist.irecv(flag, 1, group, 1)
        dist.recv(flag, 1, group, 2)
        assert flag.item() == 2
    else:
        dist.send(torch.tensor([2.0]), 0, group, 2)
    dist.barrier(group)
    first.wait() if rank == 0 else dist.send(torch.ones(1), 0, group, 1)
    assert flag.item() == 1 - rank

    # So is the call on the later group.
    other, weight = dist.new_group(backend=dist.get_backend(group)), own()
    if rank == 0:
        first = dist.broadcast(weight, 1, group, async_op=True)
    dist.broadcast(weight, 1, other)
    first.wait() if rank == 0 else dist.broadcast(weight, 1, group)
    assert_close(weight, torch.arange(4.0) + 10)


def nested_futures(group):
    def start():
        first, second = (dist.all_reduce(own(n), group=group, async_op=True) for n in (1, 200_000))
        later = second.get_future()
        return first.get_future().then(lambda done: done.value() + later.wait())

    assert_close(ahead(start).wait(), [total(1), total(200_000)])


def timeouts(group):
    late = 2 * SHORT.total_seconds()
    group.set_timeout(SHORT)
    stop = torch.zeros(1)
    posted = dist.irecv(stop, 1, group) if rank == 0 else None
    _set_pg_timeout(LONG, group)
    tensor = own()
    time.sleep(late * rank)
    dist.all_reduce(tensor, group=group)
    assert_close(tensor, total())
    posted.wait() if rank == 0 else dist.send(torch.ones(1), 0, group)
    assert stop.item() == 1 - rank


def monitored_barrier(group):
    # Only rank 0 keeps the time.
    time.sleep(2 * SHORT.total_seconds() * peer)
    dist.monitored_barrier(group, SHORT if rank == 1 else LONG)
    if rank == 0:
        assert "ank 1" in str(failure(dist.monitored_barrier, group, SHORT))
    dist.barrier(side)


def destroying(group):
    tensor, message = own(), own()
    if rank == 1:
        time.sleep(SHORT.total_seconds())
    works = [dist.all_reduce(tensor, group=group, async_op=True)]
    works.append(dist.irecv(message, 1, group) if rank == 0 else dist.isend(message, 0, group))
    # Nothing is ever sent for this one.
    works.append(dist.irecv(torch.zeros(1), peer, group, 9))
    dist.destroy_process_group(group)
    finish(works[:2])
    assert_close([tensor, message], [total(), torch.arange(4.0) + 10])
    dist.barrier(side)


def sparse(group):
    results = []
    for dimensions, dtype, rows in ((1, torch.float32, [1, 3 + rank, 1]), (2, torch.int8, [2] * rank), (1, float, [])):
        dense = torch.zeros(5, 3, dtype=dtype)
        dense[rows] = rank + 1
        results.append(dense.to_sparse(dimensions))
    results.append(own())
    finish(ahead(lambda: [dist.all_reduce(tensor, group=group, async_op=True) for tensor in results]))

    torch.manual_seed(0)
    model = DistributedDataParallel(
        nn.Sequential(nn.Embedding(9, 3, sparse=True), nn.Linear(3, 1)), process_group=group
    )
    return results, train(model, lambda step: torch.tensor([rank, step, step]))


def train(model, batch):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for step in range(3):
        optimizer.zero_grad()
        model(batch(step)).square().sum().backward()
        optimizer.step()
    return [parameter.detach() for parameter in model.parameters()]


def compiled(group):
    def step(tensor):
        tensor = tensor * 2
        dist.all_reduce(tensor, group=group, async_op=True).wait()
        dist.all_reduce(tensor, group=group)
        return tensor + 1

    torch.compiler.reset()
    assert_close(torch.compile(step, backend="eager")(own()), 4 * total() + 1)
    torch.manual_seed(0)
    model = DistributedDataParallel(nn.Linear(4, 2), process_group=group)
    return train(torch.compile(model, backend="eager"), lambda step: own() / 10)


def other_forms(group):
    # Its input is still on its way.
    tensor = functional.all_reduce(own(), "sum", group)
    dist.all_reduce(tensor, group=group)
    gathered = torch.empty(8)
    torch.ops._c10d_functional.all_gather_into_tensor_out(own(), 2, group.group_name, out=gathered)
    functional.wait_tensor(gathered)
    lists, bare = [[torch.empty(4), torch.empty(2)] for _ in range(2)], own()
    group.allgather_coalesced(lists, [own(), own(2)]).wait()
    group.broadcast(bare, 1).wait()
    group.reduce(bare, 0, dist.ReduceOp.PRODUCT).wait()
    # Gloo's own split_group can hang on a busy machine. A split of all ranks must give what its parent does.
    part = group if dist.get_backend(group) == "gloo" else group.split_group([0, 1])
    part.allreduce([gathered]).wait()
    assert group._get_sequence_number_for_group() > 0
    return tensor + 0, gathered, lists, bare * peer


def saving(group):
    folder, loaded = f"{os.environ['FOLDER']}/{group.name()}", {f"of{other}": torch.zeros(4) for other in range(2)}
    checkpoint.async_save({f"of{rank}": own()}, checkpoint_id=folder, process_group=group).result()
    checkpoint.load(loaded, checkpoint_id=folder, process_group=group)
    assert_close(loaded, {"of0": torch.arange(4.0), "of1": torch.arange(4.0) + 10})


# The rest have no counterpart on Gloo.


def timing_out():
    def future(tensor, group):
        dist.irecv(tensor, 1, group).get_future().wait()

    for wait in (dist.all_reduce, lambda tensor, group: dist.recv(tensor, 1, group), future):
        group = dist.new_group(timeout=LONG * 10)
        if rank == 0:
            group.set_timeout(SHORT)
            error = str(failure(wait, own(), group=group))
            assert re.search("TIMED_OUT: rank 0 waited 300 ms .*rank 1", error), error
        dist.barrier(side)


def in_order():
    tensor = own()
    works = ahead(lambda: [dist.all_reduce(tensor, async_op=True) for _ in range(3)])
    # These calls fail on both ranks, after the calls that are queued before them.
    for wrong, code in ((own(4 + rank).to_sparse(), "MISMATCH"), (own().to("cpu" if rank else "meta"), "INVALID")):
        assert code in str(failure(dist.all_reduce, wrong))
    finish(works)
    assert_close(tensor, 4 * total())


def callbacks_in_order():
    """The collectives of one callback are not mixed with those of the next, however late the other rank is."""
    gate, group, values = dist.new_group(), dist.new_group(), torch.tensor([1.0, 10, 100, 1000])

    def reduce(part):
        for value in part.split(1):
            dist.all_reduce(value, group=group)

    works = [dist.all_reduce(own(), group=gate, async_op=True) for _ in range(2 * peer)]
    futures = [work.get_future().then(lambda _, part=part: reduce(part)) for work, part in zip(works, values.split(2))]
    dist.barrier(side)
    if rank == 1:
        for _ in range(2):
            dist.all_reduce(own(), group=gate)
        time.sleep(2 * SHORT.total_seconds())
        reduce(values)
    torch.futures.wait_all(futures)
    assert values.tolist() == [2, 20, 200, 2000]


def lingering_groups():
    """Of the destroyed groups that still have a receive posted, the oldest ends."""
    works = []
    with mock.patch.object(_connection, "MAX_LINGERING_GROUPS", 1):
        for _ in range(3):
            group = dist.new_group(timeout=LONG * 10)
            works.append(dist.irecv(own(), peer, group))
            dist.barrier(group)
            dist.destroy_process_group(group)
    assert "destroyed with messages pending" in str(failure(works[0].wait, LONG))
    assert not works[2].is_completed()


def full_queue():
    tensors = [own() for _ in range(50)]
    with mock.patch.object(_connection, "MAX_WAITING", 4):
        time.sleep(SHORT.total_seconds() * rank)
        works = []
        for tensor in tensors:
            works.append(dist.all_reduce(tensor, async_op=True))
            assert dist.group.WORLD._queue.waiting_count <= 4
    finish(works)
    assert_close(tensors, [total()] * 50)


def second_backend():
    cuda = torch.device("cuda")

    class Dispatched(RuntimeError):
        pass

    class Stop(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, arguments=(), options=None):
            if operator.namespace == "c10d":
                raise Dispatched(operator.__name__, dist.ProcessGroup.unbox(arguments[1])._get_backend(cuda))
            return operator(*arguments, **options or {})

    for backends in ("cpu:offramp,cuda:gloo", "cuda:gloo,cpu:offramp"):
        whole = dist.new_group(backend=backends)
        for group in (whole, whole.split_group([0, 1], group_name=f"part of {whole.group_name}")):
            gloo, tensors = group._get_backend(cuda), [own(), own()]
            assert isinstance(gloo, dist.ProcessGroupGloo) and group._device_types == [torch.device("cpu"), cuda]
            assert {member.executed_on for member in group.members} == {"dpu"}
            with Stop():
                group.allreduce(tensors[:1]).wait()
                gloo.allreduce(tensors[1:]).wait()
                # There is no GPU, so this shows only that a tensor of another device goes to PyTorch's dispatcher.
                assert failure(group.allreduce, [own().to("meta")]).args == ("allreduce_.default", gloo)
            assert_close(tensors, [total()] * 2)
        _set_pg_timeout(LONG / 2, whole)
        assert whole._get_backend(cuda).options._timeout == LONG / 2

    # A stand-in for NCCL, which must get a batch of messages between the start and the end of coalescing.
    nccl = mock.Mock()
    with mock.patch.multiple(
        whole, _get_backend=lambda _: nccl, _others=nccl, _start_coalescing=nccl.start, _end_coalescing=nccl.end
    ):
        works = dist.batch_isend_irecv(
            [dist.P2POp(op, own().to("meta"), peer, whole) for op in (dist.irecv, dist.isend)]
        )
    assert [name for name, *_ in nccl.method_calls] == ["start", "recv", "send", "end"] and works == [nccl.end()]


def init():
    """torchrun restarts the ranks with the store that the first attempt has written to."""
    store = dist.TCPStore(os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]), timeout=LONG)

    def alone(timeout):
        return failure(
            dist.init_process_group, "offramp", None, timeout, 2, rank, dist.PrefixStore("default_pg", store)
        )

    if os.environ["TORCHELASTIC_RESTART_COUNT"] == "0":
        time.sleep(LONG.total_seconds() * rank)
        sys.exit(f"first attempt: {alone(SHORT * 5)}")
    if rank == 1:
        # The first attempt's keys are all that it can find, and this leaves some of its own.
        assert isinstance(alone(SHORT), dist.DistStoreError)
        # As in a new process, where the default group has the same name again.
        dist.distributed_c10d._world.group_count = 0
        store.set("gave up", "")
    store.wait(["gave up"])
    dist.init_process_group("offramp", timeout=LONG)


init()
side = dist.new_group(backend="gloo", timeout=LONG)
for check in (
    many_collectives,
    many_messages,
    any_source_in_order,
    saved_for_backward,
    signal_handler,
    waiting_callbacks,
    same_tensor,
    nested_futures,
    timeouts,
    monitored_barrier,
    destroying,
    sparse,
    compiled,
    other_forms,
    saving,
):
    assert_close(*(check(dist.new_group(backend=backend, timeout=LONG)) for backend in ("offramp", "gloo")))
for check in (timing_out, in_order, callbacks_in_order, lingering_groups, full_queue, second_backend):
    check()

# Rank 0 exits with a collective pending, and before rank 1 has started it.
last = own()
if rank == 0:
    dist.all_reduce(last, async_op=True)
else:
    time.sleep(SHORT.total_seconds())
    dist.all_reduce(last)
    print(last.tolist())
