// Random calls on random groups, against the serial model.
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import type { LabOptions } from "../../../../../cli/lab/lab.js";
import { algorithmNames } from "../../../../../core/schedules/algorithms.js";
import { Collective } from "../../../../../common/api.js";
import { range, useLab } from "../../../../support/cluster.js";
import { NAMES, REDUCING, Staged, modelOf, noise, ordinary, type Name, type Spec } from "../../../../support/model.js";
import { ARRAYS, REDUCTIONS, TYPES, isPairOp } from "../../../../support/oracle.js";
import { THOROUGH } from "../../../../support/thorough.js";
import { TestClients, about, start, type Member, type Location } from "./support.js";

interface Setup {
  title: string;
  options: LabOptions;
  locations: Location[];
  /** The longest block or vector that is drawn, for each scale. */
  scaleBytes: number[];
  runs: number;
}

const SETUPS: Setup[] = [
  {
    title: "tiny chunks and a window of 1, over dma",
    options: { dpusPerNode: [1, 2], config: { tuning: { chunk_bytes: 64, window: 1, eager_bytes: 256 } } },
    locations: ["host0", "host1", "host0 on-host", "host1 on-host", "dpu0", "dpu1-1", "host0 remote"],
    scaleBytes: [16, 64, 400],
    runs: 8,
  },
  {
    title: "small chunks, with buffers by reference, over tcp",
    options: { link: "tcp", config: { tuning: { chunk_bytes: 8192, window: 3, eager_bytes: 0 } } },
    locations: ["host0", "host1", "host0 on-host", "host1 on-host", "dpu0"],
    scaleBytes: [12_000, 70_000],
    runs: 4,
  },
  {
    title: "the default tuning, over dma",
    options: {},
    locations: ["host0", "host1", "host0 on-host", "host1 on-host", "dpu1", "host1 remote"],
    scaleBytes: [1000, 16_000, 40_000, 300_000],
    runs: 4,
  },
];

/** For a longer search than the usual one. */
const THOROUGHNESS = Number(process.env.THOROUGHNESS ?? 1);

const algorithmsOf = (name: Name) => algorithmNames(Collective[name.replace("S", "_S").toUpperCase() as "SCAN"]);
const exactly = <Value>(length: number, values: fc.Arbitrary<Value>) =>
  fc.array(values, { minLength: length, maxLength: length });

/** Up to 7 ranks: anywhere, round robin, or in blocks. */
function layouts({ locations }: Setup) {
  const draw = fc.tuple(fc.integer({ min: 1, max: 7 }), exactly(7, fc.constantFrom(...locations)), fc.nat(2));
  return draw.map(([size, drawn, order]) =>
    range(size).map((rank) => drawn[[rank, rank % 2, Math.floor(rank / 3)][order]]),
  );
}

/** For each rank: where its buffer is and, unless it works in place, where `into` is. */
const memories = fc.array(fc.constantFrom("allocated", "ordinary"), { minLength: 1, maxLength: 2 });
const suppliesOf = (member: Member, words: string[]) =>
  words.map((word) => (word === "allocated" ? member.allocated : ordinary));

/** A call for any size up to 7, which `specOf` cuts to fit. Lengths are in thousandths of the scale. */
function calls({ scaleBytes }: Setup, names: Name[]) {
  const length = fc.oneof({ arbitrary: fc.constant(0), weight: 1 }, { arbitrary: fc.nat(1000), weight: 7 });
  return fc.record({
    name: fc.constantFrom(...names),
    reduction: fc.constantFrom(...REDUCTIONS),
    root: fc.nat(419),
    reproducible: fc.nat(3).map((draw) => draw === 3),
    algorithm: fc.nat(59),
    scale: fc.constantFrom(...scaleBytes),
    lengths: exactly(49, length),
    blocks: fc.constantFrom("even", "uneven", "symmetric"),
    memories: exactly(7, memories),
    seed: fc.nat(1000),
  });
}
type Drawn = ReturnType<typeof calls> extends fc.Arbitrary<infer Value> ? Value : never;

