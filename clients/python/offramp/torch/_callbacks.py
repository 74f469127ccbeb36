"""The threads that set futures, and so run the program's own code, which may block.

Callbacks run one at a time and in order, so that the collectives they make keep their order. The next starts early only
if those before it are asleep outside our calls, as they may be waiting for its future.
"""

import queue
import threading
import time
from collections.abc import Callable

from ._threads import ThreadSet

MAX_THREADS = 256
# A callback is asleep once it has used no CPU for this long.
PATIENCE_S = 0.1


class Callbacks:
    def __init__(self) -> None:
        # It holds at most one for each call that has ended. None stops the threads.
        self._queue: queue.SimpleQueue[Callable[[], object] | None] = queue.SimpleQueue()
        self._taking, self._changed = threading.Lock(), threading.Condition()
        self._threads: list[threading.Thread] = []
        # The CPU clocks of the threads that are in a callback, by thread id.
        self._running: dict[int, int] = {}
        # Those that are waiting for other ranks, which needs no callback.
        self.in_call = ThreadSet()
        self._add_thread()

    def add(self, callback: Callable[[], object]) -> None:
        self._queue.put(callback)

    def is_running_this(self) -> bool:
        return threading.get_ident() in self._running

    def close(self) -> None:
        """Runs those that are left."""
        self._queue.put(None)
        for thread in self._threads:
            thread.join()

    def _add_thread(self) -> None:
        thread = threading.Thread(target=self._run, name="offramp-future", daemon=True)
        thread.start()
        self._threads.append(thread)

    def _run(self) -> None:
        while self._run_next():
            pass
        self._queue.put(None)

    def _run_next(self) -> bool:
        own = threading.get_ident()
        with self._taking:
            callback = self._queue.get()
            if not callback:
                return False
            with self._changed:
                self._await_turn()
                self._running[own] = time.pthread_getcpuclockid(own)
                if len(self._threads) <= len(self._running) < MAX_THREADS:
                    self._add_thread()
        try:
            callback()
        finally:
            with self._changed:
                del self._running[own]
                self._changed.notify()
        return True

    def _await_turn(self) -> None:
        while self._running:
            before = self._cpu_times()
            if not self._changed.wait(PATIENCE_S) and before and before == self._cpu_times():
                return

    def _cpu_times(self) -> list[int] | None:
        if any(thread in self.in_call for thread in self._running):
            return None
        return [time.clock_gettime_ns(clock) for clock in self._running.values()]
