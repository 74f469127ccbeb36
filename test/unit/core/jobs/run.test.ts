// The command line and the Jobs service, on one lab. Its last node has two cards.
import { execFile } from "node:child_process";
import { createHash, randomBytes, randomUUID } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, readdirSync, readlinkSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { describe, expect, test } from "vitest";
import { dial, callOptions } from "../../../../cli/agent-status.js";
import { writeCredentials } from "../../../../cli/certs/authority.js";
import { findTargets } from "../../../../cli/status/targets.js";
import { ErrorCode, JobsService, SpawnRequest } from "../../../../common/api.js";
import { callOnce } from "../../../../common/grpc/grpc.js";
import { packagePath } from "../../../../common/versions.js";
import { useFolder } from "../../../support/cli.js";
import { failureOf, range, useLab } from "../../../support/cluster.js";
import { PMI, bash, cli, sleeper, start, until } from "./support.js";

const lab = useLab({
  dpusPerNode: [1, 2],
  config: (name) => (name === "host1" ? { jobs: { from_dpu: "allow" } } : undefined),
});
const folder = useFolder();
const run = (...args: string[]) => cli(lab(), ["run", ...args]);
const listed = async (...flags: string[]) => JSON.parse((await cli(lab(), ["jobs", "--json", ...flags])).stdout).jobs;
const ask = (method: keyof typeof JobsService, request: object, socket = lab().nodes[0].host.socket): Promise<any> =>
  callOnce(dial(socket), JobsService[method] as any, request, { ...callOptions(socket), timeoutMs: 60_000 });

describe("ranks", () => {
  test("know their place and their partners, and nothing of an outer launcher", async () => {
    const say =
      "echo $OFFRAMP_MACHINE $OFFRAMP_SIDE $OFFRAMP_PARTNERS $PMI_SIZE $PMIX_RANK$PMI_PORT$RANK$A$B$PMI_DEBUG $PWD";
    const { status, lines } = await cli(
      lab(),
      [
        ...["run", ...bash(`-l --genv A=a --genv PMI_DEBUG=c -n 4 --wdir ${folder}`, say)],
        ...[":", ...bash("-n 4 --on dpu --env B --wdir /", say)],
      ],
      { PMIX_RANK: "9", PMI_PORT: "x:1", RANK: "7", B: "b" },
    );
    expect(status).toBe(0);
    expect(lines).toEqual([
      ...[0, 1].map((rank) => `${rank}: host0 host 4,5 8 abc ${folder}`),
      ...[2, 3].map((rank) => `${rank}: host1 host 6,7 8 abc ${folder}`),
      ...["4: dpu0 dpu 0,1", "5: dpu0 dpu 0,1", "6: dpu1 dpu 2,3", "7: dpu1-1 dpu 2,3"].map(
        (line) => `${line} 8 abc /`,
      ),
    ]);
  });

  test("join a group with no arguments, and two jobs never meet", async () => {
    const program = packagePath("docs/examples/sum.js");
    const job = () => run("-n", "2", "node", program, ":", "--on", "dpu", "-n", "1", "node", program);
    for (const { lines, stderr } of await Promise.all([job(), job()])) {
      expect(lines, stderr).toEqual(["host0", "host1", "dpu0"].map((name, rank) => `rank ${rank} on ${name}: 3`));
    }
  });

  test("follow a hostfile, a Slurm allocation or a card's name, and get their arguments as typed", async () => {
    const hostfile = join(folder, "hosts");
    writeFileSync(hostfile, "\ufeffNode1 slots=2\r\n\r\nnode0:1 # last\r\n");
    const where = ["printenv", "OFFRAMP_MACHINE"];
    const [file, slurm, card, words] = await Promise.all([
      run("-l", "--hostfile", hostfile, ...where),
      cli(lab(), ["run", ...where], { SLURM_JOB_NODELIST: "node1", SLURM_TASKS_PER_NODE: "2" }),
      run("--clean-env", "--host", "dpu1-1", ...where),
      run("-n", "1", "printf", "[%s]", "$HOME; *", "", "\\:", "-n", "--help"),
    ]);
    expect(file.lines).toEqual(["0: host1", "1: host1", "2: host0"]);
    expect(slurm.lines).toEqual(["host1", "host1"]);
    expect(card.lines).toEqual(["dpu1-1"]);
    expect(words.stdout).toBe("[$HOME; *][][:][-n][--help]");
  });
});

