import { execFileSync, spawnSync } from "node:child_process";
import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { buildLibrary } from "../../../../clients/c/library.js";
import { canBuildVerbs, libraryArguments } from "../../../../core/native/addons.js";
import { Collective, DataType, ErrorCode, Placement, RankHealth, ReduceOp, Side } from "../../../../common/api.js";
import { MAX_LIST_PIECES, MAX_SEGMENTS, NOTIFICATIONS, QUEUES, QUEUE_ENTRIES } from "../../../../common/limits.js";
import { packagePath } from "../../../../common/versions.js";
import { offramp, useFolder } from "../../../support/cli.js";
import { useLab } from "../../../support/cluster.js";
import { quickCompiler } from "../../../support/compiler.js";
import { runRanks, startProgram } from "../../../support/ranks.js";
import { compile } from "./build.js";

const lab = useLab({ nodes: 2 });
const folder = useFolder();
let calls: string;
beforeAll(async () => void (calls = await compile(folder, "test/unit/clients/c/calls.c")));

test.each([
  ["repeats", "a direct call sends the agent nothing, and any other reuses its staging segment"],
  ["staged", "a large private buffer is changed exactly, at any alignment"],
  ["many", "hundreds of calls in flight fill the socket, and all finish"],
  ["threads", "threads share a client"],
  ["polling", "a test or a short wait leaves a request pending, and the descriptor misses nothing"],
  ["forking", "a forked child can neither use nor harm its parent's session"],
  ["refusals", "a refused call takes a sequence number, and names its rank"],
  ["closing", "disconnecting ends another thread's wait, and memory keeps its contents"],
  ["losing", "with the agent gone, a call's input is fenced as well as its output"],
])("%s: %s", async (scenario) => {
  await runRanks(lab(), 2, [calls, scenario]);
  await runRanks(lab(), 2, [calls, scenario], { OFFRAMP_DIRECT: "0" });
});

test.each([
  ["UNAVAILABLE: cannot reach the agent at .*Start `offramp agent`", () => ({ OFFRAMP_SOCKET: join(folder, "none") })],
  ["INVALID_ARGUMENT: .*longer than the 107 bytes", () => ({ OFFRAMP_SOCKET: join(folder, "x".repeat(100)) })],
  ["INVALID_ARGUMENT: pass rank and size", () => ({})],
  ['INVALID_ARGUMENT: RANK is "one"', () => ({ RANK: "one", WORLD_SIZE: "2" })],
  ["INVALID_ARGUMENT: there is no rank 2 in a group of 2", () => ({ RANK: "2", WORLD_SIZE: "2" })],
])("a bad start says %s", async (message, env) => {
  const { stderr } = await startProgram([calls], { OFFRAMP_SOCKET: lab().nodes[0].host.socket, ...env() }).ended;
  expect(stderr).toMatch(new RegExp(message));
});

test("the header's numbers are the protocol's", () => {
  const oneSided = { MAX_SEGMENTS, QUEUES, QUEUE_ENTRIES, NOTIFICATIONS, MAX_PIECES: MAX_LIST_PIECES };
  const tables = {
    "": [ErrorCode, Collective, DataType, ReduceOp, oneSided],
    SIDE_: [Side],
    PLACE_: [Placement],
    RANK_: [RankHealth],
  };
  const header = readFileSync(packagePath("clients/c/offramp.h"), "utf8");
  const checks = Object.entries(tables)
    .flatMap(([prefix, enums]) => enums.flatMap(Object.entries).map(([name, n]) => [`OFFRAMP_${prefix}${name}`, n]))
    .filter(([name]) => new RegExp(`\\b${name}\\b`).test(header))
    .map(([name, number]) => `static_assert(${name} == ${number});`);
  expect(checks.length).toBeGreaterThanOrEqual(63);
  const input = `${header}\n${checks.join("\n")}`;
  execFileSync(process.env.CXX || "c++", ["-std=c++17", "-fsyntax-only", "-x", "c++", "-"], { input });
});

test("no file of the library depends on one that depends on it", () => {
  const given = libraryArguments();
  const own = given.filter((flag) => /clients\/c\/([\w-]+\/)?\w+\.c$/.test(flag));
  execFileSync("cc", [...given.filter((flag) => !flag.endsWith(".c")), "-O0", "-c", ...own], { cwd: folder });
  const symbols = (file: string, which: string) =>
    execFileSync("nm", [which, "--extern-only", join(folder, `${basename(file, ".c")}.o`)], { encoding: "utf8" }).match(
      /\w+$/gm,
    ) ?? [];
  const homes = new Map(own.flatMap((file) => symbols(file, "--defined-only").map((name) => [name, file])));
  const edges = own.flatMap((file) =>
    symbols(file, "--undefined-only").flatMap((name) =>
      homes.has(name) ? `${basename(file)} ${basename(homes.get(name)!)}` : [],
    ),
  );
  expect(edges).toContain("call.c request.c");
  // It fails if there is a loop.
  execFileSync("tsort", { input: edges.join("\n") });
});

test("an argument of offramp_start or offramp_join may contain commas", () => {
  const input = `#include <offramp.h>
    void start(offramp_client* client, offramp_group* group, offramp_request** request) {
      offramp_join(client, &(offramp_join_options){.rank = 0, .size = 1}, request);
      offramp_start(group, &(offramp_call){.collective = OFFRAMP_BARRIER, .timeout_ms = 5}, request);
    }`;
  const flags = [
    "-std=c99",
    "-Wall",
    "-Wpedantic",
    "-Werror",
    "-fsyntax-only",
    `-I${packagePath("clients/c")}`,
    "-x",
    "c",
    "-",
  ];
  expect(spawnSync("cc", flags, { input, encoding: "utf8" })).toMatchObject({ status: 0, stderr: "" });
});

test("with no compiler, the command says what to install", () => {
  const { status, stdout, stderr } = offramp(["c-library", "--cc", "no-such-cc"], { env: { XDG_CACHE_HOME: folder } });
  expect([status, stdout]).toEqual([1, ""]);
  expect(stderr).toMatch(/no-such-cc[^]*Install a C compiler/);
});

test("it builds without rdma-core's headers, and is built again once they have come", async () => {
  const hiding = join(folder, "hiding");
  mkdirSync(join(hiding, "infiniband"), { recursive: true });
  mkdirSync(join(hiding, "rdma"));
  for (const header of ["infiniband/verbs.h", "rdma/rdma_cma.h"]) writeFileSync(join(hiding, header), "");
  vi.stubEnv("XDG_CACHE_HOME", join(folder, "cache"));
  onTestFinished(() => void vi.unstubAllEnvs());
  const cc = quickCompiler(join(folder, "bin"), "cc");
  const lacksRdma = async () => {
    const { path } = await buildLibrary({ cc: `${cc} -Werror -I${hiding}` });
    return readFileSync(path).includes("install libibverbs-dev and librdmacm-dev");
  };
  expect(await lacksRdma()).toBe(true);
  rmSync(hiding, { recursive: true });
  expect(await lacksRdma()).toBe(!canBuildVerbs());
});
