// Closes an idle fabric link without either side treating that as a loss. One side pauses and sends CloseIdle. The
// other side closes the link if it is idle too, and otherwise replies `keep`. Queued frames go over a new link.
import type { Frame, CloseIdle } from "../../common/agents/internal.js";
import type { Link } from "./link.js";

export const SWEEP_MS = 10_000;
/** Idleness is counted in sweeps, not time: after a freeze, timers fire before the waiting frames are read. */
const SWEEPS_TO_ASK = 4;
/** The side that agrees needs fewer sweeps, because the two sides' sweeps are not in step. */
const SWEEPS_TO_AGREE = 2;

export interface IdleHandler {
  /** Whether every group allows the link to close. */
  canCloseIdle(): boolean;
  /** Whether no group has both engines. */
  sharesNoGroup(): boolean;
  pause(): void;
  resume(): void;
  closeIdle(): void;
}

export class IdleCloser {
  /** While this is set, nothing may be sent, and a closed link is not a loss. */
  paused = false;
  /**
   * Set if the other side has a new address. The link then closes as soon as no group needs it, because back-to-back
   * jobs would never leave it idle for long enough.
   */
  outdated = false;
  private quietSweeps = 0;
  private transfers = 0;

  constructor(
    private readonly link: Link,
    private readonly peer: IdleHandler,
  ) {}

  used(): void {
    this.quietSweeps = 0;
  }

  sweep(): void {
    this.quietSweeps++;
    if (this.paused || !this.idleFor(SWEEPS_TO_ASK, this.outdated)) return;
    this.paused = true;
    this.peer.pause();
    this.say({ keep: false, outdated: this.outdated });
  }

  /** Called with every frame. Returns true if the frame was a CloseIdle. */
  handleFrame({ body }: Frame): boolean {
    if (body?.$case === "closeIdle" && !body.closeIdle.keep) {
      if (this.paused || this.idleFor(SWEEPS_TO_AGREE, body.closeIdle.outdated)) this.peer.closeIdle();
      else this.say({ keep: true, outdated: false });
      return true;
    }
    this.used();
    // Only `keep` resumes the link. Another frame may have crossed our request, and its sender may be closing by now.
    if (body?.$case !== "closeIdle") return false;
    this.paused = false;
    this.peer.resume();
    return true;
  }

  /**
   * Polls the data plane, whose transfers TypeScript does not see. A link with a grant, such as a ping's, is not idle.
   */
  private idleFor(sweeps: number, outdated: boolean): boolean {
    const { transfers, busy } = this.link.plane.native.activity(this.link.id);
    if (busy || transfers !== this.transfers) this.used();
    this.transfers = transfers;
    const quiet = this.quietSweeps >= sweeps || (outdated && !busy && this.peer.sharesNoGroup());
    return quiet && this.peer.canCloseIdle() && this.link.grants.length === 0;
  }

  private say(closeIdle: CloseIdle): void {
    this.link.send({ group: "", body: { $case: "closeIdle", closeIdle } });
  }
}
