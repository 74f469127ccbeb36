import { once } from "node:events";
import { closeSync, fstatSync, ftruncateSync, openSync, readSync, rmSync, writeSync } from "node:fs";
import { connect as dial } from "node:net";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { system } from "../../../../core/native/system.js";
import { range, uniqueName, useLab } from "../../../support/cluster.js";
import { GREETING, RawLane, RawStream, descriptorCount, encode, framed, inRange, inline, joinOf } from "./raw.js";
import { localChannel, sumOf, tlsChannel, u32, useBystander } from "./raw.js";

const lab = useLab({ nodes: 1 });
const host = () => lab().nodes[0].host;
const open = (opening?: Uint8Array) => RawLane.open(host().socket, opening);
const readOf = (segment: number, length: number) => ({ read: { range: { segment, length } } });
useBystander(lab);

function memfd(text: string): number {
  const fd = system().createMemfd(text.length);
  onTestFinished(() => system().close(fd));
  writeSync(fd, text, 0);
  return fd;
}

function opened(path: string, flags = "r"): number {
  const fd = openSync(path, flags);
  onTestFinished(() => closeSync(fd));
  return fd;
}

function fileIn(folder: string): number {
  const path = join(folder, uniqueName());
  const fd = opened(path, "wx+");
  rmSync(path);
  ftruncateSync(fd, 4096);
  return fd;
}

describe("framing", () => {
  test("the agent greets without waiting, and takes bytes however they are cut", async () => {
    const lane = await open(Buffer.alloc(0));
    await expect.poll(() => lane.greeting?.toString("hex")).toBe("4f46524c01000000");
    for (const byte of Buffer.concat([GREETING, framed(encode(5, { ping: {} }))])) lane.write(Buffer.of(byte));
    await expect.poll(() => lane.replies).toMatchObject([{ id: 5, code: "OK" }]);
  });

  test.each([
    ["another version", Buffer.concat([Buffer.from("OFRL"), u32(2)]), "FAILED_PRECONDITION", /version 2.*upgrade/],
    ["gRPC", Buffer.from("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"), "INVALID_ARGUMENT", /lane protocol/],
    ["a length of 4 GiB", Buffer.concat([GREETING, u32(2 ** 32 - 1)]), "RESOURCE_EXHAUSTED", /4294967295 bytes/],
  ])("a client that opens with %s is told why it is dropped", async (_, opening, code, reason) => {
    expect(await (await open(opening)).ended).toEqual({ code, message: expect.stringMatching(reason) });
  });

  test("a half-close ends the session, and its rank is lost", async () => {
    const { join } = joinOf(2);
    const socket = dial({ path: `${host().socket}.lane`, allowHalfOpen: true }).resume();
    onTestFinished(() => void socket.destroy());
    socket.write(Buffer.concat([GREETING, framed(encode(1, { join }))]));
    const other = await open();
    await other.ask({ join: { ...join, rank: 1 } });
    await once(socket.end(), "end");
    expect(await other.ask(sumOf(inline(1)))).toMatchObject({ code: "PEER_LOST", error: { ranks: [0] } });
  });
});

describe("Open", () => {
  test("trades a token from a gRPC session, once, for the segment's own pages, which cannot be shrunk", async () => {
    const [session, lane] = [new RawStream(localChannel(host().socket)), await open()];
    const { token } = (await session.ask({ allocate: { segment: 1, length: 5 } })).allocated;
    const fd = (await lane.ask({ open: { token } })).descriptor!;
    onTestFinished(() => system().close(fd));
    expect(fstatSync(fd).size).toBe(5);
    writeSync(fd, "hello", 0);
    expect(String((await session.ask(readOf(1, 5))).data)).toBe("hello");
    await session.ask({ write: { segment: 1, data: Buffer.from("j") } });
    const seen = Buffer.alloc(5);
    readSync(fd, seen, 0, 5, 0);
    expect(String(seen)).toBe("jello");
    expect(() => ftruncateSync(fd, 0)).toThrow(/EPERM/);
    expect(await lane.ask({ open: { token } })).toMatchObject({ code: "PERMISSION_DENIED", descriptor: undefined });
  });

  test("refuses a made-up token, a freed segment's and another user's", async () => {
    const lane = await open();
    const freed = (await lane.ask({ allocate: { segment: 1, length: 8 } })).allocated.token;
    await lane.ask({ free: { segment: 1 } });
    const stranger = await lab().authority.issue({ kind: "user", name: "a stranger" });
    const theirs = await new RawStream(tlsChannel(host().address, stranger)).ask({ allocate: { length: 8 } });
    for (const token of [Buffer.alloc(0), Buffer.alloc(16), freed, theirs.allocated.token]) {
      expect(await lane.ask({ open: { token } })).toMatchObject({ code: "PERMISSION_DENIED", descriptor: undefined });
    }
  });
});

