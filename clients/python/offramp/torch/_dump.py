"""Adds Offramp's entries to a dump of PyTorch's flight recorder, in that dump's format."""

import functools
import heapq
import os
from typing import Any

import torch

from ._recorder import Entry, recorder

Fields = dict[str, Any]

OWN_FILES = os.path.dirname(__file__) + os.sep


@functools.cache
def name_of(dtype: torch.dtype) -> str:
    """Returns the name that PyTorch's C++ uses, such as "Float" for torch.FloatTensor."""
    name: str = torch.empty(0, dtype=dtype, device="cpu").type()
    return name.rpartition(".")[2].removesuffix("Tensor")


def fields_of(entry: Entry, as_json: bool) -> Fields:
    # The call may advance meanwhile, so read the latest state first.
    error, completed, started = entry.error, entry.completed_ns, entry.started_ns
    never = 0 if as_json else None
    fields: Fields = {
        "pg_id": entry.group.id,
        "process_group": (entry.group.name, entry.group.description),
        "thread_name": entry.thread_name,
        "thread_id": str(entry.thread_id),
        "collective_seq_id": entry.sequence,
        "p2p_seq_id": 0,
        "op_id": entry.op_id,
        "profiling_name": entry.name,
        "time_created_ns": entry.created_ns,
        "input_sizes": [list(shape) for shape, _ in entry.inputs],
        "input_dtypes": [name_of(dtype) for _, dtype in entry.inputs],
        "output_sizes": [list(shape) for shape, _ in entry.outputs],
        "output_dtypes": [name_of(dtype) for _, dtype in entry.outputs],
        "state": "completed" if completed else "started" if started else "scheduled",
        "time_discovered_started_ns": started or never,
        "time_discovered_completed_ns": completed or never,
        "retired": completed is not None or error is not None,
        "timeout_ms": entry.timeout_ms,
        "is_p2p": False,
    }
    if completed and started:
        fields["duration_ms"] = (completed - started) / 1e6
    if error is not None:
        fields["error"] = error
    return fields


def add_groups(dump: Fields, as_json: bool) -> None:
    number = str if as_json else int
    # Unlike values(), this is safe while another thread makes a group.
    for group in filter(None, (reference() for reference in recorder().groups.valuerefs())):
        dump["pg_config"][group.name] = {"name": group.name, "desc": group.description, "ranks": str(group.ranks)}
        dump["pg_status"][str(group.id)] = {
            "last_enqueued_collective": number(group.enqueued),
            "last_started_collective": number(group.started),
            "last_completed_collective": number(group.completed),
        }


def add_entries(dump: Fields, as_json: bool, with_stacks: bool, only_active: bool) -> None:
    """Merges Offramp's entries with PyTorch's, as if they shared one buffer. `dump` must hold all of PyTorch's."""
    own, theirs = list(recorder().entries), dump.get("entries", [])
    ours = [fields_of(entry, as_json) for entry in own]
    if with_stacks:
        for fields, frames in zip(ours, torch._C._profiler.symbolize_tracebacks([entry.stack for entry in own])):
            fields["frames"] = [frame for frame in frames if not frame["filename"].startswith(OWN_FILES)]
    total = (own[-1].id + 1 if own else 0) + (theirs[-1]["record_id"] + 1 if theirs else 0)
    # Unlike a sort, this keeps each buffer's order if the clock has been set back.
    entries = list(heapq.merge(theirs, ours, key=lambda fields: fields["time_created_ns"]))[-recorder().size :]
    for record_id, fields in enumerate(entries, total - len(entries)):
        fields["record_id"] = record_id
    dump["entries"] = [fields for fields in entries if not (only_active and fields["state"] == "completed")]
