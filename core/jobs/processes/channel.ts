// A connection to offramp-launcher. It is framed as the lane is; a message is a list of fields, each ending in NUL.
import { Lane } from "../../native/lane.js";

export interface ChannelHandler {
  /** The handler must close `descriptor`. */
  message(fields: string[], descriptor?: number): void;
  closed(error?: unknown): void;
}

export class Channel {
  private readonly lane: Lane;

  /** Takes over `fd`. */
  constructor(fd: number, handler: ChannelHandler) {
    this.lane = new Lane(fd, {
      message: (bytes) => handler.message(bytes.toString().split("\0").slice(0, -1), this.lane.claimDescriptor()),
      closed: (error) => handler.closed(error),
    });
  }

  send(fields: readonly (string | number)[]): void {
    this.lane.send(Buffer.from(`${fields.join("\0")}\0`));
  }

  close(): void {
    this.lane.close();
  }
}
