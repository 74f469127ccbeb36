// What the tests of failures, pairing and groups share.
import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { expect, vi } from "vitest";
import { getStatus, listGroups } from "../../../../../cli/agent-status.js";
import { CLI, type LabAgent } from "../../../../../cli/lab/agent.js";
import type { Lab } from "../../../../../cli/lab/lab.js";
import { mergeGroups } from "../../../../../cli/status/groups.js";
import { connect, type Group, type JoinOptions } from "../../../../../clients/typescript/index.js";
import {
  clientOf,
  failureOf,
  hostSockets,
  range,
  spawnRank,
  uniqueName,
  type Rank,
} from "../../../../support/cluster.js";
import { THOROUGH } from "../../../../support/thorough.js";

export const LINKS = ["dma", "tcp"] as const;
/** Both links in the long form of the tests, and only `link` in the short form. */
export const linksOr = (link: (typeof LINKS)[number]) => (THOROUGH ? [...LINKS] : [link]);

/** With these, an allreduce of LONG elements takes many seconds: time enough to step in, on any machine. */
export const CRAWL = { tuning: { chunk_bytes: 128, window: 1 } };
export const LONG = 16 * 2 ** 20;
/** Too many elements to travel in frames. */
export const CHUNKED = 9000;

/** Retries `check` until it stops throwing. */
export const eventually = <Value>(check: () => Value | Promise<Value>, interval = 25) =>
  vi.waitFor(check, { timeout: 60_000, interval });

export const termsFor = (lab: Lab, size: number) => ({
  name: uniqueName(),
  size,
  rendezvous: lab.rendezvous,
  timeoutMs: 60_000,
});

/** As `joinAll`, but safe in concurrent tests: the clients last until their agents stop. */
export function joinLasting(lab: Lab, sockets: string[], options: JoinOptions = {}): Promise<Rank[]> {
  const terms = { ...termsFor(lab, sockets.length), ...options };
  return Promise.all(
    sockets.map(async (socket, rank) => {
      const client = await connect({ socket });
      return { rank, client, group: await client.joinGroup({ ...terms, rank }) };
    }),
  );
}

/** A group whose rank `apart` is a process of its own. `others` are the rest, in this process. */
export async function joinWithProcess(lab: Lab, size: number, apart: number) {
  const terms = termsFor(lab, size);
  const sockets = hostSockets(lab, size);
  const child = spawnRank(sockets[apart], { ...terms, rank: apart });
  const join = async (rank: number): Promise<Rank> => {
    const client = await clientOf({ socket: sockets[rank] });
    return { rank, client, group: await client.joinGroup({ ...terms, rank }) };
  };
  const joining = range(size).flatMap((rank) => (rank === apart ? [] : join(rank)));
  const [others] = await Promise.all([Promise.all(joining), child.run("")]);
  return { child, others, name: terms.name };
}

/**
 * Starts a LONG allreduce on each of `ranks`, and resolves once the first element of the result has arrived. Any other
 * rank must be making the same call.
 */
export async function midCall(ranks: Rank[]) {
  const buffers = await Promise.all(ranks.map(({ client }) => client.allocate(Int32Array, LONG)));
  for (const buffer of buffers) buffer[0] = 1;
  const failures = ranks.map(({ group }, index) => failureOf(group.allreduce(buffers[index])));
  await eventually(() => expect(buffers[0][0]).toBeGreaterThan(1), 2);
  return { buffers, failures };
}

/** For `spawnRank`: its side of `midCall`. */
export const START_LONG_CALL = `group.allreduce((await client.allocate(Int32Array, ${LONG})).fill(1, 0, 1)).catch(() => {})`;

/** Asserts that these are all the ranks of one group, and that it works. */
export async function expectWorking(groups: Group[]) {
  const buffers = groups.map(({ rank }) => Int32Array.from(range(CHUNKED), (index) => index * (rank + 1)));
  await Promise.all(groups.map((group, index) => group.allreduce(buffers[index])));
  const factor = (groups.length * (groups.length + 1)) / 2;
  for (const buffer of buffers) expect(buffer.findIndex((value, index) => value !== index * factor)).toBe(-1);
}

export const groupsOf = (ranks: Rank[]) => ranks.map(({ group }) => group);

export async function expectAll(failures: Promise<unknown>[], expected: object) {
  for (const failure of await Promise.all(failures)) expect(failure).toMatchObject(expected);
}

export const saying = (text: string | RegExp) =>
  typeof text === "string" ? expect.stringContaining(text) : expect.stringMatching(text);

/** Kills an agent, and resolves when the lab has started another. */
export async function crash(agent: LabAgent) {
  const { pid } = agent;
  process.kill(pid, "SIGKILL");
  await eventually(() => expect(agent.pid).not.toBe(pid));
}

export const pairingsOf = async (agent: LabAgent) => (await getStatus(agent.socket)).pairings;

/** The flight recorder's entry for a group, from all of these agents. */
export async function recordOf(agents: LabAgent[], name: string) {
  const answers = await Promise.all(agents.map(({ socket }) => listGroups(socket)));
  return mergeGroups(answers.flatMap(({ groups }) => groups)).find((group) => group.name === name);
}

export const hostsOf = (lab: Lab) => lab.nodes.map(({ host }) => host);
export const agentsOf = (lab: Lab) => lab.nodes.flatMap(({ host, dpus }) => [host, ...dpus]);

export const logOf = (agent: LabAgent): any[] =>
  readFileSync(agent.log, "utf8")
    .split("\n")
    .filter((line) => line.startsWith("{") && line.endsWith("}"))
    .map((line) => JSON.parse(line));

/** Runs the command line as on node 0's host. */
export const offramp = (lab: Lab, ...args: string[]) =>
  new Promise<{ status: unknown; stdout: string; stderr: string }>((resolve) =>
    execFile(process.execPath, [CLI, ...args], { env: lab.env }, (error, stdout, stderr) =>
      resolve({ status: error?.code ?? 0, stdout, stderr }),
    ),
  );
