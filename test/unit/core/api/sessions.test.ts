// Session behaviour that gRPC and the lane share, and then behaviour that is particular to gRPC.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { connect as connectHttp2 } from "node:http2";
import { connect as dial } from "node:net";
import { userInfo } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, onTestFinished, test } from "vitest";
import { NodeService, Side } from "../../../../common/api.js";
import { MAX_INLINE_BYTES, MAX_MESSAGE_BYTES } from "../../../../common/limits.js";
import { range, useLab } from "../../../support/cluster.js";
import { TRANSPORTS, RawLane, RawStream, encode, framed, inRange, inline, joinOf, sumOf } from "./raw.js";
import { localChannel, residentBytes, rpc, tlsChannel, useBystander } from "./raw.js";

const MiB = 2 ** 20;
const lab = useLab({ nodes: 1 });
const host = () => lab().nodes[0].host;
useBystander(lab);

async function recordOf(name: string) {
  const { groups } = await rpc(localChannel(host().socket), NodeService.listGroups);
  return groups.find((group) => group.name === name);
}

/** How much the host agent has grown, once it has stopped growing. */
async function growthSince(before: number): Promise<number> {
  for (let last = 0; ;) {
    await sleep(500);
    const now = residentBytes(host().pid);
    if (now <= last || now - before > 512 * MiB) return now - before;
    last = now;
  }
}