describe("input and output", () => {
  test("lines stay whole and in order", async () => {
    const script = 'for i in $(seq 300); do printf "$PMI_RANK $i "; printf "%0700d" 0; echo; done; printf end >&2';
    const { stdout, stderr } = await run(...bash("-n 3", script), ":", ...bash("--on dpu -n 3", script));
    const lines = stdout.split("\n").slice(0, -1);
    expect(lines).toHaveLength(1800);
    for (const rank of range(6)) {
      const expected = range(300).map((index) => `${rank} ${index + 1} ${"0".repeat(700)}`);
      expect(lines.filter((line) => line.startsWith(`${rank} `))).toEqual(expected);
    }
    expect(stderr).toBe(Array(6).fill("end").join("\n"));
  });

  test("rank 0 gets the input, byte for byte, and the others none", async () => {
    const bytes = Buffer.concat([randomBytes(2 ** 20), Buffer.alloc(3 * 2 ** 20)]);
    const job = start(lab(), ["run", "--host", "dpu1", "cat", ":", "-n", "2", "cat"]);
    job.child.stdin.end(bytes);
    const digest = (data: Buffer) => createHash("sha256").update(data).digest("hex");
    expect(digest(Buffer.from((await job.ended).stdout, "latin1"))).toBe(digest(bytes));
  });

  test("input and output that both fill the agent's socket do not wait on each other", async () => {
    const bytes = Buffer.alloc(16 * 2 ** 20, "x".repeat(999) + "\n");
    const jobs = range(4).map(() => start(lab(), ["run", "cat"]));
    for (const { child } of jobs) child.stdin.end(bytes);
    for (const { ended } of jobs) expect((await ended).stdout).toHaveLength(bytes.length);
  });

  test("input that never ends leaves no pipe in the agent", async () => {
    const { stdout } = await run("-n", "1", "readlink", "/proc/self/fd/0");
    expect(stdout).toMatch(/^pipe:/);
    const fds = `/proc/${lab().nodes[0].host.pid}/fd`;
    const open = () => readdirSync(fds).map((fd) => readlinkSync(join(fds, fd)));
    await until(() => expect(open()).not.toContain(stdout.trim()), 5000);
  });

  test("a reader that stops holds up the writer but not a kill, and one that leaves ends the job", async () => {
    const copy = join(folder, "copy");
    const job = start(lab(), ["run", ...bash("--host dpu1", `yes | head -c 200M | tee ${copy}`)]);
    job.child.stdout.pause();
    await until(async () => {
      const { size } = statSync(copy);
      await sleep(300);
      expect(size > 2 ** 20 && statSync(copy).size).toBe(size);
    });
    expect(statSync(copy).size).toBeLessThan(16 * 2 ** 20);
    await ask("killJob", { job: (await ask("listJobs", {})).jobs[0].id });
    job.child.stdout.resume();
    expect((await job.ended).status).toBe(137);

    const piped = start(lab(), ["run", "yes"]);
    piped.child.stdout.once("data", () => piped.child.stdout.destroy());
    expect((await piped.ended).status).toBe(141);
    await until(async () => expect((await ask("listJobs", {})).jobs).toEqual([]));
  });
});

