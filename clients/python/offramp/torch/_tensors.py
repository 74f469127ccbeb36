"""What tensors are to a call. They go by address: bf16 has no NumPy view, and a view would pin their storage's size."""

import contextlib
from collections.abc import Sequence
from typing import Any, TypeAlias

import torch
from torch.distributed import ReduceOp

from .._arrays import OPS, TYPES, Op, Type
from .._errors import invalid
from .._library import Call, Collective, integer
from .._membership import Membership
from ._call import Spans, Step

NUMBERS: dict[torch.dtype, Type] = {
    torch.bool: "u8",
    torch.int8: "i8",
    torch.int16: "i16",
    torch.int32: "i32",
    torch.int64: "i64",
    torch.uint8: "u8",
    torch.uint16: "u16",
    torch.uint32: "u32",
    torch.uint64: "u64",
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.float32: "f32",
    torch.float64: "f64",
}
PAIRS: dict[torch.dtype, Type] = {torch.complex32: "f16", torch.complex64: "f32", torch.complex128: "f64"}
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

# One tensor, or a block for each rank.
Buffer: TypeAlias = torch.Tensor | Sequence[torch.Tensor]


def op_of(reduction: Any, dtype: torch.dtype) -> Op:
    op = REDUCTIONS.get(getattr(reduction, "op", reduction))
    if op is None:
        raise invalid(f"{getattr(reduction, 'op', reduction)} is not supported")
    if dtype in NUMBERS and not (dtype == torch.bool and op == "average"):
        return "lor" if dtype == torch.bool and op == "sum" else op
    if dtype in PAIRS and op in ("sum", "average"):
        return op
    raise invalid(f"{op} is not defined for {dtype}")


def blocks_of(buffer: Buffer | None) -> Sequence[torch.Tensor]:
    return [] if buffer is None else [buffer] if isinstance(buffer, torch.Tensor) else buffer


def arrived(buffer: Buffer | None) -> Buffer | None:
    """Waits for any result of a functional collective, and unwraps it. A list is copied, as its caller may reuse it."""
    if buffer is None or type(buffer) is torch.Tensor:
        return buffer
    blocks = [block.trigger_wait() if hasattr(block, "trigger_wait") else block for block in blocks_of(buffer)]
    return blocks[0] if isinstance(buffer, torch.Tensor) else blocks


def spans_of(buffer: Buffer | None) -> Spans:
    spans = []
    # What has no address is refused when its call starts.
    with contextlib.suppress(Exception):
        for block in blocks_of(buffer):
            if block.numel() > 0:
                size = block.nbytes
                if not block.is_contiguous():
                    size = (1 + sum((n - 1) * step for n, step in zip(block.shape, block.stride()))) * block.itemsize
                spans.append((block.data_ptr(), block.data_ptr() + size))
    return sorted(spans)


def dtype_of(*buffers: Buffer | None) -> torch.dtype:
    tensors = [tensor for buffer in buffers for tensor in blocks_of(buffer)]
    for tensor in tensors:
        if not tensor.is_cpu or tensor.layout != torch.strided or tensor.is_quantized:
            raise invalid(f"the call takes dense CPU tensors, and this is {tensor.layout} on {tensor.device}")
        if tensor.dtype != tensors[0].dtype:
            raise invalid(f"the tensors hold both {tensors[0].dtype} and {tensor.dtype}")
    return tensors[0].dtype


def pack(buffer: Buffer, read: bool, copy: bool) -> torch.Tensor:
    """The tensor itself, if its memory holds its elements in order; else a copy, or room for one."""
    blocks = blocks_of(buffer)
    for block in blocks:
        # A wrapper, or a tensor whose storage was freed.
        if block.numel() > 0 and block.data_ptr() == 0:
            raise invalid(f"the {type(block).__name__} has no memory of its own")
    if isinstance(buffer, torch.Tensor) and not (
        copy or not buffer.is_contiguous() or buffer.is_conj() or buffer.is_neg()
    ):
        return buffer
    packed = torch.empty(sum(block.numel() for block in blocks), dtype=blocks[0].dtype, device="cpu")
    if read:
        for block, part in zip(blocks, parts_of(packed, blocks)):
            part.copy_(block.detach())
    return packed


def parts_of(packed: torch.Tensor, blocks: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    parts = torch.split(packed.view(-1), [block.numel() for block in blocks])
    return [part.view(block.shape) for block, part in zip(blocks, parts)]


def unpack(packed: torch.Tensor, buffer: Buffer) -> None:
    blocks = blocks_of(buffer)
    with torch.inference_mode():
        for block, part in zip(blocks, parts_of(packed, blocks)):
            # Unlike detach(), this leaves autograd's version of the tensor alone, as a collective does.
            block.data.copy_(part)


def overlap(a: torch.Tensor, b: torch.Tensor) -> bool:
    return bool(a.data_ptr() < b.data_ptr() + b.nbytes and b.data_ptr() < a.data_ptr() + a.nbytes)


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
    try:
        if collective != Collective.BARRIER:
            dtype = dtype_of(source, target)
            sent = NUMBERS.get(dtype) or PAIRS.get(dtype, "u8")
            scale = 1 if dtype in NUMBERS else 2 if dtype in PAIRS else dtype.itemsize
            call.type = TYPES.index(sent) + 1
            call.op = 0 if reduction is None else OPS.index(op_of(reduction, dtype)) + 1
            buffer = None if source is None else pack(source, True, on_copies)
            # A message may be shorter than the tensor, the rest of which stays as it is.
            keep = collective == Collective.RECEIVE
            into = buffer if target is source else None if target is None else pack(target, keep, on_copies)
            if buffer is not None and into is not None and target is not source:
                # Such as a rank's block of the very tensor that it gathers into.
                buffer = buffer.detach().clone() if overlap(buffer, into) else buffer
                call.into, call.into_count = into.data_ptr() or 1, into.numel() * scale
            first = into if buffer is None else buffer
            assert first is not None
            call.buffer, call.count = first.data_ptr(), first.numel() * scale
            if counts is not None:
                call.counts = membership.counts("the list of blocks", counts, scale)
            if receive_counts is not None:
                call.receive_counts = membership.counts("the list of blocks", receive_counts, scale)
        call.root = -1 if root is None else integer("the rank", root)
        call.tag = integer("tag", tag, 0, 2**32 - 1)
    except Exception as cause:
        raise membership.refuse(collective, cause) from None
    # The storage, as the caller may give its tensor another.
    request = membership.start(call, [t.untyped_storage() for t in (buffer, into) if t is not None])
    if into is None or target is None or into is target:
        return Step(request, None)
    result, destination = into, target
    return Step(request, lambda: unpack(result, destination))
