// The TypeScript samples of the README and the manual.
import { expect, test } from "vitest";
import { packagePath } from "../../../common/versions.js";
import { useLab } from "../../support/cluster.js";
import { samples, shell } from "../../support/samples.js";

const lab = useLab();
const codeOf = (language: string, page: string) => samples(language, page).map(({ code }) => code);
const sorted = (lines: string) => lines.trim().split("\n").sort();

/** What each of two ranks prints. */
const onTwoRanks = async (PROGRAM: string) =>
  sorted(
    await shell(lab(), 'offramp run -n 2 --wdir "$ROOT" node --input-type=module -e "$PROGRAM"', {
      PROGRAM,
      ROOT: packagePath(),
    }),
  );

const JOINED = `
  import { connect, OfframpError } from "offramp";
  const client = await connect();
  let group = await client.joinGroup();
  const { rank } = group;
  const grads = (await client.allocate(Float32Array, 20_000)).fill(rank + 1);
`;

test.each(["../README.md", "clients/api.md"])("the first program of %s runs", async (page) => {
  const program = `const compute = () => console.log(group.members[group.rank].node);\n${codeOf("ts", page)[0]}`;
  expect(await onTwoRanks(program)).toEqual(["node0", "node1"]);
});

const gather = `
  const counts = group.members.map(({ rank }) => rank + 1);
  const all = new Int32Array(counts.reduce((sum, count) => sum + count));
  await group.allgather(new Int32Array(rank + 1).fill(rank), { into: all, counts });
`;
const plan = `
  const plan = await group.plan("allreduce", grads, { op: "average" });
  for (const batch of batches) {
    backward(batch, grads);
    await plan.start();
  }
  await plan.free();
`;

test("the manual's fragments, an uneven allgather and a plan give the expected results", async () => {
  const [, messages] = codeOf("ts", "clients/api.md");
  const [send, receive] = messages.split("\n");
  const program = `${JOINED}
    const seen = [];
    { ${gather}; seen.push(all.join("")); }
    { const [data, room] = [Int32Array.of(5, 6), new Int32Array(9)];
      if (rank === 0) { ${send}\n} else { ${receive}\n seen.push(from, count); } }
    { const [batches, backward] = [[2, 4], (batch) => grads.fill(batch + rank)]; ${plan}; seen.push(grads[0]); }
    { const loss = 1 - rank; ${codeOf("ts", "users/numerics.md")[0]}; seen.push(...best); }
    { ${codeOf("ts", "contributors/algorithms.md")[0]}; seen.push(algorithm); }
    console.log(seen.join(" "));
    await client.close();`;
  expect(await onTwoRanks(program)).toEqual(["011 0 2 4.5 0 1 ring", "011 4.5 0 1 ring"]);
});

test.each(["clients/api.md", "users/errors.md"])("the survivor of %s shrinks its group", async (page) => {
  const program = `${JOINED} if (rank === 1) process.exit(); ${codeOf("ts", page).at(-1)}; console.log(group.size);`;
  expect(await onTwoRanks(`${program} await client.close();`)).toEqual(["1"]);
});
