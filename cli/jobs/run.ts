// `offramp run`: one stream to the local agent, which does the rest.
import { resolve } from "node:path";
import type { ClientDuplexStream, ServiceError } from "@grpc/grpc-js";
import { credentials } from "@grpc/grpc-js";
import { MAX_INPUT_BYTES } from "../../core/jobs/limits.js";
import { printable } from "../../core/platform/text.js";
import { JobsClient, type JobEnd, type OutputPiece, type RunRequest, type RunResponse } from "../../proto/api.js";
import { OfframpError } from "../../proto/errors.js";
import { CHANNEL_OPTIONS, fromStatus } from "../../proto/grpc.js";
import { Heartbeat, SILENCE_MS } from "../../proto/heartbeat.js";
import { DEFAULT_SOCKET } from "../../proto/limits.js";
import { Printer } from "./printer.js";
import { requestFor, type JobFlags, type Section } from "./request.js";
import { SignalRelay } from "./signals.js";

type Stream = ClientDuplexStream<RunRequest, RunResponse>;

/** As if killed by SIGPIPE. */
const READER_GONE = 141;

function feed(stream: Stream): void {
  const { stdin } = process;
  stream.on("drain", () => stdin.resume());
  stdin.on("data", (chunk: Buffer) => {
    for (let at = 0; at < chunk.length; at += MAX_INPUT_BYTES) {
      if (!stream.write({ body: { $case: "input", input: chunk.subarray(at, at + MAX_INPUT_BYTES) } })) stdin.pause();
    }
  });
  stdin.on("end", () => stream.end()).on("error", () => stream.end());
}

/** Returns the exit status. */
export async function run(flags: JobFlags, sections: readonly Section[]): Promise<number> {
  const spawn = requestFor(flags, sections);
  const socket = flags.socket ?? (process.env.OFFRAMP_SOCKET || DEFAULT_SOCKET);
  const peer = `the agent at ${socket}`;
  const client = new JobsClient(`unix:${resolve(socket)}`, credentials.createInsecure(), CHANNEL_OPTIONS);
  const stream = client.run();
  const [out, errors] = [new Printer(flags), new Printer(flags)];
  let heartbeat: Heartbeat | undefined;
  let signals: SignalRelay | undefined;
  let writing = 0;

  // The stream is not read while either output is full, which in the end holds up the ranks.
  function print(pieces: readonly OutputPiece[]): void {
    for (const piece of pieces) {
      const [printer, target] = piece.stderr ? [errors, process.stderr] : [out, process.stdout];
      writing++;
      if (!target.write(printer.format(piece), () => --writing === 0 && stream.resume())) stream.pause();
    }
  }

  try {
    const { status, failure } = await new Promise<JobEnd>((finish, reject) => {
      const silent = new OfframpError("UNAVAILABLE", `${peer} has been silent for ${SILENCE_MS / 1000} s`);
      heartbeat = new Heartbeat(
        () => stream.isPaused() && heartbeat!.heard(),
        () => reject(silent),
      );
      signals = new SignalRelay(client, (status) => finish({ status }));
      for (const target of [process.stdout, process.stderr]) {
        target.removeAllListeners("error").on("error", ({ code, message }: NodeJS.ErrnoException) => {
          if (code === "EPIPE") finish({ status: READER_GONE });
          else reject(new OfframpError("UNAVAILABLE", `cannot write the job's output: ${message}`));
        });
      }
      stream.on("error", (error: ServiceError) => reject(fromStatus(error, peer)));
      stream.on("data", ({ body }: RunResponse) => {
        heartbeat!.heard();
        if (body?.$case === "output") print(body.output.pieces);
        if (body?.$case === "end") finish(body.end);
        if (body?.$case !== "spawned" || body.spawned.failure) return;
        signals!.begin(body.spawned.job);
        feed(stream);
      });
      stream.write({ body: { $case: "spawn", spawn } });
    });
    if (failure) process.stderr.write(`${errors.interrupt()}offramp: ${printable(failure.message)}\n`);
    return status;
  } finally {
    heartbeat?.stop();
    signals?.close();
    process.stdin.destroy();
    stream.removeAllListeners("data").cancel();
    client.close();
  }
}
