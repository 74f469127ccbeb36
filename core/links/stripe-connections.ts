// Branches: further connections beside a link, their trunk, so that each of an engine's threads has its own. One side
// asks for a branch when a thread first needs it, and then dials it. Every transfer needs both sides, so that is enough.
import { messageOf } from "../../common/errors.js";
import type { Branch, BranchOffer, Frame } from "../../common/agents/internal.js";
import { MAX_STRIPES } from "../../common/limits.js";
import { digestOf, knock, newToken, type Admissions } from "./admission.js";
import type { Brancher, Link } from "./link.js";

/** Where an agent takes data connections. */
export interface Door {
  readonly admissions: Admissions;
  readonly dataPort: number;
}

export class BranchDialler implements Brancher {
  used = false;
  /** By stripe, from the asking until the branch has closed. The token is unset once it has been used. */
  private readonly tokens = new Map<number, Uint8Array | undefined>();

  constructor(
    private readonly trunk: Link,
    private readonly host: string,
    private readonly from?: string,
  ) {}

  need(stripe: number): void {
    this.used = true;
    if (this.tokens.has(stripe)) return;
    const token = newToken();
    this.tokens.set(stripe, token);
    this.trunk.send({ group: "", body: { $case: "branch", branch: { stripe, digest: digestOf(token) } } });
  }

  forget(stripe: number): void {
    this.tokens.delete(stripe);
  }

  takes({ body }: Frame): boolean {
    if (body?.$case === "branchOffer") this.dial(body.branchOffer);
    return body?.$case === "branchOffer";
  }

  private dial({ stripe, dataPort: port }: BranchOffer): void {
    const { plane, id } = this.trunk;
    const token = this.tokens.get(stripe);
    if (!token) throw new RangeError("a branch was offered unasked");
    this.tokens.set(stripe, undefined);
    knock({ host: this.host, port }, this.from, token)
      .then((socket) => plane.driven.attach(id, stripe, socket, true, false))
      .catch((error) => {
        this.forget(stripe);
        plane.driven.refuse(id, stripe, messageOf(error));
      });
  }
}

export class BranchListener implements Brancher {
  used = false;

  /** A host's branches are `served`: they only answer reads and writes, whatever threads it has. */
  constructor(
    private readonly trunk: Link,
    private readonly door: Door,
    private readonly served: boolean,
  ) {}

  need(): void {
    this.used = true;
  }

  forget(): void {}

  takes({ body }: Frame): boolean {
    if (body?.$case === "branch") this.offer(body.branch);
    return body?.$case === "branch";
  }

  private offer({ stripe, digest }: Branch): void {
    const { trunk, door, served } = this;
    const stripes = served ? MAX_STRIPES : trunk.plane.threads;
    if (stripe === 0 || stripe >= stripes) throw new RangeError(`a frame asked for stripe ${stripe} of ${stripes}`);
    this.used = true;
    door.admissions.expect(digest, (socket) => trunk.plane.driven.attach(trunk.id, stripe, socket, false, served));
    trunk.send({ group: "", body: { $case: "branchOffer", branchOffer: { stripe, dataPort: door.dataPort } } });
  }
}
