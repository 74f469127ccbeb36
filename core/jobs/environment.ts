// What a rank is started with.
import { Side, type JobRecord } from "../../proto/api.js";
import { nameOf } from "../../proto/elements.js";
import type { JobPlan, MachineShare } from "../../proto/internal.js";
import { PMI_FD, type Command } from "./processes/starter.js";

/** Another launcher's idea of who the process is. MPI libraries and `joinGroup` would believe it before ours. */
const FOREIGN = /^(PMIX?_|OMPI_COMM_WORLD_|TORCHELASTIC_|(LOCAL_|GROUP_)?(RANK|WORLD_SIZE)$)/;
const DEFAULT_PATH = "/usr/local/bin:/usr/bin:/bin";

/** For each rank, the index of its command. */
export const appnumsOf = ({ commands }: Pick<JobPlan, "commands">): number[] =>
  commands.flatMap(({ processes }, index) => Array<number>(processes).fill(index));

/** One for each rank of `here`, whose agent is at `socket`. */
export function commandsFor(job: JobRecord, plan: JobPlan, here: MachineShare, socket: string): Command[] {
  const { node, side, name } = here.agent!;
  const appnums = appnumsOf(plan);
  const partners = plan.machines.flatMap(({ agent, ranks }) =>
    agent!.node === node && agent!.side !== side ? ranks : [],
  );
  const inherited = Object.fromEntries(Object.entries(plan.environment).filter(([name]) => !FOREIGN.test(name)));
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