describe("a job ends", () => {
  test("at the first failure, with its status and its last output", async () => {
    const { sleep, count, untilThereAre } = sleeper();
    const stubborn = bash("-n 2", `trap '' TERM; setsid ${sleep} & ${sleep}`);
    const job = start(lab(), ["run", ...bash("--host dpu1", "read; echo oh >&2; exit 42"), ":", ...stubborn]);
    await untilThereAre(4);
    job.child.stdin.write("\n");
    expect(await job.ended).toMatchObject({
      status: 42,
      stderr: "oh\nofframp: rank 0 on dpu1 exited with status 42\n",
    });
    expect(count()).toBe(0);
  });

  test("at its timeout, or when a rank crashes", async () => {
    const { time, count } = sleeper();
    const [late, crashed] = await Promise.all([
      run("--timeout", "0.5", "sleep", time),
      run(...bash("--host dpu0", `${PMI} kill -SEGV $$`), ":", "sleep", time),
    ]);
    expect(late).toMatchObject({ status: 124, stderr: expect.stringContaining("timeout of 0.5 s") });
    expect(crashed).toMatchObject({ status: 139, stderr: "offramp: rank 0 on dpu0 was killed by SIGSEGV\n" });
    expect(count()).toBe(0);
  });

  test("before it starts if a program is missing on one node, or a host is wrong", async () => {
    const { time, count } = sleeper();
    const { host, dpu } = lab().nodes[1];
    const [missing, card, twice, down] = await Promise.all([
      run("sleep", time, ":", "--host", "dpu1", "./absent"),
      run("--hosts", `node0,${dpu!.name}`, "sleep", time),
      run("--hosts", `node1,${host.address}`, "sleep", time),
      run("--hosts", `node0,${host.address.replace(/\d+:/, "250:")}`, "sleep", time),
    ]);
    expect(missing).toMatchObject({ status: 127, stderr: expect.stringMatching(/dpu1 \(node1\).*absent/) });
    expect(card).toMatchObject({ status: 1, stderr: expect.stringContaining("list its host, node1") });
    expect(twice).toMatchObject({ status: 1, stderr: expect.stringContaining("node1 is listed under two names") });
    expect(down).toMatchObject({ status: 1, stderr: expect.stringMatching(/\.250:\d+: cannot reach/) });
    expect(count()).toBe(0);
  });

  test("when offramp run dies", async () => {
    const { time, untilThereAre } = sleeper();
    const job = start(lab(), ["run", "sleep", time, ":", "--on", "dpu", "sleep", time]);
    await untilThereAre(4);
    job.child.kill("SIGKILL");
    await untilThereAre(0);
  });
});

describe("signals", () => {
  test("are passed on, and Ctrl-Z stops both the job and offramp run", async () => {
    const script = "trap 'echo usr1' USR1; trap 'echo int; exit 0' INT; echo $$; while :; do sleep 9 & wait; done";
    const job = start(lab(), ["run", ...bash("--host host0,dpu1", script)]);
    await job.untilLines(2);
    const pids = [job.child.pid, ...job.lines()];
    const stopped = () => pids.map((pid) => /\) T /.test(readFileSync(`/proc/${pid}/stat`, "utf8")));
    job.child.kill("SIGTSTP");
    await until(() => expect(stopped()).toEqual([true, true, true]));
    job.child.kill("SIGCONT");
    await until(() => expect(stopped()).toEqual([false, false, false]));
    job.child.kill("SIGUSR1");
    await job.untilLines(4);
    job.child.kill("SIGINT");
    const { status, lines } = await job.ended;
    expect([status, ...lines.slice(2)]).toEqual([0, "int", "int", "usr1", "usr1"]);
  });

  test("jobs, signal and kill reach only the user's own, from any agent of the job", async () => {
    const { sleep, count } = sleeper();
    const job = start(lab(), [
      "run",
      ...bash("--on dpu -n 2", `trap 'echo usr2' USR2; echo up; while :; do ${sleep} & wait; done`),
    ]);
    await job.untilLines(2);
    const [{ id, ...record }, ...others] = await listed();
    expect(others).toEqual([]);
    expect(record).toMatchObject({
      head: "host0",
      machines: [{ name: "dpu0", side: "dpu", ranks: [0] }, { name: "dpu1" }],
    });

    const tls = join(folder, "mallory");
    mkdirSync(tls);
    const files = { ca: join(tls, "ca.pem"), cert: join(tls, "user.pem"), key: join(tls, "user.key") };
    writeCredentials(await lab().authority.issue({ kind: "user", name: "mallory" }), files);
    for (const target of findTargets({
      hosts: lab()
        .nodes.map(({ host }) => host.address)
        .join(),
      tls,
    })) {
      const call = (method: any, request: object) => callOnce(dial(target), method, request, callOptions(target));
      expect(await call(JobsService.listJobs, {})).toEqual({ jobs: [] });
      for (const method of [JobsService.signalJob, JobsService.killJob, JobsService.waitJob]) {
        expect((await failureOf(call(method, { job: id, signal: "SIGKILL" }))).code).toBe("NOT_FOUND");
      }
    }

    const leaf = ["--socket", lab().nodes[1].dpu!.socket];
    const [table, sent] = await Promise.all([cli(lab(), ["jobs"]), cli(lab(), ["signal", ...leaf, "usr2", id])]);
    expect(table.stdout).toMatch(new RegExp(`^${id} .* 2 +dpu0,dpu1 +bash -c`, "m"));
    expect(sent.status).toBe(0);
    await job.untilLines(4);
    expect((await cli(lab(), ["kill", ...leaf, id])).status).toBe(0);
    expect(await job.ended).toMatchObject({ status: 137, stderr: expect.stringContaining("killed by") });
    expect(count()).toBe(0);
  });
});

