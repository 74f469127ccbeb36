// An engine's worker threads, and the making of their branches. The main thread is stripe 0, and uses the trunks. The
// others start when a call first needs them, and end a while after the last group that could use them.
import { messageOf } from "../../../proto/errors.js";
import { parseAddress } from "../../../proto/grpc.js";
import type { Frame } from "../../../proto/internal.js";
import { digestOf, knock, newToken, type LinkKind } from "../../links/admission.js";
import { offerBranch, type Door } from "../../links/branches.js";
import type { Peer } from "../../links/fabric.js";
import type { Link } from "../../links/link.js";
import type { TcpLink } from "../../links/tcp-link.js";
import { system } from "../../native/system.js";
import type { Log } from "../../platform/log.js";
import type { End, Report } from "./messages.js";
import { Thread } from "./thread.js";

const IDLE_MS = 30_000;

/** A group with more than one stripe. While there is one, no thread ends: a peer may be counting on its branch. */
export interface Employer {
  report(stripe: number, report: Report): void;
  died(stripe: number, reason: string): void;
}

interface Trunk {
  readonly end: End;
  /** Where to dial, and from where. */
  readonly host: string;
  readonly from?: string;
  /** The tokens of branches that have been asked for, by stripe. */
  readonly tokens: Map<number, Uint8Array>;
}

export class Workers {
  private readonly threads = new Map<number, Thread>();
  private readonly employers = new Map<string, Employer>();
  private readonly trunks = new Map<Link, Trunk>();
  private homes = 0;
  private idle: NodeJS.Timeout | undefined;

  constructor(
    private readonly bootId: string,
    /** How many stripes this engine offers. */
    private readonly count: number,
    private readonly door: Door,
    private readonly log: Log,
  ) {}

  thread(stripe: number): Thread {
    let thread = this.threads.get(stripe);
    if (thread) return thread;
    if (stripe >= this.count) throw new RangeError(`a frame asked for stripe ${stripe} of ${this.count}`);
    const died = (reason: string): void => {
      this.log.error({ stripe, reason }, "a worker thread failed");
      this.threads.get(stripe)!.end();
      this.threads.delete(stripe);
      for (const employer of this.employers.values()) employer.died(stripe, reason);
    };
    const report = (report: Report): void => this.employers.get(report.group)?.report(stripe, report);
    this.threads.set(stripe, (thread = new Thread(stripe, { report, died }, this.log)));
    this.endWhenIdle();
    return thread;
  }

  employ(group: string, employer: Employer): void {
    this.employers.set(group, employer);
  }

  dismiss(group: string): void {
    if (this.employers.delete(group) && this.threads.size > 0) this.endWhenIdle();
  }

  /** The number by which threads know a home agent's link. */
  homeOf(link: Link): number {
    if (!this.trunks.has(link) && !link.closure) {
      const { remote: host, local: from } = (link as TcpLink).ends;
      this.trunks.set(link, { end: ++this.homes, host, from, tokens: new Map() });
    }
    return (this.trunks.get(link)?.end ?? 0) as number;
  }

  dialHome(link: Link, stripe: number): void {
    if (!link.closure) this.ask(link, stripe);
  }

  /** Every message needs both its ends, so it is enough that one of them dials. */
  dialPeer(peer: Peer, stripe: number, serial: number): void {
    peer.whenSettled((link) => {
      // By now the thread may have a newer branch to that engine, for another group.
      if (!link) return this.unlink(stripe, peer.agent.bootId, peer.reason, serial);
      this.notePeer(peer, link);
      if (this.bootId < peer.agent.bootId) this.ask(link, stripe);
    });
  }

  /** Whether the frame was about a branch. `peer` is unset if it came from a home agent. */
  takes(link: Link, body: Frame["body"], peer?: Peer): boolean {
    if (body?.$case === "branchOffer") this.dial(link, body.branchOffer.stripe, body.branchOffer.dataPort);
    else if (body?.$case === "branch" && peer) {
      const { stripe } = body.branch;
      offerBranch(this.door, link, body.branch, (fd) => this.handOver(link, stripe, fd, false));
      this.notePeer(peer, link);
      this.thread(stripe);
    } else return false;
    return true;
  }

  hasBranched(link: Link): boolean {
    return this.trunks.has(link);
  }

  /** Closes the branches of a trunk that has closed: a home agent's link, or that to the engine with this boot id. */
  prune(closed: Link | string, reason: string): void {
    // A thread may want a branch that we have yet to hear of.
    const ends = new Set<End>(typeof closed === "string" ? [closed] : []);
    for (const [link, { end }] of this.trunks) {
      if (link !== closed && end !== closed) continue;
      this.trunks.delete(link);
      ends.add(end);
    }
    for (const end of ends) for (const stripe of this.threads.keys()) this.unlink(stripe, end, reason);
  }

  private notePeer({ agent }: Peer, link: Link): void {
    if (this.trunks.has(link)) return;
    const { host } = parseAddress(agent.address, "the peer's address");
    this.trunks.set(link, { end: agent.bootId, host, tokens: new Map() });
  }

  private ask(link: Link, stripe: number): void {
    const { tokens } = this.trunks.get(link)!;
    if (tokens.has(stripe)) return;
    const token = newToken();
    tokens.set(stripe, token);
    link.send({ group: "", body: { $case: "branch", branch: { stripe, digest: digestOf(token) } } });
  }

  private dial(link: Link, stripe: number, port: number): void {
    const trunk = this.trunks.get(link);
    const token = trunk?.tokens.get(stripe);
    if (!trunk || !token) throw new RangeError("a branch was offered unasked");
    trunk.tokens.delete(stripe);
    knock({ host: trunk.host, port }, trunk.from, token).then(
      (fd) => this.handOver(link, stripe, fd, true),
      (error) => link.closure ?? this.unlink(stripe, trunk.end, messageOf(error)),
    );
  }

  private handOver(link: Link, stripe: number, fd: number, ours: boolean): void {
    const trunk = this.trunks.get(link);
    if (trunk) this.thread(stripe).order({ order: "link", end: trunk.end, kind: link.kind as LinkKind, fd, ours });
    else system().close(fd);
  }

  private unlink(stripe: number, end: End, reason: string, serial?: number): void {
    this.threads.get(stripe)?.order({ order: "unlink", end, reason, serial });
  }

  private endWhenIdle(): void {
    this.idle?.refresh();
    this.idle ??= setTimeout(() => {
      if (this.employers.size > 0) return;
      for (const thread of this.threads.values()) thread.end();
      this.threads.clear();
    }, IDLE_MS).unref();
  }
}
