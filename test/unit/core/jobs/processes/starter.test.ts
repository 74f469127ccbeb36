import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import {
  closeSync,
  constants,
  existsSync,
  mkdirSync,
  openSync,
  readFileSync,
  readdirSync,
  writeFileSync,
} from "node:fs";
import { createServer } from "node:net";
import { userInfo } from "node:os";
import { join } from "node:path";
import type { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { afterAll, describe, expect, onTestFinished, test } from "vitest";
import { createStarter } from "../../../../../core/jobs/processes/launcher.js";
import type { Command, Processes } from "../../../../../core/jobs/processes/starter.js";
import { findLauncher } from "../../../../../core/native/addons.js";
import { useFolder } from "../../../../support/cli.js";

const folder = useFolder();
const me = userInfo();
const starter = createStarter({ launcher: "direct", launcher_socket: "" });
afterAll(() => starter.close());

async function open(): Promise<Processes> {
  const job = await starter.open(me.username);
  onTestFinished(() => job.end());
  return job;
}

const command = (program: string, args: string[] = [], more: Partial<Command> = {}): Command => ({
  ...{ program, args, env: {}, cwd: folder, stdin: false },
  ...more,
});
const shell = (script: string, more?: Partial<Command>) => command("sh", ["-c", script], more);
const output = async (what: Command) => text((await (await open()).start(what)).stdout);
const firstLine = async (stream: Readable) => String((await once(stream, "data"))[0]).trim();
const alive = (pid: string | number) => existsSync(`/proc/${pid}`);

/** Prints its own pid, a child's, and that of a daemon's child. All ignore SIGTERM. */
const FAMILY = `trap "" TERM; sleep 60 & child=$!
  daemon=$(setsid sh -c 'sh -c "sleep 60 >&- & echo \\$!; exec >&-; wait" &')
  echo $$ $child $daemon; wait`;

test("a rank gets its arguments as they are, its folder, and only the environment given", async () => {
  const args = ["a b", "", "$HOME;`id`", "é\n*"];
  expect(await output(command("printf", ["[%s]", ...args]))).toBe(args.map((arg) => `[${arg}]`).join(""));
  expect(await output(command("pwd"))).toBe(`${folder}\n`);
  expect((await output(command("env", [], { env: { A: "b=c", USER: "x" } }))).split("\n")).toEqual([
    ...["A=b=c", "USER=x", `HOME=${me.homedir}`, `LOGNAME=${me.username}`],
    ...["PATH=/usr/local/bin:/usr/bin:/bin", ""],
  ]);
});

test("it has four descriptors, which work, and no signal blocked or ignored", async () => {
  const script = `cat; echo err >/dev/stderr; read line <&3; echo "$line" >&3; exit 7`;
  const rank = await (await open()).start(shell(script, { stdin: true }));
  rank.stdin!.end("in");
  rank.pmi.write("ping\n");
  expect(await Promise.all([rank.stdout, rank.stderr, rank.pmi].map(text))).toEqual(["in", "err\n", "ping\n"]);
  expect(await rank.exited).toEqual({ status: 7 });

  const idle = await (await open()).start(command("cat", [], { stdin: true }));
  idle.stdin!.write("loaded\n");
  await firstLine(idle.stdout);
  expect(readdirSync(`/proc/${idle.pid}/fd`)).toEqual(["0", "1", "2", "3"]);
  expect(readFileSync(`/proc/${idle.pid}/status`, "utf8")).toMatch(/SigBlk:\t0+\nSigIgn:\t0+\n/);
});

describe("looking up the program", () => {
  const file = (name: string, content: string, mode = 0o755) => writeFileSync(join(folder, name), content, { mode });
  for (const name of ["first", "second"]) mkdirSync(join(folder, name));
  file("first/tool", "", 0o644);
  file("second/tool", "#!/bin/sh\necho second");
  file("bare", "echo a shell ran this");
  file("crlf", "#!/bin/sh\r\ntrue\r\n");

  test("goes through the rank's PATH from its folder, past what cannot be run", async () => {
    expect(await output(command("tool", [], { env: { PATH: "/none:first:second" } }))).toBe("second\n");
    expect(await output(command("tool", [], { env: { PATH: "/none:" }, cwd: join(folder, "second") }))).toBe(
      "second\n",
    );
  });

  test.each([
    [command("tool"), "missing-program", "NOT_FOUND", 'no program "tool" in PATH'],
    [command(""), "missing-program", "NOT_FOUND", 'no program ""'],
    [command("first/tool"), "unusable-program", "PERMISSION_DENIED", "permission denied"],
    [command("./bare"), "unusable-program", "INVALID_ARGUMENT", "nor a script that starts with #!"],
    [command("./crlf"), "unusable-program", "NOT_FOUND", "CRLF"],
    [command("true", ["x".repeat(2 ** 22)]), "unusable-program", "INVALID_ARGUMENT", "too long"],
    [command("true", [], { cwd: "/none" }), "folder", "NOT_FOUND", 'cannot enter the folder "/none"'],
    [command("true", ["a\0b"]), undefined, "INVALID_ARGUMENT", "NUL"],
    [command("true", [], { env: { "A=B": "" } }), undefined, "INVALID_ARGUMENT", "cannot name a variable"],
  ])("tells failures apart: %#", async (bad, fault, code, message) => {
    const job = await open();
    const error = await job.start(bad).catch((error) => error);
    expect([error.fault, error.code, error.message]).toEqual([fault, code, expect.stringContaining(message)]);
    expect(await (await job.start(command("true"))).exited).toEqual({ status: 0 });
  });
});

test("a signal reaches the rank's process group, and no other rank", async () => {
  const job = await open();
  const [rank, other] = await Promise.all([0, 1].map(() => job.start(shell("sleep 60 & echo $!; wait"))));
  const child = await firstLine(rank!.stdout);
  rank!.signal("SIGUSR1");
  expect(await rank!.exited).toEqual({ status: 138, signal: "SIGUSR1" });
  await expect.poll(() => alive(child)).toBe(false);
  expect(alive(other!.pid)).toBe(true);
});

describe("no descendant is left", () => {
  const family = async (stdout: Readable) => {
    const pids = (await firstLine(stdout)).split(" ");
    expect(pids.map(alive)).toEqual([true, true, true]);
    return pids;
  };

  test("once the job has ended, and other jobs go on", async () => {
    const [job, other] = [await open(), await open()];
    const rank = await job.start(shell(FAMILY));
    const [pids, others] = [await family(rank.stdout), await family((await other.start(shell(FAMILY))).stdout)];
    await job.end();
    expect([pids.filter(alive), others.filter(alive)]).toEqual([[], others]);
    expect(await rank.exited).toEqual({ status: 137, signal: "SIGKILL" });
    await expect(job.start(command("true"))).rejects.toMatchObject({ code: "CANCELLED" });
  });

  test("when a rank kills its supervisor", async () => {
    const bystander = await (await open()).start(command("sleep", ["60"]));
    const rank = await (await open()).start(shell(FAMILY));
    const pids = await family(rank.stdout);
    process.kill(Number(/PPid:\t(\d+)/.exec(readFileSync(`/proc/${rank.pid}/status`, "utf8"))![1]), "SIGKILL");
    expect((await rank.exited).status).toBe(137);
    await expect.poll(() => pids.filter(alive), { timeout: 10_000 }).toEqual([]);
    expect(alive(bystander.pid)).toBe(true);
  });

  test("when the agent's whole process group is killed; nor had the rank its time slice", async () => {
    const program = new URL("agent.js", import.meta.url).pathname;
    const agent = spawn(process.execPath, [program, FAMILY], { stdio: ["ignore", "pipe", "inherit"], detached: true });
    const pids = await family(agent.stdout);
    const sched = `/proc/${pids[0]}/sched`;
    const slice = existsSync(sched) && /^se\.slice\D+(\d+)/m.exec(readFileSync(sched, "utf8"))?.[1];
    process.kill(-agent.pid!, "SIGKILL");
    await expect.poll(() => pids.filter(alive), { timeout: 10_000 }).toEqual([]);
    expect(slice).not.toBe("100000");
  });
});

test("many ranks start at once, each with its own streams, and leave no descriptor here", async () => {
  const descriptors = () => readdirSync("/proc/self/fd").length;
  await (await open()).end();
  const before = descriptors();
  const job = await open();
  const numbers = Array.from({ length: 100 }, (_, number) => `${number}\n`);
  const ranks = await Promise.all(numbers.map((number) => job.start(command("printf", [number]))));
  await Promise.all(ranks.map((rank) => rank.exited));
  const late = Promise.allSettled(numbers.map(() => job.start(command("./none"))));
  await Promise.all([job.end(), late]);
  expect(await Promise.all(ranks.map((rank) => text(rank.stdout)))).toEqual(numbers);
  await expect.poll(descriptors).toBeLessThanOrEqual(before);
});

test("says why a job cannot start at all", async () => {
  const refusal = (launcher: "off" | "unit") => createStarter({ launcher, launcher_socket: join(folder, "none") });
  await expect(refusal("off").open(me.username)).rejects.toThrow(/jobs are off .* jobs\.launcher = "unit"/);
  await expect(refusal("unit").open(me.username)).rejects.toThrow(/systemctl enable --now offramp-launcher\.socket/);
  await expect(starter.open("someone-else")).rejects.toMatchObject({ code: "PERMISSION_DENIED" });
});

/** Opens a job through a socket that starts the launcher as systemd does. */
function openThroughUnit(agent: string, user: string, log: number | "ignore" = "ignore"): Promise<Processes> {
  const path = join(folder, "unit.sock");
  const systemd = createServer({ pauseOnConnect: true }, (socket) => {
    spawn(findLauncher(), ["unit", agent, "1000"], { stdio: [socket, "ignore", log] });
    socket.destroy();
  }).listen(path);
  onTestFinished(() => void systemd.close());
  return createStarter({ launcher: "unit", launcher_socket: path }).open(user);
}

// Becoming a user takes root, and is in test/system/packaging/systemd.test.ts.
test.each([
  [me.username, "root", "never run as root"],
  [me.username, me.username, /never run as (root|the agent's user)/],
  [me.username, "no-such-user", "no such user"],
  [me.username, "daemon", "system account"],
  ["daemon", "nobody", "only from the agent's user"],
])("the unit for the agent %s refuses a job of %s", async (agent, user, why) => {
  await expect(openThroughUnit(agent, user)).rejects.toThrow(why);
});

test("a refused caller learns why, even while the unit's log is stuck", async () => {
  const log = join(folder, "log");
  execFileSync("mkfifo", [log]);
  const reader = openSync(log, constants.O_RDWR | constants.O_NONBLOCK);
  const writer = openSync(log, "w");
  onTestFinished(() => [reader, writer].forEach((fd) => closeSync(fd)));
  expect(() => writeFileSync(reader, Buffer.alloc(2 ** 21))).toThrow("EAGAIN");
  await expect(openThroughUnit("daemon", "nobody", writer)).rejects.toThrow("only from the agent's user");
});
