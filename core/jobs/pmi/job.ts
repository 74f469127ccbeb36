// What the PMI server needs of a job. Whatever spans nodes is behind this interface.

export type Pairs = readonly (readonly [key: string, value: string])[];

export interface SpawnCommand {
  readonly program: string;
  readonly args: readonly string[];
  readonly processes: number;
  /** As the program gave it: host, wdir, path and so on. */
  readonly info: Pairs;
}

export interface SpawnRequest {
  readonly commands: readonly SpawnCommand[];
  /** The new job's first keys. */
  readonly preput: Pairs;
}

/**
 * `rank` is the calling rank, which has at most one request outstanding. If a method throws or rejects, the rank gets
 * an error reply. PMI-1 has no error reply for a fence, so a failed `fence` closes the socket.
 */
export interface PmiJob {
  /** Unique, and of at most 255 letters, digits and `_.@-`. It is also the name of the job's key store. */
  readonly id: string;
  /** The job that spawned this one. */
  readonly parentId?: string;
  /** For each rank, anything that tells its machine from the others. A host and its DPU are two machines. */
  readonly machines: readonly (string | number)[];
  /** How many processes could usefully run; unset if there is no such bound. */
  readonly universeSize?: number;

  /**
   * Other machines need not see the pair until the next fence. The server limits the length of pairs, not their number.
   */
  put(rank: number, key: string, value: string): void;
  /** Never waits for the key to be put. `jobId` is this job's, unless the rank names another, such as its parent. */
  get(rank: number, key: string, jobId: string): string | undefined | Promise<string | undefined>;
  /** Resolves when every rank of the job has entered, and all earlier puts can be read here. */
  fence(rank: number): Promise<void>;

  /** Names span a user's jobs. False if the name is taken. */
  publish(rank: number, name: string, port: string): Promise<boolean>;
  /** False if there is no such name. */
  unpublish(rank: number, name: string): Promise<boolean>;
  lookup(rank: number, name: string): Promise<string | undefined>;

  /** Resolves with the new job's id once all its processes have started, and rejects if any has not. */
  spawn(rank: number, request: SpawnRequest): Promise<string>;

  /** Ends the job with this status, from 0 to 255, even if the rank goes on to exit with 0. */
  abort(rank: number, status: number, message: string): void;
  /**
   * Ends the job. `reason` is written to follow "rank N ". A rank that crashes is reported as "closed" just before its
   * exit status is known, and that status is the better one to report.
   */
  fail(rank: number, fault: "malformed" | "closed", reason: string): void;
}
