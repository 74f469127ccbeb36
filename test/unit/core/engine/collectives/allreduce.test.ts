// Allreduce against the serial reduction, on a grid of types, ops, ranks, counts and ways to pass a buffer.
import { ChannelCredentials } from "@grpc/grpc-js";
import { describe, expect, onTestFinished, test } from "vitest";
import * as Wire from "../../../../../common/api.js";
import { range, uniqueName, useLab } from "../../../../support/cluster.js";
import { Staged, assertReducedPeriodic, modelOf, ordinary, reducible, type Spec } from "../../../../support/model.js";
import {
  ARRAYS,
  REDUCTIONS,
  TYPES,
  bytesOf,
  isNarrowFloat,
  isPairOp,
  opsOf,
  type Reduction,
} from "../../../../support/oracle.js";
import { THOROUGH } from "../../../../support/thorough.js";
import { TestClients, about, start, type Member, type Location } from "./support.js";

const SIZES = [1, 2, 3, 4, 5];
const WAYS = ["by segment", "by ordinary array", "through gRPC"] as const;
type Way = (typeof WAYS)[number];
type Case = Omit<Spec, "name" | "seed">;

const sizesFor = (way: Way) => (THOROUGH || way === "by segment" ? SIZES : [5]);

/** In the short form, the sizes share the counts out among them. */
const isSampled = (at: number, size: number) => THOROUGH || (at + size) % SIZES.length === 0;

const locationsFor = (way: Way, locations: Location[]) =>
  locations.map((location) => (way === "through gRPC" ? `${location} remote` : location));

/** 0, 1, odd, and either side of each boundary, where a pair counts as one. Halves are twice as wide while being reduced. */
function countsAround(boundaryBytes: number[], { type, op }: Reduction): number[] {
  const step = isPairOp(op) ? 2 : 1;
  const widths = isNarrowFloat(type) ? [ARRAYS[type].BYTES_PER_ELEMENT, 4] : [ARRAYS[type].BYTES_PER_ELEMENT];
  const edges = boundaryBytes.flatMap((bytes) => widths.map((width) => Math.floor(bytes / width / step)));
  return [...new Set([0, 1, 7, ...edges.flatMap((edge) => [edge - 1, edge, edge + 1])])].map((units) => units * step);
}

/** Has them all in flight at once, some in place and some not. Returns the algorithms that ran. */
async function check(testClients: TestClients, members: Member[], way: Way, cases: Case[]): Promise<string[]> {
  testClients.reset();
  const runs = cases.map(async (details, seed) => {
    const spec = { ...details, name: "allreduce", seed } as const;
    const staged = modelOf(spec, members.length).map((part, rank) => {
      const supply = way === "by segment" ? members[rank].allocated : ordinary;
      return new Staged(part, (seed + rank) % 3 ? [supply] : [supply, supply], 1 + (seed % 5));
    });
    const [{ algorithm }] = await Promise.all(members.map((member, rank) => start(member, "allreduce", staged[rank])));
    about(spec, () => staged.forEach((own, rank) => own.assertDone(rank > 0 ? staged[0] : undefined)));
    return algorithm;
  });
  return Promise.all(runs);
}

describe("with tiny chunks, over tcp", () => {
  const [CHUNK, EAGER] = [64, 120];
  const lab = useLab({
    nodes: 3,
    link: "tcp",
    config: { tuning: { chunk_bytes: CHUNK, window: 2, eager_bytes: EAGER } },
  });
  const LOCATIONS = ["host0", "host1", "host2", "host0 on-host", "host1 on-host"];
  const FORCED = [undefined, "direct", "ring", "rank-order"];

  describe.each(WAYS)("%s", (way) => {
    test.each(sizesFor(way))("every type and op, on %i ranks", async (size) => {
      const testClients = new TestClients(lab());
      const members = await testClients.join(locationsFor(way, LOCATIONS.slice(0, size)));
      const algorithms = new Set<string>();
      let turn = 0;
      for (const [index, reduction] of REDUCTIONS.entries()) {
        // The other ways differ from the first only before the engine, and share the counts out among the ops.
        const counts = countsAround([EAGER / size, CHUNK, CHUNK * size], reduction).filter((_, at, { length }) =>
          way === "by segment" ? isSampled(at + index, size) : at === (index + size) % length,
        );
        const cases = counts.map((count) => {
          const isLarge = count * ARRAYS[reduction.type].BYTES_PER_ELEMENT > EAGER / size;
          return { ...reduction, count, algorithm: isLarge ? FORCED[turn++ % FORCED.length] : undefined };
        });
        for (const algorithm of await check(testClients, members, way, cases)) algorithms.add(algorithm);
      }
      expect([...algorithms].sort()).toEqual(["direct", "eager", "rank-order", "recursive-doubling", "ring"]);
    });
  });
});

