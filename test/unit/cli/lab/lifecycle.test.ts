// `offramp lab` and `offramp demo` as a user runs them: what they return, and that they leave nothing behind.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readFileSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { afterEach, beforeEach, describe, expect, test } from "vitest";
import { CLI } from "../../../../cli/lab/agent.js";
import { pinningObstacle, splitCores } from "../../../../cli/lab/cores.js";

const PATIENCE = { timeout: 60_000, interval: 20 };
let folder, runs;

beforeEach(() => {
  folder = mkdtempSync(join(tmpdir(), "labs-"));
  runs = [];
});
afterEach(async () => {
  for (const { child } of runs) child.kill("SIGTERM");
  await Promise.all(runs.map(({ ended }) => ended));
  rmSync(folder, { recursive: true, force: true });
});

/** In a process group of its own, as under a shell. */
function offramp(args, env = {}) {
  const child = spawn(process.execPath, [CLI, ...args], {
    env: { ...process.env, OFFRAMP_LAB: "", TMPDIR: folder, ...env },
    stdio: ["ignore", "pipe", "pipe"],
    detached: true,
  });
  const output = { stdout: "", stderr: "" };
  for (const stream of ["stdout", "stderr"]) child[stream].on("data", (text) => (output[stream] += text));
  const run = {
    child,
    ended: once(child, "close").then(([status]) => ({ status, ...output })),
    says: (text) => expect.poll(() => output.stdout + output.stderr, PATIENCE).toContain(text),
    pressCtrlC: () => process.kill(-child.pid, "SIGINT"),
  };
  runs.push(run);
  return run;
}

/** The live processes that inherited this test's TMPDIR, or were given a path in it. */
function processes() {
  const mentionsFolder = (pid) => {
    try {
      return ["environ", "cmdline"].some((file) => readFileSync(`/proc/${pid}/${file}`).includes(folder));
    } catch {
      return false;
    }
  };
  return readdirSync("/proc").filter((pid) => /^\d+$/.test(pid) && mentionsFolder(pid));
}

const leftovers = () => [...processes(), ...readdirSync(folder)];

describe("offramp lab", () => {
  test("runs its command once the DPUs are paired, and returns its status", async () => {
    const script =
      'cat "$OFFRAMP_LAB"; echo "$OFFRAMP_SOCKET $OFFRAMP_RENDEZVOUS $1" >&2; offramp --version >&2; exit 7';
    const { status, stdout, stderr } = await offramp(["lab", "--", "sh", "-c", script, "sh", "--nodes $HOME"]).ended;
    expect(status).toBe(7);
    const { nodes } = JSON.parse(stdout);
    expect(nodes.flatMap(({ host, dpu }) => [host.name, dpu.name])).toEqual(["host0", "dpu0", "host1", "dpu1"]);
    expect(stderr).toContain(`${nodes[0].host.socket} ${nodes[0].host.address} --nodes $HOME\n`);
    expect(stderr).toMatch(/^\d+\.\d+\.\d+$/m);
    expect(leftovers()).toEqual([]);
  });

  test("ends what its command left running, even if that ignores SIGTERM", async () => {
    const script = "trap '' TERM; sleep 600 >/dev/null 2>&1 &";
    expect((await offramp(["lab", "--nodes", "1", "--", "sh", "-c", script]).ended).status).toBe(0);
    expect(leftovers()).toEqual([]);
  });

  test("returns 127 for a command that does not exist", async () => {
    const { status, stderr } = await offramp(["lab", "--nodes", "1", "--", "no-such-program"]).ended;
    expect([status, stderr]).toEqual([127, "offramp: cannot run no-such-program: command not found\n"]);
    expect(leftovers()).toEqual([]);
  });

  test.each([
    ["SIGINT", 130],
    ["SIGTERM", 143],
    ["SIGHUP", 129],
  ])("passes %s on to its command, and leaves nothing", async (signal, status) => {
    const lab = offramp(["lab", "--nodes", "1", "--", "sh", "-c", "echo running; exec sleep 600"]);
    await lab.says("running");
    expect(processes().length).toBeGreaterThanOrEqual(4);
    lab.child.kill(signal);
    expect((await lab.ended).status).toBe(status);
    expect(leftovers()).toEqual([]);
  });

  test("leaves nothing after Ctrl-C while its agents are starting", async () => {
    const lab = offramp(["lab"]);
    await expect.poll(() => processes().length, PATIENCE).toBeGreaterThanOrEqual(4);
    lab.pressCtrlC();
    expect((await lab.ended).status).toBe(130);
    expect(leftovers()).toEqual([]);
  });

  test("leaves nothing even after kill -9", async () => {
    const lab = offramp(["lab", "--nodes", "1", "--", "sh", "-c", "echo running; exec sleep 600"]);
    await lab.says("running");
    lab.child.kill("SIGKILL");
    await expect.poll(leftovers, PATIENCE).toEqual([]);
  });

  test("works under a TMPDIR too long for a socket's path", async () => {
    const TMPDIR = join(folder, "long ".repeat(20));
    mkdirSync(TMPDIR);
    const { status, stdout } = await offramp(["lab", "--nodes", "1", "--", "printenv", "OFFRAMP_LAB"], { TMPDIR })
      .ended;
    expect(status).toBe(0);
    expect(() => readdirSync(dirname(stdout))).toThrow("ENOENT");
  });

  test("--pin gives hosts and DPUs cores of their own, or says why it cannot", async () => {
    const cores = "grep Cpus_allowed: /proc/self/status";
    const script = `${cores}; offramp lab exec dpu0 -- ${cores}`;
    const { stdout, stderr } = await offramp(["lab", "--nodes", "1", "--pin", "--", "sh", "-c", script]).ended;
    if (pinningObstacle()) return expect(stderr).toContain("cannot pin");
    const masks = [...stdout.matchAll(/:\s+(\S+)/g)].map(([, mask]) => BigInt(`0x${mask.replaceAll(",", "")}`));
    const maskOf = (list) => list.reduce((mask, core) => mask | (1n << BigInt(core)), 0n);
    expect(masks).toEqual([maskOf(splitCores().host), maskOf(splitCores().dpu)]);
    expect(masks[0] & masks[1]).toBe(0n);
  });

  test.each([
    [["--nodes", "0"], "a lab has 1 to 64 nodes, not 0"],
    [["--nodes", "two"], "Give a whole number"],
    [["--nodes", "40"], "at most 64 hosts and DPUs"],
    [["--nodes", "3", "--dpus", "1,0"], "2 counts of DPUs were given for 3 nodes"],
    [["--link", "rdma"], "Allowed choices are dma, tcp"],
  ])("refuses %j", async (args, message) => {
    const { status, stderr } = await offramp(["lab", ...args, "--", "true"]).ended;
    expect(status).not.toBe(0);
    expect(stderr).toContain(message);
    expect(leftovers()).toEqual([]);
  });
});

