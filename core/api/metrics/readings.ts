// Metrics derived from an agent's status. A host also reports its DPUs' metrics, which arrive with their heartbeats.
import { PairingState, Side, type AgentStatus, type GetStatusResponse, type Pairing } from "../../../common/api.js";
import { printable } from "../../platform/text.js";
import { OOB_FABRIC_WARNING, OOB_WARNING, TMFIFO_WARNING } from "../pairing.js";

/** Heartbeats come once a second. This does not follow the silence limit, which may be as long as an hour. */
const STALE_SECONDS = 10;
const MAX_LABEL_LENGTH = 64;
const ID_LENGTH = 8;

type Sample = [labels: Record<string, string>, value: number];
/** A number is one sample without labels. Undefined means no sample. */
type Reading = Sample[] | number | undefined;

export interface Metric<Source> {
  /** Without the prefix "offramp_". A name that ends in "_total" makes a counter. */
  readonly name: string;
  readonly help: string;
  readonly labels?: readonly string[];
  readonly read: (source: Source) => Reading;
}

export const samplesOf = (reading: Reading): Sample[] =>
  typeof reading === "number" ? [[{}, reading]] : (reading ?? []);

const label = (text: string): string => printable(text).slice(0, MAX_LABEL_LENGTH);
const plain = (name: string, help: string, read: (agent: AgentStatus) => Reading): Metric<AgentStatus> => ({
  name,
  help,
  read,
});

export const AGENT_READINGS: readonly Metric<AgentStatus>[] = [
  plain("draining", "1 while new groups are refused.", ({ load }) => Number(load?.draining ?? false)),
  plain("groups", "Groups with a rank or an engine at the agent.", ({ load }) => load?.groups),
  plain("staging_bytes", "The data plane's buffers.", ({ load }) => load?.stagingBytes),
  plain("staging_limit_bytes", "Their budget.", ({ load }) => load?.stagingLimitBytes),
  {
    name: "peers",
    help: "Other engines to which a link is open, by its kind.",
    labels: ["link"],
    read: ({ load }) =>
      ["rdma", "tcp"].map((link) => [{ link }, load?.fabric.find((links) => links.link === link)?.count ?? 0]),
  },
  plain(
    "certificate_expiry_timestamp_seconds",
    "When the agent's certificate expires, or its CA's if that is sooner.",
    ({ certificateExpiresMs }) => certificateExpiresMs / 1000 || undefined,
  ),
  plain("pool_up", "1 while the pool can be used.", ({ load }) => load?.pool && Number(!load.pool.error)),
  plain("pool_used_bytes", "The pool's space that segments hold.", ({ load }) => load?.pool?.usedBytes),
  plain("pool_free_bytes", "The rest of its space.", ({ load }) => load?.pool?.freeBytes),
  plain("pool_segments", "Named segments of all users.", ({ load }) => load?.pool?.segments),
  plain("pool_connections", "Segments that are open, and copies under way.", ({ load }) => load?.pool?.connections),
];

/** Only a host reports these, for its DPUs. An agent describes its own process with `process_*`. */
const MACHINE_READINGS: readonly Metric<AgentStatus>[] = [
  { name: "info", help: "Always 1.", labels: ["version"], read: ({ version }) => [[{ version: label(version) }, 1]] },
  plain("cores", "The DPU's cores.", ({ inventory }) => inventory?.cores),
  plain("cpu_busy_ratio", "The share of them that was busy over 5 s.", ({ load }) => load && load.cpuPercent / 100),
  plain("memory_bytes", "The DPU's memory.", ({ inventory }) => inventory?.memoryBytes),
  // An agent reports 0 until it has taken its first sample.
  plain(
    "memory_available_bytes",
    "The part of it that is available.",
    ({ load }) => load?.memoryAvailableBytes || undefined,
  ),
  plain("agent_cpu_seconds_total", "CPU time of the DPU's agent.", ({ load }) => load?.agentCpuSeconds),
  plain("agent_resident_bytes", "Its resident memory.", ({ load }) => load?.agentResidentBytes),
  plain("agent_uptime_seconds", "The time since it started.", ({ load }) => load?.agentUptimeSeconds),
];

