// Prometheus metrics, read from the agent's own state at each scrape. No label holds a user's text.
import { createServer } from "node:http";
import type { Socket } from "node:net";
import { Counter, Gauge, Registry, collectDefaultMetrics } from "prom-client";
import { Collective, ErrorCode, PairingState, Side, type GetStatusResponse } from "../../../common/api.js";
import { nameOf } from "../../../common/names.js";
import type { Total, Totals } from "../../groups/recorder.js";
import { MIN_IDLE_TIMEOUT_MS } from "../../platform/network/listeners.js";
import type { Accounts, Resource } from "../../sessions/accounts.js";
import { AGENT_READINGS, DPU_METRICS, dpusMissing, samplesOf, type Metric } from "./readings.js";

const MAX_SCRAPES = 64;

export interface Observed {
  status(): GetStatusResponse;
  readonly totals: Totals;
  /** Adds the calls of direct ranks to `totals`. */
  readonly fetchTotals: () => Promise<unknown>;
  readonly accounts: Accounts;
}

const resultOf = (code: ErrorCode): string => (code === ErrorCode.UNSPECIFIED ? "ok" : ErrorCode[code]);
const FAILURES = Object.values(ErrorCode).filter(
  (code): code is ErrorCode => typeof code === "number" && code > ErrorCode.UNSPECIFIED,
);

function ownMetrics({ accounts, totals }: Observed): Metric<GetStatusResponse>[] {
  const held = (name: string, help: string, resource: Resource): Metric<unknown> => ({
    name,
    help,
    read: () => accounts.total(resource),
  });
  const counted = (name: string, help: string, value: (total: Total) => number): Metric<unknown> => ({
    name,
    help,
    labels: ["collective", "result"],
    read: () =>
      [...totals.all.values()].map((total) => [
        { collective: nameOf(Collective, total.collective), result: resultOf(total.code) },
        value(total),
      ]),
  });
  return [
    {
      name: "agent_info",
      help: "Always 1.",
      labels: ["side", "version"],
      read: ({ agent }) => [[{ side: nameOf(Side, agent!.side), version: agent!.version }, 1]],
    },
    {
      name: "pairings",
      help: "A host's DPUs, or a DPU's host, by state.",
      labels: ["state"],
      read: ({ pairings }) =>
        [PairingState.PAIRED, PairingState.DEGRADED, PairingState.UNPAIRED].map((state) => [
          { state: nameOf(PairingState, state) },
          pairings.filter((pairing) => pairing.state === state).length,
        ]),
    },
    { name: "dpus_missing", help: "A host's DPUs that should take calls, and cannot.", read: dpusMissing },
    ...AGENT_READINGS.map((metric) => ({ ...metric, read: ({ agent }: GetStatusResponse) => metric.read(agent!) })),
    held("sessions", "Connected clients.", "sessions"),
    held("memberships", "Ranks in groups, or joining them.", "memberships"),
    held("segments", "Segments of all users.", "segments"),
    held("segment_bytes", "The size of those segments.", "memory_bytes"),
    counted("calls_total", "Finished calls of this agent's ranks.", ({ calls }) => calls),
    counted("call_bytes_total", "The length of each such call's larger buffer.", ({ bytes }) => bytes),
    counted("call_seconds_total", "The time from each such call's arrival to its answer.", ({ ms }) => ms / 1000),
    {
      name: "failed_calls_total",
      help: "Such calls that failed. Each series starts at 0, so that increase() sees the first.",
      labels: ["result"],
      read: () =>
        FAILURES.map((code) => [
          { result: resultOf(code) },
          [...totals.all.values()].reduce((sum, total) => sum + (total.code === code ? total.calls : 0), 0),
        ]),
    },
  ];
}

/** Returns a function that renders all metrics from one snapshot of the status. */
function createScraper(observed: Observed): () => Promise<string> {
  const registry = new Registry();
  const metrics = [...ownMetrics(observed), ...DPU_METRICS];
  // The default precision of 10 ms would wake an idle agent a hundred times a second.
  collectDefaultMetrics({ register: registry, eventLoopMonitoringPrecision: 1000 });
  return async () => {
    await observed.fetchTotals();
    const [status, fresh] = [observed.status(), new Registry()];
    for (const { name, help, labels: labelNames = [], read } of metrics) {
      const samples = samplesOf(read(status));
      if (samples.length === 0) continue;
      const Kind = name.endsWith("_total") ? Counter : Gauge;
      const metric: Gauge | Counter = new Kind({ name: `offramp_${name}`, help, labelNames, registers: [fresh] });
      for (const [labels, value] of samples) metric.inc(labels, value);
    }
    return Registry.merge([fresh, registry]).metrics();
  };
}

/** Returns a connection handler that serves GET /metrics. */
export function acceptScrapes(observed: Observed): (socket: Socket) => void {
  const scrape = createScraper(observed);
  const server = createServer((request, response) => {
    response.setHeader("connection", "close");
    if (request.url?.split("?")[0] !== "/metrics") return void response.writeHead(404).end("See /metrics.\n");
    scrape().then(
      (text) => response.writeHead(200, { "content-type": Registry.PROMETHEUS_CONTENT_TYPE }).end(text),
      () => response.writeHead(500).end(),
    );
  });
  let open = 0;
  return (socket) => {
    if (open >= MAX_SCRAPES) return void socket.destroy();
    const deadline = setTimeout(() => socket.destroy(), MIN_IDLE_TIMEOUT_MS).unref();
    open++;
    socket.on("close", () => {
      open--;
      clearTimeout(deadline);
    });
    server.emit("connection", socket);
  };
}
