import { userInfo, totalmem } from "node:os";
import { describe, expect, test } from "vitest";
import { VERSION } from "../../../../common/versions.js";
import {
  eventually,
  groupsOf,
  hostsOf,
  logOf,
  offramp,
  recordOf,
  saying,
  termsFor,
} from "../../core/groups/failures/support.js";
import { failureOf, hostSockets, joinAll, range, spawnRank, uniqueName, useLab } from "../../../support/cluster.js";

const lab = useLab();

async function status(...args: string[]) {
  const { status, stdout, stderr } = await offramp(lab(), "status", ...args);
  expect({ status, stderr }).toEqual({ status: 0, stderr: "" });
  return stdout;
}
const cells = (text: string) => text.split("\n").map((line) => line.trim().split(/ {2,}/));

describe("offramp status", () => {
  test("shows both sides of every node, with inventory and load", async () => {
    const machine = (address: string) => [
      saying(/^BlueField-\d$/),
      address,
      saying(/^\d+ x \S/),
      saying(/^\d+%$/),
      saying(/B of .*B$/),
      VERSION,
    ];
    const [agents, pools] = (await status()).trim().split("\n\n");
    expect(cells(pools).map((row) => row.slice(0, -1))).toEqual([
      ["POOL", "KIND", "USED", "FREE", "SEGMENTS", "CONNECTIONS"],
      ...lab().nodes.map(({ dpu }) => [dpu!.name, saying(/^persistent/), "0 B", "128 MiB", "0", "0"]),
    ]);
    expect(cells(agents)).toEqual([
      ["NODE", "SIDE", "NAME", "STATE", "CARD", "ADDRESS", "CPU", "LOAD", "MEMORY FREE", "VERSION"],
      ...lab().nodes.flatMap(({ name, host, dpu }) => [
        [name, "host", host.name, "serving", ...machine(host.address)],
        [name, "dpu", dpu!.name, "paired (dma, emulated)", ...machine(dpu!.address)],
      ]),
    ]);
  });

  test("--json says the same, from the DPU's side too", async () => {
    const { agents, errors } = JSON.parse(await status("--json", "--socket", lab().nodes[1].dpu!.socket));
    expect(errors).toEqual([]);
    expect(agents).toMatchObject([
      {
        agent: { side: "dpu", name: "dpu1" },
        pairings: [{ state: "paired", link: "dma", peer: { side: "host", name: "host1" } }],
      },
    ]);
    for (const { inventory, load } of [agents[0].agent, agents[0].pairings[0].peer]) {
      expect(inventory).toMatchObject({ architecture: process.arch, memoryBytes: totalmem() });
      for (const figure of [inventory.cores, load.memoryAvailableBytes, load.agentResidentBytes])
        expect(figure).toBeGreaterThan(0);
    }
  });
});

describe("offramp status --groups", () => {
  test("says when there are none", async () => {
    expect(await status("--groups")).toBe("No groups.\n");
  });

  test("shows a group's user, job, pids, recent and pending calls, and whom it waits for; and logs it when it fails", async () => {
    const terms = { ...termsFor(lab(), 2), job: "1234.0" };
    const ranks = hostSockets(lab(), 2).map((socket, rank) => spawnRank(socket, { ...terms, rank }));
    await Promise.all(ranks.map(({ run }) => run(`await group.allreduce(new Float32Array(256), { op: "max" })`)));
    const failure = failureOf(ranks[0].run("await group.broadcast(new Uint8Array(5), { root: 1 })"));
    await eventually(async () => expect((await recordOf(hostsOf(lab()), terms.name))?.awaitedRanks).toEqual([1]));

    const time = saying(/^[\d.]+ m?s$/);
    expect(cells((await status("--groups")).trim())).toEqual([
      [`Group "${terms.name}" of 2, user ${userInfo().username}, job 1234.0`],
      ["waiting for rank 1"],
      ["waiting for agreement from the dpu agent of node1 (dpu1)"],
      ["RANK", "PID", "ENGINE", "WAY", "CALL", "STATE", "TIME"],
      ["0", `${ranks[0].pid}`, "dpu0", "direct", "#0 allreduce 1 KiB f32 max", "done", time],
      ["#1 broadcast 5 B u8 root 1", "pending", time],
      ["1", `${ranks[1].pid}`, "dpu1", "direct", "#0 allreduce 1 KiB f32 max", "done", time],
    ]);

    const group = { name: terms.name, user: userInfo().username, job: "1234.0", size: 2 };
    const recent = [{ sequence: 0, collective: "allreduce", type: "f32", op: "max", bytes: 1024 }];
    const waiter = { rank: 0, pid: ranks[0].pid, recent, pending: [{ sequence: 1, collective: "broadcast", root: 1 }] };
    expect(JSON.parse(await status("--groups", "--json")).groups).toMatchObject([
      { ...group, awaitedRanks: [1], ranks: [waiter, { rank: 1, pid: ranks[1].pid, recent, pending: [] }] },
    ]);

    ranks[1].signal("SIGKILL");
    await failure;
    expect(await status("--groups")).toMatch(/ended with PEER_LOST: lost rank 1.*\n(.*\n)*.*#1 broadcast.* PEER_LOST /);
    const logged = logOf(lab().nodes[0].host).filter((entry) => entry.group?.name === terms.name);
    expect(logged).toMatchObject([
      { msg: "a group failed", group: { ...group, error: { code: "PEER_LOST", ranks: [1] }, ranks: [waiter] } },
    ]);
  });

  test("keeps only the last calls, and names the rank that a receive waits for", async () => {
    const name = uniqueName();
    const groups = groupsOf(await joinAll(lab(), 3, { name }));
    await Promise.all(range(40).flatMap(() => groups.map((group) => group.barrier())));
    void failureOf(groups[0].receive(new Uint8Array(1), { from: 2 }));
    const record = await eventually(async () => {
      const record = await recordOf(hostsOf(lab()), name);
      expect(record!.awaitedRanks).toEqual([2]);
      return record!;
    });
    expect(record.ranks[1].recent.map(({ sequence }) => sequence)).toEqual(range(40).slice(-16));
  });

  test("prints names and reasons as text, whatever they hold", async () => {
    const [group] = groupsOf(await joinAll(lab(), 1, { name: "a\nb\x1b[2J", job: "\x1b[31m" }));
    group.abort("\x1b[0m\nGroup");
    await failureOf(group.barrier());
    const text = await status("--groups");
    expect(text).not.toContain("\x1b");
    expect(text.match(/^Group/gm)).toHaveLength(1);
  });
});

test("offramp status says why a DPU is unpaired, and fails if an agent does not answer", async () => {
  const [first, second] = lab().nodes;
  await Promise.all([first.dpu!.stop(), second.host.stop()]);
  const { status, stdout, stderr } = await offramp(lab(), "status");
  expect(stdout).toMatch(/dpu0 +unpaired/);
  expect(stdout).toMatch(/^dpu0: its data link is down/m);
  expect(stderr).toContain(`cannot reach the agent at ${second.host.socket}`);
  expect(status).toBe(1);
});
