// The agent on the card's Arm cores: it registers with its host, and runs that host's collectives.
import { AgentCore } from "../core/api/agent-core.js";
import type { Self } from "../core/api/self.js";
import { Link } from "../core/links/link.js";
import type { Log } from "../core/platform/log.js";
import { PoolSupervisor } from "./pool/supervisor.js";
import { PoolServer } from "./pool/server.js";
import { Registrar } from "./registrar.js";

export async function startDpuAgent(self: Self, log: Log): Promise<AgentCore> {
  const supervisor = new PoolSupervisor(self.config, log);
  await supervisor.tryToOpen();
  const core = new AgentCore(self, log, supervisor);
  const registrar = new Registrar(core, (link) => new PoolServer(supervisor, link));
  const [near, far] = Link.pair(core.plane);
  new PoolServer(supervisor, far);
  const known = [{ id: self.status(core.load()).id, name: supervisor.dpu, link: near }];
  await core.serve({
    // A program on the card is served by this engine, host or no host.
    dpus: () => [core.ownPort],
    whyNoDpu: () => "",
    pairings: () => [registrar.report()],
    pools: () => ({ known, cards: 1, whyNot: () => "" }),
    poolStatus: () => supervisor.status(),
    drainingChanged: () => registrar.tellLoad(),
    close: () => registrar.stop(),
  });
  void registrar.run();
  return core;
}
