import type { OutputPiece } from "../../common/api.js";
import type { Launcher } from "./launch.js";
import { OUTPUT_TAIL_BYTES } from "./limits.js";

const MAX_PIECES = 1024;

/** Stands in for the launcher of a job that nobody is reading: it keeps the last of the output. */
export class OutputTail implements Launcher {
  readonly input = false;
  readonly pieces: OutputPiece[] = [];
  private bytes = 0;

  output(pieces: OutputPiece[], passed: () => void): void {
    for (const piece of pieces) {
      // A copy, as the piece is a view of a whole message.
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
