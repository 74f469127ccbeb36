import type { Call, CallResult } from "../../../common/api.js";
import { checkIntact, type Arguments } from "../arguments.js";
import type { Carrier } from "../memory.js";
import type { StreamedMemory } from "./streamed-memory.js";

/** A call's buffers on their way from another machine. The last is the one that the agent writes. */
export class Cargo {
  private readonly carriers: Carrier[] = [];

  /** `read`: whether the call reads its buffer. */
  constructor(
    memory: StreamedMemory,
    private readonly args: Arguments,
    read: boolean,
  ) {
    if (args.buffer) this.carriers.push(memory.carryForCall(args.buffer, read));
    if (args.into) this.carriers.push(memory.carryForCall(args.into, false));
  }

  call(group: number, sequence: number): Call {
    const [buffer, into] = this.carriers;
    return { ...this.args.call, group, sequence, buffer: buffer?.operand(), into: into?.operand() };
  }

  /** Returns a promise only if there is something to wait for. */
  upload(): Promise<void> | undefined {
    checkIntact(this.args);
    const uploads = this.carriers.flatMap((carrier) => carrier.upload?.() ?? []);
    if (uploads.length === 0) return undefined;
    // All must be over before any is released.
    return Promise.allSettled(uploads).then(async () => {
      checkIntact(this.args);
      await Promise.all(uploads);
    });
  }

  download(result: CallResult): void | Promise<void> {
    checkIntact(this.args);
    return this.carriers.at(-1)?.download?.(result);
  }

  release(): void {
    for (const carrier of this.carriers) carrier.release?.(false);
  }
}
