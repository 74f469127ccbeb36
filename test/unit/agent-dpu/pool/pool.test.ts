// The pool on its own, in this process.
import { cpSync, existsSync, readFileSync, readdirSync, rmSync, statSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { Pool } from "../../../../agent-dpu/pool/pool.js";
import { Region } from "../../../../core/memory/region.js";
import { failureOf, range } from "../../../support/cluster.js";
import { BLOCK, contentOf, digest, get, newFolder, put, settingsFor, snapshotOf, withOpen } from "./support.js";

const fresh = (changes = {}) => settingsFor(newFolder(), changes);

test.each([
  ["a disk", undefined],
  ["tmpfs", "/dev/shm"],
])("on %s, it holds what a plain map would, and refuses only what does not fit", async (_, parent) => {
  const step = fc.record({
    action: fc.constantFrom("put", "put", "open", "remove", "restart"),
    user: fc.constantFrom("ann", "bob"),
    name: fc.constantFrom("a", "../b", "é 3"),
    length: fc.oneof(fc.constantFrom(0, 1, BLOCK, BLOCK + 1), fc.integer({ min: 0, max: 7 * BLOCK })),
  });
  const blocksOf = (length: number) => Math.max(1, Math.ceil(length / BLOCK));
  const property = fc.asyncProperty(fc.array(step, { minLength: 20, maxLength: 30 }), async (steps) => {
    const settings = settingsFor(newFolder(parent));
    const model = new Map<string, Buffer>();
    const free = () => [...model.values()].reduce((left, { length }) => left - blocksOf(length), 16);
    let pool = await Pool.open(settings);
    for (const [index, { action, user, name, length }] of steps.entries()) {
      const [key, bytes] = [`${user} ${name}`, contentOf(index + 1, length)];
      const old = model.get(key);
      const write = async () => {
        const { region, created, flush, close } = await pool.open({ user, name, length });
        expect([created, digest(region.view(0, length))]).toEqual([!old, digest(old ?? Buffer.alloc(length))]);
        region.view(0, length).set(bytes);
        await flush().finally(close);
      };
      const expectCode = async (promise: Promise<unknown>, code: string | false, change: () => void) => {
        if (code) expect((await failureOf(promise)).code).toBe(code);
        else await promise.then(change);
      };
      const full = blocksOf(length) > free() && "RESOURCE_EXHAUSTED";
      const store = () => model.set(key, bytes);
      if (action === "put") await expectCode(put(pool, name, bytes, user), full, store);
      if (action === "open")
        await expectCode(write(), old ? old.length !== length && "FAILED_PRECONDITION" : full, store);
      if (action === "remove") await expectCode(pool.remove(user, name), !old && "NOT_FOUND", () => model.delete(key));
      if (action === "restart") pool = await pool.close().then(() => Pool.open(settings));

      const held = pool.list().map(({ user, name }) => [`${user} ${name}`, digest(get(pool, name, user))]);
      expect(held.sort()).toEqual([...model].map(([key, bytes]) => [key, digest(bytes)]).sort());
      expect(pool.status()).toMatchObject({ freeBytes: free() * BLOCK, segments: model.size, connections: 0 });
    }
    await pool.close();
  });
  await fc.assert(property, { seed: 1, numRuns: 8 });
});

test("scattered space makes one segment, which holds none of the previous user's bytes", () =>
  withOpen(fresh(), async (pool) => {
    for (const at of range(16)) await put(pool, `${at}`, contentOf(at + 1, BLOCK));
    for (const at of range(8)) await pool.remove("ann", `${2 * at}`);
    const { region, close } = await pool.open({ user: "bob", name: "wide", length: 8 * BLOCK });
    expect(region.view(0, 8 * BLOCK).some(Boolean)).toBe(false);
    region.view(0, 8 * BLOCK).fill(255);
    close();
    for (const at of range(8)) expect(digest(get(pool, `${2 * at + 1}`))).toBe(digest(contentOf(2 * at + 2, BLOCK)));
  }));

test("space is not reused while a reader, or a transfer, still has it", () =>
  withOpen(fresh(), async (pool) => {
    await put(pool, "a", contentOf(1, 8 * BLOCK));
    const { region, close } = pool.read("ann", "a");
    await put(pool, "a", contentOf(2, 8 * BLOCK));
    region.hold();
    close();
    expect((await failureOf(put(pool, "b", contentOf(3, 1)))).message).toMatch(/^the pool is full: 64 KiB are needed/);
    expect(digest(region.view(0, 8 * BLOCK))).toBe(digest(contentOf(1, 8 * BLOCK)));
    region.drop();
    expect(pool.status().freeBytes).toBe(8 * BLOCK);
  }));

test("ranks that open one name at once share it, and it cannot be replaced or removed under them", () =>
  withOpen(fresh(), async (pool) => {
    const draft = await pool.draft("ann", "a", 1);
    const both = await Promise.all(range(2).map(() => pool.open({ user: "ann", name: "a", length: 8 })));
    both[0].region.view(0, 1)[0] = 7;
    expect([both[1].region.view(0, 1)[0], ...both.map(({ created }) => created)]).toEqual([7, true, false]);
    for (const change of [draft.commit, () => pool.remove("ann", "a"), () => pool.draft("ann", "a", 1)]) {
      expect((await failureOf(change())).message).toMatch(/a rank has the segment "a" open/);
    }
    for (const { close } of [...both, draft]) close();
    await pool.remove("ann", "a");
    expect(pool.status()).toMatchObject({ usedBytes: 0, connections: 0 });
  }));

test("once the disk has failed a write, no flush succeeds", () =>
  withOpen(fresh(), async (pool) => {
    const { flush, close } = await pool.open({ user: "ann", name: "a", length: 8 });
    const sync = vi.spyOn(Region.prototype, "sync").mockRejectedValueOnce(new Error("msync: Input/output error"));
    onTestFinished(() => sync.mockRestore());
    for (const attempt of [flush, flush, () => put(pool, "b", contentOf(1, 1))]) {
      expect((await failureOf(attempt())).message).toMatch(/failed a write \(msync: Input\/output error\)/);
    }
    close();
  }));

test("its space is reserved at the start, and its folder is locked", async () => {
  const settings = fresh({ limitBytes: 9 * BLOCK });
  await withOpen(settings, async () => {
    const files = range(3).map((number) => statSync(join(settings.path, `offramp-pool.${number}`)));
    expect(files.map(({ size }) => size / BLOCK)).toEqual([4, 4, 1]);
    for (const { size, blocks, mode } of files) expect([512 * blocks >= size, mode & 0o777]).toEqual([true, 0o600]);
    expect((await failureOf(Pool.open({ ...settings, persistent: false }))).message).toMatch(/locked by another agent/);
  });
});

test("volatile mode clears the pool's own files, and no others", async () => {
  const settings = fresh();
  await withOpen(settings, (pool) => put(pool, "a", contentOf(1, 16 * BLOCK)));
  const others = ["0", "notes.txt", "offramp-pool.0.copy", "offramp-pool.007"];
  for (const name of others) writeFileSync(join(settings.path, name), name);
  for (const persistent of [false, false, true]) {
    await withOpen({ ...settings, persistent, limitBytes: 4 * BLOCK }, async (pool) => {
      expect(pool.list()).toEqual([]);
      if (!persistent) expect(readFileSync(join(settings.path, "offramp-pool.0")).some(Boolean)).toBe(false);
      await put(pool, "b", contentOf(2, BLOCK));
    });
  }
  const own = ["0", "index", "spare"].map((name) => `offramp-pool.${name}`);
  expect(readdirSync(settings.path).sort()).toEqual([...others, ...own].sort());
  for (const name of others) expect(readFileSync(join(settings.path, name), "utf8")).toBe(name);
});

describe("a stored pool of format 1", () => {
  const TEXT = "A pool of format 1 must open for ever.\n";
  const lines = (count: number) => range(count).map((line) => `${line}`.padEnd(4095, ".") + "\n");
  function stored(changes = {}) {
    const settings = fresh({ regionBytes: 2 * BLOCK, limitBytes: 4 * BLOCK, ...changes });
    cpSync(new URL("format-1", import.meta.url), settings.path, { recursive: true });
    return settings;
  }
  const indexIn = (folder: string) => join(folder, "offramp-pool.index");
  const edit = (change: (text: string) => string) => (folder: string) =>
    writeFileSync(indexIn(folder), change(readFileSync(indexIn(folder), "utf8")));
  const resigned = (from: string, to: string) =>
    edit((text) => {
      const body = text.slice(text.indexOf("\n") + 1).replace(from, to);
      return `offramp-pool 1 ${digest(Buffer.from(body))}\n${body}`;
    });

  test("opens, also with a higher limit, and then a lower one", async () => {
    const settings = stored();
    for (const blocks of [4, 9, 4]) {
      await withOpen({ ...settings, limitBytes: blocks * BLOCK }, (pool) => {
        expect(pool.list().map(({ user, name }) => [user, name, get(pool, name, user).toString()])).toEqual([
          ["ann", "notes", TEXT],
          ["bob", "étape/7", lines(40).join("")],
        ]);
        expect(pool.status().freeBytes).toBe((blocks - 4) * BLOCK);
      });
    }
    expect(existsSync(join(settings.path, "offramp-pool.2"))).toBe(false);
  });

  test("has the index that index-format.ts shows", () => {
    const [header, json] = readFileSync(indexIn(stored().path), "utf8").split("\n");
    const source = readFileSync(new URL("../../../../agent-dpu/pool/index-format.ts", import.meta.url), "utf8");
    expect(source.replaceAll(/\n\/\/ +/g, "")).toContain(`${header}${json.trimEnd()}\n`);
  });

  test.each<[string, RegExp, (folder: string) => void, object?]>([
    ["a changed byte", /index is damaged: its checksum is wrong/, edit((text) => text.replace("ann", "amn"))],
    ["a cut index", /index is damaged: its checksum is wrong/, (folder) => truncateSync(indexIn(folder), 200)],
    ["an empty index", /index is damaged: it has no header/, edit(() => "")],
    ["a newer format", /index has format 2, which is newer/, edit((text) => text.replace("pool 1", "pool 2"))],
    ["one in volatile mode", /index has format 12/, edit(() => "offramp-pool 12\n"), { persistent: false }],
    ["overlapping segments", /index is damaged: its segments clash/, resigned("[[65536,65536]]", "[[0,65536]]")],
    ["a segment beyond its space", /index is damaged: its segments/, resigned('"length":39', '"length":70000')],
    ["other JSON", /index is damaged: it does not list segments/, resigned("segments", "files")],
    ["no index", /index is missing/, (folder) => rmSync(indexIn(folder))],
    ["no region", /pool\.1 holds segments, and is missing/, (folder) => rmSync(join(folder, "offramp-pool.1"))],
    ["a cut region", /pool\.0 .* cut short/, (folder) => truncateSync(join(folder, "offramp-pool.0"), BLOCK)],
    ["another region size", /regions of 131072 bytes; set pool.region_bytes/, () => {}, { regionBytes: BLOCK }],
    ["too low a limit", /up to byte 262144; set pool.limit_bytes/, () => {}, { limitBytes: 3 * BLOCK }],
  ])("with %s is refused by name, and left untouched", async (_, expected, damage, changes) => {
    const settings = stored(changes);
    damage(settings.path);
    const before = snapshotOf(settings.path);
    const { code, message } = await failureOf(Pool.open(settings));
    expect([code, message, message]).toEqual([
      "FAILED_PRECONDITION",
      expect.stringMatching(expected),
      expect.stringContaining(settings.path),
    ]);
    expect(snapshotOf(settings.path)).toEqual(before);
  });
});
