// A pipe between two agents, with heartbeats both ways.
import { OfframpError, asOfframpError } from "../../common/errors.js";
import { HEARTBEAT_MS } from "../../common/grpc/heartbeat.js";
import type { Agent, Greeting, MeetRequest, MeetResponse } from "../../common/agents/internal.js";
import type { Network, Pipe, PipeHandler } from "./network.js";

type Message = MeetRequest | MeetResponse;
type BodyOf<Of extends Message> = NonNullable<Of["body"]>;

export type Request = BodyOf<MeetRequest>;
export type Response = BodyOf<MeetResponse>;

export interface StreamHandler<Body> {
  /** Throwing closes the stream. */
  message(body: Body): void;
  /** Called once, unless this end closed first. `error` is undefined if the other end closed cleanly. */
  closed(error: OfframpError | undefined, silent: boolean): void;
}

export class Stream<Out extends Message, In extends Message> implements PipeHandler<In> {
  private readonly pipe: Pipe<Out>;
  private open = true;
  /** Silence is counted in ticks, not time: after a freeze, timers fire before the waiting messages are read. */
  private quietTicks = 0;
  private cancelTick!: () => void;

  constructor(
    private readonly network: Network,
    private readonly peer: string,
    connect: (handler: PipeHandler<In>) => Pipe<Out>,
    public handler: StreamHandler<BodyOf<In>>,
  ) {
    this.pipe = connect(this);
    this.awaitTick();
  }

  send(body: BodyOf<Out>): void {
    if (this.open) this.pipe.write({ body } as Out);
  }

  close(error?: OfframpError): void {
    if (!this.open) return;
    this.open = false;
    this.cancelTick();
    this.pipe.end(error);
  }

  message({ body }: In): void {
    this.quietTicks = 0;
    try {
      if (this.open && body) this.handler.message(body);
    } catch (error) {
      this.ended(asOfframpError(error));
    }
  }

  ended(error?: OfframpError, silent = false): void {
    if (!this.open) return;
    this.close(error);
    this.handler.closed(error, silent);
  }

  private awaitTick(): void {
    const { clock, silenceSeconds } = this.network;
    this.cancelTick = clock.after(HEARTBEAT_MS, () => {
      if (++this.quietTicks * HEARTBEAT_MS > 1000 * silenceSeconds) {
        return this.ended(
          new OfframpError("UNAVAILABLE", `${this.peer} has been silent for ${silenceSeconds} s`),
          true,
        );
      }
      this.pipe.write({} as Out);
      this.awaitTick();
    });
  }
}

export type Dialled = Stream<MeetRequest, MeetResponse>;
export type Answered = Stream<MeetResponse, MeetRequest>;

export function dial(
  network: Network,
  [to, peer]: [Agent | string, string],
  purpose: Greeting["purpose"],
  handler: StreamHandler<Response>,
): Dialled {
  const stream: Dialled = new Stream(network, peer, (own) => network.dial(to, peer, own), handler);
  stream.send({ $case: "greeting", greeting: { caller: network.self(), purpose } });
  return stream;
}

export const unexpected = ({ $case }: Request | Response): OfframpError =>
  new OfframpError("INVALID_ARGUMENT", `an agent sent an unexpected ${$case}`);
