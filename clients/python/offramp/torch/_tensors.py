"""Checks and packs tensors for a call.

Tensors are passed by address and not as NumPy views. NumPy has no bf16, and a view would stop a storage from resizing.
"""

import itertools
from collections.abc import Sequence
from typing import TypeAlias

import torch

from .._errors import invalid
from ._call import Spans

# One tensor, or a block for each rank.
Buffer: TypeAlias = torch.Tensor | Sequence[torch.Tensor]


def blocks_of(buffer: Buffer | None) -> Sequence[torch.Tensor]:
    return [] if buffer is None else [buffer] if isinstance(buffer, torch.Tensor) else buffer


def unwrap(buffer: Buffer | None) -> Buffer | None:
    """Waits for any result of a functional collective, and unwraps it. A list is copied, as its caller may reuse it."""
    if buffer is None or type(buffer) is torch.Tensor:
        return buffer
    blocks = [block.trigger_wait() if hasattr(block, "trigger_wait") else block for block in blocks_of(buffer)]
    return blocks[0] if isinstance(buffer, torch.Tensor) else blocks


def span_of(tensor: torch.Tensor) -> tuple[int, int]:
    first, size = tensor.data_ptr(), tensor.nbytes
    if not tensor.is_contiguous():
        size = (1 + sum((n - 1) * step for n, step in zip(tensor.shape, tensor.stride()))) * tensor.itemsize
    return first, first + size


def spans_of(buffer: Buffer | None) -> Spans:
    try:
        return sorted([span_of(block) for block in blocks_of(buffer) if block.numel() > 0])
    except Exception:
        # A buffer with no address is refused when its call starts.
        return ()


def dtype_of(*buffers: Buffer | None) -> torch.dtype:
    tensors = [tensor for buffer in buffers for tensor in blocks_of(buffer)]
    for tensor in tensors:
        if not tensor.is_cpu or tensor.layout != torch.strided or tensor.is_quantized:
            raise invalid(f"the call takes dense CPU tensors, and this is {tensor.layout} on {tensor.device}")
        if tensor.dtype != tensors[0].dtype:
            raise invalid(f"the tensors hold both {tensors[0].dtype} and {tensor.dtype}")
        if tensor.numel() > 0 and not has_memory(tensor):
            raise invalid(f"the {type(tensor).__name__} has no memory of its own")
    return tensors[0].dtype


def has_memory(tensor: torch.Tensor) -> bool:
    """False for a wrapper subclass, and for a tensor whose storage was freed or shrunk."""
    first, end = span_of(tensor)
    return first != 0 and end <= (storage := tensor.untyped_storage()).data_ptr() + storage.nbytes()


def is_packed(tensor: torch.Tensor) -> bool:
    return bool(tensor.is_contiguous() and not tensor.is_conj() and not tensor.is_neg())


def view_of(buffer: Buffer) -> torch.Tensor | None:
    """Returns one tensor over the buffer's memory, or None if the elements are not contiguous and in order."""
    if isinstance(buffer, torch.Tensor):
        return buffer if is_packed(buffer) else None
    blocks = [block for block in buffer if block.numel() > 0]
    if not blocks or not all(is_packed(block) for block in blocks):
        return None
    for left, right in itertools.pairwise(blocks):
        if left.data_ptr() + left.nbytes != right.data_ptr() or left.untyped_storage() is not right.untyped_storage():
            return None
    return blocks[0].detach().as_strided([sum(block.numel() for block in blocks)], [1])


def pack(buffer: Buffer, read: bool) -> torch.Tensor:
    """Returns a flat tensor as large as the buffer. With `read`, it holds a copy of the buffer's elements."""
    blocks = blocks_of(buffer)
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
