import { InvalidArgumentError } from "commander";

/** The most that a typed array holds in Node 20. */
const MAX_BYTES = 2 ** 32;
const STEP = 4;

function parseSize(text: string): number {
  const match = /^\s*(\d+(?:\.\d+)?)\s*(?:([kmg])i?)?b?\s*$/i.exec(text);
  const bytes = match ? Math.round(Number(match[1]) * 1024 ** " kmg".indexOf(match[2]?.toLowerCase() ?? " ")) : 0;
  if (bytes >= 1 && bytes <= MAX_BYTES) return bytes;
  throw new InvalidArgumentError(`${JSON.stringify(text)} is not a size from 1 byte to 4G, such as 512, 64K or 16M.`);
}

/** A list such as "8,1K-16M", in which a range goes up in steps of four times. Units are powers of 1024. */
export function parseSizes(list: string): number[] {
  return list.split(",").flatMap((item) => {
    const [first, last = first, ...extra] = item.split("-").map(parseSize) as [number, ...number[]];
    if (last < first || extra.length > 0) throw new InvalidArgumentError("Write a range as SMALLEST-LARGEST.");
    const sizes = [];
    for (let bytes = first; bytes < last; bytes *= STEP) sizes.push(bytes);
    return [...sizes, last];
  });
}
