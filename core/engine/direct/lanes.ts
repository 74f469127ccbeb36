// The direct lanes of one host's processes, at its DPU. The host's agent identifies a process and requests a lane. The
// DPU dials the host, as it does for a secondary connection, and the host's agent passes the socket to the process.
import { messageOf } from "../../../common/errors.js";
import type { Frame, LaneOffer, LaneRequest } from "../../../common/agents/internal.js";
import { digestOf, dialWithToken, newToken } from "../../links/admission.js";
import { Link } from "../../links/link.js";
import type { Log } from "../../platform/log.js";
import type { EngineGroup } from "../engine-group.js";
import type { Body } from "../peers.js";
import { DirectLane } from "./lane.js";

export interface LaneGroups {
  find(id: string): EngineGroup | undefined;
  /** Handles a frame from a lane. */
  frame(lane: Link, frame: Frame): void;
}

export class DirectLanes {
  /** Both maps are keyed by the host's number for the lane. */
  private readonly requested = new Map<number, { request: LaneRequest; token: Uint8Array }>();
  private readonly open = new Map<number, DirectLane>();

  constructor(
    private readonly home: Link,
    private readonly groups: LaneGroups,
    private readonly log: Log,
  ) {}

  /** Called with every frame from the host. Returns true if the frame was about direct lanes. */
  handleFrame({ group: id, body }: Frame): boolean {
    if (body?.$case === "laneRequest") {
      const [request, token] = [body.laneRequest, newToken()];
      this.requested.set(request.lane, { request, token });
      this.tell({ $case: "laneDigest", laneDigest: { lane: request.lane, digest: digestOf(token), whyNot: "" } });
    } else if (body?.$case === "laneOffer") {
      void this.dial(body.laneOffer);
    } else if (body?.$case === "admission") {
      const { rank } = body.admission;
      const [lane, group] = [this.open.get(body.admission.lane), this.groups.find(id)];
      const admitted = lane !== undefined && group?.homeOf(rank) === this.home;
      if (admitted) lane.admit(group, body.admission);
      this.tell({ $case: "admissionReply", admissionReply: { rank, admitted } }, id);
    } else if (body?.$case === "callTotals") {
      this.tell({ $case: "callTotals", callTotals: { totals: this.home.plane.native.takeTotals() } });
    } else {
      return false;
    }
    return true;
  }

  close(reason: string): void {
    for (const lane of this.open.values()) lane.close(reason);
  }

  private tell(body: Body, group = ""): void {
    this.home.send({ group, body });
  }

  private async dial({ lane: id, dataPort: port }: LaneOffer): Promise<void> {
    const { home } = this;
    try {
      const { request, token } = this.requested.get(id)!;
      this.requested.delete(id);
      const socket = await dialWithToken({ host: home.ends.remote, port }, home.ends.local, token);
      const link = Link.toProcess(home, socket, request);
      const lane = new DirectLane(
        link,
        request,
        (frame) => this.groups.frame(link, frame),
        ({ reason, hungUp }) => {
          this.open.delete(id);
          if (!hungUp && !home.closure)
            this.log.info({ user: request.user, pid: request.pid, reason }, "closed a direct lane");
        },
      );
      this.open.set(id, lane);
      if (home.closure) lane.close(home.closure.reason);
    } catch (error) {
      this.tell({ $case: "laneDigest", laneDigest: { lane: id, digest: new Uint8Array(), whyNot: messageOf(error) } });
    }
  }
}