describe("Share", () => {
  test("makes a segment that the very next request can use", async () => {
    const lane = await open();
    await lane.ask(joinOf(1));
    void lane.ask({ share: { segment: 1 } }, memfd("abc"));
    const { call } = sumOf(inRange(1, 0, 3));
    const { result } = await lane.ask({ call: { ...call, into: inline(0, 0, 0) } });
    expect(String(result.data)).toBe("abc");
  });

  test.each([
    ["shared memory that is not sealed", () => fileIn("/dev/shm")],
    ["a file", () => fileIn(lab().folder)],
    ["a folder", () => opened(lab().folder)],
    ["a device", () => opened("/dev/zero")],
    ["a read-only memfd", () => opened(`/proc/self/fd/${memfd("abc")}`)],
    ["no descriptor", () => undefined],
  ])("refuses %s, and keeps nothing open", async (_, descriptor) => {
    const lane = await open();
    await lane.ask({ ping: {} });
    const before = descriptorCount(host().pid);
    expect((await lane.ask({ share: { segment: 1 } }, descriptor())).code).toBe("INVALID_ARGUMENT");
    expect((await lane.ask(readOf(1, 1))).message).toMatch(/cannot share segment 1/);
    await expect.poll(() => descriptorCount(host().pid)).toBeLessThanOrEqual(before);
  });

  test("takes the descriptor of its own message, never one from before or after", async () => {
    const lane = await open();
    await lane.ask({ ping: {} });
    // With the agent stopped, the kernel hands it several messages in one read.
    process.kill(host().pid, "SIGSTOP");
    const replies = Promise.all([
      lane.ask({ ping: {} }, memfd("stray")),
      lane.ask({ share: { segment: 1 } }),
      lane.ask({ share: { segment: 2 } }, memfd("right")),
      lane.ask(readOf(2, 5)),
    ]);
    process.kill(host().pid, "SIGCONT");
    const [ping, bare, share, read] = await replies;
    expect([ping.code, bare.code, share.code, String(read.data)]).toEqual(["OK", "INVALID_ARGUMENT", "OK", "right"]);
  });
});

describe("descriptors", () => {
  test("stray ones are closed", async () => {
    const lane = await open();
    await lane.ask({ ping: {} });
    const [before, fd] = [descriptorCount(host().pid), memfd("stray")];
    const replies = await Promise.all(range(200).map(() => lane.ask({ ping: {} }, fd)));
    expect(new Set(replies.map(({ code }) => code))).toEqual(new Set(["OK"]));
    await expect.poll(() => descriptorCount(host().pid)).toBeLessThanOrEqual(before);
  });

  test("a message that brings one with every byte ends the session", async () => {
    const [lane, fd] = [await open(), memfd("stray")];
    for (const byte of framed(Buffer.alloc(100))) lane.write(Buffer.of(byte), fd);
    expect(await lane.ended).toEqual({ code: "INVALID_ARGUMENT", message: expect.stringMatching(/one descriptor/) });
  });

  test("none is left by sessions that hang up with segments held, responses unread and a message half sent", async () => {
    const [before, fd] = [descriptorCount(host().pid), memfd("shared")];
    for (let round = 0; round < 20; round++) {
      const lane = await open();
      const { token } = (await lane.ask({ allocate: { segment: 1, length: 2 ** 20 } })).allocated;
      await lane.ask({ share: { segment: 2 } }, fd);
      lane.setReading(false);
      // The Read fills the socket, so that Open's descriptor waits in the agent's queue.
      for (const request of [readOf(1, 2 ** 20), { open: { token } }, { allocate: { length: 8 } }])
        void lane.ask(request);
      lane.write(u32(100), fd);
      lane.close();
    }
    await expect.poll(() => descriptorCount(host().pid), { timeout: 10_000 }).toBeLessThanOrEqual(before);
  });
});
