// A rank that speaks to its DPU by hand, and checks nothing.
import { Socket } from "node:net";
import { expect } from "vitest";
import { DIRECT_VERSION } from "../../../../../common/versions.js";
import { RawLane, RawSession, joinOf } from "../../api/raw.js";

const [HEADER_BYTES, MESSAGE] = [16, 1];

export function recordOf(kind: number, payload: Uint8Array = new Uint8Array(), length = payload.length): Buffer {
  const header = Buffer.alloc(HEADER_BYTES);
  header[0] = kind;
  header.writeUInt32LE(length, HEADER_BYTES - 4);
  return Buffer.concat([header, payload]);
}

export const pointer = (address: number, length: number) => ({
  place: { $case: "pointer", pointer: { address, length } },
});

export class RawDirect extends RawSession {
  readonly socket: Socket;
  private inbox = Buffer.alloc(0);

  constructor(fd: number) {
    super();
    this.socket = new Socket({ fd });
    this.socket.on("data", (bytes) => this.take(bytes));
    this.socket.on("error", () => {}).on("close", () => this.end({ code: "CLOSED" }));
    this.socket.write(recordOf(0));
  }

  send(message: Uint8Array): void {
    this.socket.write(recordOf(MESSAGE, message));
  }

  setReading(reading: boolean): void {
    if (reading) this.socket.resume();
    else this.socket.pause();
  }

  close(): void {
    this.socket.destroy();
  }

  private take(bytes: Buffer): void {
    this.inbox = Buffer.concat([this.inbox, bytes]);
    for (
      let end;
      this.inbox.length >= HEADER_BYTES && this.inbox.length >= (end = HEADER_BYTES + this.inbox.readUInt32LE(12));
    ) {
      if (this.inbox[0] === MESSAGE) this.receive(this.inbox.subarray(HEADER_BYTES, end));
      this.inbox = this.inbox.subarray(end);
    }
  }
}

export const admitOf = (group = 1, more = {}) => ({ admit: { group, version: DIRECT_VERSION, ...more } });

/** A session whose group 1 is direct. It never maps the gate, so its DPU cannot reach this process's memory. */
export async function admitted(socket: string, join: object = joinOf(1)) {
  const session = await RawLane.open(socket);
  expect((await session.ask(join)).code).toBe("OK");
  const { admitted, descriptor } = await session.ask(admitOf());
  expect(admitted.opened).toBe(true);
  return { session, lane: new RawDirect(descriptor!) };
}
