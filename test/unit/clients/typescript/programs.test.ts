// Whole programs that import "offramp", in a project that has it installed.
import { execFile } from "node:child_process";
import { cpSync, mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { afterAll, beforeAll, expect, test } from "vitest";
import { range, uniqueName, useLab } from "../../../support/cluster.js";

const ROOT = fileURLToPath(new URL("../../../..", import.meta.url));
const lab = useLab();
let project: string;

beforeAll(() => {
  project = mkdtempSync(join(tmpdir(), "offramp-user-"));
  mkdirSync(join(project, "node_modules"));
  symlinkSync(ROOT, join(project, "node_modules", "offramp"));
  cpSync(fileURLToPath(new URL("programs", import.meta.url)), project, { recursive: true });
  writeFileSync(join(project, "package.json"), JSON.stringify({ type: "module" }));
});
afterAll(() => rmSync(project, { recursive: true }));

/** Resolves with what it printed, once it has exited by itself and with status 0. */
async function node(args: string[], env: NodeJS.ProcessEnv = {}) {
  const options = { cwd: project, env, timeout: 60_000 };
  const { stdout, stderr } = await promisify(execFile)(process.execPath, args, options).catch((error) => {
    throw new Error(`${error.message}\n${error.stdout}`);
  });
  expect(stderr).toBe("");
  return stdout.trim();
}

/** A rank on each node, told who it is as torchrun would. */
function launch(...args: string[]) {
  const job = { WORLD_SIZE: "2", TORCHELASTIC_RUN_ID: uniqueName(), MASTER_ADDR: lab().rendezvous };
  const ranks = lab().nodes.map(({ host }, rank) =>
    node(args, { ...job, RANK: `${rank}`, OFFRAMP_SOCKET: host.socket }),
  );
  return Promise.all(ranks);
}

test("the manual's first program runs as two jobs at once, on its launcher's defaults", async () => {
  const outputs = await Promise.all(range(2).map(() => launch("first.js")));
  expect(outputs.flat()).toEqual(range(4).map(() => "dpu 3 0"));
});

test.each([
  ["allocated", 4],
  ["allocated", 1_000_000],
  ["ordinary", 4],
  ["ordinary", 1_000_000],
])("a call on an %s array of %i is under way when it returns", async (memory, count) => {
  const finished = join(project, uniqueName());
  expect(await launch("blocked.js", memory, `${count}`, finished)).toEqual(["3", "3"]);
});

test("a program that never closes its client waits for its call, and then exits", async () => {
  expect(await launch("unclosed.js")).toEqual(["2", "2"]);
});

test("worker threads can be ranks, and one that is terminated is lost", async () => {
  const { host } = lab().nodes[0];
  expect(await node(["workers.js"], { OFFRAMP_SOCKET: host.socket })).toBe("6 6 6 PEER_LOST");
});

test("a worker has its own launcher, and once it is terminated in mid-call nothing writes where its array was", async () => {
  const { host } = lab().nodes[0];
  expect(await node(["terminated.js"], { OFFRAMP_SOCKET: host.socket })).toBe("PEER_LOST 1, untouched");
});

test("CommonJS can require it", async () => {
  const exported = await node([
    "--no-warnings",
    "--input-type=commonjs",
    "-p",
    "Object.keys(require('offramp')).join()",
  ]);
  expect(exported).toBe("OfframpError,connect");
});

test("its declarations compile in a strict project", async () => {
  const compilerOptions = {
    target: "ES2022",
    lib: ["ES2022", "DOM"],
    module: "NodeNext",
    types: [],
    strict: true,
    exactOptionalPropertyTypes: true,
    noUncheckedIndexedAccess: true,
    verbatimModuleSyntax: true,
    skipLibCheck: false,
    noEmit: true,
  };
  writeFileSync(join(project, "tsconfig.json"), JSON.stringify({ compilerOptions, files: ["typed.ts"] }));
  expect(await node([join(ROOT, "node_modules/typescript/bin/tsc")])).toBe("");
});