describe("PMI", () => {
  const kvs = "pmi cmd=get_my_kvsname; kvs=${reply##*kvsname=}; kvs=${kvs%% *};";
  const get = (key: string) => `pmi "cmd=get kvsname=$kvs key=${key}"; echo \${reply##*value=};`;
  const spawning = (info: Record<string, string>, script: string) => {
    const pairs = Object.entries(info).flatMap(([key, value], n) => [`info_key_${n}=${key}`, `info_val_${n}=${value}`]);
    const lines = [
      ...["mcmd=spawn", "nprocs=2", "execname=bash", "totspawns=1", "spawnssofar=1", "argcnt=2", "arg1=-c"],
      ...[`arg2=${script}`, "preput_num=1", "preput_key_0=gift", "preput_val_0=socks"],
      ...[`info_num=${pairs.length / 2}`, ...pairs, "endcmd"],
    ];
    const quoted = lines.map((line) => `'${line.replaceAll("'", "'\\''")}'`).join(" ");
    return `${PMI} pmi ${quoted}; [[ $reply = *rc=0* ]] && echo spawned || echo refused; pmi cmd=finalize`;
  };

  test("keys cross machines at each fence", async () => {
    const round = (n: number) =>
      `pmi "cmd=put kvsname=$kvs key=k$PMI_RANK-${n} value=${n}@$OFFRAMP_MACHINE"; pmi cmd=barrier_in; ` +
      get(`k$(((PMI_RANK + 1) % 4))-${n}`);
    const names = ["host0", "dpu0", "host1", "dpu1-1"];
    const { lines } = await run(
      "-l",
      "--host",
      names.join(),
      ...bash("", `${PMI} ${kvs} ${round(1)} ${round(2)} pmi cmd=finalize`),
    );
    expect(lines).toEqual(range(4).flatMap((rank) => [1, 2].map((n) => `${rank}: ${n}@${names[(rank + 1) % 4]}`)));
  });

  test("names span jobs, and malformed input ends only its own", async () => {
    const publish = `${PMI} pmi "cmd=publish_name service=s port=p1$(printf %016000d 0)"; echo up; read; pmi cmd=barrier_in; pmi cmd=finalize`;
    const server = start(lab(), ["run", ...bash("--host dpu1", publish)]);
    await server.untilLines(1);
    const lookup = () => run(...bash("-n 1", `${PMI} pmi "cmd=lookup_name service=s"; echo $reply; pmi cmd=finalize`));
    const { sleep, count } = sleeper();
    const garbage = [
      "echo nonsense",
      "head -c 1M /dev/zero",
      "printf 'cmd=init pmi_version=2 pmi_subversion=0\\n-1    x'",
    ];
    for (const bad of await Promise.all(
      garbage.map((say) => run(...bash("--host dpu1", `${say} >&3; ${sleep}`), ":", ...bash("", sleep))),
    )) {
      expect(bad).toMatchObject({ status: 1, stderr: expect.stringMatching(/offramp: rank 0 on dpu1 .*PMI/) });
    }
    expect(count()).toBe(0);
    expect((await lookup()).stdout).toContain(`port=p1${"0".repeat(16_000)}\n`);
    server.child.stdin.end("\n");
    expect((await server.ended).status).toBe(0);
    expect((await lookup()).stdout).toContain("rc=1");
  });

  test("an abort gives its code, and a barrier that can never end is a failure", async () => {
    const waiter = bash("-n 2", `${PMI} pmi cmd=barrier_in`);
    const [aborted, stuck] = await Promise.all([
      run(...waiter, ":", ...bash("--host dpu1", `${PMI} echo "cmd=abort exitcode=17" >&3`)),
      run(...waiter, ":", "--host", "dpu1", "true"),
    ]);
    expect(aborted).toMatchObject({ status: 17, stderr: expect.stringContaining("rank 2 on dpu1 aborted") });
    expect(stuck).toMatchObject({
      status: 1,
      stderr: expect.stringContaining("rank 2 has exited, and other ranks wait"),
    });
  });

  test("a spawned job gets its place and keys, shares its parent's output, and ends with it", async () => {
    const child = `${PMI} ${kvs} echo $OFFRAMP_MACHINE $PMI_SPAWNED $PWD; ${get("gift")} pmi cmd=barrier_in; pmi cmd=finalize`;
    const [placed, failed, missing] = await Promise.all([
      run(...bash("-l -n 1 --wdir /usr", spawning({ side: "dpu", wdir: "bin" }, child))),
      run(...bash("-n 1", spawning({ host: "dpu1-1" }, "exit 5"))),
      run(...bash("-n 1", spawning({ wdir: "/absent" }, "true"))),
    ]);
    expect(placed.lines).toEqual([
      "0,1: dpu0 1 /usr/bin",
      "0,1: socks",
      "0: spawned",
      "1,1: dpu1 1 /usr/bin",
      "1,1: socks",
    ]);
    expect(failed).toMatchObject({ status: 5, stderr: expect.stringMatching(/spawned job .*\.1, rank . on dpu1-1/) });
    expect(missing).toMatchObject({ status: 0, stdout: "refused\n", stderr: expect.stringMatching(/host0.*\/absent/) });
  });

  test("a spawn whose commands would copy too many variables fails, and its parent goes on", async () => {
    const block = "mcmd=spawn nprocs=1 execname=true totspawns=50 endcmd";
    const script = `${PMI} pmi $(yes ${block} | head -50); pmi cmd=finalize`;
    const { status, stderr } = await run(...bash(`-n 1 --env A=${"a".repeat(100_000)}`, script));
    expect([status, stderr]).toEqual([0, expect.stringContaining("may take 4 MiB at most")]);
  });

  test("a host starts nothing for a DPU unless it is configured to, whichever way the request comes", async () => {
    const mark = join(folder, "mark");
    const onCard = (...args: string[]) => run("--socket", lab().nodes[0].dpu!.socket, ...args);
    const [direct, allowed, cards, spawned, grandchild] = await Promise.all([
      onCard("touch", mark),
      onCard("--host", "host1", "printenv", "OFFRAMP_MACHINE"),
      onCard("--on", "dpu", "printenv", "OFFRAMP_MACHINE"),
      run(...bash("--host dpu1", spawning({ host: "host0" }, `touch ${mark}`))),
      onCard(...bash("--host host1", spawning({ host: "host0" }, `touch ${mark}`))),
    ]);
    for (const { stderr } of [direct, spawned, grandchild]) expect(stderr).toMatch(/host0: .*jobs\.from_dpu/);
    expect(existsSync(mark)).toBe(false);
    expect([allowed.lines, cards.lines]).toEqual([["host1"], ["dpu0", "dpu1"]]);
  });
});

