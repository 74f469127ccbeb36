"""A torch.distributed backend for CPU tensors. Importing this registers it, as "offramp"."""

import inspect
import math
from typing import Any

import torch
import torch.distributed as dist

if not dist.is_available():
    raise ImportError("offramp.torch needs torch.distributed, and this PyTorch was built without it")

from .._errors import invalid
from . import _patches
from ._connection import connection
from ._join import Options, join
from ._mixed import MixedProcessGroup, other_backends
from ._process_group import ProcessGroup
from ._recorder import recorder

__all__ = ["Options", "ProcessGroup", "register", "zeros"]


def zeros(*shape: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    """A tensor in the memory of `Client.allocate`."""
    if math.prod(shape) == 0:
        return torch.zeros(shape, dtype=dtype)
    memory = connection().client.allocate(math.prod(shape) * dtype.itemsize, "u1")
    return torch.from_numpy(memory).view(dtype).view(shape)


def _create(terms: Any, options: object) -> ProcessGroup:
    world = dist.group.WORLD
    # Those of PyTorch's own backends are not for us.
    if options is None or isinstance(options, torch._C._distributed_c10d.Backend.Options):
        options = world.options if isinstance(world, ProcessGroup) else Options()
    if not isinstance(options, Options):
        raise invalid(f"pg_options must be an offramp.torch.Options, not {type(options).__name__}")
    others = other_backends(inspect.currentframe())
    if world is None:
        connection().close_if_lost()
    _patches.install_kernel()
    # It refuses a bad setting, which must not leave a group joined.
    recorder()
    joined = join(terms.store, terms.group_id, terms.group_rank, terms.group_size, options, terms.timeout)
    ranks = terms.global_ranks_in_group or range(terms.group_size)
    return ProcessGroup(joined, ranks) if others is None else MixedProcessGroup(joined, ranks, others)


def register() -> None:
    """Makes "offramp" a backend. Doing so again changes nothing."""
    dist.Backend.register_backend("offramp", _create, extended_api=True, devices=["cpu"])
    _patches.install()


register()
