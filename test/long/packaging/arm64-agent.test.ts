// The arm64 .deb's agent on an emulated Cortex-A72, as in a BlueField-2, beside x86 hosts and an x86 DPU.
// It runs under qemu-user, so it does not cover RDMA, jobs, 64 KiB pages or Arm's weaker memory ordering.
import { execFile } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { afterAll, beforeAll, expect, test } from "vitest";
import { getStatus } from "../../../cli/agent-status.js";
import { packagePath } from "../../../common/versions.js";
import { TestClients, about, start } from "../../unit/core/engine/collectives/support.js";
import { clientOf, joinAll, useLab } from "../../support/cluster.js";
import { NAMES, REDUCING, Staged, modelOf, noise, sameBits, type Spec } from "../../support/model.js";
import { REDUCTIONS, bytesOf } from "../../support/oracle.js";

const ROOT = packagePath(".tools/arm-node");
const run = async (program: string, ...args: string[]) =>
  (await promisify(execFile)(program, args, { timeout: 600_000 })).stdout.trim();

const folder = mkdtempSync(join(tmpdir(), "offramp-arm64-"));
afterAll(() => rmSync(folder, { recursive: true }));
const lab = useLab({ link: "tcp", config: { tuning: { workers: 2 } } });

beforeAll(async () => {
  await run(packagePath("scripts/fetch-arm-node.sh"), ROOT);
  const built = await run(process.execPath, packagePath("packaging/package.js"), "--arch", "arm64", "--out", folder);
  await run("dpkg-deb", "--extract", built.split("\n").at(-1)!, folder);
  const dpu = lab().nodes[1].dpu!;
  await dpu.stop();
  // In place of the lab's Node and CLI. With no compiler, the addons must be those of the package.
  const script =
    'r=$1 cli=$2; shift 4; CXX=false exec qemu-aarch64 -cpu cortex-a72 -L "$r" "$r/usr/bin/node" "$cli" "$@"';
  dpu.enter.push("sh", "-c", script, "arm64", ROOT, join(folder, "usr/lib/offramp/dist/cli/main.js"));
  await dpu.start();
  await lab().paired();
}, 900_000);

async function check(specs: Spec[]) {
  const testClients = new TestClients(lab(), 2 ** 26);
  const actors = await testClients.join(["host0", "host1", "host1", "dpu1"]);
  for (const spec of specs) {
    testClients.reset();
    const staged = modelOf(spec, actors.length).map((part, rank) => new Staged(part, [actors[rank].allocated]));
    const results = await Promise.all(actors.map((actor, rank) => start(actor, spec.name, staged[rank])));
    expect(results.map(({ executedOn }) => executedOn)).toEqual(actors.map(() => "dpu"));
    const twinOf = (rank: number) => (spec.name === "allreduce" && rank > 0 ? staged[0] : undefined);
    staged.forEach((own, rank) => about({ rank, ...spec }, () => own.assertDone(twinOf(rank))));
  }
}

test("it pairs with an x86 host", async () => {
  const [{ peer }] = (await getStatus(lab().nodes[1].host.socket)).pairings;
  expect(peer!.inventory!.architecture).toBe("arm64");
});

test.each([34, 20_002])("every type and op gives the same bits on both architectures, in %i elements", (count) =>
  check(REDUCTIONS.map((reduction, seed) => ({ name: "allreduce", ...reduction, count, seed }))),
);

test("every collective is right, in two threads", () =>
  check(
    NAMES.map((name, seed) => ({
      name,
      type: "f32",
      op: REDUCING.includes(name) ? "sum" : undefined,
      count: 1_200_002,
      seed,
    })),
  ));

test("a segment in its memory is written, read and added to", async () => {
  const ranks = await joinAll(lab(), 2);
  const bytes = bytesOf(noise("u8", 3_000_000, 1));
  await Promise.all(ranks.map(({ group }) => group.createSegment(0, { bytes: 8 + bytes.length, side: "dpu" })));
  const { client, group } = ranks[0];
  const [out, back] = await Promise.all([0, 1].map(() => client.allocate(Uint8Array, bytes.length)));
  out.set(bytes);
  const [word, queue] = [{ rank: 1, segment: 0 }, group.queue()];
  queue.write(out, { ...word, offset: 8 });
  await queue.wait();
  queue.read(back, { ...word, offset: 8 });
  await queue.wait();
  expect(sameBits(back, bytes)).toBe(true);
  expect([await group.fetchAdd(word, 2n ** 40n), await group.fetchAdd(word, 0)]).toEqual([0n, 2n ** 40n]);
});

test("its pool keeps what a host puts", async () => {
  const { pool } = await clientOf({ socket: lab().nodes[1].host.socket });
  const bytes = bytesOf(noise("u8", 3_000_000, 2));
  await pool.put("kept", bytes);
  expect(sameBits(await pool.get("kept"), bytes)).toBe(true);
});
