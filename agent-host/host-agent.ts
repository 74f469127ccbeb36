// The agent on the server: it holds its programs' sessions and memory, and forwards their calls to its DPUs.
import { Side, type Pairing } from "../common/api.js";
import { PairingService, SelftestService } from "../common/agents/internal.js";
import { AgentCore } from "../core/api/agent-core.js";
import type { Self } from "../core/api/self.js";
import { system } from "../core/native/system.js";
import type { Log } from "../core/platform/log.js";
import type { Detection } from "../core/platform/pci/detect.js";
import { watchDenyList } from "./deny-list-watch.js";
import type { Dpu } from "./dpu.js";
import { dpuCalls } from "./dpu-calls.js";
import { Notices } from "./notices.js";
import { dataAddresses, pairingService } from "./pairing-service.js";
import { RefusedDpus } from "./refused-dpus.js";
import { selftestService } from "./selftest-service.js";

/**
 * Ranks keep every core busy, and a call cannot start until this agent runs. A short time slice gets it a core sooner.
 */
const TIME_SLICE_US = 100;

function whyNoDpu(pairings: Pairing[], { cards }: Detection): string {
  if (pairings.length > 0)
    return pairings.map(({ peer, reason }) => `${peer!.name}: ${reason || "it is draining"}`).join("; ");
  if (cards.length === 0) return "this host has no BlueField on its PCI bus";
  if (!cards.some(({ usable }) => usable)) return "this host's BlueField is in flash recovery";
  return "this host has a BlueField, but no agent on it has registered; check that one runs there, and that tmfifo is up";
}

export async function startHostAgent(self: Self, log: Log): Promise<AgentCore> {
  dataAddresses(self.config);
  system().setTimeSlice(TIME_SLICE_US);
  const core = new AgentCore(self, log);
  core.server.addService(SelftestService, selftestService(core));
  // Keyed by each DPU's stored id.
  const dpus = new Map<string, Dpu>();
  const notices = new Notices(self.config.network, log);
  const refused = new RefusedDpus(({ id }) => notices.forget(dpus.get(id)!.report().pairingAddress));
  const pairings = (): Pairing[] => refused.addTo([...dpus.values()].map((dpu) => dpu.report()));
  core.server.addService(PairingService, pairingService(core, dpus, refused));
  self.tls.on("denied", ({ side, node }) => {
    if (side === Side.DPU && node === self.tls.identity.node) dpus.forEach((dpu) => dpu.deny());
  });
  await core.serve({
    dpus: () => [...dpus.values()].flatMap(({ port, draining }) => (port && !draining ? port : [])),
    whyNoDpu: () => whyNoDpu(pairings(), self.detection),
    pairings,
    fetchTotals: () => Promise.all([...dpus.values()].flatMap(({ port }) => port?.direct?.fetchTotals() ?? [])),
    findDpu: (id) => dpus.get(id),
    dpuCalls: dpuCalls(self, pairings, notices),
    pools: () => ({
      known: [...dpus].map(([id, { name, port }]) => ({ id, name, link: port?.link })),
      cards: self.detection.cards.filter(({ usable }) => usable).length,
      whyNot: () => whyNoDpu(pairings(), self.detection),
    }),
    close() {
      notices.close();
      dpus.forEach((dpu) => dpu.close());
    },
  });
  if (self.config.tls.authority) void watchDenyList(self.config.tls.authority, self.tls, log);
  return core;
}
