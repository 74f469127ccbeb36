import assert from "node:assert";
import fc from "fast-check";
import { expect, test } from "vitest";
import { MAX_HOLDERS, PeerShares, Share } from "../../../../core/plane/share.js";

/** Asks for each amount in turn. `granted` lists them by index. */
function asking(share: Pick<Share, "take">, amounts: number[]) {
  const granted: number[] = [];
  return { granted, giveBack: amounts.map((bytes, index) => share.take(bytes, () => granted.push(index))) };
}

test("a small request does not overtake a large one, until that stops waiting", () => {
  const { granted, giveBack } = asking(new Share(10), [6, 6, 4]);
  expect(granted).toEqual([0]);
  giveBack[1]();
  expect(granted).toEqual([0, 2]);
});

test("a request for more than the whole share gets it alone", () => {
  const { granted, giveBack } = asking(new Share(10), [1, 11, 1]);
  expect(granted).toEqual([0]);
  giveBack[0]();
  expect(granted).toEqual([0, 1]);
  giveBack[1]();
  expect(granted).toEqual([0, 1, 2]);
});

test("the holders are bounded, however little they hold", () => {
  const { granted, giveBack } = asking(new Share(10), Array(MAX_HOLDERS + 2).fill(0));
  expect(granted).toHaveLength(MAX_HOLDERS);
  giveBack[5]();
  expect(granted).toHaveLength(MAX_HOLDERS + 1);
});

test("one peer's copies leave room for others', and all peers' stay within the share", () => {
  const shares = new PeerShares(8);
  const [a, b, c, d, e] = [..."abcde"].map((peer) => asking(shares.of(peer), [1, 1, 1]));
  expect([a, b, c, d, e].map(({ granted }) => granted.length)).toEqual([2, 2, 2, 2, 0]);
  e.giveBack[0]();
  a.giveBack[0]();
  expect([a.granted, e.granted]).toEqual([[0, 1], [1]]);
  for (const { giveBack } of [a, b, c, d, e]) giveBack.forEach((give) => give());
  expect(asking(shares.of("a"), [8, 1]).granted).toEqual([0]);
});

test("a long queue of holders that give back at once does not deepen the stack", () => {
  const share = new Share(1);
  const giveBack = share.take(1, () => {});
  let served = 0;
  for (let waiting = 0; waiting < 50_000; waiting++) share.take(1, (own) => (served++, own()));
  giveBack();
  expect(served).toBe(50_000);
});

test("a holder may ask again as it is granted, and goes to the back", () => {
  const share = new Share(1);
  const order: string[] = [];
  const giveBack = share.take(1, () => {});
  share.take(1, (own) => (order.push("first"), own(), share.take(1, () => order.push("again"))));
  share.take(1, (own) => (order.push("second"), own()));
  giveBack();
  expect(order).toEqual(["first", "second", "again"]);
});

test("any mix of takes and returns, repeated ones too, is served in order, within the share and without delay", () => {
  const BYTES = 10;
  const action = fc.oneof(fc.record({ take: fc.nat(BYTES + 2), brief: fc.boolean() }), fc.record({ give: fc.nat() }));
  const property = fc.property(fc.array(action, { maxLength: 60, size: "max" }), (actions) => {
    const share = new Share(BYTES);
    const requests: { bytes: number; state: string; giveBack?: () => void }[] = [];
    const those = (state: string) => requests.filter((request) => request.state === state);
    const fits = (bytes: number) =>
      those("holding").length === 0 || those("holding").reduce((sum, held) => sum + held.bytes, bytes) <= BYTES;
    for (const action of actions) {
      if ("take" in action) {
        const request = requests[requests.push({ bytes: action.take, state: "waiting" }) - 1];
        request.giveBack = share.take(request.bytes, (giveBack) => {
          assert(those("waiting")[0] === request && fits(request.bytes));
          request.state = action.brief ? "over" : "holding";
          if (action.brief) giveBack();
        });
      } else if (requests.length > 0) {
        Object.assign(requests[action.give % requests.length], { state: "over" }).giveBack!();
      }
      const [oldest] = those("waiting");
      assert(oldest === undefined || !fits(oldest.bytes));
    }
  });
  fc.assert(property, { seed: 1, numRuns: 200 });
});
