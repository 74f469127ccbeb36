"""One rank that runs torch.distributed over Offramp. The oracle is Gloo, in the same process, where it has the call."""

import copy
import datetime
import gc
import os
import signal
import sys
import time

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks, powerSGD_hook
from torch.nn.parallel import DistributedDataParallel

import offramp
import offramp.torch

torch.set_num_threads(1)
rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
timeout = datetime.timedelta(seconds=90)
dist.init_process_group("offramp", f"file://{os.environ['STORE']}", timeout, size, rank)
assert len({member.node for member in dist.group.WORLD.members}) == 2
assert {member.executed_on for member in dist.group.WORLD.members} == {"dpu"}
Op = dist.ReduceOp


def values(*shape, dtype=torch.float32, of=rank):
    return torch.randint(5, shape, generator=torch.Generator().manual_seed(of)).to(dtype)


def calls(group, n, dtype, waits):
    """Makes every call that both backends have, and returns all that they wrote."""
    works, written = [], []

    def new(*shape):
        written.append(values(*shape, dtype=dtype, of=rank + 10 * len(written)))
        return written[-1]

    def blocks():
        return [new(n) for _ in range(size)]

    def run(function, *arguments, **options):
        works.append(function(*arguments, **options, group=group, async_op=not waits))

    for op in (Op.SUM, Op.PRODUCT, Op.MIN, Op.MAX):
        run(dist.all_reduce, new(n), op)
    run(dist.broadcast, new(n), 1)
    # Gloo leaves partial sums in the other ranks' tensors.
    run(dist.reduce, new(n) if rank == 1 else values(n, dtype=dtype), 1)
    run(dist.all_gather, blocks(), new(n))
    run(dist.all_gather_into_tensor, new(size * n), new(n))
    run(dist.gather, new(n), blocks() if rank == 1 else None, 1)
    run(dist.scatter, new(n), blocks() if rank == 1 else None, 1)
    run(dist.reduce_scatter, new(n), [values(n, dtype=dtype, of=rank + other) for other in range(size)])
    run(dist.reduce_scatter_tensor, new(n), values(size * n, dtype=dtype))
    run(dist.all_to_all_single, new(size * n), new(size * n))
    rows = [other + 1 for other in range(size)]
    run(dist.all_to_all_single, new(size * (rank + 1), n), new(sum(rows), n), [rank + 1] * size, rows)
    works.append(dist.irecv(new(n), (rank - 1) % size, group, 5))
    works.append(dist.isend(new(n), (rank + 1) % size, group, 5))
    run(dist.barrier)
    for work in filter(None, works):
        work.wait()
    return written


def collectives():
    gloo = dist.new_group(backend="gloo")
    for dtype in (torch.float32, torch.bfloat16, torch.float16, torch.float64, torch.int64, torch.uint8):
        for n, waits in ((3, True), (20_000, False)):
            torch.testing.assert_close(calls(None, n, dtype, waits), calls(gloo, n, dtype, waits), rtol=0, atol=0)


def beyond_gloo():
    def total(*shape, **options):
        return sum(values(*shape, **options, of=other) for other in range(size))

    strided = values(4, 6)
    dist.all_reduce(strided.t()[::2], Op.AVG)
    torch.testing.assert_close(strided[:, ::2], total(4, 6)[:, ::2] / size)
    torch.testing.assert_close(strided[:, 1::2], values(4, 6)[:, 1::2])
    flags = torch.tensor([rank == 0, True, False])
    dist.all_reduce(flags)
    assert flags.view(torch.uint8).tolist() == [1, 1, 0]
    waves = values(5, dtype=torch.complex64) * 1j
    dist.all_reduce(waves)
    torch.testing.assert_close(waves, total(5) * 1j)

    shared = offramp.torch.zeros(size, 20_000, dtype=torch.bfloat16)
    shared[rank] = rank
    dist.all_gather_into_tensor(shared, shared[rank])
    assert shared[:, -1].tolist() == list(range(size))
    uneven = [torch.empty(other) for other in range(size)]
    dist.all_gather(uneven, values(rank))
    torch.testing.assert_close(uneven, [values(other, of=other) for other in range(size)])
    dist.all_to_all(uneven, [values(rank) + to for to in range(size)])
    torch.testing.assert_close(uneven, [values(other, of=other) + rank for other in range(size)])
    objects = [None] * size
    dist.all_gather_object(objects, {"rank": rank})
    assert objects == [{"rank": other} for other in range(size)]

    # A barrier finishes what came before it.
    unwaited = values(50_000)
    dist.all_reduce(unwaited, async_op=True)
    dist.barrier()
    torch.testing.assert_close(unwaited, total(50_000))
    (summed,) = dist.all_reduce(values(3), async_op=True).get_future().wait()
    torch.testing.assert_close(summed, total(3))

    bits, ring = [torch.tensor([1 << rank]), torch.tensor([1])], torch.zeros(3)
    options = dist.AllreduceCoalescedOptions()
    options.reduceOp = Op.BOR
    dist.group.WORLD.allreduce_coalesced(bits, options).wait()
    assert torch.cat(bits).tolist() == [2**size - 1, 1]
    batch = [dist.P2POp(dist.isend, values(3), (rank + 1) % size), dist.P2POp(dist.irecv, ring, (rank - 1) % size)]
    assert all(work.wait() for work in dist.batch_isend_irecv(batch))
    torch.testing.assert_close(ring, values(3, of=(rank - 1) % size))
    if hasattr(dist, "gather_single"):
        dist.gather_single(torch.tensor([float(rank)]), ring if rank == 0 else None, dst=0)
        assert rank > 0 or ring.tolist() == [0, 1, 2]

    on_hosts = dist.new_group(pg_options=offramp.torch.Options(placement="host"))
    assert {member.executed_on for member in on_hosts.members} == {"host"}
    pair = dist.new_group([1, 2])
    if rank == 2:
        dist.send(values(3), 1, pair)
    if rank == 1:
        assert dist.recv(summed, group=pair) == 2 and pair.name() == "offramp" and pair.group_name
        torch.testing.assert_close(summed, values(3, of=2))

    for wrong in (values(3, 1).to_sparse_csr(), values(3).to("meta"), values(4)):
        try:
            dist.group.WORLD.allreduce([wrong if rank == 1 else values(3)]).wait()
            raise AssertionError("it succeeded")
        except offramp.OfframpError as error:
            assert error.code == ("MISMATCH" if len(wrong) == 4 else "INVALID_ARGUMENT") and 1 in error.ranks, error
    dist.barrier()