test("offramp lab exec finds the only running lab, and asks which of two", async () => {
  const exec = (node, ...command) => offramp(["lab", "exec", node, "--", ...command]).ended;
  const first = offramp(["lab", "--nodes", "1"]);
  await first.says("The lab is ready");
  expect((await exec("dpu0", "printenv", "OFFRAMP_SOCKET")).stdout).toMatch(/\/dpu0\/agent.sock\n$/);
  expect((await exec("0", "printenv", "OFFRAMP_SOCKET")).stdout).toMatch(/\/host0\/agent.sock\n$/);
  expect((await exec("host0", "sh", "-c", "exit 3")).status).toBe(3);
  expect(await exec("dpu7", "true")).toMatchObject({ status: 2, stderr: expect.stringContaining("host0, dpu0") });

  const second = offramp(["lab", "--nodes", "1"]);
  await second.says("The lab is ready");
  expect(await exec("host0", "true")).toMatchObject({ status: 1, stderr: expect.stringContaining("several labs") });

  for (const lab of [first, second]) {
    lab.pressCtrlC();
    expect(await lab.ended).toMatchObject({ status: 130, stdout: "" });
  }
  expect(leftovers()).toEqual([]);
});

describe("offramp demo", () => {
  test("shows both DPUs paired, a checked allreduce and its figures", async () => {
    const { status, stdout, stderr } = await offramp(["demo"]).ended;
    expect([status, stderr]).toEqual([0, ""]);
    for (const n of [0, 1])
      expect(stdout).toMatch(new RegExp(`host${n} detected a BlueField-2 .* paired with dpu${n}`));
    expect(stdout).toContain("2 ranks on 2 nodes, reduced on the DPUs");
    expect(stdout).toMatch(/emulated.*\n +time +\d.*\n +overlap +\d+%.*\n +host CPU +\d/);
    expect(leftovers()).toEqual([]);
  });

  test("leaves nothing after Ctrl-C in mid-run", async () => {
    const demo = offramp(["demo"]);
    await demo.says("Running an allreduce");
    // The demo, its cleanup process, four agents and two ranks.
    await expect.poll(() => processes().length, PATIENCE).toBeGreaterThanOrEqual(8);
    demo.pressCtrlC();
    expect(await demo.ended).toMatchObject({ status: 130, stderr: "" });
    expect(leftovers()).toEqual([]);
  });
});
