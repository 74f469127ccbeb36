// The deny list: certificates that the CA signed, but that are no longer trusted.
import { OfframpError, messageOf } from "../../../common/errors.js";
import type { Identity } from "./identity.js";
import { quoted, readText } from "../text.js";

export const DENY_FILE = "deny.txt";

export type DenyKind = "serial" | "user" | "node";

/**
 * A certificate is identified by its serial. A fingerprint would not do, as anyone can alter an ECDSA signature and
 * keep it valid.
 */
export interface Holder {
  readonly serial: string;
  readonly identity: Identity | undefined;
}

const SHAPES: Record<DenyKind, RegExp> = {
  serial: /^(0x)?[\da-f](:?[\da-f]){0,41}$/i,
  user: /^[^\p{C}",;#]{1,256}$/u,
  node: /^[\w.:%-]{1,256}$/,
};

export const isDeniable = (kind: DenyKind, value: string): boolean => SHAPES[kind].test(value);

/** Entries ignore case, because an entry that matched nobody would go unnoticed. */
const entryOf = (kind: DenyKind, value: string): string =>
  `${kind} ${(kind === "serial" ? value.replaceAll(":", "").replace(/^(0x)?0*(?=.)/i, "") : value).toLowerCase()}`;

export class DenyList {
  private readonly entries = new Set<string>();

  /** Each line is "serial HEX", "user NAME" or "node NAME". Throws if any line is malformed. */
  constructor(text = "", source = "") {
    for (const [index, whole] of text.split("\n").entries()) {
      const line = whole.split("#", 1)[0]!.trim();
      if (line === "") continue;
      const [, word = "", value = ""] = /^(serial|user|node)(?:\s*[=:]|\s)\s*(\S.*)$/is.exec(line) ?? [];
      const kind = word.toLowerCase() as DenyKind;
      if (word === "" || !isDeniable(kind, value) || /^'.*'$/.test(value)) {
        const remedy = "write one entry a line, without quotes: serial HEX, user NAME or node NAME";
        throw new OfframpError(
          "INVALID_ARGUMENT",
          `${source}:${index + 1}: ${quoted(line)} is not an entry; ${remedy}`,
        );
      }
      this.entries.add(entryOf(kind, value));
    }
  }

  static read(file: string, { optional }: { optional: boolean }): DenyList {
    let text = "";
    try {
      text = readText(file);
    } catch (cause) {
      if (!optional || (cause as NodeJS.ErrnoException).code !== "ENOENT") {
        throw new OfframpError("INVALID_ARGUMENT", `cannot read the deny list ${file}: ${messageOf(cause)}`, { cause });
      }
    }
    return new DenyList(text, file);
  }

  /** One entry a line, without comments. */
  toString(): string {
    return [...this.entries].map((entry) => `${entry}\n`).join("");
  }

  get size(): number {
    return this.entries.size;
  }

  has(kind: DenyKind, value: string): boolean {
    return this.entries.has(entryOf(kind, value));
  }

  denies({ serial, identity }: Holder): boolean {
    if (this.has("serial", serial)) return true;
    if (!identity) return false;
    return identity.kind === "user" ? this.has("user", identity.name) : this.has("node", identity.node);
  }
}
