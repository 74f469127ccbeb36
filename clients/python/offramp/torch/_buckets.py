"""Moves DistributedDataParallel's buckets into shared memory, which saves two copies of every gradient in each step."""

import functools
import weakref
from types import FrameType

import torch
from torch.nn.parallel import DistributedDataParallel

from .._client import Client
from .._errors import OfframpError

# Smaller ones travel inside the messages.
SMALL_BYTES = 32 << 10

_uses: weakref.WeakKeyDictionary[torch.UntypedStorage, int] = weakref.WeakKeyDictionary()
_models: weakref.WeakSet[torch.nn.Module] = weakref.WeakSet()


def _note(parent: torch.nn.Module, name: str, child: object) -> None:
    if isinstance(parent, DistributedDataParallel):
        _models.add(parent)


@functools.cache
def watch_models() -> None:
    """A group is not told which models use it."""
    torch.nn.modules.module.register_module_module_registration_hook(_note)


def is_reducer(frame: FrameType | None) -> bool:
    """Whether DDP's reducer called the backend. It is C++, so the nearest frame is the one that began backward."""
    while frame and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
    return bool(frame and frame.f_code.co_name == "_engine_run_backward")


def share(client: Client, group: object, bucket: torch.Tensor) -> None:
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
    # Gradients that are views of a bucket must stay where they are: the program may know their address, or fork.
    models = [model for model in _models if getattr(model, "process_group", None) is group]
    if not models or any(getattr(model, "gradient_as_bucket_view", False) for model in models):
        return
    try:
        shared = torch.from_numpy(client.allocate(storage.nbytes(), "u1")).untyped_storage()
    except OfframpError:
        # It goes on being staged, or its call says what is wrong.
        return
    shared.copy_(storage)
    swap(shared)
