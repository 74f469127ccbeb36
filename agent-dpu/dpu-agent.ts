// The agent on the card's Arm cores: it registers with its host, and runs that host's collectives.
import { AgentCore } from "../core/api/agent-core.js";
import type { Self } from "../core/api/self.js";
import { Link } from "../core/links/link.js";
import type { Log } from "../core/platform/log.js";
import { PoolSupervisor } from "./pool/supervisor.js";
import { PoolServer } from "./pool/server.js";
import { HostPairing } from "./host-pairing.js";

export async function startDpuAgent(self: Self, log: Log): Promise<AgentCore> {
  const supervisor = new PoolSupervisor(self.config, log);
  await supervisor.tryToOpen();
  const core = new AgentCore(self, log, supervisor);
  const pairing = new HostPairing(core, (link) => new PoolServer(supervisor, link));
  const [near, far] = Link.pair(core.plane);
  new PoolServer(supervisor, far);
  const known = [{ id: self.status(core.load()).id, name: supervisor.dpu, link: near }];
  await core.serve({
    // This engine serves programs on the card, whether or not a host is paired.
    dpus: () => [core.ownPort],
    whyNoDpu: () => "",
    pairings: () => [pairing.report()],
    pools: () => ({ known, cards: 1, whyNot: () => "" }),
    poolStatus: () => supervisor.status(),
    drainingChanged: () => pairing.sendHeartbeat(),
    close: () => pairing.stop(),
  });
  void pairing.run();
  return core;
}
