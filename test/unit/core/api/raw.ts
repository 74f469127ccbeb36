// Minimal clients, as a third party might write them. They check nothing and can send anything.
import { once } from "node:events";
import { readFileSync, readdirSync } from "node:fs";
import { connect as dial } from "node:net";
import { Client, credentials } from "@grpc/grpc-js";
import { afterAll, afterEach, beforeAll, expect, onTestFinished } from "vitest";
import type { Credentials } from "../../../../cli/certs/authority.js";
import type { Lab } from "../../../../cli/lab/lab.js";
import { connect } from "../../../../clients/typescript/index.js";
import { READABLE, WRITABLE, system, takeDescriptor } from "../../../../core/native/system.js";
import { Collective, DataType, ErrorCode, SessionRequest, SessionResponse } from "../../../../common/api.js";
import { CHANNEL_OPTIONS, TLS_CHANNEL_OPTIONS, fromStatus } from "../../../../common/grpc/grpc.js";
import { uniqueName } from "../../../support/cluster.js";

const EAGAIN = -11;

/** `{ ping: {} }`, with what it leaves out at its default. */
export function encode(id: number, body: object): Buffer {
  const [$case] = Object.keys(body);
  return Buffer.from(
    SessionRequest.encode(SessionRequest.fromPartial({ id, body: { $case, ...body } as any })).finish(),
  );
}

export const u32 = (value: number) => Buffer.from(Uint32Array.of(value).buffer);
export const framed = (message: Uint8Array) => Buffer.concat([u32(message.length), message]);
export const GREETING = Buffer.concat([Buffer.from("OFRL"), u32(1)]);

export const inRange = (segment: number, offset: number, length: number) => ({
  place: { $case: "range", range: { segment, offset, length } },
});
export const inline = (...bytes: number[]) => ({ place: { $case: "data", data: Uint8Array.from(bytes) } });
export const sumOf = (buffer: object, sequence = 0) => ({
  call: { group: 1, sequence, collective: Collective.ALLREDUCE, type: DataType.U8, buffer },
});
export const joinOf = (size: number, more = {}) => ({ join: { group: 1, name: uniqueName(), size, ...more } });

/** A response, with its body's fields at the top. `code` is "OK" unless it failed. */
export type Reply = { id: number; code: string; message?: string; descriptor?: number } & Record<string, any>;

export abstract class RawSession {
  readonly replies: Reply[] = [];
  /** Resolves when the session is over, with the reason that the agent gave. */
  readonly ended: Promise<{ code: string; message?: string }>;
  protected end!: (reason: { code: string; message?: string }) => void;
  private readonly waiters = new Map<number, (reply: Reply) => void>();
  private lastId = 0;

  constructor() {
    this.ended = new Promise((resolve) => (this.end = resolve));
    onTestFinished(() => this.close());
  }

  abstract send(message: Uint8Array, descriptor?: number): void;
  abstract setReading(reading: boolean): void;
  abstract close(): void;

  /** If the session ends first, the reply is its reason. */
  ask(body: object, descriptor?: number): Promise<Reply> {
    const id = ++this.lastId;
    this.send(encode(id, body), descriptor);
    const reply = new Promise<Reply>((resolve) => this.waiters.set(id, resolve));
    return Promise.race([reply, this.ended.then((reason) => ({ id: 0, ...reason }))]);
  }

  protected receive(bytes: Uint8Array, descriptor?: number): void {
    const { id, body } = SessionResponse.decode(bytes);
    const error = body?.$case === "error" ? body.error : undefined;
    const reply = { id, ...body, code: error ? ErrorCode[error.code] : "OK", message: error?.message, descriptor };
    this.replies.push(reply);
    this.waiters.get(id)?.(reply);
  }
}

export class RawLane extends RawSession {
  greeting?: Buffer;
  private readonly watch;
  private readonly outbox: [Uint8Array, number][] = [];
  private readonly descriptors: number[] = [];
  private readonly scratch = Buffer.alloc(2 ** 20);
  private inbox = Buffer.alloc(0);
  private reading = true;
  private open = true;

  private constructor(private readonly fd: number) {
    super();
    this.watch = new (system().Watch)(fd, (events) => {
      this.flush();
      if (events < 0 || events & READABLE) this.read();
    });
  }

  static async open(socket: string, opening: Uint8Array = GREETING): Promise<RawLane> {
    const connection = dial(`${socket}.lane`).pause();
    await once(connection, "connect");
    const lane = new RawLane(takeDescriptor(connection));
    lane.write(opening);
    return lane;
  }

  send(message: Uint8Array, descriptor?: number): void {
    this.write(framed(message), descriptor);
  }

  write(bytes: Uint8Array, descriptor = -1): void {
    if (bytes.length > 0) this.outbox.push([bytes, descriptor]);
    this.flush();
  }

  setReading(reading: boolean): void {
    this.reading = reading;
    this.flush();
  }

