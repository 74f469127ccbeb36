// The shim as a site-wide module. The oracle is the same command without the module.
import * as fs from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { packagePath } from "../../../../common/versions.js";
import { offramp, useFolder } from "../../../support/cli.js";
import { useLab } from "../../../support/cluster.js";
import { samples } from "../../../support/samples.js";
import { withRepeats } from "../../../support/thorough.js";
import { CONDA_MPICH, MPICH, OPEN_MPI, OPEN_MPI_5, execute, launch } from "./launch.js";
import { BUILD_MS, mpiTools, source, succeeds } from "./support.js";

const MPIS = [OPEN_MPI, OPEN_MPI_5, MPICH, CONDA_MPICH];
const REPORT = { OFFRAMP_MPI_REPORT: 1, OFFRAMP_MPI_OFFLOAD: "always" };
const OFFLOADED = "offramp: offloaded 1, passed through 0\n";
const AS_NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"];

const lab = useLab({ nodes: 2, netns: true });
const folder = useFolder();
const { shimOf, compile } = mpiTools(lab, folder);
const build = (compiler: string, name: string, file: string, ...flags: string[]) =>
  compile(compiler, name, [`site/${file}`], "-Wl,--no-as-needed", ...flags);
const sumFor = (mpi: any) => build(mpi.mpicc, "sum", "sum.c");

/** Under a umask that would hide the files from other users. Returns the folder of modulefiles. */
async function install(name: string, mpis: any[]): Promise<string> {
  const args = ["mpi-shim", "--install", join(folder, name), ...mpis.flatMap((mpi) => ["--mpicc", mpi.mpicc])];
  const command = ["sh", "-c", 'umask 077; exec "$@"', "sh", packagePath("dist/cli/main.js"), ...args];
  return (await succeeds(execute(command))).stdout.trim();
}

/** What `module ...args` makes of the environment `env`. */
async function module(env: object, ...args: string[]) {
  const script = 'eval "$(modulecmd sh "$@")" && exec env -0';
  const { stdout } = await succeeds(
    execute(["sh", "-c", script, "sh", ...args], { env: { ...env, PATH: "/usr/bin" } }),
  );
  return Object.fromEntries(stdout.split("\0").map((entry: string) => entry.split(/=(.*)/s, 2)));
}

async function variablesOf(MODULEPATH: string) {
  const { LD_PRELOAD, ASAN_OPTIONS } = await module({ MODULEPATH }, "load", "offramp");
  return { LD_PRELOAD, ASAN_OPTIONS };
}

/** Runs in a network namespace that has only loopback. */
const alone = (command: string[], env = {}) =>
  execute(["unshare", "--net", "sh", "-c", 'ip link set lo up; exec "$@"', "sh", ...command], {
    env: { ...process.env, OMPI_MCA_ess_singleton_isolated: "1", OMPI_MCA_pml: "ob1", OMPI_MCA_btl: "self", ...env },
  });

async function expectNoChange(command: string[], env: object = loaded) {
  const [plain, ours] = await Promise.all([alone(command), alone(command, env)]);
  expect(ours).toEqual(plain);
  return plain;
}

const job = (mpi: any, args: unknown[], env: object, options = {}) => launch(lab(), mpi, args, { env, ...options });

let loaded: { LD_PRELOAD: string; ASAN_OPTIONS: string };
beforeAll(async () => {
  fs.chmodSync(folder, 0o755);
  await Promise.all(MPIS.map(shimOf));
  loaded = await variablesOf(await install("all", MPIS));
}, BUILD_MS);

