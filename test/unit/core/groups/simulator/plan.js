// What a seed decides before its schedule starts: the layout, the network's pace, the programs' habits and the faults.

/** The agents' silence limit. The default would only add heartbeats. */
export const SILENCE_MS = 6000;

/** Every so many seeds, one has 1,024 agents. */
const LARGEST_EVERY = 500;

const STALLS = ["short freeze", "short partition"];
const RANK_LOSSES = ["rank death", "rank leave", "death of a node's ranks", "DPU death"];
const DEATHS = [...RANK_LOSSES, "agent death", "machine death"];
const ALL = [...STALLS, ...DEATHS, "long freeze", "long partition", "lasting partition", "reset", "cancel"];
const MIXES = [
  STALLS,
  RANK_LOSSES,
  ["reset", "cancel", "rank death"],
  ["agent death", "machine death", "death of a node's ranks"],
  ["long freeze", "long partition", "reset"],
  ALL,
  ALL,
  ALL,
];

const JOIN_MESSAGES = ["rankBatch", "delivery", "delivery", "delivery", "ready", "go"];
/** An acceptance is a vote whose engines have answered. An answer is what gives a rank its new group. */
const SHRINK_MESSAGES = [
  "prepare",
  "vote",
  "accept",
  "accept",
  "accept",
  "acceptance",
  "decision",
  "decision",
  "answer",
];

function countAgents(seed, random) {
  if (seed % LARGEST_EVERY === 0) return 1024;
  if (random.chance(0.005)) return random.integer(41, 300);
  return random.chance(0.1) ? random.integer(9, 40) : random.pick([1, 2, 2, 3, 3, 3, 4, 4, 5, 5, 6, 7, 8]);
}

/** A fault with a `message` strikes as the `nth` of that kind is sent, and any other at a random time. */
function makeFaults(random, mix, agents) {
  // A few kinds at a time meet each other more often than all at once do.
  const kinds = mix === ALL ? Array.from({ length: random.integer(1, 5) }, () => random.pick(ALL)) : mix;
  // Only beyond 16 agents is a table passed on.
  const joinToo = random.chance(agents > 16 && agents <= 300 ? 0.3 : 0.12);
  const faults = [];
  for (let count = random.integer(1, 6); count > 0; count--) {
    const inJoin = joinToo && random.chance(0.6);
    const message = random.chance(0.75) && random.pick(inJoin ? JOIN_MESSAGES : SHRINK_MESSAGES);
    const moment = { inJoin, message, nth: random.integer(1, random.pick([1, agents, agents, 2 * agents])) };
    const last = faults.at(-1);
    // With the last one, or at the same step of the next attempt.
    const again = last && random.chance(0.4) && { ...last, nth: last.nth + random.pick([0, agents]) };
    const at = random.pick(["sender", "sender", "sender", "receiver", "receiver", "anyone"]);
    faults.push({ ...(again || moment), kind: random.pick(kinds), at });
  }
  return faults;
}

/** `given` takes the place of what the seed would choose. */
export function makePlan(seed, random, given) {
  const agents = given.agents ?? countAgents(seed, random);
  const large = agents > 40;
  const most = random.pick(large ? [1, 2, 4] : [1, 1, 2, 3, 6]);
  const even = random.chance(0.5);
  const counts = Array.from({ length: agents }, () => given.ranksEach ?? (even ? most : random.integer(1, most)));
  const slots = counts.flatMap((count, node) => Array.from({ length: count }, (_, slot) => ({ node, slot })));
  if (random.chance(0.5)) slots.sort((a, b) => a.slot - b.slot || a.node - b.node);
  const dpus = random.pick([[0], [0], [1], [1], [2], [0, 1, 2]]);
  const mix = random.pick(MIXES);
  const mild = mix === STALLS;
  return {
    agents,
    size: slots.length,
    /** Each rank's node. */
    nodeOf: slots.map(({ node }) => node),
    dpus: counts.map(() => random.pick(dpus)),
    rendezvous: `n${random.chance(0.5) ? 0 : random.integer(0, agents - 1)}`,
    /** The longest that a message takes. */
    delayMs: random.pick(large ? [0.1, 5, 50] : [0.1, 5, 50, 300, 300, 1200]),
    /** The longest that a program takes to make its next request. */
    thinkMs: random.pick([1, 1, 100, 2000, 10_000]),
    joinTimeoutMs: 40_000,
    /** No shrink should ever wait this long. */
    shrinkTimeoutMs: 600_000,
    encoded: agents <= 8,
    reuse: random.chance(0.25) && random.pick(["in turn", "overlapping"]),
    allowMinority: random.chance(0.12),
    /** The chances that a rank starts with short timeouts, and that it exits after a failure that may pass. */
    impatient: mild || large ? 0 : random.pick([0, 0, 0.2, 0.8]),
    quitting: random.pick([0, 0, 0.2]),
    /** What ends the first group. */
    cause: random.pick(mild ? ["abort", "rank death"] : ["abort", "abort", "rank death", ...DEATHS]),
    /** Whether that comes as its first rank gets it, and not its last. */
    early: random.chance(0.2),
    faults: makeFaults(random, mix, agents),
    ...given,
  };
}
