// Has every node's agent start its ranks, and gathers what they report.
import { randomInt } from "node:crypto";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import type { ServiceError } from "@grpc/grpc-js";
import { OfframpError, fromFailure } from "../../common/errors.js";
import { fromStatus } from "../../common/grpc/grpc.js";
import { DEFAULT_SILENCE_SECONDS, Heartbeat } from "../../common/grpc/heartbeat.js";
import { SelftestService } from "../../common/agents/internal.js";
import type {
  RunRanksResponse,
  SelftestAssignment,
  SelftestCall,
  SelftestSample,
} from "../../common/agents/internal.js";
import { MAX_SELFTEST_RANKS } from "../../common/agents/selftest.js";
import { dial, callOptions } from "../agent-status.js";
import { mergeFaults, inspect, pairedDpus, type Fault, type Node } from "./nodes.js";

/**
 * How long to wait for further faults after the first, and then for the agents to confirm that their ranks are gone.
 */
const GRACE_MS = 1000;

export interface Outcome {
  readonly nodes: readonly Node[];
  ranks: number;
  lab: boolean;
  /** Other groups were running when it began. */
  busy: boolean;
  readonly checks: SelftestCall[];
  readonly samples: SelftestSample[];
  faults: Fault[];
}

interface Listener {
  heard(body: RunRanksResponse["body"]): void;
  /** `unreachable` is true if the error came from the connection, and not from the agent. */
  failed(error: OfframpError, unreachable: boolean): void;
}

/** One node's stream. `ended` resolves once the agent has ended it, or is lost. */
function follow({ target }: Node, assignment: SelftestAssignment, listener: Listener) {
  const { path, requestSerialize, responseDeserialize } = SelftestService.runRanks;
  const [client, { peer }] = [dial(target), callOptions(target)];
  const stream = client.makeBidiStreamRequest(path, requestSerialize, responseDeserialize);
  let heartbeat: Heartbeat;
  const ended = new Promise<void>((resolve) => {
    const fail = (error: OfframpError, unreachable: boolean): void => resolve(listener.failed(error, unreachable));
    heartbeat = new Heartbeat(
      DEFAULT_SILENCE_SECONDS,
      () => stream.writable && stream.writableLength === 0 && stream.write({}),
      (how) => fail(new OfframpError("UNAVAILABLE", `${peer} ${how}`), true),
    );
    stream.on("data", ({ body }: RunRanksResponse) => {
      heartbeat.heard();
      if (body?.$case === "started") heartbeat.silenceSeconds = body.started.silenceSeconds;
      listener.heard(body);
    });
    stream.on("error", (cause: ServiceError) => {
      const error = fromStatus(cause, peer);
      fail(error, error.cause === cause);
    });
    // Not on "status", which may overtake the last messages.
    void Promise.all([once(stream, "end"), once(stream, "status")]).then(
      () => resolve(),
      () => {},
    );
  }).finally(() => heartbeat.stop());
  stream.write({ assignment });
  const close = (): void => {
    heartbeat.stop();
    stream.cancel();
    client.close();
  };
  return { ended, stopRanks: (): void => void stream.end(), close };
}

/** One for each DPU, so that all are tested. A node by itself has two, as one rank would move nothing. */
const ranksOn = (node: Node, alone: boolean): number =>
  Math.min(MAX_SELFTEST_RANKS, Math.max(pairedDpus(node).length, alone ? 2 : 1));

/** Returns the nodes whose agents were lost. */
async function runRanks(outcome: Outcome, seconds: number, signal: AbortSignal): Promise<Set<Node>> {
  const { nodes } = outcome;
  const counts = nodes.map((node) => ranksOn(node, nodes.length === 1));
  const nodeOfRank = nodes.flatMap((node, index) => Array<Node>(counts[index]!).fill(node));
  const size = (outcome.ranks = nodeOfRank.length);
  const shared = { run: randomInt(2 ** 32), size, rendezvous: nodes[0]!.status!.agent!.address, seconds };
  const lost = new Set<Node>();
  const failed = new AbortController();
  let listening = true;

  let nextRank = 0;
  const streams = nodes.map((node, index) => {
    const blame = ({ code, message, ranks }: OfframpError, unreachable = false): void => {
      if (!listening) return;
      const blamed = ranks.flatMap((rank) => nodeOfRank[rank] ?? []);
      outcome.faults.push({ nodes: blamed.length > 0 ? blamed : [node], code, message });
      if (unreachable) lost.add(node);
      failed.abort();
    };
    const heard = (body: RunRanksResponse["body"]): void => {
      if (body?.$case === "started") outcome.lab ||= body.started.lab;
      else if (body?.$case === "joined") node.whyNotDirect.push(body.joined.whyNotDirect);
      else if (body?.$case === "check") outcome.checks.push(body.check.call!);
      else if (body?.$case === "sample") outcome.samples.push(body.sample);
      else if (body?.$case === "failure") blame(fromFailure(body.failure));
    };
    const assignment = { ...shared, firstRank: nextRank, ranks: counts[index]! };
    nextRank += assignment.ranks;
    return follow(node, assignment, { heard, failed: blame });
  });

  const allEnded = Promise.all(streams.map(({ ended }) => ended));
  const grace = (): Promise<unknown> => Promise.race([allEnded, sleep(GRACE_MS, undefined, { ref: false })]);
  await Promise.race([allEnded, once(failed.signal, "abort").then(grace), once(signal, "abort")]);
  listening = false;
  for (const { stopRanks } of streams) stopRanks();
  await grace();
  for (const { close } of streams) close();
  return lost;
}

/** Faults are in the outcome, and not thrown. */
export async function selftest(nodes: readonly Node[], seconds: number, signal: AbortSignal): Promise<Outcome> {
  const faults = await inspect(nodes);
  const busy = nodes.some(({ status }) => status?.agent!.load?.groups);
  const outcome: Outcome = { nodes, ranks: 0, lab: false, busy, checks: [], samples: [], faults };
  if (faults.length === 0 && !signal.aborted) {
    const lost = await runRanks(outcome, seconds, signal);
    // Links between nodes exist only now, and a node that has failed may say why.
    const after = signal.aborted ? [] : await inspect(nodes.filter((node) => !lost.has(node)));
    faults.push(...after);
    if (faults.length === 0 && outcome.samples.length === 0 && !signal.aborted)
      faults.push({ nodes: nodes.slice(0, 1), code: "INTERNAL", message: "rank 0 ended without reporting" });
  }
  if (signal.aborted) faults.push({ nodes: [], code: "CANCELLED", message: "the selftest was interrupted" });
  return { ...outcome, faults: mergeFaults(faults) };
}
