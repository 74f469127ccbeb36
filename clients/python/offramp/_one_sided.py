import ctypes
from collections.abc import Callable
from typing import Literal, NamedTuple, get_args

import numpy as np

from ._arrays import Array, bytes_of
from ._errors import OfframpError, invalid
from ._library import SegmentInfo, SegmentOptions, byte_count, choice, integer, one_sided_timeout, text, uint32
from ._membership import Membership
from ._queue import QUEUES, Queue
from ._request import Pending, Side, finish, is_repeatable, resume
from ._segment import Local, Segment, local_of
from ._session import Allocation

OPTIONS_BYTES = ctypes.sizeof(SegmentOptions)

# In the order of their numbers, from 1.
Health = Literal["healthy", "left", "lost"]


class PassiveMessage(NamedTuple):
    sender: int
    bytes: int


class Creation(NamedTuple):
    options: SegmentOptions
    memory: Array | None
    interrupted: list[Pending[SegmentInfo]]


class OneSided:
    """A group's one-sided calls. docs/clients/one-sided.md has the rules. Offsets and lengths are in bytes.

    `timeout_ms` defaults to the group's timeout, and 0 polls. After TIMED_OUT the call can be repeated.
    """

    def __init__(self, membership: Membership) -> None:
        self._membership = membership
        self._c = membership.session.c
        self._queues: dict[int, Queue] = {}
        # Creations whose wait timed out or was interrupted. Calling create_segment again resumes the wait.
        self._creations: dict[int, Creation] = {}

    def allocate_segment(
        self,
        id: int,
        bytes: int | None = None,
        *,
        array: Array | None = None,
        side: Side | None = None,
        name: str | None = None,
    ) -> Segment:
        """Makes a segment that only this rank can reach. It holds `bytes` zeros, or uses a shared `array`.

        It is on the DPU with `side="dpu"`, and in the DPU's pool with a `name`. A name alone opens an existing segment.
        """
        id = uint32("the segment's number", id)
        options, memory = self._segment_options(bytes, array, side, name)
        info = SegmentInfo()
        allocate = self._c.offramp_segment_allocate_sized
        self._membership.call(allocate, id, OPTIONS_BYTES, ctypes.byref(options), ctypes.byref(info))
        return Segment(self._membership, id, info, memory)

    def create_segment(
        self,
        id: int,
        bytes: int | None = None,
        *,
        array: Array | None = None,
        side: Side | None = None,
        name: str | None = None,
        timeout_ms: int | None = None,
    ) -> Segment:
        """Like allocate_segment, but all ranks can reach the segment. Waits until every rank has created this `id`.

        If it fails on one rank, it fails on all. After TIMED_OUT or Ctrl-C, call it again to resume the wait.
        """
        id = uint32("the segment's number", id)
        if id not in self._creations:
            try:
                one_sided_timeout(timeout_ms)
                self._creations[id] = Creation(*self._segment_options(bytes, array, side, name), [])
            except Exception as cause:
                raise self._membership.refuse_segment(id, cause) from None
        options, memory, interrupted = self._creations[id]
        info = SegmentInfo()
        arguments = id, OPTIONS_BYTES, ctypes.byref(options), one_sided_timeout(timeout_ms), ctypes.byref(info)
        try:
            made = resume(interrupted) or finish(
                self._membership.start_one_sided(self._c.offramp_segment_create_sized, *arguments, result=lambda: info),
                interrupted,
            )
        except OfframpError as error:
            if not is_repeatable(error) or self._membership.call_unchecked(self._c.offramp_segment_describe, id, None):
                del self._creations[id]
            raise
        del self._creations[id]
        return Segment(self._membership, id, made, memory)

    def queue(self, id: int = 0) -> Queue:
        """Returns one of the group's 16 queues."""
        id = integer("the queue's number", id, 0, QUEUES - 1)
        return self._queues.get(id) or self._queues.setdefault(id, Queue(self._membership, id))

    def fetch_add(self, rank: int, segment: int, offset: int, value: int) -> Pending[int]:
        """Adds to an unsigned 64-bit word, and gives its old value. Sums wrap, so a negative value subtracts."""
        return self._atomic(self._c.offramp_fetch_add, rank, segment, offset, word_of("the value", value))

    def compare_swap(self, rank: int, segment: int, offset: int, expected: int, value: int) -> Pending[int]:
        """Stores `value` if the word equals `expected`, and gives the word's old value."""
        words = word_of("the expected value", expected), word_of("the value", value)
        return self._atomic(self._c.offramp_compare_swap, rank, segment, offset, *words)

    def passive_send(self, message: Local, to: int, *, timeout_ms: int | None = None) -> Pending[None]:
        """Finishes once a passive receive of that rank has taken the message."""
        arguments = (
            integer("the rank", to),
            ctypes.byref(local_of(self._membership, message, False)),
            one_sided_timeout(timeout_ms),
        )
        return self._membership.start_one_sided(self._c.offramp_passive_send, *arguments, result=lambda: None)

    def passive_receive(self, room: Local, *, timeout_ms: int | None = None) -> Pending[PassiveMessage]:
        """Receives the oldest message from any rank. If `room` is too small, both ranks fail with MISMATCH."""
        sender, length = ctypes.c_int32(), ctypes.c_uint64()
        return self._membership.start_one_sided(
            self._c.offramp_passive_receive,
            ctypes.byref(local_of(self._membership, room, True)),
            one_sided_timeout(timeout_ms),
            ctypes.byref(sender),
            ctypes.byref(length),
            result=lambda: PassiveMessage(sender.value, length.value),
        )

    def health(self) -> tuple[Health, ...]:
        """Returns each rank's health, as far as this rank's engine knows. It works after the group has ended."""
        numbers = (ctypes.c_int * self._membership.size)()
        self._membership.call(self._c.offramp_health, numbers)
        names: tuple[Health, ...] = get_args(Health)
        return tuple(names[number - 1] for number in numbers)

    def _atomic(self, function: Callable[..., int], rank: int, segment: int, offset: int, *words: int) -> Pending[int]:
        old = ctypes.c_uint64()
        place = integer("the rank", rank), uint32("segment", segment), byte_count("offset", offset)
        return self._membership.start_one_sided(function, *place, *words, ctypes.byref(old), result=lambda: old.value)

    def _segment_options(
        self, bytes: int | None, array: Array | None, side: Side | None, name: str | None
    ) -> tuple[SegmentOptions, Array | None]:
        """Allocates the memory here, and not in the C library, so that it lives as long as its views."""
        number = 0 if side is None else choice("side", side, get_args(Side))
        if array is not None and bytes is not None:
            raise invalid("pass array alone: it is the segment's memory")
        if array is None and bytes is None and name is None:
            raise invalid("pass the segment's bytes, or an array for it")
        length = 0 if bytes is None else integer("bytes", bytes, 1, 2**53)
        if array is None and (side == "dpu" or name is not None):
            return SegmentOptions(length, None, number, text("name", name)), None
        if array is None:
            array = np.asarray(Allocation(self._membership.session, length, shared=True))
        address, length = bytes_of("the array", array, True)
        return SegmentOptions(length, address, number, text("name", name)), np.asarray(array).reshape(-1).view(np.uint8)


def word_of(name: str, value: int) -> int:
    return integer(name, value, -(2**63), 2**64 - 1) % 2**64
