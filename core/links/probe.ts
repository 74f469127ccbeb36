// Proves a new data link with a real transfer each way, large enough to show up an MTU mismatch. The host grants
// random bytes; the DPU reads them, and writes them back inverted.
import { randomBytes } from "node:crypto";
import { OfframpError, messageOf } from "../../common/errors.js";
import type { Probe, Span } from "../../common/agents/internal.js";
import { Region } from "../memory/region.js";
import { copy } from "../plane/copy.js";
import { Countdown } from "../platform/countdown.js";
import type { Link } from "./link.js";

const PROBE_BYTES = 128 * 1024;
/** Short, as `auto` waits this long to fall back on TCP. So it runs only while the other side is heard. */
const PROBE_SECONDS = 6;

const inverse = (bytes: Uint8Array): Uint8Array =>
  new Uint8Array(new Uint32Array(bytes.buffer, bytes.byteOffset, PROBE_BYTES / 4).map((word) => ~word).buffer);

/** `step` gets each Probe, and returns true when the link has passed. `passed` runs before any later frame can. */
function probing(link: Link, step: (probe: Probe) => boolean, passed: () => void): Promise<void> {
  const deadline = new Countdown(
    PROBE_SECONDS,
    () => link.close("large messages did not get through; compare the MTUs of both ends"),
    () => link.plane.native.activity(link.id).quiet,
  );
  return new Promise<void>((resolve, reject) => {
    link.handler = {
      frame: ({ body }) => {
        if (body?.$case !== "probe") throw new Error("expected a probe");
        if (!step(body.probe)) return;
        passed();
        resolve();
      },
      closed: ({ reason }) =>
        reject(new OfframpError("UNAVAILABLE", `the ${link.kind} data link failed its test: ${reason}`)),
    };
  }).finally(() => deadline.stop());
}

const sendProbe = (link: Link, span?: Span): void =>
  link.send({ group: "", body: { $case: "probe", probe: { span } } });

/**
 * The host's part, or that of an engine that was dialled. `passed` must give the link its next handler. A link
 * that is no longer `wanted` is closed before the other side hears that it has passed.
 */
export function offerProbe(link: Link, passed: () => void, wanted = (): boolean => true): Promise<void> {
  const region = Region.createShared(PROBE_BYTES);
  const pattern = randomBytes(PROBE_BYTES);
  region.view(0, PROBE_BYTES).set(pattern);
  const check = (): boolean => {
    if (Buffer.compare(region.view(0, PROBE_BYTES), inverse(pattern)) !== 0)
      throw new Error("the bytes came back wrong");
    if (wanted()) sendProbe(link);
    else link.close("it is no longer wanted");
    return !link.closure;
  };
  const outcome = probing(link, check, passed).finally(() => region.release());
  try {
    sendProbe(link, link.grant({ region, offset: 0, length: PROBE_BYTES }));
  } catch (unpinned) {
    link.close(messageOf(unpinned));
  }
  return outcome;
}

/** The DPU's part, or the dialling engine's. */
export function answerProbe(link: Link, passed: () => void): Promise<void> {
  const echo = async (span: Span): Promise<void> => {
    const [remote, bytes] = [link.reach({ ...span, length: PROBE_BYTES }), new Uint8Array(PROBE_BYTES)];
    const fault = (await copy(link.plane, remote, bytes)) ?? (await copy(link.plane, inverse(bytes), remote));
    if (!fault) return sendProbe(link);
    const hint = link.kind === "dma" ? "; the dma link works only inside a lab" : "";
    link.close(fault.cause === "refused" ? `the host's memory is out of reach${hint}` : fault.message);
  };
  const step = ({ span }: Probe): boolean => {
    if (span) void echo(span);
    return !span;
  };
  return probing(link, step, passed);
}
