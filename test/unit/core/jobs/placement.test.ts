import fc from "fast-check";
import { expect, test } from "vitest";
import { Printer } from "../../../../cli/jobs/printer.js";
import { slurmHosts } from "../../../../cli/jobs/request.js";
import { Hosts } from "../../../../core/jobs/hosts.js";
import { place, ranksOf } from "../../../../core/jobs/placement.js";
import { JobCommand } from "../../../../common/api.js";
import { range } from "../../../support/cluster.js";

/** For each rank its host's name, in capitals on the DPU. */
async function layout(slots: (number | undefined)[], ...commands: [number, Record<string, string>?][]) {
  const hosts = slots.map((count, index) => ({ name: "abcdefgh"[index], address: `${index}`, slots: count }));
  const asked = commands.map(([processes, info]) => JobCommand.fromPartial({ program: "x", processes, info }));
  const { nodes } = place(await new Hosts(hosts, () => Promise.reject(new Error("down"))).demands(asked));
  const names: string[] = [];
  for (const node of nodes) {
    for (const rank of ranksOf(node)) names[rank] = node.hostRanks.includes(rank) ? node.name : node.name.toUpperCase();
  }
  return names.join("");
}

const _ = undefined;
const dpu = { side: "DPU" };

test("places as srun does without slots, and as mpiexec does with them", async () => {
  expect(await layout([_, _], [4], [2, dpu])).toBe("aabbAB");
  expect(await layout([_, _, _], [4])).toBe("aabc");
  expect(await layout([_, _], [1], [1, { side: "host" }])).toBe("ab");
  expect(await layout([_, _], [0], [0, dpu])).toBe("abAB");
  expect(await layout([2, _], [6])).toBe("aabaab");
  expect(await layout([2, 0, 3], [0], [2, dpu])).toBe("aacccAB");
  expect(await layout([8, 8], [5, { per_node: "2" }])).toBe("aabba");
  expect(await layout([_, _, _], [3, { host: "C, a" }])).toBe("cca");
});

test.each([
  [[0], [1], /has a slot/],
  [[_], [4097], /at most 4096/],
  [[1e9], [0], /at most 4096/],
  [[_], [1, { side: "card" }], /host or dpu/],
  [[_], [1, { per_node: "0" }], /from 1 up/],
  [[_], [1, { host: "z" }], /"z" is none of the job's hosts/],
])("refuses %j with %j", (slots, command, message) => expect(layout(slots, command as any)).rejects.toThrow(message));

test("without slots, every rank has a place, and the nodes of a side differ by one at most", () =>
  fc.assert(
    fc.asyncProperty(
      fc.integer({ min: 1, max: 8 }),
      fc.array(fc.tuple(fc.integer({ min: 1, max: 40 }), fc.boolean()), { minLength: 1, maxLength: 5 }),
      async (nodes, commands) => {
        const names = await layout(Array(nodes).fill(_), ...commands.map(([n, card]): any => [n, card ? dpu : {}]));
        expect([...names].map((name) => name < "a")).toEqual(commands.flatMap(([n, card]) => Array(n).fill(card)));
        for (const side of ["abcdefgh", "ABCDEFGH"]) {
          const counts = range(nodes).map((node) => names.split(side[node]).length - 1);
          expect(Math.max(...counts) - Math.min(...counts)).toBeLessThanOrEqual(1);
        }
      },
    ),
    { seed: 1 },
  ));

test("a Slurm allocation gives hosts and slots", () => {
  const hosts = slurmHosts({ SLURM_JOB_NODELIST: "n[08-10],m", SLURM_TASKS_PER_NODE: "2(x3),1" });
  expect(hosts.map(({ name, slots }) => `${name}:${slots}`)).toEqual(["n08:2", "n09:2", "n10:2", "m:1"]);
  expect(slurmHosts({ SLURM_JOB_NODELIST: "a,b", SLURM_TASKS_PER_NODE: "4" })).toEqual([{ name: "a" }, { name: "b" }]);
});

test("the printer labels lines, and keeps two ranks off one line", () => {
  const print = (style: object) => {
    const printer = new Printer(style);
    const pieces: [number, number, string][] = [
      [0, 0, "a\n\nb"],
      [0, 0, "c"],
      [1, 2, "\xff\n"],
    ];
    const parts = pieces.map(([spawn, rank, text]) =>
      printer.format({ spawn, rank, stderr: false, data: Buffer.from(text, "latin1") }),
    );
    return Buffer.concat(parts).toString("latin1");
  };
  expect(print({ label: true })).toBe("0: a\n0: \n0: bc\n2,1: \xff\n");
  expect(print({})).toBe("a\n\nbc\n\xff\n");
  expect(print({ unbuffered: true })).toBe("a\n\nbc\xff\n");
});
