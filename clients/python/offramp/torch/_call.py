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
        """Before any waiter can know. After Ctrl-C, it may be told twice."""


class Call:
    """`begin` hands it to the library, on copies of its tensors if it is passed True. It returns None to make no call."""

    def __init__(
        self,
        begin: Callable[[bool], Step | None],
        channel: Channel = COLLECTIVES,
        reads: Spans = (),
        writes: Spans = (),
    ) -> None:
        self.channel, self._reads, self._writes = channel, reads, writes
        # All its bytes lie between these.
        bounds = [at for span in (*reads, *writes) for at in span]
        self.low, self.high = (min(bounds), max(bounds)) if bounds else (0, 0)
        # It cannot start until that call has ended.
        self.needs: Call | None = None
        # Nor until these have started.
        self.after: Sequence[Call] = ()
        # It does not end until these have.
        self.follows: Sequence[Call] = ()
        self.is_barrier = False
        self.is_of_daemon = threading.current_thread().daemon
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
        """Ends it if it has been answered, and says whether it has ended. It never sleeps."""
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
