// Whether this command was started to outlive a hangup, as by nohup.
//
// Node resets ignored signals before any JavaScript runs. So the first line of main.ts has bash look at SIGHUP first,
// and leave what it found in a variable.
import { constants, readFileSync, readlinkSync } from "node:fs";

/** On a terminal, nohup replaces the input with a /dev/null that cannot be read. It is all that `nohup node` leaves. */
function hasNohupInput(): boolean {
  try {
    const flags = /^flags:\s*(\d+)/m.exec(readFileSync("/proc/self/fdinfo/0", "latin1"))![1]!;
    return (parseInt(flags, 8) & constants.O_WRONLY) !== 0 && readlinkSync("/proc/self/fd/0") === "/dev/null";
  } catch {
    return false;
  }
}

let ignored = false;

export const hangupIsIgnored = (): boolean => ignored;

/** Ignores SIGHUP again, if it was ignored when this process started. */
export function restoreHangup(): void {
  const trap = process.env.OFFRAMP_HUP_TRAP;
  delete process.env.OFFRAMP_HUP_TRAP;
  ignored = trap === undefined ? hasNohupInput() : trap !== "";
  if (ignored) process.on("SIGHUP", () => {});
}
