// A network namespace with no name. A process holds it until its stdin closes, so not even `kill -9` leaves it behind.
import { type ChildProcessWithoutNullStreams, execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { text } from "node:stream/consumers";
import { OfframpError } from "../../common/errors.js";

const TOOL_TIMEOUT_MS = 30_000;
const NEEDS =
  "--netns needs root, iproute2 (on RHEL, iproute) and util-linux; without --netns the lab needs none of them";
// `ip` and `tc` are in sbin, which not every PATH has.
const toolEnvironment = (): NodeJS.ProcessEnv => ({ PATH: `${process.env.PATH}:/usr/sbin:/sbin` });

// /sys/class/net shows the namespace of whoever mounted it, so mount it again, privately, as `ip netns exec` does.
const REMOUNT_SYSFS = 'mount -t sysfs sysfs /sys 2>/dev/null; exec "$@"';

export class Namespace {
  private constructor(
    private readonly holder: ChildProcessWithoutNullStreams,
    private readonly gone: Promise<unknown>,
  ) {}

  static async create(): Promise<Namespace> {
    const holder = spawn("unshare", ["--net", "sh", "-c", "echo; read -r _"], {
      detached: true,
      env: toolEnvironment(),
    });
    const errors = text(holder.stderr).catch(() => "");
    const gone = once(holder, "exit").then(
      () => errors,
      (error: Error) => error.message,
    );
    const fault = await Promise.race([once(holder.stdout, "data").then(() => undefined), gone]);
    if (fault === undefined) return new Namespace(holder, gone);
    throw new OfframpError("PERMISSION_DENIED", `cannot make a network namespace (${fault.trim()}): ${NEEDS}`);
  }

  /** Names the namespace to `ip link ... netns`. */
  get pid(): number {
    return this.holder.pid!;
  }

  /** Put before a command, these words run it in the namespace, under the same pid. */
  get enter(): string[] {
    const privateMounts = ["unshare", "--mount", "--propagation", "slave"];
    return ["nsenter", `--net=/proc/${this.pid}/ns/net`, ...privateMounts, "sh", "-c", REMOUNT_SYSFS, "offramp"];
  }

  /** Runs a tool in the namespace, and returns what it printed. */
  run(command: readonly string[], input = ""): Promise<string> {
    const options = { env: toolEnvironment(), timeout: TOOL_TIMEOUT_MS };
    return new Promise((resolve, reject) => {
      const words = [`--net=/proc/${this.pid}/ns/net`, ...command];
      const tool = execFile("nsenter", words, options, (cause, stdout, stderr) => {
        if (!cause) return resolve(stdout);
        const message = `\`${command.join(" ")}\` failed (${stderr.trim() || cause.message}): ${NEEDS}`;
        reject(new OfframpError("UNAVAILABLE", message, { cause }));
      });
      // A tool that exits without reading is reported above.
      tool.stdin?.on("error", () => {}).end(input);
    });
  }

  async ip(...commands: string[]): Promise<void> {
    await this.run(["ip", "-batch", "-"], `${commands.join("\n")}\n`);
  }

  async close(): Promise<void> {
    this.holder.kill("SIGKILL");
    await this.gone;
  }
}
