import type { OutputPiece } from "../../common/api.js";
import type { Submitter } from "./launch.js";
import { OUTPUT_TAIL_BYTES } from "./limits.js";

const MAX_PIECES = 1024;

/** Keeps the end of the output of a job that was started by Spawn, and so has no reader. */
export class OutputTail implements Submitter {
  readonly input = false;
  readonly pieces: OutputPiece[] = [];
  private bytes = 0;

  output(pieces: OutputPiece[], passed: () => void): void {
    for (const piece of pieces) {
      // Copied, because the piece is a view that would keep a whole message alive.
      const data = new Uint8Array(piece.data.subarray(-OUTPUT_TAIL_BYTES));
      this.pieces.push({ ...piece, data });
      this.bytes += data.length;
      while (this.pieces.length > MAX_PIECES) this.bytes -= this.pieces.shift()!.data.length;
      while (this.bytes > OUTPUT_TAIL_BYTES) this.trim();
    }
    passed();
  }

  private trim(): void {
    const oldest = this.pieces[0]!;
    const cut = Math.min(oldest.data.length, this.bytes - OUTPUT_TAIL_BYTES);
    this.bytes -= cut;
    oldest.data = oldest.data.subarray(cut);
    if (oldest.data.length === 0) this.pieces.shift();
  }
}
