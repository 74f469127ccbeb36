// RDMA. The C++ is in verbs/. Each object belongs to the thread that made it, and any number of threads may have some.
import { readdirSync } from "node:fs";
import { OfframpError, messageOf } from "../../proto/errors.js";
import { loadAddon } from "./addons.js";

export const MEMLOCK_REMEDY = "set LimitMEMLOCK=infinity in its unit, or start it after `ulimit -l unlimited`";

export interface Domain {
  /**
   * Pins the `length` bytes of a mapping that begin at `start`, and returns their key: for the other side if `remote`,
   * else for this one. Transfers name the first byte as `address`, which must be a multiple of the page size.
   */
  register(start: Uint8Array, length: number, address: number, remote: boolean): number;
  /** Once it returns, the device no longer touches the memory. */
  deregister(key: number): void;
  close(): void;
}

export interface Completions {
  /** How many transfers have succeeded, oldest first. */
  readonly done: number;
  /** Why the next one failed. The connection is then of no more use. */
  readonly error?: string;
  /** It failed because the other side has no such key, or address. */
  readonly refused?: boolean;
}

export interface Connection {
  /** Readable when there is work for `nextEvent`, and for `poll`. They stay the connection's. */
  readonly eventFd: number;
  readonly completionFd: number;
  /** Returns the port. Whoever shows the secret is accepted, in place of any earlier caller. */
  listen(secret: Uint8Array): number;
  dial(ip: string, port: number, secret: Uint8Array): void;
  /** "established"; "replaced", when a caller is being accepted; or librdmacm's name for what went wrong. */
  nextEvent(): string | undefined;
  post(write: boolean, key: number, address: number, remoteKey: number, remoteAddress: number, length: number): void;
  poll(): Completions;
  /** Disconnects, and abandons what was posted. A listener goes on listening. */
  drop(): void;
  close(): void;
}

interface Verbs {
  /** Set, in place of the rest, if a library did not load. */
  readonly missing?: string;
  /** On the device that has this local address. */
  Domain: new (ip: string) => Domain;
  /** `depth` transfers may be posted at once. */
  Connection: new (domain: Domain, depth: number) => Connection;
}

/** Or why not. A failed build is slow, and so is tried once. */
let loaded: Verbs | string | undefined;

function load(): Verbs | string {
  try {
    const addon = loadAddon<Verbs>("verbs");
    return addon.missing ? `${addon.missing}; install libibverbs1, librdmacm1 and ibverbs-providers` : addon;
  } catch (error) {
    const cause = /error: .*/.exec(messageOf(error))?.[0] ?? messageOf(error).split("\n")[0];
    return `the verbs addon does not build (${cause}); install g++, libibverbs-dev and librdmacm-dev`;
  }
}

export function verbs(): Verbs {
  if (typeof (loaded ??= load()) === "string") throw new OfframpError("UNAVAILABLE", loaded);
  return loaded;
}

/** Why this machine cannot use RDMA at any address; empty if it may. With no device, the addon is never loaded. */
export function whyNoVerbs(): string {
  let devices: string[] = [];
  try {
    devices = readdirSync("/sys/class/infiniband");
  } catch {
    // No driver is loaded.
  }
  if (devices.length === 0) return "there is no RDMA device";
  return typeof (loaded ??= load()) === "string" ? loaded : "";
}
