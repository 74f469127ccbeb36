// The pool through real agents: the client, gRPC and the command.
import { spawnSync } from "node:child_process";
import { readFileSync, readdirSync, writeFileSync } from "node:fs";
import { userInfo } from "node:os";
import { dirname, join } from "node:path";
import { stripVTControlCharacters } from "node:util";
import { ChannelCredentials } from "@grpc/grpc-js";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { dial } from "../../../../cli/agent-status.js";
import { withProgress } from "../../../../cli/segments/progress.js";
import { getSegment, putSegment } from "../../../../clients/typescript/pool/calls.js";
import { putShared } from "../../../../clients/typescript/pool/shared-copy.js";
import { Session } from "../../../../clients/typescript/session.js";
import { grpcRoute } from "../../../../clients/typescript/remote/grpc-route.js";
import { laneRoute } from "../../../../clients/typescript/local/lane-route.js";
import { NodeService, SegmentsClient, SegmentsCopyRequest } from "../../../../common/api.js";
import { rpc, tlsChannel } from "../../core/api/raw.js";
import { eventually } from "../../core/groups/failures/support.js";
import { offramp } from "../../../support/cli.js";
import { clientOf, failureOf, joinAll, range, uniqueName, useLab } from "../../../support/cluster.js";
import { MiB, contentOf, digest, newFolder } from "./support.js";

const config = { pool: { limit_bytes: "16 MiB", share_bytes: "16 MiB", region_bytes: "2 MiB" } };