describe("installing", () => {
  test("unloading restores the environment, even after an upgrade, which changes no file of the old release", async () => {
    const MODULEPATH = await install("upgraded", [MPICH]);
    const before = { MODULEPATH, LD_PRELOAD: "libm.so.6", ASAN_OPTIONS: "detect_leaks=0" };
    const old = await module(before, "load", "offramp");
    const release = /^libm\.so\.6:(.*)\/\$PLATFORM\/libofframp-mpi\.so$/.exec(old.LD_PRELOAD)![1];
    const files = async () => (await succeeds(execute(["find", release, "-printf", "%p %i %C@\n"]))).stdout;
    const listing = await files();
    await install("upgraded", [MPICH]);
    expect(await module(before, "load", "offramp")).toEqual(old);
    await install("upgraded", [MPICH, OPEN_MPI]);
    expect((await variablesOf(MODULEPATH)).LD_PRELOAD).not.toContain(release);
    expect(await files()).toBe(listing);
    expect(await module(old, "unload", "offramp")).toMatchObject(before);
  });

  test("the manual's commands preload a shim", async () => {
    const [{ code }] = samples("sh", "operators/mpi-module.md");
    const start = `. /usr/share/modules/init/bash; offramp() { "$0" "$@"; }`;
    const script = `${start}\n${code.replaceAll("/opt", folder)}echo "$LD_PRELOAD"`;
    const { stdout } = await succeeds(execute(["bash", "-ec", script, packagePath("dist/cli/main.js")]));
    expect(stdout).toMatch(/offramp-mpi\/releases\/.*libofframp-mpi\.so\n$/);
  });

  test("every user can read every file", async () => {
    const { stdout } = await succeeds(
      execute([...AS_NOBODY, "find", join(folder, "all"), "!", "-readable"], { cwd: "/" }),
    );
    expect(stdout).toBe("");
  });

  test.each([...":}\n"])("a prefix with %j is refused by name", (character) => {
    const prefix = join(folder, `a${character}b`);
    const stderr = expect.stringContaining(`the character ${JSON.stringify(character)}`);
    expect(offramp(["mpi-shim", "--install", prefix])).toEqual({ status: 2, stdout: "", stderr });
    expect(fs.existsSync(prefix)).toBe(false);
  });

  test("a prefix that other users cannot reach is refused", () => {
    const closed = fs.mkdtempSync(join(folder, "closed"));
    expect(offramp(["mpi-shim", "--install", join(closed, "a/b")]).stderr).toContain(`cannot enter ${closed}.`);
  });
});

