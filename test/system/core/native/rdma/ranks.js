// Direct ranks, on the agents that agents.js has started.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { listGroups } from "../../../../../dist/cli/agent-status.js";
import { formatGroups } from "../../../../../dist/cli/status/groups.js";
import { allreduce, dpu1, grantsOf, host0, host1, join, stateOf, untilPaired } from "./agents.js";
import { allEnded, lookAt, startRanks } from "./programs.js";
import { bytesOverTcp, eventually, objectsOf, withMemlock } from "./support.js";
import { ACCESS, tracing } from "./trace.js";

/** As in rank.c. */
const BYTES = 4 * 25013;
/** Rank 1 has the DPU that is a process of its own. */
const start = (...given) => startRanks([host0, host1], ...given);
const play = async (program, ...scenarios) => {
  for (const scenario of scenarios) await allEnded(start(program, scenario));
};
const statusOf = async ({ socket }) => formatGroups((await listGroups(socket)).groups);

/** Runs `work` beside another job's direct ranks. They go on, and the DPU keeps nothing of the lanes that `work` made. */
async function harmlessly(work) {
  const bystanders = await join();
  const call = () => Promise.all(bystanders.map((member) => allreduce(member, 20_000)));
  const domains = () => objectsOf(dpu1.pid, "pd").map(({ pdn }) => pdn);
  await call();
  const before = new Set(domains());
  await work();
  await call();
  await eventually(() => assert.ok(domains().every((domain) => before.has(domain))));
}

/** A group of one needs no link to another engine, so all that its DPU pins is for the lane. */
export async function connecting() {
  await tracing("cm_send_req", (requests) =>
    tracing("pin", async (pins) => {
      await lookAt(startRanks([host1], "rank", "joins"), "joined", () => {
        const ofDpu = pins().filter(({ thread }) => existsSync(`/proc/${dpu1.pid}/task/${thread}`));
        assert.deepEqual(
          ofDpu.map(({ access }) => access & (ACCESS.remoteRead | ACCESS.remoteWrite)),
          [0, 0],
        );
        assert.deepEqual(
          requests().map(({ tos }) => tos),
          [106, 106],
        );
      });
    }),
  );
}

export async function anyMemory() {
  const before = bytesOverTcp();
  await play("memory", "anywhere");
  assert.ok(bytesOverTcp() - before < 150_000, `${bytesOverTcp() - before} bytes went over TCP`);
}

export const oddMemory = () => play("memory", "remapped", "unaligned", "read_only");
export const badPointers = () => play("memory", "bad_pointers");
export const oneSided = () => play("one-sided", "forking");

export async function mappedFiles() {
  await play("memory", "mapped_file");
  await play("rank", "unpinnable");
}

export async function pins() {
  const before = grantsOf(host0);
  await tracing("pin", async (pins) => {
    const ranks = start("rank", "pins");
    await lookAt(ranks, "calling", async () => {
      assert.match(await statusOf(host0), new RegExp(`0 +${ranks[0].pid} +dpu0 +direct`));
      assert.deepEqual(grantsOf(host0), before);
    });
    const { remoteRead, remoteWrite, relaxed } = ACCESS;
    const accesses = pins()
      .filter(({ thread, length }) => thread === ranks[0].pid && length > 1)
      .map(({ length, access }) => [length, access & (remoteRead | remoteWrite | relaxed)]);
    // The call's input and output; then the allocation and the registered memory, once for two calls each.
    const both = [BYTES, remoteRead | remoteWrite | relaxed];
    assert.deepEqual(accesses, [[BYTES, remoteRead | relaxed], both, both, both]);
  });
}

export async function stripes() {
  const ranks = start("rank", "striped");
  let domain;
  await lookAt(ranks, "summed", () => {
    const numbers = objectsOf(ranks[1].pid, "qp").map(({ lqpn }) => lqpn);
    const all = objectsOf(dpu1.pid, "qp");
    const queues = all.filter(({ rqpn }) => numbers.includes(rqpn));
    domain = queues[0].pdn;
    assert.equal(new Set(queues.map(({ pid }) => pid)).size, 2);
    assert.deepEqual(
      all.filter(({ pdn }) => pdn === domain),
      queues,
    );
    // A thread pins its staging when it first moves a rank's bytes.
    const slabs = objectsOf(dpu1.pid, "mr").filter(({ pdn, mrlen }) => pdn === domain && mrlen > 1);
    assert.equal(new Set(slabs.map(({ pid }) => pid)).size, 2);
  });
  await eventually(() => assert.ok(!objectsOf(dpu1.pid, "pd").some(({ pdn }) => pdn === domain)));
}

export async function forks() {
  await play("memory", "forks");
  await allEnded(start("rank", "fork_safe", () => ({ env: { FORK_INIT: 1, RDMAV_USE_MADVISE: 1 } })));
}

export const forgedKeys = () => harmlessly(() => play("rank", "forged_keys"));

export const killedRank = () =>
  harmlessly(() => {
    const [survivor, victim] = start("rank", "killed");
    return Promise.all([survivor.ended(), victim.ended("SIGKILL")]);
  });

export async function stoppedRank() {
  const ranks = start("rank", "stopped");
  await ranks[0].said("summed");
  assert.match(stateOf(ranks[1]), /State:\s+T/);
  process.kill(ranks[1].pid, "SIGCONT");
  await allEnded(ranks);
}

export async function closedWays() {
  const env = { INDIRECT: 1 };
  const limited = { env, wrapper: ["prlimit", "--memlock=8388608"] };
  const deviceless = { env, wrapper: ["unshare", "-m", "sh", "-ec", 'mount -t tmpfs none /dev; exec "$@"', "sh"] };
  await lookAt(
    start("rank", "indirect", (rank) => [limited, deviceless][rank]),
    "summed",
    async () => {
      assert.match(await statusOf(host0), /rank 0 not direct: its memlock limit is 8192 KiB; .*ulimit -l unlimited/);
      assert.match(await statusOf(host1), /rank 1 not direct: it cannot open an RDMA device .*\/dev\/infiniband/);
    },
  );
}

/** Its DPU can make no queue for it. */
export async function unpinnedLane() {
  await withMemlock(dpu1.pid, 0, async () => {
    const ranks = startRanks([host1], "rank", "joins", () => ({ env: { INDIRECT: 1 } }));
    await lookAt(ranks, "joined", async () =>
      assert.match(await statusOf(host1), /not direct: its DPU says: .*cannot pin .*memlock limit is 0 B/),
    );
  });
}

export async function frozenDpu() {
  await allEnded(startRanks([host1, host0], "memory", "frozen", () => ({ env: { DPU_PID: dpu1.pid } })));
  await untilPaired();
}
