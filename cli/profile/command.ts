// `offramp profile`: runs a command under the shim with offloading off, and reports on its MPI job.
import * as fs from "node:fs";
import { writeFile } from "node:fs/promises";
import { basename, dirname, join, resolve } from "node:path";
import { buildShim } from "../../clients/mpi/shim.js";
import { cacheFolder } from "../../core/native/addons.js";
import { printable } from "../../core/platform/text.js";
import { OfframpError, messageOf } from "../../common/errors.js";
import { reportCannotRun } from "../lab/run.js";
import { removeOnSignal } from "../scratch.js";
import { launch } from "./launch.js";
import { formatPage } from "./page.js";
import { readRecords } from "./records.js";
import { type Profile, Summary } from "./summary.js";
import { formatProfile } from "./text.js";
import { formatTrace } from "./trace.js";

export interface ProfileFlags {
  json?: string;
  html?: string;
  trace?: string;
  mpicc?: string;
  /** In microseconds. */
  dpuLatency: number;
  /** In GB/s. */
  dpuRate: number;
  ranksPerDpu?: number;
}

const NO_JOB =
  "no MPI job was profiled. The command must start a program that calls MPI_Init, is linked to MPI dynamically, " +
  "and was built with the MPI that --mpicc names";
const UNFINISHED =
  "the job ended before MPI_Finalize was done, so there is no profile. Every rank must reach it: try a shorter run";

/** Fails before the run, which may be long, if an output cannot be written. Changes no file. */
function checkOutputs({ json, html, trace }: ProfileFlags): void {
  const files = [json, html, trace].filter((file) => file !== undefined);
  for (const file of files) {
    try {
      const found = fs.statSync(file, { throwIfNoEntry: false });
      if (found?.isDirectory() || /(^|\/)$/.test(file)) throw new Error("give the name of a file");
      if (files.filter((other) => resolve(other) === resolve(file)).length > 1) throw new Error("it is named twice");
      fs.accessSync(found ? file : dirname(file), fs.constants.W_OK);
    } catch (cause) {
      throw new OfframpError("INVALID_ARGUMENT", printable(`cannot write ${file}: ${messageOf(cause)}`), { cause });
    }
  }
}

function variablesFor(shim: string, folder: string, flags: ProfileFlags): NodeJS.ProcessEnv {
  // A site's module may have preloaded a shim already. Other tools go first, as some must come before the shim.
  const others = (process.env.LD_PRELOAD ?? "")
    .split(/[\s:]/)
    .filter((path) => path && basename(path) !== basename(shim));
  const dpu = [flags.dpuLatency * 1e3, flags.dpuRate * 1e9, flags.ranksPerDpu ?? 0].map(Math.round);
  return {
    ...process.env,
    LD_PRELOAD: [...others, shim].join(":"),
    // clients/mpi/profile/output.cc reads it.
    OMPI_OFFRAMP_PROFILE: [...dpu, flags.trace ? 1 : 0, folder].join(" "),
  };
}

/** Returns the file and the profile of the command's longest job. */
async function summarize(files: string[], command: string[], flags: ProfileFlags): Promise<[string, Profile]> {
  let longest: [string, Profile] | undefined;
  for (const file of files) {
    const summary = new Summary();
    for await (const record of readRecords(file)) summary.add(record);
    const profile = summary.finish(command, {
      latencySeconds: flags.dpuLatency / 1e6,
      bytesPerSecond: flags.dpuRate * 1e9,
    });
    if (!longest || profile.seconds > longest[1].seconds) longest = [file, profile];
  }
  return longest!;
}

/** Returns whether it wrote all that was asked for. */
async function report(folder: string, command: string[], flags: ProfileFlags): Promise<boolean> {
  const jobs = fs.readdirSync(folder).map((file) => join(folder, file));
  const whole = jobs.filter((file) => file.endsWith(".whole"));
  if (whole.length === 0) {
    console.error(`offramp: ${jobs.length ? UNFINISHED : NO_JOB}`);
    return true;
  }
  const [records, profile] = await summarize(whole, command, flags);
  if (jobs.length > 1) {
    profile.notes.push(
      `The command ran ${jobs.length} MPI jobs. This is the longest of the ${whole.length} that finished.`,
    );
  }
  console.error(formatProfile(profile));
  const outputs = [
    [flags.json, () => `${JSON.stringify(profile, null, 2)}\n`],
    [flags.html, () => formatPage(profile)],
    [flags.trace, () => formatTrace(readRecords(records))],
  ] as const;
  let wroteAll = true;
  for (const [file, format] of outputs) {
    if (file === undefined) continue;
    await writeFile(file, format()).catch((error) => {
      console.error(printable(`offramp: cannot write ${file}: ${messageOf(error)}`));
      wroteAll = false;
    });
  }
  return wroteAll;
}

/** Returns the command's exit status, or 1 if it succeeded and a file could not be written. */
export async function runProfile(command: string[], flags: ProfileFlags): Promise<number> {
  checkOutputs(flags);
  const shim = await buildShim(flags.mpicc);
  // Printing fails after a hangup, and that must not stop the cleanup.
  process.stderr.on("error", () => {});
  // Not in /tmp: other nodes are likelier to share the cache folder.
  let folder: string;
  try {
    fs.mkdirSync(cacheFolder(), { recursive: true });
    folder = fs.mkdtempSync(resolve(cacheFolder(), "profile-"));
  } catch (cause) {
    const message = `cannot make a folder for the profile: ${messageOf(cause)}. Set XDG_CACHE_HOME to a writable one`;
    throw new OfframpError("UNAVAILABLE", printable(message), { cause });
  }
  try {
    let status: number;
    try {
      status = await launch(command, variablesFor(shim, folder, flags));
    } catch (error) {
      return reportCannotRun(command[0]!, error);
    }
    const stopListening = removeOnSignal(folder);
    return (await report(folder, command, flags).finally(stopListening)) ? status : status || 1;
  } finally {
    fs.rmSync(folder, { recursive: true, force: true });
  }
}