describe("with the default tuning, over dma", () => {
  const [FRAME, MEDIUM, CHUNK] = [32, 64, 256].map((kibibytes) => kibibytes * 1024);
  const lab = useLab();
  const LOCATIONS = ["host0", "host1", "host0 on-host", "host1 on-host", "host1"];

  describe.each(WAYS)("%s", (way) => {
    test.each(sizesFor(way))("every type, on %i ranks", async (size) => {
      const testClients = new TestClients(lab(), 32 * 2 ** 20);
      const members = await testClients.join(locationsFor(way, LOCATIONS.slice(0, size)));
      const engines = Math.min(size, 4);
      const algorithms = new Set<string>();
      for (const [index, type] of TYPES.entries()) {
        const reduction = { type, op: opsOf(type)[(index + 3 * size) % opsOf(type).length] };
        const counts = countsAround([FRAME / engines, FRAME, MEDIUM * engines, CHUNK, CHUNK * engines], reduction);
        const cases = counts
          .filter((_, at, { length }) =>
            way === "by segment" ? isSampled(at + index, size) : at === (5 * index + size) % length,
          )
          .map((count) => ({ ...reduction, count }));
        for (const algorithm of await check(testClients, members, way, cases)) algorithms.add(algorithm);
      }
      expect([...algorithms].sort()).toEqual(["direct", "eager", "recursive-doubling"]);
    });
  });

  test("through gRPC, in several streamed pieces", async () => {
    const testClients = new TestClients(lab());
    const members = await testClients.join(["host0 remote", "dpu1 remote"]);
    const counts = [2 ** 18 - 1, 2 ** 18, 5 * 2 ** 18 + 1, 3];
    const cases = counts.map((count) => ({ type: "f32", op: "sum", count }) as const);
    expect(await check(testClients, members, "through gRPC", cases)).toEqual(["direct", "direct", "direct", "eager"]);
  });

  /** A session of the generated client, which has one request at a time. */
  function rawSession(socket: string) {
    const client = new Wire.CollectivesClient(`unix:${socket}`, ChannelCredentials.createInsecure());
    const stream = client.session();
    const responses = stream[Symbol.asyncIterator]();
    onTestFinished(async () => void (stream.end(), await responses.next(), client.close()));
    return async (body: object) => {
      stream.write(Wire.SessionRequest.fromPartial({ id: 1, body: body as any }));
      return (await responses.next()).value.body;
    };
  }

  test("inline from the generated client, below and above 32 KiB", async () => {
    const [first, second] = lab().nodes;
    const sessions = [first.host, second.host, second.dpu!].map(({ socket }) => rawSession(socket));
    const join = { group: 1, name: uniqueName(), size: 3, rendezvous: lab().rendezvous };
    await Promise.all(sessions.map((ask, rank) => ask({ $case: "join", join: { ...join, rank } })));

    const reductions = REDUCTIONS.filter((_, at) => THOROUGH || at % 5 === 0);
    for (const [index, { type, op }] of reductions.entries()) {
      const counts = countsAround([FRAME, CHUNK], { type, op });
      const count = counts[index % counts.length];
      const inputs = reducible({ type, op }, 3, count, index);
      const call = {
        group: 1,
        sequence: index,
        collective: Wire.Collective.ALLREDUCE,
        type: Wire.DataType[type.toUpperCase() as "F32"],
        op: Wire.ReduceOp[op.toUpperCase() as "SUM"],
      };
      const answers = range(3).map((rank) => {
        const buffer = { place: { $case: "data", data: bytesOf(inputs[rank]) } };
        const into = rank === index % 3 ? { place: { $case: "zeros", zeros: inputs[rank].byteLength } } : undefined;
        return sessions[rank]({ $case: "call", call: { ...call, buffer, into } });
      });
      for (const answer of await Promise.all(answers)) {
        expect(answer.error).toBeUndefined();
        expect(answer.result.executedOn).toBe(Wire.Side.DPU);
        assertReducedPeriodic(new ARRAYS[type](new Uint8Array(answer.result.data).buffer), inputs, { type, op });
      }
    }
  });
});
