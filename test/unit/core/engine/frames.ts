// Frames and records for fuzzing. Most values are plausible, so that a case gets past the first check.
import { createHash } from "node:crypto";
import fc from "fast-check";
import { Frame, Signature } from "../../../../common/agents/internal.js";
import { pack } from "../../../../common/ranks.js";
import { control, controls, Kind, record, recordWith } from "../links/support.js";
import { SIGNATURE } from "./support.js";

const mostly = <Value>(usual: fc.Arbitrary<Value>, rare: fc.Arbitrary<Value>) =>
  fc.oneof({ arbitrary: usual, weight: 7 }, rare);
const maybe = <Value>(value: fc.Arbitrary<Value>) => fc.option(value, { nil: undefined, freq: 8 });
const some = <Value>(value: fc.Arbitrary<Value>) => fc.array(value, { maxLength: 3 });
const EDGES = [2, 3, 31, 64, 4096, 9000, 2 ** 22, 2 ** 31, 2 ** 32 - 1];
const u32 = (...usual: number[]) => mostly(fc.constantFrom(...usual), fc.constantFrom(0, ...EDGES));
const u64 = (...usual: number[]) => mostly(fc.constantFrom(...usual), fc.constantFrom(...EDGES, 2 ** 53 - 1));
const [small, large] = [u32(0, 0, 1), u64(0, 0, 1, 2)];
const bytes = fc.uint8Array({ maxLength: 40 });
const flag = mostly(fc.constant(false), fc.constant(true));

/** Stands for the region that the victim has granted. */
const GRANTED = 1;
const span = fc.record({ region: u32(GRANTED), offset: u64(0), length: u64(4096, 36_000) });
const failure = fc.record({ code: fc.nat(14), message: fc.string(), ranks: some(small) });
const progress = some(fc.record({ rank: small, started: large }));

const signature = fc.oneof(
  fc.constant(SIGNATURE),
  fc.record({
    collective: fc.nat(15),
    type: u32(3, 9, 11),
    op: u32(1, 5, 12),
    root: small,
    count: u64(0, 4, 9000),
    counts: mostly(fc.constant<number[]>([]), some(u64(4))),
    pairwise: flag,
    reproducible: flag,
    algorithm: mostly(fc.constant(""), fc.constantFrom("eager", "ring", "tree", "none")),
  }),
);

const table = fc.record({
  id: fc.constant(""),
  agents: mostly(fc.constant(["victim", "faulty"]), some(fc.constantFrom("victim", "faulty"))).map((ids) =>
    ids.map((bootId) => ({ bootId })),
  ),
  locations: mostly(fc.constant([0, 1]), some(small)).map((locations) => locations.map((engine) => ({ engine }))),
  locationIndexes: mostly(fc.constantFrom([0], [0, 0], [0, 1]), some(small)),
  tuning: maybe(fc.record({ chunkBytes: u32(4096), window: u32(2), eagerBytes: u32(32768) })),
});

const subgroup = fc.record({
  id: fc.constantFrom("a", "b"),
  ranks: mostly(fc.constantFrom([], [0], [1, 0]).map(pack), bytes),
  sequence: large,
});

