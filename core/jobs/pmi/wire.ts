// PMI's two framings. Version 1 is a line of space-separated fields; version 2 a length, then fields that end in ";".
import { isUtf8 } from "node:buffer";
import { quoted } from "../../platform/text.js";
import type { Pairs } from "./job.js";

export const MAX_MESSAGE_BYTES = 64 * 1024;
const LENGTH_BYTES = 6;
const NEWLINE = 10;

/** The rank has broken the protocol. The message is written to follow "it sent ". */
export class Malformed extends Error {}

/** Fields that are undefined are left out. */
export type Reply = Readonly<Record<string, string | number | undefined>>;

export class Fields {
  private readonly byName: ReadonlyMap<string, string>;

  constructor(readonly pairs: Pairs) {
    this.byName = new Map(pairs);
  }

  optional(name: string): string | undefined {
    return this.byName.get(name);
  }

  text(name: string): string {
    const value = this.byName.get(name);
    if (value === undefined) throw new Malformed(`${this.describe()} without ${name}`);
    return value;
  }

  integer(name: string, min: number, absent?: number): number {
    const text = absent !== undefined && !this.byName.has(name) ? String(absent) : this.text(name);
    if (/^-?\d{1,10}$/.test(text) && Number(text) >= min) return Number(text);
    throw new Malformed(`${this.describe()} with ${name}=${quoted(text)}`);
  }

  /** Reads numbered fields, such as arg1 and arg2. The field named `count` holds their number. */
  list(count: string, prefix: string, first = 0): string[] {
    const [length, values] = [this.integer(count, 0, 0), [] as string[]];
    while (values.length < length) values.push(this.text(prefix + (first + values.length)));
    return values;
  }

  table(count: string, keyPrefix: string, valuePrefix: string): Pairs {
    const values = this.list(count, valuePrefix);
    return this.list(count, keyPrefix).map((key, at) => [key, values[at]!]);
  }

  private describe(): string {
    return quoted(this.byName.get("cmd") ?? "spawn");
  }
}

/** Values may hold "=" themselves. */
export function splitField(field: string): [string, string] {
  const at = field.indexOf("=");
  if (at < 1) throw new Malformed(`${quoted(field)}, which is not key=value`);
  return [field.slice(0, at), field.slice(at + 1)];
}

/** Clients escape nothing, so the fields that hold a user's text run to the next known field or the line's end. */
export function parseLine(line: string): Fields {
  const pairs: [string, string][] = [];
  const words = line.split(" ");
  for (let at = 0; at < words.length;) {
    if (words[at++] === "") continue;
    const [name, value] = splitField(words[at - 1]!);
    let end = at;
    if (["value", "port", "message", "service"].includes(name)) {
      while (end < words.length && !(name === "service" && words[end]!.startsWith("port="))) end++;
    }
    pairs.push([name, [value, ...words.slice(at, end)].join(" ")]);
    at = end;
  }
  return new Fields(pairs);
}

export function parseFrame(body: string): Fields {
  const pairs: [string, string][] = [];
  for (let from = 0, at; from < body.length; from = at + 1) {
    for (at = body.indexOf(";", from); at >= 0 && body[at + 1] === ";";) at = body.indexOf(";", at + 2);
    if (at < 0) throw new Malformed(`${quoted(body.slice(from))}, which does not end in ";"`);
    pairs.push(splitField(body.slice(from, at).replaceAll(";;", ";")));
  }
  return new Fields(pairs);
}

/** MPICH 5 refuses an empty value. */
export function formatLine(reply: Reply): string {
  const fields = Object.entries(reply).filter(([, value]) => value !== undefined && value !== "");
  return `${fields.map(([name, value]) => `${name}=${value}`).join(" ")}\n`;
}

export function formatFrame(reply: Reply): string {
  const body = Object.entries(reply)
    .map(([name, value]) => (value === undefined ? "" : `${name}=${String(value).replaceAll(";", ";;")};`))
    .join("");
  return String(Buffer.byteLength(body)).padEnd(LENGTH_BYTES) + body;
}

/** What a rank has sent, and is not yet handled. */
export class Inbox {
  private bytes: Buffer = Buffer.alloc(0);

  add(chunk: Buffer): void {
    this.bytes = this.bytes.length > 0 ? Buffer.concat([this.bytes, chunk]) : chunk;
  }

  /** Whether it holds more than any one message. */
  get overflows(): boolean {
    return this.bytes.length > LENGTH_BYTES + MAX_MESSAGE_BYTES;
  }

  get empty(): boolean {
    return this.bytes.length === 0;
  }

  line(): string | undefined {
    const end = this.bytes.subarray(0, MAX_MESSAGE_BYTES).indexOf(NEWLINE);
    if (end >= 0) return this.take(0, end, end + 1);
    if (this.bytes.length >= MAX_MESSAGE_BYTES) throw new Malformed(`a line of over ${MAX_MESSAGE_BYTES} bytes`);
  }

  frame(): string | undefined {
    if (this.bytes.length < LENGTH_BYTES) return;
    const length = this.bytes.toString("latin1", 0, LENGTH_BYTES);
    if (!/^ *\d+ *$/.test(length) || Number(length) > MAX_MESSAGE_BYTES) {
      throw new Malformed(`${quoted(length)} for a frame's length, which is a number up to ${MAX_MESSAGE_BYTES}`);
    }
    const end = LENGTH_BYTES + Number(length);
    return this.bytes.length < end ? undefined : this.take(LENGTH_BYTES, end, end);
  }

  private take(start: number, end: number, next: number): string {
    const message = this.bytes.subarray(start, end);
    this.bytes = this.bytes.subarray(next);
    if (message.includes(0) || !isUtf8(message)) throw new Malformed("bytes that are not UTF-8 text");
    return message.toString();
  }
}
