// What one job's ranks on this machine share, whichever version of PMI each speaks.
import { OfframpError } from "../../../common/errors.js";
import { MAX_PORT_BYTES } from "../limits.js";
import type { PmiJob } from "./job.js";
import { processMapping } from "./mapping.js";

/** The same limits as in Hydra and Slurm. All must be even, or MPICH 4 splits long values in the middle of a byte. */
export const MAXES = { kvsname_max: 256, keylen_max: 64, vallen_max: 1024 };
const MAX_NODE_ATTRIBUTES = 4096;
const MAPPING_KEY = "PMI_process_mapping";

function checkLength(what: string, text: string, max: number): void {
  if (Buffer.byteLength(text) > max) throw new OfframpError("INVALID_ARGUMENT", `${what} is over ${max} bytes`);
}

function checkPair(key: string, value: string): void {
  checkLength("the key", key, MAXES.keylen_max);
  checkLength("the value", value, MAXES.vallen_max);
}

export class PmiNode {
  readonly mapping?: string;
  private readonly attributes = new Map<string, string>();
  /** Each rank has at most one request outstanding, which bounds the number of waiters. */
  private readonly waiting = new Map<string, ((value: string) => void)[]>();

  constructor(readonly job: PmiJob) {
    this.mapping = processMapping(job.machines);
  }

  put(rank: number, key: string, value: string): void {
    checkPair(key, value);
    this.job.put(rank, key, value);
  }

  async get(rank: number, key: string, jobId: string): Promise<string | undefined> {
    return key === MAPPING_KEY && jobId === this.job.id ? this.mapping : this.job.get(rank, key, jobId);
  }

  publish(rank: number, name: string, port: string): Promise<boolean> {
    checkLength("the name", name, MAXES.vallen_max);
    checkLength("the port", port, MAX_PORT_BYTES);
    return this.job.publish(rank, name, port);
  }

  jobAttribute(key: string): string | undefined {
    if (key === "universeSize") return this.job.universeSize?.toString();
    return key === MAPPING_KEY ? this.mapping : undefined;
  }

  putAttribute(key: string, value: string): void {
    checkPair(key, value);
    if (this.attributes.size >= MAX_NODE_ATTRIBUTES && !this.attributes.has(key)) {
      throw new OfframpError("RESOURCE_EXHAUSTED", `a job has at most ${MAX_NODE_ATTRIBUTES} attributes on a node`);
    }
    this.attributes.set(key, value);
    for (const resolve of this.waiting.get(key) ?? []) resolve(value);
    this.waiting.delete(key);
  }

  /** Like a fence, the wait has no timeout of its own. */
  async attribute(key: string, wait: boolean): Promise<string | undefined> {
    if (!wait || this.attributes.has(key)) return this.attributes.get(key);
    checkPair(key, "");
    return new Promise((resolve) => this.waiting.set(key, [...(this.waiting.get(key) ?? []), resolve]));
  }
}
