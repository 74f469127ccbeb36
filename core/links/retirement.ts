// Closing a fabric link that has fallen idle, without either side taking that for a loss. One side pauses and asks. The
// other closes the link if it is idle too, and else says to keep it. Whatever waited meanwhile goes over a new link.
import type { Frame, Retire } from "../../common/agents/internal.js";
import type { Link } from "./link.js";

export const SWEEP_MS = 10_000;
/** Sweeps, not time, as after a freeze the clock would outrun the frames that are waiting to be read. */
const SWEEPS_TO_ASK = 4;
/** Fewer, as the two sides' sweeps are out of step. */
const SWEEPS_TO_AGREE = 2;

export interface Retiree {
  /** Asks the groups to do without the link. Returns whether all can. */
  spare(): boolean;
  /** Whether no group has both engines. */
  unshared(): boolean;
  pause(): void;
  resume(): void;
  retire(): void;
}

export class Retirement {
  /** While set, nothing may be sent, and the link's closing is no loss. */
  paused = false;
  /** The other side has a new address. Jobs that follow closely would never leave the link idle for long enough. */
  outdated = false;
  private quietSweeps = 0;
  private transfers = 0;

  constructor(
    private readonly link: Link,
    private readonly peer: Retiree,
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

  /** Sees every frame. Returns whether it was one of its own. */
  takes({ body }: Frame): boolean {
    if (body?.$case === "retire" && !body.retire.keep) {
      if (this.paused || this.idleFor(SWEEPS_TO_AGREE, body.retire.outdated)) this.peer.retire();
      else this.say({ keep: true, outdated: false });
      return true;
    }
    this.used();
    // A frame that crossed the asking is no answer: the other side may have fallen idle since, and be closing.
    if (body?.$case !== "retire") return false;
    this.paused = false;
    this.peer.resume();
    return true;
  }

  /** The data plane uses the link unannounced. A grant, such as a ping's, would die with it. */
  private idleFor(sweeps: number, outdated: boolean): boolean {
    const { transfers, busy } = this.link.plane.native.activity(this.link.id);
    if (busy || transfers !== this.transfers) this.used();
    this.transfers = transfers;
    const quiet = this.quietSweeps >= sweeps || (outdated && !busy && this.peer.unshared());
    return quiet && this.peer.spare() && this.link.grants.length === 0;
  }

  private say(retire: Retire): void {
    this.link.send({ group: "", body: { $case: "retire", retire } });
  }
}
