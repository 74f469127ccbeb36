"""One rank that runs torch.distributed over Offramp. The oracle is Gloo, in the same process, where it has the call."""

import copy
import datetime
import gc
import os
import signal
import sys
import warnings
import weakref

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks, powerSGD_hook
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel
from torch.utils._python_dispatch import TorchDispatchMode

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

    # The input lies in the output, but in another rank's block.
    rows = offramp.torch.zeros(size, 20_000, dtype=torch.bfloat16)
    rows[0] = rank
    dist.all_gather_into_tensor(rows, rows[0])
    assert rows[:, -1].tolist() == list(range(size))
    # These lie side by side, but in the other order.
    dist.all_gather(list(rows)[::-1], torch.full_like(rows[0], rank))
    assert rows[:, -1].tolist() == list(range(size))[::-1]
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


class OnlyViews(TorchDispatchMode):
    """The backend can copy a tensor only through an operator that is not a view."""

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        assert operator.is_view, operator
        return operator(*arguments, **options or {})


def shared_kibibytes():
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("RssShmem:"))


def own_memory():
    assert dist.group.WORLD.why_not_direct is None
    n, before = 2**18, shared_kibibytes()
    inputs = torch.stack([values(size, n, of=other) for other in range(size)])
    sums, diagonal = inputs.sum(0), torch.stack([inputs[other, other] for other in range(size)])
    whole, gathered, listed, scattered, swapped = (inputs[rank].clone() for _ in range(5))
    with OnlyViews():
        dist.all_reduce(whole)
        dist.all_gather_into_tensor(gathered, gathered[rank])
        dist.all_gather(list(listed), listed[rank])
        dist.reduce_scatter_tensor(scattered[rank], scattered)
        dist.all_to_all(list(swapped), list(inputs[rank]))
    # Staging would take at least 1 MiB.
    assert shared_kibibytes() - before < 512
    expected = inputs[rank].clone()
    expected[rank] = sums[rank]
    torch.testing.assert_close(
        [whole, gathered, listed, scattered, swapped], [sums, diagonal, diagonal, expected, inputs[:, rank]]
    )


def failure(action):
    try:
        action()
    except offramp.OfframpError as error:
        return str(error)
    raise AssertionError("it succeeded")


def lifetimes():
    """The other ranks join each call only after a barrier on `side`, which rank 0 reaches with that call pending."""
    side = dist.new_group()
    tensor = torch.ones(50_000)
    if rank == 0:
        memory = weakref.ref(tensor.untyped_storage())
        work = dist.all_reduce(tensor, async_op=True)
        assert "TIMED_OUT" in failure(lambda: work.wait(0.01))
        tensor.set_()
        del work, tensor
        gc.collect()
        assert memory() is not None
    dist.barrier(side)
    if rank > 0:
        dist.all_reduce(tensor)
        assert (tensor == size).all()
    dist.barrier()
    assert rank > 0 or memory() is None

    # Its memory is freed under the call, but stays mapped, as it is so small.
    tensor = torch.ones(4)
    if rank == 0:
        work = dist.isend(tensor, 1)
        tensor.untyped_storage().resize_(0)
    dist.barrier(side)
    if rank == 0:
        assert "was resized" in failure(work.wait)
    if rank == 1:
        dist.recv(tensor, 0)

    tensor = torch.ones(8)[4:]
    tensor.untyped_storage().resize_(tensor.nbytes)
    assert "no memory of its own" in failure(lambda: dist.all_reduce(tensor))

    # Rank 0's receive is answered while its send, of the same tensor, has yet to be read.
    tensor = torch.full([50_000], rank)
    if rank == 0:
        works = [dist.isend(tensor, 1), dist.irecv(tensor, 1)]
    if rank == 1:
        dist.send(tensor, 0)
    dist.barrier(side)
    if rank == 1:
        dist.recv(tensor, 0)
    assert rank > 0 or all(work.wait() for work in works)
    assert rank > 1 or (tensor == 1 - rank).all()


def starting_over():
    """The new session of rank 1 is not direct."""
    dist.destroy_process_group()
    # As when its agent has restarted.
    offramp.torch.connection().client.close()
    if rank == 1:
        os.environ["OFFRAMP_DIRECT"] = "0"
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        dist.init_process_group("offramp", f"file://{os.environ['STORE']}-again", timeout, size, rank)
        group = dist.new_group()
    assert ["OFFRAMP_DIRECT" in str(warning.message) for warning in said] == [True] * (rank == 1), said
    assert (group.why_not_direct is None) == (rank != 1)
    tensor = torch.ones(50_000)
    dist.all_reduce(tensor, group=group)
    assert (tensor == size).all()


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(64, 256), nn.BatchNorm1d(256), nn.Tanh(), nn.Linear(256, 256))
        self.heads = nn.ModuleList(nn.Linear(256, 4) for _ in range(2))

    def forward(self, batch, heads):
        features = self.layers(batch)
        return sum(self.heads[head](features) for head in heads)


def train(model, steps=5, heads=lambda step: (0, 1), before=lambda step: None):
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


def sharded():
    trained = []
    for group in (dist.group.WORLD, dist.new_group(backend="gloo")):
        torch.manual_seed(0)
        model, mesh = Model(), DeviceMesh.from_group(group, "cpu")
        for part in (model.layers[0], model.layers[3], model):
            fully_shard(part, mesh=mesh)
        trained.append([parameter.full_tensor() for parameter in train(model, steps=3)])
    torch.testing.assert_close(*trained)


def forks():
    """Children zero the gradients, which are views of DDP's buckets: before, during and after their allreduce."""
    side = dist.new_group()

    def fork():
        if (child := os.fork()) == 0:
            try:
                model.zero_grad(set_to_none=False)
                os._exit(0)
            finally:
                os._exit(1)
        assert os.waitpid(child, 0)[1] == 0

    def during(_):
        fork()
        dist.barrier(side)

    layers = nn.Sequential(nn.Linear(1, 256, bias=False), nn.Linear(256, 256, bias=False))
    for parameter in layers.parameters():
        nn.init.ones_(parameter)
    model = DistributedDataParallel(layers, bucket_cap_mb=0.05, gradient_as_bucket_view=True)
    for _ in range(3):
        model.zero_grad(set_to_none=False)
        model(torch.tensor([rank + 1.0])).sum().backward()
    fork()
    loss = model(torch.tensor([rank + 1.0])).sum()
    if rank == 0:
        # The last layer's bucket is pending by then, and rank 1 has not begun.
        layers[0].weight.register_hook(during)
    else:
        dist.barrier(side)
    loss.backward()
    fork()
    assert (layers[1].weight.grad == 2 * 1.5).all() and (layers[0].weight.grad == 2 * 1.5 * 256).all()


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
