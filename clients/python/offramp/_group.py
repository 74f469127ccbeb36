from collections.abc import Sequence
from typing import overload

from ._arrays import Array, Op, Type
from ._calls import start
from ._errors import OfframpError
from ._library import Collective, integer, timeout_of
from ._membership import Membership, enrol
from ._one_sided import OneSided
from ._request import Request

NO_COLOR = -1


class Group(OneSided):
    """One rank's membership of a group.

    Collectives match across ranks by the order in which they are started, and are under way when the method returns.
    Without `into`, they work in place. docs/clients/api.md gives the buffers of each.
    """

    def __init__(self, membership: Membership) -> None:
        super().__init__(membership)
        self.rank = membership.rank
        self.size = membership.size
        self.members = membership.members
        # None if the DPU reads and writes this rank's arrays where they are. Else why they are copied on the host.
        self.why_not_direct = membership.why_not_direct

    def barrier(self, *, timeout_ms: int | None = None) -> Request:
        """Finishes once every rank has started it."""
        return start(self._own, Collective.BARRIER, None, None, None, timeout_ms)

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
        return start(self._own, Collective.ALLREDUCE, buffer, into, type, timeout_ms, op=op, reproducible=reproducible)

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
        return start(
            self._own, Collective.REDUCE, buffer, into, type, timeout_ms, op=op, reproducible=reproducible, root=root
        )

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
        return start(
            self._own,
            Collective.REDUCE_SCATTER,
            buffer,
            into,
            type,
            timeout_ms,
            op=op,
            reproducible=reproducible,
            counts=counts,
        )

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
        return start(self._own, Collective.SCAN, buffer, into, type, timeout_ms, op=op, reproducible=reproducible)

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
        return start(self._own, Collective.EXSCAN, buffer, into, type, timeout_ms, op=op, reproducible=reproducible)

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
        return start(self._own, Collective.BROADCAST, buffer, into, type, timeout_ms, root=root)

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
        return start(self._own, Collective.ALLGATHER, buffer, into, type, timeout_ms, counts=counts)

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
        return start(self._own, Collective.GATHER, buffer, into, type, timeout_ms, root=root, counts=counts)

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
        return start(self._own, Collective.SCATTER, buffer, into, type, timeout_ms, root=root, counts=counts)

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
        return start(
            self._own, Collective.ALLTOALL, buffer, into, type, timeout_ms, counts=counts, receive_counts=receive_counts
        )

    def send(
        self, buffer: Array, to: int, *, tag: int = 0, type: Type | None = None, timeout_ms: int | None = None
    ) -> Request:
        """Finishes once the message has been received, whatever its size."""
        return start(self._own, Collective.SEND, buffer, None, type, timeout_ms, root=to, tag=tag)

    def receive(
        self,
        buffer: Array,
        sender: int | None = None,
        *,
        tag: int = 0,
        type: Type | None = None,
        timeout_ms: int | None = None,
    ) -> Request:
        """Takes the oldest message with that tag, from `sender` or else any rank. It may be shorter than the buffer."""
        return start(self._own, Collective.RECEIVE, buffer, None, type, timeout_ms, root=sender, tag=tag)

    @overload
    def split(self, color: int, key: int = 0, *, timeout_ms: int | None = None) -> "Group": ...
    @overload
    def split(self, color: None, key: int = 0, *, timeout_ms: int | None = None) -> None: ...
    def split(self, color: int | None, key: int = 0, *, timeout_ms: int | None = None) -> "Group | None":
        """A collective, which waits. Ranks of one color form a new group, ordered by key and then by rank."""
        own = self._own
        try:
            number = NO_COLOR if color is None else integer("the color", color)
            terms = number, integer("the key", key, -(2**31)), timeout_of(timeout_ms)
        except OfframpError as cause:
            raise own.refuse(Collective.SPLIT, cause) from None
        made = enrol(own.session, lambda request: own.use(own.session.c.offramp_split, *terms, request))
        return Group(made) if made else None

    def shrink(self, *, timeout_ms: int | None = None, allow_minority: bool = False) -> "Group":
        """After a failure: forms a group of the ranks that are not lost, all of which must call it, and leaves this.

        Without a quorum it fails with PEER_LOST, unless every survivor passes `allow_minority`.
        """
        own = self._own
        shrink = own.session.c.offramp_shrink_allow_minority if allow_minority else own.session.c.offramp_shrink
        made = enrol(own.session, lambda request: own.use(shrink, timeout_of(timeout_ms), request))
        assert made
        own.leave()
        return Group(made)

    def abort(self, reason: str = "") -> None:
        """Ends the group on every rank. It waits for nobody; pending calls fail with ABORTED."""
        self._own.abort(reason)

    def leave(self) -> None:
        """Gives up the membership. Other ranks' later collectives fail with PEER_LOST."""
        self._own.leave()

    def __enter__(self) -> "Group":
        return self

    def __exit__(self, *_: object) -> None:
        self.leave()
