import { messageOf } from "../../proto/errors.js";
import type { Frame, Span } from "../../proto/internal.js";
import { viewOf, type LocalSpan } from "../memory/region.js";
import { Link, type Done, type Loan } from "./link.js";

/** Between an engine and the segments of its own agent. Transfers are plain copies. */
export class LocalLink extends Link {
  readonly kind = "local";
  private other!: LocalLink;

  static pair(): [Link, Link] {
    const [near, far] = [new LocalLink(), new LocalLink()];
    near.other = far;
    far.other = near;
    return [near, far];
  }

  send(frame: Frame): void {
    // Never on the sender's stack, as with any other link.
    queueMicrotask(() => {
      try {
        if (!this.closure) this.other.handler?.frame(frame);
      } catch (error) {
        this.close(messageOf(error));
      }
    });
  }

  read(local: LocalSpan, remote: Span, done: Done): void {
    copy(this.other.resolve(remote), local, done);
  }

  write(local: LocalSpan, remote: Span, done: Done): void {
    copy(local, this.other.resolve(remote), done);
  }

  override lend(remote: Span): Loan | undefined {
    return loanOf(this.other.resolve(remote));
  }

  close(reason: string): void {
    this.finish({ reason, fenced: true });
    this.other.finish({ reason, fenced: true });
  }
}

export function loanOf(span: LocalSpan | undefined): Loan | undefined {
  span?.region.hold();
  return span && { span, end: () => span.region.drop() };
}

export function copy(from: LocalSpan | undefined, to: LocalSpan | undefined, done: Done): void {
  if (from && to) viewOf(to).set(viewOf(from));
  done(from !== undefined && to !== undefined);
}
