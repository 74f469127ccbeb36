// The contract in core/native/plane/transports/link.h, which every kind of link must keep.
import { execFile } from "node:child_process";
import { mkdtempSync, readFileSync, fstatSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setImmediate as turn, setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import fc from "fast-check";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { Link, MAX_TRANSFER_BYTES } from "../../../../core/links/link.js";
import { viewOf, type LocalSpan } from "../../../../core/memory/region.js";
import { takeDescriptor } from "../../../../core/native/system.js";
import type { Span } from "../../../../common/agents/internal.js";
import { range } from "../../../support/cluster.js";
import {
  closeAfterTest,
  connection,
  holds,
  linkPair,
  listen,
  marker,
  memory,
  newPlane,
  noise,
  PATIENCE,
  startCopy,
} from "./support.js";

const GiB = 2 ** 30;
const WHOLE = { chunkBytes: MAX_TRANSFER_BYTES };
const planes = [newPlane(), newPlane()] as const;

/** Whether this process, which has both ends, no longer maps its pages. */
function watchPages({ region }: LocalSpan) {
  const mapping = new RegExp(` ${fstatSync(region.fd).ino} +/memfd:`);
  return () => !mapping.test(readFileSync("/proc/self/maps", "utf8"));
}

/** `near` does the transfers, and `far` grants the memory. */
async function setUp(kind: Link["kind"], onFrame?: Parameters<typeof listen>[1]) {
  const [near, far] = await linkPair(kind, ...planes);
  closeAfterTest(near, far);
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
  const read = async (local: LocalSpan, remote: Span, pace = WHOLE) =>
    (await startCopy(near.plane, near.reach(remote), local, pace).done)?.cause ?? "done";
  const write = async (local: LocalSpan, remote: Span, pace = WHOLE) =>
    (await startCopy(near.plane, local, near.reach(remote), pace).done)?.cause ?? "done";
  return { near, far, heard, flush, grant, read, write };
}

describe.each(["tcp", "dma", "local"] as const)("a %s link", (kind) => {
  const lengths = [1, 15, 4080, 4096, 4097, MAX_TRANSFER_BYTES, 17, MAX_TRANSFER_BYTES, MAX_TRANSFER_BYTES - 1];

  test("delivers frames whole and in order, however the socket cuts them up", async () => {
    const { near, heard, flush } = await setUp(kind);
    const names = [0, ...lengths].map((length, index) => String(index).repeat(length));
    for (const name of names) near.send(marker(name));
    await flush(near);
    expect(heard.far.frames.slice(0, -1).map(({ group }) => names.indexOf(group))).toEqual(range(names.length));
  });

  test("has a write's bytes in place by the time it is done, so that no frame can overtake them", async () => {
    const { grant, write } = await setUp(kind);
    const targets = lengths.map((length) => memory(length));
    const remotes: Span[] = [];
    for (const target of targets) remotes.push(await grant(target));
    const writes = lengths.map(async (length, index) => {
      const source = memory(length, index);
      return [await write(source, remotes[index]), Buffer.compare(viewOf(targets[index]), viewOf(source))];
    });
    expect(await Promise.all(writes)).toEqual(lengths.map(() => ["done", 0]));
  });

  test.each(["read", "write"] as const)("does thousands of %ss at once, each with its own bytes", async (way) => {
    const links = await setUp(kind);
    const [source, target] = [memory(9000, 1), memory(9000)];
    const [local, remote] = way === "read" ? [target, await links.grant(source)] : [source, await links.grant(target)];
    const transfers = range(3000).map((at) => {
      const piece = { offset: 3 * at, length: 3 };
      return links[way]({ ...local, ...piece }, { ...remote, ...piece }, { chunkBytes: 64 });
    });
    expect(new Set(await Promise.all(transfers))).toEqual(new Set(["done"]));
    expect(holds(target, noise(1, 9000))).toBe(true);
  });

  test.each([GiB - 5, 4 * GiB - 5, 5 * GiB + 65_537])("reaches offset %d, and no other", async (offset) => {
    const { grant, read, write } = await setUp(kind);
    const target = { ...memory(6 * GiB), offset, length: 1000 };
    const [remote, back] = [await grant(target), memory(1000)];
    await write(memory(1000, 2), remote);
    expect(holds(target, noise(2, 1000))).toBe(true);
    expect(holds({ ...target, offset: (offset % (4 * GiB)) - 1, length: 1 }, Buffer.alloc(1))).toBe(true);
    expect(await read(back, remote)).toBe("done");
    expect(holds(back, noise(2, 1000))).toBe(true);
  });

  test.each(["never granted", "revoked", "past its end", "2^48 bytes on"])(
    "refuses a span that is %s, and goes on",
    async (how) => {
      const { far, flush, grant, read, write } = await setUp(kind);
      const [target, local] = [memory(100, 3), memory(100, 4)];
      let remote = how === "never granted" ? { ...target, region: target.region.id } : await grant(target);
      if (how === "past its end") remote = { ...remote, offset: 1 };
      if (how === "2^48 bytes on") remote = { ...remote, offset: 2 ** 48 };
      if (how === "revoked") far.revoke(target.region);
      await flush(far);

      await write(local, remote);
      expect(await read(local, remote)).toBe("refused");
      expect([holds(target, noise(3, 100)), holds(local, noise(4, 100))]).toEqual([true, true]);
      expect(await read(local, await grant(target))).toBe("done");
      expect(holds(local, noise(3, 100))).toBe(true);
    },
  );

  test("refuses a region that has been released", async () => {
    const { far, flush, grant, read } = await setUp(kind);
    const target = memory(100);
    const remote = await grant(target);
    target.region.release();
    await flush(far);
    expect(await read(memory(100), remote)).toBe("refused");
  });

  test.each(["near", "far"] as const)("closed at the %s end with transfers pending, lets go of all", async (end) => {
    const links = await setUp(kind);
    const { near, far, heard, grant } = links;
    const spans = range(3).map(() => memory(MAX_TRANSFER_BYTES));
    const [target, source, into] = spans;
    const freed = spans.map(watchPages);
    const remote = await grant(target);
    await links.read(into, remote);
    const transfers = range(32).flatMap(() => [links.read(into, remote), links.write(source, remote)]);
    // Far enough for some to be under way.
    await turn();
    await turn();
    links[end].close("enough");
    await Promise.all([heard.near.closed, heard.far.closed]);
    const outcomes = await Promise.all(transfers);
    expect(outcomes.filter((outcome) => outcome !== "done" && outcome !== "lost")).toEqual([]);
    expect(outcomes.at(-1)).toBe("lost");
    // Over TCP, the far end has spliced its pages to the kernel, and cannot take them back. The near end is exposed only
    // while a write is on its way, which wire.test.ts can arrange.
    const fenced = kind === "tcp" && end === "near" ? expect.any(Boolean) : kind === "local";
    expect(links[end].closure).toMatchObject({ reason: "enough", fenced });
    expect((end === "near" ? far : near).closure!.fenced).toBe(true);
    expect(target.region.grantees.size).toBe(0);
    expect(freed.map((isFreed) => isFreed())).toEqual([false, false, false]);
    for (const { region } of spans) region.release();
    await vi.waitFor(() => expect(freed.map((isFreed) => isFreed())).toEqual([true, true, true]), PATIENCE);
  });

  test("closes when its handler throws, and delivers no more", async () => {
    const { near, heard } = await setUp(kind, () => {
      throw new Error("a bad frame");
    });
    for (const name of ["first", "second"]) near.send(marker(name));
    expect((await heard.far.closed).reason).toContain("a bad frame");
    await heard.near.closed;
    expect(heard.far.frames).toHaveLength(1);
  });
});

test("a dma write past the cache is exact at any alignment and length, and touches nothing beside it", async () => {
  const { grant, write } = await setUp("dma");
  const UNCACHED_BYTES = 128 * 1024;
  const [source, target] = [memory(2 * UNCACHED_BYTES, 1), memory(2 * UNCACHED_BYTES)];
  const remote = await grant(target);
  for (const [offset, more] of fc.sample(fc.tuple(fc.nat(70), fc.nat(400)), { seed: 1, numRuns: 500 })) {
    const [length, expected] = [UNCACHED_BYTES + more, Buffer.alloc(target.length)];
    viewOf(target).fill(0);
    await write({ ...source, length }, { ...remote, offset, length });
    expected.set(viewOf({ ...source, length }), offset);
    expect(holds(target, expected), `${length} bytes at ${offset}`).toBe(true);
  }
});

// The first sort fits the socket's buffer, and the second overflows it.
test.each([2 ** 16, MAX_TRANSFER_BYTES])(
  "a spliced slot of %d bytes is not reused before the other side has read it, however late",
  async (chunkBytes) => {
    const [fd, socket] = await connection();
    const near = Link.over(planes[0], "tcp", fd, false);
    const [source, target] = [memory(3 * chunkBytes, 1), memory(3 * chunkBytes)];
    const remote = near.reach({ ...target, region: target.region.id });
    const { heard, done } = startCopy(near.plane, source, remote, { chunkBytes, window: 1 });
    await sleep(50);
    expect(heard).toEqual(["started"]);
    const far = Link.over(planes[1], "tcp", takeDescriptor(socket), false);
    far.grant(target);
    closeAfterTest(near, far);
    expect(await done).toBeUndefined();
    expect(holds(target, noise(1, target.length))).toBe(true);
  },
);

test.each(["vmsplice", "splice"])("where %s is forbidden, large tcp writes are copied", async (call) => {
  const run = promisify(execFile);
  const folder = mkdtempSync(join(tmpdir(), "forbidden-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const [source, library] = [join(folder, "forbid.cc"), join(folder, "forbid.so")];
  writeFileSync(
    source,
    `#include <errno.h>
     #include <unistd.h>
     extern "C" ssize_t ${call}() { write(1, "refused, ", 9); errno = EPERM; return -1; }`,
  );
  await run(process.env.CXX ?? "c++", ["-w", "-shared", "-fPIC", "-o", library, source], { timeout: 60_000 });
  const script = fileURLToPath(new URL("large-write.js", import.meta.url));
  const { stdout } = await run(process.execPath, [script], {
    env: { ...process.env, LD_PRELOAD: library },
    timeout: 60_000,
  });
  expect(stdout).toBe("refused, arrived\n");
});
