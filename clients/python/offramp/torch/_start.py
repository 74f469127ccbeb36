"""Starts a call on tensors in the C library.

A tensor is used where it is if it is contiguous. So is a list of consecutive pieces of one tensor, and a rank's own
block of the call's other tensor. Anything else goes through a temporary tensor, as does an input that overlaps the
output in any other way.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch.distributed import ReduceOp

from .._arrays import OPS, Op
from .._errors import OfframpError, invalid
from .._gen.tables import BUFFERS, DATATYPES, Collective, Type
from .._library import Call, integer
from .._membership import Membership
from ._call import Step
from ._tensors import Buffer, dtype_of, pack, unpack, view_of

TYPE_OF_DTYPE: dict[torch.dtype, Type] = {
    torch.bool: "u8",
    **{getattr(torch, datatype.dtype): name for name, datatype in DATATYPES.items() if hasattr(torch, datatype.dtype)},
}
COMPLEX_TYPES: dict[torch.dtype, Type] = {torch.complex32: "f16", torch.complex64: "f32", torch.complex128: "f64"}
REDUCTIONS: dict[Any, Op] = {
    ReduceOp.SUM: "sum",
    ReduceOp.AVG: "average",
    ReduceOp.PRODUCT: "product",
    ReduceOp.MIN: "min",
    ReduceOp.MAX: "max",
    ReduceOp.BAND: "band",
    ReduceOp.BOR: "bor",
    ReduceOp.BXOR: "bxor",
}


def op_of(reduction: Any, dtype: torch.dtype) -> Op:
    op = REDUCTIONS.get(getattr(reduction, "op", reduction))
    if op is None:
        raise invalid(f"{getattr(reduction, 'op', reduction)} is not supported")
    if dtype in TYPE_OF_DTYPE and not (dtype == torch.bool and op == "average"):
        return "lor" if dtype == torch.bool and op == "sum" else op
    if dtype in COMPLEX_TYPES and op in ("sum", "average"):
        return op
    raise invalid(f"{op} is not defined for {dtype}")


def overlap(a: torch.Tensor, b: torch.Tensor) -> bool:
    return bool(a.data_ptr() < b.data_ptr() + b.nbytes and b.data_ptr() < a.data_ptr() + a.nbytes)


def in_place(
    membership: Membership,
    collective: Collective,
    buffer: torch.Tensor,
    into: torch.Tensor,
    counts: Sequence[int] | None,
) -> torch.Tensor | None:
    """Returns the tensor of all blocks, if the other tensor is this rank's block of it, as in FSDP's allgather."""
    if BUFFERS[collective].layout == "gather":
        whole, own = into, buffer
    elif BUFFERS[collective].layout == "scatter":
        whole, own = buffer, into
    else:
        return None
    rank, counts = membership.rank, counts or [own.numel()] * membership.size
    fits = (own.numel(), whole.numel()) == (counts[rank], sum(counts))
    return whole if fits and own.data_ptr() == whole.data_ptr() + sum(counts[:rank]) * own.itemsize else None


def start(
    membership: Membership,
    collective: Collective,
    source: Buffer | None,
    target: Buffer | None,
    *,
    reduction: Any = None,
    root: int | None = 0,
    counts: Sequence[int] | None = None,
    receive_counts: Sequence[int] | None = None,
    tag: int = 0,
    timeout_ms: int,
    on_copies: bool = False,
) -> Step:
    """The call reads `source` and writes `target`. They are the same object to work in place."""
    call = Call(collective, timeout_ms=timeout_ms)
    buffer: torch.Tensor | None = None
    into: torch.Tensor | None = None
    # Holds the result, if that cannot go straight to `target`.
    packed: torch.Tensor | None = None
    try:
        if collective != Collective.BARRIER:
            dtype = dtype_of(source, None if target is source else target)
            sent = TYPE_OF_DTYPE.get(dtype) or COMPLEX_TYPES.get(dtype, "u8")
            scale = 1 if dtype in TYPE_OF_DTYPE else 2 if dtype in COMPLEX_TYPES else dtype.itemsize
            call.type = DATATYPES[sent].number
            call.op = 0 if reduction is None else OPS.index(op_of(reduction, dtype)) + 1
            if counts is not None:
                call.counts = membership.counts("the list of blocks", counts, scale)
            if receive_counts is not None:
                call.receive_counts = membership.counts("the list of blocks", receive_counts, scale)
            if target is not None and (on_copies or (into := view_of(target)) is None):
                # A message may be shorter than the tensor, the rest of which stays as it is.
                into = packed = pack(target, read=target is source or collective == Collective.RECEIVE)
            if source is None or source is target:
                buffer, into = into, None
            elif on_copies or (buffer := view_of(source)) is None:
                buffer = pack(source, read=True)
            elif into is not None and overlap(buffer, into):
                whole = in_place(membership, collective, buffer, into, counts)
                buffer, into = (pack(source, read=True), into) if whole is None else (whole, None)
            assert buffer is not None
            call.buffer, call.count = buffer.data_ptr(), buffer.numel() * scale
            if into is not None:
                call.into, call.into_count = into.data_ptr() or 1, into.numel() * scale
        call.root = -1 if root is None else integer("the rank", root)
        call.tag = integer("tag", tag, 0, 2**32 - 1)
    except Exception as cause:
        raise membership.refuse(collective, cause) from None
    # The DPU uses these until the request ends. The caller may drop its tensors, or give them other storages.
    storages = [tensor.untyped_storage() for tensor in (buffer, into) if tensor is not None]
    addresses = [storage.data_ptr() for storage in storages]

    def finish() -> None:
        # PyTorch has no way to keep a storage from being resized for a while.
        if addresses != [storage.data_ptr() for storage in storages]:
            raise OfframpError("FAILED_PRECONDITION", "a tensor's storage was resized while its call was pending")
        if packed is not None and target is not None:
            unpack(packed, target)

    return Step(membership.start(call, storages), finish)
