// Lays out many ranks' output for one file.
import type { OutputPiece } from "../../common/api.js";

const NEWLINE = Buffer.from("\n");

export interface Style {
  readonly label?: boolean;
  readonly unbuffered?: boolean;
}

export class Printer {
  /** The label of the rank whose line is unfinished, if any. */
  private open: string | undefined;

  constructor(private readonly style: Style) {}

  get midLine(): boolean {
    return this.open !== undefined;
  }

  /** Two ranks never share a line, unless the user asked for raw output. */
  format({ spawn, rank, data }: OutputPiece): Uint8Array {
    if (data.length === 0) return data;
    const { label, unbuffered } = this.style;
    const source = spawn > 0 ? `${rank},${spawn}` : `${rank}`;
    const continues = this.open === source;
    const parts: Uint8Array[] = this.midLine && !continues && (label || !unbuffered) ? [NEWLINE] : [];
    this.open = data.at(-1) === NEWLINE[0] ? undefined : source;
    if (!label) return parts.length === 0 ? data : Buffer.concat([...parts, data]);
    // As latin1, any bytes survive the way through a string.
    const text = Buffer.from(data.buffer, data.byteOffset, data.length).toString("latin1");
    const labelled = (continues ? "" : `${source}: `) + text.replace(/\n(?!$)/g, `\n${source}: `);
    return Buffer.concat([...parts, Buffer.from(labelled, "latin1")]);
  }
}
