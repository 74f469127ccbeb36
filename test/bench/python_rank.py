"""One of python-client.js's two ranks. Prints its figures, per call, as JSON."""

import faulthandler
import json
import os
import sys
import time

import grpc
import numpy as np
from allreduce import SEGMENT, Rank, pattern
from client import CHANNEL_OPTIONS, Session, map_segment
from offramp.v1 import collectives_pb2 as pb
from offramp.v1 import common_pb2 as common
from offramp.v1 import node_pb2 as node

# Says where it was, should it crash or be ended for taking too long.
faulthandler.enable()
index, length, iterations = map(int, sys.argv[1:])
channel = grpc.insecure_channel(f"unix:{os.environ['OFFRAMP_SOCKET']}", CHANNEL_OPTIONS)
get_status = channel.unary_unary(
    "/offramp.v1.Node/GetStatus",
    response_deserializer=node.GetStatusResponse.FromString,
)
session = Session(channel)
rank = Rank(session, "bench", index, 2)
assert len({member.node for member in rank.members}) == 2
assert all(member.executed_on == common.SIDE_DPU for member in rank.members)

allocated = session.ask(allocate=pb.Allocate(segment=SEGMENT, length=length)).allocated
shared = np.frombuffer(map_segment(allocated), np.float32)
whole = pb.Operand(range=pb.Range(segment=SEGMENT, length=length))
shared[:] = pattern(length, index + 1)
rank.allreduce(whole)
assert np.array_equal(shared, pattern(length, 3))
# Zeros stay finite however often they are summed.
shared[:] = 0
for _ in range(iterations // 2 + 1):
    rank.allreduce(whole)


def host_cpu_seconds():
    """Of this process, gRPC's threads included, and of its host agent."""
    return get_status(b"").agent.load.agent_cpu_seconds + time.process_time()


def time_of(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


cpu = host_cpu_seconds()
seconds = sum(time_of(lambda: rank.allreduce(whole)) for _ in range(iterations))
cpu = host_cpu_seconds() - cpu
figures = {
    "seconds": seconds / iterations,
    "cpuSeconds": cpu / iterations,
    "writeSeconds": time_of(lambda: session.write(SEGMENT, shared.data)),
    "readSeconds": time_of(lambda: session.read(SEGMENT, shared.data)),
}
print(json.dumps(figures))
session.close()
channel.close()
