// Joins the ranks' records into one profile, which is also what --json writes.
import { Estimate } from "./estimate.js";
import type { Label, RankRecord, RankRow } from "./records.js";

/** Calls and bytes are sums over the ranks. Times are means over all of the job's ranks, so that rows add up. */
export interface Row {
  call: string;
  communicator: Omit<Label, "members"> | null;
  /** Each call's bytes are at least this, and less than twice this. */
  sizeFrom: number;
  calls: number;
  bytes: number;
  seconds: number;
  /** Compute between starts and completions. It is null for a blocking call. */
  computeSeconds: number | null;
  offloaded: boolean;
  /** Why the calls stay with MPI. It is null if they are offloaded, or move no data. */
  reason: string | null;
  gainSeconds: number;
  gainWithFloatsSeconds: number;
  hideableSeconds: number;
}

export interface Part {
  seconds: number;
  /** The fraction of the run, from 0 to 1. */
  share: number;
}

export interface Model {
  latencySeconds: number;
  bytesPerSecond: number;
  ranksPerDpu: number;
}

export interface Profile {
  command: string[];
  /** From MPI_Init to MPI_Finalize. */
  seconds: number;
  inMpi: Part;
  gain: Part;
  /** It is negative if OFFRAMP_MPI_FLOATS=1 would slow the program down. */
  gainWithFloats: Part;
  /** What offloading Isend and Irecv could hide. */
  hideable: Part;
  model: Model;
  ranks: { seconds: number; computeSeconds: number; hideableSeconds: number }[];
  /** The longest first. */
  rows: Row[];
  notes: string[];
}

const NO_GAIN = "no gain: a DPU would leave as much to wait for as MPI takes";
const SECOND = 1e9;

export const sum = <Item>(items: readonly Item[], value: (item: Item) => number): number =>
  items.reduce((total, item) => total + value(item), 0);

function reasonOf({ kind, reason }: RankRow): string | null {
  if (kind === "other") return null;
  if (kind === "point-to-point") return "point-to-point calls are not offloaded";
  return kind === "candidate" ? NO_GAIN : reason || "the shim does not offload this call";
}

function entry<Value>(map: Map<string, Value>, key: unknown[], make: () => Value): Value {
  const text = JSON.stringify(key);
  return map.get(text) ?? map.set(text, make()).get(text)!;
}

/** Takes one rank at a time, and keeps no rank's rows. */
export class Summary {
  private readonly rows = new Map<string, Row>();
  private readonly estimates = new Map<string, Estimate<Row>>();
  private readonly ranks: Profile["ranks"] = [];
  private ranksPerDpu = 1;
  private untracked = 0;

  add(record: RankRecord): void {
    const collectives = new Map<Estimate<Row>, [Row, RankRow][]>();
    for (const own of record.rows) {
      // A persistent request that was never started.
      if (own.calls === 0) continue;
      const label = record.labels[own.label]!;
      const row = this.rowFor(own, label);
      row.calls += own.calls;
      row.bytes += own.bytes;
      row.seconds += own.inside / SECOND;
      row.hideableSeconds += own.hidden / SECOND;
      if (row.computeSeconds !== null) row.computeSeconds += own.compute / SECOND;
      if (own.kind === "other" || own.kind === "point-to-point") continue;
      const estimate = entry(this.estimates, [own.call, label], () => new Estimate<Row>(label.size));
      collectives.set(estimate, [...(collectives.get(estimate) ?? []), [row, own]]);
    }
    for (const [estimate, rows] of collectives) estimate.addRank(rows);
    this.ranks.push({
      seconds: record.wall / SECOND,
      computeSeconds: record.compute / SECOND,
      hideableSeconds: sum(record.rows, (row) => row.hidden) / SECOND,
    });
    this.ranksPerDpu = Math.max(this.ranksPerDpu, record.ranksPerDpu);
    this.untracked += record.untracked;
  }

  /** Call it once, after the last rank. */
  finish(command: string[], dpu: Omit<Model, "ranksPerDpu">): Profile {
    const { ranks, ranksPerDpu, untracked } = this;
    for (const estimate of this.estimates.values()) {
      for (const [row, { atDefaults, withFloats }] of estimate.gains()) {
        row.gainSeconds += atDefaults / SECOND;
        row.gainWithFloatsSeconds += withFloats / SECOND;
      }
    }
    const rows = [...this.rows.values()].sort((a, b) => b.seconds - a.seconds);
    for (const row of rows) {
      for (const time of ["seconds", "gainSeconds", "gainWithFloatsSeconds", "hideableSeconds"] as const) {
        row[time] /= ranks.length;
      }
      if (row.computeSeconds !== null) row.computeSeconds /= ranks.length;
      if (row.gainSeconds > 0) [row.offloaded, row.reason] = [true, null];
    }
    const seconds = sum(ranks, (rank) => rank.seconds) / ranks.length;
    const part = (time: number): Part => ({ seconds: time, share: time / seconds });
    return {
      command,
      seconds,
      inMpi: part(seconds - sum(ranks, (rank) => rank.computeSeconds) / ranks.length),
      gain: part(sum(rows, (row) => row.gainSeconds)),
      gainWithFloats: part(sum(rows, (row) => row.gainWithFloatsSeconds)),
      hideable: part(sum(rows, (row) => row.hideableSeconds)),
      model: { ...dpu, ranksPerDpu },
      ranks,
      rows,
      notes: untracked ? [`${untracked} requests were not followed to their waits, as too many were pending.`] : [],
    };
  }

  private rowFor(own: RankRow, { name, origin, size }: Label): Row {
    const identity = {
      call: own.call,
      communicator: name || size ? { name, origin, size } : null,
      sizeFrom: own.sizeClass && 2 ** (own.sizeClass - 1),
      reason: reasonOf(own),
    };
    return entry(this.rows, [identity], () => ({
      ...identity,
      ...{ calls: 0, bytes: 0, seconds: 0, computeSeconds: own.blocking ? null : 0 },
      ...{ offloaded: false, gainSeconds: 0, gainWithFloatsSeconds: 0, hideableSeconds: 0 },
    }));
  }
}
