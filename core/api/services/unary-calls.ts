// Collectives.Call and CallStream.
import { constants } from "node:http2";
import type { ServerUnaryCall, handleBidiStreamingCall, handleUnaryCall } from "@grpc/grpc-js";
import { CallRequest, CallStreamRequest, CallStreamResponse, type CallResponse } from "../../../common/api.js";
import { OfframpError, invalid } from "../../../common/errors.js";
import { DEFAULT_LEASE_SECONDS, STREAM_PIECE_BYTES } from "../../../common/limits.js";
import { Attempt } from "../../sessions/leases/attempt.js";
import type { Leases } from "../../sessions/leases/leases.js";
import { checkRequest, type CheckedRequest } from "../../sessions/leases/request.js";
import { bytesField, http2StreamOf, recycle, sendParts, type Parts } from "../server/bulk-messages.js";
import type { Callers, Rpc } from "../server/callers.js";
import { duplex, unary, type Stream } from "../server/handlers.js";
import { decodeRequest } from "../server/requests.js";

/** CallStreamResponse.data. */
const DATA_FIELD = 2;

type AnyRpc = Rpc & Pick<ServerUnaryCall<unknown, unknown>, "getDeadline">;

/** The caller must close the attempt. */
function begin(leases: Leases, callers: Callers, rpc: AnyRpc, checked: CheckedRequest): Attempt {
  const attempt = new Attempt(leases.enter(callers.user(rpc), checked.request), checked, Number(rpc.getDeadline()));
  const stream = http2StreamOf(rpc);
  const { session } = stream;
  // grpc-js reports a broken connection as a cancellation, so look at the HTTP/2 session to tell them apart.
  const interrupt = (): void => attempt.interrupt(!session || session.destroyed ? "disconnected" : "cancelled");
  stream.once("close", interrupt);
  return attempt;
}

function checkOpen(rpc: AnyRpc): void {
  const { closed, destroyed } = http2StreamOf(rpc);
  if (closed || destroyed) throw new OfframpError("CANCELLED", "the RPC has ended");
}

export const callHandler = (leases: Leases, callers: Callers): handleUnaryCall<Buffer, CallResponse> =>
  unary(async (rpc) => {
    const request = decodeRequest(CallRequest, "CallRequest", rpc.request);
    const attempt = begin(leases, callers, rpc, checkRequest(request));
    try {
      const { form } = attempt.checked;
      await attempt.open();
      checkOpen(rpc);
      attempt.append(form === "values" ? new Uint8Array(Float64Array.from(request.values).buffer) : request.data);
      const response = await attempt.run();
      if (form === "shared") return response;
      const data = attempt.result(0, response.length).slice();
      return form === "data"
        ? { ...response, data }
        : { ...response, values: Array.from(new Float64Array(data.buffer)) };
    } finally {
      attempt.close();
    }
  });

export const callStreamHandler = (leases: Leases, callers: Callers): handleBidiStreamingCall<Buffer, Buffer> =>
  duplex((stream) => {
    callers.user(stream.call);
    return new StreamedCall(stream, (checked) => begin(leases, callers, stream.call, checked));
  });

class StreamedCall {
  private attempt: Attempt | undefined;
  /** The steps that use the attempt. They run one after another. */
  private work: Promise<unknown> = Promise.resolve();
  /** A client that neither sends nor reads must not keep its lease for ever. */
  private stall: NodeJS.Timeout | undefined;
  private sent: (() => void) | undefined;

  constructor(
    private readonly stream: Stream<Buffer, Buffer>,
    private readonly begin: (checked: CheckedRequest) => Attempt,
  ) {
    this.expectProgress();
  }

  message(bytes: Buffer): void {
    const { call, length, data } = decodeRequest(CallStreamRequest, "CallStreamRequest", bytes);
    this.stall!.refresh();
    if (this.attempt) {
      this.attempt.append(data);
      return recycle(bytes);
    }
    if (!call) throw invalid("a stream's first message must have the call");
    const attempt = (this.attempt = this.begin(checkRequest(call, length)));
    this.stream.call.pause();
    this.next(async () => {
      await attempt.open();
      attempt.append(data);
      recycle(bytes);
      this.expectProgress();
      this.stream.call.resume();
    });
  }

  halfClosed(): void {
    this.next(async () => {
      const { attempt, stream } = this;
      if (!attempt) throw invalid("the stream ended with no message");
      clearTimeout(this.stall);
      checkOpen(stream.call);
      const result = await attempt.run();
      this.expectProgress();
      sendParts(stream, [CallStreamResponse.encode({ result, data: new Uint8Array() }).finish()]);
      for (let at = 0; at < result.length && stream.isOpen; at += STREAM_PIECE_BYTES) {
        await this.send(bytesField(DATA_FIELD, attempt.result(at, Math.min(STREAM_PIECE_BYTES, result.length - at))));
        this.stall!.refresh();
      }
      stream.close();
    });
  }

  closed(): void {
    this.sent?.();
    void this.work.then(() => {
      clearTimeout(this.stall);
      this.attempt?.close();
    });
  }

  /** Also resolves if the stream ends. */
  private send(parts: Parts): Promise<void> {
    return new Promise((resolve) => sendParts(this.stream, parts, (this.sent = resolve)));
  }

  private next(step: () => Promise<void>): void {
    this.work = this.work
      .then(() => (this.stream.isOpen ? step() : undefined))
      .catch((error) => this.stream.close(error));
  }

  private expectProgress(): void {
    clearTimeout(this.stall);
    const seconds = Math.max(this.attempt?.leaseSeconds ?? 0, DEFAULT_LEASE_SECONDS);
    this.stall = setTimeout(() => {
      this.stream.close(new OfframpError("TIMED_OUT", `the stream has moved no data for ${seconds} s`));
      // A client that does not read would never take the status.
      const http2 = http2StreamOf(this.stream.call);
      if (http2.writableLength > 0) http2.close(constants.NGHTTP2_CANCEL);
    }, 1000 * seconds).unref();
  }
}
