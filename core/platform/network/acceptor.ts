// Accepts TCP connections as plain descriptors. A node's ranks open hundreds of direct lanes, and a node:net socket
// would be the largest cost of each.
import { constants } from "node:os";
import { getSystemErrorName } from "node:util";
import { READABLE, system, type Watch } from "../../native/system.js";

/** When descriptors run out the listener stays readable, so accepting pauses to avoid a busy loop. */
const PAUSE_MS = 1000;
/** The most connections to accept before returning to the event loop. */
const MAX_BATCH = 16;

const { EAGAIN, EINTR, ECONNABORTED } = constants.errno;

export class Acceptor {
  private readonly watch: Watch;

  /** Takes ownership of `listener`. `accept` owns the descriptor that it is given. */
  constructor(listener: number, accept: (fd: number) => void, failed: (error: string) => void) {
    this.watch = new (system().Watch)(listener, () => {
      for (let count = 0; count < MAX_BATCH; count++) {
        const fd = system().accept(listener);
        if ([EAGAIN, EINTR, ECONNABORTED].includes(-fd)) return;
        if (fd < 0) {
          this.watch.want(0);
          setTimeout(() => this.watch.want(READABLE), PAUSE_MS).unref();
          return failed(getSystemErrorName(fd));
        }
        accept(fd);
      }
    });
    this.watch.want(READABLE);
  }

  close(): void {
    this.watch.close();
  }
}
