// A parent's end of one connection of a job's tree. However the connection ends, its last report is `done`.
import type { ClientDuplexStream, ServiceError } from "@grpc/grpc-js";
import { Side } from "../../common/api.js";
import { OfframpError, messageOf } from "../../common/errors.js";
import { fromStatus } from "../../common/grpc/grpc.js";
import { Heartbeat } from "../../common/grpc/heartbeat.js";
import type { SubtreeRequest, SubtreeResponse, OpenRequest } from "../../common/agents/internal.js";
import { parseIdentity } from "../platform/tls/identity.js";
import { acquireChannel, type PooledChannel } from "./channels.js";
import { endBy } from "./ends.js";
import { WINDOW_BYTES, weightOf } from "./output.js";
import { ranksOf } from "./placement.js";
import { checkSignal } from "./request.js";
import type { Child, Order, Report, JobContext } from "./context.js";

export interface ChildAgent {
  readonly name: string;
  readonly address: string;
  readonly expected?: { side: Side; node: string };
  readonly open: OpenRequest;
}

export class TreeConnection implements Child {
  readonly ranks: ReadonlySet<number>;
  private readonly channel: PooledChannel;
  private readonly stream: ClientDuplexStream<SubtreeRequest, SubtreeResponse>;
  private readonly heartbeat: Heartbeat;
  private phase: "opening" | "opened" | "started" | "done" = "opening";
  private uncredited = 0;

  constructor(
    private readonly child: ChildAgent,
    context: JobContext,
    private readonly report: (report: Report) => void,
  ) {
    const { address, expected, open } = child;
    this.ranks = new Set([open.own!, ...open.below].flatMap(ranksOf));
    this.channel = acquireChannel(address, context.credentials(expected));
    const stream = (this.stream = this.channel.client.subtree());
    const peer = `its agent at ${address}`;
    const lose = (how: string): void => this.lose(new OfframpError("UNAVAILABLE", `${peer} ${how}`));
    this.heartbeat = new Heartbeat(context.config.silence_seconds, () => stream.write({}), lose);
    stream.on("error", (error: ServiceError) => this.lose(fromStatus(error, peer)));
    // An "error" event is more specific, and may come just after "end".
    stream.on("end", () => setImmediate(() => lose("hung up")));
    stream.on("data", ({ body }: SubtreeResponse) => {
      this.heartbeat.heard();
      try {
        if (body && this.phase !== "done") this.onReport(body);
      } catch (error) {
        this.lose(error);
      }
    });
    this.order({ $case: "open", open });
  }

  order(body: Order): void {
    if (this.phase === "done") return;
    // The child has started nothing yet, so there is no need to wait for its reply.
    if (body.$case === "stop" && this.phase === "opening") return this.close();
    if (body.$case === "credit") this.uncredited -= body.credit;
    this.stream.write({ body });
  }

  /** If the stream does not end cleanly, the child kills its processes when it notices. */
  private close(reusable = false): void {
    if (this.phase === "done") return;
    this.phase = "done";
    this.heartbeat.stop();
    // A finished stream is ended, not cancelled: HTTP/2 servers treat many cancellations as an attack.
    if (reusable) this.stream.end();
    else this.stream.cancel();
    this.channel.release(reusable);
    this.report({ $case: "done", done: {} });
  }

  private onReport(report: Report): void {
    switch (report.$case) {
      case "done":
        return this.close(true);
      case "opened":
        this.checkRanks(report.opened.machines.flatMap(({ ranks }) => ranks));
        this.phase = "opened";
        break;
      case "started":
        this.phase = "started";
        break;
      case "output":
        if (this.uncredited >= WINDOW_BYTES) throw new OfframpError("INTERNAL", "its agent sent output without credit");
        this.uncredited += weightOf(report.output.pieces);
        break;
      case "signal":
        checkSignal(report.signal);
        break;
      case "question":
        this.checkRanks([report.question.rank]);
        report.question.fromDpu ||= !this.leadsToHost();
    }
    this.report(report);
  }

  private checkRanks(ranks: readonly number[]): void {
    if (ranks.every((rank) => this.ranks.has(rank))) return;
    throw new OfframpError("INTERNAL", "its agent reported on a rank outside its subtree");
  }

  private leadsToHost(): boolean {
    const identity = parseIdentity(this.stream.getAuthContext()?.sslPeerCertificate?.subjectaltname);
    return identity?.kind === "agent" && identity.side === Side.HOST;
  }

  private lose(error: unknown): void {
    if (this.phase === "done") return;
    const { name } = this.child;
    if (this.phase !== "started") this.report({ $case: "refused", refused: endBy(error, this.ranks, name) });
    else {
      const lost = new OfframpError("PEER_LOST", messageOf(error));
      this.report({ $case: "failed", failed: endBy(lost, this.ranks, `lost ${name}`) });
    }
    this.close();
  }
}
