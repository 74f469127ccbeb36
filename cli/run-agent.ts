// An agent's process: find the side, start that agent, stop on a signal.
import { startDpuAgent } from "../agent-dpu/dpu-agent.js";
import { startHostAgent } from "../agent-host/host-agent.js";
import { Self } from "../core/api/self.js";
import type { ConfigOptions } from "../core/platform/config.js";
import { createLog } from "../core/platform/log.js";
import { ServiceManager } from "../core/platform/systemd.js";
import { keepUp } from "../core/platform/tls-upkeep.js";
import { Side } from "../proto/api.js";
import { usableConfig } from "./config/check.js";

export async function runAgent(options: ConfigOptions): Promise<void> {
  const { config, detection } = usableConfig(options);
  const log = createLog(config.log_level);
  // A server with no card is a host too: its ranks join with placement "host" or "any".
  const [side, start] = detection.role === "dpu" ? [Side.DPU, startDpuAgent] : [Side.HOST, startHostAgent];
  const self = await Self.discover(config, side, detection);
  process.on("SIGHUP", keepUp(self.tls, log));
  const agent = await start(self, log);

  const stop = (cause: string): never => {
    log.info({ cause }, "stopping");
    agent.stop();
    process.exit(0);
  };
  for (const signal of ["SIGTERM", "SIGINT"]) process.on(signal, () => stop(signal));
  new ServiceManager(log).ready(() => agent.summary());
  const { node, address, version } = agent.status().agent!;
  log.info({ role: detection.role, cards: detection.cards, node, address, socket: config.socket, version }, "serving");

  // A lab supervises its agents over this channel, and they must not outlive it.
  if (!process.send) return;
  if (!process.connected) stop("the supervisor is gone");
  process.on("disconnect", () => stop("the supervisor is gone"));
  process.send("ready", undefined, undefined, () => {});
}
