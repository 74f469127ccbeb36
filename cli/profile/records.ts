// What clients/mpi/profile/output.cc writes for each rank. Times are in nanoseconds.
import { createReadStream } from "node:fs";
import { createInterface } from "node:readline";

export interface Label {
  name: string;
  /** The function that made the communicator, or "". */
  origin: string;
  size: number;
  /** Distinguishes communicators that have the same name, origin and size. */
  members: string;
}

/** One call's time inside MPI, and the wait that offloading would leave: at defaults, and with floats offloaded too. */
export type Sample = [inside: number, exposed: number, exposedWithFloats: number];

export interface RankRow {
  call: string;
  kind: "candidate" | "float-candidate" | "collective" | "point-to-point" | "other";
  /** The shim's reason for leaving the calls to MPI, or "". */
  reason: string;
  blocking: boolean;
  label: number;
  /** The number of binary digits in each call's bytes. */
  sizeClass: number;
  calls: number;
  bytes: number;
  inside: number;
  compute: number;
  hidden: number;
  /** Every rank samples the same calls. */
  samples: Sample[];
}

export interface RankRecord {
  rank: number;
  wall: number;
  compute: number;
  ranksPerDpu: number;
  untracked: number;
  isTraceCut: boolean;
  labels: Label[];
  rows: RankRow[];
  events: [row: number, start: number, end: number, bytes: number, isRequest: 0 | 1][];
}

/** Bytes that are not UTF-8 become U+FFFD. */
const fromHex = (hex: string): string => Buffer.from(hex, "hex").toString();

export async function* readRecords(file: string): AsyncGenerator<RankRecord> {
  for await (const line of createInterface({ input: createReadStream(file) })) {
    const record = JSON.parse(line) as RankRecord;
    for (const label of record.labels) label.name = fromHex(label.name);
    for (const row of record.rows) row.reason = fromHex(row.reason);
    yield record;
  }
}

/** "MPI_COMM_WORLD (4)", or "from Comm_split (2)" for one with no name. */
export function nameOf({ name, origin, size }: Pick<Label, "name" | "origin" | "size">): string {
  return size === 0 ? name : `${name || (origin ? `from ${origin}` : "unnamed")} (${size})`;
}
