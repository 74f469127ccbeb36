"""One rank of an f32 sum, three ways: inline, streamed, and in shared memory."""

import argparse
import mmap
import os
from collections.abc import Iterator

import grpc
import numpy as np
from numpy.typing import NDArray

from offramp.v1 import collectives_pb2 as pb
from offramp.v1 import common_pb2 as common

Floats = NDArray[np.float32]
SERVICE = "/offramp.v1.Collectives"
PIECE_BYTES = 2**20


def inline(agent: grpc.Channel, call: pb.CallRequest, values: Floats) -> Floats:
    """The input travels in the request, and the result in the response."""
    call.data = values.tobytes()
    response = pb.CallResponse.FromString(agent.unary_unary(f"{SERVICE}/Call")(call.SerializeToString()))
    return np.frombuffer(response.data, np.float32)


def streamed(agent: grpc.Channel, call: pb.CallRequest, values: Floats) -> Floats:
    """The input and the result travel in pieces. This works from another machine too."""

    def requests() -> Iterator[bytes]:
        yield pb.CallStreamRequest(call=call, length=values.nbytes).SerializeToString()
        raw = values.data.cast("B")
        for at in range(0, len(raw), PIECE_BYTES):
            yield pb.CallStreamRequest(data=bytes(raw[at : at + PIECE_BYTES])).SerializeToString()

    responses = agent.stream_stream(f"{SERVICE}/CallStream")(requests())
    return np.frombuffer(b"".join(pb.CallStreamResponse.FromString(each).data for each in responses), np.float32)


def mapped(agent: grpc.Channel, call: pb.CallRequest, values: Floats) -> Floats:
    """No data crosses a socket. A real program would keep its data in `shared`, and copy nothing."""
    allocate = pb.AllocateRequest(group=call.group, rank=call.rank, length=values.nbytes)
    path = pb.AllocateResponse.FromString(agent.unary_unary(f"{SERVICE}/Allocate")(allocate.SerializeToString())).path
    with open(path, "r+b") as file:
        shared = np.frombuffer(mmap.mmap(file.fileno(), 0), np.float32)
    shared[:] = values
    call.buffer.CopyFrom(pb.SharedRange(path=path, length=values.nbytes))
    agent.unary_unary(f"{SERVICE}/Call")(call.SerializeToString())
    return shared


def pattern(length: int, scale: int) -> Floats:
    """Whole numbers make the sums exact, and a prime period exposes a misplaced piece."""
    return np.resize(np.arange(10_007, dtype=np.float32) * np.float32(scale), length // 4)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rank", type=int, default=0)
    parser.add_argument("--size", type=int, default=1)
    args = parser.parse_args()

    with grpc.insecure_channel("unix:" + os.environ.get("OFFRAMP_SOCKET", "/run/offramp/agent.sock")) as agent:
        for sequence, (way, length) in enumerate([(inline, 4096), (streamed, 64 * 2**20), (mapped, 64 * 2**20)]):
            call = pb.CallRequest(
                group="example",
                rank=args.rank,
                size=args.size,
                rendezvous=os.environ.get("OFFRAMP_RENDEZVOUS", ""),
                sequence=sequence,
                collective=common.COLLECTIVE_ALLREDUCE,
                type=common.DATA_TYPE_F32,
            )
            result = way(agent, call, pattern(length, args.rank + 1))
            if not np.array_equal(result, pattern(length, sum(range(1, args.size + 1)))):
                raise SystemExit(f"{way.__name__}: the sum is wrong")
            print(f"{way.__name__}: {length} bytes summed")
        agent.unary_unary(f"{SERVICE}/Leave")(pb.LeaveRequest(group="example", rank=args.rank).SerializeToString())


if __name__ == "__main__":
    main()
