// The torch.distributed backend, on conda-forge's PyTorch. TORCH_PYTHON=PATH runs it with another Python.
import { once } from "node:events";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer, type AddressInfo } from "node:net";
import { dirname, join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { buildLibrary } from "../../../../clients/c/library.js";
import { packagePath } from "../../../../common/versions.js";
import { hostSockets, uniqueName, useLab } from "../../../support/cluster.js";
import { THOROUGH } from "../../../support/thorough.js";
import { runRanks, startProgram, startRanks } from "../../../support/ranks.js";

const PYTHON = process.env.TORCH_PYTHON ?? packagePath(".tools/envs/pytorch/bin/python");
const lab = useLab({ nodes: 2 });
let library: string;
beforeAll(async () => void (library = (await buildLibrary()).path));

const env = () => ({ PYTHONPATH: packagePath("clients/python"), OFFRAMP_LIBRARY: library, GLOO_SOCKET_IFNAME: "lo" });

/** With the package's entry point, as pip leaves it. */
function installed() {
  const folder = join(lab().folder, "site", "offramp-0.dist-info");
  const [entry] = readFileSync(packagePath("clients/python/pyproject.toml"), "utf8").match(/^offramp = ".*"$/m)!;
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, "METADATA"), "Name: offramp\nVersion: 0\n");
  writeFileSync(join(folder, "entry_points.txt"), `[torch.backends]\n${entry.replaceAll('"', "")}\n`);
  return { ...env(), PYTHONPATH: `${env().PYTHONPATH}:${dirname(folder)}` };
}

const ranks = (size: number, ...scenarios: string[]): Parameters<typeof startRanks> => [
  lab(),
  size,
  [PYTHON, packagePath("test/system/clients/python/tensors.py"), ...scenarios],
  { ...env(), STORE: join(lab().folder, uniqueName()) },
];

test("collectives give what Gloo's do, or work where it has none, on tensors' own memory", async () => {
  await runRanks(...ranks(3, "collectives", "beyond_gloo", "own_memory", "lifetimes", "starting_over"));
});

test("DDP and FSDP2 train to Gloo's weights, a forked child changes none, and a killed rank makes backward() raise", async () => {
  const [survivor, victim] = await Promise.all(
    startRanks(...ranks(2, "same_weights", "sharded", "forks", "killed")).map(({ ended }) => ended),
  );
  expect(victim.status, victim.stderr).toBe("SIGKILL");
  expect(survivor.stdout).toMatch(/([\d.e-]+\n){5}(backward \d\n){4}$/);
  expect(survivor.stderr).toMatch(/loss\.backward\(\)[^]*RuntimeError: [^]*PEER_LOST: .*rank 1/);
  expect(survivor.status).toBe(1);
});

const tracing = (dumps: string, ...scenarios: string[]): Parameters<typeof startRanks> => [
  lab(),
  2,
  [PYTHON, packagePath("test/system/clients/python/tracing.py"), ...scenarios],
  { ...env(), STORE: join(lab().folder, uniqueName()), DUMPS: dumps },
];

if (THOROUGH) {
  test("torch.profiler and the flight recorder show calls as they show Gloo's, and which are pending or failed", async () => {
    const [survivor, victim] = await Promise.all(
      startRanks(...tracing("", "like_gloo", "pending", "failures")).map(({ ended }) => ended),
    );
    expect([survivor.status, victim.status], survivor.stderr + victim.stderr).toEqual([0, "SIGKILL"]);
  });

  test("torchfrtrace names the rank that is missing from a call, and finds nothing else wrong", async () => {
    const dumps = join(lab().folder, "dumps");
    mkdirSync(dumps);
    await runRanks(...tracing(dumps, "for_torchfrtrace"));
    const { status, stderr } = await startProgram([join(dirname(PYTHON), "torchfrtrace"), dumps], installed()).ended;
    expect(status, stderr).toBe(0);
    expect(stderr.match(/sequence number/g), stderr).toHaveLength(1);
    expect(stderr).toMatch(/offramp:all_reduce\nmissing ranks: \{1\}\ninput sizes: \[\[99\]\][^]*for_torchfrtrace at /);
  });

  test("the flight recorder keeps as many entries as PyTorch's settings say", async () => {
    await runRanks(...tracing("", "small_buffer"));
  });
}

test("programs that are right on Gloo are right on Offramp, under torchrun and after its restart", async () => {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  await once(server.close(), "close");
  const torchrun = `-m torch.distributed.run --nproc-per-node 2 --max-restarts 1 --master-addr 127.0.0.1 --master-port ${port}`;
  const { status, stdout, stderr } = await startProgram(
    [PYTHON, ...torchrun.split(" "), packagePath("test/system/clients/python/programs.py")],
    { ...lab().env, ...installed(), SOCKETS: hostSockets(lab(), 2).join(":"), FOLDER: lab().folder },
  ).ended;
  expect(status, stderr).toBe(0);
  expect(stderr).toMatch(/first attempt: TIMED_OUT: .*rank 1 did not join/);
  expect(stdout).toBe("[10.0, 12.0, 14.0, 16.0]\n");
});

test("the entry point lets torch be imported, after offramp.torch or with no torch.distributed", async () => {
  const python = (program: string) => startProgram([PYTHON, "-c", program], installed()).ended;
  // Such a build lacks these functions, by which torch.distributed and its parts tell that they are available.
  const withoutDistributed = `
import sys
class Finder:
    def find_spec(self, name, *_):
        if name == "torch.distributed":
            for start in "_c10d_init _rpc_init _dist_autograd_init _faulty_agent_init".split():
                delattr(sys.modules["torch._C"], start)
sys.meta_path.insert(0, Finder())
import torch
print(hasattr(torch.distributed, "ProcessGroupGloo"), "offramp._autoload" in sys.modules)`;
  expect(
    await Promise.all([
      python("import offramp.torch, torch; print(torch.distributed.Backend.OFFRAMP)"),
      python(withoutDistributed),
    ]),
  ).toEqual(["offramp\n", "False True\n"].map((stdout) => ({ status: 0, stdout, stderr: "" })));
});
