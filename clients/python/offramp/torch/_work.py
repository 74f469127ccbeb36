import datetime
import threading
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
import torch.distributed as dist
from torch.futures import Future

from .._request import Request

Tensors = list[torch.Tensor]


class Step(NamedTuple):
    request: Request
    # Moves the result to where the caller wants it, if it is not there.
    unpack: Callable[[], object] | None


class Work(dist.Work):
    """One or more calls. `after` is other work, without which this is not finished."""

    def __init__(self, steps: Sequence[Step], tensors: Tensors, after: Sequence["Work"] = ()) -> None:
        super().__init__()
        self._steps, self._tensors, self._after = steps, tensors, after
        self._sender = -1
        self._error: Exception | None = None
        self._finished = threading.Event()
        self._future: Future[Tensors] | None = None
        self._lock = threading.Lock()
        self.finisher: threading.Thread | None = None

    def is_ready(self) -> bool:
        return all(work.is_completed() for work in self._after) and all(step.request.done() for step in self._steps)

    def finish(self) -> None:
        """Sleeps until it can. Only one thread calls this."""
        if self.is_completed():
            return
        for request, unpack in self._steps:
            try:
                self._sender = request.wait().sender
                if unpack:
                    with torch.inference_mode():
                        unpack()
            except Exception as error:
                self._error = self._error or error
        self._steps = self._after = ()
        with self._lock:
            self._finished.set()
            future = self._future
        if future:
            future.set_result(self._tensors)

    def wait(self, timeout: datetime.timedelta | None = None) -> bool:
        self._finish_in_callback()
        if not self._finished.wait(timeout.total_seconds() if timeout else None):
            raise TimeoutError(f"the work has not finished after {timeout}, and goes on")
        if self._error:
            raise self._error
        return True

    def get_future(self) -> Future[Tensors]:
        self._finish_in_callback()
        with self._lock:
            if not self._future:
                self._future = Future()
                if self._finished.is_set():
                    self._future.set_result(self._tensors)
        # Only an error raised in a callback reaches C++, which would take one set by set_exception for a result.
        return self._future.then(lambda _: self.result())

    def _finish_in_callback(self) -> None:
        """A future's callback, such as PowerSGD's, may start work and wait for it, on the thread that would finish it."""
        if self.finisher is threading.current_thread():
            self.finish()

    def is_completed(self) -> bool:
        return self._finished.is_set()

    def is_success(self) -> bool:
        return self._error is None

    def exception(self) -> Exception | None:
        return self._error

    def result(self) -> Tensors:
        self.wait()
        return self._tensors

    def _source_rank(self) -> int:
        return self._sender

    source_rank = _source_rank
