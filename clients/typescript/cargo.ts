import type { Call, CallResult } from "../../proto/api.js";
import { invalid, type OfframpError } from "../../proto/errors.js";
import type { Access } from "./access.js";
import { type Arguments } from "./arguments.js";
import type { Carrier, Memory } from "./memory.js";

/** A call's buffers on their way. The last is the one that the agent writes. */
export class Cargo {
  private readonly carriers: Carrier[] = [];
  readonly bytes: number;

  constructor(
    memory: Memory,
    private readonly args: Arguments,
    readonly access: Access,
    lasting: boolean,
  ) {
    const { buffer, into } = args;
    this.bytes = bytesIn(args);
    try {
      if (buffer) this.carriers.push(memory.carry(buffer, { lasting, read: access.reads !== undefined }));
      if (into) this.carriers.push(memory.carry(into, { lasting, read: false }));
    } catch (error) {
      this.release(true);
      throw error;
    }
  }

  call(group: number, sequence: number): Call {
    const [buffer, into] = this.carriers;
    return { ...this.args.call, group, sequence, buffer: buffer?.operand(), into: into?.operand() };
  }

  /** Returns a promise only if there is something to wait for. */
  upload(): Promise<void> | undefined {
    this.check();
    const uploads = [this.carriers[0]?.upload?.(), this.carriers[1]?.upload?.()];
    if (!uploads[0] && !uploads[1]) return undefined;
    const waits = uploads.filter((upload) => upload !== undefined);
    // All must be over before any is released.
    return Promise.allSettled(waits).then(async () => {
      this.check();
      await Promise.all(waits);
    });
  }

  download(result: CallResult): void | Promise<void> {
    this.check();
    return this.carriers.at(-1)?.download?.(result);
  }

  /** The input too: a DPU that goes on reading it would pass the caller's later changes to ranks that yet succeed. */
  readonly fence = (error: OfframpError): void => {
    for (const carrier of this.carriers) carrier.fence?.(error);
  };

  release(failed: boolean): void {
    for (const carrier of this.carriers.splice(0)) carrier.release?.(failed);
  }

  private check(): void {
    if (bytesIn(this.args) !== this.bytes) throw invalid("an array was transferred while a call or a plan used it");
    for (const carrier of this.carriers) carrier.check?.();
  }
}

const bytesIn = ({ buffer, into }: Arguments): number => (buffer?.length ?? 0) + (into?.length ?? 0);
