// What `offramp bench` does.
import { connect } from "../../clients/typescript/index.js";
import { readLaunch } from "../../clients/typescript/local/launch.js";
import { OfframpError } from "../../common/errors.js";
import { DEFAULT_SOCKET } from "../../common/limits.js";
import { readLabFile } from "../lab/lab-file.js";
import { interruptibly } from "../lab/run.js";
import { formatHeading, formatRow } from "./format.js";
import { benchInLab } from "./in-lab.js";
import { measure } from "./measure.js";
import { OPERATIONS, type OperationName } from "./operations.js";
import type { Listener, Report, Settings } from "./settings.js";

export interface BenchFlags extends Omit<Settings, "operation"> {
  readonly ranksPerNode?: number;
  readonly json?: boolean;
}

function printJson({ operation, type, op, inPlace = false }: Settings, report: Report): void {
  const call = { operation, type, op: OPERATIONS[operation].reduces ? op : null, inPlace };
  console.log(JSON.stringify({ ...call, ...report }, null, 2));
}

async function benchAsRank(settings: Settings, listener: Listener): Promise<Report> {
  const socket = process.env.OFFRAMP_SOCKET || DEFAULT_SOCKET;
  const client = await connect({ socket });
  try {
    return await measure(client, socket, { name: "bench" }, settings, listener);
  } finally {
    await client.close();
  }
}

/** Returns an exit status. */
export async function runBench(
  operation: OperationName,
  { ranksPerNode, json, ...flags }: BenchFlags,
): Promise<number> {
  const settings = { operation, ...flags };
  const table: Listener = json
    ? {}
    : { setup: (setup) => console.log(formatHeading(settings, setup)), row: (row) => console.log(formatRow(row)) };
  const launch = readLaunch(process.env);
  // A launch of one task, such as `srun --pty bash`, is just a shell that the lab runs in, so the lab is used.
  const lab = (launch.size() ?? 1) === 1 ? readLabFile() : undefined;
  if (lab) {
    return interruptibly(async (signal) => {
      const report = await benchInLab(lab, settings, { ...table, ranksPerNode, signal });
      if (json) printJson(settings, report);
      return 0;
    });
  }

  if (launch.size() === undefined) {
    throw new OfframpError(
      "FAILED_PRECONDITION",
      "bench needs ranks. Run it in a lab, or under srun, mpirun or torchrun, or with RANK and WORLD_SIZE set:\n" +
        `  offramp lab -- offramp bench ${operation}\n  srun --nodes 2 offramp bench ${operation}`,
    );
  }
  if (ranksPerNode !== undefined) {
    throw new OfframpError("INVALID_ARGUMENT", "--ranks-per-node is for a lab; here the launcher places the ranks");
  }
  const prints = launch.rank() === 0;
  const report = await benchAsRank(settings, prints ? table : {});
  if (prints && json) printJson(settings, report);
  return 0;
}
