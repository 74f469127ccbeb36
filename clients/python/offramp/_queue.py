import ctypes
from collections.abc import Sequence
from typing import NamedTuple

from ._errors import invalid
from ._library import NotificationEntry, PieceEntry, byte_count, integer, one_sided_timeout, uint32
from ._membership import Membership
from ._request import Pending, finish, resume
from ._segment import Local, SegmentSlice, local_of

QUEUES = 16


class Notification(NamedTuple):
    id: int
    # From 1 to 2**32 - 1.
    value: int = 1
    # Default: the segment that the data goes to.
    segment: int | None = None


class Piece(NamedTuple):
    """An entry of a list: local bytes, and their place at the other rank."""

    local: Local
    segment: int
    offset: int = 0


class Queue:
    """A queue of one-sided transfers. Each starts when it is posted. Leave its local bytes alone until `wait` returns.

    A post raises if the queue is full or an argument is wrong, and then posts nothing. `wait` reports later failures.
    """

    capacity = 1024

    def __init__(self, membership: Membership, id: int) -> None:
        self._membership = membership
        self._c = membership.session.c
        self._id = id
        self._interrupted: list[Pending[None]] = []

    @property
    def size(self) -> int:
        """The entries in use: one for each piece and each notification that has been posted and not waited for."""
        return self._membership.call_unchecked(self._c.offramp_queue_size, self._id)

    def write(
        self, local: Local, rank: int, segment: int, offset: int = 0, *, notify: Notification | None = None
    ) -> None:
        """Writes `local` to a rank's segment. `notify` is set there after this and the queue's earlier writes to it."""
        self._post(False, rank, [Piece(local, segment, offset)], notify)

    def read(
        self, local: Local, rank: int, segment: int, offset: int = 0, *, notify: Notification | None = None
    ) -> None:
        """Reads from a rank's segment into `local`. `notify` is set on this rank afterwards."""
        self._post(True, rank, [Piece(local, segment, offset)], notify)

    def write_list(self, rank: int, pieces: Sequence[Piece], *, notify: Notification | None = None) -> None:
        """Posts several writes. All are checked before any is made."""
        self._post(False, rank, pieces, notify)

    def read_list(self, rank: int, pieces: Sequence[Piece], *, notify: Notification | None = None) -> None:
        """Posts several reads. All are checked before any is made."""
        self._post(True, rank, pieces, notify)

    def notify(self, rank: int, segment: int, id: int, value: int = 1) -> None:
        """Sets a notification, once every earlier write on this queue to that rank has arrived."""
        self._post(False, rank, [], Notification(id, value, segment))

    def wait(self, *, timeout_ms: int | None = None) -> None:
        """Waits for all that has been posted, and raises its first failure. After TIMED_OUT, call it again."""
        resume(self._interrupted)
        pending = self._membership.start_one_sided(
            self._c.offramp_queue_wait, self._id, one_sided_timeout(timeout_ms), result=lambda: None
        )
        finish(pending, self._interrupted)

    def purge(self) -> None:
        """Cancels all posted transfers, even those that are partly done, and discards their failures."""
        self._membership.call(self._c.offramp_queue_purge, self._id)
        self._interrupted.clear()

    def _post(self, read: bool, rank: int, pieces: Sequence[Piece], notify: Notification | None) -> None:
        entries = (PieceEntry * len(pieces))()
        data_segment = None
        for at, (local, segment, offset) in enumerate(pieces):
            entries[at] = PieceEntry(
                local_of(self._membership, local, read), uint32("segment", segment), byte_count("offset", offset)
            )
            data_segment = segment if not read else local.segment.id if isinstance(local, SegmentSlice) else None
        notification = None if notify is None else ctypes.byref(entry_of(notify, data_segment))
        post = self._c.offramp_read if read else self._c.offramp_write
        self._membership.call(post, self._id, integer("the rank", rank), entries, len(entries), notification)


def entry_of(notification: Notification, data_segment: int | None) -> NotificationEntry:
    if not isinstance(notification, Notification):
        raise invalid(f"notify must be an offramp.Notification, not {type(notification).__name__}")
    segment = data_segment if notification.segment is None else notification.segment
    if segment is None:
        raise invalid("say which segment the notification is in")
    return NotificationEntry(
        uint32("the notification's segment", segment),
        uint32("the notification's id", notification.id),
        uint32("the notification's value", notification.value),
    )
