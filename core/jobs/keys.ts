// A job's PMI keys. A fence copies new keys to every agent that has a rank, so a get is answered locally.
import type { KeyValue } from "../../common/agents/internal.js";
import { formatBytes } from "../../common/units.js";
import { MAX_KEY_BYTES, exhausted } from "./limits.js";

const PAIR_OVERHEAD_BYTES = 64;

const weigh = (key: string, value: string): number =>
  Buffer.byteLength(key) + Buffer.byteLength(value) + PAIR_OVERHEAD_BYTES;

export class Keys {
  private readonly values = new Map<string, string>();
  private bytes = 0;

  get(key: string): string | undefined {
    return this.values.get(key);
  }

  add(pairs: readonly KeyValue[]): void {
    for (const { key, value } of pairs) {
      const old = this.values.get(key);
      const bytes = this.bytes + weigh(key, value) - (old === undefined ? 0 : weigh(key, old));
      if (bytes > MAX_KEY_BYTES) throw exhausted(`a job's PMI keys may take ${formatBytes(MAX_KEY_BYTES)} at most`);
      this.bytes = bytes;
      this.values.set(key, value);
    }
  }

  /** Returns all pairs, and empties the store. */
  take(): KeyValue[] {
    const pairs = [...this.values].map(([key, value]) => ({ key, value }));
    this.values.clear();
    this.bytes = 0;
    return pairs;
  }
}
