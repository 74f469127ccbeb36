"""Generated from common/calls/*.toml by `npm run generate`. Do not edit."""

from collections.abc import Sequence

from .._arrays import Array, Op
from .._calls import start
from .._membership import Membership
from .._request import Request
from .tables import Collective, Type


class Collectives:
    """The collectives of a Group."""

    _membership: Membership

    def barrier(
        self,
        *,
        timeout_ms: int | None = None,
    ) -> Request:
        """Finishes once every rank has started it."""
        return start(self._membership, Collective.BARRIER, None, None, None, timeout_ms)

    def allreduce(
        self,
        buffer: Array,
        *,
        into: Array | None = None,
        op: Op = "sum",
        reproducible: bool | None = None,
        type: Type | None = None,
        timeout_ms: int | None = None,
    ) -> Request:
        """Every rank gets the reduction of all ranks' buffers."""
        return start(self._membership, Collective.ALLREDUCE, buffer, into, type, timeout_ms, op=op, reproducible=reproducible)

    def broadcast(
        self,
        buffer: Array,
        *,
        into: Array | None = None,
        root: int = 0,
        type: Type | None = None,
        timeout_ms: int | None = None,
    ) -> Request:
        """Every rank gets the root's buffer."""
        return start(self._membership, Collective.BROADCAST, buffer, into, type, timeout_ms, root=root)

    def reduce(
        self,
        buffer: Array,
        *,
        into: Array | None = None,
        op: Op = "sum",
        reproducible: bool | None = None,
        root: int = 0,
        type: Type | None = None,
        timeout_ms: int | None = None,
    ) -> Request:
        """The root gets the reduction of all ranks' buffers."""
        return start(self._membership, Collective.REDUCE, buffer, into, type, timeout_ms, op=op, reproducible=reproducible, root=root)

    def allgather(
        self,
        buffer: Array,
        *,
        into: Array | None = None,
        counts: Sequence[int] | None = None,
        type: Type | None = None,
        timeout_ms: int | None = None,
    ) -> Request:
        """Every rank gets every rank's block."""
        return start(self._membership, Collective.ALLGATHER, buffer, into, type, timeout_ms, counts=counts)

    def gather(
        self,
        buffer: Array,
        *,
        into: Array | None = None,
        root: int = 0,
        counts: Sequence[int] | None = None,
        type: Type | None = None,
        timeout_ms: int | None = None,
    ) -> Request:
        """The root gets every rank's block."""
        return start(self._membership, Collective.GATHER, buffer, into, type, timeout_ms, root=root, counts=counts)

    def scatter(
        self,
        buffer: Array,
        *,
        into: Array | None = None,
        root: int = 0,
        counts: Sequence[int] | None = None,
        type: Type | None = None,
        timeout_ms: int | None = None,
    ) -> Request:
        """Each rank gets its own block of the root's buffer."""
        return start(self._membership, Collective.SCATTER, buffer, into, type, timeout_ms, root=root, counts=counts)

    def alltoall(
        self,
        buffer: Array,
        *,
        into: Array | None = None,
        counts: Sequence[int] | None = None,
        receive_counts: Sequence[int] | None = None,
        type: Type | None = None,
        timeout_ms: int | None = None,
    ) -> Request:
        """Each rank gets its own block of every rank's buffer."""
        return start(self._membership, Collective.ALLTOALL, buffer, into, type, timeout_ms, counts=counts, receive_counts=receive_counts)

    def reduce_scatter(
        self,
        buffer: Array,
        *,
        into: Array | None = None,
        op: Op = "sum",
        reproducible: bool | None = None,
        counts: Sequence[int] | None = None,
        type: Type | None = None,
        timeout_ms: int | None = None,
    ) -> Request:
        """Each rank gets its own block of the reduction."""
        return start(self._membership, Collective.REDUCE_SCATTER, buffer, into, type, timeout_ms, op=op, reproducible=reproducible, counts=counts)

    def scan(
        self,
        buffer: Array,
        *,
        into: Array | None = None,
        op: Op = "sum",
        reproducible: bool | None = None,
        type: Type | None = None,
        timeout_ms: int | None = None,
    ) -> Request:
        """Each rank gets the reduction of the ranks up to and including itself."""
        return start(self._membership, Collective.SCAN, buffer, into, type, timeout_ms, op=op, reproducible=reproducible)

    def exscan(
        self,
        buffer: Array,
        *,
        into: Array | None = None,
        op: Op = "sum",
        reproducible: bool | None = None,
        type: Type | None = None,
        timeout_ms: int | None = None,
    ) -> Request:
        """Each rank gets the reduction of the ranks before it. Rank 0 gets nothing."""
        return start(self._membership, Collective.EXSCAN, buffer, into, type, timeout_ms, op=op, reproducible=reproducible)
