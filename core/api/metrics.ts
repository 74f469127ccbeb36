// Prometheus metrics, read from the agent's own state at each scrape. No label holds a user's text.
import { createServer } from "node:http";
import type { Socket } from "node:net";
import { Counter, Gauge, Registry, collectDefaultMetrics } from "prom-client";
import { Collective, ErrorCode, PairingState, Side, type GetStatusResponse, type PoolStatus } from "../../proto/api.js";
import { nameOf } from "../../proto/elements.js";
import type { Total, Totals } from "../groups/recorder.js";
import { LEAST_QUIET_MS } from "../platform/listeners.js";
import type { Accounts, Resource } from "../sessions/accounts.js";

const MAX_SCRAPES = 64;

export interface Observed {
  status(): GetStatusResponse;
  readonly totals: Totals;
  /** Adds the calls that DPUs have taken directly. */
  readonly tally: () => Promise<unknown>;
  readonly accounts: Accounts;
  readonly stagedBytes: () => number;
}

type Sample = [labels: Record<string, string>, value: number];

function createRegistry(observed: Observed): Registry {
  const registry = new Registry();
  const define = (
    Kind: typeof Gauge | typeof Counter,
    name: string,
    help: string,
    labelNames: string[],
    samples: () => Sample[],
  ): void => {
    const collect = (): void => {
      metric.reset();
      for (const [labels, value] of samples()) metric.inc(labels, value);
    };
    const metric: Gauge | Counter = new Kind({
      name: `offramp_${name}`,
      help,
      labelNames,
      registers: [registry],
      collect,
    });
  };
  const agent = () => observed.status().agent!;
  const held = (name: string, help: string, resource: Resource): void =>
    define(Gauge, name, help, [], () => [[{}, observed.accounts.total(resource)]]);
  const pooled = (name: string, help: string, value: (pool: PoolStatus) => number): void =>
    define(Gauge, `pool_${name}`, help, [], () => [[{}, value(agent().load!.pool!)]]);
  const counted = (name: string, help: string, value: (total: Total) => number): void =>
    define(Counter, name, help, ["collective", "result"], () =>
      [...observed.totals.all.values()].map((total) => {
        const result = total.code === ErrorCode.UNSPECIFIED ? "ok" : ErrorCode[total.code];
        return [{ collective: nameOf(Collective, total.collective), result }, value(total)];
      }),
    );

  define(Gauge, "agent_info", "Always 1.", ["side", "version"], () => {
    const { side, version } = agent();
    return [[{ side: nameOf(Side, side), version }, 1]];
  });
  define(Gauge, "pairings", "A host's DPUs, or a DPU's host, by state.", ["state"], () => {
    const { pairings } = observed.status();
    return [PairingState.PAIRED, PairingState.DEGRADED, PairingState.UNPAIRED].map((state) => [
      { state: nameOf(PairingState, state) },
      pairings.filter((pairing) => pairing.state === state).length,
    ]);
  });
  define(Gauge, "draining", "1 while new groups are refused.", [], () => [[{}, Number(agent().load!.draining)]]);
  define(Gauge, "groups", "Groups with a rank or an engine here.", [], () => [[{}, agent().load!.groups]]);
  held("sessions", "Connected clients.", "sessions");
  held("memberships", "Ranks in groups, or joining them.", "memberships");
  held("segments", "Segments of all users.", "segments");
  held("segment_bytes", "The size of those segments.", "memory_bytes");
  define(Gauge, "staging_bytes", "The data plane's buffers.", [], () => [[{}, observed.stagedBytes()]]);
  if (agent().load!.pool) {
    pooled("up", "1 while the pool can be used.", ({ error }) => Number(!error));
    pooled("used_bytes", "The pool's space that segments hold.", ({ usedBytes }) => usedBytes);
    pooled("free_bytes", "The rest of its space.", ({ freeBytes }) => freeBytes);
    pooled("segments", "Named segments of all users.", ({ segments }) => segments);
    pooled("connections", "Segments that ranks have open, and copies under way.", ({ connections }) => connections);
  }
  counted("calls_total", "Finished calls of this agent's ranks.", ({ calls }) => calls);
  counted("call_bytes_total", "The length of each such call's larger buffer.", ({ bytes }) => bytes);
  counted("call_seconds_total", "The time from each such call's arrival to its answer.", ({ ms }) => ms / 1000);
  // Its default of 10 ms would wake an idle agent a hundred times a second.
  collectDefaultMetrics({ register: registry, eventLoopMonitoringPrecision: 1000 });
  return registry;
}

/** Returns what serves GET /metrics on a connection. */
export function acceptScrapes(observed: Observed): (socket: Socket) => void {
  const registry = createRegistry(observed);
  const server = createServer((request, response) => {
    response.setHeader("connection", "close");
    if (request.url?.split("?")[0] !== "/metrics") return void response.writeHead(404).end("See /metrics.\n");
    observed
      .tally()
      .then(() => registry.metrics())
      .then(
        (text) => response.writeHead(200, { "content-type": registry.contentType }).end(text),
        () => response.writeHead(500).end(),
      );
  });
  let open = 0;
  return (socket) => {
    if (open >= MAX_SCRAPES) return void socket.destroy();
    const deadline = setTimeout(() => socket.destroy(), LEAST_QUIET_MS).unref();
    open++;
    socket.on("close", () => {
      open--;
      clearTimeout(deadline);
    });
    server.emit("connection", socket);
  };
}
