// Fuzzes the lane with seeded random requests. FUZZ_SEED chooses other cases, and FUZZ_RUNS sets how many.
import fc from "fast-check";
import { expect, test } from "vitest";
import { system } from "../../../../core/native/system.js";
import { Collective, ErrorCode, NodeService, SessionRequest } from "../../../../common/api.js";
import { useLab } from "../../../support/cluster.js";
import { GREETING, RawLane, descriptorCount, encode, framed, joinOf, localChannel, rpc, useBystander } from "./raw.js";

const SETTINGS = { seed: Number(process.env.FUZZ_SEED ?? 1), numRuns: Number(process.env.FUZZ_RUNS ?? 20) };
const SEGMENT_BYTES = 96 * 1024;

const lab = useLab({ nodes: 1, config: { limits: { memory_bytes: 64 * 2 ** 20 } } });
const host = () => lab().nodes[0].host;
useBystander(lab);

/** Most fields are sensible, so that a request gets far before its odd one is met. */
const mostly = <T>(usual: T[], odd: fc.Arbitrary<T>) =>
  fc.oneof({ weight: 9, arbitrary: fc.constantFrom(...usual) }, odd);
const upTo = (max: number, min = 0) => fc.integer({ min, max });
const odd32 = fc.constantFrom(0, 2, 3, 4097, 2 ** 31, 2 ** 32 - 1);
const odd64 = fc.oneof(odd32, fc.constantFrom(1, 7, 2 ** 24 + 1, 2 ** 32, 2 ** 53 - 1));
const member = (last: number) =>
  fc.oneof({ weight: 9, arbitrary: upTo(last, 1) }, fc.constantFrom(0, -1, last + 1, 999));
const number = mostly([1], odd32);
const length = mostly([0, 16, 16, 16, 32, 48 * 1024], odd64);
const timeoutMs = mostly([50], odd64);
const text = mostly([""], fc.oneof(fc.string({ unit: "binary" }), fc.constant("😀".repeat(600))));
const counts = mostly<number[]>([[]], fc.array(fc.oneof(upTo(16), odd64), { maxLength: 3 }));
const extent = fc.record({ segment: number, offset: mostly([0, 0, 16, 48 * 1024], odd64), length });
const oneOf = (cases: Record<string, fc.Arbitrary<unknown>>) =>
  fc.oneof(...Object.entries(cases).map(([$case, value]) => value.map((each) => ({ $case, [$case]: each }))));
const operand = fc.record({ place: fc.option(oneOf({ range: extent, data: fc.uint8Array(), zeros: length })) });

const call = fc.record({
  group: number,
  collective: member(Collective.SPLIT),
  type: member(12),
  op: fc.oneof(fc.constant(0), member(13)),
  root: fc.option(mostly([0, 1], odd32), { nil: undefined }),
  buffer: operand,
  into: fc.option(operand, { freq: 2 }),
  counts,
  receiveCounts: counts,
  timeoutMs,
  reproducible: fc.option(fc.boolean()),
  tag: number,
  algorithm: mostly([""], fc.constantFrom("ring", "direct", "constructor", "__proto__", "\0")),
  refusal: mostly<unknown>(
    [undefined],
    fc.record({ code: upTo(ErrorCode.ABORTED, 1), message: text, ranks: fc.array(odd32) }),
  ),
});

const other = oneOf({
  start: fc.record({ group: number, plan: number }),
  cancel: fc.record({ request: upTo(30) }),
  join: fc.record({
    group: odd32,
    name: text,
    job: text,
    rank: mostly([0], odd32),
    size: number,
    // None is an address, so that nothing is dialled.
    rendezvous: mostly([""], fc.constantFrom(":", "a b", "[]:1", "127.0.0.1:0", "unix:/")),
    placement: member(3),
    timeoutMs,
  }),
  split: fc.record({ group: number, newGroup: odd32, color: fc.option(upTo(1, -1)), key: fc.integer(), timeoutMs }),
  shrink: fc.record({ group: odd32, newGroup: odd32, timeoutMs }),
  abort: fc.record({ group: odd32, reason: text }),
  leave: fc.record({ group: odd32 }),
  plan: fc.record({ plan: number, call: fc.option(call) }),
  freePlan: fc.record({ plan: number }),
  allocate: fc.record({ segment: odd32, length }),
  open: fc.record({ token: fc.uint8Array() }),
  share: fc.record({ segment: odd32 }),
  write: fc.record({ segment: number, offset: length, data: fc.uint8Array() }),
  read: fc.record({ range: fc.option(extent) }),
  free: fc.record({ segment: number }),
});
const request = fc.oneof(oneOf({ call }), other) as fc.Arbitrary<any>;

/** The sessions of one new group, each with a segment. */
async function members(size: number): Promise<RawLane[]> {
  const { join } = joinOf(size, { timeoutMs: 60_000, callTimeoutMs: 60_000 });
  const enrol = async (_: unknown, rank: number) => {
    const lane = await RawLane.open(host().socket);
    await lane.ask({ allocate: { segment: 1, length: SEGMENT_BYTES } });
    expect((await lane.ask({ join: { ...join, rank } })).code).toBe("OK");
    return lane;
  };
  return Promise.all(Array.from({ length: size }, enrol));
}

function expectClean({ replies }: RawLane): void {
  const clean = ["OK", ...Object.keys(ErrorCode).filter((code) => !/INTERNAL|UNSPECIFIED|\d/.test(code))];
  expect(replies.filter(({ code }) => !clean.includes(code))).toEqual([]);
}

