import ctypes
from typing import Any, NamedTuple

import numpy as np

from ._arrays import Array, bytes_of
from ._errors import OfframpError, invalid
from ._library import Listing, check, text
from ._session import Session

GET_TRIES = 16


class NamedSegment(NamedTuple):
    name: str
    user: str
    dpu: str
    # In bytes.
    length: int
    # When it was made or last put, by the DPU's clock.
    created_ms: int
    # The ranks that have it open, and the gets under way.
    connections: int


class PoolStatus(NamedTuple):
    dpu: str
    path: str
    persistent: bool
    # "disk", "tmpfs" or "hugetlbfs".
    medium: str
    used_bytes: int
    free_bytes: int
    # `segments` and `connections` count those of all users.
    segments: int
    connections: int
    # Why it cannot be used; empty if it can.
    error: str


class PoolListing(NamedTuple):
    pools: tuple[PoolStatus, ...]
    segments: tuple[NamedSegment, ...]


def fields_of(entry: ctypes.Structure, names: tuple[str, ...]) -> list[Any]:
    values = (getattr(entry, name) for name in names)
    return [value.decode(errors="replace") if isinstance(value, bytes) else value for value in values]


class Pool:
    """The user's named segments on this machine's DPUs. docs/clients/pool.md has the rules. `dpu` is a DPU's name or id."""

    def __init__(self, session: Session) -> None:
        self._session = session

    def list(self, *, dpu: str | None = None) -> PoolListing:
        """The pools, and this user's segments in them. Root sees every user's."""
        c, made = self._session.c, ctypes.POINTER(Listing)()
        try:
            check(c.offramp_pool_list(self._session.handle, text("dpu", dpu), ctypes.byref(made)))
            pools, segments = made[0].pools[: made[0].pool_count], made[0].segments[: made[0].segment_count]
            return PoolListing(
                tuple(PoolStatus(*fields_of(entry, PoolStatus._fields)) for entry in pools),
                tuple(NamedSegment(*fields_of(entry, NamedSegment._fields)) for entry in segments),
            )
        finally:
            c.offramp_pool_free_listing(made)

    def put(self, name: str, array: Array, *, dpu: str | None = None) -> None:
        """Makes a segment of the array's bytes, or replaces it whole or not at all. It is flushed when this returns."""
        check(self._session.c.offramp_pool_put(*self._key(name, dpu), *bytes_of("the array", array, False)))

    def get(self, name: str, *, into: Array | None = None, dpu: str | None = None) -> Array:
        """Returns `into`, which must be as long as the segment, or else a new array of uint8."""
        get, key, length = self._session.c.offramp_pool_get, self._key(name, dpu), ctypes.c_uint64()
        if into is not None:
            bytes_of("into", into, True)
        # The first try has an empty array, and only learns the length. A put may change the length between tries.
        array = np.empty(0, np.uint8)
        for _ in range(GET_TRIES):
            length.value = array.nbytes
            code = get(*key, *bytes_of("into", array, True), ctypes.byref(length))
            if length.value == array.nbytes:
                check(code)
                if into is None or array is into:
                    return array
            if into is not None and into.nbytes != length.value:
                raise invalid(f"the segment has {length.value} bytes, and into has {into.nbytes}; make them equal")
            array = np.empty(length.value, np.uint8) if into is None else into
        raise OfframpError("UNAVAILABLE", f"the length of the segment {name!r} keeps changing; try again")

    def remove(self, name: str, *, dpu: str | None = None) -> None:
        check(self._session.c.offramp_pool_remove(*self._key(name, dpu)))

    def _key(self, name: str, dpu: str | None) -> tuple[object, ...]:
        return self._session.handle, text("dpu", dpu), text("name", name)
