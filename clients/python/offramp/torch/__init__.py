"""A torch.distributed backend for CPU tensors. Importing this module registers it as "offramp".

docs/users/pytorch.md is the guide. The details below matter to programs that have many calls pending.

Pending calls:
  - A group runs 32 collectives at a time, and queues the rest without blocking the caller.
  - Pending calls may share a dense tensor, as tied weights do. One group's collectives then run in sequence. Messages,
    and another group's calls, run on a copy that is written back when the call ends.
  - isend(tensor) followed by irecv(tensor) on one group swaps in place: the receive ends only after the send.
  - You may drop a pending call's Work and tensors. The backend keeps their storage until the call ends.
  - If a storage is resized during a call, the call fails with FAILED_PRECONDITION, but the DPU may already have used
    the freed memory.
  - As on Gloo, a send finishes only once it has been received. A message's timeout starts when the program waits for it
    or calls get_future(), so a receive can stay posted.
  - destroy_process_group waits for pending collectives. So does the end of the program, unless Python reports an
    uncaught exception, which it does not under mp.spawn.
  - A destroyed group stays open for its pending messages until its timeout. Beyond 64 such groups or 1,024 such
    messages, the oldest groups are aborted.

These programs work on Gloo, but fail with TIMED_OUT here:
  - A group has more than 864 messages pending with different tags or peers, and the program waits for a later message
    before any of those is matched.
  - A group has 65,536 calls queued. The next call blocks until there is room, while other ranks wait for this rank.
  - Several collectives are pending, and another rank reaches one of them more than the timeout after this rank started
    it. Gloo times only the oldest two.
  - A rank receives into the tensor of a pending send, and the peer takes that send only after the receive has ended.

These fail in other ways:
  - A signal handler makes a call after interrupting the start or end of another call: FAILED_PRECONDITION.
    destroy_process_group works there, but does not wait.
  - A rank exits with a message pending while other ranks still send to each other: PEER_LOST on those ranks.
  - One group.allreduce or group.broadcast is given several tensors: INVALID_ARGUMENT.
  - A tensor subclass has no memory of its own, and is not a functional collective's result: INVALID_ARGUMENT.
"""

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
    """Returns a tensor of zeros in the memory of `Client.allocate`, which is pinned once and never copied."""
    if math.prod(shape) == 0:
        return torch.zeros(shape, dtype=dtype)
    memory = connection().client.allocate(math.prod(shape) * dtype.itemsize, "u1")
    return torch.from_numpy(memory).view(dtype).view(shape)


def _create(backend_options: Any, options: object) -> ProcessGroup:
    world = dist.group.WORLD
    # Options meant for PyTorch's own backends are ignored.
    if options is None or isinstance(options, torch._C._distributed_c10d.Backend.Options):
        options = world.options if isinstance(world, ProcessGroup) else Options()
    if not isinstance(options, Options):
        raise invalid(f"pg_options must be an offramp.torch.Options, not {type(options).__name__}")
    others = other_backends(inspect.currentframe())
    if world is None:
        connection().close_if_lost()
    _patches.install_kernel()
    # This raises on a bad setting, so it must come before the join.
    recorder()
    joined = join(
        backend_options.store,
        backend_options.group_id,
        backend_options.group_rank,
        backend_options.group_size,
        options,
        backend_options.timeout,
    )
    ranks = backend_options.global_ranks_in_group or range(backend_options.group_size)
    return ProcessGroup(joined, ranks) if others is None else MixedProcessGroup(joined, ranks, others)


def register() -> None:
    """Makes "offramp" a backend. Doing so again changes nothing."""
    dist.Backend.register_backend("offramp", _create, extended_api=True, devices=["cpu"])
    _patches.install()


register()
