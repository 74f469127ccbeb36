"""Calls as events of torch.profiler. PyTorch makes none for a group written in Python."""

import contextlib
import threading
from collections.abc import Iterable, Iterator

import torch
from torch.autograd import profiler
from torch.futures import Future

# A signal handler may make a call while its thread holds this.
_lock = threading.RLock()
_open: set["Event"] = set()


def is_profiling() -> bool:
    enabled: bool = profiler._is_profiler_enabled
    return enabled


class Event:
    """It begins when it is made. Any thread may end it."""

    def __init__(self, name: str, inputs: Iterable[object]) -> None:
        # Anything else is refused when its call starts.
        tensors = [tensor for tensor in inputs if isinstance(tensor, torch.Tensor)]
        self._ended: Future[None] = Future()
        with _lock:
            record = torch.autograd._record_function_with_args_enter(name, *tensors)
            # The profiler's state is this thread's own. The future takes it to the thread that ends the event.
            torch.ops.profiler._call_end_callbacks_on_jit_fut._RecordFunction(record, self._ended)
            _open.add(self)

    def end(self) -> None:
        # A profiler that is stopping has ended it, and may hold the lock for long.
        if self not in _open:
            return
        with _lock:
            if self in _open:
                _open.remove(self)
                self._ended.set_result(None)


@contextlib.contextmanager
def no_open_events() -> Iterator[None]:
    """For while the profiler stops. It frees its events then, and ending one later would write to that memory."""
    with _lock:
        if futures := [event._ended for event in _open]:
            _open.clear()
            # Ended on the thread that began it, an event would count as the caller of every operator since.
            thread = threading.Thread(target=lambda: [future.set_result(None) for future in futures])
            thread.start()
            thread.join()
        yield