  close(): void {
    this.open = false;
    this.watch.close();
    const last = this.replies.at(-1);
    this.end(last?.id === 0 ? { code: last.code, message: last.message } : { code: "CLOSED" });
  }

  private flush(): void {
    while (this.open && this.outbox.length > 0) {
      const [bytes, descriptor] = this.outbox[0];
      const sent = system().send(this.fd, bytes, descriptor);
      if (sent === EAGAIN) break;
      if (sent < 0 || sent === bytes.length) this.outbox.shift();
      else this.outbox[0] = [bytes.subarray(sent), -1];
    }
    this.watch.want((this.reading ? READABLE : 0) | (this.outbox.length > 0 ? WRITABLE : 0));
  }

  private read(): void {
    while (this.open) {
      // One message at a time, so that a descriptor can only be that message's.
      const { inbox } = this;
      const needed = !this.greeting ? GREETING.length : inbox.length < 4 ? 4 : 4 + inbox.readUInt32LE();
      if (inbox.length === needed) {
        if (this.greeting) this.receive(inbox.subarray(4), this.descriptors.shift());
        this.greeting ??= inbox;
        this.inbox = Buffer.alloc(0);
        continue;
      }
      const received = system().receive(this.fd, this.scratch.subarray(0, needed - inbox.length), this.descriptors);
      if (received === EAGAIN) return;
      if (received <= 0) return this.close();
      this.inbox = Buffer.concat([inbox, this.scratch.subarray(0, received)]);
    }
  }
}

export function localChannel(socket: string, options = {}): Client {
  const client = new Client(`unix:${socket}`, credentials.createInsecure(), { ...CHANNEL_OPTIONS, ...options });
  onTestFinished(() => client.close());
  return client;
}

export function tlsChannel(address: string, { ca, cert, key }: Partial<Credentials>): Client {
  const [caBytes, keyBytes, certBytes] = [ca, key, cert].map((pem) => (pem ? Buffer.from(pem) : null));
  const client = new Client(address, credentials.createSsl(caBytes, keyBytes, certBytes), TLS_CHANNEL_OPTIONS);
  onTestFinished(() => client.close());
  return client;
}

/** Calls a method of a generated service. Resolves with its response, or its first; else with its OfframpError. */
export function rpc(client: Client, method: any, request: object = {}): Promise<any> {
  const call = client.makeBidiStreamRequest(method.path, method.requestSerialize, method.responseDeserialize);
  if (method.requestStream) call.write(request);
  else call.end(request);
  return new Promise((resolve) =>
    call.on("data", resolve).on("error", (error: any) => resolve(fromStatus(error, "it"))),
  );
}

export class RawStream extends RawSession {
  readonly stream;

  constructor(client: Client) {
    super();
    const same = (bytes: Buffer) => bytes;
    this.stream = client.makeBidiStreamRequest("/offramp.v1.Collectives/Session", same, same);
    this.stream.on("data", (bytes) => this.receive(bytes));
    this.stream.on("end", () => this.end({ code: "CLOSED" }));
    this.stream.on("error", (error: any) => {
      const { code, message } = fromStatus(error, "the agent");
      this.end({ code: error.code === 8 ? "RESOURCE_EXHAUSTED" : code, message });
    });
  }

  send(message: Uint8Array): void {
    this.stream.write(Buffer.from(message));
  }

  setReading(reading: boolean): void {
    if (reading) this.stream.resume();
    else this.stream.pause();
  }

  close(): void {
    this.stream.cancel();
  }
}

export const TRANSPORTS: [string, (socket: string) => Promise<RawSession>][] = [
  ["the lane", (socket) => RawLane.open(socket)],
  ["gRPC", async (socket) => new RawStream(localChannel(socket))],
];

export const descriptorCount = (pid: number) => readdirSync(`/proc/${pid}/fd`).length;
export const residentBytes = (pid: number) =>
  1024 * Number(/RssAnon:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))![1]);

/**
 * Keeps an unrelated group on node 0. After every test its allreduce must still work, and no agent may have logged an
 * error.
 */
export function useBystander(lab: () => Lab): void {
  let client: Awaited<ReturnType<typeof connect>>;
  let group: Awaited<ReturnType<typeof client.joinGroup>>;
  let [buffer, into]: Int32Array[] = [];
  let round = 0;
  beforeAll(async () => {
    client = await connect({ socket: lab().nodes[0].host.socket });
    group = await client.joinGroup({ name: "bystander", rank: 0, size: 1, rendezvous: lab().rendezvous });
    const memory = await client.allocate(Int32Array, 2 ** 15);
    [buffer, into] = [memory.subarray(0, 2 ** 14), memory.subarray(2 ** 14)];
  });
  afterEach(async () => {
    await group.allreduce(buffer.fill(++round), { into });
    expect(into.every((value) => value === round)).toBe(true);
    for (const { host, dpus } of lab().nodes) {
      for (const { log } of [host, ...dpus])
        expect(readFileSync(log, "utf8")).not.toMatch(/"level":(50|"error")|^\s+at /m);
    }
  });
  afterAll(() => client?.close());
}
