// Opens a pool's folder after a clean stop or a crash. All checks run before any file is changed.
import { formatBytes } from "../../common/units.js";
import { Folder, MOVE_POOL, refusal } from "./folder.js";
import type { IndexEntry } from "./index-format.js";
import { Regions } from "./regions.js";
import { Space } from "./space.js";

/** Each region takes a file descriptor. */
const MAX_REGIONS = 4096;

export interface PoolSettings {
  readonly path: string;
  readonly persistent: boolean;
  readonly regionBytes: number;
  readonly limitBytes: number;
  /** Undefined means the default. */
  readonly shareBytes?: number | undefined;
  readonly anyFilesystem: boolean;
}

export interface Recovered {
  readonly folder: Folder;
  readonly regions: Regions;
  readonly space: Space;
  readonly segments: readonly IndexEntry[];
  readonly warning: string;
}

export async function recover(settings: PoolSettings): Promise<Recovered> {
  const { path, regionBytes, limitBytes } = settings;
  if (limitBytes > MAX_REGIONS * regionBytes) {
    throw refusal(`pool.limit_bytes makes more than ${MAX_REGIONS} region files; raise pool.region_bytes`);
  }
  const folder = await Folder.lock(path, settings.persistent);
  const regions = new Regions(folder, regionBytes);
  try {
    const total = limitBytes - (limitBytes % folder.blockBytes);
    const segments = await keptSegments(folder, settings, total);
    const warning = settings.anyFilesystem ? "" : checkFilesystem(folder, segments.length > 0);
    const taken = segments.flatMap(({ extents }) => extents);
    await regions.check(taken);
    // Write the index first, so that it never refers to deleted bytes, and region files never exist without an index.
    if (segments.length === 0) await folder.writeIndex({ regionBytes, segments });
    await folder.sync();
    if (!settings.persistent) for (const number of await folder.regions()) await folder.remove(number);
    await regions.open(total);
    await folder.sync();
    return { folder, regions, space: new Space(total, taken), segments, warning };
  } catch (error) {
    await regions.close();
    await folder.unlock();
    throw error;
  }
}

/**
 * Refuses an unsafe file system. A pool that already holds segments opens with a warning, so that they stay readable.
 */
function checkFilesystem({ path, filesystem: { type, risk } }: Folder, holdsSegments: boolean): string {
  if (!risk) return "";
  const problem = `the pool at ${path} is on ${type}, ${risk}`;
  const remedy = `${MOVE_POOL}, or accept the risk with pool.filesystem = "any"`;
  if (!holdsSegments) throw refusal(`${problem}; ${remedy}`);
  return `${problem}. It opened only because it holds segments; stop the agent, move the folder and ${remedy}`;
}

async function keptSegments(folder: Folder, settings: PoolSettings, total: number): Promise<readonly IndexEntry[]> {
  const { path, blockBytes } = folder;
  const { persistent, regionBytes } = settings;
  if (regionBytes % blockBytes !== 0 || total === 0) {
    throw refusal(
      `${path} has pages of ${formatBytes(blockBytes)}; make pool.region_bytes and pool.limit_bytes multiples of that`,
    );
  }
  const index = await folder.readIndex();
  if (!index && persistent && (await folder.regions()).length > 0) {
    throw refusal(`${folder.pathOf("index")} is missing; restore it, or move that folder away to start an empty pool`);
  }
  if (!persistent || !index?.segments.length) return [];

  if (index.regionBytes !== regionBytes) {
    throw refusal(
      `the pool at ${path} holds segments in regions of ${index.regionBytes} bytes; set pool.region_bytes to that`,
    );
  }
  const taken = index.segments.flatMap(({ extents }) => extents);
  const end = taken.reduce((most, [start, length]) => Math.max(most, start + length), 0);
  if (end > total) {
    throw refusal(`the pool at ${path} holds segments up to byte ${end}; set pool.limit_bytes to at least that`);
  }
  if (taken.flat().some((bytes) => bytes % blockBytes !== 0)) {
    throw refusal(`the pool at ${path} was made on a file system with smaller pages; move it back`);
  }
  return index.segments;
}
