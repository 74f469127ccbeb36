// Tests a new link with a real transfer each way, large enough to reveal an MTU mismatch. The listener grants random
// bytes. The dialler reads them, and writes them back inverted.
import { randomBytes } from "node:crypto";
import { OfframpError, messageOf } from "../../common/errors.js";
import type { Probe, Span } from "../../common/agents/internal.js";
import { Region } from "../memory/region.js";
import { copy } from "../plane/copy.js";
import { Countdown } from "../platform/countdown.js";
import type { Link } from "./link.js";

const PROBE_BYTES = 128 * 1024;
/**
 * This is short, because `auto` waits this long before it falls back on TCP. So that a stalled peer does not fail the
 * probe, the countdown runs only while the peer is heard.
 */
const PROBE_SECONDS = 6;

const inverse = (bytes: Uint8Array): Uint8Array =>
  new Uint8Array(new Uint32Array(bytes.buffer, bytes.byteOffset, PROBE_BYTES / 4).map((word) => ~word).buffer);

/**
 * `step` gets each Probe, and returns true when the link has passed. `passed` runs before any later frame is delivered.
 */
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
 * The listener's side: the host, or an engine that was dialled. `passed` must give the link its next handler. A link
 * that is no longer `wanted` is closed before the dialler learns that it passed.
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

/** The dialler's side: the DPU, or the dialling engine. */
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
