// A session while one of its requests waits for a slow pin.
import { setImmediate as nextTurn } from "node:timers/promises";
import { expect, onTestFinished, test, vi } from "vitest";
import { system } from "../../../../core/native/system.js";
import { CONFIG_SCHEMA } from "../../../../core/platform/config/schema.js";
import { Accounts } from "../../../../core/sessions/accounts.js";
import { Pinning } from "../../../../core/sessions/pinning.js";
import { Session } from "../../../../core/sessions/session.js";
import { SessionRequest } from "../../../../common/api.js";

/** A Call waits for the test to finish its pin, and then fails because there is no group. */
function slowSession() {
  const pins: (() => void)[] = [];
  const prepare = vi.spyOn(Pinning.prototype, "prepare");
  prepare.mockImplementation(({ $case }) => ($case === "call" ? new Promise((done) => pins.push(done)) : undefined));
  const [responses, descriptors]: [any[], number[]] = [[], []];
  const services: any = { accounts: new Accounts(CONFIG_SCHEMA.parse({}).limits), tokens: new Map() };
  const session = new Session({ user: "ann", pid: 0 }, services, {
    respond: (response) => responses.push(response),
    stallChanged() {},
    claimDescriptor: () => descriptors.shift(),
  });
  onTestFinished(() => (session.close("the test is over"), prepare.mockRestore()));
  const send = (id: number, body: object) =>
    session.handle(SessionRequest.fromPartial({ id, body: { $case: Object.keys(body)[0], ...body } as any }));
  const finishPin = () => (pins.shift()!(), nextTurn());
  return { session, send, finishPin, descriptors, responses, answered: () => responses.map(({ id }) => id) };
}

test("pings are answered meanwhile, and all else keeps its order, its bytes and its descriptor", async () => {
  const { session, send, finishPin, descriptors, responses, answered } = slowSession();
  const data = Buffer.of(1, 2, 3);
  send(1, { call: {} });
  descriptors.push(system().createMemfd(3));
  send(2, { share: { segment: 7 } });
  send(3, { write: { segment: 7, data } });
  send(4, { call: {} });
  send(5, { read: { range: { segment: 7, length: 3 } } });
  send(6, { ping: {} });
  data.fill(0);
  expect([answered(), session.stalled]).toEqual([[6], false]);
  expect(() => send(5, { ping: {} })).toThrow(/its id came again/);
  await finishPin();
  expect(answered()).toEqual([6, 1, 2, 3]);
  await finishPin();
  expect([answered(), session.idle]).toEqual([[6, 1, 2, 3, 4, 5], true]);
  expect([...responses.at(-1).body.data]).toEqual([1, 2, 3]);
});

test("the queue of held requests is bounded", async () => {
  const { session, send, finishPin, answered } = slowSession();
  send(1, { call: {} });
  for (let id = 2; id < 6; id++) send(id, { write: { data: Buffer.alloc(16 * 2 ** 20) } });
  expect(session.stalled).toBe(true);
  await finishPin();
  expect([answered().length, session.stalled]).toEqual([5, false]);
});
