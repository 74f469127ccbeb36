// The one-sided benchmarks. Each rank in the first half of the group targets an idle partner in the second half.
import type { CallResult, Group } from "../../clients/typescript/index.js";
import { OfframpError } from "../../common/errors.js";
import { formatBytes } from "../../common/units.js";
import { arrayOf, bytesOf, fill, firstDifference, inputPattern } from "./patterns.js";
import type { Settings } from "./settings.js";
import { POISON, type Workload } from "./workload.js";

const SEGMENT = 0;

function wrong(rank: number, what: string): OfframpError {
  return new OfframpError("INTERNAL", `wrong result on rank ${rank} from ${what}`, { ranks: [rank] });
}

export async function createOneSidedWorkload(group: Group, settings: Settings, bytes: number): Promise<Workload> {
  const { operation, type } = settings;
  const { rank, size } = group;
  if (settings.algorithm !== undefined) throw new OfframpError("INVALID_ARGUMENT", `${operation} has no algorithms`);
  const pairs = size / 2;
  const idle = rank >= pairs;
  const remote = { rank: (rank + pairs) % size, segment: SEGMENT };
  const segment = await group.createSegment(SEGMENT, { bytes });
  const queue = group.queue();
  const result: CallResult = { executedOn: group.members[rank]!.executedOn, algorithm: "" };
  let added = 0n;

  async function add(): Promise<void> {
    const old = await group.fetchAdd(remote, 1);
    if (old !== added++) throw wrong(rank, `a fetch-add: it found ${old}, not ${added - 1n}`);
  }

  async function start(): Promise<CallResult> {
    if (idle) return result;
    if (operation === "atomics") await add();
    else {
      queue[operation === "read" ? "read" : "write"](segment.slice(), remote);
      await queue.wait();
    }
    return result;
  }

  async function checkTransfer(): Promise<CallResult> {
    const array = segment.view(arrayOf(type));
    const receives = idle === (operation === "write");
    const pattern = inputPattern({ type, op: undefined, size }, receives ? remote.rank : rank);
    await group.barrier();
    if (receives) bytesOf(array).fill(POISON);
    else fill(array, pattern);
    await group.barrier();
    await start();
    await group.barrier();
    const difference = firstDifference(array, pattern, 0);
    if (!difference) return result;
    const { index, expected } = difference;
    throw wrong(rank, `${operation} of ${formatBytes(bytes)}: element ${index} is ${array[index]}, not ${expected}`);
  }

  return {
    bytes,
    idle,
    start,
    check: operation === "atomics" ? start : checkTransfer,
    prepareToRepeat: () => {},
    async free() {
      await group.barrier();
      await segment.delete();
    },
  };
}
