// Makes calls to other agents' Cluster service. Each call has its own gRPC channel, which closes with the call.
import { randomBytes } from "node:crypto";
import { finished } from "node:stream";
import { status, type ServiceError } from "@grpc/grpc-js";
import { NodeService } from "../../common/api.js";
import { TLS_CHANNEL_OPTIONS, callOnce, fromStatus, targetOf } from "../../common/grpc/grpc.js";
import { Agent, ClusterClient, ClusterService } from "../../common/agents/internal.js";
import type { AdmitResponse, MeetRequest, MeetResponse } from "../../common/agents/internal.js";
import { describeAgent } from "../engine/peers.js";
import type { LinkPreference } from "../links/choice.js";
import { PING_MS } from "../links/measure.js";
import type { Tls } from "../platform/tls/tls.js";
import { realClock } from "./clock.js";
import { NotListening, type Network, type Pipe, type PipeHandler } from "./network.js";

export class Cluster implements Network {
  readonly clock = realClock;

  constructor(
    private readonly tls: Tls,
    readonly self: () => Agent,
    readonly silenceSeconds: number,
    /** Accepts the pipes that this agent dials to itself. */
    private readonly answer: (pipe: Pipe<MeetResponse>) => PipeHandler<MeetRequest>,
  ) {}

  newId(): string {
    return randomBytes(8).toString("hex");
  }

  askAdmission(agent: Agent, preference: LinkPreference & { forPing?: boolean }): Promise<AdmitResponse> {
    const request = { caller: this.self(), bootId: agent.bootId, ...preference };
    const terms = { peer: `${describeAgent(agent)} at ${agent.address}`, timeoutMs: 1000 * this.silenceSeconds };
    return callOnce(this.connect(agent), ClusterService.admit, request, terms);
  }

  /** Asks which agent of the cluster listens at that address. */
  async identify(address: string): Promise<Agent> {
    const terms = { peer: `the agent at ${address}`, timeoutMs: PING_MS };
    const { agent } = await callOnce(this.connect(address), NodeService.getStatus, {}, terms);
    return Agent.fromPartial({ ...agent });
  }

  dial(to: Agent | string, peer: string, handler: PipeHandler<MeetResponse>): Pipe<MeetRequest> {
    const { address, bootId } = this.self();
    if (typeof to === "string" ? to === address : to.bootId === bootId) return pipeTo(this.answer(pipeTo(handler)));
    const client = this.connect(to);
    const call = client.meet();
    let deadline: NodeJS.Timeout | undefined;
    call.on("data", (response: MeetResponse) => handler.message(response));
    call.on("error", (cause: ServiceError) => {
      const error = fromStatus(cause, peer);
      const refused = cause.code === status.UNAVAILABLE && cause.details.includes("ECONNREFUSED");
      handler.ended(refused ? new NotListening(error.code, error.message, { cause }) : error);
    });
    call.on("status", ({ code }) => {
      clearTimeout(deadline);
      client.close();
      // The last messages may still be unread.
      if (code === status.OK) finished(call, { writable: false }, () => handler.ended());
    });
    return {
      write: (request) => call.write(request),
      end: (error) => {
        if (error) return call.cancel();
        call.end();
        deadline = setTimeout(() => call.cancel(), 1000 * this.silenceSeconds).unref();
      },
    };
  }

  private connect(agent: Agent | string): ClusterClient {
    const [address, expected] = typeof agent === "string" ? [agent] : [agent.address, agent];
    return new ClusterClient(targetOf(address), this.tls.clientCredentials(expected), TLS_CHANNEL_OPTIONS);
  }
}

function pipeTo<Message>(handler: PipeHandler<Message>): Pipe<Message> {
  return {
    write: (message) => setImmediate(() => handler.message(message)),
    end: (error) => setImmediate(() => handler.ended(error)),
  };
}
