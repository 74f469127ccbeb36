// docs/clients/gaspi.md and its examples, on the lab's dma link; Fortran; and programs that use MPI too.
import { execFileSync } from "node:child_process";
import { readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { CLI } from "../../../../cli/lab/agent.js";
import { packagePath } from "../../../../common/versions.js";
import { useFolder } from "../../../support/cli.js";
import { useLab } from "../../../support/cluster.js";
import { assertHalo } from "../../../support/halo.js";
import { runRanks, startRanks } from "../../../support/ranks.js";
import { MPICH, OPEN_MPI, execute, launch } from "../mpi/launch.js";
import { succeeds } from "../mpi/support.js";
import { samples } from "../../../support/samples.js";

const folder = useFolder();
const source = (file: string) => packagePath("test/system/clients/gaspi", file);
const shell = async (script: string, env = {}): Promise<string> => {
  const options = { cwd: folder, env: { ...process.env, ...env, PATH: `${folder}:${process.env.PATH}` } };
  return (await succeeds(execute(["bash", "-ec", script], options))).stdout;
};

let flags: string;
beforeAll(async () => {
  symlinkSync(CLI, join(folder, "offramp"));
  symlinkSync(packagePath("docs"), join(folder, "docs"));
  flags = (await shell("offramp gaspi-library --fortran")).trim();
});

describe("on the dma link", () => {
  const lab = useLab({ nodes: 2, link: "dma" });
  const [sample] = samples("sh", "clients/gaspi.md");
  let printed: string;
  beforeAll(async () => void (printed = await shell(sample.code, lab().env)));

  test("the page's commands run the halo exchange in C and in Fortran, and both compute what a plain loop does", () => {
    expect(printed).toBe(sample.output);
    const runs = printed.split("4 ranks\n").slice(1);
    expect(runs).toHaveLength(2);
    for (const run of runs) assertHalo(run, 200);
  });

  test.each(["halo", "halo-fortran"])("with a rank of %s killed, the others get an error", async (program) => {
    const ranks = startRanks(lab(), 4, [join(folder, program), `${1e9}`]);
    await ranks[0].said("4 ranks");
    ranks[3].child.kill("SIGKILL");
    const survivor = { status: 1, stderr: expect.stringMatching(/PEER_LOST[^]*the operation failed/) };
    const ends = await Promise.all(ranks.map(({ ended }) => ended));
    expect(ends).toMatchObject([survivor, survivor, survivor, { status: "SIGKILL" }]);
    // A survivor that has exited is lost too, so not all need name the same rank.
    expect(ends.map(({ stderr }) => stderr).join("")).toMatch(/PEER_LOST: .*rank 3/);
  });

  test("Fortran's arguments arrive as they were meant", async () => {
    await shell(`gfortran -std=f2008 "${source("procedures.f90")}" ${flags} -o procedures`);
    expect(await runRanks(lab(), 2, [join(folder, "procedures")])).toEqual(["100%s done\n", "100%s done\n"]);
  });

  test("a build that is written for GPI-2 finds the library, and so does its program", async () => {
    const home = flags.match(/-L(\S+)\/lib64/)![1];
    await shell(`cc docs/examples/halo.c $(PKG_CONFIG_PATH=${home}/lib64/pkgconfig pkg-config --cflags --libs GPI2)`);
    assertHalo((await runRanks(lab(), 1, [join(folder, "a.out"), "3"]))[0], 3);
  });
});

test("the library has every procedure that the headers and the Fortran module declare, for C++ too", async () => {
  const declared = (file: string, pattern: RegExp) =>
    readFileSync(packagePath("clients/gaspi/include", file), "utf8").match(pattern)!;
  const procedures = declared("GASPI.h", /(?<=^gaspi_return_t )gaspi_\w+/gm);
  const uses = procedures.map((name) => `(void*)p${name}`).join(",");
  writeFileSync(join(folder, "all.cc"), `#include <PGASPI.h>\nvoid* all[] = {${uses}};\nint main() {}`);
  await shell(`c++ -Wall -Werror all.cc ${flags} -o all`);
  const library = `${flags.match(/(?<=-L)\S+/)![0]}/libGPI2.so`;
  const exported = execFileSync("nm", ["-D", "--defined-only", library], { encoding: "utf8" }).match(/\w+$/gm);
  const bound = declared("gaspi.f90", /gaspi_fortran_\w+/g);
  expect(exported).toEqual(expect.arrayContaining([...procedures, ...bound]));
  expect(exported!.filter((name) => !/^p?gaspi_/.test(name))).toEqual([]);
});

describe("under mpirun, with nothing of Offramp's set", () => {
  const lab = useLab({ nodes: 2, netns: true });
  async function linesOf(mpi: typeof MPICH, options = {}) {
    await shell(`${mpi.mpicc} "${source("mixed.c")}" ${flags} -o mixed`);
    const { stdout } = await succeeds(launch(lab(), mpi, ["-n", 3, join(folder, "mixed")], options));
    return stdout.trim().split("\n").sort();
  }

  test.each([OPEN_MPI, MPICH])("a program gets the ranks of $name", async (mpi) => {
    expect(await linesOf(mpi)).toEqual(["0 after 2", "1 after 0", "2 after 1"]);
  });

  test("a node with no agent fails every rank", async () => {
    expect(await linesOf(MPICH, { hasAgent: (node: number) => node === 0 })).toEqual(
      [0, 1, 2].map((rank) => `${rank} has no GASPI`),
    );
  });
});
