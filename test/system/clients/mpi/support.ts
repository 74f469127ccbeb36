// Builds MPI programs and shims, and compares a run under the shim with the same run on plain MPI.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import type { Lab } from "../../../../cli/lab/lab.js";
import { packagePath } from "../../../../common/versions.js";
import { buildShimCommand, execute, launch } from "./launch.js";

export const SETTINGS = { OFFRAMP_MPI_REPORT: 1, OFFRAMP_MPI_MIN_BYTES: "1K", OFFRAMP_MPI_ALLTOALLV: 1 };
/** A shim takes 20 s of CPU, and other tests are running. */
export const BUILD_MS = 400_000;
const CASES = ["cases", "collectives", "reductions", "datatypes", "requests", "buffers", "forks", "refusals"];

export const source = (file: string) => packagePath("test/system/clients/mpi", file);

export async function succeeds(running: Promise<any>) {
  const result = await running;
  expect(result.status, `${result.stdout.slice(-300)}\n${result.stderr}`).toBe(0);
  return result;
}

/** The bytes that each node's DPU has sent to the fabric from its own address. */
export const fabricBytes = (lab: Lab) =>
  lab.nodes.map(({ dpu }) => {
    const counters = /enp3s0f0s0:(.*)/.exec(readFileSync(`/proc/${dpu!.pid}/net/dev`, "utf8"))![1];
    return Number(counters.trim().split(/\s+/)[8]);
  });

/** What the case `growth` printed: the memory that a call added to rank 0, over the size of its buffer. */
export const growthIn = (stderr: string) => Number(/^grew by (\S+)/m.exec(stderr)![1]);

/** Builds programs into `folder`, and shims with the command `offramp`. */
export function mpiTools(lab: () => Lab, folder: string, offramp = packagePath("dist/cli/main.js")) {
  const built = new Map<string, Promise<string>>();
  const once = (key: string, build: () => Promise<string>) => built.get(key) ?? built.set(key, build()).get(key)!;

  const shimOf = (mpi: any) =>
    once(mpi.name, async () => {
      return (await succeeds(execute(buildShimCommand(offramp, mpi), { timeout: BUILD_MS }))).stdout.trim();
    });

  const compile = (compiler: string, name: string, files: string[], ...flags: string[]) =>
    once(`${name} ${compiler}`, async () => {
      const program = join(folder, `${built.size}-${name}`);
      await succeeds(execute([...compiler.split(" "), ...files.map(source), ...flags, "-o", program], { cwd: folder }));
      return program;
    });

  const shimmed = async (mpi: any, args: unknown[], env = {}, options = {}, where = lab) =>
    launch(where(), mpi, args, { env: { LD_PRELOAD: await shimOf(mpi), ...SETTINGS, ...env }, ...options });

  /** The program prints the report that it expects. Returns the actual report. */
  async function compare(mpi: any, args: unknown[], env = {}): Promise<string> {
    const plain = await succeeds(launch(lab(), mpi, args, { env }));
    const before = fabricBytes(lab());
    const { stdout, stderr } = await succeeds(shimmed(mpi, args, env));
    expect(stdout).toBe(plain.stdout);
    expect(stderr).toContain(`offramp: ${/^expected: (.*)/m.exec(stdout)![1]}\n`);
    for (const [node, bytes] of fabricBytes(lab()).entries()) expect(bytes - before[node]).toBeGreaterThan(20_000);
    return stderr;
  }

  const cases = [...CASES.map((name) => `${name}.c`), "communicators.cc"];
  const casesFor = (mpi: any) => compile(mpi.mpicc, "cases", cases, "-lstdc++", "-pthread");
  const troubleFor = (mpi: any) => compile(mpi.mpicc, "trouble", ["trouble.c"]);
  return { shimOf, compile, shimmed, compare, casesFor, troubleFor };
}
