"""Turns a method's arguments into a call."""

from collections.abc import Sequence

from ._arrays import OPS, Array, Op, address_of, type_of
from ._errors import invalid
from ._gen.tables import BUFFERS, DATATYPES, Collective, Type
from ._library import Call, choice, integer, timeout_of
from ._membership import Membership
from ._request import Request


def writes_in_place(collective: Collective, rank: int, root: int | None) -> bool:
    _, input, result = BUFFERS[collective]
    if input == "root":
        return rank != root
    return rank == root if result == "root" else result != "none"


def start(
    membership: Membership,
    collective: Collective,
    buffer: Array | None,
    into: Array | None,
    type: Type | None,
    timeout_ms: int | None,
    *,
    op: Op | None = None,
    reproducible: bool | None = None,
    root: int | None = 0,
    counts: Sequence[int] | None = None,
    receive_counts: Sequence[int] | None = None,
    tag: int = 0,
) -> Request:
    call, scale = Call(collective), 1
    try:
        call.timeout_ms = timeout_of(timeout_ms)
        if BUFFERS[collective].input != "none" or BUFFERS[collective].result != "none":
            if buffer is None:
                raise invalid("the buffer must be a NumPy array, not None")
            written = into is None and writes_in_place(collective, membership.rank, root)
            call.buffer = address_of("the buffer", buffer, written)
            call.op = 0 if op is None else choice("op", op, OPS)
            sent, scale = type_of(buffer.dtype, type, op)
            call.type = DATATYPES[sent].number
            call.count = elements_in(buffer, sent)
            if into is not None:
                call.into = address_of("into", into, True)
                if into.dtype != buffer.dtype:
                    raise invalid(f"into holds {into.dtype}, and the buffer {buffer.dtype}")
                call.into_count = elements_in(into, sent)
        call.root = -1 if root is None else integer("the rank", root)
        call.tag = integer("tag", tag, 0, 2**32 - 1)
        if reproducible is not None:
            call.reproducible = 1 if reproducible else -1
        if counts is not None:
            call.counts = membership.counts("counts", counts, scale)
        if receive_counts is not None:
            call.receive_counts = membership.counts("receive_counts", receive_counts, scale)
    except Exception as cause:
        raise membership.refuse(collective, cause) from None
    return membership.start(call, (buffer, into), scale)


def elements_in(array: Array, type: Type) -> int:
    count, rest = divmod(array.nbytes, DATATYPES[type].bytes)
    if rest:
        raise invalid(f"a buffer of {array.nbytes} bytes is not a whole number of {type}")
    return count
