// Writes a job's output to stdout and stderr, one write at a time: after 2>&1, concurrent writes could interleave.
import { fstatSync } from "node:fs";
import type { OutputPiece } from "../../common/api.js";
import { Printer, type Style } from "./printer.js";

const write = (target: NodeJS.WriteStream, data: Uint8Array | string): Promise<void> =>
  new Promise((resolve, reject) => target.write(data, (error) => (error ? reject(error) : resolve())));

export class Console {
  private readonly out: Printer;
  private readonly errors: Printer;

  constructor(style: Style) {
    const [out, errors] = [fstatSync(1), fstatSync(2)];
    this.out = new Printer(style);
    this.errors = out.dev === errors.dev && out.ino === errors.ino ? this.out : new Printer(style);
    // Each write reports its error through its callback.
    for (const target of [process.stdout, process.stderr]) target.removeAllListeners("error").on("error", () => {});
  }

  /** Call it again only when it has resolved. */
  async print(pieces: readonly OutputPiece[]): Promise<void> {
    let parts: Uint8Array[] = [];
    for (const [index, piece] of pieces.entries()) {
      parts.push((piece.stderr ? this.errors : this.out).format(piece));
      if (pieces[index + 1]?.stderr === piece.stderr) continue;
      await write(
        piece.stderr ? process.stderr : process.stdout,
        parts.length === 1 ? parts[0]! : Buffer.concat(parts),
      );
      parts = [];
    }
  }

  /** Prints a message from `offramp run` itself, on a new line. */
  printError(message: string): void {
    process.stderr.write(`${this.errors.midLine ? "\n" : ""}offramp: ${message}\n`);
  }
}
