// Proves a new data link with a real transfer each way, large enough to show up an MTU mismatch. The host grants
// random bytes; the DPU reads them, and writes them back inverted.
import { randomBytes } from "node:crypto";
import { OfframpError, messageOf } from "../../proto/errors.js";
import { SILENCE_MS } from "../../proto/heartbeat.js";
import type { Probe, Span } from "../../proto/internal.js";
import { Region, viewOf, type LocalSpan } from "../memory/region.js";
import type { Link } from "./link.js";

const PROBE_BYTES = 128 * 1024;

const inverse = (bytes: Uint8Array): Uint8Array =>
  new Uint8Array(new Uint32Array(bytes.buffer, bytes.byteOffset, PROBE_BYTES / 4).map((word) => ~word).buffer);

/** `step` gets each Probe, and returns true when the link has passed. `passed` runs before any later frame can. */
function probing(
  link: Link,
  region: Region,
  step: (probe: Probe, span: LocalSpan) => boolean,
  passed: () => void,
): Promise<void> {
  const span = { region, offset: 0, length: PROBE_BYTES };
  const deadline = setTimeout(
    () => link.close("large messages did not get through; compare the MTUs of both ends"),
    SILENCE_MS,
  );
  return new Promise<void>((resolve, reject) => {
    link.handler = {
      frame: ({ body }) => {
        if (body?.$case !== "probe") throw new Error("expected a probe");
        if (!step(body.probe, span)) return;
        passed();
        resolve();
      },
      closed: ({ reason }) =>
        reject(new OfframpError("UNAVAILABLE", `the ${link.kind} data link failed its test: ${reason}`)),
    };
  }).finally(() => {
    clearTimeout(deadline);
    region.release();
  });
}

const sendProbe = (link: Link, span?: Span): void =>
  link.send({ group: "", body: { $case: "probe", probe: { span } } });

/** Memory that cannot be pinned is this side's fault, and not the protocol's. */
function orClose(link: Link, work: () => void): void {
  try {
    work();
  } catch (error) {
    link.close(messageOf(error));
  }
}

/** The host's part, or that of an engine that was dialled. `passed` must give the link its next handler. */
export function offerProbe(link: Link, passed: () => void): Promise<void> {
  const region = Region.createShared(PROBE_BYTES);
  const pattern = randomBytes(PROBE_BYTES);
  region.view(0, PROBE_BYTES).set(pattern);
  const check = (_: Probe, span: LocalSpan): boolean => {
    if (Buffer.compare(viewOf(span), inverse(pattern)) !== 0) throw new Error("the bytes came back wrong");
    sendProbe(link);
    return true;
  };
  const outcome = probing(link, region, check, passed);
  orClose(link, () => sendProbe(link, link.grant({ region, offset: 0, length: PROBE_BYTES })));
  return outcome;
}

/** The DPU's part, or the dialling engine's. */
export function answerProbe(link: Link, passed: () => void): Promise<void> {
  const echo = ({ span: remote }: Probe, local: LocalSpan): boolean => {
    if (!remote) return true;
    const reply = (ok: boolean): void => {
      const hint = link.kind === "dma" ? "; the dma link works only inside a lab" : "";
      if (!ok) return link.close(`the host's memory is out of reach${hint}`);
      viewOf(local).set(inverse(viewOf(local)));
      link.write(local, remote, () => sendProbe(link));
    };
    orClose(link, () => link.read(local, remote, reply));
    return false;
  };
  return probing(link, Region.createPrivate(PROBE_BYTES), echo, passed);
}
