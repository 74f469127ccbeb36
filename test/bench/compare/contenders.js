// Who is compared, and how each is started: on this machine, or on real nodes.
import { mkdtempSync } from "node:fs";
import { join } from "node:path";
import { benchInLab } from "../../../dist/cli/bench/in-lab.js";
import { overlapOf } from "../../../dist/cli/bench/measure.js";
import { onCores, splitCores } from "../../../dist/cli/lab/cores.js";
import { startLab } from "../../../dist/cli/lab/lab.js";
import { mpirunOver, run, runIsolated } from "../isolated.js";
import { buildProgram } from "./programs.js";

/** From here on, a phase gets all of `seconds`, so that it holds enough calls. Smaller sizes get a fifth. */
export const LARGE_BYTES = 16 * 2 ** 20;

/** Runs a program over a trial's sizes, and returns a row for each. `launch` returns what rank 0 printed. */
async function measure(launch, { operation, sizes, seconds, work }, coresPerRank) {
  const rows = [];
  for (const large of [false, true]) {
    const chosen = sizes.filter((bytes) => bytes >= LARGE_BYTES === large);
    if (chosen.length === 0) continue;
    const points = chosen.map((bytes) => `${bytes}:${work?.get(bytes) ?? 0}`);
    const printed = await launch([operation, large ? seconds : seconds / 5, coresPerRank, ...points]);
    for (const [index, line] of printed.trim().split("\n").entries()) {
      const row = JSON.parse(line);
      const overlapPercent = overlapOf(row.pureSeconds, row.overallSeconds, row.computeSeconds);
      rows.push({ ...row, bytes: chosen[index], overlapPercent });
    }
  }
  return rows;
}

const LAUNCHERS = {
  "open-mpi": ({ nodes, hosts, network }, env = {}) => [
    ...[...mpirunOver(network), "-n", nodes],
    ...(hosts ? ["--host", hosts.join(), "--map-by", "node"] : []),
    ...Object.entries(env).flatMap((pair) => ["-x", pair.join("=")]),
  ],
  mpich: ({ nodes, hosts, network }) => [
    ...["mpiexec.mpich", "-n", nodes, "-iface", network, ...(hosts ? ["-hosts", hosts.join(), "-ppn", 1] : [])],
    ...["-genv", "UCX_TLS", "tcp,self", "-genv", "UCX_NET_DEVICES", network, "-genv", "MPIR_CVAR_NOLOCAL", 1],
  ],
  gloo: (site) => {
    const env = { GLOO_INTERFACE: site.network, GLOO_STORE: mkdtempSync(join(site.folder, "store-")) };
    return LAUNCHERS["open-mpi"](site, env);
  },
  offramp: (site) => LAUNCHERS["open-mpi"](site, { OFFRAMP_RENDEZVOUS: site.hosts[0] }),
};

const programs = new Map();

function programOf(library, { folder, signal }) {
  if (!programs.has(library)) programs.set(library, buildProgram(library, folder, signal));
  return programs.get(library);
}

/** Starts a library's program through an MPI's launcher. Without `hosts`, it runs here, on `cores`. */
export async function launched(library, trial, cores) {
  const { hosts, nodes, folder, signal } = trial;
  const program = await programOf(library, trial);
  const launch = (args) => {
    const command = [...LAUNCHERS[library](trial), program, ...args];
    if (hosts) return run(command, { signal });
    return runIsolated([...onCores(cores), ...command], { signal, env: { ...process.env, TMPDIR: folder } });
  };
  return measure(launch, trial, hosts ? 1 : cores.length / nodes);
}

async function inLab(link, trial, use) {
  const { nodes, signal } = trial;
  const lab = await startLab({ nodes, link, pin: true, signal });
  try {
    await lab.paired({ signal });
    return await use(lab);
  } finally {
    await lab.stop();
  }
}

async function fromC(link, trial) {
  const program = await programOf("offramp", trial);
  return inLab(link, trial, async (lab) => {
    const launch = async (args) => {
      const ranks = lab.nodes.map(({ host }, rank) => {
        const env = { ...lab.env, OFFRAMP_SOCKET: host.socket, RANK: rank, WORLD_SIZE: lab.nodes.length };
        return run([...host.enter, program, ...args], { env, signal: trial.signal });
      });
      return (await Promise.all(ranks))[0];
    };
    return measure(launch, trial, splitCores().host.length / trial.nodes);
  });
}

/** `offramp bench` itself, for the large sizes. It has no step. */
async function fromTypeScript(trial) {
  const { operation, signal } = trial;
  const sizes = trial.sizes.filter((bytes) => bytes >= LARGE_BYTES);
  if (sizes.length === 0) return [];
  const inPlace = operation === "allreduce" || operation === "broadcast";
  const settings = { operation, sizes, type: "f32", op: "sum", inPlace, seconds: 2 * trial.seconds, warmUp: 8 };
  const { rows } = await inLab("dma", trial, (lab) => benchInLab(lab, settings, { signal }));
  return rows.map((row, index) => ({ ...row, bytes: sizes[index], blockingSeconds: row.pureSeconds }));
}

/** Peers come first, as the fastest sets a step's work. A `peer` has as many cores as the DPUs do. */
export function contendersFor({ hosts, nodes }) {
  const by = (library, cores) => (trial) => launched(library, trial, cores);
  if (hosts) {
    return [
      { name: "Open MPI", role: "peer", measure: by("open-mpi") },
      { name: "MPICH", role: "peer", measure: by("mpich") },
      { name: "Gloo", role: "peer", measure: by("gloo") },
      { name: "Offramp", role: "ours", measure: by("offramp") },
    ];
  }
  const { host, dpu } = splitCores();
  const all = [...host, ...dpu];
  // MPICH spins, so it runs only with a core for each rank.
  const mpich =
    dpu.length >= nodes
      ? { name: "MPICH", role: "peer", measure: by("mpich", dpu) }
      : all.length >= nodes && { name: "MPICH, every core", role: "other", measure: by("mpich", all) };
  return [
    { name: "Open MPI", role: "peer", measure: by("open-mpi", dpu) },
    { name: "Gloo", role: "peer", measure: by("gloo", dpu) },
    { name: "Open MPI, every core", role: "other", measure: by("open-mpi", all) },
    ...(mpich ? [mpich] : []),
    { name: "Offramp, dma", role: "ours", measure: (trial) => fromC("dma", trial) },
    { name: "Offramp, dma, TypeScript", role: "ours", measure: fromTypeScript },
    { name: "Offramp, tcp", role: "ours", measure: (trial) => fromC("tcp", trial) },
  ];
}
