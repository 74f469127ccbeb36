// Opens the agent's pool, and retries on each use if that fails. Collectives do not need the pool, so the agent keeps
// serving, and an administrator can fix the cause without a restart.
import { join } from "node:path";
import { PoolStatus } from "../../common/api.js";
import { messageOf } from "../../common/errors.js";
import type { SegmentStore, StoreRequest, StoredSegment } from "../../core/memory/store.js";
import type { Config } from "../../core/platform/config/config.js";
import type { Log } from "../../core/platform/log.js";
import { refusal } from "./folder.js";
import { Pool } from "./pool.js";
import type { PoolSettings } from "./recover.js";

export class PoolSupervisor implements SegmentStore {
  readonly dpu: string;
  private readonly settings: PoolSettings;
  private opening: Promise<Pool> | undefined;
  private opened: Pool | undefined;
  private error = "";

  constructor(
    { name, state_dir, pool }: Config,
    private readonly log: Log,
  ) {
    this.dpu = name;
    this.settings = {
      path: pool.path ?? join(state_dir, "pool"),
      persistent: pool.mode === "persistent",
      regionBytes: pool.region_bytes,
      limitBytes: pool.limit_bytes,
      shareBytes: pool.share_bytes,
      anyFilesystem: pool.filesystem === "any",
    };
  }

  pool(): Promise<Pool> {
    if (this.off) return Promise.reject(refusal(`${this.dpu} has no pool; set pool.limit_bytes in its config`));
    return (this.opening ??= Pool.open(this.settings).then(
      (pool) => {
        const { warning, ...status } = pool.status();
        this.log.info(status, "opened the pool");
        if (warning) this.log.warn({ warning }, "the pool's file system is not safe");
        return (this.opened = pool);
      },
      (error) => {
        if (messageOf(error) !== this.error) this.log.error({ error: messageOf(error) }, "cannot open the pool");
        this.error = messageOf(error);
        this.opening = undefined;
        throw error;
      },
    ));
  }

  /** Returns undefined if the pool cannot open. `status` then gives the reason. */
  async tryToOpen(): Promise<Pool | undefined> {
    return this.pool().catch(() => undefined);
  }

  async open(request: StoreRequest): Promise<StoredSegment> {
    return (await this.pool()).open(request);
  }

  /** Undefined if the settings ask for no pool. */
  status(): PoolStatus | undefined {
    if (this.off) return undefined;
    const { path, persistent } = this.settings;
    return PoolStatus.create({ dpu: this.dpu, ...(this.opened?.status() ?? { path, persistent, error: this.error }) });
  }

  /** Adds the space that `user` holds. An empty `user` means all users. */
  statusFor(user: string): PoolStatus | undefined {
    const status = this.status();
    const usage = this.opened?.usage().filter((held) => !user || held.user === user) ?? [];
    return status && { ...status, usage };
  }

  private get off(): boolean {
    return this.settings.limitBytes === 0;
  }
}
