// The system's programs that enrolment runs.
import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { OfframpError, messageOf } from "../../common/errors.js";

/** This exceeds the units' TimeoutStartSec. */
export const PROGRAM_TIMEOUT_MS = 330_000;

export async function run(program: string, ...args: string[]): Promise<string> {
  // pdsh and cron may leave out the folders that hold `ip`.
  const env = { ...process.env, PATH: `${process.env.PATH}:/usr/sbin:/sbin` };
  try {
    return (await promisify(execFile)(program, args, { env, timeout: PROGRAM_TIMEOUT_MS })).stdout;
  } catch (cause) {
    const said = (cause as { stderr?: string }).stderr?.trim().replaceAll("\n", " ") || messageOf(cause);
    throw new OfframpError("FAILED_PRECONDITION", `\`${[program, ...args].join(" ")}\` failed: ${said}`, { cause });
  }
}

/** Enables a unit, and runs `systemctl VERB` on it. A failure quotes the last error that the unit logged. */
export async function activate(unit: string, verb: "start" | "restart" | "reload-or-restart"): Promise<void> {
  await run("systemctl", "--quiet", "enable", unit);
  try {
    await run("systemctl", verb, unit);
  } catch (cause) {
    const logged = await run("journalctl", "--quiet", "--output=cat", "--priority=err", "--lines=1", "-t", unit);
    throw new OfframpError("FAILED_PRECONDITION", `${unit} did not start: ${logged.trim() || messageOf(cause)}`, {
      cause,
    });
  }
}
