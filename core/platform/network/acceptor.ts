// Takes TCP connections as bare descriptors. A node:net socket costs more than all else that a direct lane needs, and
// a node's ranks open theirs in hundreds.
import { constants } from "node:os";
import { getSystemErrorName } from "node:util";
import { READABLE, system, type Watch } from "../../native/system.js";

/** Out of descriptors, the listener would stay ready, and spin. */
const PAUSE_MS = 1000;
/** Before other work gets a turn. */
const AT_ONCE = 16;

const { EAGAIN, EINTR, ECONNABORTED } = constants.errno;

export class Acceptor {
  private readonly watch: Watch;

  /** Takes over `listener`. `accept` owns the descriptor that it is given. */
  constructor(listener: number, accept: (fd: number) => void, failed: (error: string) => void) {
    this.watch = new (system().Watch)(listener, () => {
      for (let count = 0; count < AT_ONCE; count++) {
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
