import { once } from "node:events";
import { fstatSync, mkdtempSync, readdirSync, rmSync } from "node:fs";
import { connect, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { Lane } from "../../../../core/native/lane.js";
import { system, takeDescriptor } from "../../../../core/native/system.js";

const MiB = 2 ** 20;
const LONG = { timeout: 20_000, interval: 2 };

async function socketPair(): Promise<number[]> {
  const folder = mkdtempSync(join(tmpdir(), "lane-"));
  const server = createServer({ pauseOnConnect: true }).listen(join(folder, "s"));
  const near = connect(join(folder, "s")).pause();
  const [[far]] = await Promise.all([once(server, "connection"), once(near, "connect")]);
  server.close();
  rmSync(folder, { recursive: true, force: true });
  return [near, far].map(takeDescriptor);
}

/** A lane that records what it gets. A descriptor is recorded as its file's size. */
function recorder(fd: number, react: (lane: Lane) => void = () => {}) {
  const seen = { messages: [] as Buffer[], sizes: [] as (number | undefined)[], closings: [] as unknown[], drains: 0 };
  const lane: Lane = new Lane(fd, {
    message(bytes) {
      const descriptor = lane.claimDescriptor();
      seen.messages.push(bytes);
      seen.sizes.push(descriptor && fstatSync(descriptor).size);
      if (descriptor) system().close(descriptor);
      react(lane);
    },
    drained: () => seen.drains++,
    closed: (error) => seen.closings.push(error),
  });
  onTestFinished(() => lane.close());
  return Object.assign(seen, { lane });
}

test("messages of any size arrive whole and in order, each with its own descriptor, through pauses", async () => {
  const length = fc.oneof(fc.nat(20), fc.integer({ min: 65_520, max: 65_540 }), fc.nat(MiB));
  const script = fc.array(fc.tuple(length, fc.boolean()), { minLength: 1, maxLength: 30 });
  const property = fc.asyncProperty(script, fc.boolean(), async (messages, pausing) => {
    const [near, far] = await socketPair();
    const dawdle = (lane: Lane) => void (pausing && (lane.pause(), setImmediate(() => lane.resume())));
    const [sender, receiver] = [recorder(near), recorder(far, dawdle)];
    const bytesOf = (index: number) => Buffer.alloc(messages[index][0], `message ${index}`);
    for (const [index, [, withDescriptor]] of messages.entries()) {
      const fd = withDescriptor ? system().createMemfd(index + 1) : -1;
      sender.lane.send(bytesOf(index), fd);
      if (withDescriptor) system().close(fd);
    }
    await expect.poll(() => receiver.messages.length, LONG).toBe(messages.length);
    expect(receiver.messages.every((bytes, index) => bytes.equals(bytesOf(index)))).toBe(true);
    expect(receiver.sizes).toEqual(
      messages.map(([, withDescriptor], index) => (withDescriptor ? index + 1 : undefined)),
    );
    expect(sender.lane.backlog).toBe(0);
  });
  await fc.assert(property, { seed: 1, numRuns: 40 });
});

test("a message is on the wire when send returns, with no turn of the event loop", async () => {
  const [sender, receiver] = (await socketPair()).map((fd) => recorder(fd));
  sender.lane.send(Buffer.from("now"));
  receiver.lane.catchUp();
  expect(receiver.messages.map(String)).toEqual(["now"]);
});

test("messages queued behind a full socket count as backlog, and `drained` is called once they are sent", async () => {
  const [sender, receiver] = (await socketPair()).map((fd) => recorder(fd));
  receiver.lane.pause();
  for (let sent = 0; sent < 16; sent++) sender.lane.send(Buffer.alloc(MiB));
  expect([Math.round(sender.lane.backlog / MiB), sender.drains]).toEqual([16, 0]);
  receiver.lane.resume();
  await expect.poll(() => receiver.messages.length, LONG).toBe(16);
  expect([sender.lane.backlog, sender.drains]).toEqual([0, 1]);
});

test("a hang-up is reported once, after the last message, and only to the other side", async () => {
  const [leaver, stayer] = (await socketPair()).map((fd) => recorder(fd));
  leaver.lane.send(Buffer.from("goodbye"));
  leaver.lane.close();
  stayer.lane.send(Buffer.from("too late"));
  await expect.poll(() => stayer.closings, LONG).toEqual([undefined]);
  expect([stayer.messages.map(String), leaver.closings]).toEqual([["goodbye"], []]);
});

test("a handler that throws closes the lane, with its error", async () => {
  const [near, far] = await socketPair();
  const error = new Error("no good");
  const receiver = recorder(far, () => {
    throw error;
  });
  const { lane } = recorder(near);
  for (const text of ["first", "second"]) lane.send(Buffer.from(text));
  await expect.poll(() => receiver.closings, LONG).toEqual([error]);
  expect(receiver.messages.map(String)).toEqual(["first"]);
});

test("closing a lane closes the descriptors that were queued or half received", async () => {
  const count = () => readdirSync("/proc/self/fd").length;
  const memfd = system().createMemfd(1);
  const pair = await socketPair();
  const before = count() - pair.length;
  const [sender, receiver] = pair.map((fd) => recorder(fd));
  for (let sent = 0; sent < 3; sent++) sender.lane.send(Buffer.alloc(16 * MiB), memfd);
  receiver.lane.catchUp();
  expect(count()).toBe(before + pair.length + 3);
  for (const { lane } of [sender, receiver]) lane.close();
  expect(count()).toBe(before);
  system().close(memfd);
});
