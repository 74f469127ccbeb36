// More groups than an agent's staging budget has room for. It holds five reserves here.
import { describe, expect, test } from "vitest";
import type { Group } from "../../../../../clients/typescript/index.js";
import { linksOr, eventually, expectAll, recordOf, hostsOf, termsFor } from "../../groups/failures/support.js";
import { clientOf, failureOf, range, useLab } from "../../../../support/cluster.js";
import { freePort } from "../../../../support/ports.js";

const BUDGET = 16 * 2 ** 20;
/** By each thread, while it is idle. */
const KEPT = 4 * 2 ** 20;
/** Of Int32: enough for two stripes. */
const COUNT = 600_001;
const NODES = range(3);

// Over tcp, an agent stages more.
describe.each(linksOr("tcp"))("over the %s link", async (link) => {
  const ports = await Promise.all(NODES.map(freePort));
  const lab = useLab({
    nodes: NODES.length,
    link,
    config: (name) => ({
      tuning: { staging_bytes: BUDGET, workers: 2 },
      metrics: { listen: name.startsWith("dpu") ? `127.0.0.1:${ports[name.slice(3)]}` : "" },
    }),
  });

  async function staged(port: number) {
    const text = await (await fetch(`http://127.0.0.1:${port}/metrics`)).text();
    return Number(/^offramp_staging_bytes (\d+)$/m.exec(text)![1]);
  }

  /** A group for each list of nodes, in the order of its ranks. Each rank has a buffer that holds its rank + 1. */
  async function form(layouts: number[][]) {
    const clients = await Promise.all(lab().nodes.map(({ host }) => clientOf({ socket: host.socket })));
    const one = (nodes: number[]) => {
      const terms = { ...termsFor(lab(), nodes.length), callTimeoutMs: 90_000 };
      const location = async (node: number, rank: number) => ({
        node,
        name: terms.name,
        group: await clients[node].joinGroup({ ...terms, rank }),
        buffer: (await clients[node].allocate(Int32Array, COUNT)).fill(rank + 1),
      });
      return Promise.all(nodes.map(location));
    };
    return Promise.all(layouts.map(one));
  }

  async function sum({ group, buffer }: { group: Group; buffer: Int32Array }) {
    await group.allreduce(buffer);
    expect(buffer.findIndex((value) => value !== (group.size * (group.size + 1)) / 2)).toBe(-1);
  }

  test("all groups finish within the budget, though each node starts them in an order of its own", async () => {
    const layouts = range(48).map((at) => range(2 + (at % 2)).map((rank) => (at + (at % 4 ? rank : 2 * rank)) % 3));
    const groups = await form(layouts);
    const [summing, sending] = [groups.slice(0, 36), groups.slice(36)];
    const inOrderOf = (node: number) =>
      range(summing.length).flatMap((at) =>
        summing[(at * [1, 35, 7][node]) % 36].filter((location) => location.node === node),
      );
    const messages = sending.map(async ([from, to]) => {
      await Promise.all([from.group.send(from.buffer, { to: 1 }), to.group.receive(to.buffer)]);
      expect(to.buffer.findIndex((value) => value !== 1)).toBe(-1);
    });
    let [busy, peak] = [true, 0];
    const all = Promise.all([...NODES.flatMap(inOrderOf).map(sum), ...messages]).finally(() => (busy = false));
    const watch = async () => {
      do peak = Math.max(peak, ...(await Promise.all(ports.map(staged))));
      while (busy);
    };
    await Promise.all([all, watch()]);
    expect(peak).toBeGreaterThan(0);
    expect(peak).toBeLessThanOrEqual(BUDGET);
  });

  test("calls that wait for a late rank hold up no other group", async () => {
    const [prompt, ...late] = await form(range(16).map(() => [0, 1]));
    const early = late.map(([first]) => sum(first));
    const last = late.at(-1)![0].name;
    await eventually(async () => expect((await recordOf(hostsOf(lab()), last))?.awaitedRanks).toEqual([1]));
    await Promise.all(prompt.map(sum));
    await Promise.all([...early, ...late.map(([, second]) => sum(second))]);
  });

  test("aborted groups give their staging back, and an idle agent keeps little of it", async () => {
    for (let round = 0; round < 2; round++) {
      const groups = await form(range(20).map((at) => [at % 3, (at + 1) % 3]));
      const calls = groups.map((locations) => locations.map(({ group, buffer }) => group.allreduce(buffer)));
      const ended = Promise.allSettled(calls.flat());
      await calls[0][0];
      for (const [{ group }] of groups) group.abort();
      await ended;
      const later = groups.map(([, { group }]) => failureOf(group.barrier()));
      await expectAll(later, { code: "ABORTED" });
    }
    await Promise.all((await form(range(12).map(() => NODES))).flat().map(sum));
    await eventually(
      async () => expect(Math.max(...(await Promise.all(ports.map(staged))))).toBeLessThanOrEqual(2 * KEPT),
      500,
    );
  });
});