describe("Spawn", () => {
  const request = (commands: object[], more: object = {}) => {
    const hosts = lab().nodes.map(({ name, host }) => ({ name, address: host.address }));
    return SpawnRequest.fromPartial({ requestId: randomUUID(), commands, hosts, ...more });
  };

  test("does not spawn twice, and keeps the end of the output", async () => {
    const log = join(folder, "spawns");
    const command = { program: "sh", arguments: ["-c", `echo $A >> ${log}; seq 100000; echo last`], processes: 1 };
    const once = request([command], { environment: { A: "a", B: "b" } });
    const [first, second] = await Promise.all([ask("spawn", once), ask("spawn", once)]);
    expect(first).toMatchObject({ errorCodes: [0], failure: undefined });
    const { end, output } = await ask("waitJob", { job: first.job });
    expect([second, await ask("spawn", { ...once, environment: { B: "b", A: "a" } })]).toEqual([first, first]);
    expect([end.status, readFileSync(log, "utf8")]).toEqual([0, "a\n"]);
    const tail = Buffer.concat(output.pieces.map(({ data }: any) => data));
    expect([tail.length, tail.subarray(-12).toString()]).toEqual([65_536, "100000\nlast\n"]);
    expect((await failureOf(ask("spawn", { ...once, timeoutMs: 1 }))).message).toContain("another request");
  });

  test("gives each process a code, and leaves nothing running", async () => {
    const { time, count } = sleeper();
    const { errorCodes, failure } = await ask(
      "spawn",
      request([
        { program: "sleep", arguments: [time], processes: 2 },
        { program: "absent", processes: 2, info: { host: "node1", side: "dpu" } },
        { program: "/etc/passwd", processes: 1 },
      ]),
    );
    const { ABORTED, NOT_FOUND, PERMISSION_DENIED } = ErrorCode;
    expect(errorCodes).toEqual([ABORTED, ABORTED, NOT_FOUND, NOT_FOUND, PERMISSION_DENIED]);
    expect(failure).toMatchObject({ ranks: [2, 3, 4], message: expect.stringContaining("node1") });
    expect(count()).toBe(0);
  });

  test("ends a job with the process that asked, unless it is detached", async () => {
    const [tied, free] = [sleeper(), sleeper()];
    const requests = [tied, free].map(({ time }, index) =>
      request([{ program: "sleep", arguments: [time], processes: 1 }], { detached: index === 1 }),
    );
    const script = `
      import { dial, callOptions } from "./dist/cli/agent-status.js";
      import { JobsService } from "./dist/common/api.js";
      import { callOnce } from "./dist/common/grpc/grpc.js";
      const at = process.env.OFFRAMP_SOCKET;
      for (const each of ${JSON.stringify(requests)}) console.log((await callOnce(dial(at), JobsService.spawn, each, callOptions(at))).job);`;
    const options = { env: lab().env, cwd: packagePath() };
    const { stdout } = await promisify(execFile)(process.execPath, ["--input-type=module", "-e", script], options);
    const [first, second] = stdout.split("\n");
    expect((await ask("waitJob", { job: first })).end.failure.message).toContain("launcher is gone");
    expect([tied.count(), free.count()]).toEqual([0, 1]);
    await ask("killJob", { job: second });
    await ask("killJob", { job: second });
    expect(free.count()).toBe(0);
  });

  test.each([
    [[], {}, "needs a command"],
    [[{ program: "a\0b" }], {}, "NUL"],
    [[{ program: "true" }], { requestId: "" }, "request_id"],
    [[{ program: "true" }], { environment: { "A=B": "" } }, "name of a variable"],
    [[{ program: "true", processes: 2 ** 32 - 1 }], {}, "at most 4096"],
    [[{ program: "true" }], { hosts: [{ name: "a b" }] }, "HOST:PORT"],
  ])("refuses %j with %j", async (commands, more, words) => {
    const error = await failureOf(ask("spawn", request(commands, more)));
    expect([error.code, error.message]).toEqual(["INVALID_ARGUMENT", expect.stringContaining(words)]);
  });
});
