"""Collectives and one-sided calls on NumPy arrays, run by a DPU. Start with `connect`, or docs/clients/python.md."""

import pkgutil

from ._arrays import Op
from ._client import Client, Placement, connect
from ._errors import ErrorCode, OfframpError
from ._gen.tables import Type
from ._group import Group
from ._membership import Member
from ._one_sided import Health, PassiveMessage
from ._pool import NamedSegment, Pool, PoolListing, PoolStatus
from ._queue import Notification, Piece, Queue
from ._request import Pending, Request, Result, Side
from ._segment import Local, Segment, SegmentSlice

__all__ = [
    "Client",
    "ErrorCode",
    "Group",
    "Health",
    "Local",
    "Member",
    "NamedSegment",
    "Notification",
    "OfframpError",
    "Op",
    "PassiveMessage",
    "Pending",
    "Piece",
    "Placement",
    "Pool",
    "PoolListing",
    "PoolStatus",
    "Queue",
    "Request",
    "Result",
    "Segment",
    "SegmentSlice",
    "Side",
    "Type",
    "connect",
]

# Code generated from proto/ is in `offramp.v1`, which this package must not hide.
__path__ = pkgutil.extend_path(__path__, __name__)
