import type { Call, CallResult } from "../../../common/api.js";
import { checkIntact, type Arguments } from "../arguments.js";
import type { Binding } from "../memory.js";
import type { StreamedMemory } from "./streamed-memory.js";

/** The buffers of a call from another machine. The result goes to the last one. */
export class CallBuffers {
  private readonly bindings: Binding[] = [];

  /** `read`: whether the call reads its buffer. */
  constructor(
    memory: StreamedMemory,
    private readonly args: Arguments,
    read: boolean,
  ) {
    if (args.buffer) this.bindings.push(memory.bindForCall(args.buffer, read));
    if (args.into) this.bindings.push(memory.bindForCall(args.into, false));
  }

  call(group: number, sequence: number): Call {
    const [buffer, into] = this.bindings;
    return { ...this.args.call, group, sequence, buffer: buffer?.operand(), into: into?.operand() };
  }

  /** Returns a promise only if there is something to wait for. */
  upload(): Promise<void> | undefined {
    checkIntact(this.args);
    const uploads = this.bindings.flatMap((binding) => binding.upload?.() ?? []);
    if (uploads.length === 0) return undefined;
    // Every upload must settle before any binding is released.
    return Promise.allSettled(uploads).then(async () => {
      checkIntact(this.args);
      await Promise.all(uploads);
    });
  }

  download(result: CallResult): void | Promise<void> {
    checkIntact(this.args);
    return this.bindings.at(-1)?.download?.(result);
  }

  release(): void {
    for (const binding of this.bindings) binding.release?.(false);
  }
}
