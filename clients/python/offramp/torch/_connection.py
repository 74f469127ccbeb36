"""The process's one client, and the progress thread, which starts queued calls and finishes asynchronous ones."""

import atexit
import contextlib
import os
import select
import sys
import threading
import time
from collections.abc import Callable, Sequence

from .._client import connect
from .._errors import OfframpError
from .._request import completed_indices
from ._call import COLLECTIVES, Call
from ._callbacks import Callbacks
from ._queue import MAX_WAITING, Queue
from ._threads import ThreadSet

# The library detects a silent agent only if it is called at least this often.
POLL_MS = 1000
# If a blocking call is the only one pending, its caller polls for this long. That is cheaper than waking the thread.
CALLER_POLL_MS = 100
# Destroyed groups stay open for their pending messages, up to these totals, as they count against the agent's limits.
MAX_LINGERING_GROUPS, MAX_LINGERING_MESSAGES = 64, 1024


class Connection:
    """The progress thread sleeps between results, and runs none of the program's code."""

    def __init__(self) -> None:
        self.client = connect()
        self.pid = os.getpid()
        # Guards the queues, and is notified when a call has ended.
        self.changed = threading.Condition()
        # The queues that have calls pending.
        self._queues: dict[Queue, None] = {}
        self._session = self.client._session
        self._closed = False
        # Whether the progress thread polls the library's descriptor. While idle it does not, so blocking calls do not
        # wake it.
        self._is_listening = False
        descriptor = self._session.c.offramp_descriptor(self._session.handle)
        if descriptor < 0:
            raise OfframpError("RESOURCE_EXHAUSTED", "this process has too many open files")
        self._descriptor = descriptor
        # The threads that are starting or ending a call. A signal handler on such a thread cannot wait for that call.
        self._copying = ThreadSet()
        self._wake = os.eventfd(0, os.EFD_CLOEXEC)
        # Tells a caller in _poll_for that the progress thread has read from the library, and may have read its result.
        self._thread_progressed = os.eventfd(0, os.EFD_CLOEXEC | os.EFD_NONBLOCK)
        self._polling = ThreadSet()
        self._poll = select.poll()
        self._poll.register(self._wake, select.POLLIN)
        self._poll.register(descriptor, select.POLLIN)
        self.callbacks = Callbacks()
        self._thread = threading.Thread(target=self._run, name="offramp", daemon=True)
        self._thread.start()
        atexit.register(self._exit)

    def is_usable(self) -> bool:
        return self.pid == os.getpid() and not self._closed

    def close_if_lost(self) -> None:
        """Closes the connection if the agent is gone, so that the program can reconnect after the agent restarts."""
        try:
            self.client.allocate(0)
        except OfframpError as error:
            if error.code != "RESOURCE_EXHAUSTED":
                self.close()

    def submit(self, queue: Queue, calls: Sequence[Call], blocking: bool) -> None:
        """Queues calls of one channel. Unless `blocking` is set, this waits only if the queue is full."""
        if not self.is_usable():
            raise OfframpError("FAILED_PRECONDITION", "the group belongs to a parent process, or to a closed session")
        self._check_not_copying()
        last, must_wake = calls[-1], True
        # The caller handles only its own calls, so that Ctrl-C can spoil no others.
        try:
            with self._copying.including_current(), self.changed:
                is_first, is_alone = last.channel not in queue.waiting, not self._queues
                self._queues[queue] = None
                for call in calls:
                    queue.add(call)
                if is_first:
                    queue.start(last.channel, self._queues)
                # On a busy core, waking the thread costs more than the call. A thread that is polling needs no wake-up.
                must_wake = blocking or not self._is_listening or not all(call.step for call in calls)
            if blocking and is_alone and len(calls) == 1 and self._poll_for(last):
                with self.changed:
                    queue.remove(last)
                    self._drop_if_idle(queue)
                    self.changed.notify_all()
        finally:
            if must_wake and self._queues:
                os.eventfd_write(self._wake, 1)
        if blocking:
            self.wait(lambda: all(call.ended for call in calls))
        elif not self.wait(lambda: last.started or queue.waiting_count <= MAX_WAITING, queue.timeout_ms / 1000):
            with self.changed:
                queue.time_out(last)

    def wait(self, is_done: Callable[[], bool], seconds: float | None = None) -> bool:
        """Waits until `is_done`. Without `seconds`, the calls' own deadlines limit the wait."""
        if is_done():
            return True
        if self.pid != os.getpid():
            raise OfframpError("FAILED_PRECONDITION", "the work belongs to a parent process")
        self._check_not_copying()
        # A signal handler may have interrupted submit() before it woke the progress thread.
        os.eventfd_write(self._wake, 1)
        with self.callbacks.in_call.including_current(), self.changed:
            return self.changed.wait_for(is_done, seconds)

    def leave(self, queue: Queue) -> None:
        """Waits for the group's collectives. Pending messages may never be matched, so the group is left after they
        end.
        """
        if not self.is_usable():
            return
        if threading.get_ident() in self._copying:
            return queue.membership.leave()
        self.wait(lambda: not queue.has_collectives())
        with self.changed:
            queue.is_closing = True
            for call in queue.pending():
                queue.set_deadline(call)
            if queue not in self._queues:
                queue.membership.leave()
            older = [other for other in self._queues if other.is_closing and other is not queue]
            messages = 0
            for count, other in enumerate(reversed(older), 1):
                messages += len(other.started)
                if count > MAX_LINGERING_GROUPS or messages > MAX_LINGERING_MESSAGES:
                    other.membership.abort("the group was destroyed with messages pending")

    def close(self) -> None:
        if not self.is_usable():
            return
        self.client.close()
        self._closed = True
        os.eventfd_write(self._wake, 1)
        # A daemon thread that is inside torch when Python exits aborts the process.
        self._thread.join()
        self.callbacks.close()

    def _check_not_copying(self) -> None:
        if threading.get_ident() in self._copying:
            raise OfframpError(
                "FAILED_PRECONDITION",
                "a signal handler has interrupted the start or end of a call; set a flag there, and call afterwards",
            )

    def _poll_for(self, call: Call) -> bool:
        """Returns whether the call ended within CALLER_POLL_MS. It sleeps without a lock, as a signal handler may make
        calls.
        """
        events = select.poll()
        events.register(self._descriptor, select.POLLIN)
        events.register(self._thread_progressed, select.POLLIN)
        end = time.monotonic() + CALLER_POLL_MS / 1000
        with self._polling.including_current():
            while True:
                with self._copying.including_current():
                    self._session.c.offramp_progress(self._session.handle)
                    if call.collect():
                        return True
                if (left := end - time.monotonic()) <= 0:
                    return False
                if (self._thread_progressed, select.POLLIN) in events.poll(left * 1000):
                    with contextlib.suppress(BlockingIOError):
                        os.eventfd_read(self._thread_progressed)
                    return False

    def _exit(self) -> None:
        """Finishes pending collectives, which other ranks need, unless an uncaught exception is ending the program."""
        try:
            if self.is_usable() and not hasattr(sys, "last_value"):
                with self.changed:
                    pending = [call for queue in self._queues for call in queue.pending()]
                unfinished = [call for call in pending if call.channel == COLLECTIVES and not call.from_daemon_thread]
                self.wait(lambda: all(call.ended for call in reversed(unfinished)))
        finally:
            self.close()

    def _run(self) -> None:
        while self._queues or not self._closed:
            if not self._is_listening or (self._wake, select.POLLIN) in self._poll.poll(POLL_MS):
                os.eventfd_read(self._wake)
            self._session.c.offramp_progress(self._session.handle)
            if self._polling:
                os.eventfd_write(self._thread_progressed, 1)
            self._advance()

    def _advance(self) -> None:
        """Ends the calls that have been answered, and starts those that were waiting for them."""
        with self.changed:
            started = [(queue, call) for queue in self._queues for call in queue.started]
        likely, messages, requests = [], [], []
        for queue, call in started:
            # Hundreds of messages may stay posted, and only this thread waits for them.
            if call.channel != COLLECTIVES and call.step:
                messages.append((queue, call))
                requests.append(call.step.request)
            else:
                likely.append((queue, call))
        if requests:
            likely += [messages[at] for at in completed_indices(self._session, requests)]
        # collect() may copy results, so the lock is not held.
        ended = [(queue, call) for queue, call in likely if call.collect()]
        with self.changed:
            for queue, call in ended:
                queue.remove(call)
            for queue in list(self._queues):
                self._advance_queue(queue)
            self._is_listening = bool(self._queues)
            if ended:
                self.changed.notify_all()

    def _advance_queue(self, queue: Queue) -> None:
        queue.enforce_deadlines()
        waiting = queue.waiting_count
        for channel in list(queue.waiting):
            queue.start(channel, self._queues)
        # A call that was refused locally gets no reply, so the thread wakes itself to end it.
        if queue.waiting_count < waiting:
            os.eventfd_write(self._wake, 1)
        self._drop_if_idle(queue)

    def _drop_if_idle(self, queue: Queue) -> None:
        if not queue.started and not queue.waiting:
            self._queues.pop(queue, None)
            if queue.is_closing:
                queue.membership.leave()


_lock = threading.Lock()
_current: Connection | None = None


def connection() -> Connection:
    global _current
    with _lock:
        if not (_current and _current.is_usable()):
            _current = Connection()
        return _current
