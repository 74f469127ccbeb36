// `offramp certs show`.
import type { X509Certificate } from "node:crypto";
import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { describeIdentity, parseIdentity } from "../../core/platform/tls/identity.js";
import { DENY_FILE, DenyList } from "../../core/platform/tls/deny-list.js";
import { expiresSoon } from "../../core/platform/tls/expiry.js";
import { expiryOf } from "../../core/platform/tls/files.js";
import { formatTable } from "../table.js";
import { CaFolder, certificatesIn } from "./folder.js";

function stateOf(certificate: X509Certificate): string {
  if (Date.parse(certificate.validFrom) > Date.now()) return "not yet valid";
  if (expiryOf(certificate) < Date.now()) return "expired";
  return expiresSoon(expiryOf(certificate)) ? "expiring" : "valid";
}

/**
 * Lists `files`, or all of the CA's certificates. Each is checked against the CA's deny list, and any list in its
 * folder.
 */
export function show(files: string[], { dir, json }: { dir: string; json?: boolean }): void {
  const folder = new CaFolder(dir);
  const denyList = folder.denyList();
  const rows = (files.length > 0 ? files : folder.certificateFiles()).flatMap((file) => {
    const beside = join(dirname(file), DENY_FILE);
    const lists = existsSync(beside) ? [denyList, DenyList.read(beside, { optional: false })] : [denyList];
    return certificatesIn(file).map((certificate) => {
      const { serialNumber: serial, subjectAltName, subject, ca } = certificate;
      const identity = parseIdentity(subjectAltName);
      return {
        holder: identity ? describeIdentity(identity) : `${ca ? "CA" : "not Offramp's"}: ${subject}`,
        state: lists.some((list) => list.denies({ serial, identity })) ? "denied" : stateOf(certificate),
        expires: new Date(expiryOf(certificate)).toISOString(),
        serial,
        file,
      };
    });
  });
  const cells = rows.map(({ holder, state, expires, serial, file }) => [
    holder,
    state,
    expires.slice(0, 10),
    serial,
    file,
  ]);
  console.log(
    json ? JSON.stringify(rows, null, 2) : formatTable([["HOLDER", "STATE", "EXPIRES", "SERIAL", "FILE"], ...cells]),
  );
}
