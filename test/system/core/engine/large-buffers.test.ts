// Buffers of gigabytes. These need about 5 GiB of free memory.
import { readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { linksOr } from "../../../unit/core/groups/failures/support.js";
import { joinAll, useLab } from "../../../support/cluster.js";
import { noise } from "../../../support/model.js";
import { THOROUGH } from "../../../support/thorough.js";

const MIB = 2 ** 20;
const config = { limits: { memory_bytes: 3 * 2 ** 30 } };

/** Calls `visit` on each piece of an array, with as much of `tile` as the piece is long. */
function tiled<Array extends Uint8Array | Float32Array>(
  array: Array,
  tile: Array,
  visit: (piece: Array, tile: Array) => void,
) {
  for (let start = 0; start < array.length; start += tile.length) {
    const piece = array.subarray(start, start + tile.length) as Array;
    visit(piece, tile.subarray(0, piece.length) as Array);
  }
}

function wrongTiles<Array extends Uint8Array | Float32Array>(array: Array, expected: Array) {
  const bytes = ({ buffer, byteOffset, byteLength }: Array) => Buffer.from(buffer, byteOffset, byteLength);
  let wrong = 0;
  tiled(array, expected, (piece, tile) => (wrong += Number(!bytes(piece).equals(bytes(tile)))));
  return wrong;
}

/** Mapped segments count as RssShmem, which this leaves out. */
function residentBytes(pid: number) {
  const status = readFileSync(`/proc/${pid}/status`, "utf8");
  const kibibytes = (field: string) => Number(new RegExp(`^${field}:\\s+(\\d+) kB`, "m").exec(status)![1]);
  return 1024 * (kibibytes("RssAnon") + kibibytes("RssFile"));
}

// Prime, so that a chunk in the wrong place shows.
const TILE = 1_000_003;

describe.each(linksOr("dma"))("over %s", (link) => {
  const lab = useLab({ link, config });

  test("a broadcast of 2^31 + 8 bytes is exact", { timeout: 300_000 }, async () => {
    const ranks = await joinAll(lab(), 2, { callTimeoutMs: 240_000 });
    const arrays = await Promise.all(ranks.map(({ client }) => client.allocate(Uint8Array, 2 ** 31 + 8 + 1)));
    const messages = arrays.map((array) => array.subarray(0, -1));
    const pattern = noise("u8", TILE, 1) as Uint8Array;
    tiled(messages[1], pattern, (piece, tile) => piece.set(tile));
    arrays[1][2 ** 31 + 8] = 7;

    await Promise.all(ranks.map(({ group, rank }) => group.broadcast(messages[rank], { root: 1 })));
    expect(messages.map((message) => wrongTiles(message, pattern))).toEqual([0, 0]);
    expect(arrays.map((array) => array.at(-1))).toEqual([0, 7]);
    await Promise.all(ranks.map(({ client, rank }) => client.free(arrays[rank])));
  });
});

const SUMMED = (THOROUGH ? 2048 : 768) * MIB;

// Over tcp, it holds more.
describe.each(linksOr("tcp"))("over %s", (link) => {
  const lab = useLab({ link, config });

  test(`a DPU agent stays under 256 MiB during an allreduce of ${SUMMED / MIB} MiB`, { timeout: 300_000 }, async () => {
    const ranks = await joinAll(lab(), 2, { callTimeoutMs: 240_000 });
    const arrays = await Promise.all(ranks.map(({ client }) => client.allocate(Float32Array, SUMMED / 4)));
    const times = (factor: number) => Float32Array.from({ length: TILE }, (_, index) => factor * index);
    arrays.forEach((array, rank) => tiled(array, times(rank + 1), (piece, tile) => piece.set(tile)));

    const samples: number[] = [];
    const sampler = setInterval(() => samples.push(...lab().nodes.map(({ dpu }) => residentBytes(dpu!.pid))), 10);
    const calls = Promise.all(ranks.map(({ group, rank }) => group.allreduce(arrays[rank])));
    const results = await calls.finally(() => clearInterval(sampler));

    const peak = samples.reduce((a, b) => Math.max(a, b));
    console.log(`${link}: a DPU agent's peak was ${(peak / MIB).toFixed(0)} MiB, in ${samples.length} samples`);
    expect(results.map(({ executedOn }) => executedOn)).toEqual(["dpu", "dpu"]);
    expect(arrays.map((array) => wrongTiles(array, times(3)))).toEqual([0, 0]);
    expect(samples.length).toBeGreaterThan(10);
    expect(peak).toBeLessThan(256 * MIB);
    await Promise.all(ranks.map(({ client, rank }) => client.free(arrays[rank])));
  });
});
