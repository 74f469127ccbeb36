"""How the ranks of a new process group find each other, through its store."""

import contextlib
import dataclasses
import datetime
import functools
import math
import os
import socket
import threading
import uuid
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

from .._client import Placement
from .._group import Group
from ._connection import Connection, connection

MAX_TIMEOUT_MS = 2**31 - 1
DEFAULT_TIMEOUT_MS = 30 * 60_000
# The first and the longest pause between two polls of the store.
FIRST_PAUSE_S, LONGEST_PAUSE_S = 0.001, 0.05


@dataclasses.dataclass(frozen=True)
class Options:
    """The type of `pg_options`. A new group without options inherits those of the default group."""

    placement: Placement = "dpu"
    reproducible: bool = False


class Joined(NamedTuple):
    connection: Connection
    group: Group
    options: Options
    store: Any
    timeout_ms: int


def seconds_of(timeout: datetime.timedelta | float | None) -> float:
    return timeout.total_seconds() if isinstance(timeout, datetime.timedelta) else timeout or 0


def milliseconds(timeout: datetime.timedelta | float | None) -> int | None:
    """torch writes "unset" as a negative time. A timeout above Offramp's limit of 24.8 days is cut to that."""
    seconds = seconds_of(timeout)
    return min(math.ceil(seconds * 1000), MAX_TIMEOUT_MS) if seconds > 0 else None


def join(store: Any, name: str, rank: int, size: int, options: Options, timeout: datetime.timedelta | None) -> Joined:
    own, timeout_ms = connection(), milliseconds(timeout) or DEFAULT_TIMEOUT_MS
    with (
        _serve_job_id(store, size) if rank == 0 else contextlib.nullcontext(_fetch_job_id(store, timeout_ms)) as answer
    ):
        job, host = answer.split(" ", 1)
        group = own.client.join_group(
            f"torch-{name}",
            rank=rank,
            size=size,
            job=job,
            rendezvous=_rendezvous(host),
            placement=options.placement,
            reproducible=options.reproducible,
            timeout_ms=timeout_ms,
            call_timeout_ms=timeout_ms,
        )
    member = group.members[rank]
    if group.why_not_direct and (member.side, member.executed_on) == ("host", "dpu"):
        _warn_once(group.why_not_direct)
    return Joined(own, group, options, store, timeout_ms)


@functools.cache
def _warn_once(reason: str) -> None:
    warnings.warn(f"Offramp copies this rank's tensors on the host, as the rank is not direct: {reason}", stacklevel=1)


def _rendezvous(host: str) -> str | None:
    """Returns None if the launcher names a rendezvous, and otherwise rank 0's machine."""
    if any(os.environ.get(name, "").strip() for name in ("OFFRAMP_RENDEZVOUS", "MASTER_ADDR", "SLURM_STEP_ID")):
        return None
    return "" if host == socket.gethostname() else host


# torchrun keeps its store across restarts, so any key may be stale, and nodes may disagree on the number of restarts.
# Each rank therefore draws a new number from a counter, and trusts only rank 0's answer to that number.


def _fetch_job_id(store: Any, timeout_ms: int) -> str:
    key = f"offramp/answer/{store.add('offramp/asked', 1)}"
    store.wait([key], datetime.timedelta(milliseconds=timeout_ms))
    answer: str = store.get(key).decode()
    store.add(f"offramp/heard/{answer}", 1)
    return answer


@contextlib.contextmanager
def _serve_job_id(store: Any, size: int) -> Iterator[str]:
    """Makes a unique job id and serves it. Rank 0 joins meanwhile, so that a timeout can name the missing ranks."""
    answer = f"{uuid.uuid4().hex} {socket.gethostname()}"
    over = threading.Event()

    def serve() -> None:
        pause, answered = FIRST_PAUSE_S, store.add("offramp/answered", 0)
        while not over.is_set():
            asked = store.add("offramp/asked", 0)
            # Read this after `asked`. Once every rank has its answer, a new request is for the next group of this name.
            if store.add(f"offramp/heard/{answer}", 0) >= size - 1:
                return
            while answered < asked:
                store.set(f"offramp/answer/{answered + 1}", answer)
                answered = store.add("offramp/answered", 1)
            over.wait(pause)
            pause = min(2 * pause, LONGEST_PAUSE_S)

    failures: list[Exception] = []

    def run() -> None:
        try:
            serve()
        except Exception as failure:
            failures.append(failure)

    server = threading.Thread(target=run, name="offramp-join", daemon=True)
    server.start()
    try:
        yield answer
    except Exception as error:
        if failures:
            raise failures[0] from error
        raise
    finally:
        over.set()
        server.join()
