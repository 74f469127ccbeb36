import { printable } from "../../core/platform/text.js";
import type { NamedSegment, PoolStatus } from "../../common/api.js";
import { formatBytes } from "../../common/units.js";
import { formatTable } from "../table.js";

/** Prints a row for each working pool, and then each pool's error or warning. */
export function formatPools(pools: readonly PoolStatus[]): string {
  const rows = pools
    .filter(({ error }) => !error)
    .map(({ dpu, persistent, medium, usedBytes, freeBytes, segments, connections, path }) => [
      dpu,
      `${persistent ? "persistent" : "volatile"}, ${medium}`,
      ...[usedBytes, freeBytes].map(formatBytes),
      ...[segments, connections].map(String),
      path,
    ]);
  const table = formatTable([["POOL", "KIND", "USED", "FREE", "SEGMENTS", "CONNECTIONS", "PATH"], ...rows]);
  const faults = pools.flatMap(({ dpu, error, warning }) => {
    const fault = error || warning;
    return fault ? printable(dpu ? `${dpu}: ${fault}` : fault) : [];
  });
  return [...(rows.length > 0 ? [table] : []), ...faults].join("\n");
}

/** Prints a row for each user who holds space in a pool. If there is none, prints each pool's share. */
export function formatShares(pools: readonly PoolStatus[]): string {
  const rows = pools.flatMap(({ dpu, shareBytes, usage }) =>
    usage.map(({ user, usedBytes }) => [user, dpu, formatBytes(usedBytes), formatBytes(shareBytes)]),
  );
  if (rows.length > 0) return formatTable([["USER", "POOL", "HOLDS", "SHARE"], ...rows]);
  return pools
    .filter(({ shareBytes }) => shareBytes > 0)
    .map(({ dpu, shareBytes }) => `Each user's share of ${printable(dpu)} is ${formatBytes(shareBytes)}.`)
    .join("\n");
}

export function formatSegments(segments: readonly NamedSegment[]): string {
  if (segments.length === 0) return "No segments.";
  const rows = segments.map(({ name, user, dpu, length, connections, createdMs }) => [
    name,
    user,
    dpu,
    formatBytes(length),
    String(connections),
    new Date(createdMs).toISOString().replace(/\.\d+/, ""),
  ]);
  return formatTable([["NAME", "USER", "POOL", "SIZE", "CONNECTIONS", "CREATED"], ...rows]);
}