describe("nothing changes for", () => {
  test("shells and Python, which load no other library", async () => {
    const libraries = "grep -o '/[^ ]*\\.so[^ ]*' /proc/$$/maps | grep -v libofframp-mpi.so | sort -u";
    const { stdout } = await expectNoChange(["bash", "-c", `${libraries}; /usr/bin/python3 -c 'import ssl; print(1)'`]);
    expect(stdout).toMatch(/libc\.so.*\n1\n$/s);
  });

  test("a setuid program", async () => {
    const program = join(folder, "id");
    fs.copyFileSync("/usr/bin/id", program);
    fs.chownSync(program, 65533, 65533);
    fs.chmodSync(program, 0o4755);
    expect((await expectNoChange([...AS_NOBODY, program, "-u"])).stdout).toBe("65533\n");
    fs.rmSync(program);
  });

  test.runIf(process.arch === "x64")("a 32-bit program", async () => {
    const program = await build("gcc", "narrow", "narrow.c", "-m32", "-nostdlib", "-pie");
    expect((await expectNoChange([program])).status).toBe(7);
  });

  test("a program with AddressSanitizer, whoever sets its options", async () => {
    const program = await build("gcc", "asan", "probe.c", "-fsanitize=address");
    expect((await expectNoChange(["env", "ASAN_OPTIONS=detect_leaks=0", program])).status).toBe(0);
    const own = await build("gcc", "own-options", "probe.c", "-fsanitize=address", "-DOWN_ASAN_OPTIONS");
    expect((await expectNoChange([own])).status).toBe(0);
  });

  test("a Python module that brings its own libstdc++, after MPI has started", async () => {
    const own = await build("gcc", "c++.so", "stubs.c", "-shared", "-fPIC", "-Wl,-soname,libstdc++.so.6");
    const parallel = await build(MPICH.mpicc, "sum.so", "sum.c", "-shared", "-fPIC");
    const script = `from ctypes import CDLL; CDLL("${parallel}").main(0, None); CDLL("${own}"); print(CDLL("libstdc++.so.6").MPI_Finalize())`;
    // hwloc's plugins would load the system's.
    const command = ["env", `HWLOC_PLUGINS_PATH=${join(folder, "none")}`, "/usr/bin/python3", "-c", script];
    expect((await expectNoChange(command)).stdout).toBe("sum 1, MINE on 0\n42\n");
  });

  const LOAD = "import ctypes, sys; ctypes.CDLL(sys.argv[1]).main()";
  test.each([
    ["no MPI", "gcc", "MPI_Init: weak 0, dlsym 0"],
    ["Open MPI", OPEN_MPI.mpicc, "MPI_Allreduce_c: weak 0, dlsym 0"],
    ["MPICH", MPICH.mpicc, "MPI_Allreduce_c: weak 1, dlsym 1"],
  ])("a program that looks for MPI's functions, with %s", async (_, compiler, line) => {
    const program = await build(compiler, "probe", "probe.c", "-Wl,-z,relro,-z,now");
    expect((await expectNoChange([program])).stdout).toContain(line);
    const library = await build(compiler, "probe.so", "probe.c", "-shared", "-fPIC");
    expect((await expectNoChange(["/usr/bin/python3", "-c", LOAD, library])).stdout).toContain(line);
  });

  test("serial stubs, alone or in a Python that also loads an MPI", async () => {
    const stubs = await build("gcc", "stubs.so", "stubs.c", "-shared", "-fPIC", "-Wl,-soname,libstubs.so");
    fs.symlinkSync(stubs, join(folder, "libstubs.so"));
    const linking = [stubs, `-Wl,-rpath,${folder}`];
    const program = await build("gcc", "stubbed", "probe.c", ...linking);
    expect((await expectNoChange([program])).stdout).toContain("MPI_Init returned 41");
    const solver = await build("gcc", "serial.so", "serial.c", "-shared", "-fPIC", ...linking);
    const parallel = await build(MPICH.mpicc, "sum.so", "sum.c", "-shared", "-fPIC");
    const script = `from ctypes import CDLL; s = CDLL("${solver}"); print(s.start(), CDLL("${parallel}").main(0, None), s.start())`;
    expect((await expectNoChange(["/usr/bin/python3", "-c", script])).stdout).toBe("sum 1, MINE on 0\n41 0 41\n");
  });
});

describe("an MPI", () => {
  test.each(MPIS)("gets its own shim, on every node: $name", async (mpi) => {
    const result = await job(mpi, ["-n", 2, await sumFor(mpi)], { ...loaded, ...REPORT });
    expect(result).toEqual({ status: 0, stdout: "sum 3, MINE on 0\n", stderr: OFFLOADED });
  });

  test.each(withRepeats<any>([MPICH], [OPEN_MPI, OPEN_MPI_5, CONDA_MPICH]))(
    "is silent where a node has no agent: $name",
    async (mpi) => {
      const result = await job(mpi, ["-n", 2, await sumFor(mpi)], loaded, { hasAgent: (node: number) => node === 0 });
      expect(result).toEqual({ status: 0, stdout: "sum 3, MINE on 0\n", stderr: "" });
    },
  );
});

test("with no agent, a program keeps its exit status, and the report says why", async () => {
  const command = [await sumFor(MPICH), "3"];
  const env = { ...loaded, OFFRAMP_SOCKET: join(folder, "none") };
  expect((await expectNoChange(command, env)).status).toBe(3);
  expect((await alone(command, { ...env, ...REPORT })).stderr).toMatch(
    /^offramp: running on plain MPI, because of rank 0/,
  );
});

test("another MPI, or another version of one, runs without a shim, and only the report says so", async () => {
  const env = await variablesOf(await install("one", [OPEN_MPI]));
  for (const mpi of [OPEN_MPI_5, MPICH]) {
    expect((await expectNoChange([await sumFor(mpi)], env)).stdout).toBe("sum 1, MINE on 0\n");
  }
  const { stderr } = await alone([await sumFor(OPEN_MPI_5)], { ...env, ...REPORT });
  expect(stderr).toMatch(/^offramp: running on plain MPI: this site has no shim for libmpi.so.40 Open MPI v5.*\n$/);
});

