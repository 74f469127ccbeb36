import { createCipheriv } from "node:crypto";

/** Bytes that depend on their version and their place. Version 0 is zeros. */
export function contentOf(version, length) {
  const [key, zeros] = [Buffer.alloc(16), Buffer.alloc(length)];
  key.writeUInt32LE(version);
  return version === 0 ? zeros : createCipheriv("aes-128-ctr", key, Buffer.alloc(16)).update(zeros);
}
