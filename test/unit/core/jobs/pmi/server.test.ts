// The PMI server against scripted ranks. The requests are written as MPICH 4, MPICH 5 and libpmi2 write them.
// FUZZ_SEED and FUZZ_RUNS choose other fuzzed cases, and more of them.
import { Duplex } from "node:stream";
import { setImmediate as turn } from "node:timers/promises";
import fc from "fast-check";
import { describe, expect, test, vi } from "vitest";
import { processMapping } from "../../../../../core/jobs/pmi/mapping.js";
import { PmiServer } from "../../../../../core/jobs/pmi/server.js";

const RUNS = { seed: Number(process.env.FUZZ_SEED ?? 1), numRuns: Number(process.env.FUZZ_RUNS ?? 400) };
const INIT_1 = "cmd=init pmi_version=1 pmi_subversion=1\n";
const INIT_2 = "cmd=init pmi_version=2 pmi_subversion=0\n";
const frame = (body: string) => String(Buffer.byteLength(body)).padEnd(6) + body;

/** A job on one machine, held in maps. */
function serve(size = 1, more = {}) {
  const [keys, names] = [new Map(), new Map()];
  let inFence: (() => void)[] = [];
  const job = {
    id: "j1",
    machines: Array(size).fill("here"),
    put: (_, key, value) => void keys.set(key, value),
    get: (_, key, id) => (id === "j1" ? keys.get(key) : Promise.resolve(`of-${id}`)),
    fence: () =>
      new Promise<void>((resolve) => {
        if (inFence.push(resolve) < size) return;
        inFence.forEach((release) => release());
        inFence = [];
      }),
    publish: async (_, name, port) => !names.has(name) && !!names.set(name, port),
    unpublish: async (_, name) => names.delete(name),
    lookup: async (_, name) => names.get(name),
    spawn: vi.fn(async () => "j2"),
    abort: vi.fn(),
    fail: vi.fn(),
    ...more,
  };
  const server = new PmiServer(job);
  const ranks = job.machines.map((_, rank) => {
    let heard = "";
    const state = { reading: true };
    const write = (chunk, _, done) => void (state.reading && ((heard += chunk), done()));
    const socket = new Duplex({ read() {}, write });
    server.serve(rank, 3, socket);
    /** Returns whatever has come since the last time. */
    async function say(bytes: string | Buffer | null = "") {
      socket.push(bytes);
      await turn();
      await turn();
      return [heard, (heard = "")][0];
    }
    return { socket, state, say };
  });
  return { job, server, keys, ranks, say: ranks[0].say };
}

