// An agent's process: find the side, start that agent, stop on a signal.
import { startDpuAgent } from "../agent-dpu/dpu-agent.js";
import { startHostAgent } from "../agent-host/host-agent.js";
import { Self } from "../core/api/self.js";
import { loadConfig, type Config } from "../core/platform/config.js";
import { createLog } from "../core/platform/log.js";
import { detectFromSysfs, type Detection } from "../core/platform/pci/detect.js";
import { ServiceManager } from "../core/platform/systemd.js";
import { Side } from "../proto/api.js";
import { OfframpError, messageOf } from "../proto/errors.js";

/** A role that was set wins, and then an unreadable bus is no obstacle. */
function detect(role: Config["role"], sysfs: string): Detection {
  let found: Detection;
  try {
    found = detectFromSysfs(sysfs);
  } catch (cause) {
    if (role === "auto")
      throw new OfframpError("UNAVAILABLE", `${messageOf(cause)} Or name the side with --role.`, { cause });
    found = { role: "none", cards: [], evidence: [messageOf(cause)] };
  }
  return role === "auto" ? found : { ...found, role, evidence: [...found.evidence, `The role is set to ${role}.`] };
}

export async function runAgent(options: { role?: "host" | "dpu"; config?: string }): Promise<void> {
  const config = loadConfig(options.config);
  const log = createLog(config.log_level);
  const detection = detect(options.role ?? config.role, config.sysfs);
  // A server with no card is a host too: its ranks join with placement "host" or "any".
  const [side, start] = detection.role === "dpu" ? [Side.DPU, startDpuAgent] : [Side.HOST, startHostAgent];
  const self = await Self.discover(config, side, detection);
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
