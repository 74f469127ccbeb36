"""The sum of sparse tensors: every rank gathers every rank's entries, and adds them up itself."""

import math
import zlib
from typing import Any

import torch
from torch.distributed import ReduceOp

from .._errors import OfframpError, invalid
from .._gen.tables import Collective
from .._membership import Membership
from ._call import Call, Step
from ._start import start

INDEX_BYTES = 8


def as_bytes(tensor: torch.Tensor) -> torch.Tensor:
    return torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu").copy_(tensor).view(-1).view(torch.uint8)


class SparseSum:
    """Runs two allgathers. The first gathers each rank's number of entries, and the second gathers the entries."""

    def __init__(self, membership: Membership, tensor: torch.Tensor, reduction: Any, timeout_ms: int) -> None:
        if getattr(reduction, "op", reduction) != ReduceOp.SUM:
            raise invalid("sparse tensors reduce only with SUM")
        self._membership, self._tensor, self._timeout_ms = membership, tensor, timeout_ms
        entries = tensor.detach().coalesce()
        self._entries = torch.cat([as_bytes(entries.indices()), as_bytes(entries.values())])
        self._row = tensor.shape[tensor.sparse_dim() :]
        self._description = f"shape {list(tensor.shape)}, {tensor.sparse_dim()} sparse dimensions and {tensor.dtype}"
        self._header = torch.tensor([entries._nnz(), zlib.crc32(self._description.encode())], device="cpu")
        self._headers = self._header.new_empty(membership.size, 2)
        self._counts: list[int] | None = None

    def calls(self) -> list[Call]:
        first, second = Call(self._gather_counts), Call(self._gather_entries)
        second.needs = first
        return [first, second]

    def _gather_counts(self, _: bool) -> Step:
        step = start(self._membership, Collective.ALLGATHER, self._header, self._headers, timeout_ms=self._timeout_ms)
        return Step(step.request, self._read_counts)

    def _read_counts(self) -> None:
        counts, checksums = self._headers.t().tolist()
        if differing := [rank for rank, checksum in enumerate(checksums) if checksum != checksums[0]]:
            message = (
                f"the sparse tensors of ranks {differing} differ from rank 0's; "
                f"rank {self._membership.rank}'s has {self._description}"
            )
            raise OfframpError("MISMATCH", message, differing)
        self._counts = counts

    def _gather_entries(self, _: bool) -> Step | None:
        # The first call failed, and did so on every rank.
        if (counts := self._counts) is None:
            return None
        width = self._tensor.sparse_dim() * INDEX_BYTES + math.prod(self._row) * self._tensor.itemsize
        sizes = [count * width for count in counts]
        gathered = self._entries.new_empty(sum(sizes))
        step = start(
            self._membership, Collective.ALLGATHER, self._entries, gathered, counts=sizes, timeout_ms=self._timeout_ms
        )
        return Step(step.request, lambda: self._add(gathered.split(sizes), counts))

    def _add(self, blocks: tuple[torch.Tensor, ...], counts: list[int]) -> None:
        tensor, dimensions = self._tensor, self._tensor.sparse_dim()
        with torch.inference_mode(tensor.is_inference()), torch.no_grad():
            indices, values = [], []
            for block, count in zip(blocks, counts):
                cut = count * dimensions * INDEX_BYTES
                # A block may start at any byte, and a view must be aligned.
                indices.append(block[:cut].clone().view(torch.int64).view(dimensions, count))
                values.append(block[cut:].clone().view(tensor.dtype).view(count, *self._row))
            total = torch.sparse_coo_tensor(
                torch.cat(indices, 1), torch.cat(values), tensor.shape, device="cpu", check_invariants=False
            )
            tensor.copy_(total.coalesce())
