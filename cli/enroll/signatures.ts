// Signatures by which a host proves that it holds a key. The purpose is signed too, so a signature cannot be reused for
// another purpose.
import { sign, verify, type KeyObject } from "node:crypto";

type Purpose = "application" | "challenge";

const message = (purpose: Purpose, data: Uint8Array): Buffer =>
  Buffer.concat([Buffer.from(`offramp enroll ${purpose}\0`), data]);

export const signAs = (purpose: Purpose, data: Uint8Array, key: KeyObject): Buffer =>
  sign("sha256", message(purpose, data), key);

export const isSignedAs = (purpose: Purpose, data: Uint8Array, key: KeyObject, signature: Uint8Array): boolean =>
  verify("sha256", message(purpose, data), key, signature);
