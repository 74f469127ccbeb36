// Gives each of an engine's threads its own connection on a link. The main thread's connection is the primary, which
// also carries frames and heartbeats. The others are secondaries. One fixed side dials a secondary when its thread
// first needs it. The other side never has to ask, because every transfer involves both.
import { messageOf } from "../../common/errors.js";
import type { SecondaryRequest, SecondaryOffer, Frame } from "../../common/agents/internal.js";
import { MAX_STRIPES } from "../../common/limits.js";
import { digestOf, dialWithToken, newToken, type Admissions } from "./admission.js";
import type { Secondaries, Link } from "./link.js";

/** Where an agent accepts data connections. */
export interface DataListener {
  readonly admissions: Admissions;
  readonly dataPort: number;
}

export class SecondaryDialler implements Secondaries {
  used = false;
  /** By stripe, from the request until the secondary closes. The value is undefined once the token has been used. */
  private readonly tokens = new Map<number, Uint8Array | undefined>();

  constructor(
    private readonly primary: Link,
    private readonly host: string,
    private readonly from?: string,
  ) {}

  need(stripe: number): void {
    this.used = true;
    if (this.tokens.has(stripe)) return;
    const token = newToken();
    this.tokens.set(stripe, token);
    this.primary.send({
      group: "",
      body: { $case: "secondaryRequest", secondaryRequest: { stripe, digest: digestOf(token) } },
    });
  }

  forget(stripe: number): void {
    this.tokens.delete(stripe);
  }

  handleFrame({ body }: Frame): boolean {
    if (body?.$case === "secondaryOffer") this.dial(body.secondaryOffer);
    return body?.$case === "secondaryOffer";
  }

  private dial({ stripe, dataPort: port }: SecondaryOffer): void {
    const { plane, id } = this.primary;
    const token = this.tokens.get(stripe);
    if (!token) throw new RangeError("a secondary was offered unasked");
    this.tokens.set(stripe, undefined);
    dialWithToken({ host: this.host, port }, this.from, token)
      .then((socket) => plane.driven.attach(id, stripe, socket, true, false))
      .catch((error) => {
        this.forget(stripe);
        plane.driven.refuse(id, stripe, messageOf(error));
      });
  }
}

export class SecondaryListener implements Secondaries {
  used = false;

  /** `served` is true on a host. Its secondaries only answer reads and writes, so it needs no thread for each. */
  constructor(
    private readonly primary: Link,
    private readonly dataListener: DataListener,
    private readonly served: boolean,
  ) {}

  need(): void {
    this.used = true;
  }

  forget(): void {}

  handleFrame({ body }: Frame): boolean {
    if (body?.$case === "secondaryRequest") this.offer(body.secondaryRequest);
    return body?.$case === "secondaryRequest";
  }

  private offer({ stripe, digest }: SecondaryRequest): void {
    const { primary, dataListener, served } = this;
    const stripes = served ? MAX_STRIPES : primary.plane.threads;
    if (stripe === 0 || stripe >= stripes) throw new RangeError(`a frame asked for stripe ${stripe} of ${stripes}`);
    this.used = true;
    dataListener.admissions.expect(digest, (socket) =>
      primary.plane.driven.attach(primary.id, stripe, socket, false, served),
    );
    primary.send({
      group: "",
      body: { $case: "secondaryOffer", secondaryOffer: { stripe, dataPort: dataListener.dataPort } },
    });
  }
}
