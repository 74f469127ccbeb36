import { createHash } from "node:crypto";
import { mkdtempSync, readFileSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { Pool } from "../../../../agent-dpu/pool/pool.js";
import type { PoolSettings } from "../../../../agent-dpu/pool/recover.js";
import { fill } from "./content.js";

export { contentOf } from "./content.js";

export const KiB = 1024;
export const MiB = 1024 * KiB;
export const BLOCK = 64 * KiB;

export const digest = (bytes: Uint8Array) => createHash("sha256").update(bytes).digest("hex");

export function newFolder(parent = tmpdir()): string {
  const folder = mkdtempSync(join(parent, "offramp-test-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  return folder;
}

/** Four regions of four blocks, which one user may fill, wherever the temporary folder is. */
export const settingsFor = (path: string, changes: Partial<PoolSettings> = {}): PoolSettings => ({
  path,
  persistent: true,
  regionBytes: 4 * BLOCK,
  limitBytes: 16 * BLOCK,
  shareBytes: 2 ** 40,
  anyFilesystem: true,
  ...changes,
});

export async function withOpen<Result>(settings: PoolSettings, use: (pool: Pool) => Result | Promise<Result>) {
  const pool = await Pool.open(settings);
  try {
    return await use(pool);
  } finally {
    await pool.close();
  }
}

export async function put(pool: Pool, name: string, bytes: Uint8Array, user = "ann") {
  const draft = await pool.draft(user, name, bytes.length);
  fill(draft, bytes);
  await draft.commit().finally(draft.close);
}

export function get(pool: Pool, name: string, user = "ann"): Buffer {
  const { region, close } = pool.read(user, name);
  const bytes = Buffer.from(region.view(0, region.length));
  close();
  return bytes;
}

/** Every file's digest, by its name. */
export const snapshotOf = (folder: string) =>
  Object.fromEntries(readdirSync(folder).map((name) => [name, digest(readFileSync(join(folder, name)))]));
