// One process's direct lane, at its DPU. The data plane reads the calls; see core/native/plane/direct/lane.h.
import { Call } from "../../../common/api.js";
import type { Admission, Frame } from "../../../common/agents/internal.js";
import { cancellation, refusalOverflow, unknownGroup } from "../../../common/calls/start-rules.js";
import type { CloseInfo, Link } from "../../links/link.js";
import type { NativeShape, LaneState } from "../../native/plane.js";
import type { LaneListener } from "../../plane/plane.js";
import type { EngineGroup } from "../engine-group.js";
import { checkCall, refusalOf, type Limits } from "./check.js";
import { DirectRank } from "./rank.js";

export class DirectLane implements LaneListener {
  /** Keyed by the process's own number for each group. */
  private readonly ranks = new Map<number, { rank: DirectRank; group: EngineGroup }>();
  private hostLost = false;

  constructor(
    private readonly link: Link,
    private readonly limits: Limits,
    /** Receives the lane's sends and receives, as Submit frames. */
    frame: (frame: Frame) => void,
    closed: (closure: CloseInfo) => void,
  ) {
    link.plane.lanes.set(link.id, this);
    link.handler = {
      frame,
      closed: (closure) => {
        closed(closure);
        if (!this.hostLost) for (const { rank, group } of this.ranks.values()) group.laneClosed(rank);
        this.dropIfDone();
      },
    };
  }

  admit(group: EngineGroup, admission: Admission): void {
    const { plane, id } = this.link;
    const { number } = admission;
    const rank = new DirectRank(this.link, admission, group.size, () => {
      // A number is free again as soon as its rank begins to leave.
      if (this.ranks.get(number)?.rank !== rank) return;
      this.ranks.delete(number);
      plane.native.dismiss(id, number);
      this.dropIfDone();
    });
    this.ranks.set(number, { rank, group });
    plane.native.admit(id, number, group.peers.group, rank.rank);
    group.admit(rank);
  }

  /** Called when the host's agent is lost. The groups then end with that cause, not with the closing of the lane. */
  close(reason: string): void {
    this.hostLost = true;
    this.link.close(reason);
  }

  /** An exception from here closes the lane. */
  checkCall(state: LaneState, encoded: Buffer): NativeShape {
    const call = Call.decode(encoded);
    const { rank, group } = (state.admitted && this.ranks.get(state.group)) || {};
    try {
      if (!rank) throw unknownGroup(state.group);
      return checkCall(call, state, rank, this.limits);
    } catch (error) {
      const overflow = rank && refusalOverflow(rank.rank, state.refusals, error);
      if (overflow) group!.endFor(rank.rank, overflow);
      return refusalOf(call, error, rank);
    }
  }

  callCancelled(number: number): void {
    const member = this.ranks.get(number);
    member?.group.endFor(member.rank.rank, cancellation(member.rank.rank));
  }

  private dropIfDone(): void {
    const { plane, id, closure } = this.link;
    if (closure && this.ranks.size === 0 && plane.lanes.delete(id)) plane.driven.dropLane(id);
  }
}
