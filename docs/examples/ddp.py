"""Fits a line with DistributedDataParallel. Only the backend's name differs from the same program on Gloo."""

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

dist.init_process_group("offramp")
model = DistributedDataParallel(torch.nn.Linear(1, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.2)

torch.manual_seed(dist.get_rank())
for _ in range(50):
    x = torch.randn(32, 1)
    optimizer.zero_grad()
    torch.nn.functional.mse_loss(model(x), 3 * x + 1).backward()
    optimizer.step()

if dist.get_rank() == 0:
    print(f"y = {model.module.weight.item():.2f} x + {model.module.bias.item():.2f}")
dist.destroy_process_group()