const isCurrent = ({ streamOpen, loadAgeSeconds = Infinity }: Pairing): boolean =>
  streamOpen && loadAgeSeconds < STALE_SECONDS;
const takesCalls = ({ state }: Pairing): boolean => state !== PairingState.UNPAIRED;

const PAIRING_READINGS: readonly Metric<Pairing>[] = [
  { name: "up", help: "1 while the DPU's readings are current.", read: (pairing) => Number(isCurrent(pairing)) },
  {
    name: "reading_age_seconds",
    help: "The time since its last heartbeat.",
    read: (pairing) => pairing.loadAgeSeconds,
  },
  {
    name: "state",
    help: "1 for the state of its pairing, and 0 for the others.",
    labels: ["state"],
    read: ({ state }) =>
      (["PAIRED", "DEGRADED", "UNPAIRED"] as const).map((name) => [
        { state: name.toLowerCase() },
        Number(state === PairingState[name]),
      ]),
  },
  {
    name: "data_link_info",
    help: "1 while it has a data link: of which kind, and over which of its ports.",
    labels: ["link", "port"],
    read(pairing) {
      const { link, warnings } = pairing;
      const port = warnings.includes(TMFIFO_WARNING) ? "tmfifo" : warnings.includes(OOB_WARNING) ? "oob" : "data";
      return takesCalls(pairing) ? [[{ link, port }, 1]] : [];
    },
  },
  {
    name: "fabric_on_oob",
    help: "1 if other nodes are told to call its management port.",
    read: (pairing) =>
      isCurrent(pairing) && takesCalls(pairing) ? Number(pairing.warnings.includes(OOB_FABRIC_WARNING)) : undefined,
  },
  ...[...MACHINE_READINGS, ...AGENT_READINGS].map((metric) => ({
    ...metric,
    read: (pairing: Pairing) => (isCurrent(pairing) ? metric.read(pairing.peer!) : undefined),
  })),
];

/**
 * Lists a host's DPUs with their labels. Cards ship with the same host name, so the id tells them apart. If two cloned
 * cards share the id as well, only the first is listed.
 */
function dpusOf({ agent, pairings }: GetStatusResponse): [Record<string, string>, Pairing][] {
  const dpus = new Map<string, [Record<string, string>, Pairing]>();
  for (const pairing of agent!.side === Side.HOST ? pairings : []) {
    const labels = { dpu: label(pairing.peer!.name), dpu_id: label(pairing.peer!.id).slice(0, ID_LENGTH) };
    const key = JSON.stringify(labels);
    if (!dpus.has(key)) dpus.set(key, [labels, pairing]);
  }
  return [...dpus.values()];
}

export const DPU_METRICS: readonly Metric<GetStatusResponse>[] = PAIRING_READINGS.map(
  ({ name, help, labels = [], read }) => ({
    name: `dpu_${name}`,
    help,
    labels: ["dpu", "dpu_id", ...labels],
    read: (status) =>
      dpusOf(status).flatMap(([dpu, pairing]) =>
        samplesOf(read(pairing)).map(([more, value]): Sample => [{ ...dpu, ...more }, value]),
      ),
  }),
);

/**
 * A host expects every DPU that has registered, and at least one if it has a card. It never expects more DPUs than it
 * has cards, because the record of a replaced DPU remains. It does not expect one per card, because some cards may be
 * plain adapters.
 */
export function dpusMissing({ agent, pairings }: GetStatusResponse): number | undefined {
  if (agent!.side !== Side.HOST) return undefined;
  const cards = agent!.cards.length;
  const expected = Math.min(Math.max(pairings.length, Math.min(cards, 1)), Math.max(cards, 1));
  return Math.max(0, expected - pairings.filter(takesCalls).length);
}
