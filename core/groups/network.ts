// Joins and shrinks reach the clock and the network only through this interface, so that the simulator
// (test/unit/core/groups/simulator) can run them. cluster.ts implements it over gRPC.
import { OfframpError } from "../../common/errors.js";
import type { Agent, MeetRequest, MeetResponse } from "../../common/agents/internal.js";
import type { Clock } from "./clock.js";

/** One end of an ordered connection. Its methods never call its handler synchronously. */
export interface Pipe<Out> {
  write(message: Out): void;
  /** Without an error, what has been written still arrives. */
  end(error?: OfframpError): void;
}

export interface PipeHandler<In> {
  message(message: In): void;
  /** The other end has ended, or cannot be reached. */
  ended(error?: OfframpError): void;
}

export interface Network {
  readonly clock: Clock;
  /** How long another agent may be silent before it is lost. */
  readonly silenceSeconds: number;
  self(): Agent;
  /** Makes an id for a new group. */
  newId(): string;
  /** A bare address may be any agent of the cluster. `peer` names it in errors. */
  dial(to: Agent | string, peer: string, handler: PipeHandler<MeetResponse>): Pipe<MeetRequest>;
}

/** The connection was refused. Unlike any other failure to connect, this proves that the agent is dead. */
export class NotListening extends OfframpError {}
