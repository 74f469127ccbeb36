import datetime
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
import torch.distributed as dist

from .._errors import OfframpError, invalid
from .._gen.tables import Collective
from ._call import COLLECTIVES, Call, Channel, Step
from ._dynamo import untraced
from ._join import MAX_TIMEOUT_MS, Joined, join, milliseconds
from ._profiler import Event, is_profiling
from ._queue import Queue
from ._recorder import recorder
from ._sparse import SparseSum
from ._start import start
from ._tensors import Buffer, blocks_of, spans_of, unwrap
from ._trace import Trace
from ._work import Tensors, Work

# The names of the calls that have one form for a single tensor and for several.
NAMES = {Collective.ALLGATHER: "all_gather", Collective.REDUCE_SCATTER: "reduce_scatter"}


class Signature(NamedTuple):
    """A call as the profiler and the flight recorder show it. The names are Gloo's."""

    name: str
    inputs: Sequence[Buffer | None] = ()
    outputs: Sequence[Buffer | None] = ()


def in_place(name: str, tensors: Tensors) -> Signature:
    return Signature(name, tensors, tensors)


def sizes(blocks: Tensors) -> list[int]:
    return [block.numel() for block in blocks]


# A program that calls a group's methods directly may pass a bare tensor, list of blocks, root or op.


def tensor_of(tensors: Any) -> torch.Tensor:
    if isinstance(tensors, torch.Tensor):
        return tensors
    if len(tensors) != 1:
        raise invalid(f"the call takes one tensor of each rank, and was given {len(tensors)}")
    return tensors[0]


def list_of(lists: Any) -> Tensors:
    return list(lists if not lists or isinstance(lists[0], torch.Tensor) else lists[0])


def root_of(opts: Any) -> int:
    root: int = getattr(opts, "rootRank", opts or 0)
    return root


def reduction_of(opts: Any) -> Any:
    return dist.ReduceOp.SUM if opts is None else getattr(opts, "reduceOp", opts)


