"""One of ddp.js's two ranks. Prints, for each way to train, a sample of [seconds, host CPU seconds] per step."""

import copy
import json
import sys
import time
from pathlib import Path

import offramp.torch  # noqa: F401
import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

store = sys.argv[1]
rank, agent, threads, layers, width, batch, bucket_mib, rounds, steps = map(
    int, sys.argv[2:]
)
torch.set_num_threads(threads)
dist.init_process_group("offramp", f"file://{store}", world_size=2, rank=rank)
assert len({member.node for member in dist.group.WORLD.members}) == 2
assert all(member.executed_on == "dpu" for member in dist.group.WORLD.members)
gloo = dist.new_group(backend="gloo")

torch.manual_seed(0)
alone = nn.Sequential(
    *(part for _ in range(layers) for part in (nn.Linear(width, width), nn.Tanh()))
)
models = {
    name: DistributedDataParallel(
        copy.deepcopy(alone), process_group=group, bucket_cap_mb=bucket_mib
    )
    for name, group in {"offramp": dist.group.WORLD, "gloo": gloo}.items()
} | {"alone": alone}
optimizers = {
    name: torch.optim.SGD(model.parameters(), lr=0.01) for name, model in models.items()
}
inputs = torch.randn(batch, width, generator=torch.Generator().manual_seed(rank))


def host_cpu_seconds():
    """Of every thread of this process and of its host's agent."""
    tasks = Path(f"/proc/{agent}/task").glob("*/schedstat")
    return (
        time.process_time()
        + sum(int(task.read_text().split()[0]) for task in tasks) / 1e9
    )


def measure(name, count):
    dist.barrier()
    cpu, began = host_cpu_seconds(), time.perf_counter()
    for _ in range(count):
        optimizers[name].zero_grad(set_to_none=False)
        (models[name](inputs) - inputs).square().mean().backward()
        optimizers[name].step()
    # The ranks may share a core, so the time is not over until both have finished.
    dist.barrier()
    return [(time.perf_counter() - began) / count, (host_cpu_seconds() - cpu) / count]


for name in models:
    measure(name, 5)
samples = {name: [] for name in models}
for _ in range(rounds):
    for name, sample in samples.items():
        sample.append(measure(name, steps))
torch.testing.assert_close(
    *(list(models[name].parameters()) for name in ("offramp", "gloo"))
)
size = sum(parameter.nbytes for parameter in alone.parameters())
print(json.dumps({"samples": samples, "bytes": size, "torch": torch.__version__}))
dist.destroy_process_group()
