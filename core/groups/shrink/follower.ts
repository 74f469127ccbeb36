// A leader's connection to one agent of the group. It decides when that agent counts as lost.
import type { Agent, Decision, ShrinkTerms, Vote } from "../../../common/agents/internal.js";
import { describeAgent } from "../../engine/peers.js";
import { NotListening, type Network } from "../network.js";
import { dial, unexpected, type Dialled, type Request } from "../stream.js";

const REDIAL_MS = 1000;

export interface FollowerHandler {
  /** Returns the first request for a new stream. */
  prepare(): Request;
  /** The agent has voted, its vote no longer holds, or it is lost. */
  changed(follower: Follower): void;
  decided(follower: Follower, decision: Decision): void;
}

export class Follower {
  /** The latest vote on the open stream. */
  vote: Vote | undefined;
  /** A lost agent is still dialled, and counts again once it votes. */
  lost = false;
  private stream: Dialled | undefined;
  /** How many streams have ended since the last vote. */
  private failures = 0;
  private cancelDial: (() => void) | undefined;

  constructor(
    private readonly network: Network,
    private readonly agent: Agent,
    /** The ranks whose sessions that agent holds. */
    readonly ranks: readonly number[],
    private readonly terms: ShrinkTerms,
    private readonly handler: FollowerHandler,
  ) {}

  dialAfter(ms: number): void {
    this.cancelDial = this.network.clock.after(ms, () => this.dial());
  }

  send(body: Request): void {
    this.stream?.send(body);
  }

  /** Closes the stream and stops redialling. */
  close(): void {
    this.cancelDial?.();
    this.stream?.close();
    this.stream = this.vote = undefined;
    this.lost = true;
  }

  private dial(): void {
    const { network, agent, terms, handler } = this;
    this.stream = dial(
      network,
      [agent, describeAgent(agent)],
      { $case: "shrink", shrink: terms },
      {
        message: (body) => {
          if (body.$case === "decision") return handler.decided(this, body.decision);
          if (body.$case !== "vote") throw unexpected(body);
          [this.vote, this.lost, this.failures] = [body.vote, false, 0];
          handler.changed(this);
        },
        closed: (error, silent) => {
          this.stream = this.vote = undefined;
          // A broken stream proves nothing: a route may be down for a moment, or either agent may be busy.
          const gone = error instanceof NotListening || error?.code === "NOT_FOUND";
          this.lost ||= silent || gone || this.failures * REDIAL_MS > 1000 * network.silenceSeconds;
          this.dialAfter(this.failures++ > 0 || this.lost ? REDIAL_MS : 0);
          handler.changed(this);
        },
      },
    );
    this.stream.send(handler.prepare());
  }
}
