// Sending without a copy. The kernel is lent the payload's pages, and reads them until the other side has the bytes.
import { constants } from "node:os";
import { system } from "../native/system.js";

/** Below this, the two further system calls cost more than the copy. */
export const LEAST_LENT_BYTES = 128 * 1024;

/** What `splice` says where a sandbox or a kernel does not allow it. */
const REFUSALS = [constants.errno.EPERM, constants.errno.ENOSYS, constants.errno.EINVAL];
let refused = false;

/** A payload that will not change until the other side has read it. What `subarray` cuts from one is one too. */
class Lent extends Uint8Array {}

export const lent = ({ buffer, byteOffset, length }: Uint8Array): Uint8Array =>
  new Lent(buffer as ArrayBuffer, byteOffset, length);

/** As `writev`: returns the bytes that the socket took, or -errno. `splice` may raise SIGPIPE, which Node ignores. */
export function gather(socket: number, buffers: readonly Uint8Array[]): number {
  let loans: number[] | undefined;
  for (let index = 0; index < buffers.length; index++) if (buffers[index] instanceof Lent) (loans ??= []).push(index);
  if (!loans || refused) return system().writev(socket, buffers);
  const taken = system().lendv(socket, buffers, loans);
  if (!REFUSALS.includes(-taken)) return taken;
  // If a copy fails too, the fault is this connection's.
  const copied = system().writev(socket, buffers);
  refused = copied > 0;
  return copied;
}
