"""A group with other backends for other devices, as in "cpu:offramp,cuda:nccl".

PyTorch makes a plain group and adds a backend for each device. If a backend is a ProcessGroup written in Python,
PyTorch stops and keeps only that backend. Offramp's is therefore made last, and wraps the plain group.

This has not run with a GPU or NCCL. The tests use "cpu:offramp,cuda:gloo".
"""

import datetime
import warnings
from collections.abc import Callable, Iterable, Sequence
from types import FrameType
from typing import Any

import torch
import torch.distributed as dist

from .._errors import invalid
from ._dynamo import untraced
from ._join import Joined
from ._process_group import ProcessGroup

CALLS = (
    *("allreduce", "allreduce_coalesced", "broadcast", "reduce", "gather", "gather_single", "scatter"),
    *("allgather", "allgather_coalesced", "all_gather_single", "all_gather_single_coalesced"),
    *("reduce_scatter", "reduce_scatter_single", "reduce_scatter_single_coalesced"),
    *("alltoall", "all_to_all_single", "barrier", "send", "recv", "recv_anysource"),
    *("_allgather_base", "allgather_into_tensor_coalesced", "alltoall_base", "gather_into_tensor"),
    *("_reduce_scatter_base", "reduce_scatter_tensor_coalesced"),
)


def other_backends(creator: FrameType | None) -> Any:
    """Returns the plain group if it has a backend. PyTorch does not pass it in, so this reads the caller's frame."""
    frame = creator
    while frame and frame.f_code.co_name != "_new_process_group_helper":
        frame = frame.f_back
    making = frame.f_locals if frame else {}
    if "pg" not in making or "backend_config" not in making:
        warnings.warn(f"with PyTorch {torch.__version__}, Offramp cannot keep backends of other devices", stacklevel=1)
        return None
    plain, backends = making["pg"], making["backend_config"].get_device_backend_map()
    if backends.get("cpu") != "offramp":
        raise invalid(f"Offramp is a backend only for the CPU, and the group's backends are {backends}")
    return plain if plain._device_types else None


def device_of(arguments: Iterable[Any]) -> torch.device | None:
    """Returns the device of the first tensor, or of a barrier's options."""
    for argument in arguments:
        device = device_of(argument) if isinstance(argument, (list, tuple)) else getattr(argument, "device", None)
        if device is not None:
            return device
    return None


def routed(name: str) -> Callable[..., Any]:
    def call(self: "MixedProcessGroup", *arguments: Any, **named: Any) -> Any:
        device = device_of((*arguments, *named.values()))
        if device is None or device.type == "cpu":
            return getattr(ProcessGroup, name)(self, *arguments, **named)
        return getattr(self._others, name)(*arguments, **named)

    return call


class MixedProcessGroup(ProcessGroup):
    def __init__(self, joined: Joined, global_ranks: Sequence[int], others: Any) -> None:
        super().__init__(joined, global_ranks)
        self._others = others
        self.bound_device_id = others.bound_device_id
        # PyTorch's C++ looks up backends directly for some work, such as coalescing.
        for device in others._device_types:
            backend = others._get_backend(device)
            kind = dist.Backend.backend_type_map.get(backend.name(), self.BackendType.CUSTOM)
            self._register_backend(device, kind, backend)

    def split_group(self, ranks: list[int], timeout: datetime.timedelta | None = None, **kwargs: Any) -> Any:
        """DeviceMesh makes its groups with this when the default group has a `device_id`."""
        devices = kwargs.get("device_types")
        if devices is not None:
            kwargs["device_types"] = [device for device in devices if device.type != "cpu"]
        others = self._others.split_group(ranks, timeout=timeout, **kwargs)
        if others is None or (devices is not None and torch.device("cpu") not in devices):
            return others
        joined = self._join_subgroup(others.group_name, ranks, others.rank(), timeout)
        group = MixedProcessGroup(joined, self._global_ranks(ranks), others)
        group.setGroupName(others.group_name)
        group.setGroupDesc(others.group_desc)
        return group

    def set_timeout(self, timeout: datetime.timedelta) -> None:
        super().set_timeout(timeout)
        self._others.set_timeout(timeout)

    def shutdown(self) -> None:
        super().shutdown()
        self._others.shutdown()

    def abort(self) -> None:
        super().abort()
        self._others.abort()

    def get_group_store(self) -> Any:
        return self._others.get_group_store()

    def setGroupName(self, name: str) -> None:
        super().setGroupName(name)
        self._others._set_group_name(name)

    def setGroupDesc(self, description: str) -> None:
        super().setGroupDesc(description)
        self._others._set_group_desc(description)


for _name in CALLS:
    setattr(MixedProcessGroup, _name, routed(_name))
untraced(MixedProcessGroup)
