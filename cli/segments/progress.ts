import { formatBytes } from "../../common/units.js";

/** A copy that ends sooner than this prints no progress. */
const FIRST_MS = 1000;
const TERMINAL_MS = 200;
const LOG_MS = 5000;

/** Runs a copy and prints its progress. On a terminal one line is rewritten; elsewhere a line is added periodically. */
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
      // Once progress has been shown, always show 100% too, because a slow flush may follow.
      if (ms < due && (bytes < length || due === FIRST_MS)) return;
      due = ms + (out.isTTY ? TERMINAL_MS : LOG_MS);
      const percent = Math.floor((100 * bytes) / length);
      show(`${formatBytes(bytes)} of ${formatBytes(length)} (${percent}%), ${formatBytes((1000 * bytes) / ms)}/s`);
    });
  } finally {
    if (out.isTTY && due > FIRST_MS) show("");
  }
}
