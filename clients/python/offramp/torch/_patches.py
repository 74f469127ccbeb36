"""Wraps the parts of PyTorch that ignore a process group written in Python. `install` lists them.

Each wrapper passes calls on other groups to the original, unchanged.
"""

import datetime
import functools
import json
import pickle
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed import distributed_c10d as c10d
from torch.distributed.flight_recorder.components.types import Op

from . import _dump
from ._mixed import MixedProcessGroup
from ._process_group import ProcessGroup
from ._profiler import no_open_events
from ._recorder import is_recording

Original = Callable[..., Any]


def monitored_barrier(original: Original, group: Any = None, timeout: Any = None, wait_all_ranks: bool = False) -> Any:
    """The original refuses every backend but Gloo."""
    ours = dist.group.WORLD if group is None else group
    if not isinstance(ours, ProcessGroup):
        return original(group, timeout, wait_all_ranks)
    if isinstance(timeout, float):
        timeout = datetime.timedelta(seconds=timeout)
    return ours.monitored_barrier(c10d.default_pg_timeout if timeout is None else timeout, wait_all_ranks)


def _set_pg_timeout(original: Original, timeout: datetime.timedelta, group: Any = None) -> Any:
    """The original only warns, unless the backend is Gloo or NCCL."""
    ours = dist.group.WORLD if group is None else group
    return ours.set_timeout(timeout) if isinstance(ours, ProcessGroup) else original(timeout, group)


def batch_isend_irecv(original: Original, p2p_op_list: Any) -> Any:
    """The original does not coalesce on a group written in Python, and NCCL's sends and receives may then deadlock."""
    first = p2p_op_list[0] if isinstance(p2p_op_list, list) and p2p_op_list else None
    group = getattr(first, "group", None)
    if first and isinstance(group, MixedProcessGroup):
        device = first.tensor.device
        if device.type != "cpu" and group._get_backend(device).supports_coalescing:
            with c10d._coalescing_manager(group, device, async_ops=True) as manager:
                original(p2p_op_list)
            return manager.works
    return original(p2p_op_list)


def get_device_backend_map(original: Original, config: Any) -> Any:
    """Puts Offramp last. PyTorch makes backends in this order, and makes none after Offramp's."""
    backends = original(config)
    if "offramp" not in backends.values():
        return backends
    return dict(sorted(backends.items(), key=lambda item: item[1] == "offramp"))


def _disable_profiler(original: Original, *arguments: Any, **named: Any) -> Any:
    with no_open_events():
        return original(*arguments, **named)


def _dump_fr_trace(
    original: Original,
    includeCollectives: bool | None = None,
    includeStackTraces: bool | None = None,
    onlyActive: bool | None = None,
) -> Any:
    if not is_recording():
        return original(includeCollectives, includeStackTraces, onlyActive)
    dump = pickle.loads(original(includeCollectives, includeStackTraces, False))
    _dump.add_groups(dump, as_json=False)
    if includeCollectives is None or includeCollectives:
        with_stacks = includeStackTraces is None or includeStackTraces
        _dump.add_entries(dump, as_json=False, with_stacks=with_stacks, only_active=bool(onlyActive))
    return pickle.dumps(dump)


def _dump_fr_trace_json(
    original: Original, includeCollectives: bool | None = None, onlyActive: bool | None = None
) -> Any:
    if not is_recording():
        return original(includeCollectives, onlyActive)
    dump = json.loads(original(includeCollectives, False))
    _dump.add_groups(dump, as_json=True)
    if includeCollectives is None or includeCollectives:
        _dump.add_entries(dump, as_json=True, with_stacks=False, only_active=bool(onlyActive))
    return json.dumps(dump).encode()


def parse_entry(original: Original, op: Any, event: dict[str, Any], *arguments: Any, **named: Any) -> None:
    """torchfrtrace refuses backends and collectives that are not on its lists, so it is given NCCL's names."""
    backend, _, name = event["profiling_name"].partition(":")
    if backend == "offramp":
        known = {"sparse_all_reduce": "all_reduce", "barrier": "all_reduce_barrier"}.get(name, name)
        event = {**event, "profiling_name": f"nccl:{known}"}
    original(op, event, *arguments, **named)


def wrap(wrapper: Callable[..., Any], *owners: object, name: str | None = None) -> None:
    name = name or wrapper.__name__
    original = getattr(owners[0], name)

    @functools.wraps(original)
    def wrapped(*arguments: Any, **named: Any) -> Any:
        return wrapper(original, *arguments, **named)

    for owner in owners:
        if getattr(owner, name, None) is original:
            setattr(owner, name, wrapped)


@functools.cache
def install() -> None:
    # From 2.14 on, these three treat every group alike.
    if tuple(map(int, torch.__version__.split(".")[:2])) < (2, 14):
        for wrapper in (monitored_barrier, _set_pg_timeout, batch_isend_irecv):
            wrap(wrapper, c10d, dist)
    wrap(get_device_backend_map, c10d.BackendConfig)
    wrap(_disable_profiler, torch.autograd.profiler)
    wrap(_dump_fr_trace, torch._C._distributed_c10d)
    wrap(_dump_fr_trace_json, torch._C._distributed_c10d)
    wrap(parse_entry, Op, name="__init__")


@functools.cache
def install_kernel() -> torch.library.Library:
    """Adds a CPU kernel for an operator that Inductor's bucketing uses, because the C++ kernel needs a c10d Backend.

    The kernel stays registered as long as the returned Library lives.
    """
    operator = "_c10d_functional::all_gather_into_tensor_out"
    original = torch.library.get_kernel(operator, "CPU")

    def kernel(keys: Any, input: torch.Tensor, size: int, group: Any, *, out: torch.Tensor) -> Any:
        ours = c10d._resolve_process_group(group) if isinstance(group, str) else group
        if not isinstance(ours, ProcessGroup):
            return original.call_boxed(keys, input, size, group, out=out)
        torch._C._distributed_c10d._register_work(out, ours.all_gather_single(out, input))
        return out

    library = torch.library.Library("_c10d_functional", "IMPL")
    library.impl(operator, kernel, "CPU", with_keyset=True)
    return library
