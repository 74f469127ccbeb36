// offramp.v1.Segments. Bytes pass through a shared buffer of this agent's, which the DPU reads and writes.
import type { ServerReadableStream, ServerWritableStream } from "@grpc/grpc-js";
import type * as Api from "../../proto/api.js";
import { OfframpError, invalid } from "../../proto/errors.js";
import { toStatus } from "../../proto/grpc.js";
import { MAX_TEXT_LENGTH, POOL_CHUNK_BYTES } from "../../proto/limits.js";
import { Region } from "../memory/region.js";
import { checkName } from "../memory/store.js";
import type { Accounts } from "../sessions/accounts.js";
import { denied, type Callers, type Rpc } from "./callers.js";
import { unary } from "./handlers.js";
import { choosePool, listPools, type PoolSites } from "./pool-choice.js";
import type { Key, PoolPort } from "./pool-port.js";

/** A copy holds space in the pool, so its caller may not stall for ever. */
const STALL_MS = 5 * 60_000;

type PutCall = ServerReadableStream<Api.SegmentsPutRequest, Api.SegmentsPutResponse>;
type GetCall = ServerWritableStream<Api.SegmentsGetRequest, Api.SegmentsGetResponse>;

/** Waits for something that is up to the caller. */
function awaitCaller<Result>(call: PutCall | GetCall, step: Promise<Result>): Promise<Result> {
  let timer: NodeJS.Timeout;
  let cancelled: () => void;
  return new Promise<Result>((resolve, reject) => {
    const stalled = `the copy made no progress for ${STALL_MS / 60_000} minutes`;
    timer = setTimeout(() => reject(new OfframpError("TIMED_OUT", stalled)), STALL_MS);
    cancelled = () => reject(new OfframpError("CANCELLED", "the caller has gone"));
    step.then((result) => (call.cancelled ? cancelled() : resolve(result)), reject);
    if (call.cancelled) cancelled();
    else call.once("cancelled", cancelled);
  }).finally(() => {
    clearTimeout(timer);
    call.off("cancelled", cancelled);
  });
}

export function segmentsService(callers: Callers, accounts: Accounts, sites: () => PoolSites): Api.SegmentsServer {
  async function asUser<Result>(call: Rpc, work: (user: string) => Promise<Result>): Promise<Result> {
    const { user } = callers.user(call);
    const refund = accounts.charge(user, "calls");
    return work(user).finally(refund);
  }

  async function locate(caller: string, given: Api.SegmentKey | undefined): Promise<{ port: PoolPort; key: Key }> {
    const key = { user: given?.user || caller, name: given?.name ?? "" };
    if (key.user !== caller && caller !== "root") throw denied("only root may reach another user's segments");
    if (key.user.length > MAX_TEXT_LENGTH) throw invalid(`a user's name has at most ${MAX_TEXT_LENGTH} characters`);
    checkName(key.name);
    return { port: await choosePool(sites(), given!.dpu, key), key };
  }

  async function withBuffer(user: string, length: number, work: (buffer: Region) => Promise<void>): Promise<void> {
    const bytes = Math.min(length, POOL_CHUNK_BYTES);
    const refund = accounts.charge(user, "memory_bytes", bytes);
    let buffer: Region | undefined;
    try {
      await work((buffer = Region.createShared(bytes)));
    } finally {
      buffer?.release();
      refund();
    }
  }

  async function put(call: PutCall, user: string): Promise<Api.SegmentsPutResponse> {
    const messages = call[Symbol.asyncIterator]() as AsyncIterator<Api.SegmentsPutRequest, undefined>;
    const next = async (): Promise<Api.SegmentsPutRequest | undefined> =>
      (await awaitCaller(call, messages.next())).value;
    const first = await next();
    const { port, key } = await locate(user, first?.key);
    const { length } = first!;
    const wrongLength = (sent: string): OfframpError =>
      invalid(`the put's length is ${length} bytes, and ${sent} were sent; nothing has changed`);
    return port.copy(key, length, async (copy) => {
      await withBuffer(user, length, async (buffer) => {
        let received = 0;
        for (let message = first; message; message = await next()) {
          if ((received += message.data.length) > length) throw wrongLength("more");
          for (let at = 0; at < message.data.length; at += buffer.length) {
            const chunk = message.data.subarray(at, at + buffer.length);
            buffer.view(0, chunk.length).set(chunk);
            await copy.move(buffer, chunk.length);
          }
        }
        if (received < length) throw wrongLength(`only ${received}`);
      });
      await copy.commit();
      return { segment: copy.segment };
    });
  }

  async function get(call: GetCall, user: string): Promise<void> {
    const { port, key } = await locate(user, call.request.key);
    const send = (response: Api.SegmentsGetResponse): Promise<unknown> =>
      awaitCaller(call, new Promise((sent) => call.write(response, sent)));
    await port.copy(key, undefined, (copy) => {
      const { segment } = copy;
      return withBuffer(user, segment.length, async (buffer) => {
        let sending = Promise.resolve<unknown>(await send({ segment, data: new Uint8Array() }));
        for (let at = 0; at < segment.length; at += buffer.length) {
          const length = Math.min(buffer.length, segment.length - at);
          await Promise.all([sending, copy.move(buffer, length)]);
          sending = send({ data: Buffer.from(buffer.view(0, length)) });
        }
        await sending;
      });
    });
  }

  return {
    list: unary((call) => asUser(call, (user) => listPools(sites(), call.request.dpu, user === "root" ? "" : user))),

    remove: unary((call) =>
      asUser(call, async (user) => {
        const { port, key } = await locate(user, call.request.key);
        return { segment: await port.remove(key) };
      }),
    ),

    put(call, answer) {
      asUser(call, (user) => put(call, user)).then(
        (response) => answer(null, response),
        (error) => answer(toStatus(error)),
      );
    },

    get(call) {
      asUser(call, (user) => get(call, user)).then(
        () => call.end(),
        (error) => call.emit("error", toStatus(error)),
      );
    },
  };
}
