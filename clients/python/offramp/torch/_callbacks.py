"""The threads that set futures, and so run the program's own code, which may block."""

import queue
import threading
from collections.abc import Callable

# As many as Gloo has, so that one callback can wait for another future.
THREADS = 2
# Callbacks run one at a time and in order, unless one takes longer than this.
PATIENCE_S = 0.1


class Callbacks:
    def __init__(self) -> None:
        # It holds at most one for each call that has ended. None stops a thread.
        self._queue: queue.SimpleQueue[Callable[[], object] | None] = queue.SimpleQueue()
        self._taking, self._turn = threading.Lock(), threading.Lock()
        self._threads = [threading.Thread(target=self._run, name="offramp-future", daemon=True) for _ in range(THREADS)]
        for thread in self._threads:
            thread.start()

    def add(self, callback: Callable[[], object]) -> None:
        self._queue.put(callback)

    def is_running_this(self) -> bool:
        return threading.current_thread() in self._threads

    def close(self) -> None:
        """Runs those that are left."""
        for _ in self._threads:
            self._queue.put(None)
        for thread in self._threads:
            thread.join()

    def _run(self) -> None:
        while self._run_next():
            pass

    def _run_next(self) -> bool:
        with self._taking:
            callback = self._queue.get()
            if not callback:
                return False
            has_turn = self._turn.acquire(timeout=PATIENCE_S)
        try:
            callback()
        finally:
            if has_turn:
                self._turn.release()
        return True
