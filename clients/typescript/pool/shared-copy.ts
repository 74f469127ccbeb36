// Segments.Copy: a put or a get on the agent's machine, through a buffer that both map. While the DPU moves one half of
// it, this process fills or empties the other.
import type { ServiceError } from "@grpc/grpc-js";
import { system } from "../../../core/native/system.js";
import { SegmentsService, type NamedSegment, type SegmentKey } from "../../../common/api.js";
import type { SegmentsCopyRequest, SegmentsCopyResponse } from "../../../common/api.js";
import { OfframpError, wrongPutLength } from "../../../common/errors.js";
import { fromStatus } from "../../../common/grpc/grpc.js";
import { openMapping } from "../local/mapping.js";
import { withHeartbeat, type Chunks, type Sink, type CallSettings } from "./calls.js";
import type { Session } from "../session.js";

type Step = NonNullable<SegmentsCopyRequest["step"]>;

interface Copy {
  readonly segment: NamedSegment;
  /** Returns the half of the buffer that serves this position, cut short at the segment's end. */
  halfAt(this: void, position: number): Uint8Array;
  /** Resolves with the half once the DPU has read or written it. */
  move(this: void, half: Uint8Array): Promise<Uint8Array>;
  commit(this: void): Promise<unknown>;
}

function copying(
  settings: CallSettings,
  session: Session,
  begin: { key: SegmentKey; putLength?: number },
  work: (copy: Copy) => Promise<void>,
): Promise<NamedSegment> {
  const { path, requestSerialize, responseDeserialize } = SegmentsService.copy;
  return withHeartbeat(settings, async (client, ended, heard) => {
    const stream = client.makeBidiStreamRequest(path, requestSerialize, responseDeserialize);
    const waiting: ((response: SegmentsCopyResponse) => void)[] = [];
    const over = new Promise<OfframpError>((resolve) => {
      stream.on("error", (error: ServiceError) => resolve(fromStatus(error, settings.peer)));
      stream.on("end", () => resolve(new OfframpError("UNAVAILABLE", `lost ${settings.peer} in mid-copy`)));
    });
    stream.on("data", (response: SegmentsCopyResponse) => {
      heard();
      waiting.shift()?.(response);
    });
    ended.addEventListener("abort", () => stream.cancel());
    const ask = async (step: Step): Promise<SegmentsCopyResponse> => {
      stream.write({ step });
      const answer = await Promise.race([new Promise<SegmentsCopyResponse>((take) => waiting.push(take)), over]);
      ended.throwIfAborted();
      if (answer instanceof OfframpError) throw answer;
      return answer;
    };

    const { segment, token, bufferBytes } = await ask({ $case: "begin", begin });
    const { mapping, buffer } = await openMapping(session, token, bufferBytes);
    try {
      const size = bufferBytes / 2;
      await work({
        segment: segment!,
        halfAt: (at) => new Uint8Array(buffer, ((at / size) % 2) * size, Math.min(size, segment!.length - at)),
        move(half) {
          const moved = ask({ $case: "move", move: { offset: half.byteOffset, length: half.length } }).then(() => half);
          // Avoid an unhandled rejection if the move fails before it is awaited.
          moved.catch(() => {});
          return moved;
        },
        commit: () => ask({ $case: "commit", commit: true }),
      });
    } finally {
      system().detach(buffer);
      system().unmap(mapping);
    }
    // The agent ends the call once the copy holds nothing in the pool.
    stream.end();
    await over;
    return segment!;
  });
}

export const putShared = (
  settings: CallSettings,
  session: Session,
  { key, length }: { key: SegmentKey; length: number },
  chunks: Chunks,
): Promise<NamedSegment> =>
  copying(settings, session, { key, putLength: length }, async ({ halfAt, move, commit }) => {
    let [position, filled] = [0, 0];
    let moving: Promise<unknown> | undefined;
    for await (let chunk of chunks) {
      if (position + filled + chunk.length > length) throw wrongPutLength(length, "more");
      while (chunk.length > 0) {
        const half = halfAt(position);
        const part = chunk.subarray(0, half.length - filled);
        half.set(part, filled);
        chunk = chunk.subarray(part.length);
        if ((filled += part.length) < half.length) break;
        [position, filled] = [position + filled, 0];
        const earlier = moving;
        moving = move(half);
        await earlier;
        settings.progress?.(position, length);
      }
    }
    await moving;
    await commit();
  });

export const getShared = (
  settings: CallSettings,
  session: Session,
  key: SegmentKey,
  begin: (segment: NamedSegment) => Sink | Promise<Sink>,
): Promise<NamedSegment> =>
  copying(settings, session, { key }, async ({ segment, halfAt, move }) => {
    const sink = await begin(segment);
    const fetch = (at: number): Promise<Uint8Array> | undefined => (at < segment.length ? move(halfAt(at)) : undefined);
    for (let position = 0, moving = fetch(0); moving;) {
      const half = await moving;
      moving = fetch(position + half.length);
      await sink(half, position);
      position += half.length;
      settings.progress?.(position, segment.length);
    }
  });
