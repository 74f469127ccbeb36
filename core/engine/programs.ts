// Chooses the algorithm for a call of a new shape, and compiles its schedule into a program for the data plane.
import { setImmediate as nextTurn } from "node:timers/promises";
import { toFailure } from "../../common/errors.js";
import { RankArguments, Complete } from "../../common/agents/internal.js";
import type { EncodedArguments, CompiledCall } from "../native/plane.js";
import { scheduleFor } from "../schedules/algorithms.js";
import { compile } from "../schedules/program.js";
import { balanceOf } from "./pair-counts.js";
import type { GroupPeers } from "./peers.js";

const NOTHING = new Uint8Array();

const outcomeOf = (outcome: Partial<Complete>): Uint8Array => Complete.encode(Complete.create(outcome)).finish();

/**
 * `encoded` holds the arguments of this engine's ranks, which match each other. Compiling yields to the event loop
 * between steps, and returns undefined if `wanted` turns false.
 */
export async function programFor(
  { self: engine, layout, tuning, stripes, bootIds }: GroupPeers,
  encoded: readonly EncodedArguments[],
  wanted: () => boolean,
): Promise<CompiledCall | undefined> {
  const allArgs = encoded.map((args) => Object.assign(RankArguments.decode(args.encoded), { inPlace: args.inPlace }));
  const signature = allArgs[0]!.signature!;
  const balance = signature.pairwise ? balanceOf(allArgs) : NOTHING;
  const local = new Map(allArgs.map(({ rank, inPlace, sends, receives }) => [rank, { inPlace, sends, receives }]));
  const problem = { engine, layout, signature, tuning, stripes, local };
  let chosen;
  try {
    chosen = scheduleFor(problem);
  } catch (error) {
    // A forced algorithm that does not apply fails in the same way on every engine, so no diagnosis is needed.
    return { words: undefined, peers: [], outcome: outcomeOf({ error: toFailure(error) }), balance };
  }
  const compiling = compile(problem, chosen.schedule);
  for (; wanted(); await nextTurn()) {
    const { done, value: program } = compiling.next();
    if (!done) continue;
    const peers = program.peers.map((peer) => bootIds[peer]!);
    return { words: program.words, peers, outcome: outcomeOf({ algorithm: chosen.algorithm }), balance };
  }
  return undefined;
}
