// Opens direct lanes, over which a session's ranks call their DPUs. This agent then sees none of their calls.
import { totalmem } from "node:os";
import type { Admit, Admitted, Failure, LaneLost } from "../../common/api.js";
import { OfframpError, messageOf } from "../../common/errors.js";
import { MAX_TEXT_LENGTH } from "../../common/limits.js";
import { lossOf } from "../../common/calls/start-rules.js";
import { DIRECT_VERSION } from "../../common/versions.js";
import type { DirectPort } from "../groups/direct-port.js";
import type { Membership } from "../groups/membership.js";
import type { Memberships } from "./memberships.js";

const MEMORY_BYTES = totalmem();

const notDirect = (why: string): OfframpError => new OfframpError("FAILED_PRECONDITION", why);

interface Lane {
  readonly opened: Promise<number>;
  /** Whether the lane's socket has been passed to the process. */
  passed: boolean;
}

export class DirectLanes {
  private readonly lanes = new Map<DirectPort, Lane>();
  /** Why the process could not use a lane to that DPU. Remembered because each retry could be as slow to fail. */
  private readonly declined = new WeakMap<DirectPort, string>();
  /** A membership may ask for admission only once. */
  private readonly asked = new WeakSet<Membership>();
  private closed = false;

  constructor(
    private readonly caller: { user: string; pid: number },
    private readonly memberships: Memberships,
    private readonly maxCalls: number,
  ) {}

  /** Records the reason that a rank gives for not being direct. */
  decline({ group, whyNot }: Admit): void {
    const membership = this.memberships.find(group);
    const { direct } = membership.port;
    const why = whyNot.slice(0, MAX_TEXT_LENGTH);
    if (direct && !membership.whyNotDirect) this.declined.set(direct, why);
    membership.whyNotDirect = why;
  }

  /** The caller must send `socket` with the response, and must not close it. */
  async admit({ group, version }: Admit): Promise<{ admitted: Admitted; socket: number | undefined }> {
    const membership = this.memberships.find(group);
    if (this.asked.has(membership) || membership.directLane)
      throw notDirect(`group ${group} has asked to be direct already`);
    this.asked.add(membership);
    try {
      const port = this.portFor(membership, version);
      // Try twice, because the lane may have closed since it was last used.
      const tryAdmission = (): Promise<Admitted | undefined> =>
        port.withAdmissionSlot(() => this.admitOnce(port, membership, group));
      const admitted = (await tryAdmission()) ?? (await tryAdmission());
      if (!admitted) throw notDirect("its DPU did not admit it");
      return { admitted, socket: admitted.opened ? port.socketOf(admitted.lane) : undefined };
    } catch (error) {
      membership.whyNotDirect = messageOf(error);
      throw error;
    }
  }

  /** Resolves with the error that the group has ended with. */
  lost({ group, reason }: LaneLost): Promise<Failure> {
    const membership = this.memberships.find(group);
    const { rank, port } = membership;
    return membership.endAndWait(
      lossOf(rank, `its lane to ${port.agent().name} broke: ${reason.slice(0, MAX_TEXT_LENGTH)}`),
    );
  }

  close(): void {
    this.closed = true;
    for (const [port, lane] of this.lanes) this.drop(port, lane);
  }

  private portFor({ port: { direct, link }, whyNotDirect }: Membership, version: number): DirectPort {
    if (!direct) throw notDirect(whyNotDirect);
    if (version !== DIRECT_VERSION) {
      throw notDirect(
        `its libofframp speaks direct version ${version} and this agent ${DIRECT_VERSION}; upgrade the older`,
      );
    }
    if (link.kind === "dma" && !this.caller.pid)
      throw notDirect("its process is in a namespace that the lab cannot see");
    const declined = this.declined.get(direct);
    if (declined) throw notDirect(declined);
    return direct;
  }

  private async admitOnce(port: DirectPort, membership: Membership, number: number): Promise<Admitted | undefined> {
    if (this.closed) return undefined;
    const terms = { user: this.caller.user, pid: this.caller.pid, maxCalls: this.maxCalls, maxBytes: MEMORY_BYTES };
    const lane = this.lanes.get(port) ?? { opened: port.open(terms), passed: false };
    this.lanes.set(port, lane);
    const id = await lane.opened.catch((error) => {
      this.drop(port, lane);
      throw notDirect(`its DPU cannot open a lane: ${messageOf(error)}`);
    });
    const admitted = await membership.admit(id, number);
    if (admitted === undefined) throw notDirect("its group has ended");
    if (!admitted || port.socketOf(id) === undefined) return void this.drop(port, lane);
    const opened = !lane.passed;
    lane.passed = true;
    return { lane: id, opened, trafficClass: membership.port.link.plane.trafficClass };
  }

  private drop(port: DirectPort, lane: Lane): void {
    if (this.lanes.get(port) === lane) this.lanes.delete(port);
    lane.opened.then(
      (id) => port.hangUp(id),
      () => {},
    );
  }
}
