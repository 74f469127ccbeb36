import fc from "fast-check";
import { expect, test } from "vitest";
import { deriveTable, engineOf, homeOf, withNodes } from "../../../../core/engine/table.js";
import { makeTable } from "../../../../core/groups/join/table.js";
import { Failure } from "../../../../common/api.js";
import { Agent, Tuning } from "../../../../common/agents/internal.js";

const agent = (node: number, name: string) => Agent.create({ bootId: `${name}${node}`, node: `node${node}` });
const tableOn = (nodes: number[]) =>
  makeTable(
    "id",
    nodes.map((node) => ({ home: agent(node, "host"), engine: agent(node, "dpu"), tuning: Tuning.create() })),
  );

test("a derived table keeps each rank's agents, and no others", () => {
  const cases = fc
    .array(fc.nat(5), { minLength: 1 })
    .chain((nodes) => fc.tuple(fc.constant(nodes), fc.shuffledSubarray([...nodes.keys()], { minLength: 1 })));
  const property = fc.property(cases, ([nodes, ranks]) => {
    const child = deriveTable(tableOn(nodes), "child", ranks);
    const found = ranks.map((_, rank) => [homeOf(child, rank).bootId, engineOf(child, rank).bootId]);
    expect(found).toEqual(ranks.map((rank) => [`host${nodes[rank]}`, `dpu${nodes[rank]}`]));
    expect(child.agents).toHaveLength(new Set(found.flat()).size);
  });
  fc.assert(property, { seed: 1 });
});

test.each([
  ["lost", [], "lost"],
  ["lost", [70], "lost (rank 70 is on node1)"],
  ["lost", [0, 1, 2, 3, 64, 66], "lost (ranks 0-3 are on node0; ranks 64, 66 are on node1)"],
  ["lost with the dpu agent of node1: it is gone", [64], "lost with the dpu agent of node1: it is gone"],
  ["lost with the dpu agent of node10", [64], "lost with the dpu agent of node10 (rank 64 is on node1)"],
  [
    "lost",
    [...Array(512).keys()],
    "lost (ranks 0-63 are on node0; ranks 64-127 are on node1; ranks 128-191 are on node2; ranks 192-255 are on node3; the rest are on 4 more nodes)",
  ],
])("an error names the nodes of its ranks, once: %s %#", (message, ranks, expected) => {
  const table = tableOn(Array.from({ length: 512 }, (_, rank) => rank >> 6));
  const named = withNodes(table, Failure.create({ message, ranks }));
  expect([named.message, withNodes(table, named).message]).toEqual([expected, expected]);
});
