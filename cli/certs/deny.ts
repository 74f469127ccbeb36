// `offramp certs deny`.
import { existsSync } from "node:fs";
import { describeIdentity, parseIdentity } from "../../core/platform/tls/identity.js";
import { replaceFile } from "../../core/platform/replace-file.js";
import { printable, quoted, readText } from "../../core/platform/text.js";
import { isDeniable, type DenyKind } from "../../core/platform/tls/deny-list.js";
import { invalid } from "../../common/errors.js";
import { expandHostList } from "../hosts/host-list.js";
import { CaFolder, certificatesIn, checkName } from "./folder.js";

const HEADER = "# Offramp's deny list. One entry a line: serial HEX, user NAME or node NAME.\n";

export interface DenyOptions {
  readonly dir: string;
  readonly serial?: string[];
  readonly user?: string[];
  readonly node?: string[];
}

interface Entry {
  readonly kind: DenyKind;
  readonly value: string;
  readonly note?: string;
}

export function entryOfFile(file: string): Entry {
  const [{ serialNumber, subjectAltName }] = certificatesIn(file);
  const identity = parseIdentity(subjectAltName);
  if (!identity)
    throw invalid(`${file} is not a user's or an agent's certificate; to distrust a CA, take it out of ca.pem`);
  return { kind: "serial", value: serialNumber, note: printable(describeIdentity(identity)) };
}

function entryOfSerial(value: string): Entry {
  if (isDeniable("serial", value)) return { kind: "serial", value };
  throw invalid(`${quoted(value)} is not a serial; \`offramp certs show\` lists them`);
}

/** Keeps the file's own lines and comments. */
export function addToDenyList(folder: CaFolder, entries: Entry[]): void {
  const { denyFile } = folder;
  const before = folder.denyList();
  const lines = entries
    .filter(({ kind, value }) => !before.has(kind, value))
    .map(({ kind, value, note }) => `${kind} ${value}${note ? `  # ${note}` : ""}\n`);
  const text = existsSync(denyFile) ? `${readText(denyFile).trimEnd()}\n` : HEADER;
  replaceFile(denyFile, text + [...new Set(lines)].join(""));
}

export function deny(files: string[], { dir, serial = [], user = [], node = [] }: DenyOptions): void {
  const entries: Entry[] = [
    ...files.map(entryOfFile),
    ...serial.map(entryOfSerial),
    ...user.map((name) => ({ kind: "user" as const, value: checkName("user", name) })),
    ...node.flatMap(expandHostList).map((name) => ({ kind: "node" as const, value: checkName("node", name) })),
  ];
  if (entries.length === 0) throw invalid("name a certificate's file, or give --serial, --user or --node");
  const folder = new CaFolder(dir);
  const issued = folder.certificateFiles().map((file) => certificatesIn(file)[0]);
  const { denyFile } = folder;
  const before = folder.denyList();
  addToDenyList(folder, entries);

  // Print how many certificates this denies, so that a misspelt name shows as a count of 0.
  const after = folder.denyList();
  const holders = issued.map((each) => ({ serial: each.serialNumber, identity: parseIdentity(each.subjectAltName) }));
  const added = holders.filter((holder) => after.denies(holder) && !before.denies(holder)).length;
  console.log(`${denyFile} now denies ${added} more of the certificates in ${dir}.`);
  console.log(
    "Enrolled nodes fetch it by themselves. On any other, copy it to /etc/offramp/tls on the host and the DPU, and reload both.",
  );
}