describe.each(TRANSPORTS)("%s", (_, open) => {
  test("knows the caller's user and pid", async () => {
    const request = joinOf(1);
    expect((await (await open(host().socket)).ask(request)).code).toBe("OK");
    expect(await recordOf(request.join.name)).toMatchObject({
      user: userInfo().username,
      ranks: [{ pid: process.pid }],
    });
  });

  test("carries an inline sum between a rank on the host and one on the DPU", async () => {
    const { join } = joinOf(2, { rendezvous: lab().rendezvous });
    const replies = [host(), lab().nodes[0].dpu!].map(async ({ socket }, rank) => {
      const session = await open(socket);
      await session.ask({ join: { ...join, rank } });
      return session.ask(sumOf(inline(1 + rank, 10, 200)));
    });
    for (const { result } of await Promise.all(replies)) {
      expect([result.executedOn, ...result.data]).toEqual([Side.DPU, 3, 20, 144]);
    }
  });

  test("answers in the order in which requests finish", async () => {
    const session = await open(host().socket);
    const joining = session.ask(joinOf(2));
    await session.ask({ ping: {} });
    expect(session.replies.map(({ id }) => id)).toEqual([2]);
    await session.ask({ cancel: { request: 1 } });
    expect((await joining).code).toBe("CANCELLED");
  });

  test("takes an id again once it is answered, and ends a session that repeats a pending one", async () => {
    const session = await open(host().socket);
    for (const body of [{ ping: {} }, { ping: {} }, joinOf(2), { ping: {} }]) session.send(encode(7, body));
    expect(await session.ended).toEqual({ code: "INVALID_ARGUMENT", message: expect.stringMatching(/request 7/) });
    expect(session.replies.filter(({ id }) => id === 7).map(({ code }) => code)).toEqual(["OK", "OK"]);
  });

  test("refuses a request from a newer client, and goes on", async () => {
    const session = await open(host().socket);
    // Id 99, and an empty message in field 100.
    session.send(Buffer.from("0863a20600", "hex"));
    await session.ask({ ping: {} });
    expect(session.replies).toMatchObject([{ id: 99, code: "INVALID_ARGUMENT" }, { code: "OK" }]);
  });

  test.each([
    ["cannot be decoded", Buffer.from("0801127f08", "hex"), /not an offramp.v1.SessionRequest/],
    ["has an id of 2^53", encode(2 ** 53, { ping: {} }), /2\^53/],
    ["has a length of 2^63", encode(1, { allocate: { segment: 1, length: 2 ** 63 } }), /2\^53/],
    ["has a count of 2^53 + 2", encode(1, { call: { counts: [1, 2 ** 53 + 2] } }), /2\^53/],
  ])("says why it ends a session whose request %s", async (_, message, reason) => {
    const session = await open(host().socket);
    session.send(message);
    expect(await session.ended).toEqual({ code: "INVALID_ARGUMENT", message: expect.stringMatching(reason) });
  });

  test("takes the largest inline payload, refuses a larger one, and ends a session over an oversize message", async () => {
    const session = await open(host().socket);
    await session.ask({ allocate: { segment: 1, length: 2 * MAX_INLINE_BYTES } });
    const write = (length: number) => session.ask({ write: { segment: 1, data: Buffer.alloc(length, 5) } });
    expect((await write(MAX_INLINE_BYTES)).code).toBe("OK");
    const { data } = await session.ask({ read: { range: { segment: 1, offset: MAX_INLINE_BYTES - 1, length: 2 } } });
    expect([...data]).toEqual([5, 0]);
    expect(await write(MAX_INLINE_BYTES + 1)).toMatchObject({ id: 4, code: "RESOURCE_EXHAUSTED" });
    const message = expect.stringContaining(String(MAX_MESSAGE_BYTES));
    expect(await write(MAX_MESSAGE_BYTES)).toMatchObject({ id: 0, code: "RESOURCE_EXHAUSTED", message });
  });

  test("refuses a range outside its segment, and another session's segment", async () => {
    const [session, other] = [await open(host().socket), await open(host().socket)];
    await session.ask(joinOf(1));
    await session.ask({ allocate: { segment: 1, length: 100 } });
    const most = Number.MAX_SAFE_INTEGER;
    const outside = [
      [0, 101],
      [100, 1],
      [101, 0],
      [2 ** 32, 1],
      [most, 1],
      [most, 8],
    ];
    for (const [sequence, [offset, length]] of outside.entries()) {
      const read = { read: { range: { segment: 1, offset, length } } };
      const write = { write: { segment: 1, offset, data: Buffer.alloc(length, 1) } };
      for (const request of [read, write, sumOf(inRange(1, offset, length), sequence)]) {
        expect(await session.ask(request)).toMatchObject({
          code: "INVALID_ARGUMENT",
          message: expect.stringMatching(/outside segment 1/),
        });
      }
    }
    const whole = { read: { range: { segment: 1, length: 100 } } };
    expect((await other.ask(whole)).code).toBe("NOT_FOUND");
    expect((await session.ask(sumOf(inRange(1, 0, 100), outside.length))).code).toBe("OK");
    expect((await session.ask(whole)).data).toEqual(Buffer.alloc(100));
  });

  test("does not grow for a client that asks for 4 GiB and reads none of it", async () => {
    const session = await open(host().socket);
    await session.ask({ allocate: { segment: 1, length: MiB } });
    session.setReading(false);
    const before = residentBytes(host().pid);
    for (const id of range(4096)) session.send(encode(100 + id, { read: { range: { segment: 1, length: MiB } } }));
    expect(await growthSince(before)).toBeLessThan(256 * MiB);
  });

  test("goes on, in order, once a client that fell behind reads again", async () => {
    const session = await open(host().socket);
    await session.ask({ allocate: { segment: 1, length: MiB } });
    session.setReading(false);
    const reads = range(100).map(() => session.ask({ read: { range: { segment: 1, length: MiB } } }));
    await growthSince(residentBytes(host().pid));
    session.setReading(true);
    await Promise.all(reads);
    expect(session.replies.slice(1).map(({ id, data }) => [id, data.length])).toEqual(
      range(100).map((n) => [n + 2, MiB]),
    );
  });
});

test("the lane does not grow for a client that sends millions of pings and reads nothing", async () => {
  const lane = await RawLane.open(host().socket);
  lane.setReading(false);
  const before = residentBytes(host().pid);
  const ping = framed(encode(1, { ping: {} }));
  lane.write(Buffer.alloc(4_000_000 * ping.length, ping));
  expect(await growthSince(before)).toBeLessThan(128 * MiB);
});

