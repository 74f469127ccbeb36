// The pool on private file systems that lose power or fill up. Needs root, loop devices and mkfs.ext4.
//
// A power cut is simulated by continuing from a copy of the loop device, which lacks the page cache. The copy has every
// write that reached the device, so a disk that loses or reorders its own cache is not covered. No test uses hugetlbfs.
import { execFileSync } from "node:child_process";
import { mkdirSync, readdirSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { Pool } from "../../../../agent-dpu/pool/pool.js";
import { KILLS, crashRepeatedly } from "../../../unit/agent-dpu/pool/crashes.js";
import {
  BLOCK,
  MiB,
  contentOf,
  digest,
  get,
  newFolder,
  put,
  settingsFor,
  snapshotOf,
  withOpen,
} from "../../../unit/agent-dpu/pool/support.js";
import { failureOf } from "../../../support/cluster.js";

const run = (program: string, ...args: string[]) => execFileSync(program, args, { timeout: 60_000, stdio: "pipe" });

/** 16 MiB, until the test ends. */
function mounted(type: "ext4" | "ext2" | "tmpfs" | "ramfs") {
  const folder = newFolder();
  const [image, copy, root] = ["image", "copy", "root"].map((name) => join(folder, name));
  mkdirSync(root);
  const onDevice = type.startsWith("ext");
  if (onDevice) run(`mkfs.${type}`, "-q", "-m0", "-b4096", "-Elazy_itable_init=0", image, "16M");
  // With no commits on a timer, nothing writes to the image while it is copied.
  const source = onDevice ? [type === "ext4" ? "-oloop,commit=600" : "-oloop", image] : ["-osize=16M", type];
  const mount = () => run("mount", "-t", type, ...source, root);
  mount();
  onTestFinished(() => void run("umount", "--lazy", root));
  /** The image has what has reached the device, and none of what the file system still holds in the page cache. */
  function cutPower() {
    run("cp", image, copy);
    run("umount", root);
    renameSync(copy, image);
    mount();
  }
  return { root, path: join(root, "pool"), cutPower };
}

test(
  `over ${KILLS} power cuts, the pool always opens, and has all that was flushed`,
  { timeout: 60_000 + KILLS * 5000 },
  async () => {
    const { path, cutPower } = mounted("ext4");
    const counts = await crashRepeatedly(path, cutPower);
    console.log(JSON.stringify(counts));
    expect(counts.stepsDone).toBeGreaterThan(0);
    // Otherwise this would be no harder than kill -9.
    expect(counts.unflushedLost).toBeGreaterThan(0);
  },
);

test("after a power cut, a new segment holds none of the previous user's bytes", async () => {
  const { path, cutPower } = mounted("ext4");
  await withOpen(settingsFor(path), async (pool) => {
    await put(pool, "secret", contentOf(1, 16 * BLOCK));
    await pool.remove("ann", "secret");
    (await pool.open({ user: "bob", name: "a", length: 16 * BLOCK })).close();
  });
  cutPower();
  await withOpen(settingsFor(path), (pool) =>
    expect(digest(get(pool, "a", "bob"))).toBe(digest(contentOf(0, 16 * BLOCK))),
  );
});

describe("a file system that is unsafe for a pool", () => {
  const safe = (path: string, changes = {}) => settingsFor(path, { anyFilesystem: false, ...changes });

  /** Its upper layer is on tmpfs, as the temporary folder may itself be on an overlay. */
  function overlay(...options: string[]) {
    const { root } = mounted("tmpfs");
    const [lower, upper, work, merged] = ["lower", "upper", "work", "merged one"].map((name) => join(root, name));
    for (const folder of [lower, upper, work, merged]) mkdirSync(folder);
    const layers = [`lowerdir=${lower}`, `upperdir=${upper}`, `workdir=${work}`];
    run("mount", "-t", "overlay", "-o", [...layers, ...options].join(), "overlay", merged);
    return join(merged, "pool");
  }

  test.each(["ramfs", "ext2"] as const)("such as %s is refused by name, whatever the settings", async (type) => {
    const { path } = mounted(type);
    expect(await failureOf(Pool.open(settingsFor(path)))).toMatchObject({
      code: "FAILED_PRECONDITION",
      message: expect.stringContaining(`${path} is on ${type}, which cannot reserve space; set pool.path`),
    });
  });

  test("is refused before anything is written, unless the pool there holds segments", async () => {
    const path = overlay("volatile");
    const flaw = /is on overlay, which is mounted as volatile.*pool.filesystem = "any"/;
    expect((await failureOf(Pool.open(safe(path)))).message).toMatch(flaw);
    expect(snapshotOf(path)).toEqual({});
    await withOpen(settingsFor(path), (pool) => put(pool, "a", contentOf(1, BLOCK)));
    await withOpen(safe(path), async (pool) => {
      expect(pool.status()).toMatchObject({ error: "", warning: expect.stringMatching(flaw) });
      expect(digest(get(pool, "a"))).toBe(digest(contentOf(1, BLOCK)));
      await put(pool, "a", contentOf(2, BLOCK));
      await pool.remove("ann", "a");
    });
    expect((await failureOf(Pool.open(safe(path)))).message).toMatch(flaw);
  });

  test("is not ext4, tmpfs or a plain overlay, nor a volatile overlay under a volatile pool", async () => {
    const paths = [mounted("ext4").path, mounted("tmpfs").path, overlay()];
    for (const settings of [...paths.map((path) => safe(path)), safe(overlay("volatile"), { persistent: false })]) {
      await withOpen(settings, (pool) => expect(pool.status().warning).toBe(""));
    }
  });
});

describe.each(["ext4", "tmpfs"] as const)("a full disk of %s", (type) => {
  const FULL = { code: "RESOURCE_EXHAUSTED", message: expect.stringMatching(/^the disk is full at \/.*\/pool /) };

  test("refuses a pool that it cannot hold, and keeps none of its space", async () => {
    const { path } = mounted(type);
    await withOpen(settingsFor(path), (pool) => put(pool, "a", contentOf(1, BLOCK)));
    const before = readdirSync(path);
    expect(await failureOf(Pool.open(settingsFor(path, { limitBytes: 17 * MiB })))).toMatchObject(FULL);
    expect(readdirSync(path)).toEqual(before);
    await withOpen(settingsFor(path), (pool) => expect(digest(get(pool, "a"))).toBe(digest(contentOf(1, BLOCK))));
  });

  test("stops an open pool only when its index must grow, and that changes nothing", async () => {
    const { root, path } = mounted(type);
    const settings = settingsFor(path, { limitBytes: 64 * BLOCK });
    const nameOf = (at: number) => `${at}`.padEnd(255, ".");
    const contents = (pool: Pool) => pool.list().map(({ name }) => [name, digest(get(pool, name))]);
    const kept = await withOpen(settings, async (pool) => {
      expect(() => writeFileSync(join(root, "filler"), Buffer.alloc(16 * MiB))).toThrow(/ENOSPC/);
      // ext4 gives back what it had set aside for writes, once they are on the disk.
      run("sync", "--file-system", root);
      expect(() => run("dd", "if=/dev/zero", `of=${root}/crumbs`, "bs=4k", "oflag=sync", "status=none")).toThrow();
      await put(pool, "whole", contentOf(1, 32 * BLOCK));
      let before;
      const putUntilRefused = async () => {
        for (let at = 1; ; at++) {
          before = [pool.status(), contents(pool)];
          await put(pool, nameOf(at), contentOf(at, BLOCK));
        }
      };
      expect(await failureOf(putUntilRefused())).toMatchObject(FULL);
      expect([pool.status(), contents(pool)]).toEqual(before);
      await pool.remove("ann", nameOf(1));
      return contents(pool);
    });
    await withOpen(settings, async (pool) => {
      expect(contents(pool)).toEqual(kept);
      rmSync(join(root, "filler"));
      for (const at of [100, 101]) await put(pool, nameOf(at), contentOf(at, BLOCK));
    });
  });
});
