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
    # Where the rank's program runs, and where its collectives run.
    side: Side
    executed_on: Side


class Membership:
    """Owns a group handle of the C library. Both the NumPy API and the PyTorch backend use this class."""

    def __init__(self, session: Session, handle: int) -> None:
        c = session.c
        self.session = session
        self._handle: int | None = handle
        # Stops one thread from leaving while another starts a call. It is reentrant because __del__ can run anywhere.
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

    def call_unchecked(self, function: Callable[..., int], *arguments: object) -> int:
        """Calls a C function whose first argument is the group, and returns its result."""
        with self._lock:
            if self._handle is None:
                raise OfframpError("FAILED_PRECONDITION", "this rank has left the group")
            return function(self._handle, *arguments)

    def call(self, function: Callable[..., int], *arguments: object) -> None:
        """Like call_unchecked, but raises if the function returns an error code."""
        check(self.call_unchecked(function, *arguments))

    def start_one_sided(self, function: Callable[..., int], *arguments: object, result: Callable[[], T]) -> Pending[T]:
        """Calls a C function whose last argument is a request. The arguments stay alive until it finishes."""
        self.session.reap()
        request = Request(self.session, (self, arguments))
        self.call(function, *arguments, ctypes.byref(request._handle))
        return Pending(request, result)

    def start(self, call: Call, keep_alive: object, scale: int = 1) -> Request:
        """Holds `keep_alive` until the call finishes. One array element is `scale` elements of the call's datatype."""
        self.session.reap()
        request = Request(self.session, (self, keep_alive), scale)
        self.call(self.session.c.offramp_start_sized, CALL_BYTES, ctypes.byref(call), ctypes.byref(request._handle))
        return request

    def refuse(self, collective: Collective, cause: Exception) -> OfframpError:
        """Reports a collective that this rank cannot make, and returns the error to raise.

        The call still takes a sequence number, so it fails on every rank and the group stays usable.
        """
        return self._refuse(self.session.c.offramp_refuse, collective, cause)

    def refuse_segment(self, segment: int, cause: Exception) -> OfframpError:
        """Like refuse, for the creation of a segment."""
        return self._refuse(self.session.c.offramp_segment_refuse, segment, cause)

    def _refuse(self, function: Callable[..., int], subject: int, cause: Exception) -> OfframpError:
        error = cause if isinstance(cause, OfframpError) else invalid(f"{type(cause).__name__}: {cause}")
        message = error.message.encode(errors="backslashreplace")
        self.call(function, subject, CODES.index(error.code) + 1, message)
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


def wait_for_group(session: Session, start: Callable[[object], None]) -> Membership | None:
    """Waits for a join, a split or a shrink. `start` begins it, and is passed a pointer to the request."""
    request = Request(session)
    try:
        start(ctypes.byref(request._handle))
        request.wait()
    except BaseException:
        # The caller will never get the group, so cancel the request.
        request.cancel()
        raise
    made = request._outcome.group
    return Membership(session, made) if made else None
