import datetime
import inspect
import math
import weakref
from collections.abc import Sequence
from typing import Any

import torch
import torch.distributed as dist

from .._errors import OfframpError, invalid
from .._group import Group
from .._library import Collective
from ._buckets import is_reducer, share
from ._connection import Connection
from ._tensors import Buffer, start
from ._work import Step, Tensors, Work


def milliseconds(timeout: datetime.timedelta | None) -> int | None:
    """torch writes "unset" as a negative time."""
    seconds = timeout.total_seconds() if timeout else 0
    return min(math.ceil(seconds * 1000), 2**31 - 1) if seconds > 0 else None


def sizes(blocks: Tensors) -> list[int]:
    return [block.numel() for block in blocks]


class ProcessGroup(dist.ProcessGroup):
    """What init_process_group("offramp") and new_group make. `members` says where each rank is."""

    def __init__(self, connection: Connection, group: Group, options: object) -> None:
        super().__init__(group.rank, group.size)
        self.members = group.members
        self.options = options
        self._connection, self._own = connection, group._own
        self._collectives: weakref.WeakSet[Work] = weakref.WeakSet()
        self._name = self._description = ""

    def allreduce(self, tensors: Tensors, opts: Any = None) -> Work:
        # Called directly, a group also takes a bare tensor, and a bare op.
        tensors = [tensors] if isinstance(tensors, torch.Tensor) else tensors
        op = dist.ReduceOp.SUM if opts is None else getattr(opts, "reduceOp", opts)
        if len(tensors) == 1 and is_reducer(inspect.currentframe()):
            share(self._connection.client, tensors[0])
        return self._each(Collective.ALLREDUCE, tensors, tensors, opts, reduction=op)

    allreduce_coalesced = allreduce

    def broadcast(self, tensors: Tensors, opts: Any) -> Work:
        (tensor,), root = tensors, opts.rootRank
        source, target = (tensor, None) if root == self._own.rank else (None, tensor)
        return self._work([self._start(Collective.BROADCAST, source, target, opts, root=root)], tensors, opts)

    def reduce(self, tensors: Tensors, opts: Any) -> Work:
        (tensor,), root = tensors, opts.rootRank
        target = tensor if root == self._own.rank else None
        step = self._start(Collective.REDUCE, tensor, target, opts, root=root, reduction=opts.reduceOp)
        return self._work([step], tensors, opts)

    def allgather(self, outputs: list[Tensors], inputs: Tensors, opts: Any = None) -> Work:
        (blocks,), (own,) = outputs, inputs
        return self._work([self._start(Collective.ALLGATHER, own, blocks, opts, counts=sizes(blocks))], blocks, opts)

    def all_gather_single(self, output: torch.Tensor, input: torch.Tensor, opts: Any = None) -> Work:
        return self.all_gather_single_coalesced([output], [input], opts)

    def all_gather_single_coalesced(self, outputs: Tensors, inputs: Tensors, opts: Any = None) -> Work:
        return self._each(Collective.ALLGATHER, inputs, outputs, opts)

    def gather(self, outputs: list[Tensors], inputs: Tensors, opts: Any) -> Work:
        blocks = outputs[0] if opts.rootRank == self._own.rank else None
        step = self._start(
            Collective.GATHER, inputs[0], blocks, opts, root=opts.rootRank, counts=blocks and sizes(blocks)
        )
        return self._work([step], blocks or [], opts)

    def gather_single(self, output: torch.Tensor, input: torch.Tensor, opts: Any) -> Work:
        target = output if opts.rootRank == self._own.rank else None
        return self._work([self._start(Collective.GATHER, input, target, opts, root=opts.rootRank)], [output], opts)

    def scatter(self, outputs: Tensors, inputs: list[Tensors], opts: Any) -> Work:
        blocks = inputs[0] if opts.rootRank == self._own.rank else None
        step = self._start(
            Collective.SCATTER, blocks, outputs[0], opts, root=opts.rootRank, counts=blocks and sizes(blocks)
        )
        return self._work([step], outputs, opts)

    def reduce_scatter(self, outputs: Tensors, inputs: list[Tensors], opts: Any) -> Work:
        (own,), (blocks,) = outputs, inputs
        step = self._start(Collective.REDUCE_SCATTER, blocks, own, opts, reduction=opts.reduceOp, counts=sizes(blocks))
        return self._work([step], outputs, opts)

    def reduce_scatter_single(self, output: torch.Tensor, input: torch.Tensor, opts: Any) -> Work:
        return self.reduce_scatter_single_coalesced([output], [input], opts)

    def reduce_scatter_single_coalesced(self, outputs: Tensors, inputs: Tensors, opts: Any) -> Work:
        return self._each(Collective.REDUCE_SCATTER, inputs, outputs, opts, reduction=opts.reduceOp)

    def alltoall(self, outputs: Tensors, inputs: Tensors, opts: Any = None) -> Work:
        step = self._start(
            Collective.ALLTOALL, inputs, outputs, opts, counts=sizes(inputs), receive_counts=sizes(outputs)
        )
        return self._work([step], outputs, opts)

    def all_to_all_single(
        self, output: torch.Tensor, input: torch.Tensor, output_rows: list[int], input_rows: list[int], opts: Any = None
    ) -> Work:
        # Always with counts: one rank may leave out its sizes while another gives them.
        try:
            sends, receives = self._counts(input, input_rows), self._counts(output, output_rows)
        except OfframpError as cause:
            raise self._own.refuse(Collective.ALLTOALL, cause) from None
        step = self._start(Collective.ALLTOALL, input, output, opts, counts=sends, receive_counts=receives)
        return self._work([step], [output], opts)

    def barrier(self, opts: Any = None) -> Work:
        """As Gloo's does, it also finishes the collectives that came before it."""
        earlier = [work for work in self._collectives if not work.is_completed()]
        work = Work([self._start(Collective.BARRIER, None, None, opts)], [], earlier)
        self._connection.watch(work)
        return work

    def send(self, tensors: Tensors, rank: int, tag: int) -> Work:
        return self._message(Collective.SEND, tensors, rank, tag)

    def recv(self, tensors: Tensors, rank: int, tag: int) -> Work:
        return self._message(Collective.RECEIVE, tensors, rank, tag)

    def recv_anysource(self, tensors: Tensors, tag: int) -> Work:
        return self._message(Collective.RECEIVE, tensors, None, tag)

    def shutdown(self) -> None:
        self._own.leave()

    def abort(self) -> None:
        self._own.abort("")

    # Their names in PyTorch 2.10.
    _allgather_base, allgather_into_tensor_coalesced = all_gather_single, all_gather_single_coalesced
    _reduce_scatter_base, reduce_scatter_tensor_coalesced = reduce_scatter_single, reduce_scatter_single_coalesced
    alltoall_base = all_to_all_single

    # torch asks a group's backends for these, and a group written in Python has none.

    def _get_backend(self, device: torch.device) -> Any:
        return self if device.type == "cpu" else super()._get_backend(device)

    def getBackendName(self) -> str:
        return "offramp"

    def getGroupName(self) -> str:
        return self._name

    def setGroupName(self, name: str) -> None:
        self._name = name

    def getGroupDesc(self) -> str:
        return self._description

    def setGroupDesc(self, description: str) -> None:
        self._description = description

    def _start(self, kind: Collective, source: Buffer | None, target: Buffer | None, opts: Any, **terms: Any) -> Step:
        return start(self._own, kind, source, target, timeout_ms=milliseconds(getattr(opts, "timeout", None)), **terms)

    def _each(self, kind: Collective, sources: Tensors, targets: Tensors, opts: Any, **terms: Any) -> Work:
        """A call for each pair. The other ranks make them all, so one that is refused does not stop the rest."""
        steps, refusals = [], []
        for source, target in zip(sources, targets):
            try:
                steps.append(self._start(kind, source, target, opts, **terms))
            except OfframpError as refusal:
                refusals.append(refusal)
        work = self._work(steps, targets, opts)
        if refusals:
            raise refusals[0]
        return work

    def _work(self, steps: Sequence[Step], tensors: Tensors, opts: Any) -> Work:
        work = Work(steps, tensors)
        if getattr(opts, "asyncOp", True):
            self._collectives.add(work)
            self._connection.watch(work)
        else:
            work.finish()
        return work

    def _message(self, kind: Collective, tensors: Tensors, rank: int | None, tag: int) -> Work:
        buffers = (tensors[0], None) if kind == Collective.SEND else (None, tensors[0])
        work = Work([start(self._own, kind, *buffers, root=rank, tag=tag)], tensors)
        self._connection.watch(work)
        return work

    def _counts(self, tensor: torch.Tensor, rows: list[int]) -> list[int]:
        size = self._own.size
        if rows:
            return [count * math.prod(tensor.shape[1:]) for count in rows]
        if tensor.dim() == 0 or len(tensor) % size:
            raise invalid(f"{size} ranks cannot share a tensor of shape {list(tensor.shape)} equally; pass split sizes")
        return [tensor.numel() // size] * size
