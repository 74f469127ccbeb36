// offramp.v1.Segments, with its streams as iterables. Each call has a channel of its own, which ends with it.
import type { Client, ServiceError } from "@grpc/grpc-js";
import { EchoRequest, NodeService, SegmentsService } from "../../../common/api.js";
import type * as Api from "../../../common/api.js";
import { OfframpError } from "../../../common/errors.js";
import { callOnce, fromStatus } from "../../../common/grpc/grpc.js";
import { Heartbeat } from "../../../common/grpc/heartbeat.js";
import { MAX_TIMEOUT_MS } from "../../../common/limits.js";

export interface CallSettings {
  /** For messages: "the agent at ...". */
  readonly peer: string;
  readonly dial: () => Client;
  /** How long the agent may leave echoes unanswered. */
  readonly silenceSeconds: number;
  /** Default: no limit, for as long as the agent answers. */
  readonly timeoutMs?: number;
  readonly signal?: AbortSignal;
  /** Told how many bytes have been copied. */
  readonly progress?: (bytes: number, length: number) => void;
}

/** The bytes of a put. */
export type Chunks = Iterable<Uint8Array> | AsyncIterable<Uint8Array>;

/** Takes the bytes of a get, in order. A chunk may be reused once it has returned. */
export type Sink = (chunk: Uint8Array, offset: number) => void | Promise<void>;

/**
 * Runs `work` on a new channel. Rejects on a signal, at the deadline, or when the agent falls silent. `ended` fires in
 * every case.
 */
export async function withHeartbeat<Result>(
  { peer, dial, timeoutMs, signal, silenceSeconds }: CallSettings,
  work: (client: Client, ended: AbortSignal, heard: () => void) => Promise<Result>,
): Promise<Result> {
  const cancelled = (): OfframpError =>
    new OfframpError("CANCELLED", "the call was cancelled", { cause: signal?.reason });
  if (signal?.aborted) throw cancelled();
  const client = dial();
  const end = new AbortController();
  const heard = (): void => heartbeat.heard();
  const { path, requestSerialize, responseDeserialize } = NodeService.echo;
  const heartbeat = new Heartbeat(
    silenceSeconds,
    () => {
      const options = { deadline: Date.now() + 1000 * silenceSeconds };
      client.makeUnaryRequest(
        path,
        requestSerialize,
        responseDeserialize,
        EchoRequest.create(),
        options,
        (error) => error ?? heard(),
      );
    },
    (how) => end.abort(new OfframpError("UNAVAILABLE", `lost ${peer}: it ${how}`)),
  );
  const late = (): void => end.abort(new OfframpError("TIMED_OUT", `the pool did not finish in ${timeoutMs} ms`));
  const deadline = setTimeout(late, timeoutMs || MAX_TIMEOUT_MS);
  signal?.addEventListener("abort", () => end.abort(cancelled()), { signal: end.signal });
  try {
    return await new Promise<Result>((resolve, reject) => {
      end.signal.addEventListener("abort", () => reject(end.signal.reason as OfframpError));
      work(client, end.signal, heard).then(resolve, reject);
    });
  } finally {
    end.abort();
    heartbeat.stop();
    clearTimeout(deadline);
    client.close();
  }
}

export const listPools = (settings: CallSettings, dpu: string): Promise<Api.SegmentsListResponse> =>
  withHeartbeat(settings, (client) =>
    callOnce(client, SegmentsService.list, { dpu }, { ...settings, timeoutMs: Infinity }),
  );

export async function removeSegment(settings: CallSettings, key: Api.SegmentKey): Promise<Api.NamedSegment> {
  const remove = (client: Client): Promise<Api.SegmentsRemoveResponse> =>
    callOnce(client, SegmentsService.remove, { key }, { ...settings, timeoutMs: Infinity });
  return (await withHeartbeat(settings, remove)).segment!;
}

export function putSegment(
  settings: CallSettings,
  { key, length }: { key: Api.SegmentKey; length: number },
  chunks: Chunks,
): Promise<Api.NamedSegment> {
  const { path, requestSerialize, responseDeserialize } = SegmentsService.put;
  const put = (client: Client, ended: AbortSignal, heard: () => void): Promise<Api.NamedSegment> =>
    new Promise((resolve, reject) => {
      const stream = client.makeClientStreamRequest(path, requestSerialize, responseDeserialize, (error, response) =>
        error ? reject(fromStatus(error, settings.peer)) : resolve(response!.segment!),
      );
      let wake: (() => void) | undefined;
      ended.addEventListener("abort", () => {
        stream.cancel();
        wake?.();
      });
      const feed = async (): Promise<void> => {
        let sent = 0;
        // Node ends a stream before it cancels it, which would commit a complete put. So hold back the last byte until
        // the real end.
        let last: Uint8Array = new Uint8Array();
        stream.write({ key, length, data: last });
        for await (const chunk of chunks) {
          const due = last.length > 0 ? Buffer.concat([last, chunk]) : chunk;
          sent += chunk.length;
          const data = sent === length ? due.subarray(0, -1) : due;
          last = due.subarray(data.length);
          if (!ended.aborted)
            await new Promise<void>((written) => stream.write({ length: 0, data }, (wake = () => written())));
          if (ended.aborted) return;
          heard();
          settings.progress?.(sent, length);
        }
        if (!ended.aborted) stream.end({ length: 0, data: last });
      };
      feed().catch(reject);
    });
  return withHeartbeat(settings, put);
}

/** `begin` is called once the segment has been found. */
export function getSegment(
  settings: CallSettings,
  key: Api.SegmentKey,
  begin: (segment: Api.NamedSegment) => Sink | Promise<Sink>,
): Promise<Api.NamedSegment> {
  const { path, requestSerialize, responseDeserialize } = SegmentsService.get;
  return withHeartbeat(settings, async (client, ended, heard) => {
    const stream = client.makeServerStreamRequest(path, requestSerialize, responseDeserialize, { key });
    let failure: ServiceError | undefined;
    stream.on("error", (error: ServiceError) => (failure = error));
    ended.addEventListener("abort", () => stream.cancel());
    let found: { segment: Api.NamedSegment; sink: Sink } | undefined;
    let received = 0;
    try {
      for await (const { segment, data } of stream as AsyncIterable<Api.SegmentsGetResponse>) {
        ended.throwIfAborted();
        heard();
        found ??= { segment: segment!, sink: await begin(segment!) };
        if (data.length === 0) continue;
        await found.sink(data, received);
        received += data.length;
        settings.progress?.(received, found.segment.length);
      }
    } catch (error) {
      if (error !== failure) throw error;
    }
    if (found?.segment.length === received) return found.segment;
    throw failure
      ? fromStatus(failure, settings.peer)
      : new OfframpError("UNAVAILABLE", `lost ${settings.peer} in mid-copy`);
  });
}
