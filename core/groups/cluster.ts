// Calls to the Cluster service of other agents. Each has its own channel, which ends with it.
import { Agent, ClusterClient, ClusterService } from "../../proto/internal.js";
import type { AdmitResponse, Enlistment, GetRosterResponse, MeetResponse, Seating } from "../../proto/internal.js";
import type { ServiceError } from "@grpc/grpc-js";
import { NodeService } from "../../proto/api.js";
import { OfframpError, asOfframpError, toFailure } from "../../proto/errors.js";
import { TLS_CHANNEL_OPTIONS, callOnce, fromStatus, targetOf } from "../../proto/grpc.js";
import { Heartbeat } from "../../proto/heartbeat.js";
import { describeAgent } from "../engine/peers.js";
import type { Wish } from "../links/choice.js";
import { PING_MS } from "../links/measure.js";
import type { Tls } from "../platform/tls.js";

export interface MeetingHandler {
  awaiting(ranks: number[]): void;
  /** Resolves when the rank's engine knows the group. */
  seated(seating: Seating): Promise<void>;
}

export type Roster = Omit<GetRosterResponse, "bootId">;

export class Cluster {
  constructor(
    private readonly tls: Tls,
    readonly self: () => Agent,
    readonly silenceSeconds: number,
  ) {}

  askAdmission(agent: Agent, wish: Wish): Promise<AdmitResponse> {
    const request = { caller: this.self(), bootId: agent.bootId, ...wish };
    return callOnce(this.dial(agent), ClusterService.admit, request, termsFor(agent, this.silenceSeconds));
  }

  /** Whichever agent of the cluster answers at that address. */
  async identify(address: string): Promise<Agent> {
    const terms = { peer: `the agent at ${address}`, timeoutMs: PING_MS };
    const { agent } = await callOnce(this.dial(address), NodeService.getStatus, {}, terms);
    return Agent.fromPartial({ ...agent });
  }

  /** What became of the group's ranks at that agent. Undefined if the agent is silent, or has restarted. */
  async roster(agent: Agent, group: string): Promise<Roster | undefined> {
    try {
      const { bootId, ...roster } = await callOnce(
        this.dial(agent),
        ClusterService.getRoster,
        { group },
        termsFor(agent, this.silenceSeconds),
      );
      return bootId === agent.bootId ? roster : undefined;
    } catch {
      return undefined;
    }
  }

  /** Resolves when the rendezvous says go. It owns the deadline; here only its silence is watched. */
  meet(
    rendezvous: Agent | string,
    enlistment: Enlistment,
    handler: MeetingHandler,
    signal: AbortSignal,
  ): Promise<void> {
    const peer = `the rendezvous at ${typeof rendezvous === "string" ? rendezvous : rendezvous.address}`;
    const client = this.dial(rendezvous);
    const stream = client.meet();
    return new Promise((resolve, reject) => {
      let settled = false;
      const settle = (error?: unknown): void => {
        settled = true;
        heartbeat.stop();
        signal.removeEventListener("abort", abort);
        stream.removeAllListeners("data");
        stream.cancel();
        client.close();
        if (error) reject(asOfframpError(error));
        else resolve();
      };
      const abort = (): void => settle(signal.reason);
      // The rendezvous answers a loss by ending the meeting with it, for every rank.
      const fail = (thrown: unknown): void => {
        const error = asOfframpError(thrown);
        if (settled || error.code !== "PEER_LOST" || error.ranks.length === 0) return settle(error);
        stream.write({ body: { $case: "lost", lost: toFailure(error) } });
      };
      const silent = new OfframpError("UNAVAILABLE", `${peer} has been silent for ${this.silenceSeconds} s`);
      const heartbeat = new Heartbeat(
        this.silenceSeconds,
        () => {},
        () => settle(silent),
      );
      signal.addEventListener("abort", abort);
      stream.on("error", (error: ServiceError) => settle(fromStatus(error, peer)));
      stream.on("data", ({ body }: MeetResponse) => {
        heartbeat.heard();
        if (body?.$case === "awaited") handler.awaiting(body.awaited.ranks);
        if (body?.$case === "go") settle();
        if (body?.$case === "seating") {
          handler.seated(body.seating).then(() => stream.write({ body: { $case: "ready", ready: {} } }), fail);
        }
      });
      if (signal.aborted) abort();
      else stream.write({ body: { $case: "enlistment", enlistment } });
    });
  }

  /** A bare address may be any agent of the cluster. */
  private dial(agent: Agent | string): ClusterClient {
    const [address, expected] = typeof agent === "string" ? [agent] : [agent.address, agent];
    return new ClusterClient(targetOf(address), this.tls.clientCredentials(expected), TLS_CHANNEL_OPTIONS);
  }
}

const termsFor = (agent: Agent, seconds: number) => ({
  peer: `${describeAgent(agent)} at ${agent.address}`,
  timeoutMs: 1000 * seconds,
});
