// `offramp jobs`, `signal` and `kill`.
import { constants } from "node:os";
import { withHeartbeat } from "../../clients/typescript/pool/calls.js";
import { checkSignal } from "../../core/jobs/request.js";
import { printable, quoted } from "../../core/platform/text.js";
import { JobsService, type JobRecord } from "../../common/api.js";
import { messageOf } from "../../common/errors.js";
import { callOnce } from "../../common/grpc/grpc.js";
import { toJson } from "../../common/grpc/json.js";
import { dial, callOptions, watchOptions, type Target } from "../agent-status.js";
import { askAll, findTargets, reportSilent, type NoAnswer, type TargetOptions } from "../status/targets.js";
import { formatTable } from "../table.js";

const SHOWN_MACHINES = 4;

/** Each job once, oldest first, with the first agent that has a part in it. */
async function findJobs(options: TargetOptions): Promise<{ found: [JobRecord, Target][]; silent: NoAnswer[] }> {
  const { answers, silent } = await askAll(findTargets(options, { dpus: true }), async (target) => {
    const { jobs } = await callOnce(dial(target), JobsService.listJobs, {}, callOptions(target));
    return jobs.map((job): [JobRecord, Target] => [job, target]);
  });
  const byId = new Map<string, [JobRecord, Target]>();
  for (const entry of answers.flat()) if (!byId.has(entry[0].id)) byId.set(entry[0].id, entry);
  return { found: [...byId.values()].sort(([a], [b]) => a.startedMs - b.startedMs), silent };
}

function elapsed(startedMs: number): string {
  const seconds = Math.max(0, Math.floor((Date.now() - startedMs) / 1000));
  const two = (value: number): string => String(Math.floor(value) % 60).padStart(2, "0");
  return `${Math.floor(seconds / 3600)}:${two(seconds / 60)}:${two(seconds)}`;
}

function rowOf({ id, user, startedMs, machines, commands }: JobRecord): string[] {
  const names = machines.slice(0, SHOWN_MACHINES).map(({ name }) => name);
  const more = machines.length > SHOWN_MACHINES ? ` and ${machines.length - SHOWN_MACHINES} more` : "";
  const ranks = machines.reduce((count, { ranks }) => count + ranks.length, 0);
  return [id, user, elapsed(startedMs), `${ranks || "-"}`, names.join() + more || "(starting)", commands.join(" : ")];
}

export async function showJobs(options: TargetOptions & { json?: boolean }): Promise<void> {
  const { found, silent } = await findJobs(options);
  const records = found.map(([record]) => record);
  if (options.json) console.log(toJson({ jobs: records, silent }));
  else if (records.length === 0) console.log("No jobs are running.");
  else console.log(formatTable([["JOB", "USER", "TIME", "RANKS", "MACHINES", "COMMAND"], ...records.map(rowOf)]));
  reportSilent(silent);
}

/** Acts on every job, even if the action fails for some. */
async function actOn(ids: string[], options: TargetOptions, act: (job: string, at: Target) => Promise<unknown>) {
  const { found, silent } = await findJobs(options);
  const outcomes = await Promise.allSettled(
    [...new Set(ids)].map(async (id) => {
      const [, target] = found.find(([job]) => job.id === id) ?? [];
      if (target) return act(id, target);
      throw new Error(`you have no job ${quoted(id)} here; \`offramp jobs\` lists those that are running`);
    }),
  );
  const errors = outcomes.flatMap((outcome) => (outcome.status === "rejected" ? messageOf(outcome.reason) : []));
  if (errors.length === 0) return;
  for (const error of errors) console.error(printable(`offramp: ${error}`));
  reportSilent(silent);
  process.exitCode = 1;
}

export function signalJobs(text: string, ids: string[], options: TargetOptions): Promise<void> {
  const [numbered] = Object.entries(constants.signals).find(([, number]) => `${number}` === text) ?? [];
  const signal = checkSignal(numbered ?? text.toUpperCase().replace(/^(SIG)?/, "SIG"));
  return actOn(ids, options, (job, at) => callOnce(dial(at), JobsService.signalJob, { job, signal }, callOptions(at)));
}

/** The call has no deadline, because the agent may have to wait out another agent's silence limit. */
export const killJobs = (ids: string[], options: TargetOptions): Promise<void> =>
  actOn(ids, options, (job, at) =>
    withHeartbeat(watchOptions(at), (client) =>
      callOnce(client, JobsService.killJob, { job }, { ...callOptions(at), timeoutMs: Infinity }),
    ),
  );
