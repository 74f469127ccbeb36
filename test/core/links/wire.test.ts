// A link against a plain socket, which cuts records up, stops reading and breaks the rules.
import { setImmediate as turn } from "node:timers/promises";
import { afterEach, expect, onTestFinished, test, vi } from "vitest";
import { MAX_TRANSFER_BYTES } from "../../../core/links/link.js";
import { TcpLink } from "../../../core/links/tcp-link.js";
import { Kind } from "../../../core/links/wire.js";
import { Region, viewOf } from "../../../core/memory/region.js";
import { system } from "../../../core/native/system.js";
import { Frame } from "../../../proto/internal.js";
import { range } from "../../support/cluster.js";
import { connection, frameRecord, listen, marker, record } from "./support.js";

const PATIENCE = { timeout: 30_000, interval: 2 };
const named = (name: string) => frameRecord(Frame.encode(marker(name)).finish());
const spanOf = (length: number) => ({ region: 1, offset: 0, length });

afterEach(() => void vi.restoreAllMocks());

async function setUp(length = 40) {
  const [fd, socket] = await connection();
  const [link, region] = [new TcpLink(fd), Region.createPrivate(length)];
  onTestFinished(() => void (link.close("the test is over"), socket.destroy(), region.release()));
  const local = { region, offset: 0, length };
  return { link, socket, local, remote: link.grant(local), ...listen(link) };
}

test.each([1, 3, 15, 17, 55])("reads records that come %d bytes at a time", async (step) => {
  const { socket, local, remote, frames } = await setUp();
  const payload = Buffer.from(range(40));
  const stream = Buffer.concat([named("a"), record(Kind.WRITE, remote, payload), named(""), named("b")]);
  for (let at = 0; at < stream.length; at += step) {
    socket.write(stream.subarray(at, at + step));
    await turn();
  }
  await vi.waitFor(() => expect(frames.map(({ group }) => group)).toEqual(["a", "", "b"]), PATIENCE);
  expect(Buffer.from(viewOf(local))).toEqual(payload);
});

// A batch holds 256 buffers, so the counts put the last record on either side of its end.
test.each([126, 127, 128, 129, 254, 255, 256, 257])(
  "goes on after a partial write, with %d records behind it",
  async (count) => {
    const { link, socket, local } = await setUp();
    // The socket takes the first header and one more byte, as a full one might.
    const writev = system().writev;
    vi.spyOn(system(), "writev").mockImplementationOnce((fd, buffers) =>
      writev(fd, [Buffer.concat(buffers).subarray(0, 17)]),
    );
    const far = { region: 7, offset: 2 ** 47 + 2 ** 31 + 0x8001, length: 40 };
    link.send(marker("first"));
    for (let read = 0; read < count; read++) link.read(local, far, () => {});
    const expected = Buffer.concat([named("first"), ...range(count).map(() => record(Kind.READ, far))]);
    const received: Buffer[] = [];
    socket.on("data", (bytes: Buffer) => received.push(bytes));
    await vi.waitFor(
      () => expect(Buffer.concat(received).subarray(0, expected.length).equals(expected)).toBe(true),
      PATIENCE,
    );
    expect(link.closure).toBeUndefined();
  },
);

test.each([
  ["a record of kind 99", record(99, spanOf(0))],
  ["a record of kind 6", record(Kind.SHARE, spanOf(0))],
  ["a record of 4294967295 bytes", record(Kind.FRAME, spanOf(2 ** 32 - 1))],
  ["a record of 4194305 bytes", record(Kind.WRITE, spanOf(MAX_TRANSFER_BYTES + 1))],
  ["an answer to no read", record(Kind.DATA, spanOf(1), Buffer.alloc(1))],
])("closes on %s", async (what, bytes) => {
  const { socket, closed, frames } = await setUp();
  socket.write(Buffer.concat([bytes, named("too late")]));
  expect((await closed).reason).toBe(`it broke the protocol: ${what}`);
  expect(frames).toEqual([]);
});

test("delivers nothing of a frame that was cut short", async () => {
  const { socket, closed, frames } = await setUp();
  socket.end(named("unfinished").subarray(0, -1));
  expect(await closed).toEqual({ reason: "it closed the connection", fenced: true });
  expect(frames).toEqual([]);
});

test.each([
  ["large", MAX_TRANSFER_BYTES],
  ["empty", 0],
])("gives up on a peer that asks for %s spans and never reads", async (_, length) => {
  const { link, socket, remote } = await setUp(MAX_TRANSFER_BYTES);
  const requests = Buffer.concat(Array(4096).fill(record(Kind.READ, { ...remote, length })));
  socket.pause();
  for (let round = 0; round < 1000 && !link.closure; round++) {
    await new Promise((sent) => socket.write(requests, sent));
    await turn();
  }
  expect(link.closure?.reason).toBe("it has stopped reading");
});
