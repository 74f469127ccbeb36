// What a seed decides before its schedule starts: the layout, the network's pace, the programs' habits and the faults.

/** Every so many seeds, one has 1,024 agents. */
export const LARGEST_EVERY = 500;

const STALLS = ["short freeze", "short partition"];
const DEATHS = ["rank death", "rank leave", "DPU death", "agent death", "machine death"];
const ALL = [...STALLS, ...DEATHS, "long freeze", "long partition", "lasting partition", "reset", "cancel"];
const MIXES = [STALLS, ["rank death", "rank leave", "DPU death"], ["reset", "cancel", "rank death"], ALL, ALL, ALL];

const JOIN_MESSAGES = ["enlistment", "seating", "seating", "ready", "go"];
const SHRINK_MESSAGES = ["prepare", "vote", "accept", "accept", "accept", "decision", "decision", "abandoned"];

function countAgents(seed, random) {
  if (seed % LARGEST_EVERY === 0) return 1024;
  if (random.chance(0.005)) return random.integer(41, 300);
  return random.chance(0.1) ? random.integer(9, 40) : random.pick([1, 2, 2, 3, 3, 3, 4, 4, 5, 5, 6, 7, 8]);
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
  // A few kinds at a time meet each other more often than all at once do.
  const mix = random.pick(MIXES);
  const kinds = mix === ALL ? Array.from({ length: random.integer(1, 5) }, () => random.pick(ALL)) : mix;
  const mild = mix === STALLS;
  const inJoin = random.chance(0.15);
  const faults = Array.from({ length: random.integer(1, 6) }, () => ({
    kind: random.pick(kinds),
    inJoin: inJoin && random.chance(0.6),
    aimed: random.chance(0.7),
  })).map((fault) => ({
    ...fault,
    message: fault.aimed ? random.pick(fault.inJoin ? JOIN_MESSAGES : SHRINK_MESSAGES) : undefined,
    nth: random.integer(1, agents * random.pick([1, 1, 2])),
  }));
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
    encoded: agents <= 8,
    reuse: random.chance(0.25) && random.pick(["in turn", "overlapping"]),
    allowMinority: random.chance(0.12),
    /** The chances that a rank starts with short timeouts, and that it exits after a failure that may pass. */
    impatient: mild || large ? 0 : random.pick([0, 0, 0.2, 0.8]),
    quitting: random.pick([0, 0, 0.2]),
    /** What ends the first group. */
    cause: random.pick(mild ? ["abort", "rank death"] : ["abort", "abort", "rank death", ...DEATHS]),
    faults,
    ...given,
  };
}
