// Reads the rank, size, job and rendezvous from the launcher. The rules are in clients/c/launcher/launcher.c.
import { checked, library } from "../../../core/native/client.js";

/**
 * Each method loads the library, and throws if the launcher's value is unusable. Call only the methods that you need.
 */
export interface Launch {
  rank(): number | undefined;
  size(): number | undefined;
  /** For ranks that meet at that rendezvous. */
  job(rendezvous: string): string;
  /** Empty if there is none. */
  rendezvous(): string;
}

export function readLaunch(environment: Readonly<Record<string, string | undefined>>): Launch {
  const entries = Object.entries(environment).map(([name, value = ""]) => `${name}=${value}`);
  return {
    rank: () => checked(() => library().readRank(entries)),
    size: () => checked(() => library().readSize(entries)),
    job: (rendezvous) => checked(() => library().readJob(entries, rendezvous)),
    rendezvous: () => library().readRendezvous(entries),
  };
}
