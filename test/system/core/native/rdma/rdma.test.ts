// Tests the rdma link on Soft-RoCE, in one QEMU machine that has no network and needs no KVM. It tests links by
// themselves, and then the agents of two nodes, with C programs as direct ranks. Each test calls a function that a .js
// module beside this file exports. The tests show that the kernel is asked for the traffic class, relaxed ordering,
// completion vectors and the flush, but only a card can show their effect.
//
// scripts/install-tools.sh unpacks the guest's kernel into .tools/vm. To run these tests, or some of them:
//   npx vitest run --project vm
//   npx vitest run --project vm -t "direct ranks"
import { afterAll, beforeAll, describe, test } from "vitest";
import { THOROUGH } from "../../../../support/thorough.js";
import { writeNodes } from "./nodes.js";
import { bootVm } from "./vm.js";

const PATIENCE_MS = 300_000;

let vm: Awaited<ReturnType<typeof bootVm>>;
beforeAll(async () => (vm = await bootVm(writeNodes)).booted, PATIENCE_MS);
beforeAll(() => vm.run("trace", "start"), PATIENCE_MS);
afterAll(() => vm?.stop());

const inGuest = (module: string, cases: Record<string, string>) => {
  for (const [name, title] of Object.entries(cases)) test(title, () => vm.run(module, name), PATIENCE_MS);
};

describe("an rdma link", () => {
  inGuest("links", {
    writesAreFlushed: "reads a byte back before a copy is done, over IPv4 and IPv6",
    manyReads: "takes more reads than its queue holds, and registers each region once",
    staleKeys: "refuses a stale key, another peer's key and a span past the end, and goes on",
    refusalsHarmNobodyElse:
      "finishes every other write, and each message once, when some writes race with a revocation",
    closingFences: "accepts no write once it has closed",
    stripesShareGrants: "gives each stripe its own queue, spread over the vectors, which reaches the link's grants",
    largePinsAreOffTheLoop: "pins and unpins a large region on another thread, with relaxed ordering",
  });
  inGuest("messages", {
    stripedMessages: "carries messages and their credits on several stripes, and neither on TCP",
    abortedSlots: "keeps the slot of an aborted receive until its sender has declined",
    keysCoverOneSlot: "lets a peer write to one slot, and only while its group holds the slot",
    unpinnedSecondary: "tells both sides that a stripe cannot be pinned, and goes on",
    wrongCredit: "closes on a credit of the wrong length, and other links stay open",
  });
  inGuest("connecting", {
    trafficClass: "connects with the traffic class of its agent",
    dialsAgain: "dials again when its request goes unanswered",
    wrongSecret: "accepts no caller without the secret",
    malformedRecords: "closes on a malformed record, with a named error",
    fabricChoice: "is chosen for the fabric where a probe passes, and otherwise the reason is kept",
    fabricTriesAgain: "is tried again for the fabric, once the tcp link has fallen idle",
  });
});

if (THOROUGH) inGuest("connecting", { linkForPing: "doctor's probe gets a link of the kind that groups would" });
if (THOROUGH) inGuest("ports", { everyAddress: "a DPU tries RDMA on each of its host's addresses, at once and later" });

describe("agents on RDMA, one of them in its unit's sandbox,", () => {
  beforeAll(() => vm.run("agents", "start"), PATIENCE_MS);
  inGuest("agents", {
    lowMemlock: "name a low memlock limit, of a host or of a DPU",
    collectives: "run collectives, with no payload on TCP",
    stripes: "share a large call between two threads, each with its own connections",
    pinsOffTheLoop: "pin large segments off the event loop, and keep the order of requests",
    pinsOverGrpc: "keep that order for a gRPC client too",
    rewrittenFile: "pin a shared file again once it has been written anew",
    sendAndReceive: "send and receive, with no payload on TCP",
    pool: "put a segment in the pool, and get it back",
    oneSided: "write, read, notify, add and pass messages, one-sidedly",
    stoppedHost: "read and write a segment while its host's agent is stopped",
    idle: "sleep when idle",
  });
  describe("have direct ranks, which", () => {
    inGuest("ranks", {
      connecting: "connect with their agent's traffic class, and get no key to their DPU's memory",
      anyMemory: "call on heap, static and stack buffers, with no copy and no payload on TCP",
      pins: "pin with the least access, for one call unless the memory is allocated or registered, and leave nothing pinned",
      oddMemory: "call on remapped, unaligned and read-only buffers",
      mappedFiles: "call on a mapped file, through a copy if it cannot be pinned",
      stripes: "have a connection to each thread of their DPU, in a domain of their own",
      forks: "fork before, during and after a call, even after ibv_fork_init, and a child can be direct",
      badPointers: "are refused a bad pointer",
      oneSided: "write and notify one-sidedly, across a fork",
      forgedKeys: "are named when they forge a key, and harm no other job",
      killedRank: "are lost when killed in mid-call, and harm no other job",
      stoppedRank: "are served while they are stopped",
      closedWays: "go through the agent with a low memlock limit or no device, and status says why",
      unpinnedLane: "are told why their DPU cannot connect",
      frozenDpu: "are not written to by a frozen DPU that resumes after the call has failed",
    });
  });
  // GASPI is a layer over the one-sided calls, which the short form runs above.
  if (THOROUGH) {
    inGuest("gaspi", {
      halo: "run a GASPI halo exchange in C and in Fortran, with no halo on TCP",
      killedRank: "give a GASPI program an error when another rank is killed",
    });
  }
  inGuest("agents", {
    ...(THOROUGH && {
      fallBack: "fall back on TCP and say why, unless RDMA is demanded",
      backToRdma: "go back to RDMA, but not under a running group",
    }),
    killedPeer: "give PEER_LOST when one is killed",
  });
});

describe("the lab's dma link", () => {
  inGuest("yama", { ptraceScope: "reaches a rank under Yama, and keeps a rank's own choice of any ptracer" });
});
