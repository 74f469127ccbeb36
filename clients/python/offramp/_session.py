import collections
import ctypes
import os
from typing import TYPE_CHECKING

from ._library import check, library

if TYPE_CHECKING:
    from ._request import Request


class Session:
    """Owns the C client. Groups, requests and arrays refer to the session, so it is freed last, except in a cycle."""

    def __init__(self, socket: str | os.PathLike[str] | None) -> None:
        self.handle = ctypes.c_void_p()
        self.addresses: set[int] = set()
        # Requests that the program dropped before they finished. They keep their arrays alive until they finish.
        self.orphans: collections.deque[Request] = collections.deque()
        self.c = library()
        check(self.c.offramp_connect(None if socket is None else os.fsencode(socket), ctypes.byref(self.handle)))

    def reap(self) -> None:
        """Frees finished orphans, oldest first. The first unfinished one stops the scan, and moves to the back."""
        while self.orphans:
            try:
                oldest = self.orphans.popleft()
            except IndexError:
                return
            if not oldest.done():
                self.orphans.append(oldest)
                return

    def __del__(self) -> None:
        # Disconnect first, because the orphans' arrays are freed next and the DPU may still be using them.
        self.c.offramp_disconnect(self.handle)
        if self.handle and not self.addresses:
            handle, self.handle = self.handle, ctypes.c_void_p()
            self.c.offramp_close(handle)


class Allocation:
    """The base of an allocated array and of all its views. The memory is freed with the last of them."""

    def __init__(self, session: Session, size: int, shared: bool = False) -> None:
        self.session = session
        self.address = ctypes.c_void_p()
        allocate = session.c.offramp_allocate_shared if shared else session.c.offramp_allocate
        check(allocate(session.handle, size, ctypes.byref(self.address)))
        address = self.address.value or 0
        session.addresses.add(address)
        self.__array_interface__ = {"version": 3, "typestr": "|u1", "shape": (size,), "data": (address, False)}

    def __del__(self) -> None:
        session = self.session
        if self.address.value in session.addresses:
            session.addresses.remove(self.address.value)
            # A segment, or a posted transfer, may still use it.
            session.c.offramp_free_when_unused(session.handle, self.address)
