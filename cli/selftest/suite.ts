// One rank's part in a selftest. The ranks agree on every choice that depends on the clock, so all make the same calls.
import { connect, type Group, type Side } from "../../clients/typescript/index.js";
import { OfframpError, asOfframpError } from "../../common/errors.js";
import type { RunRanksResponse, SelftestCall } from "../../common/agents/internal.js";
import type { SelftestRankOptions } from "../../common/agents/selftest.js";
import { across, measureSize, now, repeat } from "../bench/measure.js";
import { OPERATIONS } from "../bench/operations.js";
import type { Settings } from "../bench/settings.js";
import { createWorkload, usableSizes, type Allocator, type Workload } from "../bench/workload.js";

export type Send = (body: RunRanksResponse["body"]) => void;
type Collective = Pick<Settings, "operation" | "type" | "op">;
type Memory = (typeof MEMORIES)[number];

interface Call extends Collective {
  readonly placement: Side;
  readonly memory: Memory;
  readonly bytes: number;
}

const PLACEMENTS = ["dpu", "host"] as const;
const MEMORIES = ["ordinary", "mapped"] as const;
const TIMED: Collective = { operation: "allreduce", type: "f32", op: "sum" };
const CHECKED: readonly Collective[] = [
  TIMED,
  { operation: "allreduce", type: "bf16", op: "max" },
  { operation: "reduce", type: "i64", op: "sum" },
  { operation: "reduce-scatter", type: "f64", op: "sum" },
  { operation: "broadcast", type: "u8", op: "sum" },
  { operation: "allgather", type: "u16", op: "sum" },
  { operation: "alltoall", type: "i32", op: "sum" },
];

const SMALL_BYTES = 64;
const MIN_LARGE_BYTES = 256 * 1024;
const MAX_LARGE_BYTES = 16 * 2 ** 20;
/**
 * The large size is quadrupled while one call takes less than this share of the run. A run makes about 250 large calls.
 */
const CALL_SHARE = 1 / 1000;
const ROUNDS = 5;
/** `measureSize` lasts about this many times its `seconds`: it warms up, times calls, and times them beside computing. */
const PHASES = 4.5;

/** A workload has two buffers at most. Reusing them bounds the memory, and keeps the collector out of the timings. */
function ordinaryMemory(): Allocator {
  const buffers = [new ArrayBuffer(MAX_LARGE_BYTES), new ArrayBuffer(MAX_LARGE_BYTES)];
  return {
    allocate(Type, length) {
      const whole = new Type(buffers.reverse()[0]!);
      return Promise.resolve(whole.subarray(0, length) as typeof whole);
    },
    free: () => Promise.resolve(),
  };
}

const settingsOf = (call: Call): Settings => ({ ...call, sizes: [call.bytes], seconds: 0, warmUp: 0 });

const toWire = (call: Call, { bytes }: Workload): SelftestCall => ({
  ...call,
  op: OPERATIONS[call.operation].reduces ? call.op : "",
  bytes,
});

function during(what: string, thrown: unknown): OfframpError {
  const { code, message, ranks } = asOfframpError(thrown);
  return new OfframpError(code, `${message} (${what})`, { ranks });
}

const where = (placement: Side): string => (placement === "dpu" ? "on the DPUs" : "on the hosts' CPUs");

export async function runSuite(argument: SelftestRankOptions, send: Send): Promise<void> {
  const { run, rank, size, rendezvous, seconds, socket, timeoutMs } = argument;
  const end = now() + seconds;
  const client = await connect({ socket });
  const allocators = { ordinary: ordinaryMemory(), mapped: client };
  const groups = {} as Record<Side, Group>;

  async function join(placement: Side): Promise<void> {
    const options = { name: placement, job: `selftest-${run}`, rank, size, rendezvous, placement };
    groups[placement] = await client.joinGroup({ ...options, timeoutMs, callTimeoutMs: timeoutMs }).catch((error) => {
      throw during(`joining ${where(placement)}`, error);
    });
  }

  /** Returns once `work` has succeeded on every rank. */
  async function withWorkload<Result>(call: Call, work: (workload: Workload) => Promise<Result>): Promise<Result> {
    const [group, settings] = [groups[call.placement], settingsOf(call)];
    try {
      const workload = await createWorkload(allocators[call.memory], group, settings, usableSizes(settings, size)[0]!);
      const result = await work(workload);
      await workload.free();
      await group.barrier();
      return result;
    } catch (error) {
      throw during(`${call.operation} of ${call.type} in ${call.memory} memory, ${where(call.placement)}`, error);
    }
  }

  async function largestInTime(placement: Side, most: number): Promise<number> {
    let bytes = MIN_LARGE_BYTES;
    for (; bytes < most; bytes *= 4) {
      const each = await withWorkload({ ...TIMED, placement, memory: "ordinary", bytes }, async (workload) => {
        // The first call of a shape compiles its schedule.
        await workload.check();
        await groups[placement].barrier();
        return across(groups[placement], "max", Math.min(await repeat(workload, 1), await repeat(workload, 1)));
      });
      if (each > CALL_SHARE * seconds) break;
    }
    return bytes;
  }

  async function check(call: Call): Promise<void> {
    const checked = await withWorkload(call, (workload) => workload.check().then(() => toWire(call, workload)));
    if (rank === 0) send({ $case: "check", check: { call: checked } });
  }

  async function time(call: Call, slot: number, first: boolean): Promise<void> {
    // The first round also waits for V8 to compile the hot paths.
    const timing = first ? { warmUp: slot / 2, seconds: slot / 2 / PHASES } : { seconds: slot / PHASES };
    const sample = await withWorkload(call, async (workload) => {
      const row = await measureSize(groups[call.placement], socket, { ...settingsOf(call), ...timing }, workload);
      return {
        call: toWire(call, workload),
        algorithm: row.algorithm,
        iterations: row.iterations,
        seconds: row.pureSeconds,
        algbwBytesPerSecond: row.algbwBytesPerSecond!,
        busbwBytesPerSecond: row.busbwBytesPerSecond!,
        hostCpuSeconds: row.hostCpuSecondsPerCall,
        overlapPercent: row.overlapPercent!,
      };
    });
    if (rank === 0) send({ $case: "sample", sample });
  }

  // The DPUs come first, so that their results stand if the hosts cannot reach each other.
  let large = MAX_LARGE_BYTES;
  for (const placement of PLACEMENTS) {
    await join(placement);
    if (placement === "dpu") send({ $case: "joined", joined: { whyNotDirect: groups.dpu.whyNotDirect ?? "" } });
    large = await largestInTime(placement, large);
    for (const collective of CHECKED)
      for (const memory of MEMORIES)
        for (const bytes of [SMALL_BYTES, large]) await check({ ...collective, placement, memory, bytes });
  }

  // The two placements take turns, so that a change in the machines' load falls on both.
  const cases = [
    { memory: "ordinary", bytes: SMALL_BYTES } as const,
    ...MEMORIES.map((memory) => ({ memory, bytes: large })),
  ];
  for (let round = 0; round < ROUNDS; round++) {
    const left = -(await across(groups.dpu, "max", now() - end));
    if (left <= 0 && round > 0) break;
    const slot = Math.max(0, left) / (ROUNDS - round) / cases.length / PLACEMENTS.length;
    for (const each of cases)
      for (const placement of PLACEMENTS) await time({ ...TIMED, ...each, placement }, slot, round === 0);
  }
  await client.close();
}
