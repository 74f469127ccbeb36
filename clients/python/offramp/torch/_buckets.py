"""Moves DistributedDataParallel's buckets into shared memory, which saves two copies of every gradient in each step."""

import weakref
from types import FrameType

import torch

from .._client import Client
from .._errors import OfframpError

# Smaller ones travel inside the messages.
SMALL_BYTES = 32 << 10

_uses: weakref.WeakKeyDictionary[torch.UntypedStorage, int] = weakref.WeakKeyDictionary()


def is_reducer(frame: FrameType | None) -> bool:
    """Whether that frame's caller is DDP's reducer. It is C++, so the nearest frame is the one that began backward."""
    return bool(frame and frame.f_back and frame.f_back.f_code.co_name == "_engine_run_backward")


def share(client: Client, bucket: torch.Tensor) -> None:
    """Changes the memory under the storage, as `share_memory_` does, so that the reducer's views follow."""
    if not bucket.is_cpu or bucket.layout != torch.strided or bucket.nbytes <= SMALL_BYTES:
        return
    storage = bucket.untyped_storage()
    # The buckets of the first step are thrown away after it.
    uses = _uses[storage] = _uses.get(storage, 0) + 1
    swap = getattr(storage, "_swap_data_ptr_", None)
    # torch marks a storage as not resizable once NumPy knows its address.
    if uses != 2 or not swap or not storage.resizable() or storage.is_shared():
        return
    try:
        shared = torch.from_numpy(client.allocate(storage.nbytes(), "u1")).untyped_storage()
    except OfframpError:
        # It goes on being staged, or its call says what is wrong.
        return
    shared.copy_(storage)
    swap(shared)
