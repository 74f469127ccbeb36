"""Reports one PyTorch call to the profiler and the flight recorder. It may consist of several library calls."""

from collections.abc import Sequence

from ._call import Call
from ._profiler import Event
from ._recorder import Entry


class Trace:
    def __init__(self, calls: Sequence[Call], entry: Entry | None, event: Event | None) -> None:
        self._entry, self._event = entry, event
        self._pending = set(calls)
        self._error: Exception | None = None
        for call in calls:
            call.observer = self

    def call_started(self) -> None:
        if self._entry:
            self._entry.start()

    def call_ended(self, call: Call) -> None:
        self._error = self._error or call.error
        self._pending.discard(call)
        if not self._pending:
            self.end(self._error)

    def end(self, error: Exception | None) -> None:
        if self._entry:
            self._entry.end(error)
        if self._event:
            self._event.end()
