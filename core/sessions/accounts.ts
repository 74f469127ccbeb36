// Counts each user's resources at this agent, and enforces the [limits] of its config.
import { freemem, totalmem } from "node:os";
import type { Limit } from "../../common/api.js";
import { OfframpError } from "../../common/errors.js";
import { formatBytes } from "../../common/units.js";
import type { Config } from "../platform/config/config.js";

export type Resource = keyof Config["limits"];

const REMEDIES: Record<Resource, string> = {
  memory_bytes: "free some segments",
  segments: "free some segments",
  memberships: "leave some groups",
  calls: "wait for some calls",
  sessions: "close some clients",
};

export class Accounts {
  readonly limits: Record<Resource, number>;
  private readonly held = new Map<string, number>();

  constructor(limits: Config["limits"]) {
    this.limits = { ...limits, memory_bytes: limits.memory_bytes ?? Math.floor(totalmem() / 2) };
  }

  /** The sum over all users. */
  total(resource: Resource): number {
    return [...this.held].reduce((sum, [key, held]) => (key.startsWith(`${resource} `) ? sum + held : sum), 0);
  }

  list(): Limit[] {
    return [...this.held].map(([key, used]) => {
      const resource = key.slice(0, key.indexOf(" ")) as Resource;
      return { name: `limits.${resource}`, user: key.slice(resource.length + 1), used, limit: this.limits[resource] };
    });
  }

  /** Counts the work as one of the user's calls. */
  async asCall<Result>(user: string, work: () => Promise<Result>): Promise<Result> {
    const refund = this.charge(user, "calls");
    return work().finally(refund);
  }

  /** Returns a function that refunds the charge. */
  charge(user: string, resource: Resource, amount = 1): () => void {
    const key = `${resource} ${user}`;
    const held = this.held.get(key) ?? 0;
    const limit = this.limits[resource];
    if (held + amount > limit) {
      const show = resource === "memory_bytes" ? formatBytes : String;
      throw new OfframpError(
        "RESOURCE_EXHAUSTED",
        `limits.${resource} is ${show(limit)} per user, and ${user} holds ${show(held)} and asks for ${show(amount)} more; ` +
          `${REMEDIES[resource]}, or raise that limit in the agent's config`,
      );
    }
    this.held.set(key, held + amount);
    return () => {
      const left = (this.held.get(key) ?? 0) - amount;
      if (left > 0) this.held.set(key, left);
      else this.held.delete(key);
    };
  }
}

/** Checks beforehand, because allocating too much would wake the kernel's out-of-memory killer instead of failing. */
export function checkAvailable(bytes: number): void {
  // Node reports no constraint as 0, or as a huge number.
  const available = process.constrainedMemory() ? Math.min(process.availableMemory(), freemem()) : freemem();
  if (bytes <= available) return;
  const message = `${formatBytes(bytes)} were asked for, and the agent has ${formatBytes(available)} of memory available; free some`;
  throw new OfframpError("RESOURCE_EXHAUSTED", message);
}
