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
from ._membership import enrol
from ._pool import Pool
from ._session import Allocation, Session

# In the order of their numbers, from 1.
Placement = Literal["dpu", "host", "any"]


def connect(socket: str | os.PathLike[str] | None = None) -> "Client":
    """Opens a session with the agent at `socket`, else at $OFFRAMP_SOCKET, else at /run/offramp/agent.sock."""
    return Client(Session(socket))


class Client:
    """A session with this machine's agent. It owns the groups joined and the arrays allocated through it."""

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
        made = enrol(session, lambda request: check(session.c.offramp_join_sized(*arguments, request)))
        assert made
        return Group(made)

    def allocate(self, shape: int | Sequence[int], dtype: DTypeLike = np.float64, *, shared: bool = False) -> Array:
        """As numpy.zeros, but RDMA pins it only once, and no rank copies it. It is freed with its last view.

        One-sided calls reach it only if it is `shared` with the agent.
        """
        kind = np.dtype(dtype)
        if kind.hasobject or kind.itemsize == 0:
            raise invalid(f"an array of {kind} cannot be allocated")
        lengths = [integer("a length", n, 0, 2**53) for n in (shape if isinstance(shape, Sequence) else [shape])]
        size = integer("the size in bytes", math.prod(lengths) * kind.itemsize, 0, 2**53)
        self._session.reap()
        return np.asarray(Allocation(self._session, size, shared)).view(kind).reshape(lengths)

    def is_shared(self, array: Array) -> bool:
        """Whether that array is a contiguous part of an allocated one, which even a rank that is not direct never copies."""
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
