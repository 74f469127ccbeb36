import type { Socket } from "node:net";
import type { Log } from "../../platform/log.js";

/** Allowed beyond limits.sessions, so that a user at that limit can still get the error and ask for status. */
const SPARE_CONNECTIONS = 64;

/** Keeps one user's connections, with a session or without, from using up the agent's descriptors. */
export class ConnectionLimit {
  private readonly users = new Map<string, { open: number; warned: boolean }>();
  private readonly limit: number;

  constructor(
    sessions: number,
    private readonly log: Log,
  ) {
    this.limit = sessions + SPARE_CONNECTIONS;
  }

  /** Counts the socket until it closes. If the user is at the limit, closes it and returns false. */
  admit(user: string, socket: Socket): boolean {
    const { limit, users } = this;
    const held = users.get(user) ?? { open: 0, warned: false };
    if (held.open >= limit) {
      if (!held.warned) this.log.warn({ user, limit }, "refusing a user's connections; see limits.sessions");
      held.warned = true;
      socket.destroy();
      return false;
    }
    held.open++;
    users.set(user, held);
    socket.on("close", () => --held.open === 0 && users.delete(user));
    return true;
  }
}
