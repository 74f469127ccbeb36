import ctypes
import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Generic, Literal, NamedTuple, TypeVar

from ._errors import OfframpError
from ._library import Outcome, last_error
from ._session import Session

Side = Literal["host", "dpu"]
T = TypeVar("T")

# Python handles signals only between calls into C, so this is how long Ctrl-C may take.
SLICE_S = 0.1


def side_of(number: int) -> Side:
    return "dpu" if number == 2 else "host"


class Result(NamedTuple):
    executed_on: Side
    # The number of elements in this rank's result. For a receive, the number received.
    elements: int
    # For a receive, the rank that sent the message.
    sender: int


class Request:
    """A call that is under way. Any thread may use it.

    Leave the call's arrays alone until it has finished. You may drop the request and the arrays, because the client
    keeps them alive until then.
    """

    def __init__(self, session: Session, keep_alive: object = None, scale: int = 1) -> None:
        self._session = session
        self._keep_alive = keep_alive
        self._scale = scale
        self._handle = ctypes.c_void_p()
        self._outcome = Outcome()
        self._error: OfframpError | None = None
        self._done = False
        # A thread holds _sleeping while it waits on the handle, and _freeing while it frees the handle.
        self._sleeping = threading.Lock()
        self._freeing = threading.Lock()

    def done(self) -> bool:
        """Whether the call has finished, with or without an error. This never blocks."""
        return self._done or self._sleep(0)

    def wait(self, timeout: float | None = None) -> Result:
        """Waits for the call. After `timeout` seconds this raises TimeoutError, and the call keeps running."""
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        while not (self._done or self._sleep(max(0, min(SLICE_S, deadline - time.monotonic())))):
            if time.monotonic() >= deadline:
                raise TimeoutError(f"the call has not finished after {timeout} s, and is still running")
        if self._error:
            raise OfframpError(self._error.code, self._error.message, self._error.ranks)
        outcome = self._outcome
        return Result(side_of(outcome.executed_on), outcome.count // self._scale, outcome.sender)

    def cancel(self) -> None:
        """Ends the group with CANCELLED, unless the call has finished. The arrays are free once `done` is true."""
        with self._freeing:
            self._session.c.offramp_cancel(self._handle)

    def _sleep(self, seconds: float) -> bool:
        taken: list[bool] = []
        try:
            # KeyboardInterrupt can arrive between a call's return and the assignment of its result. extend() stores the
            # result inside the call, so the lock is never leaked.
            taken.extend(map(self._sleeping.acquire, [True], [seconds]))
            # This frees nothing, so an interrupt here loses nothing. With no handle left, it returns -1 at once.
            if taken[0] and self._session.c.offramp_wait_any(ctypes.byref(self._handle), 1, int(seconds * 1e6)) == 0:
                self._collect()
        finally:
            if taken == [True]:
                self._sleeping.release()
        return self._done

    def _collect(self) -> None:
        code, nothing, outcome = None, ctypes.c_void_p(), ctypes.byref(self._outcome)
        with self._freeing:
            try:
                # An interrupt cannot arrive between these two lines, so the library never keeps the arrays' addresses.
                handle, self._handle = self._handle, nothing
                code = self._session.c.offramp_test(handle, outcome)
                if code:
                    self._error = last_error(code)
            finally:
                if code != 0 and not self._error:
                    self._error = OfframpError(
                        "CANCELLED", "an interrupt arrived as the call finished, so its outcome is unknown"
                    )
                self._keep_alive = None
                self._done = True

    def __del__(self) -> None:
        if self._handle and self._session.handle:
            self._session.orphans.append(self)


class Pending(Generic[T]):
    """A one-sided call that is under way. Any thread may use it."""

    def __init__(self, request: Request, result: Callable[[], T]) -> None:
        self._request = request
        self._result = result

    def done(self) -> bool:
        """Whether the call has finished, with or without an error. This never blocks."""
        return self._request.done()

    def wait(self, timeout: float | None = None) -> T:
        """Waits for the call. After `timeout` seconds this raises TimeoutError, and the call keeps running."""
        self._request.wait(timeout)
        return self._result()

    def cancel(self) -> None:
        """Fails the call with CANCELLED, unless it has taken effect or is an atomic. The group stays usable."""
        self._request.cancel()


def is_repeatable(error: OfframpError) -> bool:
    """Whether only the wait failed, so it can be repeated.

    RESOURCE_EXHAUSTED with no ranks means that the user has reached the limit on pending calls.
    """
    return error.code in ("TIMED_OUT", "CANCELLED") or (error.code == "RESOURCE_EXHAUSTED" and not error.ranks)


def finish(pending: Pending[T], interrupted: list[Pending[T]] | None = None) -> T:
    """Waits for a call. Ctrl-C cancels the call and adds it to `interrupted`, because it may have finished anyway."""
    try:
        return pending.wait()
    except OfframpError:
        raise
    except BaseException:
        if interrupted is not None:
            interrupted.append(pending)
        pending.cancel()
        raise


def resume(interrupted: list[Pending[T]]) -> T | None:
    """Returns the outcome of a call that `finish` added to `interrupted`, or None if the call had no effect."""
    try:
        return finish(interrupted.pop(), interrupted)
    except IndexError:
        return None
    except OfframpError as error:
        if not is_repeatable(error):
            raise
        return None


def completed_indices(session: Session, requests: Sequence[Request]) -> Iterator[int]:
    """Yields the indices of the finished requests, faster than testing each. No other thread may be waiting on them."""
    handles = (ctypes.c_void_p * len(requests))(*(request._handle.value for request in requests))
    width, at = ctypes.sizeof(ctypes.c_void_p), 0
    while (found := session.c.offramp_wait_any(ctypes.byref(handles, at * width), len(requests) - at, 0)) >= 0:
        yield at + found
        at += found + 1
