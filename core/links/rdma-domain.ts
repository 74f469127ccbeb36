// The memory that one peer's connections can use: a protection domain, and the regions that are pinned in it.
import { constants } from "node:os";
import { OfframpError, messageOf } from "../../proto/errors.js";
import { formatBytes } from "../../proto/units.js";
import type { Grantee, Region } from "../memory/region.js";
import { verbs, whyNoVerbs, type Domain } from "../native/verbs.js";
import { softLimit } from "../platform/process-limits.js";

const { ENODEV, ENOMEM, EPERM, EADDRNOTAVAIL } = constants.errno;

/**
 * Devices reuse keys, so a late write with a dead key could land in whichever region has it next. Each pin therefore
 * has addresses of its own, in blocks of this size, which come round again only after 131,072 more.
 */
export const BLOCK_BYTES = 2 ** 36;

export const MEMLOCK_REMEDY = "set LimitMEMLOCK=infinity in its unit, or start it after `ulimit -l unlimited`";

/** How the device names a region's first byte. */
export interface Pin {
  readonly key: number;
  readonly address: number;
}

const errnoOf = (error: unknown): number => -((error as { errno?: number }).errno ?? 0);

/** Memory and queues both count against the memlock limit, and the kernel says no more than ENOMEM. */
export const cannotPin = (error: unknown): boolean => [ENOMEM, EPERM].includes(errnoOf(error));

export function pinningError(ip: string, what: string, cause: unknown): OfframpError {
  const limit = cannotPin(cause) ? softLimit("locked memory") : undefined;
  const why =
    limit === undefined
      ? `${messageOf(cause)}; free some memory or segments, or use the tcp link`
      : `its memlock limit is ${formatBytes(limit)} in all; ${MEMLOCK_REMEDY}`;
  return new OfframpError("RESOURCE_EXHAUSTED", `the agent at ${ip} cannot pin ${what} for RDMA: ${why}`, { cause });
}

export class RdmaDomain {
  readonly native: Domain;
  private nextAddress = 0;

  /** On the device that has this local address. */
  constructor(readonly ip: string) {
    const lack = whyNoVerbs();
    if (lack) throw new OfframpError("UNAVAILABLE", lack);
    try {
      this.native = new (verbs().Domain)(ip);
    } catch (cause) {
      const message = [ENODEV, EADDRNOTAVAIL].includes(errnoOf(cause))
        ? `no RDMA device that the agent may open has the address ${ip}`
        : `cannot open the RDMA device of ${ip}: ${messageOf(cause)}`;
      throw new OfframpError("UNAVAILABLE", message, { cause });
    }
  }

  /** Only a `remote` pin can be reached by the peer. The region must not be empty. */
  pin(region: Region, remote: boolean): Pin {
    const { length } = region;
    if (this.nextAddress + length > Number.MAX_SAFE_INTEGER) this.nextAddress = 0;
    const address = this.nextAddress;
    this.nextAddress += Math.ceil(length / BLOCK_BYTES) * BLOCK_BYTES;
    try {
      return { key: this.native.register(region.view(0, 1), length, address, remote), address };
    } catch (cause) {
      throw pinningError(this.ip, formatBytes(length), cause);
    }
  }

  unpin({ key }: Pin): void {
    this.native.deregister(key);
  }
}

/** This side's ends of transfers. A region is pinned at its first, and until it is released and its last has ended. */
export class LocalPins implements Grantee {
  private readonly pins = new Map<Region, Pin & { users: number }>();

  constructor(private readonly domain: RdmaDomain) {}

  hold(region: Region): Pin {
    let pin = this.pins.get(region);
    if (!pin) {
      this.pins.set(region, (pin = { ...this.domain.pin(region, false), users: 0 }));
      region.grantees.add(this);
    }
    pin.users++;
    region.hold();
    return pin;
  }

  drop(region: Region): void {
    this.pins.get(region)!.users--;
    if (region.released) this.revoke(region);
    region.drop();
  }

  revoke(region: Region): void {
    const pin = this.pins.get(region)!;
    if (pin.users > 0) return;
    this.domain.unpin(pin);
    this.pins.delete(region);
    region.grantees.delete(this);
  }

  /** Once every transfer has been dropped. */
  close(): void {
    for (const region of this.pins.keys()) this.revoke(region);
  }
}
