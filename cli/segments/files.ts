// The local end of a put or a get.
import { randomUUID } from "node:crypto";
import { createReadStream } from "node:fs";
import { open, realpath, rename, rm, stat, type FileHandle } from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import type { Sink } from "../../clients/typescript/pool/calls.js";
import { printable } from "../../core/platform/text.js";
import { OfframpError, messageOf } from "../../common/errors.js";
import { POOL_CHUNK_BYTES } from "../../common/limits.js";
import { formatBytes } from "../../common/units.js";
import { removeOnSignal } from "../scratch.js";

const scratchIn = (folder: string): string => join(folder, `.offramp-${randomUUID()}`);

/** A put must declare its length first, so a pipe is spooled to an unlinked file of at most `room` bytes. */
export async function readingFrom<Result>(
  path: string,
  room: () => Promise<number>,
  use: (length: number, chunks: AsyncIterable<Uint8Array>) => Promise<Result>,
): Promise<Result> {
  const stats = path === "-" ? undefined : await stat(path);
  // Files in /proc report a size of 0, so they are spooled too.
  const sized = stats?.isFile() && stats.size > 0;
  const file = sized ? await open(path) : await spool(path, await room());
  try {
    const chunks = file.createReadStream({ start: 0, highWaterMark: POOL_CHUNK_BYTES, autoClose: false });
    return await use((await file.stat()).size, chunks).finally(() => chunks.destroy());
  } finally {
    await file.close();
  }
}

async function spool(path: string, room: number): Promise<FileHandle> {
  async function* chunks(): AsyncGenerator<Buffer> {
    let length = 0;
    for await (const chunk of (path === "-" ? process.stdin : createReadStream(path)) as AsyncIterable<Buffer>) {
      if ((length += chunk.length) > room) {
        const message = `the pool is full: the input is longer than the ${formatBytes(room)} that are free; remove some segments`;
        throw new OfframpError("RESOURCE_EXHAUSTED", message);
      }
      yield chunk;
    }
  }
  const scratch = scratchIn(tmpdir());
  const unsaved = (cause: unknown): never => {
    const message = `cannot save the input in ${tmpdir()}: ${messageOf(cause)}; set TMPDIR to a folder with room for it`;
    throw new OfframpError("FAILED_PRECONDITION", printable(message), { cause });
  };
  const file = await open(scratch, "wx+", 0o600).catch(unsaved);
  try {
    await rm(scratch);
    for await (const chunk of chunks()) await file.writeFile(chunk).catch(unsaved);
    return file;
  } catch (error) {
    await file.close();
    throw error;
  }
}

/** A regular file is replaced only if `use` succeeds. */
export async function writingTo<Result>(path: string, use: (sink: Sink) => Promise<Result>): Promise<Result> {
  if (path === "-") {
    return use(
      (chunk) => new Promise((done, fail) => process.stdout.write(chunk, (error) => (error ? fail(error) : done()))),
    );
  }
  const old = await stat(path).catch(() => undefined);
  if (old && !old.isFile()) {
    const device = await open(path, "w");
    return use((chunk) => device.writeFile(chunk)).finally(() => device.close());
  }
  const target = old ? await realpath(path) : path;
  const scratch = scratchIn(dirname(target));
  // Register the cleanup before creating the file, so that no signal leaves it behind.
  const stopListening = removeOnSignal(scratch);
  let file: FileHandle | undefined;
  try {
    file = await open(scratch, "wx", old ? old.mode & 0o777 : 0o666);
    const result = await use((chunk) => file!.writeFile(chunk));
    await file.sync();
    await rename(scratch, target);
    return result;
  } finally {
    await file?.close();
    if (file) await rm(scratch, { force: true });
    stopListening();
  }
}
