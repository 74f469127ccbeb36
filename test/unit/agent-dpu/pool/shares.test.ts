// Each user's share of a pool that is open in this process.
import { cpSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { encodeIndex } from "../../../../agent-dpu/pool/index-format.js";
import { failureOf, range } from "../../../support/cluster.js";
import { BLOCK, contentOf, digest, get, newFolder, put, settingsFor, withOpen } from "./support.js";

/** Twelve blocks, and so a share of four. */
const fresh = (changes = {}) => settingsFor(newFolder(), { limitBytes: 12 * BLOCK, shareBytes: undefined, ...changes });
const blocks = (count: number) => contentOf(count, count * BLOCK);

async function refused(promise: Promise<unknown>) {
  const { code, message } = await failureOf(promise);
  expect([code, message]).toEqual(["RESOURCE_EXHAUSTED", expect.stringMatching(/^a user's share of the pool is/)]);
  return message;
}

test("a user may hold the share to the byte, and then neither put nor open more, while another may", () =>
  withOpen(fresh(), async (pool) => {
    await refused(put(pool, "a", contentOf(1, 4 * BLOCK + 1)));
    await put(pool, "a", blocks(4));
    expect(await refused(put(pool, "b", new Uint8Array()))).toBe(
      "a user's share of the pool is 256 KiB, and ann holds 256 KiB and asks for 64 KiB; " +
        "remove some of that user's segments, or raise pool.share_bytes in the DPU's config",
    );
    await refused(pool.open({ user: "ann", name: "b", length: 1 }));
    (await pool.open({ user: "ann", name: "a", length: 4 * BLOCK })).close();
    await put(pool, "a", blocks(4), "bob");
    await pool.remove("ann", "a");
    await put(pool, "b", blocks(1));
    expect(pool.usage()).toEqual([
      { user: "ann", usedBytes: BLOCK },
      { user: "bob", usedBytes: 4 * BLOCK },
    ]);
  }));

test("puts that are under way count, until they are given up", () =>
  withOpen(fresh(), async (pool) => {
    const [first, second] = range(2).map((at) => pool.draft("ann", `${at}`, 3 * BLOCK));
    expect(await refused(second)).toContain("holds 192 KiB (192 KiB in copies under way)");
    (await first).close();
    expect(pool.usage()).toEqual([]);
    await put(pool, "a", blocks(4));
  }));

test("a user at the share can replace a segment, but borrows its size only once", () =>
  withOpen(fresh(), async (pool) => {
    await put(pool, "a", blocks(4));
    await refused(put(pool, "a", blocks(5)));
    const draft = await pool.draft("ann", "a", 4 * BLOCK);
    await refused(pool.draft("ann", "a", 1));
    await put(pool, "a", blocks(4), "bob");
    await pool.remove("bob", "a");

    const reader = pool.read("ann", "a");
    await draft.commit().finally(draft.close);
    await refused(put(pool, "a", blocks(4)));
    reader.close();
    await put(pool, "a", blocks(4));
  }));

test("in a stored pool, a user who is over the share can read, replace and remove, but not grow", async () => {
  const settings = fresh({ regionBytes: 2 * BLOCK, shareBytes: BLOCK });
  cpSync(new URL("format-1", import.meta.url), settings.path, { recursive: true });
  await withOpen(settings, async (pool) => {
    expect(pool.usage()).toContainEqual({ user: "bob", usedBytes: 3 * BLOCK });
    expect(get(pool, "étape/7", "bob")).toHaveLength(163840);
    await refused(put(pool, "étape/7", blocks(4), "bob"));
    await refused(put(pool, "new", blocks(1), "bob"));
    for (const count of [3, 2]) await put(pool, "étape/7", blocks(count), "bob");
    expect(digest(get(pool, "étape/7", "bob"))).toBe(digest(blocks(2)));
    await pool.remove("bob", "étape/7");
    await put(pool, "new", blocks(1), "bob");
  });
});

test("a user has at most half of the names, however much space is left", async () => {
  const regionBytes = 8200 * BLOCK;
  const settings = fresh({ regionBytes, limitBytes: 2 * regionBytes, shareBytes: regionBytes });
  const entry = (at: number) => ({
    user: "ann",
    name: `${at}`,
    length: 1,
    createdMs: 0,
    extents: [[at * BLOCK, BLOCK]],
  });
  await withOpen(settings, () => {});
  const index = encodeIndex({ regionBytes, segments: range(8191).map(entry) as any }, 4096);
  writeFileSync(join(settings.path, "offramp-pool.index"), index);
  await withOpen(settings, async (pool) => {
    await put(pool, "last", blocks(1));
    expect(await refused(put(pool, "more", blocks(1)))).toMatch(/8192 named segments, and ann has 8192/);
    await put(pool, "last", blocks(1));
    await put(pool, "more", blocks(1), "bob");
  });
});
