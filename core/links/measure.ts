// Times one hop for `offramp ping`, over a link or over gRPC.
import { setImmediate as nextTurn } from "node:timers/promises";
import type { EchoRequest, EchoResponse, Measurement } from "../../common/api.js";
import { OfframpError } from "../../common/errors.js";

/** How long a ping waits for an answer. A ping that times out affects nothing else. */
export const PING_MS = 6000;

const ROUND_TRIPS = 15;
/** How long each of the three figures is measured for. A transfer under way is finished. */
const PHASE_MS = 150;
const PHASE_BYTES = 256 * 2 ** 20;
const MAX_ECHO_BYTES = 2 ** 20;

export type Direction = "out" | "back";

export interface Route {
  roundTrip(): Promise<unknown>;
  /** Resolves with the number of bytes, once they have arrived. */
  stream(direction: Direction): Promise<number>;
}

export async function measure(route: Route): Promise<Measurement> {
  // Warm up: the first round trip may have to connect, or to set up a flow in the card's switch.
  await route.roundTrip();
  const times: number[] = [];
  const end = performance.now() + PHASE_MS;
  do {
    const start = performance.now();
    await route.roundTrip();
    times.push(performance.now() - start);
  } while (times.length < ROUND_TRIPS && performance.now() < end);

  const rate = async (direction: Direction): Promise<number> => {
    const start = performance.now();
    return (1000 * (await route.stream(direction))) / (performance.now() - start);
  };
  return {
    roundTripMs: times.sort((a, b) => a - b)[times.length >> 1]!,
    outBytesPerSecond: await rate("out"),
    backBytesPerSecond: await rate("back"),
  };
}

/** Keeps `window` transfers of `bytes` going for one phase, and returns how much they moved. */
export async function repeat(transfer: () => Promise<unknown>, bytes: number, window: number): Promise<number> {
  const end = performance.now() + PHASE_MS;
  let moved = 0;
  const keepGoing = async (): Promise<void> => {
    do {
      moved += bytes;
      await transfer();
      // A local copy finishes at once, so yield to let the agent serve calls.
      await nextTurn();
    } while (moved < PHASE_BYTES && performance.now() < end);
  };
  await Promise.all(Array.from({ length: window }, keepGoing));
  return moved;
}

/** A hop that carries gRPC messages, of `bytes` each when the rate is measured. */
export function echoRoute(echo: (request: EchoRequest) => Promise<unknown>, bytes: number): Route {
  const nothing = { payload: new Uint8Array(), replyBytes: 0 };
  const requests = { out: { ...nothing, payload: new Uint8Array(bytes) }, back: { ...nothing, replyBytes: bytes } };
  return {
    roundTrip: () => echo(nothing),
    stream: (direction) => repeat(() => echo(requests[direction]), bytes, 2),
  };
}

export function answerEcho({ replyBytes }: EchoRequest): EchoResponse {
  if (replyBytes <= MAX_ECHO_BYTES) return { payload: new Uint8Array(replyBytes) };
  throw new OfframpError("INVALID_ARGUMENT", `reply_bytes is ${replyBytes}; ask for at most ${MAX_ECHO_BYTES}`);
}

/** Rejects if `answer` has not come in time. */
export function withTimeout<Answer>(ms: number, answer: Promise<Answer>): Promise<Answer> {
  return new Promise((resolve, reject) => {
    const deadline = setTimeout(() => reject(new OfframpError("TIMED_OUT", `no answer in ${ms / 1000} s`)), ms);
    void answer.then(resolve, reject).finally(() => clearTimeout(deadline));
  });
}
