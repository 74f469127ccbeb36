// Builds each rank's command line and environment.
import { Side, type JobRecord } from "../../common/api.js";
import { nameOf } from "../../common/names.js";
import type { JobPlan, MachineShare } from "../../common/agents/internal.js";
import { formatBytes } from "../../common/units.js";
import { MAX_START_BYTES, exhausted } from "./limits.js";
import { MPICH_DEFAULTS, NO_SINGLETONS } from "./open-mpi.js";
import { sum } from "./placement.js";
import { PMI_FD, type Command } from "./processes/starter.js";

/**
 * Rank variables of other launchers. They are dropped, since MPI libraries and `joinGroup` would prefer them to ours.
 */
const OTHER_LAUNCHERS = /^(PMIX?_|OMPI_COMM_WORLD_|TORCHELASTIC_|(LOCAL_|GROUP_)?(RANK|WORLD_SIZE)$)/;
const DEFAULT_PATH = "/usr/local/bin:/usr/bin:/bin";
const TEXT_OVERHEAD_BYTES = 32;

const weigh = (texts: readonly string[]): number => sum(texts.map((text) => text.length + TEXT_OVERHEAD_BYTES));
export const weighVariables = (environment: Record<string, string>): number =>
  weigh(Object.entries(environment).flat());

/** A small request for many processes could otherwise fill the agent's memory. */
function checkSize({ commands, environment }: JobPlan, appnums: readonly number[]): void {
  const weights = commands.map(
    ({ program, arguments: args, info, environment }) =>
      weigh([program, ...args, ...Object.values(info)]) + weighVariables(environment),
  );
  const bytes = appnums.length * weighVariables(environment) + sum(appnums.map((appnum) => weights[appnum]!));
  if (bytes <= MAX_START_BYTES) return;
  const what = `the arguments and variables of its ${appnums.length} processes pass ${formatBytes(MAX_START_BYTES)}`;
  throw exhausted(`${what}; pass fewer, as with --clean-env, or use more machines`);
}

/** For each rank, the index of its command. */
export const appnumsOf = ({ commands }: Pick<JobPlan, "commands">): number[] =>
  commands.flatMap(({ processes }, index) => Array<number>(processes).fill(index));

/** Returns a command for each rank of `here`. `socket` is the path of this machine's agent. */
export function commandsFor(job: JobRecord, plan: JobPlan, here: MachineShare, socket: string): Command[] {
  const { node, side, name } = here.agent!;
  const appnums = appnumsOf(plan);
  checkSize(
    plan,
    here.ranks.map((rank) => appnums[rank]!),
  );
  const partners = plan.machines.flatMap(({ agent, ranks }) =>
    agent!.node === node && agent!.side !== side ? ranks : [],
  );
  const passed = Object.fromEntries(
    Object.entries(plan.environment).filter(
      ([name]) => !OTHER_LAUNCHERS.test(name) && !Object.hasOwn(NO_SINGLETONS, name),
    ),
  );
  // Open MPI may run as a singleton in a job of one process.
  const inherited = appnums.length > 1 ? { ...MPICH_DEFAULTS, ...passed, ...NO_SINGLETONS } : passed;
  const shared = {
    OFFRAMP_SOCKET: socket,
    OFFRAMP_RENDEZVOUS: plan.machines[0]!.agent!.address,
    OFFRAMP_SIDE: nameOf(Side, side),
    OFFRAMP_PARTNERS: partners.sort((a, b) => a - b).join(),
    OFFRAMP_MACHINE: name,
    PMI_FD: `${PMI_FD}`,
    PMI_SIZE: `${appnums.length}`,
    PMI_JOBID: job.id,
    MPI_LOCALNRANKS: `${here.ranks.length}`,
    ...(job.parent ? { PMI_SPAWNED: "1" } : {}),
  };
  return here.ranks.map((rank, localRank) => {
    const { program, arguments: args, info, environment } = plan.commands[appnums[rank]!]!;
    const own = { PMI_RANK: `${rank}`, MPI_LOCALRANKID: `${localRank}` };
    const env: Record<string, string> = { ...inherited, ...environment, ...shared, ...own };
    if (info.path) env.PATH = `${info.path}:${env.PATH ?? DEFAULT_PATH}`;
    if (info.wdir && "PWD" in env) env.PWD = info.wdir;
    return { program, args, env, cwd: info.wdir ?? "", stdin: plan.input && rank === 0 };
  });
}
