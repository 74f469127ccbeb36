import { OfframpError, messageOf } from "../../../common/errors.js";
import { formatAddress, type Address } from "../../../common/grpc/grpc.js";
import { WRITABLE, system } from "../../native/system.js";
import { Countdown } from "../countdown.js";

/** This need not follow the silence limit, as the peer's kernel completes a connect even if its agent has stalled. */
const CONNECT_SECONDS = 3;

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
      deadline.stop();
      watch.close();
      resolve();
    });
    const deadline = new Countdown(CONNECT_SECONDS, () => {
      watch.close();
      reject(new Error(`no answer in ${CONNECT_SECONDS} s`));
    });
    watch.want(WRITABLE);
  });
}