const BODIES = {
  attach: { table: maybe(table), ranks: mostly(fc.constant([0]), some(small)) },
  formed: {},
  derive: { subgroup: maybe(subgroup), rank: u32(0), newRank: u32(0), timeoutMs: u64(1, 60_000) },
  deriveStep: { subgroup: maybe(subgroup), step: u32(0), error: fc.option(failure, { nil: undefined }) },
  submit: {
    ticket: large,
    sequence: large,
    args: maybe(fc.record({ rank: u32(0), signature: maybe(signature), sends: some(large), receives: some(large) })),
    input: fc.oneof(
      span.map((inputSpan) => ({ $case: "inputSpan", inputSpan })),
      bytes.map((inputData) => ({ $case: "inputData", inputData })),
    ),
    output: fc.oneof(
      span.map((outputSpan) => ({ $case: "outputSpan", outputSpan })),
      u32(16, 32).map((outputLength) => ({ $case: "outputLength", outputLength })),
    ),
    inPlace: flag,
    timeoutMs: u64(1, 60_000),
    peer: maybe(small),
    tag: small,
  },
  detach: { rank: small },
  inspect: { rank: small },
  end: { error: maybe(failure), fromSequence: large, progress },
  complete: {
    rank: small,
    ticket: large,
    error: fc.option(failure, { nil: undefined, freq: 2 }),
    output: bytes,
    length: large,
  },
  attached: { ranks: some(small), error: maybe(failure) },
  inspection: { rank: small, awaitedRanks: some(small) },
  round: {
    sequence: large,
    step: u32(0),
    signature: signature.map((value) => Signature.encode(value).finish()),
    mismatched: flag,
    parts: some(bytes),
    diagnosis: flag,
    unreserved: fc.boolean(),
  },
  reserveToken: { sequence: large },
  pull: {
    id: u64(1, 3),
    length: u64(36_000),
    rank: small,
    offset: u64(0),
    source: maybe(
      fc.oneof(
        large.map((rts) => ({ $case: "rts", rts })),
        fc.constantFrom({ $case: "piece", piece: {} }, { $case: "segment", segment: {} }),
      ),
    ),
  },
  abandon: { id: large, error: maybe(failure) },
  rts: { id: large, sender: u32(1), receiver: u32(0), tag: small, type: u32(3), count: u64(4), data: maybe(bytes) },
  fin: { id: large, error: maybe(failure) },
  progressQuery: { id: small, span: u32(1, 2 ** 32 - 1) },
  progressReply: { id: small, progress },
  departure: { ranks: some(small), fromSequence: large },
  secondary: { stripe: small, digest: bytes },
  secondaryOffer: { stripe: small },
  probe: { span },
  ping: {
    id: small,
    task: maybe(
      fc.oneof(
        span.map((read) => ({ $case: "read", read })),
        span.map((write) => ({ $case: "write", write })),
        fc.constant({ $case: "fabric", fabric: "" }),
      ),
    ),
  },
  pong: { id: small, error: maybe(failure), bytes: large },
};
type Case = keyof typeof BODIES;

const bodyOf = (...cases: Case[]) =>
  fc.oneof(...cases.map(($case) => fc.record(BODIES[$case] as any).map((value) => ({ $case, [$case]: value }))));

export type Step =
  { body: any; flip?: number } | { kind: number; span: any; payload: Uint8Array } | { control: number; fields: any };

const rawRecord = fc.record({ kind: mostly(fc.nat(12), fc.nat(2 ** 16 - 1)), span, payload: bytes });
/** Flow 0 is the victim's first collective, and flow 3 its answer to pull 1. */
const flowControl = fc.record({
  control: u32(1, 1, 1, 2, 3),
  fields: fc.record({ ticket: u32(1, 2), flow: u64(0, 3), message: large, length: u32(4096) }),
});

/** What a peer sends: mostly the frames that are usual from it, and else any frame, a damaged one or a bare record. */
export function scripts(usual: (Case | "control")[], opening: Case[] = []): fc.Arbitrary<Step[]> {
  const any = bodyOf(...(Object.keys(BODIES) as Case[]));
  const odd = fc.oneof(fc.record({ body: any }), fc.record({ body: any, flip: fc.nat() }), rawRecord, flowControl);
  const steps = fc.array(
    mostly<Step>(
      fc.oneof(...usual.map((it) => (it === "control" ? flowControl : fc.record({ body: bodyOf(it) })))),
      odd,
    ),
    { minLength: 1, maxLength: 8 },
  );
  const first = fc.tuple(...opening.map(($case) => fc.record({ body: bodyOf($case) })));
  return fc.tuple(first, steps).map(([first, rest]) => [...first, ...rest]);
}

export function encode(step: Step, group: string, region: number): Buffer {
  if ("control" in step) {
    const key = Number(createHash("sha256").update(group).digest().readBigUInt64LE() >> 11n);
    return controls(control(step.control, { ...step.fields, key }));
  }
  if ("kind" in step) {
    const { offset, length } = step.span;
    const span = {
      region: step.span.region === GRANTED ? region : 0,
      offset: offset % 2 ** 48,
      length: length % 2 ** 32,
    };
    return record(step.kind, span, step.payload);
  }
  const frame = Frame.fromPartial({ group, body: step.body });
  if (frame.body?.$case === "attach" && frame.body.attach.table) frame.body.attach.table.id = group;
  const encoded = Buffer.from(Frame.encode(frame).finish());
  if (step.flip !== undefined) encoded[(step.flip >> 3) % encoded.length] ^= 1 << (step.flip & 7);
  return recordWith(Kind.FRAME, encoded);
}
