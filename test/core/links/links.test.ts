// The contract in link.ts, which every kind of link must keep.
import { createCipheriv } from "node:crypto";
import { constants } from "node:os";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { MAX_TRANSFER_BYTES, type Link } from "../../../core/links/link.js";
import { TcpLink } from "../../../core/links/tcp-link.js";
import { Region, viewOf, type LocalSpan } from "../../../core/memory/region.js";
import { system, takeDescriptor } from "../../../core/native/system.js";
import type { Span } from "../../../proto/internal.js";
import { range } from "../../support/cluster.js";
import { connection, linkPair, listen, marker } from "./support.js";

const GiB = 2 ** 30;
const PATIENCE = { timeout: 30_000, interval: 2 };

const noise = (seed: number, length: number) =>
  createCipheriv("aes-128-ctr", Buffer.alloc(16, seed), Buffer.alloc(16)).update(Buffer.alloc(length));
const holds = (span: LocalSpan, bytes: Buffer) => bytes.equals(viewOf(span));

function memory(length: number, seed?: number): LocalSpan {
  const region = Region.createShared(length);
  onTestFinished(() => region.release());
  if (seed !== undefined) region.view(0, length).set(noise(seed, length));
  return { region, offset: 0, length };
}

/** Its pages are gone once a view taken earlier has been detached. */
function watchPages({ region }: LocalSpan) {
  const view = region.view(0, 1);
  return () => view.length === 0;
}

describe.each(["tcp", "dma", "local"] as const)("a %s link", (kind) => {
  /** `near` does the transfers, and `far` grants the memory. */
  async function setUp(onFrame?: Parameters<typeof listen>[1]) {
    const [near, far] = await linkPair(kind);
    onTestFinished(() => [near, far].forEach((link) => link.close("the test is over")));
    const heard = { near: listen(near), far: listen(far, onFrame) };
    const flush = async (from: Link) => {
      const { frames } = from === near ? heard.far : heard.near;
      const name = `flush ${frames.length}`;
      from.send(marker(name));
      await vi.waitFor(() => expect(frames.at(-1)?.group).toBe(name), PATIENCE);
    };
    const grant = async (span: LocalSpan) => {
      const remote = far.grant(span);
      await flush(far);
      return remote;
    };
    const read = (local: LocalSpan, remote: Span) => new Promise((done) => near.read(local, remote, done));
    const write = async (local: LocalSpan, remote: Span) => {
      await new Promise((done) => near.write(local, remote, done));
      await flush(near);
    };
    return { near, far, heard, flush, grant, read, write };
  }

  test("delivers each frame in order, behind its write, however the socket cuts them up", async () => {
    const lengths = [1, 0, 15, 4080, 4096, 4097, MAX_TRANSFER_BYTES, 17, MAX_TRANSFER_BYTES, MAX_TRANSFER_BYTES - 1];
    const targets = lengths.map((length) => memory(length));
    const found: boolean[] = [];
    const { near, heard, flush, grant } = await setUp(({ group }) => {
      const index = Number(group);
      if (index >= 0) found.push(holds(targets[index], noise(index, lengths[index])));
    });
    const remotes = [];
    for (const target of targets) remotes.push(await grant(target));
    for (const [index, remote] of remotes.entries()) {
      near.write(memory(lengths[index], index), remote, () => {});
      near.send(marker(String(index)));
    }
    await flush(near);
    expect(heard.far.frames.slice(0, -1).map(({ group }) => Number(group))).toEqual(range(lengths.length));
    expect(found).toEqual(lengths.map(() => true));
  });

  test("answers thousands of reads, each with its own bytes", async () => {
    const { grant, read } = await setUp();
    const [remote, into] = [await grant(memory(9000, 1)), memory(9000)];
    const reads = range(3000).map((at) => {
      const piece = { offset: 3 * at, length: 3 };
      return read({ ...into, ...piece }, { ...remote, ...piece });
    });
    expect(new Set(await Promise.all(reads))).toEqual(new Set([true]));
    expect(holds(into, noise(1, 9000))).toBe(true);
  });

  test.each([GiB - 5, 4 * GiB - 5, 5 * GiB + 65_537])("reaches offset %d, and no other", async (offset) => {
    const { grant, read, write } = await setUp();
    const target = { ...memory(6 * GiB), offset, length: 1000 };
    const [remote, back] = [await grant(target), memory(1000)];
    await write(memory(1000, 2), remote);
    expect(holds(target, noise(2, 1000))).toBe(true);
    expect(holds({ ...target, offset: (offset % (4 * GiB)) - 1, length: 1 }, Buffer.alloc(1))).toBe(true);
    expect(await read(back, remote)).toBe(true);
    expect(holds(back, noise(2, 1000))).toBe(true);
  });

  test.each(["never granted", "revoked", "past its end"])("refuses a span that is %s, and goes on", async (how) => {
    const { far, flush, grant, read, write } = await setUp();
    const [target, local] = [memory(100, 3), memory(100, 4)];
    let remote = how === "never granted" ? { ...target, region: target.region.id } : await grant(target);
    if (how === "past its end") remote = { ...remote, offset: 1 };
    if (how === "revoked") far.revoke(target.region);
    await flush(far);

    await write(local, remote);
    expect(await read(local, remote)).toBe(false);
    expect([holds(target, noise(3, 100)), holds(local, noise(4, 100))]).toEqual([true, true]);
    expect(await read(local, await grant(target))).toBe(true);
    expect(holds(local, noise(3, 100))).toBe(true);
  });

  test("refuses a region that has been released", async () => {
    const { far, flush, grant, read } = await setUp();
    const target = memory(100);
    const remote = await grant(target);
    target.region.release();
    await flush(far);
    expect(await read(memory(100), remote)).toBe(false);
  });

  test.each(["near", "far"] as const)("closed at the %s end with transfers pending, lets go of all", async (end) => {
    const links = await setUp();
    const { near, far, heard, grant } = links;
    const spans = range(3).map(() => memory(MAX_TRANSFER_BYTES));
    const [target, source, into] = spans;
    const freed = spans.map(watchPages);
    const remote = await grant(target);
    await links.read(into, remote);
    let late = 0;
    const done = () => void (near.closure && late++);
    for (let transfer = 0; transfer < 8; transfer++) {
      near.read(into, remote, done);
      near.write(source, remote, done);
    }
    // Far enough for some to be under way.
    await new Promise((resolve) => setImmediate(() => setImmediate(resolve)));
    links[end].close("enough");
    await Promise.all([heard.near.closed, heard.far.closed]);
    // Over TCP, the far end has lent its pages to the kernel, and cannot call them back.
    const exposed = kind === "dma" || (kind === "tcp" && end === "far");
    expect(links[end].closure).toEqual({ reason: "enough", fenced: !exposed });
    expect((end === "near" ? far : near).closure!.fenced).toBe(true);
    expect([late, target.region.grantees.size]).toEqual([0, 0]);
    for (const { region } of spans) region.release();
    expect(freed.map((isFreed) => isFreed())).toEqual([true, true, true]);
  });

  test("closes when its handler throws, and delivers no more", async () => {
    const { near, heard } = await setUp(() => {
      throw new Error("a bad frame");
    });
    for (const name of ["first", "second"]) near.send(marker(name));
    expect((await heard.far.closed).reason).toContain("a bad frame");
    await heard.near.closed;
    expect(heard.far.frames).toHaveLength(1);
  });
});

