import { formatBytes } from "../../common/units.js";

/** A shorter copy says nothing. */
const FIRST_MS = 1000;
const TERMINAL_MS = 200;
const LOG_MS = 5000;

/** Runs a copy, and reports on it: in one line that is rewritten on a terminal, and else in a line now and then. */
export async function withProgress<Result>(
  copy: (progress: (bytes: number, length: number) => void) => Promise<Result>,
  out: { isTTY?: boolean; write(text: string): unknown } = process.stderr,
): Promise<Result> {
  const start = performance.now();
  let due = FIRST_MS;
  const show = (line: string): unknown => out.write(out.isTTY ? `\r\x1b[K${line}` : `${line}\n`);
  try {
    return await copy((bytes, length) => {
      const ms = performance.now() - start;
      // The end is always shown after a start, as a flush may follow it.
      if (ms < due && (bytes < length || due === FIRST_MS)) return;
      due = ms + (out.isTTY ? TERMINAL_MS : LOG_MS);
      const percent = Math.floor((100 * bytes) / length);
      show(`${formatBytes(bytes)} of ${formatBytes(length)} (${percent}%), ${formatBytes((1000 * bytes) / ms)}/s`);
    });
  } finally {
    if (out.isTTY && due > FIRST_MS) show("");
  }
}
