// Encodes and checks the pool's index. This header also defines format 1 of a pool's folder, which holds these files:
//
//   offramp-pool.0, .1, ...  Data only. Byte n of the pool is in file floor(n / regionBytes). The last may be shorter.
//   offramp-pool.index       The list of segments and their extents.
//   offramp-pool.spare       Space reserved for the next index. It is never read.
//
// The index is UTF-8. Its first line has the word "offramp-pool", the format, and the SHA-256 of everything after that
// line, in hex. Every later format will start with the same word and a higher number. JSON follows, padded with spaces
// so that the file is a whole number of pages:
//
//   offramp-pool 1 a0b99bd8c050143a364f02287a3cba8f21a3a69673b1e0732f49baee55085333
//   {"regionBytes":131072,"segments":[
//     {"user":"ann","name":"notes","length":39,"createdMs":1798208314525,"extents":[[65536,65536]]},
//     {"user":"bob","name":"étape/7","length":163840,"createdMs":1798208314623,"extents":[[0,65536],[131072,131072]]}]}
//
// The JSON is on one line in the file. A segment is the first `length` bytes of its `extents`, in their order. An
// extent is a start and a length in the pool, both multiples of 65,536, and no two extents overlap. `createdMs` counts
// from the Unix epoch.
//
// A change syncs the segment's bytes, writes and syncs the spare, renames it over the index, and syncs the folder. Only
// then is any space reused. So a crash leaves nothing to repair, and a wrong checksum means real damage.
import { createHash } from "node:crypto";
import { z } from "zod";
import { OfframpError } from "../../common/errors.js";
import { inOrder, sizeOf, type Extent } from "./space.js";

const FORMAT = 1;
/** The largest page size of an Arm kernel. Every extent starts and ends on a multiple of it. */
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
  return isConsistent(index) ? index : refuse("is damaged: its segments clash, or do not fit their space");
}

function isConsistent({ segments }: Index): boolean {
  const all = inOrder(segments.flatMap(({ extents }) => extents));
  return (
    all.every(([start, length], at) => start + length <= (all[at + 1]?.[0] ?? Infinity)) &&
    segments.every(({ length, extents }) => length <= sizeOf(extents)) &&
    new Set(segments.map(keyOf)).size === segments.length
  );
}