async function expectNothingLeft(descriptors: number): Promise<void> {
  const channel = localChannel(host().socket);
  const names = async () => (await rpc(channel, NodeService.listGroups)).groups.map(({ name }) => name);
  await expect.poll(names, { timeout: 10_000 }).toEqual(["bystander"]);
  channel.close();
  await expect.poll(() => descriptorCount(host().pid), { timeout: 30_000 }).toBeLessThanOrEqual(descriptors);
}

test("well-formed but invalid requests each get one clean answer", async () => {
  const [descriptors, memfd] = [descriptorCount(host().pid), system().createMemfd(4096)];
  const outcomes = new Set<string>();
  const steps = fc.array(fc.tuple(request, mostly([false], fc.boolean())), { minLength: 20, maxLength: 40 });
  const property = fc.asyncProperty(upTo(2, 1), steps, async (size, script) => {
    const lanes = await members(size);
    // Every rank follows the same script, so that some calls match and reach the engine.
    const asked = lanes.flatMap((lane) => {
      let sequence = 0;
      return script.map(([{ $case, [$case]: fields }, withDescriptor]) => {
        const p2p = [Collective.SEND, Collective.RECEIVE].includes(fields.collective);
        const numbered = ["call", "split"].includes($case) && fields.group === 1 && !p2p;
        const body = { [$case]: { ...fields, sequence: numbered ? sequence++ : sequence } };
        return lane.ask(body, withDescriptor ? memfd : undefined);
      });
    });
    // Give the calls a moment, and then cancel whatever would wait for ever.
    await Promise.race([Promise.all(asked), new Promise((resolve) => setTimeout(resolve, 20))]);
    for (const lane of lanes) asked.push(...script.map((_, index) => lane.ask({ cancel: { request: index + 3 } })));
    for (const { id, code, result } of await Promise.all(asked)) {
      expect(id).not.toBe(0);
      outcomes.add(result ? "a result" : code);
    }
    for (const lane of lanes) {
      expect((await lane.ask({ ping: {} })).code).toBe("OK");
      expect(new Set(lane.replies.map(({ id }) => id)).size).toBe(lane.replies.length);
      expectClean(lane);
    }
    for (const lane of lanes) lane.close();
  });
  await fc.assert(property, { ...SETTINGS, timeout: 30_000, endOnFailure: true });
  system().close(memfd);
  const reached = ["a result", "OK", "INVALID_ARGUMENT", "NOT_FOUND", "RESOURCE_EXHAUSTED", "PERMISSION_DENIED"];
  expect([...outcomes]).toEqual(expect.arrayContaining(reached));
  await expectNothingLeft(descriptors);
});

/** Whether damage has made a rendezvous, which the agent would dial, or a refusal that it would echo as INTERNAL. */
function isUnfit(stream: Buffer): boolean {
  for (let at = 0; at + 4 <= stream.length;) {
    const end = at + 4 + stream.readUInt32LE(at);
    try {
      const { body } = SessionRequest.decode(stream.subarray(at + 4, (at = end)));
      if (body?.$case === "join" && body.join.rendezvous) return true;
      const code = (body?.$case === "plan" ? body.plan.call : (body as any)?.call)?.refusal?.code ?? ErrorCode.ABORTED;
      if (code < 1 || code > ErrorCode.ABORTED) return true;
    } catch {
      // The agent will go no further than this.
      return false;
    }
  }
  return false;
}

test("random and damaged bytes give clean errors", async () => {
  const descriptors = descriptorCount(host().pid);
  const damaged = (bytes: fc.Arbitrary<Buffer>) =>
    fc.tuple(bytes, fc.array(fc.tuple(fc.nat(), upTo(255)), { maxLength: 2 })).map(([original, edits]) => {
      const copy = Buffer.from(original);
      for (const [at, value] of edits) copy[at % copy.length] = value;
      return copy;
    });
  const noise = fc.uint8Array({ maxLength: 64 }).map((bytes) => Buffer.from(bytes));
  const valid = fc
    .tuple(upTo(2 ** 30, 100), request)
    .map(([id, { $case, [$case]: fields }]) => encode(id, { [$case]: fields }));
  const frame = fc.oneof(
    { weight: 6, arbitrary: damaged(valid).map(framed) },
    noise.map(framed),
    damaged(valid.map(framed)),
  );
  const stream = fc.array(frame, { minLength: 1 }).map((frames) => Buffer.concat(frames));
  const endings = new Set<string>();

  const property = fc.asyncProperty(stream, noise, async (bytes, opening) => {
    fc.pre(!isUnfit(Buffer.concat([bytes, framed(encode(3, { ping: {} }))])));
    const [lane] = await members(1);
    const stranger = await RawLane.open(host().socket, Buffer.concat([opening, Buffer.alloc(GREETING.length)]));
    lane.write(bytes);
    // A damaged length can swallow the ping.
    await Promise.race([lane.ask({ ping: {} }), new Promise((resolve) => setTimeout(resolve, 50))]);
    lane.close();
    endings.add((await lane.ended).code);
    expectClean(lane);
    expect((await stranger.ended).code).toBe("INVALID_ARGUMENT");
  });
  await fc.assert(property, { ...SETTINGS, timeout: 30_000, endOnFailure: true });
  expect([...endings]).toEqual(expect.arrayContaining(["CLOSED", "INVALID_ARGUMENT"]));
  await expectNothingLeft(descriptors);
});
