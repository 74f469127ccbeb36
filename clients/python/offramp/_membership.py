import ctypes
import threading
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ._errors import OfframpError, invalid
from ._gen.tables import Collective
from ._library import CODES, Call, check, integer
from ._request import Pending, Request, Side, T, side_of
from ._session import Session

CALL_BYTES = ctypes.sizeof(Call)


class Member(NamedTuple):
    rank: int
    node: str
    # Where its program runs, and where its collectives do.
    side: Side
    executed_on: Side


class Membership:
    """Owns a C group. The arrays' API and the tensors' both stand on it."""

    def __init__(self, session: Session, handle: int) -> None:
        c = session.c
        self.session = session
        self._handle: int | None = handle
        # So that no thread leaves while another starts a call. The garbage collector may leave on any thread.
        self._lock = threading.RLock()
        self.rank: int = c.offramp_rank(handle)
        self.size: int = c.offramp_size(handle)
        reason: bytes | None = c.offramp_why_not_direct(handle)
        self.why_not_direct = None if reason is None else reason.decode(errors="replace")
        self.members = tuple(
            Member(
                rank,
                (c.offramp_member_node(handle, rank) or b"").decode(errors="replace"),
                side_of(c.offramp_member_side(handle, rank)),
                side_of(c.offramp_member_executed_on(handle, rank)),
            )
            for rank in range(self.size)
        )

    def ask(self, function: Callable[..., int], *arguments: object) -> int:
        """Calls a function of the library that takes the group first."""
        with self._lock:
            if self._handle is None:
                raise OfframpError("FAILED_PRECONDITION", "this rank has left the group")
            return function(self._handle, *arguments)

    def use(self, function: Callable[..., int], *arguments: object) -> None:
        """The same, for one that returns a code."""
        check(self.ask(function, *arguments))

    def begin(self, function: Callable[..., int], *arguments: object, result: Callable[[], T]) -> Pending[T]:
        """The same, for one that ends with a request. The arguments stay alive until it has finished."""
        self.session.reap()
        request = Request(self.session, (self, arguments))
        self.use(function, *arguments, ctypes.byref(request._handle))
        return Pending(request, result)

    def start(self, call: Call, kept: object, scale: int = 1) -> Request:
        """`kept` stays alive until the call has finished. One of the caller's elements is `scale` of the call's."""
        self.session.reap()
        request = Request(self.session, (self, kept), scale)
        self.use(self.session.c.offramp_start_sized, CALL_BYTES, ctypes.byref(call), ctypes.byref(request._handle))
        return request

    def refuse(self, collective: Collective, cause: Exception) -> OfframpError:
        """A collective that this rank cannot make still takes its turn, so that it fails on all. Returns what to raise."""
        return self._refuse(self.session.c.offramp_refuse, collective, cause)

    def refuse_segment(self, segment: int, cause: Exception) -> OfframpError:
        """The same, for the creation of a segment."""
        return self._refuse(self.session.c.offramp_segment_refuse, segment, cause)

    def _refuse(self, function: Callable[..., int], subject: int, cause: Exception) -> OfframpError:
        error = cause if isinstance(cause, OfframpError) else invalid(f"{type(cause).__name__}: {cause}")
        message = error.message.encode(errors="backslashreplace")
        self.use(function, subject, CODES.index(error.code) + 1, message)
        return OfframpError(error.code, error.message, [self.rank])

    def counts(self, name: str, counts: Sequence[int], scale: int) -> "ctypes.Array[ctypes.c_uint64]":
        if len(counts) != self.size:
            raise invalid(f"{name} has {len(counts)} entries, but the group has {self.size} ranks")
        most = 2**53 // scale
        return (ctypes.c_uint64 * self.size)(*(integer(f"one of {name}", n, 0, most) * scale for n in counts))

    def abort(self, reason: str) -> None:
        with self._lock:
            if self._handle is not None:
                self.session.c.offramp_abort(self._handle, str(reason).encode(errors="backslashreplace"))

    def leave(self) -> None:
        with self._lock:
            handle, self._handle = self._handle, None
        if self.session.handle:
            self.session.c.offramp_leave(handle)

    def __del__(self) -> None:
        self.leave()


def enrol(session: Session, ask: Callable[[object], None]) -> Membership | None:
    """`ask` starts a join, a split or a shrink, given where to put its request."""
    request = Request(session)
    try:
        ask(ctypes.byref(request._handle))
        request.wait()
    except BaseException:
        # Nobody is left to take the group.
        request.cancel()
        raise
    made = request._outcome.group
    return Membership(session, made) if made else None
