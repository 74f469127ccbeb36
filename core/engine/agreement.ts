// The round that opens every collective: Bruck's allgather between the engines, in ceil(log2 n) steps. Its pattern
// depends on nothing in the call, so engines that disagree about the call still complete it, and all learn that they do.
import type { Round } from "../../proto/internal.js";
import type { GroupPeers } from "./peers.js";

const NOTHING = new Uint8Array();

export interface Opening {
  readonly signature: Uint8Array;
  readonly disputed: boolean;
  readonly part: Uint8Array;
}

/** Gets every engine's part, by engine; or nothing, if the call is disputed. */
type Closing = (parts: Uint8Array[] | undefined) => void;

export class Agreement {
  private step = 0;
  private disputed = false;
  private signature: Uint8Array = NOTHING;
  /** Ours, then those of the engines after us. */
  private readonly parts: Uint8Array[] = [];
  /** By step: a peer may be ahead of us. */
  private readonly arrived: Round[] = [];
  private closing: Closing | undefined;

  constructor(
    private readonly peers: GroupPeers,
    private readonly sequence: number,
    private readonly inquest: boolean,
  ) {}

  /** The engine that this round is waiting for. */
  get awaited(): number | undefined {
    return this.closing && this.peers.at(2 ** this.step);
  }

  open({ signature, disputed, part }: Opening, closing: Closing): void {
    this.signature = signature;
    this.disputed = disputed;
    this.parts.push(part);
    this.closing = closing;
    this.sendStep();
    this.advance();
  }

  receive(round: Round): void {
    this.arrived[round.step] = round;
    this.advance();
  }

  /** How many parts cross in this step. */
  private get width(): number {
    return Math.min(2 ** this.step, this.peers.count - 2 ** this.step);
  }

  private sendStep(): void {
    if (this.width <= 0) return;
    const { sequence, step, signature, disputed, inquest } = this;
    const parts = this.parts.slice(0, this.width);
    const worthSending = !disputed && parts.some((part) => part.length > 0);
    const round = { sequence, step, signature, disputed, inquest, parts: worthSending ? parts : [] };
    this.peers.send(this.peers.at(-(2 ** step)), { $case: "round", round });
  }

  private advance(): void {
    const { closing, parts, peers } = this;
    if (!closing) return;
    while (this.width > 0) {
      const round = this.arrived[this.step];
      if (!round) return;
      this.disputed ||= round.disputed || Buffer.compare(round.signature, this.signature) !== 0;
      for (let index = 0; index < this.width; index++) parts.push(round.parts[index] ?? NOTHING);
      this.step++;
      this.sendStep();
    }
    this.closing = undefined;
    const firstEngine = peers.count - peers.self;
    closing(this.disputed ? undefined : [...parts.slice(firstEngine), ...parts.slice(0, firstEngine)]);
  }
}
