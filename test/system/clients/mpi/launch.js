// mpirun across the hosts of a --netns lab, as on a cluster: through a remote shell, and with nothing of Offramp's set.
import { execFile } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const here = (path) => fileURLToPath(new URL(path, import.meta.url));
const REMOTE_SHELL = here("remote-shell.sh");
const CONDA = here("../../../../.tools/envs/mpich/bin");
const [FABRIC, PORT] = ["198.18.0.0/16", "enp3s0f0np0"];

const quote = (word) => `'${String(word).replaceAll("'", "'\\''")}'`;
/**
 * MPICH's own messages go through shared memory: over UCX's TCP, its MPI_Finalize can hang. They do without CMA, which
 * cannot read what stands in for a GPU's memory.
 */
const hydra = (mpiexec) => (hosts) => [
  ...["env", "UCX_TLS=posix,self", "FI_PROVIDER=tcp", "MPIR_CVAR_CH4_CMA_ENABLE=0", `FI_TCP_IFACE=${PORT}`, mpiexec],
  ...["-launcher", "ssh", "-launcher-exec", REMOTE_SHELL, "-iface", PORT, "-hosts", hosts.join(",")],
];
const MCA = {
  ...{ plm_rsh_agent: REMOTE_SHELL, pml: "ob1", btl: "tcp,self", mpi_yield_when_idle: 1, rtc: "^hwloc" },
  ...{ btl_tcp_if_include: FABRIC, oob_tcp_if_include: FABRIC, orte_tmpdir_base: "/run", orte_keep_fqdn_hostnames: 1 },
};

export const OPEN_MPI = {
  name: "Open MPI",
  mpicc: "mpicc.openmpi",
  mpifort: "mpifort.openmpi",
  python: "/usr/bin/python3",
  mpirun: (hosts) => [
    ...["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "--map-by", "node"],
    ...["--host", hosts.join(","), ...Object.entries(MCA).flatMap((setting) => ["--mca", ...setting])],
  ],
};
const CONDA_OPEN_MPI = here("../../../../.tools/envs/openmpi5/bin");
export const OPEN_MPI_5 = {
  name: "Open MPI 5",
  mpicc: `env OMPI_CC=gcc ${CONDA_OPEN_MPI}/mpicc`,
  mpifort: `env OMPI_FC=gfortran ${CONDA_OPEN_MPI}/mpifort`,
  mpirun: (hosts) => [
    ...[`${CONDA_OPEN_MPI}/mpirun`, "--allow-run-as-root", "--bind-to", "none", "--map-by", "node:oversubscribe"],
    ...["--host", hosts.join(","), "--prtemca", "plm_ssh_agent", REMOTE_SHELL, "--prtemca", "prte_if_include", FABRIC],
    ...["--prtemca", "prte_tmpdir_base", "/run", "--prtemca", "prte_keep_fqdn_hostnames", 1],
    ...["pml", "btl", "btl_tcp_if_include", "mpi_yield_when_idle"].flatMap((name) => ["--mca", name, MCA[name]]),
  ],
};
export const MPICH = { name: "MPICH", mpicc: "mpicc.mpich", mpifort: "mpifort.mpich", mpirun: hydra("mpiexec.mpich") };
/** Debian has no mpi4py for MPICH. */
export const CONDA_MPICH = {
  name: "conda-forge's MPICH",
  mpicc: `${CONDA}/mpicc -cc=gcc -Wl,-rpath,${CONDA}/../lib`,
  python: `${CONDA}/python`,
  mpirun: hydra(`${CONDA}/mpiexec`),
};

/** The lock makes concurrent tests build each shim only once. */
export const buildShimCommand = (offramp, mpi) => [
  ...["flock", join(tmpdir(), `offramp shim for ${mpi.name}`)],
  ...[offramp, "mpi-shim", "--mpicc", mpi.mpicc],
];

/** Resolves however the command ends. */
export function execute([program, ...args], options = {}) {
  return new Promise((resolve) => {
    const child = execFile(program, args.map(String), { timeout: 100_000, ...options }, (error, stdout, stderr) =>
      resolve({ status: error ? (error.code ?? error.signal) : 0, stdout, stderr }),
    );
    child.stdin?.end();
  });
}

/** Runs `mpirun ...args` on node 0's host, with `env` added there alone. Ranks are placed round robin. */
export async function launch(lab, mpi, args, { env = {}, hasAgent = () => true, ...options } = {}) {
  const MACHINES = join(lab.folder, `machines-${crypto.randomUUID()}`);
  mkdirSync(MACHINES);
  const hosts = lab.nodes.map(({ host }, node) => {
    const address = host.address.split(":")[0];
    writeFileSync(join(MACHINES, `${address}.enter`), `exec ${host.enter.map(quote).join(" ")} "$@"\n`);
    writeFileSync(join(MACHINES, `${address}.socket`), hasAgent(node) ? host.socket : "/run/none");
    return address;
  });
  const variables = Object.entries(env).map(([name, value]) => `${name}=${value}`);
  const command = ["exec", "env", ...variables, ...mpi.mpirun(hosts), ...args].map(quote).join(" ");
  const result = await execute([REMOTE_SHELL, hosts[0], command], { env: { ...process.env, MACHINES }, ...options });
  // Open MPI's launcher prints this harmless warning when its child calls exec first.
  return { ...result, stderr: result.stderr.replace(/.*Warning: setpgid.*\n/g, "") };
}