describe("PMI-1", () => {
  test("a whole conversation", async () => {
    const { job, say } = serve(1, { universeSize: 8 });
    for (const [request, reply] of [
      [INIT_1.trim(), "response_to_init pmi_version=1 pmi_subversion=1 rc=0"],
      ["cmd=get_maxes", "maxes kvsname_max=256 keylen_max=64 vallen_max=1024 rc=0"],
      ["cmd=get_appnum", "appnum appnum=3 rc=0"],
      ["cmd=get_my_kvsname", "my_kvsname kvsname=j1 rc=0"],
      ["cmd=get_universe_size", "universe_size size=8 rc=0"],
      ["cmd=get kvsname=j1 key=PMI_process_mapping", "get_result rc=0 msg=success value=(vector,(0,1,1))"],
      ["cmd=get kvsname=j1 key=-seg-1/2[0]", "get_result rc=-1 msg=key_not_found"],
      ["cmd=put kvsname=j1 key=-seg-1/2[0] value=segments=2 é", "put_result rc=0 msg=success"],
      ["cmd=barrier_in", "barrier_out rc=0"],
      ["cmd=get kvsname=j1 key=-seg-1/2[0]", "get_result rc=0 msg=success value=segments=2 é"],
      ["cmd=put kvsname=j1 key=empty value=", "put_result rc=0 msg=success"],
      ["cmd=get kvsname=j1 key=empty", "get_result rc=0 msg=success"],
      [`cmd=put kvsname=j1 key=k value=${"x".repeat(1025)}`, "put_result rc=-1 msg=the_value_is_over_1024_bytes"],
      ["cmd=put kvsname=j0 key=k value=v", "put_result rc=-1 msg=only_the_job_s_own_keys_can_be_put"],
      ["cmd=publish_name service=my svc port=tag#0$", "publish_result rc=0 msg=success"],
      ["cmd=publish_name service=my svc port=other", "publish_result rc=1 msg=key_already_present"],
      ["cmd=lookup_name service=my", "lookup_result rc=1 msg=service_not_found"],
      ["cmd=lookup_name service=my svc", "lookup_result rc=0 msg=success port=tag#0$"],
      ["cmd=unpublish_name service=my svc", "unpublish_result rc=0 msg=success"],
      ["cmd=unpublish_name service=my svc", "unpublish_result rc=1 msg=service_not_found"],
      ["cmd=finalize", "finalize_ack rc=0"],
    ]) {
      expect(await say(`${request}\n`)).toBe(`cmd=${reply}\n`);
    }
    await say(null);
    expect(job.fail).not.toHaveBeenCalled();
  });

  test("a spawn of two commands is answered once, and a failed one with an error", async () => {
    const { job, say } = serve();
    const block = (number, lines) =>
      `mcmd=spawn\nnprocs=${number}\nexecname=./w ${number}\ntotspawns=2\nspawnssofar=${number}\n${lines}` +
      "preput_num=1\npreput_key_0=PORT\npreput_val_0=tag#0$\nendcmd\n";
    const [first, second] = [
      block(1, "arg1=a b=c\narg2=\nargcnt=2\n"),
      block(2, "argcnt=0\ninfo_num=1\ninfo_key_0=side\ninfo_val_0=dpu\n"),
    ];
    expect([await say(first), await say(second)]).toEqual(["", "cmd=spawn_result rc=0\n"]);
    const commands = [
      { program: "./w 1", args: ["a b=c", ""], processes: 1, info: [] },
      { program: "./w 2", args: [], processes: 2, info: [["side", "dpu"]] },
    ];
    expect(job.spawn.mock.calls).toEqual([[0, { commands, preput: [["PORT", "tag#0$"]] }]]);
    job.spawn.mockRejectedValue(new Error('no "w"\\\n here'));
    expect(await say(first + second)).toBe("cmd=spawn_result rc=-1 msg=no_w_here\n");
  });

  test.each([
    ["exitcode=42 message=it broke", 42, "it broke"],
    ["exitcode=-1", 255, ""],
    ["exitcode=256", 1, ""],
    ["exitcode=0", 0, ""],
  ])("abort %s", async (fields, status, message) => {
    const { job, say } = serve();
    expect((await say(`cmd=abort ${fields}\n`)) + (await say(null))).toBe("");
    expect([job.abort.mock.calls, job.fail.mock.calls]).toEqual([[[0, status, message]], []]);
  });
});

