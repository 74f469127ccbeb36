from typing import overload

from ._arrays import Array
from ._calls import start
from ._errors import OfframpError
from ._gen.collectives import Collectives
from ._gen.tables import Collective, Type
from ._library import integer, timeout_of
from ._membership import Membership, wait_for_group
from ._one_sided import OneSided
from ._request import Request

NO_COLOR = -1


class Group(Collectives, OneSided):
    """One rank's membership of a group.

    Collectives match across ranks by the order in which they are started, and are under way when the method returns.
    Without `into`, they work in place. docs/clients/api.md gives the buffers of each.

    An array must be C-contiguous, but need not be aligned. It may be read-only if the call only reads it. Counts are in
    elements, whatever the shape. Two pending calls may share bytes only if neither writes them. Otherwise the later
    call fails with INVALID_ARGUMENT.

    Any dtype that holds no objects can be broadcast, gathered or sent. These dtypes can also be reduced:
      - integers and floats of up to 64 bits, with the ops of docs/users/numerics.md
      - uint16 as bfloat16, if you pass type="bf16"
      - complex64 and complex128, with "sum" and "average"
      - bool, with the logical and bitwise ops, "min" and "max"
    """

    def __init__(self, membership: Membership) -> None:
        super().__init__(membership)
        self.rank = membership.rank
        self.size = membership.size
        self.members = membership.members
        # None on a direct rank. Otherwise, the reason why this rank's arrays are copied on the host.
        self.why_not_direct = membership.why_not_direct

    def send(
        self, buffer: Array, to: int, *, tag: int = 0, type: Type | None = None, timeout_ms: int | None = None
    ) -> Request:
        """Finishes once the message has been received, whatever its size."""
        return start(self._membership, Collective.SEND, buffer, None, type, timeout_ms, root=to, tag=tag)

    def receive(
        self,
        buffer: Array,
        sender: int | None = None,
        *,
        tag: int = 0,
        type: Type | None = None,
        timeout_ms: int | None = None,
    ) -> Request:
        """Receives the oldest message with this tag, from `sender` or any rank. The message may be shorter than
        `buffer`.
        """
        return start(self._membership, Collective.RECEIVE, buffer, None, type, timeout_ms, root=sender, tag=tag)

    @overload
    def split(self, color: int, key: int = 0, *, timeout_ms: int | None = None) -> "Group": ...
    @overload
    def split(self, color: None, key: int = 0, *, timeout_ms: int | None = None) -> None: ...
    def split(self, color: int | None, key: int = 0, *, timeout_ms: int | None = None) -> "Group | None":
        """A blocking collective. Ranks with the same color form a new group, ordered by key and then by rank."""
        own = self._membership
        try:
            number = NO_COLOR if color is None else integer("the color", color)
            arguments = number, integer("the key", key, -(2**31)), timeout_of(timeout_ms)
        except OfframpError as cause:
            raise own.refuse(Collective.SPLIT, cause) from None
        made = wait_for_group(own.session, lambda request: own.call(own.session.c.offramp_split, *arguments, request))
        return Group(made) if made else None

    def shrink(self, *, timeout_ms: int | None = None, allow_minority: bool = False) -> "Group":
        """After a failure, forms a new group of the surviving ranks and leaves this group. Every survivor must call it.

        Without a quorum it fails with PEER_LOST, unless every survivor passes `allow_minority`.
        """
        own = self._membership
        shrink = own.session.c.offramp_shrink_allow_minority if allow_minority else own.session.c.offramp_shrink
        made = wait_for_group(own.session, lambda request: own.call(shrink, timeout_of(timeout_ms), request))
        assert made
        own.leave()
        return Group(made)

    def abort(self, reason: str = "") -> None:
        """Ends the group on every rank, without waiting. Pending calls fail with ABORTED."""
        self._membership.abort(reason)

    def leave(self) -> None:
        """Gives up the membership. Other ranks' later collectives fail with PEER_LOST."""
        self._membership.leave()

    def __enter__(self) -> "Group":
        return self

    def __exit__(self, *_: object) -> None:
        self.leave()