test("a large tcp write is done only once its buffer may change, however slowly the other side reads", async () => {
  const [fd, socket] = await connection();
  const [near, far] = [new TcpLink(fd), takeDescriptor(socket)];
  const [source, target] = [Region.createPrivate(MAX_TRANSFER_BYTES), Region.createPrivate(MAX_TRANSFER_BYTES)];
  const [trunk] = await linkPair("local");
  const bytes = noise(1, MAX_TRANSFER_BYTES);
  source.view(0, bytes.length).set(bytes);
  // The first fits the socket's buffer, and the second overflows it.
  const writes = [0, 1].map((half) => {
    const part = { offset: half * 2 ** 17, length: half ? bytes.length - 2 ** 17 : 2 ** 17 };
    return new Promise((done) =>
      near.write({ region: source, ...part }, trunk.grant({ region: target, ...part }), () =>
        done(source.view(part.offset, part.length).fill(0)),
      ),
    );
  });
  await new Promise((later) => setTimeout(later, 50));
  new TcpLink(far, trunk);
  await Promise.all(writes);
  expect(bytes.equals(target.view(0, bytes.length))).toBe(true);
  for (const link of [near, trunk]) link.close("the test is over");
  for (const region of [source, target]) region.release();
});

// Last, as the process then lends no more.
test("where splice is forbidden, large tcp writes are copied", async () => {
  const lendv = vi.spyOn(system(), "lendv").mockReturnValue(-constants.errno.EPERM);
  const [near, far] = await linkPair("tcp");
  const [source, target] = [Region.createPrivate(MAX_TRANSFER_BYTES), Region.createPrivate(MAX_TRANSFER_BYTES)];
  const bytes = noise(2, MAX_TRANSFER_BYTES);
  const whole = { offset: 0, length: bytes.length };
  source.view(0, bytes.length).set(bytes);
  await new Promise((done) => near.write({ region: source, ...whole }, far.grant({ region: target, ...whole }), done));
  expect(bytes.equals(target.view(0, bytes.length))).toBe(true);
  expect(lendv).toHaveBeenCalledOnce();
  for (const region of [source, target]) region.release();
});
