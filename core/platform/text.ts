// Reads text that people wrote, and makes untrusted text safe to print.
import { closeSync, openSync, readSync } from "node:fs";

const FIRST_READ_BYTES = 4096;
const MAX_TEXT_MIB = 8;
const MAX_QUOTED_LENGTH = 80;

/** A text file as editors and shells save it: UTF-8 or, with a byte order mark, UTF-16; any line ending. */
export function decodeText(bytes: Uint8Array): string {
  const mark = (bytes[0] ?? 0) * 256 + (bytes[1] ?? 0);
  const encoding = mark === 0xfffe ? "utf-16le" : mark === 0xfeff ? "utf-16be" : "utf-8";
  return new TextDecoder(encoding).decode(bytes).replace(/\r+\n?/g, "\n");
}

/** Makes text from a user or a peer safe to print: control characters become escapes. */
export function printable(text: string): string {
  return text.replace(/[\p{Cc}\p{Zl}\p{Zp}\u202a-\u202e\u2066-\u2069]/gu, (character) => {
    return `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  });
}

/** A user's text for a message: in quotes, printable, and cut short. */
export const quoted = (text: string): string =>
  printable(JSON.stringify(text.length > MAX_QUOTED_LENGTH ? `${text.slice(0, MAX_QUOTED_LENGTH)}...` : text));

/** Reads and decodes a file that someone wrote. It may be a pipe, so its size is known only by reading. */
export function readText(file: string): string {
  let bytes = Buffer.allocUnsafe(FIRST_READ_BYTES);
  const fd = openSync(file, "r");
  try {
    for (let length = 0; length <= MAX_TEXT_MIB * 2 ** 20;) {
      if (length === bytes.length) bytes = Buffer.concat([bytes], 2 * length);
      const count = readSync(fd, bytes, length, bytes.length - length, null);
      if (count === 0) return decodeText(bytes.subarray(0, length));
      length += count;
    }
  } finally {
    closeSync(fd);
  }
  throw new Error(`it is over ${MAX_TEXT_MIB} MiB; is it the right file?`);
}
