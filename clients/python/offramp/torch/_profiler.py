"""Records calls as torch.profiler events, which PyTorch does not do for a group written in Python.

An event lasts from the call until its result is in the tensors, or until the profile stops. It is shown on the calling
thread's row, so an asynchronous call overlaps the operators that follow it. Unlike on Gloo, there are no c10d:: events,
and reduce_scatter appears under its own name.
"""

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
    """An event starts when it is constructed. Any thread may end it."""

    def __init__(self, name: str, inputs: Iterable[object]) -> None:
        # Anything else is refused when its call starts.
        tensors = [tensor for tensor in inputs if isinstance(tensor, torch.Tensor)]
        self._ended: Future[None] = Future()
        with _lock:
            record = torch.autograd._record_function_with_args_enter(name, *tensors)
            # The profiler's state is thread-local. The future carries it to the thread that ends the event.
            torch.ops.profiler._call_end_callbacks_on_jit_fut._RecordFunction(record, self._ended)
            _open.add(self)

    def end(self) -> None:
        # A stopping profiler has already ended the event, and may hold the lock for a long time.
        if self not in _open:
            return
        with _lock:
            if self in _open:
                _open.remove(self)
                self._ended.set_result(None)


@contextlib.contextmanager
def no_open_events() -> Iterator[None]:
    """Ends all open events before the profiler stops and frees them. Ending one later would write to freed memory."""
    with _lock:
        if futures := [event._ended for event in _open]:
            _open.clear()
            # If the thread that began an event ended it, the event would appear as the caller of every operator since.
            thread = threading.Thread(target=lambda: [future.set_result(None) for future in futures])
            thread.start()
            thread.join()
        yield
