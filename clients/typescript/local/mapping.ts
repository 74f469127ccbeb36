// Maps the memory that an agent on this machine has allocated.
import { system } from "../../../core/native/system.js";
import { OfframpError, messageOf } from "../../../common/errors.js";
import { formatBytes } from "../../../common/units.js";
import type { Session } from "../session.js";

const exhausted = (bytes: number, cause: unknown): OfframpError =>
  new OfframpError("RESOURCE_EXHAUSTED", `cannot map ${formatBytes(bytes)}: ${messageOf(cause)}`, { cause });

/** The mapping has at least one byte. */
export async function openMapping(
  session: Session,
  token: Uint8Array,
  bytes: number,
): Promise<{ mapping: number; buffer: ArrayBuffer }> {
  let fd: number | undefined;
  await session.ask({ $case: "open", open: { token } }, { received: (descriptor) => (fd = descriptor) });
  if (fd === undefined) throw exhausted(bytes, "this process has too many open files");
  try {
    const mapping = system().mapShared(fd, Math.max(bytes, 1));
    return { mapping, buffer: system().view(mapping, 0, bytes) };
  } catch (cause) {
    throw exhausted(bytes, cause);
  } finally {
    system().close(fd);
  }
}
