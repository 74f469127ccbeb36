import ctypes
from collections.abc import Callable
from typing import Literal, NamedTuple, get_args

import numpy as np

from ._arrays import Array, bytes_of
from ._errors import OfframpError, invalid
from ._library import SegmentInfo, SegmentOptions, byte_count, choice, integer, text, uint32, wait_of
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

    `timeout_ms` is the group's by default, and 0 only looks. After TIMED_OUT the call can be repeated.
    """

    def __init__(self, membership: Membership) -> None:
        self._own = membership
        self._c = membership.session.c
        self._queues: dict[int, Queue] = {}
        # Those that were given up waiting for. Asking again goes on with it.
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
        """Makes a segment that only this rank can reach, of `bytes` zeros or over an `array` that is shared.

        It is on the DPU with `side="dpu"`, and in the DPU's pool with a `name`. A name alone opens one that exists.
        """
        id = uint32("the segment's number", id)
        options, memory = self._place(bytes, array, side, name)
        info = SegmentInfo()
        allocate = self._c.offramp_segment_allocate_sized
        self._own.use(allocate, id, OPTIONS_BYTES, ctypes.byref(options), ctypes.byref(info))
        return Segment(self._own, id, info, memory)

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
        """The same, but all ranks can reach it, and it waits until each has made its own with that number.

        If one rank cannot, it fails on all. After TIMED_OUT or Ctrl-C, a repeat goes on waiting for the same segment.
        """
        id = uint32("the segment's number", id)
        if id not in self._creations:
            try:
                wait_of(timeout_ms)
                self._creations[id] = Creation(*self._place(bytes, array, side, name), [])
            except Exception as cause:
                raise self._own.refuse_segment(id, cause) from None
        options, memory, interrupted = self._creations[id]
        info = SegmentInfo()
        terms = id, OPTIONS_BYTES, ctypes.byref(options), wait_of(timeout_ms), ctypes.byref(info)
        try:
            made = resume(interrupted) or finish(
                self._own.begin(self._c.offramp_segment_create_sized, *terms, result=lambda: info), interrupted
            )
        except OfframpError as error:
            if not is_repeatable(error) or self._own.ask(self._c.offramp_segment_describe, id, None):
                del self._creations[id]
            raise
        del self._creations[id]
        return Segment(self._own, id, made, memory)

    def queue(self, id: int = 0) -> Queue:
        """One of 16."""
        id = integer("the queue's number", id, 0, QUEUES - 1)
        return self._queues.get(id) or self._queues.setdefault(id, Queue(self._own, id))

    def fetch_add(self, rank: int, segment: int, offset: int, value: int) -> Pending[int]:
        """Adds to an unsigned 64-bit word, and gives what it was. Sums wrap, so a negative value subtracts."""
        return self._atomic(self._c.offramp_fetch_add, rank, segment, offset, word_of("the value", value))

    def compare_swap(self, rank: int, segment: int, offset: int, expected: int, value: int) -> Pending[int]:
        """Stores `value` if the word is `expected`, and gives what it was."""
        words = word_of("the expected value", expected), word_of("the value", value)
        return self._atomic(self._c.offramp_compare_swap, rank, segment, offset, *words)

    def passive_send(self, message: Local, to: int, *, timeout_ms: int | None = None) -> Pending[None]:
        """Finishes once a passive receive of that rank has taken the message."""
        terms = integer("the rank", to), ctypes.byref(local_of(self._own, message, False)), wait_of(timeout_ms)
        return self._own.begin(self._c.offramp_passive_send, *terms, result=lambda: None)

    def passive_receive(self, room: Local, *, timeout_ms: int | None = None) -> Pending[PassiveMessage]:
        """Takes the oldest message from any rank. If it has too little room, both fail with MISMATCH."""
        sender, length = ctypes.c_int32(), ctypes.c_uint64()
        return self._own.begin(
            self._c.offramp_passive_receive,
            ctypes.byref(local_of(self._own, room, True)),
            wait_of(timeout_ms),
            ctypes.byref(sender),
            ctypes.byref(length),
            result=lambda: PassiveMessage(sender.value, length.value),
        )

    def health(self) -> tuple[Health, ...]:
        """By rank, as far as this rank's engine has heard. It works after the group has ended."""
        numbers = (ctypes.c_int * self._own.size)()
        self._own.use(self._c.offramp_health, numbers)
        names: tuple[Health, ...] = get_args(Health)
        return tuple(names[number - 1] for number in numbers)

    def _atomic(self, function: Callable[..., int], rank: int, segment: int, offset: int, *words: int) -> Pending[int]:
        old = ctypes.c_uint64()
        place = integer("the rank", rank), uint32("segment", segment), byte_count("offset", offset)
        return self._own.begin(function, *place, *words, ctypes.byref(old), result=lambda: old.value)

    def _place(
        self, bytes: int | None, array: Array | None, side: Side | None, name: str | None
    ) -> tuple[SegmentOptions, Array | None]:
        """The memory is made here, and not by the library, so that it lasts as long as its views."""
        number = 0 if side is None else choice("side", side, get_args(Side))
        if array is not None and bytes is not None:
            raise invalid("pass array alone: it is the segment's memory")
        if array is None and bytes is None and name is None:
            raise invalid("pass the segment's bytes, or an array for it")
        length = 0 if bytes is None else integer("bytes", bytes, 1, 2**53)
        if array is None and (side == "dpu" or name is not None):
            return SegmentOptions(length, None, number, text("name", name)), None
        if array is None:
            array = np.asarray(Allocation(self._own.session, length, shared=True))
        address, length = bytes_of("the array", array, True)
        return SegmentOptions(length, address, number, text("name", name)), np.asarray(array).reshape(-1).view(np.uint8)


def word_of(name: str, value: int) -> int:
    return integer(name, value, -(2**63), 2**64 - 1) % 2**64
