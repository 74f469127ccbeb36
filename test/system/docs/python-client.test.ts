// The client in docs/examples, on Debian's Python, with code generated from proto/ alone.
import { beforeAll, expect, test } from "vitest";
import { useLab } from "../../support/cluster.js";
import { samples, shell } from "../../support/samples.js";

const lab = useLab({ nodes: 2 });
const [{ code: example, output }, ...others] = samples("sh").filter(({ code }) => code.includes("python3"));

const python = (program: string) =>
  shell(lab(), 'python3 -c "$PROGRAM"', { PROGRAM: program, PYTHONPATH: "generated:docs/examples" });

const IN_A_SESSION = `
import fcntl, os, socket, struct, grpc
from client import *
session = Session(grpc.insecure_channel("unix:" + os.environ["OFFRAMP_SOCKET"], CHANNEL_OPTIONS))
`;

beforeAll(() => shell(lab(), example.slice(0, example.indexOf("export"))));

test("a rank on a host and one on a DPU sum inline, streamed and mapped", async () => {
  expect(others).toEqual([]);
  expect(await shell(lab(), example)).toBe(output);
});

test("the examples pass mypy's strict checks", async () => {
  const check = "MYPYPATH=generated mypy --config-file docs/examples/mypy.ini docs/examples";
  expect(await shell(lab(), `${check} || true`)).toMatch(/^Success/);
});

test("a deadline does not end the group, although gRPC's C core overstates the timeout", async () => {
  const printed = await python(`
import os, grpc
from offramp.v1 import collectives_pb2 as pb
agent = grpc.insecure_channel("unix:" + os.environ["OFFRAMP_SOCKET"])
call = agent.unary_unary("/offramp.v1.Collectives/Call", pb.CallRequest.SerializeToString, pb.CallResponse.FromString)
of = lambda rank, value: pb.CallRequest(group="late", rank=rank, size=2, collective="COLLECTIVE_ALLREDUCE", values=[value])
both = lambda value: [each.result().values[0] for each in [call.future(of(rank, value)) for rank in (0, 1)]]
print(both(1))
print(call.future(of(0, 2), timeout=10.02).details())
print(both(2))`);
  expect(printed).toMatch(/^\[2.0, 2.0]\n.*(waiting for rank 1|Deadline Exceeded).*\n\[4.0, 4.0]\n$/);
});

test("a session reaches the agent over TLS", async () => {
  const printed = await python(`
import os
from pathlib import Path

import grpc

from client import CHANNEL_OPTIONS, Session
from offramp.v1.collectives_pb2 import Ping

folder = Path(os.environ["OFFRAMP_LAB"]).parent
files = [(folder / name).read_bytes() for name in ("ca.pem", "user.key", "user.pem")]
credentials = grpc.ssl_channel_credentials(*files)
options = [*CHANNEL_OPTIONS, ("grpc.ssl_target_name_override", "offramp-agent")]
channel = grpc.secure_channel(os.environ["OFFRAMP_RENDEZVOUS"], credentials, options)
session = Session(channel)
print(session.ask(ping=Ping()).id)
session.close()`);
  expect(printed).toBe("1\n");
});

test("a last, short piece is streamed too, and errors carry their code", async () => {
  const printed = await python(`${IN_A_SESSION}
data, copy = os.urandom(9 * PIECE_BYTES + 5), bytearray(9 * PIECE_BYTES + 5)
allocated = session.ask(allocate=pb.Allocate(segment=1, length=len(data))).allocated
session.write(1, memoryview(data))
session.read(1, memoryview(copy))
print(copy == data, map_segment(allocated)[:] == data)
for wrong in (lambda: map_segment(allocated), lambda: session.write(1, memoryview(data + b"!"))):
    try:
        wrong()
    except OfframpError as error:
        print(error.code)
session.close()`);
  expect(printed).toBe("True True\nPERMISSION_DENIED\nINVALID_ARGUMENT\n");
});

test("Share takes a client's memfd only once it is sealed against shrinking", async () => {
  const printed = await python(`${IN_A_SESSION}
session.close()
lane = socket.socket(socket.AF_UNIX)
lane.connect(os.environ["OFFRAMP_SOCKET"] + ".lane")
lane.sendall(LANE_GREETING)
replies = lane.makefile("rb")
replies.read(8)
memfd = os.memfd_create("mine", os.MFD_ALLOW_SEALING)
os.ftruncate(memfd, 4096)
request = pb.SessionRequest(id=1, share=pb.Share(segment=1)).SerializeToString()
for seals in (0, fcntl.F_SEAL_GROW, fcntl.F_SEAL_SHRINK):
    fcntl.fcntl(memfd, fcntl.F_ADD_SEALS, seals)
    socket.send_fds(lane, [struct.pack("<I", len(request)) + request], [memfd])
    response = pb.SessionResponse.FromString(replies.read(*struct.unpack("<I", replies.read(4))))
    print(response.error.message or "shared")`);
  expect(printed).toMatch(/^(.*not a memfd sealed against shrinking.*\n){2}shared\n$/);
});