test("mpi4py and Fortran are offloaded", async () => {
  const fortran = await compile(MPICH.mpifort, "transpose", ["transpose.F90"], "-DBINDING=3");
  const env = { ...loaded, ...REPORT, OFFRAMP_MPI_MIN_BYTES: "1K", OFFRAMP_MPI_ALLTOALLV: 1 };
  for (const [mpi, ...command] of [
    [MPICH, fortran],
    [CONDA_MPICH, CONDA_MPICH.python, source("with_mpi4py.py")],
  ]) {
    const { stdout, stderr } = await succeeds(job(mpi, ["-n", 2, ...command], env));
    expect(stderr).toContain(`offramp: ${/^expected: (offloaded [1-9]\d*,)/m.exec(stdout)![1]}`);
  }
});

test("a user's own shim may be preloaded beside the module's", async () => {
  const env = { ...REPORT, LD_PRELOAD: `${await shimOf(MPICH)}:${loaded.LD_PRELOAD}` };
  expect((await job(MPICH, ["-n", 2, await sumFor(MPICH)], env)).stderr).toBe(OFFLOADED);
});

describe("launchers", () => {
  const file = (name: string, text: string) => {
    fs.writeFileSync(join(folder, name), text, { mode: 0o755 });
    return join(folder, name);
  };
  const settings = file("params.conf", "mca_base_env_list = HOME,MINE\nmca_base_env_list_delimiter = ,\n");

  test.each([
    ["Open MPI, with -x", OPEN_MPI, ["-x", "MINE"], {}],
    ["Open MPI, with mca_base_env_list", OPEN_MPI, ["--mca", "mca_base_env_list", "MINE"], {}],
    ["Open MPI, with that list in a file", OPEN_MPI, [], { OMPI_MCA_mca_base_param_files: settings }],
    ["Open MPI, with a tune file", OPEN_MPI, ["--tune", file("tune", "-x MINE\n")], {}],
    ["Open MPI 5, with -x", OPEN_MPI_5, ["-x", "MINE"], {}],
    ["Open MPI 5, with mca_base_env_list", OPEN_MPI_5, ["--mca", "mca_base_env_list", "MINE"], {}],
    ["Open MPI 5, with PMIx's list", OPEN_MPI_5, [], { PMIX_MCA_pmdl_ompi_include_envars: "OMPI_*,MINE" }],
  ])("pass on both the module and the user's variables: %s", async (_, mpi, flags, env) => {
    const result = await job(mpi, [...flags, "-n", 2, await sumFor(mpi)], { ...loaded, ...REPORT, MINE: 1, ...env });
    expect(result).toEqual({ status: 0, stdout: "sum 3, MINE on 2\n", stderr: OFFLOADED });
  });

  const PLAIN = { status: 0, stdout: "sum 3, MINE on 0\n", stderr: "" };

  test("no rank has the shim if the launcher is told to pass nothing on", async () => {
    expect(await job(MPICH, ["-genvnone", "-n", 2, await sumFor(MPICH)], { ...loaded, ...REPORT })).toEqual(PLAIN);
  });

  test("no rank has the shim if only the other node's login script loads the module", async () => {
    const daemon = file("login", `#!/bin/sh\nLD_PRELOAD='${loaded.LD_PRELOAD}' exec orted "$@"\n`);
    expect(await job(OPEN_MPI, ["--launch-agent", daemon, "-n", 2, await sumFor(OPEN_MPI)], REPORT)).toEqual(PLAIN);
  });

  test("a job in which one rank drops the preload is ended, with advice", async () => {
    const sum = await sumFor(MPICH);
    const ranks = ["-n", 1, sum, ":", "-n", 1, "env", "-u", "LD_PRELOAD", sum];
    const { status, stderr } = await job(MPICH, ranks, { ...loaded, OFFRAMP_MPI_INIT_TIMEOUT: 1 });
    expect(status).not.toBe(0);
    expect(stderr).toMatch(/rank 1 has not loaded the shim.*module unload offramp/);
  });
});
