// Drives ranks.c on a lab.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { buildLibrary } from "../../../dist/clients/c/library.js";

const LONGEST_MS = 300_000;

export const STEPS = [
  ...["connect", "join", "call"],
  ...["dup", "call the dup", "leave the subgroup", "split", "call the split", "leave the subgroup"],
  ...["lose a rank", "shrink", "call", "close"],
];

/** Its `step` rejects with the first complaint of any rank. */
export async function startJob(lab, size, layout, direct = true) {
  const { cflags, libs } = await buildLibrary();
  const [source, program] = [fileURLToPath(new URL("ranks.c", import.meta.url)), join(lab.folder, "ranks")];
  execFileSync("cc", ["-O2", "-Wall", "-Wextra", "-Werror", source, ...cflags, ...libs, "-pthread", "-o", program]);
  const words = [size, layout, lab.rendezvous, ...lab.nodes.map(({ host }) => host.socket)];
  const env = direct ? {} : { OFFRAMP_DIRECT: "0" };
  const child = spawn(program, words, { env, stdio: ["pipe", "pipe", "inherit"], timeout: LONGEST_MS });
  const exited = once(child, "exit");
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  const answer = async (step) => {
    const { value } = await lines.next();
    if (value !== "ok") throw new Error(`${step}: ${value ?? "the job ended"}`);
  };
  await answer("start");
  return { step: (name) => (child.stdin.write(`${name}\n`), answer(name)), stop: () => (child.stdin.end(), exited) };
}
