"""One call, from when the program makes it until its result is in the program's tensors."""

import threading
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from .._gen.tables import Collective
from .._request import Request

# Ranges of addresses, in ascending order.
Spans = Sequence[tuple[int, int]]


class Step(NamedTuple):
    request: Request
    # Runs once the request has succeeded, to move the result to where the caller wants it.
    finish: Callable[[], object]


class Channel(NamedTuple):
    """The calls of one channel are matched in the order in which they were made, so they must start in that order."""

    direction: Collective | None
    peer: int | None
    tag: int


COLLECTIVES = Channel(None, None, 0)


def overlap(first: Spans, second: Spans) -> bool:
    i = j = 0
    while i < len(first) and j < len(second):
        if first[i][1] <= second[j][0]:
            i += 1
        elif second[j][1] <= first[i][0]:
            j += 1
        else:
            return True
    return False


class Observer(Protocol):
    def call_started(self) -> None: ...

    def call_ended(self, call: "Call") -> None:
        """Runs before any waiter sees that the call has ended. After Ctrl-C, it may run twice."""


class Call:
    """One queued call.

    `begin` starts it in the C library, on copies of the tensors if passed True. If `begin` returns None, no call is
    made.
    """

    def __init__(
        self,
        begin: Callable[[bool], Step | None],
        channel: Channel = COLLECTIVES,
        reads: Spans = (),
        writes: Spans = (),
    ) -> None:
        self.channel, self._reads, self._writes = channel, reads, writes
        # All the bytes that the call reads or writes lie between `low` and `high`.
        bounds = [at for span in (*reads, *writes) for at in span]
        self.low, self.high = (min(bounds), max(bounds)) if bounds else (0, 0)
        # This call cannot start until `needs` has ended.
        self.needs: Call | None = None
        # This call cannot start until these calls have started.
        self.after: Sequence[Call] = ()
        # This call does not end until these calls have ended.
        self.follows: Sequence[Call] = ()
        self.is_barrier = False
        self.from_daemon_thread = threading.current_thread().daemon
        self.on_end: Callable[[], None] | None = None
        self.observer: Observer | None = None
        self.started = self.refused = self.ended = False
        self.step: Step | None = None
        self.sender = -1
        self.error: Exception | None = None
        self._begin: Callable[[bool], Step | None] | None = begin
        self._collecting = threading.Lock()

    def is_ready(self) -> bool:
        return (not self.needs or self.needs.ended) and all(call.started for call in self.after)

    def conflicts_with(self, other: "Call") -> bool:
        return (
            overlap(self._writes, other._writes)
            or overlap(self._writes, other._reads)
            or overlap(self._reads, other._writes)
        )

    def start(self, on_copies: bool) -> None:
        begin, self._begin = self._begin, None
        assert begin
        try:
            if self.observer:
                self.observer.call_started()
            self.step = begin(on_copies)
        except Exception as error:
            self.error, self.refused = error, True
        finally:
            self.started = True

    def collect(self) -> bool:
        """Ends the call if its request has finished, and returns whether the call has ended. This never blocks."""
        if all(call.ended for call in self.follows) and self._collecting.acquire(blocking=False):
            try:
                self._collect()
            finally:
                self._collecting.release()
        return self.ended

    def _collect(self) -> None:
        if self.step:
            request, finish = self.step
            if not request.done():
                return
            try:
                self.sender = request.wait().sender
                finish()
            except Exception as error:
                self.error = self.error or error
        self.step, self.needs, self.after, self.follows = None, None, (), ()
        if self.observer:
            self.observer.call_ended(self)
        self.observer = None
        self.ended = True
