"""A small Offramp client, made only from proto/. docs/clients/grpc.md explains it."""

import itertools
import mmap
import os
import queue
import socket
import struct
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

import grpc

from offramp.v1 import collectives_pb2 as pb
from offramp.v1 import common_pb2 as common

PIECE_BYTES = 2**20
PIECES_IN_FLIGHT = 8
LANE_GREETING = b"OFRL" + struct.pack("<I", 1)
LANE_TIMEOUT_SECONDS = 10
# gRPC's own limit on a response is 4 MiB, and an inline result can have 16.
CHANNEL_OPTIONS = [("grpc.max_receive_message_length", 33 * 2**20)]


class OfframpError(Exception):
    def __init__(self, failure: common.Failure) -> None:
        self.code = common.ErrorCode.Name(failure.code).removeprefix("ERROR_CODE_")
        self.ranks = list(failure.ranks)
        super().__init__(f"{self.code}: {failure.message}")


def checked(response: pb.SessionResponse) -> pb.SessionResponse:
    if response.HasField("error"):
        raise OfframpError(response.error)
    return response


class Session:
    """One Collectives.Session stream, for one thread. It owns its groups and segments."""

    def __init__(self, channel: grpc.Channel) -> None:
        self._ids = itertools.count(1)
        self._requests: queue.SimpleQueue[pb.SessionRequest | None] = queue.SimpleQueue()
        self._arrived: dict[int, pb.SessionResponse] = {}
        self._responses = channel.stream_stream(
            "/offramp.v1.Collectives/Session",
            request_serializer=pb.SessionRequest.SerializeToString,
            response_deserializer=pb.SessionResponse.FromString,
        )(iter(self._requests.get, None))

    def close(self) -> None:
        self._requests.put(None)
        self._responses.cancel()
        # Drop the stream now. At exit, its finalizer could wait for ever on a lock that a stopped thread holds.
        del self._responses

    def start(self, **body: Any) -> int:
        """Sends a request, and returns its id."""
        request = pb.SessionRequest(id=next(self._ids), **body)
        self._requests.put(request)
        return request.id

    def wait(self, request: int) -> pb.SessionResponse:
        """Responses come in the order in which requests finish."""
        while request not in self._arrived:
            response = next(self._responses)
            self._arrived[response.id] = response
        return checked(self._arrived.pop(request))

    def ask(self, **body: Any) -> pb.SessionResponse:
        return self.wait(self.start(**body))

    def write(self, segment: int, data: memoryview) -> None:
        """Fills a segment from its start."""
        raw = data.cast("B")
        writes = (
            {"write": pb.Write(segment=segment, offset=at, data=bytes(raw[at : at + PIECE_BYTES]))}
            for at in range(0, len(raw), PIECE_BYTES)
        )
        for _ in self._pipeline(writes):
            pass

    def read(self, segment: int, into: memoryview) -> None:
        """Fills `into` from the start of a segment."""
        raw = into.cast("B")
        offsets = range(0, len(raw), PIECE_BYTES)
        pieces = (pb.Range(segment=segment, offset=at, length=min(PIECE_BYTES, len(raw) - at)) for at in offsets)
        for at, response in zip(offsets, self._pipeline({"read": pb.Read(range=piece)} for piece in pieces)):
            raw[at : at + PIECE_BYTES] = response.data

    def _pipeline(self, bodies: Iterable[dict[str, Any]]) -> Iterator[pb.SessionResponse]:
        """Back-pressure: enough requests in flight to keep the agent busy, and no more."""
        in_flight: deque[int] = deque()
        for body in bodies:
            if len(in_flight) == PIECES_IN_FLIGHT:
                yield self.wait(in_flight.popleft())
            in_flight.append(self.start(**body))
        yield from map(self.wait, in_flight)


def map_segment(allocated: pb.Allocated) -> mmap.mmap:
    """Trades a segment's token for its descriptor on the lane, and maps that."""
    request = pb.SessionRequest(id=1, open=pb.Open(token=allocated.token)).SerializeToString()
    descriptors: list[int] = []
    with socket.socket(socket.AF_UNIX) as lane:

        def receive(length: int) -> bytes:
            data = b""
            while len(data) < length:
                more, passed, _, _ = socket.recv_fds(lane, length - len(data), 1)
                if not more:
                    raise ConnectionError("the agent closed the lane")
                data += more
                descriptors.extend(passed)
            return data

        lane.settimeout(LANE_TIMEOUT_SECONDS)
        lane.connect(allocated.lane)
        lane.sendall(LANE_GREETING + struct.pack("<I", len(request)) + request)
        if receive(len(LANE_GREETING)) != LANE_GREETING:
            raise ConnectionError("the agent speaks another version of the lane")
        (length,) = struct.unpack("<I", receive(4))
        checked(pb.SessionResponse.FromString(receive(length)))
    try:
        return mmap.mmap(descriptors[0], 0)
    finally:
        os.close(descriptors[0])
