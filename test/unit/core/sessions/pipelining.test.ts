// Requests that are sent with no wait for the group or the segment that they name.
import { describe, expect, test } from "vitest";
import { Placement } from "../../../../common/api.js";
import { useLab } from "../../../support/cluster.js";
import { TRANSPORTS, inRange, inline, joinOf, sumOf } from "../api/raw.js";

const lab = useLab({ dpusPerNode: [0] });
const onHost = (size: number) => joinOf(size, { placement: Placement.HOST }).join;
const inGroup = (group: number, { call }: any) => ({ call: { ...call, group } });

describe.each(TRANSPORTS)("on %s", (_, open) => {
  const session = () => open(lab().nodes[0].host.socket);

  test("they wait in order, need no numbers, and let the other rank's join pass", async () => {
    const [one, join] = [await session(), onHost(2)];
    const requests = [0, 1].flatMap((rank) => {
      const group = rank + 1;
      return [
        { join: { ...join, group, rank } },
        { allocate: { segment: group, length: 1 } },
        { write: { segment: group, data: Buffer.of(group) } },
        inGroup(group, sumOf(inRange(group, 0, 1))),
        inGroup(group, sumOf(inline(10 * group))),
        { split: { group, newGroup: group + 2, color: 0 } },
      ];
    });
    const replies = await Promise.all(
      [...requests, inGroup(3, sumOf(inline(4))), inGroup(4, sumOf(inline(5)))].map((each) => one.ask(each)),
    );
    expect(replies.filter(({ code }) => code !== "OK")).toEqual([]);
    expect(replies.flatMap(({ result }) => [...(result?.data ?? [])])).toEqual([30, 30, 9, 9]);
    expect([...(await one.ask({ read: { range: { segment: 1, length: 1 } } })).data]).toEqual([3]);
  });

  test("they fail as their join did", async () => {
    const one = await session();
    const replies = await Promise.all([one.ask({ join: { ...onHost(2), timeoutMs: 50 } }), one.ask(sumOf(inline(1)))]);
    for (const reply of replies)
      expect(reply).toMatchObject({ code: "TIMED_OUT", message: expect.stringMatching(/rank 1 did not join/) });
    expect((await one.ask(sumOf(inline(1)))).code).toBe("NOT_FOUND");
  });

  test.each([1, 2])(
    "cancelling request %i ends the join and its call, and pings are answered meanwhile",
    async (request) => {
      const one = await session();
      const waiting = [one.ask({ join: onHost(2) }), one.ask(sumOf(inline(1)))];
      expect((await one.ask({ ping: {} })).code).toBe("OK");
      const replies = await Promise.all([...waiting, one.ask({ cancel: { request } })]);
      expect(replies.map(({ code }) => code)).toEqual(["CANCELLED", "CANCELLED", "OK"]);
    },
  );

  test("an Abort ends the join that they wait for", async () => {
    const one = await session();
    const replies = await Promise.all(
      [{ join: onHost(2) }, sumOf(inline(1)), { abort: { group: 1 } }].map((each) => one.ask(each)),
    );
    expect(replies.map(({ code }) => code)).toEqual(["ABORTED", "ABORTED", "OK"]);
  });

  test("a Read of what a pending call writes is refused", async () => {
    const [one, join] = [await session(), onHost(2)];
    const early = [
      { join },
      { join: { ...join, group: 2, rank: 1 } },
      { allocate: { segment: 1, length: 1 } },
      sumOf(inRange(1, 0, 1)),
    ];
    for (const request of early) void one.ask(request);
    expect((await one.ask({ read: { range: { segment: 1, length: 1 } } })).message).toMatch(/wait for that call first/);
  });
});
