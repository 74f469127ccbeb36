// One rank's part in a benchmark. Overlap is as the OSU benchmarks define it, and busbw as nccl-tests does.
import type { Client, Group, JoinOptions } from "../../clients/typescript/index.js";
import { OfframpError } from "../../common/errors.js";
import { getStatus } from "../agent-status.js";
import { createOneSidedWorkload } from "./one-sided.js";
import { OPERATIONS, isOneSided } from "./operations.js";
import type { Listener, Report, Row, Settings, Setup } from "./settings.js";
import { type Workload, createWorkload, usableSizes } from "./workload.js";

/** The timeout of the join and of each call. */
const TIMEOUT_MS = 5 * 60_000;
const MIN_ITERATIONS = 3;
const MAX_ITERATIONS = 100_000;

export const now = (): number => performance.now() / 1000;

function ownCpuSeconds(): number {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1e6;
}

export async function across(group: Group, op: "max" | "average", value: number): Promise<number> {
  const cell = Float64Array.of(value);
  await group.allreduce(cell, { op });
  return cell[0]!;
}

/** Makes the calls back to back, and returns the mean seconds per call. */
export async function repeat({ start }: Workload, iterations: number): Promise<number> {
  const began = now();
  for (let done = 0; done < iterations; done++) await start();
  return (now() - began) / iterations;
}

/**
 * Warms up for this size's share of the warm-up time, and for at least half as many calls as will be timed. Returns the
 * number of calls to time, which is the same on every rank.
 */
async function warmUp(group: Group, workload: Workload, settings: Settings): Promise<number> {
  const callsWithin = (seconds: number, each: number): number => Math.min(MAX_ITERATIONS, Math.ceil(seconds / each));
  let secondsLeft = settings.warmUp / settings.sizes.length;
  for (let batch = 1, calls = 0; ;) {
    const each = await across(group, "max", await repeat(workload, batch));
    const planned = settings.iterations ?? Math.max(MIN_ITERATIONS, callsWithin(settings.seconds, each));
    calls += batch;
    secondsLeft -= each * batch;
    const callsLeft = Math.max(Math.ceil(planned / 2) - calls, callsWithin(secondsLeft, each));
    if (callsLeft <= 0) return planned;
    batch = Math.min(2 * batch, callsLeft);
  }
}

/** Each host agent is counted once, by the first of its ranks. */
async function agentCpuSeconds({ members, rank }: Group, socket: string): Promise<number> {
  const first = members.find(({ node, side }) => node === members[rank]!.node && side === "host");
  return first?.rank === rank ? ((await getStatus(socket)).agent?.load?.agentCpuSeconds ?? NaN) : 0;
}

/** Times the calls with no computation in between. Returns the slowest rank's time and the mean host CPU, per call. */
async function purePhase(group: Group, socket: string, workload: Workload, iterations: number) {
  // A status request costs the agent as much CPU as dozens of calls, so its cost is measured and subtracted.
  await agentCpuSeconds(group, socket);
  const agentIdle = await agentCpuSeconds(group, socket);
  await group.barrier();
  await group.barrier();
  const agentBefore = await agentCpuSeconds(group, socket);
  await group.barrier();
  const ownBefore = ownCpuSeconds();
  const seconds = await repeat(workload, iterations);
  const own = group.members[group.rank]!.side === "host" ? ownCpuSeconds() - ownBefore : 0;
  // The agent may still be serving other ranks.
  await group.barrier();
  const agent = Math.max(0, (await agentCpuSeconds(group, socket)) - agentBefore - (agentBefore - agentIdle));
  return {
    seconds: await across(group, "max", seconds),
    cpuSeconds: await across(group, "average", (own + agent) / iterations),
  };
}

