import { constants } from "node:buffer";
import { Placement } from "../../common/api.js";
import { OfframpError, invalid } from "../../common/errors.js";
import { DEFAULT_SOCKET, MAX_RANKS } from "../../common/limits.js";
import { PendingAccesses } from "./access.js";
import { checkOptions, choiceOf, flag, integer, text, timeoutOf } from "./arguments.js";
import type { Calls, Connection, GroupRank } from "./calls.js";
import { Group } from "./group.js";
import { grpcRoute } from "./remote/grpc-route.js";
import { laneRoute } from "./local/lane-route.js";
import { readLaunch } from "./local/launch.js";
import { LibraryCalls } from "./local/library-calls.js";
import { notOurs } from "./memory.js";
import { Pool } from "./pool/pool.js";
import { Session, expect } from "./session.js";
import { SharedMemory } from "./local/shared-memory.js";
import { StreamedCalls } from "./remote/streamed-calls.js";
import { StreamedMemory } from "./remote/streamed-memory.js";
import type { ConnectOptions, JoinOptions, TypedArray, TypedArrayConstructor } from "./types.js";

const placementNamed = choiceOf<Placement>("placement", Placement);
const JOIN_OPTIONS = new Set<keyof JoinOptions>([
  "name",
  "rank",
  "size",
  "job",
  "rendezvous",
  "placement",
  "reproducible",
  "timeoutMs",
  "callTimeoutMs",
  "signal",
]);

/**
 * Opens a session with an agent. A local session keeps the process running only while a request is pending, and a
 * remote one until it is closed. A worker thread can connect and be a rank, like any process.
 */
export async function connect(options: ConnectOptions = {}): Promise<Client> {
  checkOptions(options);
  const { socket, address, tls } = options;
  if (socket !== undefined && address !== undefined) throw invalid("pass socket or address, not both");
  return address === undefined
    ? await connectLocally(text("socket", socket ?? (process.env.OFFRAMP_SOCKET || DEFAULT_SOCKET)))
    : await connectRemotely(text("address", address), tls);
}

async function connectLocally(socket: string): Promise<Client> {
  const route = laneRoute(socket);
  const [session, accesses] = [new Session(route), new PendingAccesses()];
  await session.ask({ $case: "ping", ping: {} });
  const memory = new SharedMemory(session, route.native);
  const callsOf = (member: GroupRank): Calls => new LibraryCalls(session, member, route.native, accesses);
  return new Client({ session, memory, groups: new Set(), callsOf }, new Pool(route, session, true));
}

async function connectRemotely(address: string, tls: ConnectOptions["tls"]): Promise<Client> {
  const route = grpcRoute(address, tls);
  const [session, accesses] = [new Session(route), new PendingAccesses()];
  await session.ask({ $case: "ping", ping: {} });
  const memory = new StreamedMemory(session);
  const callsOf = (member: GroupRank): Calls => new StreamedCalls(session, member, memory, accesses);
  return new Client({ session, memory, groups: new Set(), callsOf }, new Pool(route, session, false));
}

/** A session with one agent. It owns the groups joined and the arrays allocated through it. */
export class Client implements AsyncDisposable {
  /** This user's named segments on the DPU. */
  readonly pool: Pool;
  readonly #connection: Connection;
  #closing: Promise<void> | undefined;

  /** @internal */
  constructor(connection: Connection, pool: Pool) {
    this.pool = pool;
    this.#connection = connection;
  }

  /** Resolves once every rank has joined. */
  async joinGroup(options: JoinOptions = {}): Promise<Group> {
    const { session } = this.#connection;
    checkOptions(options, JOIN_OPTIONS);
    const launch = readLaunch(process.env);
    const rank = options.rank ?? launch.rank();
    const size = options.size ?? launch.size();
    if (rank === undefined || size === undefined) {
      throw invalid("pass rank and size, or start this program with torchrun, mpirun, mpiexec or srun");
    }
    const rendezvous = text("rendezvous", options.rendezvous ?? launch.rendezvous());
    const join = {
      group: session.nextNumber(),
      name: text("name", options.name ?? "world"),
      size: integer("size", size, 1, MAX_RANKS),
      rank: integer("rank", rank, 0, Number(size) - 1),
      job: text("job", options.job ?? launch.job(rendezvous)),
      rendezvous,
      placement: placementNamed(options.placement ?? "dpu"),
      timeoutMs: timeoutOf(options),
      callTimeoutMs: timeoutOf({ timeoutMs: options.callTimeoutMs }),
      reproducible: flag("reproducible", options.reproducible ?? false),
      compact: true,
    };
    const answer = await session.ask({ $case: "join", join }, { signal: options.signal });
    return new Group(this.#connection, join.group, expect("joined", answer).joined);
  }

  /** A zeroed array that is shared with the agent, as is any subarray of it, so that no call copies it. */
  async allocate<Array extends TypedArray>(type: TypedArrayConstructor<Array>, length: number): Promise<Array> {
    if (!(type?.BYTES_PER_ELEMENT > 0))
      throw invalid("pass the class of a typed array, such as Float32Array, and a length");
    const bytes = integer("length", length, 0, Number.MAX_SAFE_INTEGER) * type.BYTES_PER_ELEMENT;
    if (bytes > constants.MAX_LENGTH) {
      const limit = `this Node's arrays hold at most ${constants.MAX_LENGTH} bytes`;
      throw new OfframpError(
        "RESOURCE_EXHAUSTED",
        `cannot allocate ${bytes} bytes: ${limit}; allocate several smaller ones`,
      );
    }
    return new type(await this.#connection.memory.allocate(bytes));
  }

  /** Detaches an allocated array, and every subarray of it. Refused while a call, a plan or a segment uses it. */
  async free(array: TypedArray): Promise<void> {
    if (!ArrayBuffer.isView(array)) throw notOurs();
    await this.#connection.memory.free(array.buffer);
  }

  /** Leaves every group and ends the session. Allocated arrays keep their contents, as ordinary memory. */
  close(): Promise<void> {
    const { session, memory, groups } = this.#connection;
    return (this.#closing ??= Promise.all([...groups].map((group) => group.leave())).then(() => {
      session.close(new OfframpError("FAILED_PRECONDITION", "the client has been closed"));
      memory.close();
    }));
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}
