// What the kernel knows of the hardware behind a network interface.
import { existsSync, readFileSync, readdirSync } from "node:fs";

export interface Hardware {
  /** 0 if it is not known. */
  readonly megabits: number;
  readonly rdma: boolean;
}

const UNKNOWN: Hardware = { megabits: 0, rdma: false };

/** A comparator that puts faster ports first. At equal speed, a port with an RDMA device comes first. */
export const fasterFirst = (a: Hardware, b: Hardware): number =>
  b.megabits - a.megabits || Number(b.rdma) - Number(a.rdma);

/** A bond, VLAN or bridge is rated as the best port under it. Virtual speeds mislead: every veth reports 10 Gb/s. */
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
    // The interface has gone, or its driver reports no speed.
    return UNKNOWN;
  }
}
