// The main function of an agent. It detects the side and starts that agent. The first signal drains the agent, and a
// second one stops it.
import { startDpuAgent } from "../agent-dpu/dpu-agent.js";
import { notifyHost } from "../agent-dpu/notify-host.js";
import { startHostAgent } from "../agent-host/host-agent.js";
import { Self } from "../core/api/self.js";
import type { ConfigOptions } from "../core/platform/config/config.js";
import { CONFIG_SCHEMA } from "../core/platform/config/schema.js";
import { createLog } from "../core/platform/log.js";
import { ServiceManager } from "../core/platform/systemd.js";
import { monitorTls } from "../core/platform/tls/monitor.js";
import { Side } from "../common/api.js";
import { messageOf } from "../common/errors.js";
import { parseAddress } from "../common/grpc/grpc.js";
import { checkConfig, usableConfig } from "./config/check.js";

/** What systemd allows beyond the drain's deadline, before it kills. */
const EXIT_GRACE_MS = 10_000;

export async function runAgent(options: ConfigOptions): Promise<void> {
  try {
    await startAndServe(options);
  } catch (error) {
    await notifyHostOfExit(options, messageOf(error));
    throw error;
  }
}

/**
 * Tells the host why a DPU's agent did not start, as nobody watches a DPU's journal. If the settings cannot be read,
 * the side comes from --role and the host's address is the default.
 */
async function notifyHostOfExit(options: ConfigOptions, reason: string): Promise<void> {
  const { config = CONFIG_SCHEMA.parse({}), detection } = checkConfig(options);
  if ((detection?.role ?? options.role) !== "dpu") return;
  await notifyHost(parseAddress(config.pairing.host, "pairing.host"), reason, { exited: true });
}

async function startAndServe(options: ConfigOptions): Promise<void> {
  const { config, detection } = usableConfig(options);
  const log = createLog(config.log_level);
  // A server with no card is a host too: its ranks join with placement "host" or "any".
  const [side, start] = detection.role === "dpu" ? [Side.DPU, startDpuAgent] : [Side.HOST, startHostAgent];
  const self = await Self.discover(config, side, detection);
  process.on("SIGHUP", monitorTls(self.tls, log));
  const agent = await start(self, log);
  const manager = new ServiceManager(log);

  const stop = (cause: string): never => {
    const { groups } = agent.load();
    log[groups > 0 ? "warn" : "info"]({ groups, cause }, "stopping");
    agent.stop();
    process.exit(0);
  };
  const drainThenStop = (): void => {
    const deadlineMs = 1000 * config.drain_timeout_seconds;
    void agent.drain().then(() => stop("drained"));
    setTimeout(() => stop("drain_timeout_seconds has passed"), deadlineMs);
    manager.stopping(deadlineMs + EXIT_GRACE_MS);
  };
  // A lab's agent stops at once, without a drain.
  let drainFirst = !process.send;
  for (const signal of ["SIGTERM", "SIGINT"]) {
    process.on(signal, () => {
      if (!drainFirst) stop(signal);
      drainFirst = false;
      drainThenStop();
    });
  }
  manager.ready(() => agent.summary(), 1000 * config.silence_seconds);
  const { node, address, version } = agent.status().agent!;
  log.info({ role: detection.role, cards: detection.cards, node, address, socket: config.socket, version }, "serving");

  // A lab supervises its agents over this channel, and they must not outlive it.
  if (!process.send) return;
  if (!process.connected) stop("the supervisor is gone");
  process.on("disconnect", () => stop("the supervisor is gone"));
  process.send("ready", undefined, undefined, () => {});
}