describe("PMI-2", () => {
  test("a whole conversation", async () => {
    const { job, say } = serve(1, { parentId: "j0" });
    expect(await say(INIT_2)).toBe("cmd=response_to_init pmi_version=2 pmi_subversion=0 rc=0\n");
    const place = "rank=0;size=1;appnum=3;spawner-jobid=j0;";
    const commands = "subcmd=a;maxprocs=1;argc=1;argv0=x;subcmd=b;maxprocs=2;argc=1;argv0=y;";
    for (const [cmd, fields, reply] of [
      ["fullinit", "pmirank=0;", `rc=0;pmi-version=2;pmi-subversion=0;${place}debugged=FALSE;pmiverbose=FALSE;`],
      ["job-getid", "thrid=0x1;", "thrid=0x1;rc=0;jobid=j1;"],
      ["kvs-put", "key=k;value=é;;b c=;;;", "rc=0;"],
      ["kvs-fence", "", "rc=0;"],
      ["kvs-get", "jobid=;srcid=-1;key=k;", "rc=0;found=TRUE;value=é;;b c=;;;"],
      ["kvs-get", "jobid=j0;key=k;", "rc=0;found=TRUE;value=of-j0;"],
      ["kvs-get", "jobid=j1;key=none;", "rc=0;found=FALSE;"],
      ["info-getjobattr", "key=PMI_process_mapping;", "rc=0;found=TRUE;value=(vector,(0,1,1));"],
      ["info-getjobattr", "key=universeSize;", "rc=0;found=FALSE;"],
      ["name-publish", "name=n;port=p;infokeycount=0;", "rc=0;"],
      ["name-lookup", "name=n;", "rc=0;found=TRUE;value=p;port=p;"],
      ["name-unpublish", "name=n;", "rc=0;"],
      ["name-lookup", "name=n;", "rc=1;errmsg=no such name;"],
      ["spawn", `ncmds=2;preputcount=1;ppkey0=k;ppval0=v;${commands}`, "rc=0;jobid=j2;"],
      ["finalize", "", "rc=0;"],
    ]) {
      expect(await say(frame(`cmd=${cmd};${fields}`))).toBe(frame(`cmd=${cmd}-response;${reply}`));
    }
    expect(job.spawn.mock.calls[0][1]).toMatchObject({
      commands: [{ args: ["x"] }, { program: "b", args: ["y"], processes: 2 }],
      preput: [["k", "v"]],
    });
    await say(null);
    expect(job.fail).not.toHaveBeenCalled();
  });

  test("a rank can wait for a node attribute, of which there are only so many", async () => {
    const { ranks } = serve(2);
    for (const { say } of ranks) await say(INIT_2);
    const put = (key) => frame(`cmd=info-putnodeattr;key=${key};value=v;`);
    expect(await ranks[0].say(frame("cmd=info-getnodeattr;key=0;wait=FALSE;"))).toContain("found=FALSE");
    expect(await ranks[0].say(frame("cmd=info-getnodeattr;key=0;wait=TRUE;"))).toBe("");
    for (let key = 0; key < 4096; key++) await ranks[1].say(put(key));
    expect(await ranks[0].say()).toContain("found=TRUE;value=v;");
    expect(await ranks[1].say(put("more"))).toContain("rc=1;errmsg=a job has at most 4096");
  });
});

