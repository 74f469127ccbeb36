import { createCipheriv } from "node:crypto";
import { writeSync } from "node:fs";

/** Bytes that depend on their version and their place. Version 0 is zeros. */
export function contentOf(version, length) {
  const [key, zeros] = [Buffer.alloc(16), Buffer.alloc(length)];
  key.writeUInt32LE(version);
  return version === 0 ? zeros : createCipheriv("aes-128-ctr", key, Buffer.alloc(16)).update(zeros);
}

/** Writes a draft as the data plane would, in two moves. */
export function fill(draft, bytes) {
  const half = Math.floor(bytes.length / 2);
  let at = 0;
  for (const { file, offset, length } of [...draft.placesOf(0, half), ...draft.placesOf(half, bytes.length - half)]) {
    at += writeSync(file, bytes, at, length, offset);
  }
}
