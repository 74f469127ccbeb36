// The pool's index, as it is stored: a line with the format and a checksum, then JSON. docs/clients/pool.md describes it.
import { createHash } from "node:crypto";
import { z } from "zod";
import { OfframpError } from "../../common/errors.js";
import { inOrder, sizeOf, type Extent } from "./space.js";

const FORMAT = 1;
/** The largest page of an Arm kernel. Every extent starts and ends on a multiple of it. */
export const BLOCK_BYTES = 64 * 1024;

export interface IndexEntry {
  readonly user: string;
  readonly name: string;
  readonly length: number;
  readonly createdMs: number;
  readonly extents: readonly Extent[];
}

export interface Index {
  readonly regionBytes: number;
  readonly segments: readonly IndexEntry[];
}

const blocks = z.int().nonnegative().multipleOf(BLOCK_BYTES);
const schema = z.object({
  regionBytes: blocks.positive(),
  segments: z.array(
    z.object({
      user: z.string(),
      name: z.string(),
      length: z.int().nonnegative(),
      createdMs: z.int().nonnegative(),
      extents: z.array(z.tuple([blocks, blocks.positive()])).min(1),
    }),
  ),
});

export const keyOf = ({ user, name }: { user: string; name: string }): string => JSON.stringify([user, name]);

const headerOf = (body: Uint8Array): string =>
  `offramp-pool ${FORMAT} ${createHash("sha256").update(body).digest("hex")}\n`;
const HEADER_BYTES = headerOf(new Uint8Array()).length;

/** Padded with spaces to a multiple of `unit`, as a file in hugetlbfs must be. */
export function encodeIndex({ regionBytes, segments }: Index, unit: number): Buffer {
  const json = JSON.stringify({
    regionBytes,
    segments: segments.map(({ user, name, length, createdMs, extents }) => ({
      user,
      name,
      length,
      createdMs,
      extents,
    })),
  });
  const bytes = Buffer.alloc(Math.ceil((HEADER_BYTES + Buffer.byteLength(json)) / unit) * unit, " ");
  bytes.write(json, HEADER_BYTES);
  bytes.write(headerOf(bytes.subarray(HEADER_BYTES)));
  return bytes;
}

export function decodeIndex(bytes: Buffer, file: string): Index {
  const refuse = (fault: string, remedy = "restore the pool's folder from a copy"): never => {
    const message = `${file} ${fault}, and was left as it is; ${remedy}, or move that folder away to start an empty pool`;
    throw new OfframpError("FAILED_PRECONDITION", message);
  };
  const header = bytes.toString("latin1", 0, HEADER_BYTES);
  const format = Number(/^offramp-pool (\d+)\s/.exec(header)?.[1]);
  if (format > FORMAT) refuse(`has format ${format}, which is newer than this Offramp's ${FORMAT}`, "upgrade Offramp");
  const body = bytes.subarray(HEADER_BYTES);
  if (header !== headerOf(body)) refuse(`is damaged: ${format ? "its checksum is wrong" : "it has no header"}`);
  let index: Index;
  try {
    index = schema.parse(JSON.parse(body.toString()));
  } catch {
    return refuse("is damaged: it does not list segments");
  }
  return isSound(index) ? index : refuse("is damaged: its segments clash, or do not fit their space");
}

function isSound({ segments }: Index): boolean {
  const all = inOrder(segments.flatMap(({ extents }) => extents));
  return (
    all.every(([start, length], at) => start + length <= (all[at + 1]?.[0] ?? Infinity)) &&
    segments.every(({ length, extents }) => length <= sizeOf(extents)) &&
    new Set(segments.map(keyOf)).size === segments.length
  );
}
