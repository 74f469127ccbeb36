// The agent's log, on stderr. Users' text goes in fields, where it cannot forge a line.
import { fstatSync } from "node:fs";
import { pino, destination, stdTimeFunctions, type Logger } from "pino";
import { printable } from "./text.js";

export type Log = Logger;

/** As in syslog(3). */
const PRIORITIES: Record<string, number> = { fatal: 2, error: 3, warn: 4, info: 6, debug: 7, trace: 7 };
/** The journal cuts a line at 48 KiB, and reads the rest as a new entry with a priority of its own. */
const MAX_LINE_LENGTH = 8000;

/** Compares the inode too, because a child inherits JOURNAL_STREAM even if its stderr goes elsewhere. */
function stderrIsJournal(): boolean {
  const { dev, ino } = fstatSync(2, { bigint: true });
  return process.env.JOURNAL_STREAM === `${dev}:${ino}`;
}

/** `<4>not paired reason="no route"`. The journal takes the priority off, and adds the time. */
function journalLine(json: string): string {
  const { level, msg = "", ...fields } = JSON.parse(json) as { level: string; msg?: string };
  const spell = (value: unknown): string =>
    typeof value === "string" && /^[\w.:/@%+-]+$/.test(value) ? value : JSON.stringify(value);
  const line = printable([msg, ...Object.entries(fields).map(([key, value]) => `${key}=${spell(value)}`)].join(" "));
  return `<${PRIORITIES[level]}>${line.length > MAX_LINE_LENGTH ? `${line.slice(0, MAX_LINE_LENGTH)}...` : line}\n`;
}

/** Readable lines with a priority when stderr is the journal, and else JSON lines. */
export function createLog(level: string): Log {
  const options = { level, base: undefined, formatters: { level: (label: string) => ({ level: label }) } };
  const stderr = destination({ dest: 2, sync: true });
  return stderrIsJournal()
    ? pino({ ...options, timestamp: false }, { write: (json) => void stderr.write(journalLine(json)) })
    : pino({ ...options, timestamp: stdTimeFunctions.isoTime }, stderr);
}