function specOf({ name, reduction: { type, op }, blocks, seed, ...drawn }: Drawn, size: number): Spec {
  const reduces = REDUCING.includes(name);
  const step = reduces && isPairOp(op) ? 2 : 1;
  const unit = drawn.scale / 1000 / ARRAYS[type].BYTES_PER_ELEMENT / step;
  const lengths = drawn.lengths.map((length) => step * Math.ceil(length * unit));
  const algorithms = [undefined, ...algorithmsOf(name)];
  const spec: Spec = {
    name,
    type,
    seed,
    count: lengths[0],
    algorithm: algorithms[drawn.algorithm % algorithms.length],
  };
  if (reduces) Object.assign(spec, { op, reproducible: drawn.reproducible });
  if (["reduce", "broadcast", "gather", "scatter"].includes(name)) spec.root = drawn.root % size;
  if (blocks === "even") return spec;
  if (["reduceScatter", "allgather", "gather", "scatter"].includes(name)) spec.counts = lengths.slice(0, size);
  const pair = (from: number, to: number) => (blocks === "symmetric" && from > to ? 7 * to + from : 7 * from + to);
  if (name === "alltoall") spec.matrix = range(size).map((from) => range(size).map((to) => lengths[pair(from, to)]));
  return spec;
}

/** What docs/contributors/algorithms.md lets a forced algorithm decline. */
const mayDecline = ({ name, algorithm, reproducible }: Spec) =>
  algorithm === "eager" || (reproducible && algorithm && algorithm !== "rank-order" && !name.endsWith("scan"));

function stageAll(members: Member[], spec: Spec, { memories }: Drawn) {
  return modelOf(spec, members.length).map(
    (part, rank) => new Staged(part, suppliesOf(members[rank], memories[rank]), 1 + ((spec.seed + rank) % 9)),
  );
}

/** Returns the algorithm that ran, if one did. */
async function verify(members: Member[], spec: Spec, staged: Staged[], started: Promise<any>[]) {
  const outcomes = await Promise.all(started.map((call) => call.catch((error) => error)));
  if (outcomes[0].code === "INVALID_ARGUMENT" && mayDecline(spec)) {
    for (const { message } of outcomes) expect(message).toContain(`algorithm "${spec.algorithm}" cannot do this`);
    for (const own of staged) own.assertUntouched();
    return undefined;
  }
  const algorithm = spec.algorithm ?? outcomes[0].algorithm;
  expect(outcomes).toEqual(members[0].group.members.map(({ executedOn }) => ({ executedOn, algorithm })));
  staged.forEach((own, rank) =>
    about({ rank, ...spec }, () => own.assertDone(spec.name === "allreduce" && rank > 0 ? staged[0] : undefined)),
  );
  return algorithm;
}

