import { once } from "node:events";
import { existsSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { ChannelCredentials } from "@grpc/grpc-js";
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { dial, setDraining } from "../../../../cli/agent-status.js";
import { writeCredentials } from "../../../../cli/certs/authority.js";
import { startLab } from "../../../../cli/lab/lab.js";
import { Side } from "../../../../common/api.js";
import { fromStatus } from "../../../../common/grpc/grpc.js";
import { SelftestService } from "../../../../common/agents/internal.js";
import { offramp } from "../../../support/cli.js";
import { ranksOf, startSelftest } from "./support.js";

let lab;
beforeAll(async () => {
  vi.stubEnv("NODE_OPTIONS", `--import=${new URL("corrupt.js", import.meta.url)}`);
  lab = await startLab({ config: (name) => ({ name: `planted-${name}.corp.example` }) }).finally(vi.unstubAllEnvs);
  await lab.paired();
});
afterAll(() => lab?.stop());

async function certificateOf(identity) {
  const files = {
    ca: join(lab.folder, "ca.pem"),
    cert: join(lab.folder, "user.pem"),
    key: join(lab.folder, "user.key"),
  };
  writeCredentials(await lab.authority.issue(identity), files);
  return files;
}

/** Rank 0 of two, whose partner never comes. */
function assign(target, changes = {}) {
  const { path, requestSerialize, responseDeserialize } = SelftestService.runRanks;
  const client = dial(target);
  const stream = client.makeBidiStreamRequest(path, requestSerialize, responseDeserialize);
  const ended = new Promise((resolve) => stream.on("error", (error) => resolve(fromStatus(error, "it"))));
  const beat = setInterval(() => stream.write({}), 1000);
  onTestFinished(() => (clearInterval(beat), stream.cancel(), client.close()));
  const assignment = { run: 1, firstRank: 0, ranks: 1, size: 2, rendezvous: lab.rendezvous, seconds: 60, ...changes };
  stream.write({ assignment });
  return { stream: stream.resume(), ended };
}

test("with a host's certificate it checks and measures both nodes, and the report names neither", async () => {
  await certificateOf({ kind: "agent", side: Side.HOST, node: "node0" });
  const { status, stdout, stderr, report, written } = await startSelftest(lab, "--hosts node[0-1] --seconds 1").done;
  expect([status, stderr]).toEqual([0, "Testing 2 nodes for about 1 s.\n"]);
  for (const words of ["Passed: 56 ", "Host to DPU: dma", "Every rank was direct", "not MPI", "are a lab's"])
    expect(stdout).toContain(words);
  expect(stdout).toMatch(/latency.*host CPU.*algorithm bandwidth.*bus bandwidth.*overlap/s);

  expect(report).toMatchObject({ passed: true, errors: [], lab: true, ranks: 2 });
  expect(new Set(report.checks.map((check) => JSON.stringify(check))).size).toBe(56);
  expect(report.nodes[1]).toMatchObject({
    node: "node#2",
    host: { cards: [{ generation: 2 }], fabric: [{ link: "tcp" }] },
    dpus: [{ state: "paired", link: "dma" }],
    ranks: [{ direct: true }],
  });
  expect(report.figures.map(({ memory }) => memory)).toEqual(["ordinary", "ordinary", "mapped"]);
  for (const { bytes, seconds, busbwBytesPerSecond } of report.figures) {
    // With two ranks, nccl-tests' factor for an allreduce is 1.
    for (const side of ["dpu", "host"]) expect((busbwBytesPerSecond[side] * seconds[side]) / bytes).toBeCloseTo(1);
    expect(seconds.ratio).toBeCloseTo(seconds.dpu / seconds.host);
  }
  expect(written).not.toMatch(/planted|corp|node[01]|127\.\d+\.\d+\.\d|offramp-lab/);
  expect(lab.nodes.flatMap(({ host }) => ranksOf(host))).toEqual([]);
});

test("one wrong element on one node fails it, and names that node", async () => {
  const flag = join(dirname(lab.nodes[1].host.socket), "corrupt");
  writeFileSync(flag, "");
  onTestFinished(() => rmSync(flag));
  const { status, stdout, stderr, report } = await startSelftest(lab, "--seconds 1").done;
  expect(status).toBe(1);
  expect(stdout).not.toContain("Passed");
  expect(stderr).toMatch(/^offramp: node1: wrong result on rank 1 from alltoall .* element 9000 .* on the DPUs/m);
  expect(report).toMatchObject({ passed: false, figures: [], errors: [{ nodes: ["node#2"], code: "INTERNAL" }] });
  await expect.poll(() => lab.nodes.flatMap(({ host }) => ranksOf(host))).toEqual([]);
});

test("a draining node is named before any rank starts", async () => {
  await setDraining(lab.nodes[1].host.socket, true);
  onTestFinished(() => setDraining(lab.nodes[1].host.socket, false).then(() => {}));
  const { status, stderr, report } = await startSelftest(lab, "--seconds 60").done;
  expect(status).toBe(1);
  expect(stderr).toContain("offramp: node1: its host agent is draining");
  expect(report).toMatchObject({ ranks: 0, errors: [{ nodes: ["node#2"] }] });
});

test("the report neither replaces a file nor follows a symlink", () => {
  const [kept, link, target] = ["kept", "link", "target"].map((name) => join(lab.folder, name));
  writeFileSync(kept, "mine");
  symlinkSync(target, link);
  for (const out of [kept, link]) {
    const { status, stderr } = offramp(["selftest", "--out", out], { env: lab.env });
    expect([status, stderr]).toEqual([2, expect.stringContaining("it exists")]);
  }
  expect([readFileSync(kept, "utf8"), existsSync(target)]).toEqual(["mine", false]);
});

// The assignment is bad, so a caller that is allowed starts nothing.
test.each([
  [{ kind: "user", name: "root" }, "INVALID_ARGUMENT"],
  [{ kind: "user", name: "ann" }, "PERMISSION_DENIED"],
  [{ kind: "user", name: "offramp" }, "PERMISSION_DENIED"],
  [{ kind: "agent", side: Side.DPU, node: "node0" }, "PERMISSION_DENIED"],
])("the certificate of %j gets %s", async (identity, code) => {
  const { ca, key, cert } = await certificateOf(identity);
  const credentials = ChannelCredentials.createSsl(readFileSync(ca), readFileSync(key), readFileSync(cert));
  const target = { name: "node0", address: lab.nodes[0].host.address, credentials };
  expect(await assign(target, { ranks: 0 }).ended).toMatchObject({ code });
});

test.each([
  { ranks: 9, size: 9 },
  { firstRank: 2 },
  { size: 4097 },
  { seconds: 601 },
  { seconds: NaN },
  { rendezvous: "localhost:1" },
  { rendezvous: "--eval 1" },
])("an agent refuses %j", async (changes) => {
  expect(await assign(lab.nodes[0].host.socket, changes).ended).toMatchObject({ code: "INVALID_ARGUMENT" });
});

test("an agent runs one at a time, and ends the rank when its caller goes", async () => {
  const { host } = lab.nodes[0];
  const { stream } = assign(host.socket);
  await once(stream, "data");
  await expect.poll(() => ranksOf(host)).toHaveLength(1);
  expect(await assign(host.socket).ended).toMatchObject({ code: "RESOURCE_EXHAUSTED" });
  stream.cancel();
  await expect.poll(() => ranksOf(host)).toEqual([]);
});
