import contextlib
import threading
from collections.abc import Iterator


class ThreadSet(set[int]):
    """The ids of the threads that are inside some kind of block."""

    @contextlib.contextmanager
    def including_current(self) -> Iterator[None]:
        try:
            self.add(threading.get_ident())
            yield
        finally:
            self.discard(threading.get_ident())
