import ctypes
import math
import os
from collections.abc import Sequence
from typing import Literal, get_args

import numpy as np
from numpy.typing import DTypeLike

from ._arrays import Array
from ._errors import invalid
from ._group import Group
from ._library import JoinOptions, check, choice, integer, text, timeout_of
from ._membership import wait_for_group
from ._pool import Pool
from ._session import Allocation, Session

# In the order of their numbers, from 1.
Placement = Literal["dpu", "host", "any"]


def connect(socket: str | os.PathLike[str] | None = None) -> "Client":
    """Opens a session with the agent at `socket`, else at $OFFRAMP_SOCKET, else at /run/offramp/agent.sock."""
    return Client(Session(socket))


class Client:
    """A session with this machine's agent. It owns the groups joined and the arrays allocated through it.

    A client belongs to one process, so a forked child must open its own. Every call into the C library releases the
    GIL.

    Ctrl-C ends `Request.wait` within 0.1 s, and leaves the call running. It cancels a join, a split or a shrink. It
    also cancels `create_segment`, `wait_some` and `Queue.wait`, which can then be repeated. `connect`, `allocate`,
    `close` and the other calls on segments and the pool cannot be interrupted. They give up when the agent has been
    silent for its silence limit.
    """

    def __init__(self, session: Session) -> None:
        self._session = session
        self.pool = Pool(session)

    def join_group(
        self,
        name: str = "world",
        *,
        rank: int | None = None,
        size: int | None = None,
        job: str | None = None,
        rendezvous: str | None = None,
        placement: Placement = "dpu",
        reproducible: bool = False,
        timeout_ms: int | None = None,
        call_timeout_ms: int | None = None,
    ) -> Group:
        """Waits until every rank has joined. Rank, size, job and rendezvous default to the launcher's."""
        if (rank is None) != (size is None):
            raise invalid("pass both rank and size, or neither")
        options = JoinOptions(
            text("name", name),
            0 if rank is None else integer("rank", rank),
            0 if size is None else integer("size", size, 1),
            text("job", job),
            text("rendezvous", rendezvous),
            choice("placement", placement, get_args(Placement)),
            bool(reproducible),
            timeout_of(timeout_ms),
            timeout_of(call_timeout_ms, "call_timeout_ms"),
        )
        session = self._session
        arguments = session.handle, ctypes.sizeof(options), ctypes.byref(options)
        made = wait_for_group(session, lambda request: check(session.c.offramp_join_sized(*arguments, request)))
        assert made
        return Group(made)

    def allocate(self, shape: int | Sequence[int], dtype: DTypeLike = np.float64, *, shared: bool = False) -> Array:
        """Returns an array of zeros in memory that is faster for calls. Using it is optional.

        RDMA pins its pages once instead of for each call, and a rank that is not direct does not copy it. The same
        holds for any contiguous view of it. The memory is freed with its last view.

        One-sided calls can use the array only if it is `shared` with the agent.
        """
        kind = np.dtype(dtype)
        if kind.hasobject or kind.itemsize == 0:
            raise invalid(f"an array of {kind} cannot be allocated")
        lengths = [integer("a length", n, 0, 2**53) for n in (shape if isinstance(shape, Sequence) else [shape])]
        size = integer("the size in bytes", math.prod(lengths) * kind.itemsize, 0, 2**53)
        self._session.reap()
        return np.asarray(Allocation(self._session, size, shared)).view(kind).reshape(lengths)

    def is_shared(self, array: Array) -> bool:
        """Whether the array is a contiguous part of an allocated array, so that no rank has to copy it."""
        session = self._session
        return array.flags.c_contiguous and bool(
            session.c.offramp_is_shared(session.handle, array.ctypes.data, array.nbytes)
        )

    def close(self) -> None:
        """Leaves every group and ends the session. Allocated arrays keep their contents, as ordinary memory."""
        self._session.c.offramp_disconnect(self._session.handle)
        self._session.reap()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
