// Programs in other languages as the ranks of a lab, one on each node in turn.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { onTestFinished } from "vitest";
import type { Lab } from "../../cli/lab/lab.js";
import { hostSockets, uniqueName } from "./cluster.js";

/** A program that ends with the test. `said` resolves once it has printed that, and `ended` with all that it did. */
export function startProgram([program, ...args]: string[], env: NodeJS.ProcessEnv) {
  const child = spawn(program, args, { env: { PATH: process.env.PATH, PYTHONDONTWRITEBYTECODE: "1", ...env } });
  let [stdout, stderr] = ["", ""];
  child.stdout.on("data", (data) => (stdout += data));
  child.stderr.on("data", (data) => (stderr += data));
  const ended = once(child, "close").then(([status, signal]) => ({ status: status ?? signal, stdout, stderr }));
  onTestFinished(async () => void (child.kill("SIGKILL"), await ended));
  const said = async (text: string) => {
    while (!stdout.includes(text)) {
      const early = await Promise.race([once(child.stdout, "data").then(() => undefined), ended]);
      if (early && !stdout.includes(text)) throw new Error(`it never said "${text}": ${JSON.stringify(early)}`);
    }
  };
  return { child, said, ended };
}

/** With the variables that torchrun would set. */
export function startRanks(lab: Lab, size: number, command: string[], env: NodeJS.ProcessEnv = {}) {
  const shared = { WORLD_SIZE: `${size}`, TORCHELASTIC_RUN_ID: uniqueName(), OFFRAMP_RENDEZVOUS: lab.rendezvous };
  return hostSockets(lab, size).map((socket, rank) =>
    startProgram(command, { ...shared, RANK: `${rank}`, OFFRAMP_SOCKET: socket, ...env }),
  );
}

/** What each rank printed. The first to fail fails this, as the others may be waiting for it. */
export const runRanks = (...given: Parameters<typeof startRanks>): Promise<string[]> =>
  Promise.all(
    startRanks(...given).map(async ({ ended }, rank) => {
      const { status, stdout, stderr } = await ended;
      if (status !== 0) throw new Error(`rank ${rank} ended with ${status}:\n${stdout}${stderr}`);
      return stdout;
    }),
  );
