// From the command line to a SpawnRequest.
import { resolve } from "node:path";
import { isIpAddress } from "../../core/platform/network/interfaces.js";
import { SpawnRequest, type JobHost } from "../../common/api.js";
import { messageOf } from "../../common/errors.js";
import { parseAddress } from "../../common/grpc/grpc.js";
import { MAX_HOSTS, badHosts, expandHostList } from "../hosts/host-list.js";
import { readHosts, type Host } from "../hosts/index.js";
import type { LabFile } from "../lab/lab-file.js";

export interface JobFlags {
  readonly hosts?: string;
  readonly hostfile?: string;
  readonly genv?: Record<string, string>;
  readonly cleanEnv?: boolean;
  readonly label?: boolean;
  readonly unbuffered?: boolean;
  readonly timeout?: number;
  readonly socket?: string;
}

/** One command. */
export interface Section {
  readonly words: string[];
  readonly processes?: number;
  readonly on?: string;
  readonly perNode?: number;
  readonly host?: string;
  readonly wdir?: string;
  readonly path?: string;
  readonly env?: Record<string, string>;
}

function expand(source: string, list: string): string[] {
  try {
    const names = expandHostList(list);
    if (names.length === 0) throw new Error("it names no host");
    return names;
  } catch (error) {
    throw badHosts(`${source}: ${messageOf(error)}`);
  }
}

/** Empty outside an allocation. Slurm writes 2,2,2,1 tasks as "2(x3),1". */
export function slurmHosts(env: NodeJS.ProcessEnv): Host[] {
  if (!env.SLURM_JOB_NODELIST) return [];
  const names = expand("SLURM_JOB_NODELIST", env.SLURM_JOB_NODELIST);
  const slots = (env.SLURM_TASKS_PER_NODE ?? "").split(",").flatMap((run) => {
    const [, tasks, times = 1] = /^(\d{1,9})(?:\(x(\d+)\))?$/.exec(run.trim()) ?? [];
    return tasks ? Array<number>(Math.min(Number(times), MAX_HOSTS)).fill(Number(tasks)) : [];
  });
  // In a step, the counts may be for fewer nodes.
  return names.map((name, index) => (slots.length === names.length ? { name, slots: slots[index] } : { name }));
}

function defaultHosts(lab: LabFile | undefined, sections: readonly Section[]): Host[] {
  const allocation = slurmHosts(process.env);
  if (!lab) {
    const named = sections.flatMap(({ host }) => (host === undefined ? [] : host));
    return allocation.length > 0 || named.length === 0 ? allocation : bare(readHosts({ hosts: named.join() }));
  }
  // A lab may itself be running inside an allocation of real nodes.
  const names = new Set(lab.nodes.flatMap(({ name, host }) => [name, host.name]));
  return allocation.length > 0 && allocation.every(({ name }) => names.has(name)) ? allocation : bare(lab.nodes);
}

const bare = (hosts: readonly { name: string }[]): Host[] => hosts.map(({ name }) => ({ name }));

async function jobHosts(flags: JobFlags, sections: readonly Section[]): Promise<JobHost[]> {
  // Imported only in a lab, because loading the schema takes longer than starting a job.
  const labs = process.env.OFFRAMP_LAB ? await import("../lab/lab-file.js") : undefined;
  const lab = labs?.readLabFile();
  const listed = readHosts(flags);
  return (listed.length > 0 ? listed : defaultHosts(lab, sections)).map(({ name, slots }) => {
    const inLab = lab && !isIpAddress(parseAddress(name, "a host").host);
    return { name, slots, address: inLab ? labs!.findMachine(lab, name).address : "" };
  });
}

export async function requestFor(flags: JobFlags, sections: readonly Section[]): Promise<SpawnRequest> {
  const commands = sections.map(
    ({ words: [program, ...args], processes, on, perNode, host, wdir = ".", path, env }) => {
      const names = host === undefined ? undefined : expand("--host", host).join();
      // `fromPartial` drops what is undefined.
      const info = { side: on, per_node: perNode?.toString(), host: names, wdir: resolve(wdir), path };
      return { program, arguments: args, processes, info, environment: { ...flags.genv, ...env } };
    },
  );
  return SpawnRequest.fromPartial({
    commands,
    hosts: await jobHosts(flags, sections),
    environment: flags.cleanEnv ? {} : { ...process.env },
    timeoutMs: flags.timeout,
    unbuffered: flags.unbuffered,
  });
}
