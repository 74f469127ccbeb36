// Logs expiring and denied certificates while an agent runs, and reloads the TLS files on request.
import { messageOf } from "../../../common/errors.js";
import { describeIdentity } from "./identity.js";
import type { Log } from "../log.js";
import { dayOf } from "./expiry.js";
import { warningsAbout } from "./files.js";
import type { Tls } from "./tls.js";

const REMINDER_MS = 12 * 3_600_000;

/** Starts the logging. Returns a function that reloads the files and never throws. */
export function monitorTls(tls: Tls, log: Log): () => void {
  // Log each certificate once, as a denied DPU retries every second.
  const reported = new Set<string>();
  tls.on("refused", ({ serial, identity }) => {
    if (reported.has(serial)) return;
    reported.add(serial);
    log.warn({ serial, holder: identity && describeIdentity(identity) }, "refused a certificate on the deny list");
  });
  tls.on("clusterDenyList", () => log.info("received the CA's new deny list"));
  const remind = (): void => {
    reported.clear();
    for (const warning of warningsAbout(tls.files)) log.warn(warning);
  };
  remind();
  setInterval(remind, REMINDER_MS).unref();

  return () => {
    try {
      tls.reload();
    } catch (error) {
      return log.error({ error: messageOf(error) }, "kept the old certificates and deny list");
    }
    const { serial, expiresMs, denyList } = tls.files;
    log.info({ serial, expires: dayOf(expiresMs), denied: denyList.size }, "reloaded the certificates and deny list");
    remind();
  };
}
