import { printable } from "../../core/platform/text.js";
import type { NamedSegment, PoolStatus } from "../../proto/api.js";
import { formatBytes } from "../../proto/units.js";
import { formatTable } from "../table.js";

/** A row for each that works, then a sentence for each that does not. */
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
  const faults = pools.flatMap(({ dpu, error }) => (error ? printable(dpu ? `${dpu}: ${error}` : error) : []));
  return [...(rows.length > 0 ? [table] : []), ...faults].join("\n");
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
