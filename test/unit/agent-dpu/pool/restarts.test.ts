// Named segments across kills of real agents and programs. The DPU's agent is killed KILLS / 3 times; see crashes.ts.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { parse, stringify } from "smol-toml";
import { expect, onTestFinished, test } from "vitest";
import { getStatus } from "../../../../cli/agent-status.js";
import { Random } from "../../core/schedules/random.js";
import { clientOf, failureOf, joinAll, range, useLab } from "../../../support/cluster.js";
import { KILLS, KILL_SEED, allowed, resultOf, type Step } from "./crashes.js";
import { MiB, contentOf, digest } from "./support.js";

const lab = useLab({
  nodes: 2,
  config: { pool: { limit_bytes: "16 MiB", share_bytes: "16 MiB", region_bytes: "1 MiB" } },
});
const poolOf = async (node: number) => (await clientOf({ socket: lab().nodes[node].host.socket })).pool;

test("a rank writes another's named segment, a get reads it, and a full pool refuses a new one", async () => {
  const [writer, owner] = await joinAll(lab(), 2);
  const bytes = await writer.client.allocate(Uint8Array, 3 * MiB);
  bytes.set(contentOf(1, bytes.length));
  const segment = await owner.group.allocateSegment(1, { name: "shared", bytes: bytes.length });
  await segment.register(0);
  const queue = writer.group.queue(0);
  queue.write(bytes, { rank: 1, segment: 1 }, { notify: { id: 0 } });
  await Promise.all([queue.wait(), segment.waitSome()]);
  await segment.flush();
  const { pool } = owner.client;
  expect(digest(await pool.get("shared"))).toBe(digest(bytes));
  expect((await failureOf(pool.remove("shared"))).code).toBe("FAILED_PRECONDITION");
  expect((await failureOf(owner.group.allocateSegment(2, { name: "big", bytes: 14 * MiB }))).message).toMatch(
    /^the pool is full/,
  );
  expect((await pool.list()).segments).toMatchObject([{ name: "shared", dpu: "dpu1", connections: 1 }]);
  expect((await writer.client.pool.list()).segments).toEqual([]);
  await segment.delete();
  await pool.remove("shared");
});

test(
  "a DPU's agent that is killed while busy comes back with all that was flushed",
  { timeout: 60_000 + KILLS * 20_000 },
  async () => {
    const { host, dpu } = lab().nodes[0];
    const random = new Random(KILL_SEED);
    const length = 2 * MiB + 5;
    const pool = await poolOf(0);
    const flushed = { put: Buffer.alloc(length) as Buffer, write: Buffer.alloc(length) as Buffer };
    for (const [name, bytes] of Object.entries(flushed)) await pool.put(name, bytes);
    let version = 0;
    for (const kill of range(Math.ceil(KILLS / 3))) {
      const [{ client, group }] = await joinAll(lab(), [host.socket]);
      const segment = await group.allocateSegment(0, { name: "write" });
      const ways = {
        put: (bytes: Buffer) => pool.put("put", bytes),
        write: (bytes: Buffer) => segment.put(bytes).then(() => segment.flush()),
      };
      const work = async (action: "put" | "write") => {
        const step: Step = { action, version: ++version, length };
        const failure = await ways[action](resultOf(step)!).then(
          () => undefined,
          (error) => error,
        );
        if (failure) return { action, step, code: failure.code };
        flushed[action] = resultOf(step)!;
      };
      const untilFailure = async (action: "put" | "write"): Promise<any> =>
        (await work(action)) ?? untilFailure(action);
      expect(await Promise.all([work("put"), work("write")])).toEqual([undefined, undefined]);
      const working = Promise.all([untilFailure("put"), untilFailure("write")]);
      await sleep(random.below(100));
      await dpu!.stop("SIGKILL");
      const cut = await working;
      await client.close();
      await dpu!.start();
      await lab().paired();
      for (const { action, step, code } of cut as { action: "put" | "write"; step: Step; code: string }[]) {
        expect(["UNAVAILABLE", "PEER_LOST"]).toContain(code);
        const found = Buffer.from(await pool.get(action));
        expect(allowed(flushed[action], step, found), `KILL_SEED=${KILL_SEED}, kill ${kill}, ${action}`).toBe(true);
        flushed[action] = found;
      }
    }
    for (const name of Object.keys(flushed)) await pool.remove(name);
  },
);

test("the checkpoint example, killed and resumed, gives the result of an uninterrupted run", async () => {
  /** One rank is killed once rank 0 has said `fatal`, and the other then fails by itself. */
  async function run(steps: number, fatal?: string) {
    const example = fileURLToPath(new URL("../../../../docs/examples/checkpoint.js", import.meta.url));
    const ranks = lab().nodes.map(({ host }, rank) => {
      const env = { ...lab().env, OFFRAMP_SOCKET: host.socket, RANK: `${rank}`, WORLD_SIZE: "2" };
      const child = spawn(process.execPath, [example, `${steps}`], {
        env,
        stdio: ["ignore", "pipe", fatal ? "ignore" : "inherit"],
      });
      onTestFinished(() => void child.kill("SIGKILL"));
      return { child, exited: once(child, "exit") };
    });
    const lines = [];
    for await (const line of createInterface(ranks[0].child.stdout!)) {
      if (lines.push(line) && line === fatal) ranks[1].child.kill("SIGKILL");
    }
    await Promise.all(ranks.map(({ exited }) => exited));
    return lines;
  }
  expect((await run(1e6, "saved step 20"))[0]).toBe("starting");
  const pools = await Promise.all(range(2).map(poolOf));
  // A dead rank's last put may still be on its way.
  for (const pool of pools)
    await expect.poll(async () => (await pool.list()).pools).toMatchObject([{ connections: 0 }]);
  const newestOf = async (rank: number) => {
    const both = await Promise.all(range(2).map((at) => pools[rank].get(`checkpoint/${rank}-of-2/${at}`)));
    return Math.max(...both.map(({ buffer }) => new Float64Array(buffer)[0]));
  };
  const step = Math.min(await newestOf(0), await newestOf(1));
  // As if the crash had come when rank 0 had made its next checkpoint, and rank 1 had not.
  await pools[0].put(`checkpoint/0-of-2/${(step / 10 + 1) % 2}`, new Float64Array(100_001).fill(step + 10));
  const [resumed, whole] = [await run(step + 15), await run(step + 15)];
  expect([whole[0], whole.at(-1)]).toEqual(["starting", expect.stringMatching(/^result 0\.\d+$/)]);
  expect([resumed[0], resumed.at(-1)]).toEqual([`resuming after step ${step}`, whole.at(-1)]);
  expect((await pools[0].list()).segments).toEqual([]);
});

test("segments outlast a change of the DPU's name and address", async () => {
  const dpu = lab().nodes[1].dpu!;
  const pool = await poolOf(1);
  await pool.put("a", contentOf(1, MiB));
  await dpu.stop();
  const config: any = parse(readFileSync(dpu.config, "utf8"));
  const { port, data_port } = config.network;
  writeFileSync(
    dpu.config,
    stringify({ ...config, name: "moved", network: { ...config.network, port: data_port, data_port: port } }),
  );
  await dpu.start();
  await lab().paired();
  expect((await getStatus(dpu.socket)).agent!.address).not.toBe(dpu.address);
  expect((await pool.list()).segments).toMatchObject([{ name: "a", dpu: "moved" }]);
  expect(digest(await pool.get("a"))).toBe(digest(contentOf(1, MiB)));
});
