// A rank of the fault run. It makes checked collectives until one fails, and does as its parent says.
import { setTimeout as sleep } from "node:timers/promises";
import { connect } from "../../../../../dist/clients/typescript/index.js";

/** Elements for each rank: too many to travel in frames. */
const BLOCK = 9000;
const UNWRITTEN = 0x55555555;
const POISON = 0x2badf00d;
const PACE_MS = 400;
/** The others call on ordinary memory. */
const ALLOCATING_RANK = 3;

const socket = process.argv[2];
const now = () => Number(process.hrtime.bigint() / 1000n) / 1000;
const valueOf = (rank, call, index) => Math.imul(index + 7919 * call + 1, 2 * rank + 0x10001);

function sumOf(size, call, index) {
  let sum = 0;
  for (let rank = 0; rank < size; rank++) sum += valueOf(rank, call, index);
  return sum | 0;
}

/** Each starts a call, and gives the array of its result and what that must come to hold. */
const CALLS = [
  (group, call, input, into) => [group.allreduce(input, { into }), into, (i) => sumOf(group.size, call, i)],
  (group, call, input) => [group.allreduce(input), input, (i) => sumOf(group.size, call, i)],
  (group, call, input, into) => [
    group.allgather(input.subarray(0, BLOCK), { into }),
    into,
    (i) => valueOf(Math.floor(i / BLOCK), call, i % BLOCK),
  ],
  (group, call, input, into) => [
    group.alltoall(input, { into }),
    into,
    (i) => valueOf(Math.floor(i / BLOCK), call, group.rank * BLOCK + (i % BLOCK)),
  ],
  (group, call, input, into) => [group.scan(input, { into }), into, (i) => sumOf(group.rank + 1, call, i)],
];

const state = { calls: 0, wrong: [], failure: undefined };
let client, group;
let rushing = false;
let wake = new AbortController();
/** The arrays of failed calls. */
const poisoned = [];

async function callUntilFailure(arrays) {
  const [input, into] = arrays;
  for (let call = 0; ; call++) {
    for (let i = 0; i < input.length; i++) input[i] = valueOf(group.rank, call, i);
    into.fill(UNWRITTEN);
    const [done, result, expected] = CALLS[call % CALLS.length](group, call, input, into);
    const isWrong = (value, i) => value !== expected(i);
    try {
      await done;
    } catch ({ code, ranks, message }) {
      const at = now();
      const partlyWritten = result.some((value, i) => !isWrong(value, i)) && result.some(isWrong);
      for (const array of arrays)
        poisoned.push({ owner: group.rank === ALLOCATING_RANK && client, array: array.fill(POISON) });
      return void (state.failure = { code, ranks, message, at, partlyWritten });
    }
    const index = result.findIndex(isWrong);
    if (index >= 0) state.wrong.push(`call ${call} gave ${result[index]} at ${index}, not ${expected(index)}`);
    state.calls++;
    // Only one rank rests, so the others always have a call pending.
    if (!rushing && call % group.size === group.rank) await sleep(PACE_MS, 0, wake).catch(() => {});
  }
}

const COMMANDS = {
  state: () => state,

  async join(terms) {
    await group?.leave().catch(() => {});
    try {
      group = await (client ??= await connect({ socket })).joinGroup(terms);
    } catch (error) {
      if (error.code === "UNAVAILABLE") await COMMANDS.disconnect();
      throw error;
    }
  },

  async disconnect() {
    await client?.close();
    client = group = undefined;
  },

  async start() {
    const length = BLOCK * group.size;
    const make = () => (group.rank === ALLOCATING_RANK ? client.allocate(Int32Array, length) : new Int32Array(length));
    const arrays = await Promise.all([make(), make()]);
    Object.assign(state, { calls: 0, failure: undefined });
    void callUntilFailure(arrays);
  },

  rush(on) {
    rushing = on;
    wake.abort();
    wake = new AbortController();
  },

  /** How many arrays of failed calls have been written to since. */
  async audit() {
    const spoilt = poisoned.filter(({ array }) => array.some((value) => value !== POISON)).length;
    for (const { owner, array } of poisoned.splice(0)) if (owner === client) await client.free(array);
    return spoilt;
  },
};

process.on("disconnect", () => process.exit());
process.on("message", async ({ id, command, argument }) => {
  try {
    process.send({ id, value: await COMMANDS[command](argument) });
  } catch ({ code, message }) {
    process.send({ id, error: `${code}: ${message}` });
  }
});
