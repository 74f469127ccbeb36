// What the kernel knows of the hardware behind a network interface.
import { existsSync, readFileSync, readdirSync } from "node:fs";

export interface Hardware {
  /** 0 if it is not known. */
  readonly megabits: number;
  readonly rdma: boolean;
}

const UNKNOWN: Hardware = { megabits: 0, rdma: false };

/** For sorting: the faster first, and of two that are equal, the one with an RDMA device. */
export const fasterFirst = (a: Hardware, b: Hardware): number =>
  b.megabits - a.megabits || Number(b.rdma) - Number(a.rdma);

/** A bond, a VLAN or a bridge counts as the best port under it. Its own speed is no guide: any veth claims 10 Gb/s. */
export function hardwareOf(name: string): Hardware {
  // "eth0:1" is a further address of eth0.
  const folder = `/sys/class/net/${name.split(":")[0]}`;
  try {
    const entries = readdirSync(folder);
    if (!entries.includes("device")) {
      const lower = entries.flatMap((entry) => /^lower_(.+)/.exec(entry)?.[1] ?? []);
      return lower.map(hardwareOf).sort(fasterFirst)[0] ?? UNKNOWN;
    }
    const megabits = Number(readFileSync(`${folder}/speed`, "utf8"));
    return { megabits: megabits > 0 ? megabits : 0, rdma: existsSync(`${folder}/device/infiniband`) };
  } catch {
    // It has gone, or its driver gives no speed.
    return UNKNOWN;
  }
}
