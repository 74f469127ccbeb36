// Asks how many collectives each rank has started, down a binomial tree of engines. Timeouts use the answer to name the
// late ranks. The query changes nothing, so `offramp status --groups` uses it too.
import type { Failure } from "../../common/api.js";
import { nameRanks } from "../../common/errors.js";
import type { RankProgress, End, ProgressReply, ProgressQuery } from "../../common/agents/internal.js";
import type { GroupPeers } from "./peers.js";

/** A parent waits longer than its children, so a silent engine hides only its own subtree. */
const replyTimeoutMs = (span: number): number => 750 + 250 * Math.ceil(Math.log2(span));

export class ProgressQueries {
  private asked = 0;
  private readonly waiting = new Map<number, (progress: RankProgress[]) => void>();

  constructor(
    private readonly peers: GroupPeers,
    private readonly ownProgress: () => RankProgress[],
  ) {}

  /** Collects from this engine and the next `span - 1`. The ranks of an engine that does not answer are left out. */
  async collect(span = this.peers.count): Promise<RankProgress[]> {
    const answers: Promise<RankProgress[]>[] = [];
    for (let distance = 1; distance < span; distance *= 2) {
      answers.push(this.ask(this.peers.at(distance), Math.min(distance, span - distance), replyTimeoutMs(span)));
    }
    return [...(await Promise.all(answers)).flat(), ...this.ownProgress()];
  }

  onProgressQuery(engine: number, { id, span }: ProgressQuery): void {
    void this.collect(span).then((progress) =>
      this.peers.send(engine, { $case: "progressReply", progressReply: { id, progress } }),
    );
  }

  onReply({ id, progress }: ProgressReply): void {
    this.waiting.get(id)?.(progress);
  }

  private ask(engine: number, span: number, timeoutMs: number): Promise<RankProgress[]> {
    const id = this.asked++;
    return new Promise((resolve) => {
      const answer = (progress: RankProgress[]): void => {
        clearTimeout(deadline);
        this.waiting.delete(id);
        resolve(progress);
      };
      // If this process stalled, the reply may be unread in the socket. setImmediate lets it be read first.
      const deadline = setTimeout(() => setImmediate(answer, []), timeoutMs);
      this.waiting.set(id, answer);
      this.peers.send(engine, { $case: "progressQuery", progressQuery: { id, span } });
    });
  }
}

/** The ranks not known to have started that call. */
export function notStarted(sequence: number, progress: readonly RankProgress[], size: number): number[] {
  const present = new Set(progress.filter(({ started }) => started > sequence).map(({ rank }) => rank));
  return Array.from({ length: size }, (_, rank) => rank).filter((rank) => !present.has(rank));
}

/** Adds to a timeout's message which of `ranks` never started the call, and which did not answer. */
export function withProgress(error: Failure, ranks: number[], { progress }: End): Failure {
  if (progress.length === 0) return error;
  const answered = new Set(progress.map(({ rank }) => rank));
  const absent = ranks.filter((rank) => answered.has(rank));
  const unheard = ranks.filter((rank) => !answered.has(rank));
  const findings = [
    ...(absent.length > 0 ? [`${nameRanks(absent)} never started it`] : []),
    ...(unheard.length > 0 ? [`no engine answered for ${nameRanks(unheard)}`] : []),
  ];
  const who = findings.join(", and ") || "every rank had started it, so raise timeoutMs";
  return { ...error, message: `${error.message}: ${who}`, ranks };
}

/** After a timeout, each call names the ranks that never started it, or else the ranks named by the timeout. */
export function errorForCall(end: End, sequence: number, size: number): Failure {
  if (end.progress.length === 0) return end.error!;
  const waiting = end.progress.some(({ started }) => started > sequence);
  const absent = waiting ? notStarted(sequence, end.progress, size) : [];
  return withProgress(end.error!, absent.length > 0 ? absent : end.error!.ranks, end);
}
