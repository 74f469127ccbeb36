// Sends this process's input to rank 0.
import { readFileSync } from "node:fs";
import type { Writable } from "node:stream";
import { MAX_INPUT_BYTES } from "../../core/jobs/limits.js";

/** A shell does not tell a running job that it has been brought to the foreground. */
const TERMINAL_CHECK_MS = 250;

/** A background process that reads the terminal is stopped by SIGTTIN. */
function inBackground(): boolean {
  const stat = readFileSync("/proc/self/stat", "latin1");
  const [, , group, , , foreground] = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
  return foreground !== "-1" && foreground !== group;
}

/** Returns a function that stops the forwarding. */
export function feed(stream: Writable): () => void {
  const { stdin } = process;
  const pace = (): void => {
    if (stream.writableNeedDrain || (stdin.isTTY && inBackground())) stdin.pause();
    else stdin.resume();
  };
  stdin.on("data", (chunk: Buffer) => {
    for (let at = 0; at < chunk.length; at += MAX_INPUT_BYTES) {
      stream.write({ body: { $case: "input", input: chunk.subarray(at, at + MAX_INPUT_BYTES) } });
    }
    pace();
  });
  stdin.on("end", () => stream.end()).on("error", () => stream.end());
  stream.on("drain", pace);
  process.on("SIGCONT", pace);
  const check = stdin.isTTY ? setInterval(pace, TERMINAL_CHECK_MS) : undefined;
  pace();
  return () => {
    clearInterval(check);
    process.off("SIGCONT", pace);
    stdin.destroy();
  };
}
