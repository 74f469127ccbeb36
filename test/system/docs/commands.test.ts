// The samples of the pages on the lab and on monitoring.
import { expect, test } from "vitest";
import { getStatus } from "../../../cli/agent-status.js";
import { packagePath } from "../../../common/versions.js";
import { useLab } from "../../support/cluster.js";
import { samples, shell } from "../../support/samples.js";

const lab = useLab();
const codeOf = (language: string, page: string) => samples(language, page).map(({ code }) => code);

const JOINED = `
  import { connect, OfframpError } from "offramp";
  const client = await connect();
  let group = await client.joinGroup();
  const { rank } = group;
  const grads = (await client.allocate(Float32Array, 20_000)).fill(rank + 1);
`;

test("the commands of lab.md run", async () => {
  const [opening, training] = codeOf("sh", "users/lab.md");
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

test("a host drains, and resumes", async () => {
  const { socket } = lab().nodes[0].host;
  const states = [];
  for (const line of codeOf("sh", "operators/monitoring.md")[0].trim().split("\n")) {
    await shell(lab(), line.replace(/^sudo /, ""));
    states.push((await getStatus(socket)).agent!.load!.draining);
  }
  expect(states).toEqual([true, false]);
});
