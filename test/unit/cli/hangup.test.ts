// nohup, through the first line of the built command, which `node main.js` would skip.
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { CLI } from "../../../cli/lab/agent.js";
import { useLab } from "../../support/cluster.js";

const lab = useLab({ nodes: 1 });
/** It ends when it has read a line. */
const WAITING = ["sh", "-c", "echo running; read -r line; echo $line"];

/** Hangs up as a shell does, on the whole process group. */
function start([program, ...args]: string[]) {
  const child = spawn(program, args, { env: lab().env, detached: true });
  onTestFinished(() => void child.kill("SIGKILL"));
  let stdout = "";
  child.stdout.on("data", (text) => (stdout += text));
  const ended = once(child, "close").then(([status]) => [status, stdout]);
  const says = (text: string) => expect.poll(() => stdout, { timeout: 60_000 }).toContain(text);
  return { child, ended, says, hangUp: () => process.kill(-child.pid!, "SIGHUP") };
}

test.each([
  ["run", "-n", "1"],
  ["lab", "exec", "host0", "--"],
  ["lab", "--nodes", "1", "--dpus", "0", "--", CLI, "run", "-n", "1"],
])("`offramp %s %s` survives a hangup under nohup", async (...words) => {
  const { child, ended, says, hangUp } = start(["nohup", CLI, ...words, ...WAITING]);
  await says("running");
  hangUp();
  // The signal is pending by now, so it is handled before this line is.
  child.stdin.end("survived\n");
  expect(await ended).toEqual([0, "running\nsurvived\n"]);
});

test("without nohup, a hangup ends the job, even if no terminal is attached", async () => {
  const { ended, says, hangUp } = start([CLI, "run", "-n", "1", ...WAITING]);
  await says("running");
  hangUp();
  expect(await ended).toEqual([129, "running\n"]);
});

test("under nohup on a terminal, `node main.js` does not pass a hangup on, but does other signals", async () => {
  const script = "trap 'echo hup' HUP; trap 'echo usr1; exit' USR1; echo running; sleep 60 & wait; sleep 60 & wait";
  const words = [process.execPath, CLI, "run", "-n", "1", "sh", "-c", script];
  const { child, ended, says, hangUp } = start(["sh", "-c", 'exec "$@" 0>/dev/null', "sh", ...words]);
  await says("running");
  hangUp();
  child.kill("SIGUSR1");
  expect((await ended)[1]).toBe("running\nusr1\n");
});

test("the first line keeps the environment, and reads no start-up file", async () => {
  expect(readFileSync(CLI, "utf8").indexOf("\n"), "older kernels read 127 bytes").toBeLessThan(127);
  const own = { "BASH_FUNC_module%%": "() { :; }", "a.b": "c", BASH_ENV: join(lab().folder, "$(echo read >&2)") };
  const env = { ...lab().env, ...own };
  const { stdout, stderr } = await promisify(execFile)(CLI, ["run", "-n", "1", "env"], { env, timeout: 60_000 });
  expect(stdout.split("\n")).toEqual(expect.arrayContaining(Object.entries(own).map((pair) => pair.join("="))));
  expect([stdout.includes("OFFRAMP_HUP_TRAP"), stderr]).toEqual([false, ""]);
});