@untraced
class ProcessGroup(dist.ProcessGroup):
    """What init_process_group("offramp") and new_group make. `members` and `why_not_direct` are as in offramp.Group.

    It is not a c10d Backend, because PyTorch up to 2.13 cannot subclass that in Python.
    """

    def __init__(self, joined: Joined, global_ranks: Sequence[int]) -> None:
        super().__init__(joined.group.rank, joined.group.size)
        self.members = joined.group.members
        self.why_not_direct = joined.group.why_not_direct
        self.options = joined.options
        self._connection, self._membership, self._store = joined.connection, joined.group._membership, joined.store
        self._queue = Queue(self._membership, joined.timeout_ms)
        self._recorder = recorder()
        self._status = self._recorder.add_group(global_ranks)

    def allreduce(self, tensors: Tensors, opts: Any = None) -> Work:
        tensor = tensor_of(tensors)
        signature = in_place("sparse_all_reduce" if tensor.is_sparse else "all_reduce", [tensor])
        return self._work(signature, self._allreduce(tensor, opts), [tensor], opts)

    def allreduce_coalesced(self, tensors: Tensors, opts: Any = None) -> Work:
        calls = [call for tensor in tensors for call in self._allreduce(tensor, opts)]
        return self._work(in_place("all_reduce", tensors), calls, tensors, opts)

    def broadcast(self, tensors: Tensors, opts: Any = None) -> Work:
        tensor, root = tensor_of(tensors), root_of(opts)
        source, target = (tensor, None) if root == self._membership.rank else (None, tensor)
        call = self._call(Collective.BROADCAST, source, target, opts, root=root)
        return self._work(in_place("broadcast", [tensor]), [call], [tensor], opts)

    def reduce(self, tensors: Tensors, opts: Any = None, op: Any = dist.ReduceOp.SUM) -> Work:
        tensor, root = tensor_of(tensors), root_of(opts)
        target = tensor if root == self._membership.rank else None
        call = self._call(Collective.REDUCE, tensor, target, opts, root=root, reduction=getattr(opts, "reduceOp", op))
        return self._work(in_place("reduce", [tensor]), [call], [tensor], opts)

    def allgather(self, outputs: list[Tensors], inputs: Tensors, opts: Any = None) -> Work:
        own, blocks = tensor_of(inputs), list_of(outputs)
        call = self._call(Collective.ALLGATHER, own, blocks, opts, counts=sizes(blocks))
        return self._work(Signature("all_gather", [own], [blocks]), [call], blocks, opts)

    def allgather_coalesced(self, outputs: list[Tensors], inputs: Tensors, opts: Any = None) -> Work:
        """`outputs` has a list for each rank, and each of those a tensor for each of `inputs`."""
        calls = [
            self._call(Collective.ALLGATHER, own, blocks, opts, counts=sizes(blocks))
            for own, *blocks in zip(inputs, *outputs, strict=True)
        ]
        signature = Signature("all_gather", inputs, list(zip(*outputs)))
        return self._work(signature, calls, [block for blocks in outputs for block in blocks], opts)

    def all_gather_single(self, output: torch.Tensor, input: torch.Tensor, opts: Any = None) -> Work:
        return self._each(Collective.ALLGATHER, [input], [output], opts)

    def all_gather_single_coalesced(self, outputs: Tensors, inputs: Tensors, opts: Any = None) -> Work:
        return self._each(Collective.ALLGATHER, inputs, outputs, opts)

    def gather(self, outputs: list[Tensors], inputs: Tensors, opts: Any = None) -> Work:
        own, root = tensor_of(inputs), root_of(opts)
        blocks = list_of(outputs) if root == self._membership.rank else None
        call = self._call(Collective.GATHER, own, blocks, opts, root=root, counts=blocks and sizes(blocks))
        return self._work(Signature("gather", [own], [blocks]), [call], blocks or [], opts)

    def gather_single(self, output: torch.Tensor, input: torch.Tensor, opts: Any) -> Work:
        target = output if opts.rootRank == self._membership.rank else None
        call = self._call(Collective.GATHER, input, target, opts, root=opts.rootRank)
        return self._work(Signature("gather", [input], [target]), [call], [output], opts)

    def scatter(self, outputs: Tensors, inputs: list[Tensors], opts: Any = None) -> Work:
        own, root = tensor_of(outputs), root_of(opts)
        blocks = list_of(inputs) if root == self._membership.rank else None
        call = self._call(Collective.SCATTER, blocks, own, opts, root=root, counts=blocks and sizes(blocks))
        return self._work(Signature("scatter", [blocks], [own]), [call], [own], opts)

    def reduce_scatter(self, outputs: Tensors, inputs: list[Tensors], opts: Any = None) -> Work:
        own, blocks, op = tensor_of(outputs), list_of(inputs), reduction_of(opts)
        call = self._call(Collective.REDUCE_SCATTER, blocks, own, opts, reduction=op, counts=sizes(blocks))
        return self._work(Signature("reduce_scatter", [blocks], [own]), [call], [own], opts)

    def reduce_scatter_single(self, output: torch.Tensor, input: torch.Tensor, opts: Any = None) -> Work:
        return self._each(Collective.REDUCE_SCATTER, [input], [output], opts, reduction=reduction_of(opts))

    def reduce_scatter_single_coalesced(self, outputs: Tensors, inputs: Tensors, opts: Any = None) -> Work:
        return self._each(Collective.REDUCE_SCATTER, inputs, outputs, opts, reduction=reduction_of(opts))

    def alltoall(self, outputs: Tensors, inputs: Tensors, opts: Any = None) -> Work:
        sends, receives = sizes(inputs), sizes(outputs)
        call = self._call(Collective.ALLTOALL, inputs, outputs, opts, counts=sends, receive_counts=receives)
        return self._work(Signature("all_to_all", [inputs], [outputs]), [call], outputs, opts)

    def all_to_all_single(
        self, output: torch.Tensor, input: torch.Tensor, output_rows: list[int], input_rows: list[int], opts: Any = None
    ) -> Work:
        # Always with counts: one rank may leave out its sizes while another gives them.
        try:
            sends, receives = self._counts(input, input_rows), self._counts(output, output_rows)
            call = self._call(Collective.ALLTOALL, input, output, opts, counts=sends, receive_counts=receives)
        except OfframpError as cause:
            call = self._refusal(Collective.ALLTOALL, cause)
        return self._work(Signature("all_to_all", [input], [output]), [call], [output], opts)

    def barrier(self, opts: Any = None) -> Work:
        """As Gloo's does, it also finishes the collectives that came before it."""
        call = self._call(Collective.BARRIER, None, None, opts)
        call.is_barrier = True
        return self._work(Signature("barrier"), [call], [], opts)

    def monitored_barrier(self, timeout: datetime.timedelta | None = None, wait_all_ranks: bool = False) -> None:
        """A barrier that times out names every rank that is missing, whatever `wait_all_ranks` says."""
        opts = dist.distributed_c10d.BarrierOptions()
        # As on Gloo, the timeout starts when rank 0 arrives. Other ranks wait at least as long as in any other call.
        if timeout and (self._membership.rank == 0 or timeout.total_seconds() * 1000 > self._queue.timeout_ms):
            opts.timeout = timeout
        self.barrier(opts).wait()

    def send(self, tensors: Tensors, rank: int, tag: int) -> Work:
        return self._message("send", Collective.SEND, tensors, rank, tag)

    def recv(self, tensors: Tensors, rank: int, tag: int) -> Work:
        return self._message("recv", Collective.RECEIVE, tensors, rank, tag)

    def recv_anysource(self, tensors: Tensors, tag: int) -> Work:
        return self._message("recvAnySource", Collective.RECEIVE, tensors, None, tag)

    def split_group(self, ranks: list[int], timeout: datetime.timedelta | None = None, **kwargs: Any) -> Any:
        if self._membership.rank not in ranks:
            return None
        name = kwargs.get("group_name") or f"{self._status.name}:split:{ranks}"
        joined = self._join_subgroup(name, ranks, sorted(ranks).index(self._membership.rank), timeout)
        group = ProcessGroup(joined, self._global_ranks(ranks))
        group.setGroupName(name)
        group.setGroupDesc(kwargs.get("group_desc") or f"{self._status.description}:split")
        return group

    def set_timeout(self, timeout: datetime.timedelta) -> None:
        self._queue.timeout_ms = milliseconds(timeout) or MAX_TIMEOUT_MS

    def shutdown(self) -> None:
        self._connection.leave(self._queue)

    def abort(self) -> None:
        self._membership.abort("")

    # Their names in other versions of PyTorch.
    _allgather_base, allgather_into_tensor_coalesced = all_gather_single, all_gather_single_coalesced
    _reduce_scatter_base, reduce_scatter_tensor_coalesced = reduce_scatter_single, reduce_scatter_single_coalesced
    alltoall_base, gather_into_tensor = all_to_all_single, gather_single

    # torch asks a group's backends for these, and a group written in Python has none for the CPU.

    @property
    def _device_types(self) -> list[torch.device]:
        return [torch.device("cpu"), *super()._device_types]

    def _get_backend(self, device: torch.device) -> Any:
        return self if device.type == "cpu" else super()._get_backend(device)

    def _get_sequence_number_for_group(self) -> int:
        return self._status.calls

    def get_group_store(self) -> Any:
        return self._store

    def getBackendName(self) -> str:
        return "offramp"

    def getGroupName(self) -> str:
        return self._status.name

    def setGroupName(self, name: str) -> None:
        self._status.name = name

    def getGroupDesc(self) -> str:
        return self._status.description

    def setGroupDesc(self, description: str) -> None:
        self._status.description = description

    def _join_subgroup(self, name: str, ranks: list[int], rank: int, timeout: datetime.timedelta | None) -> Joined:
        store = dist.PrefixStore(f"{name}/{sorted(ranks)}/", self._store)
        timeout = timeout or datetime.timedelta(milliseconds=self._queue.timeout_ms)
        return join(store, name, rank, len(ranks), self.options, timeout)

    def _global_ranks(self, ranks: list[int]) -> list[int]:
        return [self._status.ranks[rank] for rank in sorted(ranks)]

    def _timeout_ms(self, opts: Any) -> int:
        return milliseconds(getattr(opts, "timeout", None)) or self._queue.timeout_ms

    def _call(
        self,
        kind: Collective,
        source: Buffer | None,
        target: Buffer | None,
        opts: Any,
        channel: Channel = COLLECTIVES,
        **kwargs: Any,
    ) -> Call:
        own, timeout_ms = self._membership, self._timeout_ms(opts) if channel == COLLECTIVES else MAX_TIMEOUT_MS
        source, target = unwrap(source), unwrap(target)

        def begin(on_copies: bool) -> Step:
            return start(own, kind, source, target, timeout_ms=timeout_ms, on_copies=on_copies, **kwargs)

        return Call(begin, channel, () if source is target else spans_of(source), spans_of(target))

    def _refusal(self, kind: Collective, cause: Exception) -> Call:
        """Returns a call that fails on every rank. It is queued like any other, to get the right sequence number."""
        own = self._membership

        def begin(_: bool) -> Step:
            raise own.refuse(kind, cause)

        return Call(begin)

    def _allreduce(self, tensor: torch.Tensor, opts: Any) -> list[Call]:
        if not (tensor.is_sparse and tensor.is_cpu):
            return [self._call(Collective.ALLREDUCE, tensor, tensor, opts, reduction=reduction_of(opts))]
        try:
            return SparseSum(self._membership, tensor, reduction_of(opts), self._timeout_ms(opts)).calls()
        except Exception as cause:
            return [self._refusal(Collective.ALLGATHER, cause)]

    def _each(self, kind: Collective, sources: Tensors, targets: Tensors, opts: Any, **kwargs: Any) -> Work:
        calls = [self._call(kind, source, target, opts, **kwargs) for source, target in zip(sources, targets)]
        return self._work(Signature(NAMES[kind], sources, targets), calls, targets, opts)

    def _message(self, name: str, kind: Collective, tensors: Tensors, rank: int | None, tag: int) -> Work:
        tensor = tensor_of(tensors)
        source, target = (tensor, None) if kind == Collective.SEND else (None, tensor)
        call = self._call(kind, source, target, None, Channel(kind, rank, tag), root=rank, tag=tag)
        return self._work(in_place(name, [tensor]), [call], [tensor], None)

    def _work(self, signature: Signature, calls: Sequence[Call], tensors: Tensors, opts: Any) -> Work:
        self._status.calls += 1
        name, blocking = f"offramp:{signature.name}", not getattr(opts, "asyncOp", True)
        entry = event = None
        # As on Gloo, messages have no entries: torchfrtrace would report the ranks that take no part as missing.
        if self._recorder.size and calls and calls[0].channel == COLLECTIVES:
            entry = self._recorder.add(self._status, name, signature.inputs, signature.outputs, self._timeout_ms(opts))
        if is_profiling() and calls:
            event = Event(name, [block for buffer in signature.inputs for block in blocks_of(buffer)])
        # The profiler counts an event's time as its thread's own only if that thread ends it.
        trace = Trace(calls, entry, None if blocking else event) if entry or event else None
        try:
            if calls:
                self._connection.submit(self._queue, calls, blocking)
        except OfframpError as error:
            if trace:
                trace.end(error)
            raise
        finally:
            if event and blocking:
                event.end()
        # The other ranks make every call in the list, so a refusal is raised only after all have been submitted.
        for call in calls:
            if call.refused and call.error:
                raise call.error
        return Work(self._connection, self._queue, calls, list(tensors))

    def _counts(self, tensor: torch.Tensor, rows: list[int]) -> list[int]:
        size = self._membership.size
        if rows:
            return [count * math.prod(tensor.shape[1:]) for count in rows]
        if tensor.dim() == 0 or len(tensor) % size:
            raise invalid(f"{size} ranks cannot share a tensor of shape {list(tensor.shape)} equally; pass split sizes")
        return [tensor.numel() // size] * size
