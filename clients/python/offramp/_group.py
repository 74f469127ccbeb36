from typing import overload

from ._arrays import Array
from ._calls import start
from ._errors import OfframpError
from ._gen.collectives import Collectives
from ._gen.tables import Collective, Type
from ._library import integer, timeout_of
from ._membership import Membership, enrol
from ._one_sided import OneSided
from ._request import Request

NO_COLOR = -1


class Group(Collectives, OneSided):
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
