"""The threads that complete futures. They run the program's callbacks, which may block.

Callbacks run one at a time and in order, so that the collectives they make keep their order. The next callback starts
early only if all running callbacks are blocked outside Offramp's calls, because they may be waiting for its future.
"""

import queue
import threading
import time
from collections.abc import Callable

from ._threads import ThreadSet

MAX_THREADS = 256
# A callback counts as blocked once it has used no CPU for this long.
BLOCKED_AFTER_S = 0.1


class Callbacks:
    def __init__(self) -> None:
        # The queue holds at most one callback for each call that has ended. None stops the threads.
        self._queue: queue.SimpleQueue[Callable[[], object] | None] = queue.SimpleQueue()
        self._dequeuing, self._changed = threading.Lock(), threading.Condition()
        self._threads: list[threading.Thread] = []
        # The CPU clocks of the threads that are in a callback, by thread id.
        self._running: dict[int, int] = {}
        # Threads that are waiting in an Offramp call. They wait for other ranks, and not for a later callback.
        self.in_call = ThreadSet()
        self._add_thread()

    def add(self, callback: Callable[[], object]) -> None:
        self._queue.put(callback)

    def is_in_callback(self) -> bool:
        return threading.get_ident() in self._running

    def close(self) -> None:
        """Runs the remaining callbacks, and stops the threads."""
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
        with self._dequeuing:
            callback = self._queue.get()
            if not callback:
                return False
            with self._changed:
                self._wait_for_running()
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

    def _wait_for_running(self) -> None:
        while self._running:
            before = self._cpu_times()
            if not self._changed.wait(BLOCKED_AFTER_S) and before and before == self._cpu_times():
                return

    def _cpu_times(self) -> list[int] | None:
        if any(thread in self.in_call for thread in self._running):
            return None
        return [time.clock_gettime_ns(clock) for clock in self._running.values()]
