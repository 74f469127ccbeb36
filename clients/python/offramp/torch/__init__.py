"""A torch.distributed backend for CPU tensors. Importing this registers it, as "offramp"."""

import dataclasses
import math
import os
import socket
import uuid
from typing import Any

import torch
import torch.distributed as dist

from .._client import Placement
from .._errors import invalid
from ._connection import connection
from ._process_group import ProcessGroup, milliseconds

__all__ = ["Options", "ProcessGroup", "register", "zeros"]


@dataclasses.dataclass(frozen=True)
class Options:
    """For `pg_options`. A new group that is given none has those of the default group."""

    placement: Placement = "dpu"
    reproducible: bool = False


def zeros(*shape: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    """A tensor that is shared with the agent, as is any view of it, so that collectives need not copy it."""
    if math.prod(shape) == 0:
        return torch.zeros(shape, dtype=dtype)
    shared = connection().client.allocate(math.prod(shape) * dtype.itemsize, "u1")
    return torch.from_numpy(shared).view(dtype).view(shape)


def _meet(store: Any, rank: int) -> tuple[str, str | None]:
    """A job that no other run has, and the rendezvous if the launcher names none: rank 0's machine."""
    # A store may outlive its groups, whose names then come round again.
    key = f"offramp/{store.add(f'offramp/joins/{rank}', 1)}"
    if rank == 0:
        store.set(key, f"{uuid.uuid4().hex} {socket.gethostname()}")
    job, host = store.get(key).decode().split(" ", 1)
    if any(os.environ.get(name, "").strip() for name in ("OFFRAMP_RENDEZVOUS", "MASTER_ADDR", "SLURM_STEP_ID")):
        return job, None
    return job, "" if host == socket.gethostname() else host


def _create(terms: Any, options: object) -> ProcessGroup:
    world = dist.group.WORLD
    if options is None:
        options = world.options if isinstance(world, ProcessGroup) else Options()
    if not isinstance(options, Options):
        raise invalid(f"pg_options must be an offramp.torch.Options, not {type(options).__name__}")
    if world is None:
        connection().close_if_lost()
    own = connection()
    job, rendezvous = _meet(terms.store, terms.group_rank)
    group = own.client.join_group(
        f"torch-{terms.group_id}",
        rank=terms.group_rank,
        size=terms.group_size,
        job=job,
        rendezvous=rendezvous,
        placement=options.placement,
        reproducible=options.reproducible,
        timeout_ms=milliseconds(terms.timeout),
        call_timeout_ms=milliseconds(terms.timeout),
    )
    return ProcessGroup(own, group, options)


def register() -> None:
    """Makes "offramp" a backend. Doing so again changes nothing."""
    if dist.is_available():
        dist.Backend.register_backend("offramp", _create, extended_api=True, devices=["cpu"])


register()
