// Starts supervisors as the agent's own user. Forking Node is slow, so the agent starts one offramp-launcher at the
// first job, and that process forks a supervisor for each job.
import { spawn } from "node:child_process";
import type { Socket } from "node:net";
import { OfframpError, messageOf } from "../../../common/errors.js";
import { findLauncher } from "../../native/addons.js";
import { system, takeDescriptor } from "../../native/system.js";
import { Countdown } from "../../platform/countdown.js";
import { quoted } from "../../platform/text.js";
import { Channel } from "./channel.js";

const FORK_SECONDS = 30;

export class DirectSupervisors {
  private channel?: Channel;
  private ownName?: Promise<string>;
  private readonly waiting: { resolve(fd: number): void; reject(error: OfframpError): void }[] = [];

  async connect(user: string): Promise<number> {
    const uid = process.getuid!();
    const own = (await (this.ownName ??= system().userName(uid))) || `uid:${uid}`;
    if (user !== own) {
      const why = `with jobs.launcher = "direct", this agent runs only those of its own user, ${quoted(own)}`;
      throw new OfframpError("PERMISSION_DENIED", `cannot run a job as ${quoted(user)}: ${why}`);
    }
    (this.channel ??= this.start()).send(["supervisor"]);
    const deadline = new Countdown(FORK_SECONDS, () => this.close("it does not answer"));
    return new Promise<number>((resolve, reject) => this.waiting.push({ resolve, reject })).finally(() =>
      deadline.stop(),
    );
  }

  close(why = "the agent is stopping"): void {
    this.channel?.close();
    this.channel = undefined;
    for (const waiter of this.waiting.splice(0)) waiter.reject(unavailable(why));
  }

  private start(): Channel {
    // Detached, so that it survives a signal to the agent's process group, and can clean up.
    const child = spawn(findLauncher(), ["direct"], {
      argv0: "offramp-launcher",
      stdio: ["pipe", "ignore", "inherit"],
      env: {},
      cwd: "/",
      detached: true,
    });
    child.on("error", () => {}).unref();
    if (child.pid === undefined) throw unavailable(`${child.spawnfile} cannot be run`);
    return new Channel(takeDescriptor(child.stdin as Socket), {
      message: ([, why = "the agent is out of descriptors"], fd) => {
        const waiter = this.waiting.shift()!;
        if (fd === undefined) waiter.reject(unavailable(why));
        else waiter.resolve(fd);
      },
      closed: (error) => this.close(error ? messageOf(error) : "it has exited"),
    });
  }
}

const unavailable = (why: string): OfframpError => new OfframpError("UNAVAILABLE", `cannot use the launcher: ${why}`);
