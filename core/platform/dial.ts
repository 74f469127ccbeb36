import { OfframpError, messageOf } from "../../proto/errors.js";
import { formatAddress, type Address } from "../../proto/grpc.js";
import { WRITABLE, system } from "../native/system.js";

const CONNECT_MS = 3000;

/** Connects to an IP address, from the local address `from` if given, and returns the descriptor. */
export async function dial(to: Address, from?: string): Promise<number> {
  let fd: number | undefined;
  try {
    fd = system().connect(to.host, to.port, from);
    await writable(fd);
    system().checkConnected(fd);
    return fd;
  } catch (cause) {
    if (fd !== undefined) system().close(fd);
    throw new OfframpError("UNAVAILABLE", `cannot reach ${formatAddress(to)}: ${messageOf(cause)}`, { cause });
  }
}

function writable(fd: number): Promise<void> {
  return new Promise((resolve, reject) => {
    const watch = new (system().Watch)(system().duplicate(fd), () => {
      clearTimeout(deadline);
      watch.close();
      resolve();
    });
    const deadline = setTimeout(() => {
      watch.close();
      reject(new Error(`no answer in ${CONNECT_MS / 1000} s`));
    }, CONNECT_MS);
    watch.want(WRITABLE);
  });
}