def starting_over():
    dist.destroy_process_group()
    # As when its agent has restarted.
    offramp.torch.connection().client.close()
    dist.init_process_group("offramp", f"file://{os.environ['STORE']}-again", timeout, size, rank)
    dist.barrier()


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(64, 256), nn.BatchNorm1d(256), nn.Tanh(), nn.Linear(256, 256))
        self.heads = nn.ModuleList(nn.Linear(256, 4) for _ in range(2))

    def forward(self, batch, heads):
        features = self.layers(batch)
        return sum(self.heads[head](features) for head in heads)


def train(model, steps=8, heads=lambda step: (0, 1), before=lambda step: None):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
    data = torch.Generator().manual_seed(rank)
    for step in range(steps):
        batch = torch.randn(16, 64, generator=data).to(next(model.parameters()).dtype)
        optimizer.zero_grad()
        loss = (model(batch, heads(step)) - batch[:, :4]).square().mean()
        before(step)
        loss.backward()
        optimizer.step()
    return [parameter.detach() for parameter in model.parameters()]


def same_weights():
    gloo = dist.new_group(backend="gloo")

    def compare(dtype=torch.float32, heads=lambda step: (0, 1), hook=None, bucket_cap_mb=0.05, **options):
        # The ranks start apart, so the first broadcast counts too.
        torch.manual_seed(rank)
        start, trained = Model().to(dtype), []
        for group in (dist.group.WORLD, gloo):
            model = DistributedDataParallel(
                copy.deepcopy(start), process_group=group, bucket_cap_mb=bucket_cap_mb, **options
            )
            if hook:
                model.register_comm_hook(*hook(group))
            trained.append(train(model, heads=heads))
        torch.testing.assert_close(*trained)
        assert not torch.allclose(trained[0][0], start.layers[0].weight)
        print(max((ours - theirs).abs().max().item() for ours, theirs in zip(*trained)))

    compare()
    compare(torch.bfloat16, gradient_as_bucket_view=True)
    compare(heads=lambda step: [(rank + step) % 2], find_unused_parameters=True)
    compare(hook=lambda group: (group, default_hooks.fp16_compress_hook))
    # It starts calls in callbacks, and waits for them there. Only with one bucket do they come in one order.
    power = lambda group: (powerSGD_hook.PowerSGDState(group, start_powerSGD_iter=2), powerSGD_hook.powerSGD_hook)
    compare(hook=power, bucket_cap_mb=25)


def shared_buckets():
    client = offramp.torch.connection().client
    before = set(client._session.addresses)
    model = DistributedDataParallel(Model())
    train(model, steps=3)
    assert client._session.addresses - before
    del model
    # The thread that set the last future may not have let go of its bucket yet.
    deadline = time.monotonic() + 30
    while not client._session.addresses <= before:
        assert time.monotonic() < deadline
        gc.collect()

    # Memory that a program can see stays where it is, and stays private.
    model = DistributedDataParallel(Model(), gradient_as_bucket_view=True)
    train(model, steps=2)
    weight, own = model.module.layers[3].weight, values(20_000)
    addresses = weight.grad.data_ptr(), own.data_ptr()
    weight.register_hook(lambda _: dist.all_reduce(own))
    train(model, steps=3)
    assert (weight.grad.data_ptr(), own.data_ptr()) == addresses and client._session.addresses <= before


def killed():
    def before(step):
        if step == 3 and rank == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        print(f"backward {step}")

    # With buffers to broadcast, forward would be the first to notice.
    train(DistributedDataParallel(Model(), broadcast_buffers=False), before=before)


for scenario in sys.argv[1:]:
    globals()[scenario]()
dist.destroy_process_group()
