// C programs as ranks in the guest. nodes.ts builds them.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { eventually } from "./support.js";

const TIMEOUT_MS = 200_000;
let jobs = 0;

/** One rank on each of `hosts`. `optionsOf` gives a rank its `env`, its `uid`, or a `wrapper` to run under. */
export function startRanks(hosts, program, scenario, optionsOf = () => ({})) {
  const job = { WORLD_SIZE: hosts.length, TORCHELASTIC_RUN_ID: `job${jobs++}`, OFFRAMP_RENDEZVOUS: hosts[0].ip };
  return hosts.map(({ socket }, rank) => {
    const { env, uid, wrapper = [] } = optionsOf(rank);
    const [command, ...args] = [...wrapper, `/guest/${program}`, scenario];
    const child = spawn(command, args, {
      ...{ uid, gid: uid, timeout: TIMEOUT_MS, killSignal: "SIGKILL" },
      env: { PATH: process.env.PATH, ...job, RANK: rank, OFFRAMP_SOCKET: socket, ...env },
    });
    let [output, over] = ["", false];
    for (const stream of [child.stdout, child.stderr]) stream.on("data", (text) => (output += text));
    const closed = once(child, "close").finally(() => (over = true));
    return {
      pid: child.pid,
      resume: () => child.stdin.write("\n"),
      async said(text) {
        await eventually(() => assert.ok(over || output.includes(text)), 20);
        assert.ok(output.includes(text), `rank ${rank} of ${scenario} ended early: ${output}`);
      },
      async ended(expected = 0) {
        const [status, signal] = await closed;
        assert.equal(status ?? signal, expected, `rank ${rank} of ${scenario} got ${status ?? signal}: ${output}`);
        return output;
      },
    };
  });
}

export const allEnded = (ranks) => Promise.all(ranks.map((rank) => rank.ended()));

/** Runs `look` while all the ranks pause at that place, and then lets them end. */
export async function lookAt(ranks, place, look) {
  await Promise.all(ranks.map((rank) => rank.said(place)));
  try {
    await look();
  } finally {
    for (const rank of ranks) rank.resume();
  }
  await allEnded(ranks);
}
