import { setTimeout as sleep } from "node:timers/promises";
import { OfframpError } from "../proto/errors.js";
import { getStatus, localSockets, setDraining } from "./agent-status.js";

const POLL_MS = 250;

export async function drain({
  socket,
  timeout,
  resume,
}: {
  socket?: string;
  timeout: number;
  resume?: boolean;
}): Promise<void> {
  const sockets = localSockets(socket, { dpus: true });
  await Promise.all(sockets.map((path) => setDraining(path, !resume)));
  if (resume) return console.log("Taking new groups again.");

  const deadline = performance.now() + 1000 * timeout;
  for (let shown = 0; ; await sleep(POLL_MS)) {
    const loads = (await Promise.all(sockets.map(getStatus))).map(({ agent }) => agent!.load!);
    if (!loads.every(({ draining }) => draining)) {
      throw new OfframpError("ABORTED", "the agent is taking new groups again: it was resumed or restarted");
    }
    const groups = Math.max(...loads.map((load) => load.groups));
    if (groups === 0)
      return console.log("Drained. New groups are refused until a restart, or `offramp drain --resume`.");
    const running = groups === 1 ? "1 group is" : `${groups} groups are`;
    if (performance.now() >= deadline) {
      throw new OfframpError(
        "TIMED_OUT",
        `${running} still running after ${timeout} s; see \`offramp status --groups\``,
      );
    }
    if (groups !== shown) console.error(`Draining: ${running} running.`);
    shown = groups;
  }
}
