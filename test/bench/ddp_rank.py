"""One of ddp.js's two ranks. Prints, for each way to train, samples of a step's seconds: wall, host CPU, DPU CPU."""

import copy
import json
import sys
import time
from pathlib import Path

import offramp.torch  # noqa: F401
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks.debugging_hooks import noop_hook
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel

store = sys.argv[1]
rank, agent, dpu, threads, layers, width, batch, bucket_mib, rounds, steps = map(
    int, sys.argv[2:]
)
torch.set_num_threads(threads)
dist.init_process_group("offramp", f"file://{store}", world_size=2, rank=rank)
ours, gloo = dist.group.WORLD, dist.new_group(backend="gloo")
assert len({member.node for member in ours.members}) == 2
assert all(member.executed_on == "dpu" for member in ours.members)

torch.manual_seed(0)
alone = nn.Sequential(
    *(part for _ in range(layers) for part in (nn.Linear(width, width), nn.Tanh()))
)


def replicated(group, hook=None):
    model = DistributedDataParallel(
        copy.deepcopy(alone), process_group=group, bucket_cap_mb=bucket_mib
    )
    if hook:
        model.register_comm_hook(None, hook)
    return model


def sharded(group):
    model, mesh = copy.deepcopy(alone), DeviceMesh.from_group(group, "cpu")
    for layer in model[::2]:
        fully_shard(layer, mesh=mesh)
    return fully_shard(model, mesh=mesh)


models = {
    "ddp-offramp": replicated(ours),
    "ddp-gloo": replicated(gloo),
    "ddp-silent": replicated(gloo, noop_hook),
    "fsdp-offramp": sharded(ours),
    "fsdp-gloo": sharded(gloo),
    "alone": alone,
}
optimizers = {
    name: torch.optim.SGD(model.parameters(), lr=0.01) for name, model in models.items()
}
losses = {name: [] for name in models}
inputs = torch.randn(batch, width, generator=torch.Generator().manual_seed(rank))


def cpu_seconds(pid):
    tasks = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(task.read_text().split()[0]) for task in tasks) / 1e9


def clocks():
    """The host's CPU is that of this process and of its host's agent."""
    host = time.process_time() + cpu_seconds(agent)
    return time.perf_counter(), host, cpu_seconds(dpu)


def measure(name, count):
    dist.barrier()
    before = clocks()
    for _ in range(count):
        optimizers[name].zero_grad(set_to_none=False)
        loss = (models[name](inputs) - inputs).square().mean()
        loss.backward()
        optimizers[name].step()
        losses[name].append(loss.item())
    # The ranks may share a core, so the time is not over until both have finished.
    dist.barrier()
    return [(now - was) / count for now, was in zip(clocks(), before)]


def weights(name):
    return [
        parameter.full_tensor() if name.startswith("fsdp") else parameter
        for parameter in models[name].parameters()
    ]


for name in models:
    measure(name, 3)
samples = {name: [] for name in models}
for at in range(rounds):
    # Every other round runs backwards, so that a machine that drifts favours no way.
    for name in reversed(models) if at % 2 else models:
        samples[name].append(measure(name, steps))
for name in ("ddp-offramp", "fsdp-offramp", "fsdp-gloo"):
    torch.testing.assert_close(losses[name], losses["ddp-gloo"], rtol=1e-6, atol=0)
    torch.testing.assert_close(weights(name), weights("ddp-gloo"))
report = {
    "samples": samples,
    "bytes": sum(parameter.nbytes for parameter in alone.parameters()),
    "torch": torch.__version__,
    "whyNotDirect": ours.why_not_direct,
}
print(json.dumps(report))
dist.destroy_process_group()
