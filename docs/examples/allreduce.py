"""One rank of an f32 sum, three ways: inline, streamed, and in shared memory."""

import argparse
import itertools
import os
from contextlib import closing

import grpc
import numpy as np
from numpy.typing import NDArray

from client import CHANNEL_OPTIONS, Session, map_segment
from offramp.v1 import collectives_pb2 as pb
from offramp.v1 import common_pb2 as common

Floats = NDArray[np.float32]
# The client picks these numbers, and they mean nothing outside its session.
GROUP, SEGMENT = 1, 1


class Rank:
    def __init__(self, session: Session, name: str, rank: int, size: int) -> None:
        rendezvous = os.environ.get("OFFRAMP_RENDEZVOUS", "")
        join = pb.Join(group=GROUP, name=name, rank=rank, size=size, rendezvous=rendezvous, timeout_ms=60_000)
        self.members = session.ask(join=join).joined.members
        self.session = session
        self._sequence = itertools.count()

    def allreduce(self, buffer: pb.Operand) -> pb.CallResult:
        call = pb.Call(
            group=GROUP,
            sequence=next(self._sequence),
            collective=common.COLLECTIVE_ALLREDUCE,
            type=common.DATA_TYPE_F32,
            op=common.REDUCE_OP_SUM,
            buffer=buffer,
        )
        return self.session.ask(call=call).result


def inline(rank: Rank, values: Floats) -> pb.CallResult:
    """The payload travels in the call, and comes back in its result."""
    result = rank.allreduce(pb.Operand(data=values.tobytes()))
    values[:] = np.frombuffer(result.data, np.float32)
    return result


def streamed(rank: Rank, values: Floats) -> pb.CallResult:
    """The payload goes to a segment and back, in pieces. This works from another machine too."""
    rank.session.ask(allocate=pb.Allocate(segment=SEGMENT, length=values.nbytes))
    rank.session.write(SEGMENT, values.data)
    result = rank.allreduce(pb.Operand(range=pb.Range(segment=SEGMENT, length=values.nbytes)))
    rank.session.read(SEGMENT, values.data)
    rank.session.ask(free=pb.Free(segment=SEGMENT))
    return result


def mapped(rank: Rank, values: Floats) -> pb.CallResult:
    """No payload crosses a socket. A real program would keep its data in `shared`, and copy nothing."""
    allocated = rank.session.ask(allocate=pb.Allocate(segment=SEGMENT, length=values.nbytes)).allocated
    shared = np.frombuffer(map_segment(allocated), np.float32)
    shared[:] = values
    result = rank.allreduce(pb.Operand(range=pb.Range(segment=SEGMENT, length=shared.nbytes)))
    values[:] = shared
    rank.session.ask(free=pb.Free(segment=SEGMENT))
    return result


def pattern(length: int, scale: int) -> Floats:
    """Whole numbers, so that sums are exact; with a prime period, so that a misplaced piece shows."""
    return np.resize(np.arange(10_007, dtype=np.float32) * np.float32(scale), length // 4)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rank", type=int, default=0)
    parser.add_argument("--size", type=int, default=1)
    args = parser.parse_args()
    path = os.environ.get("OFFRAMP_SOCKET", "/run/offramp/agent.sock")

    with grpc.insecure_channel(f"unix:{path}", CHANNEL_OPTIONS) as channel, closing(Session(channel)) as session:
        rank = Rank(session, "example", args.rank, args.size)
        for way, length in [(inline, 4096), (streamed, 256 * 2**20), (mapped, 64 * 2**20)]:
            values = pattern(length, args.rank + 1)
            result = way(rank, values)
            if not np.array_equal(values, pattern(length, sum(range(1, args.size + 1)))):
                raise SystemExit(f"{way.__name__}: the sum is wrong")
            print(f"{way.__name__}: {length} bytes summed on {common.Side.Name(result.executed_on)}")


if __name__ == "__main__":
    main()
