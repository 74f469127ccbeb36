// Runs two MPI jobs in alternating slices of time, so that a machine whose speed drifts treats both alike.
import { mkdtempSync, readFileSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

const [SLICE_MS, POLL_MS] = [50, 2];
/** Goes before a rank's command, with a folder in which the rank leaves its process id. */
const STOP_AT_START = ["sh", "-c", ': >"$0/$$"; kill -STOP $$; exec "$@"'];

/** The process's state as the kernel gives it, where Z also stands for one that is gone. */
function stateOf(pid) {
  try {
    return /\) (\S)/.exec(readFileSync(`/proc/${pid}/stat`, "utf8"))[1];
  } catch {
    return "Z";
  }
}

function send(pids, signal) {
  for (const pid of pids) {
    try {
      process.kill(pid, signal);
    } catch (error) {
      if (error.code !== "ESRCH") throw error;
    }
  }
}

async function runSlice(job) {
  const began = performance.now();
  send([...job.agents, ...job.pids], "SIGCONT");
  while (job.pids.length > 0 && performance.now() - began < SLICE_MS) {
    await sleep(POLL_MS);
    job.pids = job.pids.filter((pid) => stateOf(pid) !== "Z");
  }
  if (job.pids.length > 0) send([...job.pids, ...job.agents], "SIGSTOP");
  job.seconds += (performance.now() - began) / 1000;
}

/**
 * Each side's `start` gets the words to put before its ranks' command, and runs a job of `ranks`. Its `agents` are
 * processes that run only when its ranks do. Returns their results, with the `seconds` for which each one's ranks ran.
 */
export async function runInSlices(folder, ranks, sides) {
  const jobs = sides.map(({ start, agents }) => {
    const job = { folder: mkdtempSync(join(folder, "ranks-")), agents, pids: [], seconds: 0, hasEnded: false };
    job.running = start([...STOP_AT_START, job.folder]).finally(() => (job.hasEnded = true));
    return job;
  });
  const results = Promise.allSettled(jobs.map((job) => job.running));
  const isReady = (job) => {
    job.pids = readdirSync(job.folder).map(Number);
    return job.hasEnded || job.pids.filter((pid) => stateOf(pid) === "T").length === ranks;
  };
  while (!jobs.every(isReady)) await sleep(POLL_MS);
  for (let live = jobs; live.length > 0; live = live.filter((job) => job.pids.length > 0 && !job.hasEnded)) {
    for (const job of live) await runSlice(job);
  }
  for (const job of jobs) send([...job.agents, ...job.pids], "SIGCONT");
  await results;
  return Promise.all(jobs.map(async ({ running, seconds }) => ({ ...(await running), seconds })));
}
