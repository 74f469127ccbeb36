// The samples that no other test runs: the README's, and those of the pages on the client and on operating.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { getStatus } from "../../../cli/agent-status.js";
import { loadConfig } from "../../../core/platform/config/config.js";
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

test.each(["../README.md", "api.md"])("the first program of %s runs", async (page) => {
  const program = `const compute = () => console.log(group.members[group.rank].node);\n${codeOf("ts", page)[0]}`;
  expect(await onTwoRanks(program)).toEqual(["node0", "node1"]);
});

test("the client's fragments do what their comments say", async () => {
  const [, gather, messages, plan] = codeOf("ts", "api.md");
  const [send, receive] = messages.split("\n");
  const program = `${JOINED}
    const seen = [];
    { ${gather}; seen.push(all.join("")); }
    { const [data, room] = [Int32Array.of(5, 6), new Int32Array(9)];
      if (rank === 0) { ${send}\n} else { ${receive}\n seen.push(from, count); } }
    { const [batches, backward] = [[2, 4], (batch) => grads.fill(batch + rank)]; ${plan}; seen.push(grads[0]); }
    { const loss = 1 - rank; ${codeOf("ts", "numerics.md")[0]}; seen.push(...best); }
    { ${codeOf("ts", "algorithms.md")[0]}; seen.push(algorithm); }
    console.log(seen.join(" "));
    await client.close();`;
  expect(await onTwoRanks(program)).toEqual(["011 0 2 4.5 0 1 ring", "011 4.5 0 1 ring"]);
});

test.each(["api.md", "errors.md"])("the survivor of %s shrinks its group", async (page) => {
  const program = `${JOINED} if (rank === 1) process.exit(); ${codeOf("ts", page).at(-1)}; console.log(group.size);`;
  expect(await onTwoRanks(`${program} await client.close();`)).toEqual(["1"]);
});

test("the commands of lab.md run", async () => {
  const [opening, training] = codeOf("sh", "lab.md");
  const [bench, keep, exec] = opening.split("\n").map((line) => line.replace(/#.*/, ""));
  // A folder of its own, so that `lab exec` finds one lab, and none of this file's variables.
  const script = `
    unset \${!OFFRAMP_@}; export TMPDIR=$(mktemp -d "$PWD/XXX"); cd "$TMPDIR"
    ${bench} --sizes 1M --warm-up 0 --seconds 0.01
    timeout 90 ${keep} >/dev/null 2>&1 & kept=$!
    for attempt in $(seq 100); do ${exec} 2>/dev/null && break; sleep 0.3; done
    kill $kept; wait $kept || true
    echo "$PROGRAM" >train.js; echo '{"type": "module"}' >package.json; mkdir node_modules; ln -s "$ROOT" node_modules/offramp
    ${training}`;
  const PROGRAM = `${JOINED} await group.allreduce(grads); console.log("sum", grads[0]); await client.close();`;
  expect(await shell(lab(), script, { PROGRAM, ROOT: packagePath() })).toMatch(
    /run on the DPUs.*dpu2.*sum 3\nsum 3\n$/s,
  );
});

test("the certificate commands run", async () => {
  const printed = await shell(lab(), `${codeOf("sh", "security.md")[0]} cat offramp-ca/deny.txt`);
  expect(printed).toMatch(/node16.*bob.*node04/s);
});

test("a host drains, and resumes", async () => {
  const { socket } = lab().nodes[0].host;
  const states = [];
  for (const line of codeOf("sh", "monitoring.md")[0].trim().split("\n")) {
    await shell(lab(), line.replace(/^sudo /, ""));
    states.push((await getStatus(socket)).agent!.load!.draining);
  }
  expect(states).toEqual([true, false]);
});

test("every TOML sample has only real keys, and a wrong key gets the message shown", async () => {
  const file = join(lab().folder, "sample.toml");
  for (const toml of ["card.md", "configuration.md", "monitoring.md"].flatMap((page) => codeOf("toml", page))) {
    writeFileSync(file, toml);
    expect(() => loadConfig(file)).not.toThrow();
  }
  const [command, message] = codeOf("console", "configuration.md")[0].split("\n");
  expect(await shell(lab(), `${command.slice(2)} 2>&1 || true`)).toContain(message);
});
