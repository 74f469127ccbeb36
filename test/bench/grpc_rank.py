"""One of grpc.js's two ranks. For each way that it is told on stdin, it prints its figures per call, as JSON."""

import faulthandler
import itertools
import json
import mmap
import os
import sys
import time

import grpc
import numpy as np
from client import CHANNEL_OPTIONS, PIECE_BYTES, Session
from offramp.v1 import collectives_pb2 as pb
from offramp.v1 import common_pb2 as common
from offramp.v1 import node_pb2 as node

# Says where it was, should it crash or be ended for taking too long.
faulthandler.enable()
rank, length, iterations = map(int, sys.argv[1:])
channel = grpc.insecure_channel(f"unix:{os.environ['OFFRAMP_SOCKET']}", CHANNEL_OPTIONS)
SUM = {"collective": common.COLLECTIVE_ALLREDUCE, "type": common.DATA_TYPE_F32}
MEMBER = {"rank": rank, "size": 2, "rendezvous": os.environ["OFFRAMP_RENDEZVOUS"]}
pattern = np.resize(np.arange(10_007, dtype=np.float32), length // 4)
given = pattern * np.float32(rank + 1)
sessions = []


def method(kind, path, response):
    return kind(f"/offramp.v1.{path}", lambda request: request.SerializeToString(), response.FromString)


def mapped(path):
    with open(path, "r+b") as file:
        shared = np.frombuffer(mmap.mmap(file.fileno(), 0), np.float32)
    shared[:] = given
    return shared


def in_session(name, **allocate):
    sessions.append(session := Session(channel))
    members = session.ask(join=pb.Join(group=1, name=name, **MEMBER)).joined.members
    assert [member.executed_on for member in members] == [common.SIDE_DPU] * 2
    allocated = session.ask(allocate=pb.Allocate(segment=1, length=length, **allocate)).allocated
    whole, sequence = pb.Operand(range=pb.Range(segment=1, length=length)), itertools.count()
    return session, allocated, lambda: session.ask(call=pb.Call(group=1, sequence=next(sequence), buffer=whole, **SUM))


def session_streamed():
    session, _, call = in_session("session-streamed")
    result = np.empty_like(given)
    return result, lambda: (session.write(1, given.data), call(), session.read(1, result.data))


def session_mapped():
    _, allocated, call = in_session("session-mapped", file=True)
    return mapped(allocated.path), call


def call_stream():
    stream = method(channel.stream_stream, "Collectives/CallStream", pb.CallStreamResponse)
    result, sequence, raw = np.empty_like(given), itertools.count(), given.data.cast("B")

    def requests():
        call = pb.CallRequest(group="call-stream", sequence=next(sequence), **MEMBER, **SUM)
        yield pb.CallStreamRequest(call=call, length=length)
        for at in range(0, length, PIECE_BYTES):
            yield pb.CallStreamRequest(data=bytes(raw[at : at + PIECE_BYTES]))

    def run():
        at, into = 0, result.data.cast("B")
        for data in (response.data for response in stream(requests())):
            into[at : (at := at + len(data))] = data

    return result, run


def call_mapped():
    allocate = method(channel.unary_unary, "Collectives/Allocate", pb.AllocateResponse)
    call = method(channel.unary_unary, "Collectives/Call", pb.CallResponse)
    path = allocate(pb.AllocateRequest(group="call-mapped", rank=rank, length=length)).path
    whole, sequence = pb.SharedRange(path=path, length=length), itertools.count()
    terms = {"group": "call-mapped", "buffer": whole, **MEMBER, **SUM}
    return mapped(path), lambda: call(pb.CallRequest(sequence=next(sequence), **terms))


def prepare(way):
    result, run = globals()[way]()
    run()
    assert np.array_equal(result, pattern * np.float32(3))
    # In place, zeros stay finite however often they are summed.
    result[:] = 0
    for _ in range(iterations):
        run()
    return run


get_status = method(channel.unary_unary, "Node/GetStatus", node.GetStatusResponse)
clocks = {
    "seconds": time.perf_counter,
    "agent": lambda: get_status(node.GetStatusRequest()).agent.load.agent_cpu_seconds,
    "client": time.process_time,
}
prepared = {}
for way in map(str.strip, sys.stdin):
    run = prepared[way] = prepared.get(way) or prepare(way)
    before = {name: read() for name, read in clocks.items()}
    for _ in range(iterations):
        run()
    print(json.dumps({name: (read() - before[name]) / iterations for name, read in clocks.items()}), flush=True)
for session in sessions:
    session.close()
channel.close()
