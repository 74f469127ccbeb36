import ctypes
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ._arrays import Array, bytes_of
from ._errors import OfframpError, invalid
from ._library import LocalBytes, SegmentInfo, byte_count, integer, one_sided_timeout, uint32
from ._membership import Membership
from ._request import finish

NOTIFICATIONS = 65_536


class Segment:
    """Memory of this rank that others can be allowed to read and write, and its notifications.

    It lasts until it is deleted or the rank leaves, even if this object is dropped.
    """

    def __init__(self, membership: Membership, id: int, info: SegmentInfo, array: Array | None) -> None:
        self._membership = membership
        self._c = membership.session.c
        self._array = array
        self._deleted = False
        self.id = id
        self.bytes: int = info.bytes
        # False for a named segment that was in the pool already.
        self.created: bool = info.created

    def view(self, dtype: DTypeLike = np.uint8) -> Array:
        """Views the segment, if it is in this process. After `delete`, a view is an ordinary shared array."""
        number, array, kind = self._number(), self._array, np.dtype(dtype)
        if array is None:
            message = f"segment {number} is not in this program's memory; use get and put"
            raise OfframpError("FAILED_PRECONDITION", message)
        if kind.hasobject or kind.itemsize == 0:
            raise invalid(f"a segment cannot hold {kind}")
        return array[: self.bytes - self.bytes % kind.itemsize].view(kind)

    def slice(self, offset: int = 0, bytes: int | None = None) -> "SegmentSlice":
        """Names some of its bytes, as the local side of a transfer. Default: all from `offset` on."""
        offset = integer("offset", offset, 0, self.bytes)
        rest = self.bytes - offset
        return SegmentSlice(self, offset, rest if bytes is None else integer("bytes", bytes, 0, rest))

    def put(self, array: Array, offset: int = 0) -> None:
        """Copies any array into the segment, wherever that is."""
        memory = bytes_of("the array", array, False)
        self._membership.call(self._c.offramp_segment_put, self._number(), byte_count("offset", offset), *memory)

    def get(self, array: Array, offset: int = 0) -> None:
        """Fills any array from the segment."""
        memory = bytes_of("the array", array, True)
        self._membership.call(self._c.offramp_segment_get, self._number(), byte_count("offset", offset), *memory)

    def register(self, rank: int) -> None:
        """Lets a rank access the segment. That rank is not notified."""
        self._membership.call(self._c.offramp_segment_register, self._number(), integer("the rank", rank))

    def wait_some(self, first: int | None = None, count: int | None = None, *, timeout_ms: int | None = None) -> int:
        """Waits until a notification in the range is set, and returns the lowest such id. The notification stays set.

        The range is all notifications by default, and just `first` if there is no `count`.
        """
        if count is None:
            count = NOTIFICATIONS if first is None else 1
        lowest = ctypes.c_uint32()
        arguments = self._number(), uint32("first", first or 0), uint32("count", count), one_sided_timeout(timeout_ms)
        wait = self._c.offramp_notification_wait
        return finish(
            self._membership.start_one_sided(wait, *arguments, ctypes.byref(lowest), result=lambda: lowest.value)
        )

    def reset(self, id: int) -> int:
        """Clears a notification, and returns the value that it had: 0 if it was not set."""
        old = ctypes.c_uint32()
        arguments = self._number(), uint32("the notification's id", id)
        self._membership.call(self._c.offramp_notification_reset, *arguments, ctypes.byref(old))
        return old.value

    def flush(self) -> None:
        """Returns once all that has arrived in a named segment would survive a crash."""
        self._membership.call(self._c.offramp_segment_flush, self._number())

    def delete(self) -> None:
        """Returns once no other rank can touch its memory. A named segment stays in the pool."""
        if self._deleted:
            return
        self._deleted = True
        try:
            self._membership.call(self._c.offramp_segment_delete, self.id)
        except OfframpError as error:
            # Any other error means that the segment is already gone, along with the membership or the session.
            if error.code == "RESOURCE_EXHAUSTED":
                self._deleted = False
                raise
        self._array = None

    def __enter__(self) -> "Segment":
        return self

    def __exit__(self, *_: object) -> None:
        self.delete()

    def _number(self) -> int:
        """Returns the id. Raises after `delete`, because another segment may have reused the id."""
        if self._deleted:
            raise OfframpError("NOT_FOUND", f"segment {self.id} has been deleted")
        return self.id


class SegmentSlice(NamedTuple):
    segment: Segment
    offset: int
    bytes: int


# This rank's side of a transfer: a slice, or any contiguous part of a segment's view or of a shared allocation.
Local = Array | SegmentSlice


def local_of(membership: Membership, local: Local, written: bool) -> LocalBytes:
    if not isinstance(local, SegmentSlice):
        address, length = bytes_of("the local array", local, written)
        return LocalBytes(address, 0, 0, length)
    if local.segment._membership is not membership:
        raise invalid("the local segment is of another group")
    return LocalBytes(
        None, local.segment._number(), byte_count("offset", local.offset), byte_count("bytes", local.bytes)
    )
