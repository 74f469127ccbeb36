// Offramp under a real Slurm. Needs root, and Slurm in .tools/.
import { appendFileSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { afterAll, beforeAll, beforeEach, describe, expect, onTestFailed, test } from "vitest";
import { CLI } from "../../../cli/lab/agent.js";
import { packagePath } from "../../../common/versions.js";
import { useFolder } from "../../support/cli.js";
import { useLab } from "../../support/cluster.js";
import { startSlurm } from "../core/jobs/slurm.js";
import { sentToFabric, sortedLines } from "../core/jobs/support.js";
import { expectRunsApart, prepareTwoRuns } from "../core/jobs/two-runs.js";

const ALLREDUCE = ["node", fileURLToPath(new URL("../core/jobs/allreduce.js", import.meta.url))];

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

describe("the health check", () => {
  const CHECK = packagePath("packaging/slurm/health-check.sh");
  const script = (name: string, text: string) =>
    writeFileSync(join(folder, name), `#!/bin/sh\n${text}\n`, { mode: 0o755 });
  // A star follows the state until the node has next answered.
  const stateOf = async (node: string) =>
    (await slurm.run("sinfo", "-h", "-n", node, "-o", "%T %E")).replace("*", "").trim();
  const update = (...settings: string[]) => slurm.run("scontrol", "update", "NodeName=node0", ...settings);
  /** One run on node0, where `offramp` does what `answer` says. */
  async function check(answer: string) {
    script("bin/offramp", answer);
    await slurm.run("sh", "-c", `PATH=${folder}/bin:$PATH exec ${CHECK}`);
    return stateOf("node0");
  }
  beforeAll(() => void mkdirSync(join(folder, "bin"), { recursive: true }));

  test("drains with the fault as text, follows it, and undrains", async () => {
    const fault = `port "p0" is down; State=RESUME $(true) [1]`;
    expect(await check("exit 0")).toBe("idle none");
    expect(await check(`echo '${fault}'; exit 2`)).toBe(`drained offramp-health: ${fault}`);
    expect(await check("exit 3")).toBe("drained offramp-health: offramp status --check exited with 3");
    expect(await check("exit 0")).toBe("idle none");
  });

  test.each([
    ["DRAIN", "drained"],
    ["DOWN", "down"],
  ])("leaves an admin's %s alone, even one set during the check", async (state, shown) => {
    const reason = "offramp: new cables";
    const admin = `scontrol update NodeName=node0 State=${state} Reason='${reason}'`;
    expect(await check(`${admin}; echo faulty; exit 1`)).toBe(`${shown} ${reason}`);
    expect(await check("exit 0")).toBe(`${shown} ${reason}`);
    await update("State=RESUME");
    expect(await stateOf("node0")).toBe("idle none");
  });

  test("undrains a node without the feature", async () => {
    expect(await check("echo faulty; exit 1")).toBe("drained offramp-health: faulty");
    await update("ActiveFeatures=other", "AvailableFeatures=other");
    expect(await check("echo faulty; exit 1")).toBe("idle none");
  });

  test("under the recipe's slurm.conf, slurmd drains the node whose DPU stops, until it is back", async () => {
    // slurmd passes on no variables, and this Slurm is not where it expects to be.
    const variables = await slurm.run("sh", "-c", "export -p");
    script("bin/offramp", `exec ${CLI} "$@"`);
    script("check", `${variables}\nPATH=${folder}/bin:$PATH\n[ "$SLURMD_NODENAME" != node2 ] || exec ${CHECK}`);
    const recipe = readFileSync(packagePath("packaging/slurm/slurm.conf"), "utf8")
      .replace("/usr/lib/offramp/packaging/slurm/health-check.sh", join(folder, "check"))
      .replace("Interval=60", "Interval=2");
    const dpu = lab().nodes[2].dpu!;
    await dpu.stop();
    appendFileSync(join(lab().folder, "slurm/slurm.conf"), recipe);
    await slurm.run("scontrol", "reconfigure");

    const patience = { timeout: 60_000, interval: 500 };
    await expect.poll(() => stateOf("node2"), patience).toMatch(/^drained offramp-health: .*DPU/i);
    await dpu.start();
    await expect.poll(() => stateOf("node2"), patience).toBe("idle none");
  });
});
