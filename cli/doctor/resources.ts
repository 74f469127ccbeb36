// Checks of memory, and of limits.
import { PairingState, type Limit } from "../../common/api.js";
import { formatBytes } from "../../common/units.js";
import { failure, notChecked, ok, faultsOrOk, warning, type Check, type Assessment } from "./check.js";

/** Beside its staging, the agent's own heap needs room to grow. */
const HEAP_BYTES = 128 * 2 ** 20;
const NEAR_LIMIT = 0.8;
/** Every session, segment and link takes a descriptor. */
const MIN_OPEN_FILES = 4096;

export const memory: Check = {
  id: "memory",
  run({ tree, config, pairings, side }) {
    if (!config) return notChecked("see config");
    const meminfo = tree.read("/proc/meminfo");
    const field = (name: string): number => 1024 * Number(new RegExp(`^${name}:\\s+(\\d+)`, "m").exec(meminfo)?.[1]);
    const [available, total, huge] = [field("MemAvailable"), field("MemTotal"), field("Hugetlb")];
    if (Number.isNaN(available)) return notChecked("/proc/meminfo cannot be read");

    const { staging_bytes: staging } = config.tuning;
    const describe = (bytes: number): string =>
      `${formatBytes(bytes)} is available, and staging may take ${formatBytes(staging)}`;
    const judge = (bytes: number, summary: string, remedy: string): Assessment | false =>
      bytes < HEAP_BYTES + staging && (bytes < staging / 4 ? failure : warning)(summary, remedy);

    const hugepages = huge > 0 ? `; hugepages hold ${formatBytes(huge)} of ${formatBytes(total)}` : "";
    const remedy = `${huge > 0 ? "lower vm.nr_hugepages" : "free some memory"}, or lower tuning.staging_bytes`;
    const dpus = pairings.map(({ state, peer }) => {
      const bytes = side === "host" && state === PairingState.PAIRED && peer?.load?.memoryAvailableBytes;
      // The DPU's own staging budget is not known here, so this machine's is used.
      return !!bytes && judge(bytes, `on ${peer.name}, ${describe(bytes)}`, "run `offramp doctor` there");
    });
    const summary = describe(available) + hugepages;
    return faultsOrOk([judge(available, summary, remedy), ...dpus], summary);
  },
};

const isNear = ({ used, limit }: Limit): boolean => limit !== undefined && used >= NEAR_LIMIT * limit;

/** A check of what the agent says of its limits. */
const ofLimits = (id: string, run: (limits: Limit[]) => Assessment | Assessment[]): Check => ({
  id,
  run: ({ agent, limits }) => (limits ? run(limits) : notChecked(agent ? "the agent does not report it" : "see agent")),
});

export const openFiles = ofLimits("open-files", (limits) => {
  const files = limits.find(({ name }) => name === "open_files")!;
  const summary = `the agent has ${files.used} open, of ${files.limit ?? "any number"}`;
  const tight = isNear(files) || (files.limit ?? Infinity) < MIN_OPEN_FILES;
  return tight ? warning(summary, "raise LimitNOFILE with `systemctl edit`, and restart the agent") : ok(summary);
});

export const userLimits = ofLimits("user-limits", (limits) => {
  const near = limits
    .filter((each) => each.user && isNear(each))
    .map(({ name, user, used, limit }) => {
      const show = name.endsWith("_bytes") ? formatBytes : String;
      const command = name.startsWith("pool.") ? "segments list" : "status --groups";
      const remedy = `look for a leak with \`offramp ${command}\`, or raise ${name}`;
      return warning(`${user} holds ${show(used)} of the ${show(limit!)} that ${name} allows`, remedy);
    });
  return faultsOrOk(
    near,
    process.getuid!() === 0 ? "no user is near a limit" : "you are near no limit; root sees every user",
  );
});
