// The torch.distributed backend, on conda-forge's PyTorch.
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { buildLibrary } from "../../clients/c/library.js";
import { packagePath } from "../../proto/versions.js";
import { uniqueName, useLab } from "../support/cluster.js";
import { runRanks, startRanks } from "../support/ranks.js";

const PYTHON = process.env.TORCH_PYTHON ?? packagePath(".tools/envs/pytorch/bin/python");
const lab = useLab({ nodes: 2 });
let library: string;
beforeAll(async () => void (library = (await buildLibrary()).path));

const ranks = (size: number, ...scenarios: string[]): Parameters<typeof startRanks> => [
  lab(),
  size,
  [PYTHON, packagePath("test/system/python/tensors.py"), ...scenarios],
  {
    PYTHONPATH: packagePath("clients/python"),
    OFFRAMP_LIBRARY: library,
    STORE: join(lab().folder, uniqueName()),
    GLOO_SOCKET_IFNAME: "lo",
  },
];

test("collectives give what Gloo's do, and those that Gloo lacks work too", async () => {
  await runRanks(...ranks(3, "collectives", "beyond_gloo", "starting_over"));
});

test("DistributedDataParallel trains to Gloo's weights, and a killed rank makes backward() raise", async () => {
  const [survivor, victim] = await Promise.all(
    startRanks(...ranks(2, "same_weights", "shared_buckets", "killed")).map(({ ended }) => ended),
  );
  expect(victim.status, victim.stderr).toBe("SIGKILL");
  expect(survivor.stdout).toMatch(/([\d.e-]+\n){5}(backward \d\n){4}$/);
  expect(survivor.stderr).toMatch(/loss\.backward\(\)[^]*RuntimeError: [^]*PEER_LOST: .*rank 1/);
  expect(survivor.status).toBe(1);
});
