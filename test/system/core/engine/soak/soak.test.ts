// Checks that agents do not leak. Two ranks make many allreduces, and then many groups each lose a rank in mid-call.
// Every agent must end with no extra descriptor, no mapped segment, and about the same live memory. Resident memory is
// printed but not checked, because allocators keep freed pages. SOAK=1 runs all of it, and the default is a twentieth.
import { beforeAll, expect, test, vi } from "vitest";
import type { LabAgent } from "../../../../../cli/lab/agent.js";
import { OfframpError, connect } from "../../../../../clients/typescript/index.js";
import { Session } from "../../../../../clients/typescript/session.js";
import { formatBytes } from "../../../../../common/units.js";
import {
  CHUNKED,
  agentsOf,
  eventually,
  joinLasting,
  joinWithProcess,
  logOf,
  termsFor,
} from "../../../../unit/core/groups/failures/support.js";
import { failureOf, hostSockets, range, useLab } from "../../../../support/cluster.js";

const SHARE = Number(process.env.SOAK ?? 0.05);
const [CALLS, CYCLES] = [100_000 * SHARE, 1000 * SHARE];
const IN_FLIGHT = 20;
/** One death in so many is a real kill. The rest drop their connection, which needs no new process. */
const KILL_EVERY = 50;
/** For the type feedback that V8 keeps adding. In the whole run it comes to 21 bytes a call, or 2 KiB a cycle. */
const SLACK_BYTES = 2 * 2 ** 20;

beforeAll(() => void vi.stubEnv("NODE_OPTIONS", `--import=${new URL("weigh.js", import.meta.url)}`));
const lab = useLab();
beforeAll(() => void vi.unstubAllEnvs());

async function weigh(agent: LabAgent) {
  const weights = () => logOf(agent).flatMap(({ weight }) => weight ?? []);
  const { length } = weights();
  process.kill(agent.pid, "SIGUSR2");
  await eventually(() => expect(weights().length).toBeGreaterThan(length), 250);
  return weights().at(-1);
}

/** Checked allreduces. One in each batch goes by reference. */
async function makeCalls(count: number) {
  const ranks = await joinLasting(lab(), hostSockets(lab(), 2));
  await Promise.all(
    ranks.map(async ({ client, group, rank }) => {
      const arrays = [await client.allocate(Int32Array, CHUNKED), ...range(IN_FLIGHT - 1).map(() => new Int32Array(8))];
      for (let call = 0; call < count; call += IN_FLIGHT) {
        await Promise.all(arrays.map((array, index) => group.allreduce(array.fill((call + index) * (rank + 1)))));
        expect(arrays.findIndex((array, index) => array.some((sum) => sum !== 3 * (call + index)))).toBe(-1);
      }
      await client.close();
    }),
  );
}

/** Rank 1 dies holding a segment, with a receive pending on it. */
async function dieByKill() {
  const { child, others } = await joinWithProcess(lab(), 2, 1);
  await child.run(`group.receive(await client.allocate(Int32Array, ${CHUNKED})).catch(() => {})`);
  child.signal("SIGKILL");
  return others[0];
}

async function dieByHangingUp(cycle: number) {
  const sockets = hostSockets(lab(), 2);
  if (cycle % 2 === 1) sockets.reverse();
  const ask = vi.spyOn(Session.prototype, "ask");
  const doomed = await connect({ socket: sockets[1] });
  const session = ask.mock.contexts[0] as Session;
  ask.mockRestore();
  const client = await connect({ socket: sockets[0] });
  const terms = termsFor(lab(), 2);
  const [group, lost] = await Promise.all([client, doomed].map((one, rank) => one.joinGroup({ ...terms, rank })));
  const pending = failureOf(lost.receive(await doomed.allocate(Int32Array, CHUNKED)));
  session.close(new OfframpError("UNAVAILABLE", "dropped"));
  await pending;
  await doomed.close();
  return { client, group };
}

async function joinAndDie(cycles: number) {
  for (const cycle of range(cycles)) {
    const { client, group } = await (cycle % KILL_EVERY === 0 ? dieByKill() : dieByHangingUp(cycle));
    const failure = await failureOf(group.allreduce(await client.allocate(Int32Array, CHUNKED)));
    expect(failure).toMatchObject({ code: "PEER_LOST", ranks: [1] });
    await client.close();
  }
}

test(`${CALLS} calls and ${CYCLES} deaths leave every agent at its baseline`, { timeout: 30 * 60_000 }, async () => {
  const agents = agentsOf(lab());
  // The baseline follows a warm-up, which connects the engines and loads what is loaded on first use.
  await makeCalls(2000);
  await joinAndDie(30);
  await Promise.all(agents.map((agent) => eventually(async () => expect((await weigh(agent)).segments).toBe(0))));
  const baselines = await Promise.all(agents.map(weigh));
  const pids = agents.map(({ pid }) => pid);

  await makeCalls(CALLS);
  await joinAndDie(CYCLES);

  expect(agents.map(({ pid }) => pid)).toEqual(pids);
  const settle = async (agent: LabAgent, index: number) => {
    const before = baselines[index];
    let after = before;
    try {
      await eventually(async () => {
        after = await weigh(agent);
        expect(after.descriptors, `${agent.name}'s descriptors`).toBeLessThanOrEqual(before.descriptors);
        expect(after.segments, `${agent.name}'s mapped segments`).toBe(0);
        expect(after.live, `${agent.name}'s live memory`).toBeLessThan(before.live + SLACK_BYTES);
      }, 5000);
    } finally {
      const change = (key: string, format = formatBytes) => `${key} ${format(before[key])} to ${format(after[key])}`;
      const live = change("live", (bytes) => `${Math.round(bytes / 1024)} KiB`);
      console.log(`${agent.name}: ${change("descriptors", String)}, ${live}, ${change("rss")}`);
    }
  };
  for (const result of await Promise.allSettled(agents.map(settle)))
    if (result.status === "rejected") throw result.reason;
});
