// All that joins and shrinks need of the world outside their agent. cluster.ts is the real one, over gRPC.
import { OfframpError } from "../../common/errors.js";
import type { Agent, MeetRequest, MeetResponse } from "../../common/agents/internal.js";
import type { Clock } from "./clock.js";

/** One end of a connection that keeps its messages in order. It never calls its handler from inside a call to it. */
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
  /** For a group. */
  newId(): string;
  /** A bare address may be any agent of the cluster. `peer` names it in errors. */
  dial(to: Agent | string, peer: string, handler: PipeHandler<MeetResponse>): Pipe<MeetRequest>;
}

/** The machine answered that nothing listens at the address. Unlike any other failure to connect, it proves a death. */
export class NotListening extends OfframpError {}
