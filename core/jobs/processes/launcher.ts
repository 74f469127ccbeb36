// Creates the Starter that the setting jobs.launcher selects.
import { once } from "node:events";
import { connect } from "node:net";
import { OfframpError, messageOf } from "../../../common/errors.js";
import { takeDescriptor } from "../../native/system.js";
import type { Config } from "../../platform/config/config.js";
import { quoted } from "../../platform/text.js";
import { DirectSupervisors } from "./direct.js";
import { SupervisedProcesses } from "./processes.js";
import type { Starter } from "./starter.js";

/** systemd starts a supervisor for each connection. Connecting to a Unix socket never waits. */
async function connectToUnit(path: string): Promise<number> {
  // Paused from the start, or Node would read the supervisor's greeting.
  const socket = connect({ path }).pause();
  try {
    await once(socket, "connect");
  } catch (cause) {
    const remedy = "as root, run: systemctl enable --now offramp-launcher.socket";
    throw new OfframpError("UNAVAILABLE", `cannot reach the launcher unit (${messageOf(cause)}); ${remedy}`, { cause });
  }
  return takeDescriptor(socket);
}

export function createStarter(settings: Pick<Config["jobs"], "launcher" | "launcher_socket">): Starter {
  const direct = new DirectSupervisors();
  const jobs = new Set<SupervisedProcesses>();
  let closed = false;
  return {
    async open(user) {
      if (settings.launcher === "off") {
        const remedy = 'an administrator can enable offramp-launcher.socket, and set jobs.launcher = "unit"';
        throw new OfframpError("FAILED_PRECONDITION", `jobs are off on this agent; ${remedy}`);
      }
      if (user.includes("\0")) throw new OfframpError("INVALID_ARGUMENT", `${quoted(user)} cannot name a user`);
      const fd = await (settings.launcher === "unit" ? connectToUnit(settings.launcher_socket) : direct.connect(user));
      const job = new SupervisedProcesses(fd, user);
      jobs.add(job);
      void job.gone.then(() => jobs.delete(job));
      if (closed) this.close();
      await job.opened;
      return job;
    },
    close() {
      closed = true;
      for (const job of jobs) void job.end();
      direct.close();
    },
  };
}
