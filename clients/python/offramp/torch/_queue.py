"""Decides when each call of a group starts.

Gloo accepts any number of calls on any tensors without blocking. The C library does not, so calls are queued here. A
call waits only behind calls that the other ranks must match first, so queueing cannot cause a deadlock. The exception
is a group with more messages in flight than its agent accepts.
"""

import time
from collections import Counter, deque
from collections.abc import Iterable

from .._errors import OfframpError
from .._gen.tables import Collective
from .._membership import Membership
from ._call import COLLECTIVES, Call, Channel

# Enough to keep a DPU busy. An agent's limits on calls and on memory are shared by all the user's ranks on its node.
WINDOW = 32
# An agent accepts 1024 pending calls per rank and group, including the collectives.
MAX_MESSAGES = 1024 - WINDOW
# This many are reserved for the first message to or from each rank, so that receives cannot crowd out every send.
RESERVED_MESSAGES = 128
MAX_WAITING = 65_536


class Queue:
    """The pending calls of one group. Connection.changed is the lock that guards it."""

    def __init__(self, membership: Membership, timeout_ms: int) -> None:
        self.membership = membership
        self.timeout_ms = timeout_ms
        self.started: dict[Call, None] = {}
        self.waiting: dict[Channel, deque[Call]] = {}
        self.waiting_count = 0
        # The deadlines of messages, by time.monotonic. A message gets one when the program first waits for it.
        self.deadlines: dict[Call, float] = {}
        # Whether to leave the group once no call is pending.
        self.is_closing = False
        # Channels whose queued calls block a receive on another channel. Their calls may start beyond WINDOW.
        self._urgent: set[Channel] = set()
        self._by_channel: Counter[Channel] = Counter()
        self._by_peer: Counter[tuple[Collective | None, int | None]] = Counter()

    def pending(self) -> list[Call]:
        return [*self.started, *(call for calls in self.waiting.values() for call in calls)]

    def has_collectives(self) -> bool:
        return COLLECTIVES in self.waiting or COLLECTIVES in self._by_channel

    def add(self, call: Call) -> None:
        direction, peer, tag = call.channel
        # A message goes to the oldest receive that fits, whether that names its rank or takes any.
        if direction == Collective.RECEIVE:
            others = self.waiting if peer is None else self.waiting.keys() & {Channel(direction, None, tag)}
            competing = [
                other for other in others if (other.direction, other.tag) == (direction, tag) and other.peer != peer
            ]
            call.after = [self.waiting[other][-1] for other in competing]
            self._urgent.update(competing)
        self.waiting.setdefault(call.channel, deque()).append(call)
        self.waiting_count += 1

    def start(self, channel: Channel, queues: Iterable["Queue"]) -> None:
        """Starts the channel's calls that can start. `queues` is all of the process's queues, as calls may share
        tensors.
        """
        calls = self.waiting[channel]
        while calls and self._has_room(channel) and calls[0].is_ready():
            call = calls[0]
            conflicts = [
                other
                for queue in queues
                for other in queue.started
                if other.low < call.high and call.low < other.high and call.conflicts_with(other)
            ]
            # Conflicting collectives of one group run in sequence. Other calls may match in any order, so they use
            # copies.
            if channel == COLLECTIVES and any(
                other.channel == channel and other in self.started for other in conflicts
            ):
                break
            if call.is_barrier:
                call.follows = [other for other in self.started if other.channel == channel]
            elif channel.direction == Collective.RECEIVE:
                # The DPU may still be reading a send's tensor, so the copy is written back only after that.
                call.follows = [
                    other for other in conflicts if other.channel.direction == Collective.SEND and other in self.started
                ]
            try:
                call.start(on_copies=bool(conflicts))
            finally:
                self.started[calls.popleft()] = None
                self.waiting_count -= 1
                self._by_channel[channel] += 1
                self._by_peer[channel[:2]] += 1
        if not calls:
            del self.waiting[channel]
            self._urgent.discard(channel)

    def remove(self, call: Call) -> None:
        """Removes a call that has ended. Two threads may both try to remove it."""
        if call not in self.started:
            return
        del self.started[call]
        self.deadlines.pop(call, None)
        self._by_channel[call.channel] -= 1
        self._by_peer[call.channel[:2]] -= 1
        # Drop empty counters, because a program may use a new tag for every message.
        if not self._by_channel[call.channel]:
            del self._by_channel[call.channel]
        on_end, call.on_end = call.on_end, None
        if on_end:
            on_end()

    def set_deadline(self, call: Call) -> None:
        if call.channel != COLLECTIVES and not call.ended:
            self.deadlines.setdefault(call, time.monotonic() + self.timeout_ms / 1000)

    def enforce_deadlines(self) -> None:
        now = time.monotonic()
        for call in [call for call, deadline in self.deadlines.items() if deadline <= now]:
            del self.deadlines[call]
            self.time_out(call)

    def time_out(self, call: Call) -> None:
        """Ends the group, as any timeout does. There is no other way to cancel a message."""
        if call.ended:
            return
        direction, peer, tag = call.channel
        what = "for room to queue a collective"
        if direction:
            verb = "send to" if direction == Collective.SEND else "receive from"
            what = f"to {verb} {'any rank' if peer is None else f'rank {peer}'} with tag {tag}"
        message = f"rank {self.membership.rank} waited {self.timeout_ms} ms {what}"
        if self._messages() >= MAX_MESSAGES - RESERVED_MESSAGES and not call.started:
            message += f", which had not started: {self._messages()} other messages were in flight"
        call.error = call.error or OfframpError("TIMED_OUT", message, [] if peer is None else [peer])
        self.membership.abort(message)

    def _messages(self) -> int:
        return len(self.started) - self._by_channel[COLLECTIVES]

    def _has_room(self, channel: Channel) -> bool:
        if channel == COLLECTIVES:
            return self._by_channel[channel] < WINDOW
        if channel in self._by_channel and channel not in self._urgent:
            return self._messages() < WINDOW
        return self._messages() < MAX_MESSAGES - (RESERVED_MESSAGES if self._by_peer[channel[:2]] else 0)