describe.each(SETUPS)("with $title", (setup) => {
  const lab = useLab(setup.options);

  /** Gives each run a new group, and a list of `items`. */
  async function forAll<Item>(items: fc.Arbitrary<Item>, seed: number, run: (members: Member[], items: Item[]) => any) {
    const testClients = new TestClients(lab(), 2 ** 20 + 200 * setup.scaleBytes.at(-1)!);
    const lists = fc.array(items, { minLength: 4, maxLength: 8 });
    const property = fc.asyncProperty(layouts(setup), lists, async (locations, drawn) => {
      testClients.reset();
      const members = await testClients.join(locations);
      await run(members, drawn);
      await Promise.all(members.map(({ group }) => group.leave()));
    });
    await fc.assert(property, { seed, numRuns: setup.runs * THOROUGHNESS, unbiased: true, endOnFailure: true });
  }

  /** Each rank starts all its calls before the next rank starts any. */
  async function runTogether(members: Member[], drawn: Drawn[]) {
    const specs = drawn.map((call) => specOf(call, members.length));
    const staged = specs.map((spec, at) => stageAll(members, spec, drawn[at]));
    const started = members.map((member, rank) => specs.map(({ name }, at) => start(member, name, staged[at][rank])));
    const callsOf = (at: number) => started.map((own) => own[at]);
    return Promise.all(specs.map((spec, at) => verify(members, spec, staged[at], callsOf(at))));
  }

  // In the short form, each later setup has a quarter of the collectives.
  const names = NAMES.filter((_, at) => THOROUGH || setup === SETUPS[0] || setup === SETUPS[1 + (at % 4)]);

  test.each(names)("%s, by every algorithm", async (name) => {
    const ran = new Set<string>();
    await forAll(calls(setup, [name]), 1 + NAMES.indexOf(name), async (members, drawn) => {
      for (const algorithm of await runTogether(members, drawn)) ran.add(algorithm);
    });
    const chunked = algorithmsOf(name).filter((algorithm) => algorithm !== "eager");
    expect([...ran]).toEqual(expect.arrayContaining(setup === SETUPS[0] ? algorithmsOf(name) : chunked));
  });

  test("different collectives in flight together", () => forAll(calls(setup, NAMES), 20, runTogether));

  test("plans, started again and again, beside ranks that do not plan", () =>
    forAll(calls(setup, NAMES), 21, async (members, drawn) => {
      const specs = drawn.map((call) => specOf(call, members.length));
      const staged = specs.map((spec, at) => stageAll(members, spec, drawn[at]));
      const planOf = ({ name, seed }: Spec, { buffer, options }: Staged, rank: number) =>
        (seed + rank) % 4 === 0 ? undefined : members[rank].group.plan(name, buffer, options);
      const plans = await Promise.all(
        specs.map((spec, at) => Promise.all(staged[at].map((own, rank) => planOf(spec, own, rank)))),
      );
      for (const round of [1, 2, 3]) {
        const rounds = specs.map((spec, at) => {
          modelOf({ ...spec, seed: spec.seed + round }, members.length).forEach((part, rank) =>
            staged[at][rank].fill(part),
          );
          const started = members.map(
            (member, rank) => plans[at][rank]?.start() ?? start(member, spec.name, staged[at][rank]),
          );
          return verify(members, spec, staged[at], started);
        });
        await Promise.all(rounds);
      }
    }));

  const messages = fc.record({
    from: fc.nat(419),
    to: fc.nat(419),
    tag: fc.constantFrom(0, 1, 2 ** 32 - 1),
    type: fc.constantFrom(...TYPES),
    bytes: fc.constantFrom(0, ...setup.scaleBytes).chain((scale) => fc.nat(scale)),
    spareBytes: fc.constantFrom(0, 8, setup.scaleBytes.at(-1)!),
    anySource: fc.boolean(),
    receiveFirst: fc.boolean(),
    memories: exactly(2, fc.constantFrom("allocated", "ordinary")),
  });

  test("sends and receives, by tag, from any rank and to oneself, around a collective", () =>
    forAll(fc.tuple(messages, messages, messages), 22, async (members, triples) => {
      const transfers = triples.flat().map((message, seed) => {
        const { type, anySource, receiveFirst } = message;
        const [from, to] = [message.from % members.length, message.to % members.length];
        const [count, spare] = [message.bytes, message.spareBytes].map((bytes) =>
          Math.floor(bytes / ARRAYS[type].BYTES_PER_ELEMENT),
        );
        // Between senders there is no order, so a receive from any rank has a tag that only one uses.
        const tag = anySource ? 100 + from : message.tag;
        const input = noise(type, count, seed);
        const stage = (rank: number, part: object, memory: string) =>
          new Staged({ type, options: {}, ...part }, suppliesOf(members[rank], [memory]));
        const sent = stage(from, { input, inPlace: { length: count } }, message.memories[0]);
        const received = stage(to, { sources: [input], inPlace: { length: count + spare } }, message.memories[1]);
        const send = () => members[from].group.send(sent.buffer, { to, tag, type });
        const receive = async () => {
          const result = await members[to].group.receive(received.buffer, {
            from: anySource ? undefined : from,
            tag,
            type,
          });
          expect(result).toMatchObject({ from, count });
          about(message, () => [sent, received].forEach((staged) => staged.assertDone()));
        };
        return { send, receive, receiveFirst };
      });
      const ends = transfers[0].receiveFirst ? (["receive", "send"] as const) : (["send", "receive"] as const);
      const early = transfers.map((transfer) => transfer[ends[0]]());
      await Promise.all(members.map(({ group }) => group.barrier()));
      await Promise.all([...early, ...transfers.map((transfer) => transfer[ends[1]]())]);
    }));
});
