// The rdma link on Soft-RoCE, in one emulated machine. What each test does there is in rdma/.
import { afterAll, beforeAll, describe, test } from "vitest";
import { writeNodes } from "./rdma/nodes.js";
import { bootVm } from "./rdma/vm.js";

const PATIENCE_MS = 300_000;

let vm: Awaited<ReturnType<typeof bootVm>>;
beforeAll(async () => (vm = await bootVm(writeNodes)).booted, PATIENCE_MS);
afterAll(() => vm?.stop());

const inGuest = (module: string, cases: Record<string, string>) => {
  for (const [name, title] of Object.entries(cases)) test(title, () => vm.run(module, name), PATIENCE_MS);
};

describe("an rdma link", () =>
  inGuest("links", {
    framesFollowWrites: "delivers each frame behind its write, over IPv4 and IPv6",
    manyReads: "takes more reads than its queue holds, and registers each region once",
    staleKeys: "refuses a stale key, another peer's key and a span past the end, and goes on",
    refusalsHarmNobodyElse: "finishes every other write, in order, when some cross a revocation",
    closingFences: "takes no write once it has closed",
    branchesShareGrants: "reaches what its trunk grants, and closes with it",
    fabricChoice: "is chosen for the fabric where a probe passes, and else the reason is kept",
  }));

describe("agents on RDMA, one of them in its unit's sandbox,", () => {
  beforeAll(() => vm.run("agents", "start"), PATIENCE_MS);
  inGuest("agents", {
    lowMemlock: "name a low memlock limit, of a host or of a DPU",
    collectives: "run collectives, with no payload on TCP",
    stripes: "share a large call between two threads, each with its own connections",
    pool: "put a segment in the pool, and get it back",
    oneSided: "write, read, notify, add and pass messages, one-sidedly",
    stoppedHost: "read and write a segment while its host's agent is stopped",
    idle: "sleep when idle",
    fallBack: "fall back on TCP and say why, unless RDMA is demanded",
    killedPeer: "give PEER_LOST when one is killed",
  });
});