async function overlapPhase(group: Group, { start, idle }: Workload, iterations: number, pureSeconds: number) {
  let [overall, compute] = [0, 0];
  for (let done = 0; done < iterations; done++) {
    await group.barrier();
    if (idle) continue;
    const began = now();
    const call = start();
    const started = now();
    let computed = started;
    // A busy loop blocks the thread, as real computation would.
    while (computed - started < pureSeconds) computed = now();
    await call;
    overall += now() - began;
    compute += computed - started;
  }
  const calls = iterations * (await across(group, "average", idle ? 0 : 1));
  const overallSeconds = await across(group, "average", overall / calls);
  const computeSeconds = await across(group, "average", compute / calls);
  return { overallSeconds, computeSeconds, overlapPercent: overlapOf(pureSeconds, overallSeconds, computeSeconds) };
}

export const overlapOf = (pure: number, overall: number, compute: number): number =>
  Math.max(0, 100 - (100 * (overall - compute)) / pure);

export async function measureSize(group: Group, socket: string, settings: Settings, workload: Workload): Promise<Row> {
  const { bytes } = workload;
  // A ping-pong is two transfers, and the rank must start the second itself, so there is no overlap to measure.
  const transfers = settings.operation === "ping-pong" ? 2 : 1;
  const { algorithm } = await workload.check();
  workload.prepareToRepeat();
  const iterations = await warmUp(group, workload, settings);
  const pure = await purePhase(group, socket, workload, iterations);
  const overlap =
    transfers === 1
      ? await overlapPhase(group, workload, iterations, pure.seconds)
      : { overallSeconds: null, computeSeconds: null, overlapPercent: null };
  await workload.check();

  const [pureSeconds, cpuSeconds] = [pure.seconds / transfers, pure.cpuSeconds / transfers];
  const busFactor = OPERATIONS[settings.operation].busFactor(group.size);
  return {
    bytes,
    iterations,
    algorithm,
    pureSeconds,
    algbwBytesPerSecond: bytes > 0 ? bytes / pureSeconds : null,
    busbwBytesPerSecond: bytes > 0 ? (busFactor * bytes) / pureSeconds : null,
    ...overlap,
    hostCpuSecondsPerCall: cpuSeconds,
    hostCpuSecondsPerGiB: bytes > 0 ? cpuSeconds / (bytes / 2 ** 30) : null,
  };
}

async function describe(group: Group, socket: string): Promise<Setup> {
  const { members, size } = group;
  const sides = new Set(members.map(({ executedOn }) => executedOn));
  const { side, executedOn } = members[group.rank]!;
  const link = side === executedOn ? undefined : (await getStatus(socket)).pairings.find(({ link }) => link)?.link;
  return {
    ranks: size,
    nodes: new Set(members.map(({ node }) => node)).size,
    executedOn: sides.size > 1 ? "both" : executedOn,
    link: link ?? null,
    emulated: (await across(group, "max", Number(link === "dma"))) > 0,
  };
}

/** Joins the group through `client`, whose agent is at `socket`, and runs the sweep. */
export async function measure(
  client: Client,
  socket: string,
  join: JoinOptions,
  settings: Settings,
  listener: Listener,
): Promise<Report> {
  const group = await client.joinGroup({
    ...join,
    placement: settings.placement,
    timeoutMs: TIMEOUT_MS,
    callTimeoutMs: TIMEOUT_MS,
  });
  const { operation } = settings;
  if ((operation === "ping-pong" || isOneSided(operation)) && group.size % 2 !== 0) {
    throw new OfframpError("INVALID_ARGUMENT", `${operation} needs an even number of ranks, not ${group.size}`);
  }
  const setup = await describe(group, socket);
  listener.setup?.(setup);
  const rows: Row[] = [];
  const sizes = usableSizes(settings, group.size);
  for (const bytes of sizes) {
    const workload = await (isOneSided(operation)
      ? createOneSidedWorkload(group, settings, bytes)
      : createWorkload(client, group, settings, bytes));
    const row = await measureSize(group, socket, { ...settings, sizes }, workload);
    await workload.free();
    // No row is shown until every rank has checked its result.
    await group.barrier();
    rows.push(row);
    listener.row?.(row);
  }
  return { ...setup, rows };
}
