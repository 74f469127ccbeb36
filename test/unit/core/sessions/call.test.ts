// What an agent checks of a call's buffers for itself. Our own client refuses most of these before it sees them.
import { expect, onTestFinished, test } from "vitest";
import { rangeOf } from "../../../../clients/typescript/memory.js";
import { Session } from "../../../../clients/typescript/session.js";
import { laneRoute } from "../../../../clients/typescript/local/lane-route.js";
import { Call, Collective, DataType, Join, Placement } from "../../../../common/api.js";
import { OfframpError } from "../../../../common/errors.js";
import { MAX_INLINE_BYTES } from "../../../../common/limits.js";
import { failureOf, uniqueName, useLab } from "../../../support/cluster.js";

const lab = useLab({ dpusPerNode: [0] });
const bytes = (offset: number, length: number) => rangeOf(1, offset, length);

/** The only rank of a group, with a segment of 100 bytes. */
async function lone() {
  const session = new Session(laneRoute(lab().nodes[0].host.socket));
  onTestFinished(() => session.close(new OfframpError("CANCELLED", "the test is over")));
  const join = Join.create({ group: 1, name: uniqueName(), size: 1, placement: Placement.HOST });
  await session.ask({ $case: "join", join });
  await session.ask({ $case: "allocate", allocate: { segment: 1, length: 100 } });
  const call = (fields: Partial<Call>) =>
    session.ask({
      $case: "call",
      call: { ...Call.create({ group: 1, collective: Collective.ALLREDUCE, type: DataType.U8 }), ...fields },
    });
  return { session, call };
}

test.each<[string, Partial<Call>, string, RegExp]>([
  ["buffers that overlap", { buffer: bytes(0, 10), into: bytes(9, 10) }, "INVALID_ARGUMENT", /overlap/],
  ["a range past the segment's end", { buffer: bytes(91, 10) }, "INVALID_ARGUMENT", /outside segment 1/],
  ["an unknown segment", { buffer: rangeOf(2, 0, 1) }, "NOT_FOUND", /no segment 2/],
  [
    "too much inline",
    { buffer: { place: { $case: "zeros", zeros: MAX_INLINE_BYTES + 1 } } },
    "RESOURCE_EXHAUSTED",
    /inline/,
  ],
  ["no type", { type: DataType.UNSPECIFIED }, "INVALID_ARGUMENT", /type is unspecified/],
  ["an unknown op", { op: 99 as any }, "INVALID_ARGUMENT", /op is unknown \(99\)/],
  ["a number out of turn", { sequence: 1 }, "INVALID_ARGUMENT", /sequence is 1, and should be 0/],
])("a call with %s is refused, and takes a sequence number", async (_, fields, code, cause) => {
  const { call } = await lone();
  expect(await failureOf(call(fields))).toMatchObject({ code, ranks: [0], message: expect.stringMatching(cause) });
  expect(await call({ sequence: 1, buffer: bytes(90, 10) })).toMatchObject({ result: { length: 10 } });
});

test("bytes that a pending call writes can be neither used nor freed, and their neighbours can be used", async () => {
  const { session, call } = await lone();
  const send = (offset: number) => call({ collective: Collective.SEND, root: 0, buffer: bytes(offset, 10) });
  const free = () => session.ask({ $case: "free", free: { segment: 1 } });
  const receiving = call({ collective: Collective.RECEIVE, buffer: bytes(10, 10) });
  expect((await failureOf(send(1))).message).toContain("a pending call");
  expect((await failureOf(free())).code).toBe("FAILED_PRECONDITION");
  await Promise.all([receiving, send(0)]);
  await free();
});
