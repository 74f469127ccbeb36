// Where there is a scheduler, it stays in charge. Needs root, and Slurm in .tools/.
import { fileURLToPath } from "node:url";
import { afterAll, beforeAll, beforeEach, expect, onTestFailed, test } from "vitest";
import { useFolder } from "../support/cli.js";
import { useLab } from "../support/cluster.js";
import { startSlurm } from "./jobs/slurm.js";
import { sentToFabric, sortedLines } from "./jobs/support.js";
import { expectRunsApart, prepareTwoRuns } from "./jobs/two-runs.js";

const ALLREDUCE = ["node", fileURLToPath(new URL("jobs/allreduce.js", import.meta.url))];

const lab = useLab({ nodes: 3, netns: true });
const folder = useFolder();
beforeAll(() => prepareTwoRuns(folder));
let slurm: Awaited<ReturnType<typeof startSlurm>>;
beforeAll(async () => void (slurm = await startSlurm(lab())));
afterAll(() => slurm?.stop());
beforeEach(() => onTestFailed(() => console.log(slurm.logs())));

test.each(["none", "pmi2"])("srun --mpi=%s runs an offloaded allreduce across two nodes", async (mpi) => {
  const nodes = lab().nodes.slice(1);
  const before = nodes.map(sentToFabric);
  const printed = await slurm.run("srun", `--mpi=${mpi}`, "--nodelist=node[1-2]", "--ntasks-per-node=1", ...ALLREDUCE);
  expect(sortedLines(printed)).toEqual([0, 1].map((rank) => `${rank} of node1,node2: 3 on dpu`));
  nodes.forEach((node, index) => expect(sentToFabric(node) - before[index]).toBeGreaterThan(4_000_000));
});

test("offramp run takes an allocation's nodes and their slots, and its ranks need no arguments either", async () => {
  const allocation = ["salloc", "--quiet", "--nodelist=node[1-2]", "--ntasks-per-node=2"];
  expect(sortedLines(await slurm.run(...allocation, "offramp", "run", ...ALLREDUCE))).toEqual(
    [0, 1, 2, 3].map((rank) => `${rank} of node1,node1,node2,node2: 10 on dpu`),
  );
});

test.each([
  ["steps of srun, whose script copies the rank", "COPY_RANK=1 srun --overlap -n 2"],
  ["runs of mpiexec", "SLURM_OVERLAP=1 mpiexec.mpich -n 2"],
])("two %s in one job do not mix their ranks", async (_, launcher) => {
  const allocation = ["salloc", "--quiet", "--nodelist=node[1-2]", "--ntasks-per-node=1"];
  await expectRunsApart(lab(), folder, launcher, async (script) =>
    sortedLines(await slurm.run(...allocation, "sh", "-ec", script)),
  );
});
