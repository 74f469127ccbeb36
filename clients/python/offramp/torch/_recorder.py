"""The flight recorder's entries for Offramp's collectives. Only C++ can write to PyTorch's own buffer.

An entry's `state` is "scheduled" while the call is queued, then "started", then "completed" with `duration_ms`. A
failed call keeps its last state, and has `error`. Completed and failed calls are `retired`. Entries have Python stacks
only, and messages have no entries.

Only _dump_fr_trace and _dump_fr_trace_json include these entries. _dump_nccl_trace, NCCL's dump on a timeout and
torch.distributed.debug do not. torchfrtrace reports uneven blocks as a mismatch, except in all_to_all.
"""

import functools
import itertools
import os
import threading
import time
import weakref
from collections import deque
from collections.abc import Sequence

import torch

from .._errors import invalid
from ._tensors import Buffer

# PyTorch reads the same variables, and prefers the first.
SIZE_VARIABLES = ("TORCH_FR_BUFFER_SIZE", "TORCH_NCCL_TRACE_BUFFER_SIZE")
# PyTorch numbers its own groups from 0, and the two share a dump.
FIRST_GROUP_ID = 1_000_000

TensorInfo = tuple[Sequence[int], torch.dtype]


def info_of(buffer: Buffer) -> TensorInfo:
    """A block for each rank counts as one tensor, as torchfrtrace expects: stacked, or flat if the shapes differ."""
    if isinstance(buffer, torch.Tensor):
        return buffer.shape, buffer.dtype
    first = buffer[0]
    if all(block.shape == first.shape for block in buffer):
        return (len(buffer), *first.shape), first.dtype
    return (sum(block.numel() for block in buffer),), first.dtype


def infos_of(buffers: Sequence[Buffer | None]) -> list[TensorInfo]:
    try:
        return [info_of(buffer) for buffer in buffers if buffer is not None]
    except Exception:
        # A buffer with no shape is refused when its call starts.
        return []


class GroupStatus:
    """What a dump says of a group. It lasts as long as the group, or any of its entries."""

    def __init__(self, id: int, ranks: Sequence[int]) -> None:
        self.id, self.ranks = id, list(ranks)
        self.name = self.description = ""
        # The number of calls, including messages.
        self.calls = 0
        # Sequence numbers of collectives, which count from 1.
        self.enqueued = self.started = self.completed = -1


class Entry:
    """One collective. It holds no tensor and no exception, so it keeps none of the program's memory alive."""

    started_ns: int | None = None
    completed_ns: int | None = None
    error: str | None = None

    def __init__(
        self,
        id: int,
        group: GroupStatus,
        name: str,
        inputs: list[TensorInfo],
        outputs: list[TensorInfo],
        timeout_ms: int,
    ) -> None:
        self.id, self.group, self.name, self.timeout_ms = id, group, name, timeout_ms
        self.inputs, self.outputs = inputs, outputs
        self.sequence = group.enqueued = max(group.enqueued, 0) + 1
        self.op_id = group.calls
        thread = threading.current_thread()
        self.thread_id, self.thread_name = thread.ident, thread.name
        self.stack = torch._C._profiler.gather_traceback(True, False, False)
        self.created_ns = time.time_ns()

    def start(self) -> None:
        if self.started_ns is None:
            self.started_ns, self.group.started = time.time_ns(), self.sequence

    def end(self, error: Exception | None) -> None:
        if error:
            self.error = str(error)
        else:
            self.completed_ns = time.time_ns()
            self.group.completed = max(self.group.completed, self.sequence)


class Recorder:
    def __init__(self, size: int) -> None:
        self.size = size
        self.entries: deque[Entry] = deque(maxlen=size)
        self.groups: weakref.WeakValueDictionary[int, GroupStatus] = weakref.WeakValueDictionary()
        self._entry_ids, self._group_ids = itertools.count(), itertools.count(FIRST_GROUP_ID)

    def add_group(self, ranks: Sequence[int]) -> GroupStatus:
        group = GroupStatus(next(self._group_ids), ranks)
        self.groups[group.id] = group
        return group

    def add(
        self,
        group: GroupStatus,
        name: str,
        inputs: Sequence[Buffer | None],
        outputs: Sequence[Buffer | None],
        timeout_ms: int,
    ) -> Entry:
        reads = infos_of(inputs)
        writes = reads if outputs is inputs else infos_of(outputs)
        entry = Entry(next(self._entry_ids), group, name, reads, writes, timeout_ms)
        self.entries.append(entry)
        return entry


@functools.cache
def recorder() -> Recorder:
    for name in SIZE_VARIABLES:
        if (text := os.environ.get(name)) is not None:
            if not text.strip().isdecimal():
                raise invalid(f"{name} is {text!r}; set it to a number of entries, or to 0 to record none")
            return Recorder(int(text))
    # PyTorch records by default, but in Python that adds a tenth to the time of a small call.
    return Recorder(0)


def is_recording() -> bool:
    """Always false until the program has made an Offramp group."""
    return recorder.cache_info().currsize > 0 and recorder().size > 0