describe("a host with one DPU", () => {
  const lab = useLab({ nodes: 1, link: "tcp", config });
  const host = () => lab().nodes[0].host;
  const dpu = () => lab().nodes[0].dpu!;
  const poolAt = async (socket = host().socket) => (await clientOf({ socket })).pool;
  const terms = () => ({ peer: "the agent", dial: () => dial(host().socket) });
  const keyOf = (name: string) => ({ name, user: "", dpu: "" });

  async function clientAs(name: string) {
    const tls = await lab().authority.issue({ kind: "user", name });
    return clientOf({ address: host().address, tls });
  }

  async function stored(bytes: Uint8Array) {
    const [pool, name] = [await poolAt(), uniqueName()];
    await pool.put(name, bytes);
    onTestFinished(async () => void (await pool.remove(name)));
    const expectUnchanged = async () => {
      const status = { usedBytes: bytes.length, connections: 0 };
      await eventually(async () => expect((await pool.list()).pools).toMatchObject([status]));
      expect(digest(await pool.get(name))).toBe(digest(bytes));
    };
    return { pool, name, expectUnchanged };
  }

  test("what is put on either side can be got on the other", async () => {
    const sides = [await poolAt(), await poolAt(dpu().socket)];
    for (const [at, length] of [0, 1, MiB, 5 * MiB + 3].entries()) {
      const bytes = contentOf(at + 1, length);
      expect(await sides[at % 2].put("a", bytes)).toMatchObject({ name: "a", dpu: "dpu0", length });
      expect(digest(await sides[1 - (at % 2)].get("a"))).toBe(digest(bytes));
    }
    const into = new Float64Array(2);
    await sides[0].put("a", Float64Array.of(0, 1.5, 2.5).subarray(1));
    await sides[0].get("a", { into });
    expect([...into]).toEqual([1.5, 2.5]);
    expect((await failureOf(sides[0].get("a", { into: new Uint8Array(3) }))).message).toMatch(
      /has 16 bytes, and into has 3/,
    );
    await sides[1].remove("a");
    expect((await failureOf(sides[0].get("a"))).code).toBe("NOT_FOUND");
    for (const name of ["", "a\nb", "é".repeat(128)]) {
      expect((await failureOf(sides[0].put(name, into))).code).toBe("INVALID_ARGUMENT");
    }
  });

  test("copies that run at once keep their own bytes", async () => {
    const pool = await poolAt();
    const copy = async (at: number) => {
      const bytes = contentOf(at + 1, MiB + at);
      await pool.put(`${at}`, bytes);
      expect(digest(await pool.get(`${at}`))).toBe(digest(bytes));
      await pool.remove(`${at}`);
    };
    await Promise.all(range(12).map(copy));
  });

  test("a name is its user's own, and root sees all", async () => {
    const [ann, bob, root] = await Promise.all(["ann", "bob", "root"].map(clientAs));
    await ann.pool.put("a", Uint8Array.of(1));
    for (const call of [bob.pool.get, bob.pool.remove])
      expect((await failureOf(call.call(bob.pool, "a"))).code).toBe("NOT_FOUND");
    await bob.pool.put("a", Uint8Array.of(2));
    expect([...(await ann.pool.get("a"))]).toEqual([1]);
    expect((await bob.pool.list()).segments).toMatchObject([{ user: "bob" }]);
    expect((await root.pool.list()).segments).toMatchObject([{ user: "ann" }, { user: "bob" }]);
    const annsAs = async (name: string) => {
      const { ca, key, cert } = await lab().authority.issue({ kind: "user", name });
      return getSegment(grpcRoute(host().address, { ca, key, cert }), { ...keyOf("a"), user: "ann" }, () => () => {});
    };
    expect((await failureOf(annsAs("bob"))).code).toBe("PERMISSION_DENIED");
    expect((await annsAs("root")).user).toBe("ann");
    await Promise.all([ann, bob].map(({ pool }) => pool.remove("a")));
  });

  test("a put that is too big, short, long or cancelled changes nothing", async () => {
    const { pool, name, expectUnchanged } = await stored(contentOf(1, 4 * MiB));
    expect(await failureOf(pool.put(name, new Uint8Array(13 * MiB)))).toMatchObject({
      code: "RESOURCE_EXHAUSTED",
      message: expect.stringMatching(/^the pool is full: 13 MiB are needed, and 12 MiB of 16 MiB are free, as the old/),
    });
    const session = new Session(laneRoute(host().socket));
    onTestFinished(() => session.close(new Error("the test is over") as any));
    for (const length of [99, 101]) {
      const [segment, chunks] = [{ key: keyOf(name), length }, [contentOf(2, 100)]];
      for (const put of [
        () => putSegment(terms(), segment, chunks),
        () => putShared(terms(), session, segment, chunks),
      ]) {
        expect((await failureOf(put())).message).toMatch(/were sent; nothing has changed/);
      }
    }
    // At the last moment: only the end of the stream is still to come.
    for (const from of [pool, (await clientAs(userInfo().username)).pool]) {
      const stop = new AbortController();
      const onProgress = (bytes: number, length: number) => bytes === length && stop.abort();
      const cancelled = from.put(name, contentOf(2, 8 * MiB), { signal: stop.signal, onProgress });
      expect((await failureOf(cancelled)).code).toBe("CANCELLED");
      await expectUnchanged();
    }
  });

  test("a segment longer than the shared buffer is the same through it and through gRPC", async () => {
    const ways = [await poolAt(), (await clientAs(userInfo().username)).pool];
    for (const [at, from] of ways.entries()) {
      const bytes = contentOf(at + 1, 13 * MiB + 5);
      await from.put("long", bytes);
      for (const to of ways) expect(digest(await to.get("long"))).toBe(digest(bytes));
      await from.remove("long");
    }
  });

  const move = (offset: number, length: number) => ({ move: { offset, length } });
  test.each([
    ["starts with a Move", undefined, [move(0, 1)], /must be Begin/],
    ["moves outside its buffer", 100, [move(199, 2)], /outside the buffer/],
    ["moves too much", 100, [move(0, 100), move(0, 1)], /more than the segment's 100 bytes/],
    ["begins twice", 100, [{ begin: {} }], /only Move/],
    ["ends with no Commit", 100, [move(0, 100)], /^OK$/],
  ])("a Copy that %s changes nothing", async (_, putLength, later, outcome) => {
    const { name, expectUnchanged } = await stored(contentOf(1, MiB));
    const client = new SegmentsClient(`unix:${host().socket}`, ChannelCredentials.createInsecure());
    onTestFinished(() => client.close());
    const call = client.copy().on("error", () => {});
    const ended = new Promise<any>((resolve) => call.resume().on("status", resolve));
    for (const step of [...(putLength ? [{ begin: { key: keyOf(name), putLength } }] : []), ...later]) {
      call.write(SegmentsCopyRequest.fromPartial({ step: { $case: Object.keys(step)[0], ...step } as any }));
    }
    call.end();
    expect((await ended).details).toMatch(outcome);
    await expectUnchanged();
  });

  test("a get is not disturbed by a put and a remove, and one that is given up holds nothing", async () => {
    const pool = await poolAt();
    const [bytes, got] = [contentOf(1, 12 * MiB), Buffer.alloc(12 * MiB)];
    await pool.put("a", bytes);
    await failureOf(pool.get("a", { into: new Uint8Array(1) }));
    await getSegment(terms(), keyOf("a"), async () => {
      await pool.put("a", contentOf(2, MiB));
      await pool.remove("a");
      return (chunk, offset) => got.set(chunk, offset);
    });
    expect(digest(got)).toBe(digest(bytes));
    await eventually(async () => expect((await pool.list()).pools).toMatchObject([{ usedBytes: 0, connections: 0 }]));
  });

  test("the commands of the docs put, list, get and remove", () => {
    const cwd = newFolder();
    writeFileSync(join(cwd, "weights.bin"), contentOf(1, 3 * MiB));
    const docs = readFileSync(new URL("../../../../docs/clients/pool.md", import.meta.url), "utf8");
    const script = /```sh\n(offramp segments put.*?)```/s.exec(docs)![1];
    const { status, stdout, stderr } = spawnSync("bash", ["-eo", "pipefail", "-c", script], {
      cwd,
      env: lab().env,
      encoding: "utf8",
    });
    expect({ status, stderr }).toEqual({ status: 0, stderr: "" });
    expect(stdout).toMatch(/^dpu0 +persistent, \w+ +6.1 MiB +9.9 MiB +2 +0 /m);
    expect(stdout).toMatch(/^USER +POOL +HOLDS +SHARE\n\S+ +dpu0 +6.1 MiB +16 MiB$/m);
    expect(stdout).toMatch(/^weights +\S+ +dpu0 +3 MiB +0 +20\d\d-/m);
    expect(stdout).toMatch(/^weights.bin\nRemoved "weights"/m);
    expect(digest(readFileSync(join(cwd, "copy.bin")))).toBe(digest(contentOf(1, 3 * MiB)));
  });

  test("the program of the docs runs", () => {
    const docs = readFileSync(new URL("../../../../docs/clients/pool.md", import.meta.url), "utf8");
    const args = ["--input-type=module", "-e", /```js\n(.*?)```/s.exec(docs)![1]];
    const { stdout, stderr } = spawnSync(process.execPath, args, { env: lab().env, encoding: "utf8" });
    expect(stripVTControlCharacters(stdout + stderr)).toBe(`${16 * MiB - 65536} 24\n`);
  });

  test("a command that fails says why, and leaves the file alone", () => {
    const cwd = newFolder();
    const run = (...args: string[]) => offramp(["segments", ...args], { cwd, env: lab().env });
    writeFileSync(join(cwd, "kept"), "kept");
    expect(run("get", "none", "kept")).toMatchObject({ status: 1, stderr: expect.stringMatching(/no segment "none"/) });
    expect([readdirSync(cwd), readFileSync(join(cwd, "kept"), "utf8")]).toEqual([["kept"], "kept"]);
    expect(run("put", "a", "none")).toMatchObject({
      status: 1,
      stderr: expect.stringMatching(/^offramp: cannot read none/),
    });
    expect(run("put", "a", "/dev/zero").stderr).toMatch(/the pool is full/);
    const env = { ...lab().env, TMPDIR: join(cwd, "none") };
    expect(offramp(["segments", "put", "a", "/dev/null"], { cwd, env }).stderr).toMatch(/cannot save .*set TMPDIR/);
    expect(JSON.parse(run("put", "a", "kept", "--json").stdout)).toMatchObject({ name: "a", length: 4 });
    const { status, stdout } = run("remove", "none", "a", "--json");
    expect([status, JSON.parse(stdout)]).toMatchObject([
      1,
      { segments: [{ name: "a" }], errors: [expect.stringMatching(/none/)] },
    ]);
  });

  test("with a damaged index the agent serves and says why, and the pool returns once the index is restored", async () => {
    const { pool, name, expectUnchanged } = await stored(contentOf(1, MiB));
    const index = join(dirname(dpu().config), "state/pool/offramp-pool.index");
    await dpu().stop("SIGKILL");
    expect((await failureOf(pool.get(name))).code).toBe("UNAVAILABLE");
    const good = readFileSync(index, "latin1");
    writeFileSync(index, good.replace(name, name.toUpperCase()));
    await dpu().start();
    await lab().paired();
    expect((await failureOf(pool.put("b", new Uint8Array(1)))).message).toContain(`${index} is damaged`);
    expect(offramp(["status"], { env: lab().env }).stdout).toContain(`dpu0: ${index} is damaged`);
    writeFileSync(index, good);
    await expectUnchanged();
  });

  test("a put changes nothing if the host's agent dies during it", async () => {
    const [bytes, name] = [contentOf(1, MiB), uniqueName()];
    await (await poolAt()).put(name, bytes);
    const local = await poolAt(dpu().socket);
    async function* chunks() {
      yield contentOf(2, MiB);
      await eventually(async () => expect((await local.list()).pools).toMatchObject([{ connections: 1 }]));
      await host().stop("SIGKILL");
    }
    expect((await failureOf(putSegment(terms(), { key: keyOf(name), length: 2 * MiB }, chunks()))).code).toBe(
      "UNAVAILABLE",
    );
    await eventually(async () =>
      expect((await local.list()).pools).toMatchObject([{ usedBytes: MiB, connections: 0 }]),
    );
    expect(digest(await local.get(name))).toBe(digest(bytes));
  });
});

describe("a host with two DPUs", () => {
  const lab = useLab({ dpusPerNode: [2], config: { pool: { limit_bytes: "12 MiB" } } });

  test("a user has a third of each pool, whoever puts, and sees only their own use of it", async () => {
    const { host } = lab().nodes[0];
    const credentialsOf = (name: string) => lab().authority.issue({ kind: "user", name });
    const [ann, bob, root] = await Promise.all(["ann", "bob", "root"].map(credentialsOf));
    const poolOf = async (tls: any) => (await clientOf({ address: host.address, tls })).pool;
    const [anns, bobs] = await Promise.all([ann, bob].map(poolOf));
    await anns.put("a", new Uint8Array(4 * MiB));
    await bobs.put("a", new Uint8Array(MiB), { dpu: "dpu0-1" });
    const forAnn = { key: { name: "b", user: "ann", dpu: "" }, length: 1 };
    const byRoot = () => putSegment(grpcRoute(host.address, root), forAnn, [Uint8Array.of(1)]);
    for (const put of [() => anns.put("b", Uint8Array.of(1)), byRoot]) {
      expect(await failureOf(put())).toMatchObject({
        code: "RESOURCE_EXHAUSTED",
        message: expect.stringMatching(/^a user's share of the pool is 4 MiB, and ann holds 4 MiB .*pool.share_bytes/),
      });
    }

    const sharesFor = async (tls: any) =>
      (await rpc(tlsChannel(host.address, tls), NodeService.listLimits)).limits
        .filter(({ name }) => name === "pool.share_bytes")
        .map(({ user, dpu, used, limit }) => `${user} ${dpu} ${used / MiB} ${limit / MiB}`)
        .sort();
    expect(await sharesFor(bob)).toEqual(["bob dpu0-1 1 4"]);
    expect(await sharesFor(root)).toEqual(["ann dpu0 4 4", "bob dpu0-1 1 4"]);
    expect((await bobs.list()).pools).toMatchObject([{ shareBytes: 4 * MiB, usage: [] }, { usage: [{ user: "bob" }] }]);
    await Promise.all([anns, bobs].map((pool) => pool.remove("a")));
  });

  test("a DPU segment with no name is no part of the share", async () => {
    const [{ client, group }] = await joinAll(lab(), 1);
    await group.allocateSegment(0, { bytes: 5 * MiB, side: "dpu" });
    expect((await client.pool.list()).pools).toMatchObject([{ usage: [] }, { usage: [] }]);
  });

  test("a name is found on either, and never guessed at", async () => {
    const { host, dpus } = lab().nodes[0];
    const { pool } = await clientOf({ socket: host.socket });
    expect((await pool.put("a", Uint8Array.of(1))).dpu).toBe("dpu0");
    await pool.put("b", Uint8Array.of(2), { dpu: "DPU0-1" });
    expect((await pool.put("b", contentOf(3, 3 * MiB))).dpu).toBe("dpu0-1");
    expect(digest(await pool.get("b"))).toBe(digest(contentOf(3, 3 * MiB)));
    await pool.put("a", Uint8Array.of(4), { dpu: "dpu0-1" });
    expect((await failureOf(pool.get("a"))).message).toMatch(/^dpu0 and dpu0-1 each hold/);
    expect((await failureOf(pool.get("a", { dpu: "dpu9" }))).message).toMatch(/no DPU called "dpu9"/);

    await dpus[1].stop();
    await eventually(async () =>
      expect((await failureOf(pool.get("b"))).message).toMatch(/only 1 of this host's 2 cards/),
    );
    expect([...(await pool.get("a", { dpu: "dpu0" }))]).toEqual([1]);
    expect((await pool.list()).pools).toMatchObject([
      { error: "" },
      { dpu: "dpu0-1", error: expect.stringMatching(/not paired/) },
    ]);
  });
});

test("only a long copy reports its progress", async () => {
  vi.useFakeTimers({ toFake: ["performance"] });
  onTestFinished(() => void vi.useRealTimers());
  async function linesOf(stepMs: number) {
    const lines: string[] = [];
    const copy = async (progress: (bytes: number, length: number) => void) =>
      range(8).forEach((step) => (vi.advanceTimersByTime(stepMs), progress((step + 1) * MiB, 8 * MiB)));
    await withProgress(copy, { write: (line) => lines.push(line) });
    return lines;
  }
  expect(await linesOf(100)).toEqual([]);
  expect(await linesOf(1000)).toEqual(
    ["1 MiB of 8 MiB (12%)", "6 MiB of 8 MiB (75%)", "8 MiB of 8 MiB (100%)"].map((line) => `${line}, 1 MiB/s\n`),
  );
});
