"""Collectives on NumPy arrays, run by a DPU. docs/python.md is the manual."""

import pkgutil

from ._arrays import Op, Type
from ._client import Client, Placement, connect
from ._errors import ErrorCode, OfframpError
from ._group import Group
from ._membership import Member
from ._request import Request, Result, Side

__all__ = [
    "Client",
    "ErrorCode",
    "Group",
    "Member",
    "OfframpError",
    "Op",
    "Placement",
    "Request",
    "Result",
    "Side",
    "Type",
    "connect",
]

# Code generated from proto/ is in `offramp.v1`, which this package must not hide.
__path__ = pkgutil.extend_path(__path__, __name__)
