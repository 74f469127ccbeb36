// Bounds the numbers in a frame that decide how much an engine allocates or how long it loops. Peers are authenticated,
// so these checks guard against bugs: a bad frame must end a group or a link, never the agent.
import type { Submit, Table } from "../../common/agents/internal.js";
import { MAX_RANKS, MAX_TIMEOUT_MS, SMALL_BUFFER_BYTES } from "../../common/limits.js";
import { MAX_TRANSFER_BYTES } from "../links/link.js";
import type { Body } from "./peers.js";
import { engineOf, sizeOf } from "./table.js";

/** The bounds of the `tuning` settings. */
const MIN_CHUNK_BYTES = 64;
const MAX_WINDOW = 32;

/** Throws unless `holds`. `what` completes the message "a frame held ...". */
export function assertFrame(holds: unknown, what: string): asserts holds {
  if (!holds) throw new RangeError(`a frame held ${what}`);
}

export function checkTable(table: Table | undefined): asserts table is Table {
  assertFrame(table?.tuning, "no table");
  const { agents, locations, locationIndexes, tuning } = table;
  const { chunkBytes, window, eagerBytes } = tuning;
  assertFrame(
    locationIndexes.length <= MAX_RANKS && locationIndexes.every((location) => locations[location]),
    "a rank with no location",
  );
  assertFrame(
    locations.every(({ home, engine }) => agents[home] && agents[engine]),
    "a location with no agent",
  );
  assertFrame(new Set(agents.map((agent) => agent.bootId)).size === agents.length, "one agent twice");
  assertFrame(
    chunkBytes > 0 && chunkBytes % MIN_CHUNK_BYTES === 0 && chunkBytes <= MAX_TRANSFER_BYTES,
    "a bad chunk size",
  );
  assertFrame(window > 0 && window <= MAX_WINDOW && eagerBytes <= SMALL_BUFFER_BYTES, "a bad tuning");
}

export function checkAttach(table: Table, ranks: readonly number[], bootId: string): void {
  const isOwn = (rank: number): boolean => rank < sizeOf(table) && engineOf(table, rank).bootId === bootId;
  assertFrame(ranks.length > 0 && ranks.every(isOwn), "another engine's rank");
}

export function checkSubmit({ output, timeoutMs }: Submit): void {
  assertFrame(output?.$case !== "outputLength" || output.outputLength <= SMALL_BUFFER_BYTES, "too large an output");
  assertFrame(timeoutMs <= MAX_TIMEOUT_MS, "too long a timeout");
}

/** `started` returns how many collectives one rank of this engine has started. */
export function checkFromPeer(body: Body, ranks: number, engines: number, started: () => number): void {
  // The data plane consumes every valid Round, so a Round that reaches TypeScript is invalid.
  assertFrame(body.$case !== "round", "a round from the wrong engine, or a step past the last");
  if (body.$case === "reserveToken") assertFrame(body.reserveToken.sequence < started(), "a reserve token for no call");
  if (body.$case === "progressQuery")
    assertFrame(body.progressQuery.span < engines, "a progress query of too many engines");
  if (body.$case === "rts") assertFrame(body.rts.sender < ranks, "an RTS from an unknown rank");
  if (body.$case === "departure") {
    assertFrame(
      body.departure.ranks.every((rank) => rank < ranks),
      "the departure of an unknown rank",
    );
  }
}
