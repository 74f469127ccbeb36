/** The most holders of one share, however little each holds. This bounds the Pulls that an engine has in flight. */
export const MAX_HOLDERS = 1024;

interface Request {
  readonly bytes: number;
  readonly granted: () => void;
}

/** A first-come, first-served counting semaphore, such as for a part of the staging budget. */
export class Share {
  private readonly waiting = new Set<Request>();
  private held = 0;
  private holders = 0;
  private serving = false;

  constructor(private readonly bytes: number) {}

  /**
   * Returns a function that gives the bytes back, or cancels the wait. `granted` gets the same function, possibly at
   * once. A request larger than the whole share is granted when nobody else holds any.
   */
  take(bytes: number, granted: (giveBack: () => void) => void): () => void {
    let over = false;
    const giveBack = (): void => {
      if (over) return;
      over = true;
      if (!this.waiting.delete(request)) {
        this.held -= bytes;
        this.holders--;
      }
      this.serve();
    };
    const request = { bytes, granted: () => granted(giveBack) };
    this.waiting.add(request);
    this.serve();
    return giveBack;
  }

  private serve(): void {
    if (this.serving) return;
    this.serving = true;
    try {
      for (const request of this.waiting) {
        if (this.holders === MAX_HOLDERS || (this.holders > 0 && this.held + request.bytes > this.bytes)) return;
        this.waiting.delete(request);
        this.held += request.bytes;
        this.holders++;
        request.granted();
      }
    } finally {
      this.serving = false;
    }
  }
}

/**
 * A share of which each peer may hold at most a quarter, so that a frozen peer does not stall copies with the others.
 */
export class PeerShares {
  private readonly whole: Share;
  private readonly parts = new Map<string, { share: Share; users: number }>();

  constructor(private readonly bytes: number) {
    this.whole = new Share(bytes);
  }

  of(peer: string): Pick<Share, "take"> {
    return { take: (bytes, granted) => this.take(peer, bytes, granted) };
  }

  private take(peer: string, bytes: number, granted: (giveBack: () => void) => void): () => void {
    const part = this.parts.get(peer) ?? { share: new Share(this.bytes / 4), users: 0 };
    this.parts.set(peer, part);
    part.users++;
    let over = false;
    let ofWhole: (() => void) | undefined;
    let ofPart: (() => void) | undefined;
    const giveBack = (): void => {
      if (over) return;
      over = true;
      if (--part.users === 0) this.parts.delete(peer);
      ofWhole?.();
      ofPart!();
    };
    ofPart = part.share.take(bytes, (first) => {
      ofPart = first;
      ofWhole = this.whole.take(bytes, (second) => {
        ofWhole = second;
        granted(giveBack);
      });
    });
    return giveBack;
  }
}
