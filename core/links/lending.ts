// Sending without a copy. The kernel is lent the payload's pages, and reads them until the other side has the bytes.
import { system } from "../native/system.js";

/** Below this, the two further system calls cost more than the copy. */
export const LEAST_LENT_BYTES = 128 * 1024;

/** A payload that will not change until the other side has read it. What `subarray` cuts from one is one too. */
class Lent extends Uint8Array {}

export const lent = ({ buffer, byteOffset, length }: Uint8Array): Uint8Array =>
  new Lent(buffer as ArrayBuffer, byteOffset, length);

/** As `writev`: returns the bytes that the socket took, or -errno. */
export function gather(socket: number, buffers: readonly Uint8Array[]): number {
  let loans: number[] | undefined;
  for (let index = 0; index < buffers.length; index++) if (buffers[index] instanceof Lent) (loans ??= []).push(index);
  return loans ? system().lendv(socket, buffers, loans) : system().writev(socket, buffers);
}
