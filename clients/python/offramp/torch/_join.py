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

LONGEST_MS = 2**31 - 1
DEFAULT_MS = 30 * 60_000
# Between two looks at the store, at first and at most.
FIRST_PAUSE_S, LONGEST_PAUSE_S = 0.001, 0.05


@dataclasses.dataclass(frozen=True)
class Options:
    """For `pg_options`. A new group that is given none has those of the default group."""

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
    """torch writes "unset" as a negative time."""
    seconds = seconds_of(timeout)
    return min(math.ceil(seconds * 1000), LONGEST_MS) if seconds > 0 else None


def join(store: Any, name: str, rank: int, size: int, options: Options, timeout: datetime.timedelta | None) -> Joined:
    own, timeout_ms = connection(), milliseconds(timeout) or DEFAULT_MS
    with _offer_job(store, size) if rank == 0 else contextlib.nullcontext(_ask_for_job(store, timeout_ms)) as answer:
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
    """The launcher's, if it names one; else rank 0's machine."""
    if any(os.environ.get(name, "").strip() for name in ("OFFRAMP_RENDEZVOUS", "MASTER_ADDR", "SLURM_STEP_ID")):
        return None
    return "" if host == socket.gethostname() else host


# torchrun keeps its store over a restart, so any key may be left from ranks that are gone, and nodes may differ on how
# many restarts there were. So each rank takes a number that nobody has had, and trusts only the answer to that.


def _ask_for_job(store: Any, timeout_ms: int) -> str:
    key = f"offramp/answer/{store.add('offramp/asked', 1)}"
    store.wait([key], datetime.timedelta(milliseconds=timeout_ms))
    answer: str = store.get(key).decode()
    store.add(f"offramp/heard/{answer}", 1)
    return answer


@contextlib.contextmanager
def _offer_job(store: Any, size: int) -> Iterator[str]:
    """Names a job that no other run has. Rank 0 joins while it answers, so that the agent can say who is missing."""
    answer = f"{uuid.uuid4().hex} {socket.gethostname()}"
    over = threading.Event()

    def serve() -> None:
        pause, answered = FIRST_PAUSE_S, store.add("offramp/answered", 0)
        while not over.is_set():
            asked = store.add("offramp/asked", 0)
            # Read second: once all have heard, a rank that asks wants the next group of this name.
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
