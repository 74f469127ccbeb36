// The session that the agent holds on behalf of a rank that makes unary calls, and the memory in it.
import type { Operand, SessionResponse, SharedRange } from "../../../common/api.js";
import { OfframpError } from "../../../common/errors.js";
import type { Region } from "../../memory/region.js";
import type { Request } from "../dependencies.js";
import { checkLocal } from "../segments.js";
import { Session, type Caller, type SessionServices } from "../session.js";

const MIN_STAGING_BYTES = 64 * 1024;

export interface Staging {
  readonly segment: number;
  readonly region: Region;
}

export class LeaseSession {
  readonly session: Session;
  private readonly answers = new Map<number, (response: SessionResponse) => void>();
  private readonly files = new Map<string, number>();
  /**
   * The last call keeps its buffer for a retry while the next call runs. Two buffers alternate, so one spare is enough.
   */
  private spare: Staging | undefined;
  /** One counter numbers requests, groups and segments. */
  private lastNumber = 0;

  constructor(caller: Caller, services: SessionServices) {
    this.session = new Session(caller, services, {
      respond: (response) => {
        this.answers.get(response.id)!(response);
        this.answers.delete(response.id);
      },
      stallChanged() {},
    });
  }

  get hasFiles(): boolean {
    return this.files.size > 0;
  }

  newNumber(): number {
    return ++this.lastNumber;
  }

  send(body: Request, id = this.newNumber()): Promise<SessionResponse> {
    return new Promise((resolve) => {
      this.answers.set(id, resolve);
      this.session.handle({ id, body });
    });
  }

  /** Returns the file's path. */
  async allocateFile(length: number, uid: number | undefined): Promise<string> {
    const segment = this.newNumber();
    const { path } = await this.session.segments.allocate(segment, length, checkLocal(uid));
    this.files.set(path, segment);
    return path;
  }

  /** Throws unless the range lies in a file of this rank's. */
  operandOf({ path, offset, length }: SharedRange): Operand {
    const segment = this.files.get(path);
    if (segment === undefined) {
      const remedy = "allocate it with the call's group, job and rank, and call before the lease expires";
      throw new OfframpError("NOT_FOUND", `this rank has no shared memory at that path; ${remedy}`);
    }
    const range = { segment, offset, length };
    this.session.segments.resolve(range);
    return { place: { $case: "range", range } };
  }

  /** Reuses the spare buffer if its size suits, because new pages must be zeroed and perhaps pinned. */
  async takeStaging(length: number): Promise<Staging> {
    const wanted = Math.max(length, MIN_STAGING_BYTES);
    const { spare } = this;
    this.spare = undefined;
    if (spare && spare.region.length >= wanted && spare.region.length <= 4 * wanted) return spare;
    if (spare) this.session.segments.free(spare.segment);
    const segment = this.newNumber();
    await this.session.segments.allocate(segment, wanted);
    return { segment, region: this.session.segments.peek(segment)!.region };
  }

  /** An `unfenced` buffer is never reused, because a silent DPU may still write to it. */
  releaseStaging(staging: Staging, unfenced: boolean): void {
    if (unfenced || this.spare) this.session.segments.free(staging.segment);
    else this.spare = staging;
  }
}
