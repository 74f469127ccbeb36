// The agent on the card's Arm cores: it registers with its host, and runs that host's collectives.
import { AgentCore } from "../core/api/agent-core.js";
import type { Self } from "../core/api/self.js";
import type { Log } from "../core/platform/log.js";
import { Registrar } from "./registrar.js";

export async function startDpuAgent(self: Self, log: Log): Promise<AgentCore> {
  const core = new AgentCore(self, log);
  const registrar = new Registrar(core);
  await core.serve({
    // A program on the card is served by this engine, host or no host.
    dpus: () => [core.ownPort],
    whyNoDpu: () => "",
    pairings: () => [registrar.report()],
    close: () => registrar.stop(),
  });
  void registrar.run();
  return core;
}
