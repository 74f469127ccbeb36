import { listPools, removeSegment, type CallSettings } from "../../clients/typescript/pool/calls.js";
import { getShared, putShared } from "../../clients/typescript/pool/shared-copy.js";
import { Session } from "../../clients/typescript/session.js";
import { laneRoute } from "../../clients/typescript/local/lane-route.js";
import { checkName } from "../../core/memory/store.js";
import { printable, quoted } from "../../core/platform/text.js";
import type { NamedSegment, SegmentKey } from "../../common/api.js";
import { OfframpError, messageOf } from "../../common/errors.js";
import { toJson } from "../../common/grpc/json.js";
import { DEFAULT_SOCKET } from "../../common/limits.js";
import { formatBytes } from "../../common/units.js";
import { watchOptions } from "../agent-status.js";
import { readingFrom, writingTo } from "./files.js";
import { formatPools, formatSegments, formatShares } from "./format.js";
import { withProgress } from "./progress.js";

export interface SegmentsOptions {
  readonly socket?: string;
  readonly dpu?: string;
  readonly user?: string;
  readonly json?: boolean;
}

/** Even in a lab the command asks only one agent, so that `list` shows exactly what `get` can find. */
const socketOf = ({ socket }: SegmentsOptions): string => socket ?? (process.env.OFFRAMP_SOCKET || DEFAULT_SOCKET);

const termsOf = (options: SegmentsOptions): CallSettings => watchOptions(socketOf(options));

/** Runs a copy, with a session through which it maps the shared buffer. */
async function runCopy(
  options: SegmentsOptions,
  copy: (terms: CallSettings, session: Session) => Promise<NamedSegment>,
): Promise<NamedSegment> {
  const session = new Session(laneRoute(socketOf(options)));
  try {
    await session.ask({ $case: "ping", ping: {} });
    const { silenceSeconds } = session;
    return await withProgress((progress) => copy({ ...termsOf(options), silenceSeconds, progress }, session));
  } finally {
    session.close(new OfframpError("FAILED_PRECONDITION", "the copy is over"));
  }
}

function keyOf(name: string, { user = "", dpu = "" }: SegmentsOptions): SegmentKey {
  checkName(name);
  return { name, user, dpu };
}

const describe = ({ name, length, dpu }: NamedSegment): string =>
  `${quoted(name)} (${formatBytes(length)}, ${printable(dpu)})`;

/** Reports a file system error as the user's error, and not as an internal one. */
const asFileError = (action: string, file: string) => (cause: unknown) => {
  if (!(cause instanceof Error && "syscall" in cause)) throw cause;
  throw new OfframpError("FAILED_PRECONDITION", printable(`cannot ${action} ${file}: ${messageOf(cause)}`), { cause });
};

export async function list(options: SegmentsOptions): Promise<void> {
  const listing = await listPools(termsOf(options), options.dpu ?? "");
  const matchesUser = ({ user }: { user: string }): boolean => user === (options.user ?? user);
  const pools = listing.pools.map((pool) => ({ ...pool, usage: pool.usage.filter(matchesUser) }));
  const segments = listing.segments.filter(matchesUser);
  if (options.json) console.log(toJson({ pools, segments }));
  else if (pools.length === 0) console.log("No pool: pool.limit_bytes is 0 in the DPU's config.");
  else if (pools.every(({ error }) => error) && segments.length === 0) console.error(formatPools(pools));
  else console.log([formatPools(pools), formatShares(pools), formatSegments(segments)].filter(Boolean).join("\n\n"));
  if (pools.some(({ error }) => error)) process.exitCode = 1;
}

export async function put(name: string, file: string, options: SegmentsOptions): Promise<void> {
  const [agent, key] = [termsOf(options), keyOf(name, options)];
  const room = async (): Promise<number> => {
    const { pools } = await listPools(agent, key.dpu);
    const usable = pools.filter(({ error }) => !error);
    if (usable.length > 0) return Math.max(...usable.map(({ freeBytes }) => freeBytes));
    throw new OfframpError(
      "FAILED_PRECONDITION",
      formatPools(pools) || "the DPU has no pool; set pool.limit_bytes in its config",
    );
  };
  const segment = await readingFrom(file, room, (length, chunks) =>
    runCopy(options, (terms, session) => putShared(terms, session, { key, length }, chunks)),
  ).catch(asFileError("read", file));
  console.log(options.json ? toJson(segment) : `Put ${describe(segment)}.`);
}

export async function get(name: string, file: string, options: SegmentsOptions): Promise<void> {
  const key = keyOf(name, options);
  if (file === "-" && options.json) {
    throw new OfframpError("INVALID_ARGUMENT", "the segment and --json cannot share standard output; name a file");
  }
  const segment = await writingTo(file, (sink) =>
    runCopy(options, (terms, session) => getShared(terms, session, key, () => sink)),
  ).catch((error: NodeJS.ErrnoException) =>
    file === "-" && error.code === "EPIPE" ? undefined : asFileError("write", file)(error),
  );
  if (segment && file !== "-") console.log(options.json ? toJson(segment) : `Got ${describe(segment)}.`);
}

/** Goes on past a segment that cannot be removed, as rm does. */
export async function remove(names: string[], options: SegmentsOptions): Promise<void> {
  const segments: NamedSegment[] = [];
  const errors: string[] = [];
  for (const key of names.map((name) => keyOf(name, options))) {
    try {
      segments.push(await removeSegment(termsOf(options), key));
      if (!options.json) console.log(`Removed ${describe(segments.at(-1)!)}.`);
    } catch (error) {
      errors.push(messageOf(error));
      console.error(printable(`offramp: ${messageOf(error)}`));
      process.exitCode = 1;
      if ((error as OfframpError).code === "UNAVAILABLE") break;
    }
  }
  if (options.json) console.log(toJson({ segments, errors }));
}