describe("gRPC alone", () => {
  test("answers what is pending after a half-close, and then ends the session", async () => {
    const [first, second] = range(2).map(() => new RawStream(localChannel(host().socket)));
    const { join } = joinOf(2);
    const joining = first.ask({ join });
    first.stream.end();
    await expect.poll(() => recordOf(join.name)).toMatchObject({ joining: true });
    await second.ask({ join: { ...join, rank: 1 } });
    expect((await joining).joined.members).toHaveLength(2);
    expect(await first.ended).toEqual({ code: "CLOSED" });
    expect(await second.ask(sumOf(inline(1)))).toMatchObject({ code: "PEER_LOST", error: { ranks: [0] } });
  });

  test("ends a session that half-closes with nothing pending", async () => {
    const session = new RawStream(localChannel(host().socket));
    session.stream.end();
    expect(await session.ended).toEqual({ code: "CLOSED" });
  });

  test("tells two processes apart, and loses a rank whose process exits while its connection stays open", async () => {
    // The child connects and hands its socket over, so that the agent takes this test's stream for the child's.
    const handOver = `const socket = net.connect(process.argv[1]).pause().on("connect", () => process.send("", socket));
      process.on("disconnect", () => process.exit());`;
    const child = spawn(process.execPath, ["-e", handOver, host().socket], { stdio: ["ignore", 2, 2, "ipc"] });
    onTestFinished(() => void child.kill("SIGKILL"));
    const [, socket] = await once(child, "message");
    const http2 = connectHttp2("http://localhost", { createConnection: () => socket }).on("error", () => {});
    onTestFinished(() => http2.destroy());
    const { join } = joinOf(2);
    const message = encode(1, { join });
    const headers = {
      ":method": "POST",
      ":path": "/offramp.v1.Collectives/Session",
      "content-type": "application/grpc",
    };
    const stream = http2.request(headers).on("error", () => {});
    stream.write(Buffer.concat([Buffer.of(0, 0, 0, 0, message.length), message]));

    const own = new RawStream(localChannel(host().socket));
    await Promise.all([own.ask({ join: { ...join, rank: 1 } }), once(stream, "data")]);
    const pids = Object.fromEntries((await recordOf(join.name)).ranks.map(({ rank, pid }) => [rank, pid]));
    expect(pids).toEqual({ 0: child.pid, 1: process.pid });
    child.kill("SIGKILL");
    expect(await own.ask(sumOf(inline(1)))).toMatchObject({ code: "PEER_LOST", error: { ranks: [0] } });
  });

  test("knows a remote caller by the name in its certificate", async () => {
    const channel = tlsChannel(
      host().address,
      await lab().authority.issue({ kind: "user", name: "ada l'ovelace, jr" }),
    );
    await new RawStream(channel).ask(joinOf(1));
    const { groups } = await rpc(channel, NodeService.listGroups);
    expect(groups).toMatchObject([{ user: "ada l'ovelace, jr", ranks: [{ pid: 0 }] }]);
  });

  test("refuses Open and Share, and leaves the token unspent", async () => {
    const session = new RawStream(localChannel(host().socket));
    const { token, lane } = (await session.ask({ allocate: { segment: 1, length: 8 } })).allocated;
    expect(lane).toBe(`${host().socket}.lane`);
    for (const request of [{ open: { token } }, { share: { segment: 2 } }]) {
      expect(await session.ask(request)).toMatchObject({
        code: "INVALID_ARGUMENT",
        message: expect.stringMatching(/only the lane/),
      });
    }
    expect((await (await RawLane.open(host().socket)).ask({ open: { token } })).descriptor).toBeGreaterThan(2);
  });

  test("offers a window and frames that are large enough for uploads", async () => {
    const http2 = connectHttp2("http://localhost", { createConnection: () => dial(host().socket) });
    onTestFinished(() => http2.destroy());
    const [settings] = await once(http2, "remoteSettings");
    expect(settings).toMatchObject({ initialWindowSize: 4 * MiB, maxFrameSize: MiB, maxConcurrentStreams: 1024 });
    await expect.poll(() => http2.state.remoteWindowSize).toBe(4 * MiB);
  });

  test("takes the socket's path as the authority only if it is percent-encoded, as the docs warn", async () => {
    const statusVia = (authority: string) =>
      rpc(localChannel(host().socket, { "grpc.default_authority": authority }), NodeService.getStatus);
    expect((await statusVia(encodeURIComponent(host().socket.slice(1)))).agent.name).toBe("host0");
    const http2 = connectHttp2("http://localhost", { createConnection: () => dial(host().socket) });
    onTestFinished(() => http2.destroy());
    // Later versions of Node end the whole session, and give PROTOCOL_ERROR by its number.
    http2.on("error", () => {});
    const [error] = await once(http2.request({ ":method": "POST", ":authority": host().socket }), "error");
    expect(error.message).toMatch(/PROTOCOL_ERROR|error code 1$/);
  });
});
