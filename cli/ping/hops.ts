// Which hops `offramp ping` measures, and in what order. No machine takes part in two measurements at once.
//
// A round trip is the median of up to 15. Each direction's rate is measured for 150 ms or 256 MiB, so it is only a
// rough guide.
import { echoRoute, measure } from "../../core/links/measure.js";
import { Hop, NodeService, PairingState, Side, type EchoRequest } from "../../common/api.js";
import type { AgentStatus, GetStatusResponse, Measurement, PingRequest } from "../../common/api.js";
import { messageOf } from "../../common/errors.js";
import { callOnce, fromStatus } from "../../common/grpc/grpc.js";
import { dial, callOptions, type Target } from "../agent-status.js";
import { fanOut } from "../status/targets.js";

const ECHO_BYTES = 256 * 1024;
/** Longer than the agent's own deadlines, whose errors are more specific. */
const PING_MS = 20_000;

export interface Node {
  readonly target: Target;
  readonly status: GetStatusResponse;
}

export interface HopReport extends Partial<Measurement> {
  /** The node at which the hop starts. */
  readonly node: string;
  readonly hop: "client" | "pairing" | "data" | "fabric";
  readonly from: string;
  readonly to: string;
  readonly link: string;
  /** Set if the hop failed. There are then no figures. */
  readonly error?: string;
}

/** What runs a node's collectives, and the agent through which it is asked. */
interface Engine {
  readonly target: Target;
  readonly agent: AgentStatus;
  /** Empty for that agent's own engine. */
  readonly dpu: string;
}

const attempt = (hop: HopReport, figures: Promise<Measurement | undefined>): Promise<HopReport> =>
  figures.then(
    (measurement) => ({ ...hop, ...measurement }),
    (error) => ({ ...hop, error: messageOf(error) }),
  );

async function ping(target: Target, request: Partial<PingRequest> & { hop: Hop }): Promise<Measurement | undefined> {
  const options = { ...callOptions(target), timeoutMs: PING_MS };
  return (await callOnce(dial(target), NodeService.ping, { dpu: "", address: "", ...request }, options)).measurement;
}

function pingAgent(target: Target): Promise<Measurement> {
  const client = dial(target);
  const { peer, timeoutMs } = callOptions(target);
  const { path, requestSerialize, responseDeserialize } = NodeService.echo;
  const echo = (request: EchoRequest): Promise<void> =>
    new Promise((resolve, reject) => {
      const options = { deadline: Date.now() + timeoutMs };
      client.makeUnaryRequest(path, requestSerialize, responseDeserialize, request, options, (error) =>
        error ? reject(fromStatus(error, peer)) : resolve(),
      );
    });
  return measure(echoRoute(echo, ECHO_BYTES)).finally(() => client.close());
}

async function hopsWithin({ target, status: { agent, pairings } }: Node): Promise<HopReport[]> {
  const { node, name: from, side, cards } = agent!;
  const link = typeof target === "string" ? "socket" : "tls";
  const hops = [await attempt({ node, hop: "client", from: "here", to: from, link }, pingAgent(target))];
  if (side === Side.DPU) return hops;
  for (const { peer, link } of pairings) {
    const [ends, dpu] = [{ from, to: peer!.name }, peer!.id];
    hops.push(await attempt({ node, hop: "pairing", ...ends, link: "tls" }, ping(target, { hop: Hop.PAIRING, dpu })));
    hops.push(await attempt({ node, hop: "data", ...ends, link }, ping(target, { hop: Hop.DATA, dpu })));
  }
  const error = `${cards.length - pairings.length} of ${cards.length} card(s) have not registered`;
  if (pairings.length < cards.length) hops.push({ node, hop: "pairing", from, to: "", link: "", error });
  return hops;
}

function enginesOf({ target, status: { agent, pairings } }: Node): Engine[] {
  if (agent!.side === Side.DPU || agent!.cards.length + pairings.length === 0)
    return [{ target, agent: agent!, dpu: "" }];
  const paired = pairings.filter(({ state }) => state !== PairingState.UNPAIRED);
  return paired.map(({ peer }) => ({ target, agent: peer!, dpu: peer!.id }));
}

/**
 * Pairs each of `count` engines with the next in a ring. Within each of the three rounds, no engine is in two pairs.
 */
export function ringRounds(count: number): [number, number][][] {
  const rounds: [number, number][][] = [[], [], []];
  // Two engines have only one link between them.
  for (let from = 0; from < (count > 2 ? count : count - 1); from++) {
    rounds[count % 2 === 1 && from === count - 1 ? 2 : from % 2]!.push([from, (from + 1) % count]);
  }
  return rounds;
}

async function fabricHops(nodes: readonly Node[]): Promise<HopReport[]> {
  // A list may name an engine twice: by two names, or by itself and through its host.
  const engines = [...new Map(nodes.flatMap(enginesOf).map((engine) => [engine.agent.bootId, engine])).values()];
  const hops: HopReport[] = [];
  for (const round of ringRounds(engines.length)) {
    await fanOut(round, async ([from, to]) => {
      const [{ target, agent, dpu }, { name, address }] = [engines[from]!, engines[to]!.agent];
      const hop = { node: agent.node, hop: "fabric", from: agent.name, to: name, link: "tcp" } as const;
      hops[from] = await attempt(hop, ping(target, { hop: Hop.FABRIC, dpu, address }));
    });
  }
  return hops;
}

export async function measureHops(nodes: readonly Node[]): Promise<HopReport[]> {
  const within = await fanOut(nodes, hopsWithin);
  return [...within.flat(), ...(await fabricHops(nodes))];
}
