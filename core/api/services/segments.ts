// offramp.v1.Segments. Bytes pass through a shared buffer of this agent's, which the DPU reads and writes.
import type { ServerDuplexStream, ServerReadableStream, ServerWritableStream } from "@grpc/grpc-js";
import type * as Api from "../../../common/api.js";
import { OfframpError, invalid, wrongPutLength } from "../../../common/errors.js";
import { toStatus } from "../../../common/grpc/grpc.js";
import { MAX_TEXT_LENGTH, POOL_BUFFER_BYTES, POOL_CHUNK_BYTES } from "../../../common/limits.js";
import { Region } from "../../memory/region.js";
import { checkName } from "../../memory/store.js";
import type { Accounts } from "../../sessions/accounts.js";
import { newToken, type Tokens } from "../../sessions/segments.js";
import { denied, type Callers, type Rpc } from "../server/callers.js";
import { unary } from "../server/handlers.js";
import { choosePool, listPools, type DpuPools } from "../pool/choice.js";
import type { Copy, Key, PoolPort } from "../pool/port.js";

/** A copy holds space in the pool, so it ends if its caller stalls for this long. */
export const STALL_MS = 5 * 60_000;

type PutCall = ServerReadableStream<Api.SegmentsPutRequest, Api.SegmentsPutResponse>;
type GetCall = ServerWritableStream<Api.SegmentsGetRequest, Api.SegmentsGetResponse>;
type CopyCall = ServerDuplexStream<Api.SegmentsCopyRequest, Api.SegmentsCopyResponse>;

/** Waits for a step that depends on the caller. Fails if the caller stalls or cancels. */
function awaitCaller<Result>(call: PutCall | GetCall | CopyCall, step: Promise<Result>): Promise<Result> {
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

/** Returns a function that resolves with the caller's next message, or with undefined at the end of the stream. */
function readerOf<Request>(call: (PutCall | CopyCall) & { read(): Request }): () => Promise<Request | undefined> {
  const messages = call.iterator({ destroyOnReturn: false }) as AsyncIterator<Request, undefined>;
  return async () => (await awaitCaller(call, messages.next())).value;
}

/** Returns a function that sends a response and waits for flow control to accept it. */
const writerOf =
  <Response>(call: (GetCall | CopyCall) & { write(response: Response, sent: () => void): boolean }) =>
  (response: Response): Promise<void> =>
    awaitCaller(call, new Promise((sent) => call.write(response, sent)));

export function segmentsService(
  callers: Callers,
  { accounts, tokens }: { accounts: Accounts; tokens: Tokens },
  dpus: () => DpuPools,
): Api.SegmentsServer {
  async function asUser<Result>(call: Rpc, work: (user: string) => Promise<Result>): Promise<Result> {
    const { user } = callers.user(call);
    return accounts.asCall(user, () => work(user));
  }

  async function locate(caller: string, given: Api.SegmentKey | undefined): Promise<{ port: PoolPort; key: Key }> {
    const key = { user: given?.user || caller, name: given?.name ?? "" };
    if (key.user !== caller && caller !== "root") throw denied("only root may reach another user's segments");
    if (key.user.length > MAX_TEXT_LENGTH) throw invalid(`a user's name has at most ${MAX_TEXT_LENGTH} characters`);
    checkName(key.name);
    return { port: await choosePool(dpus(), given!.dpu, key), key };
  }

  async function withBuffer(user: string, bytes: number, work: (buffer: Region) => Promise<void>): Promise<void> {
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
    const next = readerOf<Api.SegmentsPutRequest>(call);
    const first = await next();
    const { port, key } = await locate(user, first?.key);
    const { length } = first!;
    return port.copy(key, length, async (copy) => {
      await withBuffer(user, Math.min(length, POOL_CHUNK_BYTES), async (buffer) => {
        let received = 0;
        for (let message = first; message; message = await next()) {
          if ((received += message.data.length) > length) throw wrongPutLength(length, "more");
          for (let at = 0; at < message.data.length; at += buffer.length) {
            const chunk = message.data.subarray(at, at + buffer.length);
            buffer.view(0, chunk.length).set(chunk);
            await copy.move({ region: buffer, offset: 0, length: chunk.length });
          }
        }
      });
      await copy.commit();
      return { segment: copy.segment };
    });
  }

  async function get(call: GetCall, user: string): Promise<void> {
    const { port, key } = await locate(user, call.request.key);
    const send = writerOf<Api.SegmentsGetResponse>(call);
    await port.copy(key, undefined, (copy) => {
      const { segment } = copy;
      return withBuffer(user, Math.min(segment.length, POOL_CHUNK_BYTES), async (buffer) => {
        let sending = Promise.resolve<unknown>(await send({ segment, data: new Uint8Array() }));
        for (let at = 0; at < segment.length; at += buffer.length) {
          const length = Math.min(buffer.length, segment.length - at);
          await Promise.all([sending, copy.move({ region: buffer, offset: 0, length })]);
          sending = send({ data: Buffer.from(buffer.view(0, length)) });
        }
        await sending;
      });
    });
  }

  async function share(call: CopyCall, user: string): Promise<void> {
    const next = readerOf<Api.SegmentsCopyRequest>(call);
    const first = (await next())?.step;
    if (first?.$case !== "begin") throw invalid("the first request of a Copy must be Begin");
    const { port, key } = await locate(user, first.begin.key);
    const { putLength } = first.begin;
    const send = writerOf<Api.SegmentsCopyResponse>(call);
    const answer = (): Promise<void> => send({ token: new Uint8Array(), bufferBytes: 0 });
    const follow = async (copy: Copy, region: Region): Promise<void> => {
      for (let request; (request = await next()); await answer()) {
        const { step } = request;
        if (step?.$case === "commit" && putLength !== undefined) {
          await copy.commit();
          return answer();
        }
        if (step?.$case !== "move") throw invalid("after Begin, a Copy takes only Move and, for a put, Commit");
        if (!region.contains(step.move.offset, step.move.length)) throw invalid("a Move lies outside the buffer");
        await copy.move({ region, ...step.move });
      }
    };
    await port.copy(key, putLength, (copy) =>
      withBuffer(user, Math.min(2 * copy.segment.length, POOL_BUFFER_BYTES), async (region) => {
        const token = newToken();
        tokens.set(token.toString("hex"), { user, region });
        try {
          await send({ segment: copy.segment, token, bufferBytes: region.length });
          await follow(copy, region);
        } finally {
          tokens.delete(token.toString("hex"));
        }
      }),
    );
  }

  /** For a method whose responses are a stream. */
  const streaming =
    <Call extends GetCall | CopyCall>(work: (call: Call, user: string) => Promise<void>) =>
    (call: Call): void => {
      asUser(call, (user) => work(call, user)).then(
        () => call.end(),
        (error) => call.emit("error", toStatus(error)),
      );
    };

  return {
    list: unary((call) => asUser(call, (user) => listPools(dpus(), call.request.dpu, user === "root" ? "" : user))),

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

    get: streaming(get),
    copy: streaming(share),
  };
}
