// Compact encodings of sets and lists of ranks, for messages between agents.

export function toBitmap(ranks: Iterable<number>, size: number): Uint8Array {
  const bitmap = new Uint8Array(Math.ceil(size / 8));
  for (const rank of ranks) bitmap[rank >> 3]! |= 1 << (rank & 7);
  return bitmap;
}

export const inBitmap = (bitmap: Uint8Array, rank: number): boolean =>
  ((bitmap[rank >> 3] ?? 0) & (1 << (rank & 7))) !== 0;

/** Returns the ranks below `size`, in ascending order. */
export function fromBitmap(bitmap: Uint8Array, size: number): number[] {
  const ranks: number[] = [];
  for (let rank = 0; rank < size; rank++) if (inBitmap(bitmap, rank)) ranks.push(rank);
  return ranks;
}

/** 16 bits each, little-endian. */
export const pack = (numbers: readonly number[]): Uint8Array => {
  const bytes = Buffer.allocUnsafe(2 * numbers.length);
  numbers.forEach((number, at) => bytes.writeUInt16LE(number, 2 * at));
  return bytes;
};

export const unpack = (bytes: Uint8Array): number[] => Array.from(new Uint16Array(new Uint8Array(bytes).buffer));