describe("the job is failed once, with the reason", () => {
  test.each([
    ["hello\n", /sent "hello", which is not key=value/],
    ["cmd=dance\n", /not a PMI-1 request/],
    ["cmd=get kvsname=j1\n", /"get" without key/],
    [Buffer.from([0xff, 10]), /not UTF-8/],
    ["x".repeat(2 ** 16), /a line of over 65536 bytes/],
    ["mcmd=spawn\nexecname=a\nnprocs=1\nargcnt=2000000000\nendcmd\n", /without arg1/],
    [`mcmd=spawn\n${`a=${"b".repeat(1024)}\n`.repeat(1024)}`, /a spawn of over/],
    [`${INIT_2}999999`, /a frame's length/],
    [INIT_2 + frame("cmd=finalize"), /does not end in ";"/],
    ["cmd=barrier_in\n".repeat(10_000), /without waiting for the replies/],
  ])("malformed input %#", async (bytes, reason) => {
    const { job, say, ranks } = serve(2);
    await say(bytes);
    expect(job.fail.mock.calls).toEqual([[0, "malformed", expect.stringMatching(reason)]]);
    expect(ranks.map(({ socket }) => socket.destroyed)).toEqual([true, false]);
  });

  test("a rank that asks and never reads", async () => {
    const { job, say, ranks } = serve();
    ranks[0].state.reading = false;
    for (let round = 0; round < 20; round++) await say("cmd=get_maxes\n".repeat(1000));
    expect(job.fail).toHaveBeenCalledOnce();
    expect(ranks[0].socket.writableLength).toBeLessThan(2 ** 17);
  });

  test.each([
    ["", []],
    [INIT_1, ["closed"]],
    [`${INIT_1}cmd=barrier_in\n`, ["closed"]],
    ["cmd=ini", ["malformed"]],
    [`${INIT_1}cmd=get kvsname=j1 key=k\ncmd=finalize\n`, []],
  ])("hanging up after %j", async (bytes, faults) => {
    const { job, say, ranks } = serve(2);
    ranks[0].socket.push(bytes);
    await say(null);
    expect(job.fail.mock.calls.map(([, fault]) => fault)).toEqual(faults);
  });

  test("but not when the server closes", async () => {
    const { job, server, say } = serve();
    await say(INIT_1);
    server.close();
    await say(null);
    expect(job.fail).not.toHaveBeenCalled();
  });
});

test("fuzzed input, however it is cut, gets the same whole replies or one printable failure", async () => {
  const word = fc.constantFrom(
    ..."kvsname key value service port name jobid wait thrid ncmds subcmd maxprocs argc argv0 exitcode".split(" "),
  );
  const value = fc.oneof(fc.constantFrom("j1", "1", "-1", "TRUE", "__proto__", ""), fc.string({ unit: "binary" }));
  const fields = fc.array(fc.tuple(word, value).map((pair) => pair.join("=")));
  const request = (names, format) => fc.tuple(fc.constantFrom(...names.split(" ")), fields).map(format);
  const line = request("init get_maxes put get barrier_in publish_name lookup_name finalize abort", ([cmd, rest]) =>
    [`cmd=${cmd}`, "kvsname=j1 key=k service=s", ...rest, "value=v\n"].join(" "),
  );
  const framed = request("fullinit kvs-put kvs-get kvs-fence info-getnodeattr name-lookup spawn", ([cmd, rest]) =>
    frame(`${[`cmd=${cmd}`, "key=k;value=v;name=n", ...rest].join(";")};`),
  );
  const spawnLine = fc.constantFrom(
    "mcmd=spawn\n",
    "execname=a\nnprocs=1\n",
    "totspawns=2\n",
    "argcnt=1\n",
    "endcmd\n",
  );
  const script = fc.oneof(
    fc.array(line).map((lines) => lines.join("")),
    fc.array(framed).map((frames) => INIT_2 + frames.join("")),
    fc.array(spawnLine).map((lines) => `mcmd=spawn\n${lines.join("")}`),
  );
  const damage = fc.array(fc.tuple(fc.nat(), fc.nat(255)), { maxLength: 2 });
  const outcomes = new Set();
  const property = fc.asyncProperty(script, damage, fc.integer({ min: 1, max: 50 }), async (text, flips, step) => {
    const bytes = Buffer.from(text);
    for (const [at, byte] of flips) bytes[at % bytes.length] = byte;
    const run = async (length) => {
      const { job, ranks, say } = serve();
      for (let at = 0; at < bytes.length; at += length) ranks[0].socket.push(bytes.subarray(at, at + length));
      return { replies: await say(), failures: job.fail.mock.calls, aborts: job.abort.mock.calls };
    };
    const whole = await run(bytes.length);
    expect(await run(step)).toEqual(whole);
    expect(whole.replies).toMatch(/(^|\n|;)$/);
    expect(whole.failures.length + whole.aborts.length).toBeLessThanOrEqual(1);
    for (const failure of whole.failures)
      expect(failure).toEqual([0, "malformed", expect.stringMatching(/^\P{Cc}+$/u)]);
    outcomes.add(whole.failures.length);
  });
  await fc.assert(property, RUNS);
  expect(outcomes.size).toBe(2);
});

describe("PMI_process_mapping", () => {
  /** As MPICH reads it: blocks deal out ranks, and start again while ranks are left. */
  function expand(text: string, size: number) {
    const round = [...text.matchAll(/\((\d+),(\d+),(\d+)\)/g)].flatMap(([, first, nodes, each]) =>
      Array.from({ length: +nodes * +each }, (_, at) => +first + Math.floor(at / +each)),
    );
    return Array.from({ length: size }, (_, rank) => round[rank % round.length]);
  }

  test.each([
    ["aabb", "(vector,(0,2,2))"],
    ["bbbac", "(vector,(0,1,3),(1,2,1))"],
    ["abab", "(vector,(0,2,1),(0,2,1))"],
    ["ab".repeat(2047) + "a", "(vector,(0,2,1))"],
    ["ab".repeat(2047) + "c", undefined],
  ])("case %#", (machines, text) => expect(processMapping([...machines])).toBe(text));

  test("reads back as the machines, numbered in order of appearance", () => {
    const property = fc.property(
      fc.array(fc.nat(5), { minLength: 1 }),
      fc.integer({ min: 1, max: 4096 }),
      (turn, size) => {
        const machines = Array.from({ length: size }, (_, rank) => turn[rank % turn.length]);
        const order = [...new Set(machines)];
        expect(expand(processMapping(machines)!, size)).toEqual(machines.map((machine) => order.indexOf(machine)));
      },
    );
    fc.assert(property, { ...RUNS, numRuns: 100 });
  });
});
