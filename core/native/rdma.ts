// Loads the addon that has the data plane's rdma transport. The C++ is in plane/transports/rdma/.
import { readdirSync } from "node:fs";
import { OfframpError, messageOf } from "../../common/errors.js";
import { loadAddon } from "./addons.js";

/** As in plane/transports/rdma/domain.cc. */
export const MEMLOCK_REMEDY = "set LimitMEMLOCK=infinity in its unit, or start it after `ulimit -l unlimited`";

const LIBRARIES = "libibverbs1, librdmacm1 and ibverbs-providers (Debian, Ubuntu), or libibverbs and librdmacm (RHEL)";
const TOOLS = "g++, libibverbs-dev and librdmacm-dev (Debian, Ubuntu), or gcc-c++ and rdma-core-devel (RHEL)";

interface Addon {
  /** Why a library did not load, or empty. */
  readonly missing: string;
  readonly factory: object;
}

/** The addon, or why it did not load. A failing build is slow, so it is tried only once. */
let loaded: Addon | string | undefined;

function load(): Addon | string {
  try {
    const addon = loadAddon<Addon>("rdma");
    return addon.missing ? `${addon.missing}; install ${LIBRARIES}` : addon;
  } catch (error) {
    const cause = /error: .*/.exec(messageOf(error))?.[0] ?? messageOf(error).split("\n")[0];
    return `the rdma addon does not build (${cause}); install ${TOOLS}`;
  }
}

/** The factories that the data plane needs for rdma links and lanes. */
export function rdmaFactory(): object {
  if (typeof (loaded ??= load()) === "string") throw new OfframpError("UNAVAILABLE", loaded);
  return loaded.factory;
}

/** Why this machine cannot use RDMA at all, or empty. Without a device, the addon is never loaded. */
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
