// A relay between a real lane and a real link. What it leaves alone must reach their handlers untouched.
import { expect, onTestFinished, test, vi } from "vitest";
import { Lane } from "../../../core/native/lane.js";
import { planeAddon } from "../../../core/native/plane.js";
import { takeDescriptor } from "../../../core/native/system.js";
import { SessionRequest, SessionResponse } from "../../../proto/api.js";
import { Frame } from "../../../proto/internal.js";
import { encode } from "../api/raw.js";
import { connection, linkPair, listen, marker, newPlane } from "../links/support.js";

const NOTHING = new Uint8Array();
const [GROUP, PLAN, SEQUENCE] = [3, 200, 2 ** 40];
const COMPLETE = Frame.create({ body: { $case: "complete", complete: { ticket: 9, algorithm: "ring" } } });
const planes = [newPlane(), newPlane()] as const;
const encoded = (frame: Frame) => Buffer.from(Frame.encode(frame).finish());

async function rig(input = Buffer.from("payload")) {
  const [fd, socket] = await connection();
  const [requests, responses] = [[] as SessionRequest[], [] as SessionResponse[]];
  const agent = new Lane(fd, { message: (bytes) => requests.push(SessionRequest.decode(bytes)), closed() {} });
  const client = new Lane(takeDescriptor(socket), {
    message: (bytes) => responses.push(SessionResponse.decode(bytes)),
    closed() {},
  });
  const [home, engine] = await linkPair("tcp", ...planes);
  const [atHome, atEngine] = [listen(home).frames, listen(engine).frames];
  onTestFinished(() => [agent, client, home, engine].forEach((end) => end.close("done")));
  engine.send(marker("hello"));
  await vi.waitUntil(() => agent.greeted && atHome.splice(0).length > 0);

  const submit = { sequence: 2 ** 52, input: { $case: "inputData", inputData: input } } as const;
  const frame = encoded(Frame.create({ body: { $case: "submit", submit } }));
  const relay = new (planeAddon().Relay)(home.plane.native, home.id, agent.watch.share(), GROUP);
  relay.add(PLAN, {
    submit: { head: frame.subarray(0, -input.length), middle: input, tail: NOTHING },
    sequenceAt: frame.indexOf(Buffer.from("8080808080808008", "hex")),
    complete: { head: encoded(COMPLETE), middle: NOTHING, tail: NOTHING },
    response: SessionResponse.encode(SessionResponse.create({ body: { $case: "data", data: Buffer.of(7) } })).finish(),
  });
  relay.arm(SEQUENCE);
  const start = (id: number, fields = {}) =>
    client.send(encode(id, { start: { group: GROUP, sequence: SEQUENCE, plan: PLAN, ...fields } }));
  return { relay, start, engine, requests, responses, atHome, atEngine };
}

test("it passes calls on with their own id, sequence and payload, and neither handler hears of them", async () => {
  const input = Buffer.from("payload");
  const { relay, start, engine, requests, responses, atHome, atEngine } = await rig(input);
  const ids = [1, 128, 2 ** 40];
  for (const [call, id] of ids.entries()) {
    input.fill(call);
    start(id, { sequence: SEQUENCE + call });
    await vi.waitUntil(() => atEngine[call]);
    const submit = { sequence: SEQUENCE + call, input: { inputData: Buffer.alloc(7, call) } };
    expect(atEngine[call].body).toMatchObject({ submit });
    engine.send(COMPLETE);
    expect(await vi.waitUntil(() => responses[call])).toMatchObject({ id, body: { data: Buffer.of(7) } });
  }
  expect([requests, atHome]).toEqual([[], []]);
  const log = [...relay.recall()];
  expect(log.filter((_, at) => at % 4 < 2)).toEqual(ids.flatMap((id) => [PLAN, id]));
  expect(Math.min(...log)).toBeGreaterThanOrEqual(0);
});

test.each([{ group: GROUP + 1 }, { sequence: SEQUENCE + 1 }, { plan: PLAN + 1 }])("it leaves %o alone", async (odd) => {
  const { relay, start, requests } = await rig();
  start(1, odd);
  expect((await vi.waitUntil(() => requests[0])).body).toMatchObject({ start: odd });
  expect(relay.recall()).toHaveLength(0);
});

test("it leaves a second call and a failure alone, and hands over the call that is running", async () => {
  const { relay, start, engine, requests, responses, atHome, atEngine } = await rig();
  start(1);
  await vi.waitUntil(() => atEngine[0]);
  start(2, { sequence: SEQUENCE + 1 });
  const failure = Frame.create({ body: { $case: "complete", complete: { ticket: 9, error: { message: "no" } } } });
  engine.send(failure);
  await vi.waitUntil(() => requests[0] && atHome[0]);
  expect([requests[0].id, atHome[0].body, responses]).toMatchObject([
    2,
    { complete: { error: { message: "no" } } },
    [],
  ]);
  expect([...relay.recall()]).toEqual([PLAN, 1, expect.any(Number), -1]);
});

test("what a full socket does not take is sent after all", async () => {
  const input = Buffer.alloc(32 * 2 ** 20, "large");
  const { start, requests, atEngine } = await rig(input);
  start(1);
  const { submit } = (await vi.waitUntil(() => atEngine[0], 30_000)).body as any;
  expect(requests).toEqual([]);
  expect(input.equals(submit.input.inputData)).toBe(true);
});
