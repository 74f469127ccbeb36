"""The process's one client, and the thread that finishes asynchronous work."""

import atexit
import os
import select
import threading

from .._client import connect
from .._errors import OfframpError
from ._work import Work

# The library notices a silent agent only while it is called this often.
POLL_MS = 1000


class Connection:
    """DistributedDataParallel waits on futures, so someone has to set them. The thread sleeps between results."""

    def __init__(self) -> None:
        self.client = connect()
        self.pid = os.getpid()
        # In the order in which they started.
        self.pending: dict[Work, None] = {}
        self._session = self.client._session
        self._closed = False
        self._descriptor = self._session.c.offramp_descriptor(self._session.handle)
        if self._descriptor < 0:
            raise OfframpError("RESOURCE_EXHAUSTED", "this process has too many open files")
        self._wake = os.eventfd(0, os.EFD_CLOEXEC)
        self._thread = threading.Thread(target=self._run, name="offramp", daemon=True)
        self._thread.start()
        atexit.register(self.close)

    def is_usable(self) -> bool:
        return self.pid == os.getpid() and not self._closed

    def close_if_lost(self) -> None:
        """So that a program can start over once its agent has."""
        try:
            self.client.allocate(0)
        except OfframpError as error:
            if error.code != "RESOURCE_EXHAUSTED":
                self.close()

    def watch(self, work: Work) -> None:
        work.finisher = self._thread
        self.pending[work] = None
        os.eventfd_write(self._wake, 1)

    def close(self) -> None:
        if not self.is_usable():
            return
        self.client.close()
        self._closed = True
        os.eventfd_write(self._wake, 1)
        # A daemon thread that is inside torch when Python exits aborts the process.
        self._thread.join()

    def _run(self) -> None:
        poll = select.poll()
        poll.register(self._wake, select.POLLIN)
        poll.register(self._descriptor, select.POLLIN)
        while self.pending or not self._closed:
            if not self.pending or (self._wake, select.POLLIN) in poll.poll(POLL_MS):
                os.eventfd_read(self._wake)
            self._session.c.offramp_progress(self._session.handle)
            self._finish()

    def _finish(self) -> None:
        for work in list(self.pending):
            if work.is_ready():
                work.finish()
                del self.pending[work]


_lock = threading.Lock()
_current: Connection | None = None


def connection() -> Connection:
    global _current
    with _lock:
        if not (_current and _current.is_usable()):
            _current = Connection()
        return _current
