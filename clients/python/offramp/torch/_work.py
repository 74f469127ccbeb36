import datetime
from collections.abc import Sequence

import torch
import torch.distributed as dist
from torch.futures import Future

from .._errors import OfframpError
from ._call import COLLECTIVES, Call
from ._connection import Connection
from ._dynamo import untraced
from ._join import seconds_of
from ._queue import Queue

Tensors = list[torch.Tensor]


@untraced
class Work(dist.Work):
    """One or more calls, of one channel."""

    def __init__(self, connection: Connection, queue: Queue, calls: Sequence[Call], tensors: Tensors) -> None:
        super().__init__()
        self._connection, self._queue, self._calls, self._tensors = connection, queue, calls, tensors
        self._future: Future[Tensors] | None = None

    def wait(self, timeout: datetime.timedelta | float | None = None) -> bool:
        if not timeout:
            self._finish()
        elif not self._connection.wait(self.is_completed, seconds_of(timeout)):
            raise OfframpError("TIMED_OUT", f"the work has not finished after {timeout}, and is still running")
        if error := self.exception():
            raise error
        return True

    def get_future(self) -> Future[Tensors]:
        # Callbacks that waited on futures of their own, as PowerSGD's do, would hold up every thread that sets one.
        if self._connection.callbacks.is_in_callback():
            self._finish()
        with self._connection.changed:
            if pending := [call for call in self._calls if not call.ended]:
                future = self._future = self._future or Future()
                for call in pending:
                    call.on_end = self._set_future
                    self._queue.set_deadline(call)
            else:
                future = Future()
                future.set_result(self._tensors)
        # C++ sees an error only if a callback raises it. It would treat an error from set_exception as a result.
        return future.then(self._result_of)

    def is_completed(self) -> bool:
        return all(call.ended for call in self._calls)

    def is_success(self) -> bool:
        return self.exception() is None

    def exception(self) -> Exception | None:
        return next((call.error for call in self._calls if call.ended and call.error), None)

    def result(self) -> Tensors:
        self.wait()
        return self._tensors

    def _source_rank(self) -> int:
        return self._calls[0].sender

    source_rank = _source_rank

    def _result_of(self, _: object) -> Tensors:
        return self.result()

    def _finish(self) -> None:
        """The agent enforces a collective's timeout. A message's timeout starts here, so a receive can stay posted."""
        connection, queue = self._connection, self._queue
        is_message = self._calls and self._calls[0].channel != COLLECTIVES
        if is_message and not connection.wait(self.is_completed, queue.timeout_ms / 1000):
            with connection.changed:
                queue.time_out(self._calls[0])
        connection.wait(self.is_completed)

    def _set_future(self) -> None:
        if self.is_completed() and (future := self._future):
            self._future, tensors = None, self._tensors
            self._connection.callbacks.add(lambda: future.set_result(tensors))
