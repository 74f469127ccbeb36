// `offramp run`: one stream to the local agent, which does the rest.
import { resolve } from "node:path";
import { credentials, type ServiceError } from "@grpc/grpc-js";
import { OUTPUT_CHANNEL_OPTIONS, OUTPUT_WINDOW_BYTES } from "../../core/jobs/limits.js";
import { printable } from "../../core/platform/text.js";
import { JobsClient, type JobEnd, type RunResponse } from "../../common/api.js";
import { readingAhead } from "../../common/grpc/channel-sockets.js";
import { OfframpError } from "../../common/errors.js";
import { CHANNEL_OPTIONS, fromStatus } from "../../common/grpc/grpc.js";
import { DEFAULT_SILENCE_SECONDS, Heartbeat } from "../../common/grpc/heartbeat.js";
import { DEFAULT_SOCKET } from "../../common/limits.js";
import { Console } from "./console.js";
import { feed } from "./input.js";
import { requestFor, type JobFlags, type Section } from "./request.js";
import { SignalRelay } from "./signals.js";

/** As if killed by SIGPIPE. */
const READER_GONE = 141;

/** Returns the exit status. */
export async function run(flags: JobFlags, sections: readonly Section[]): Promise<number> {
  const spawn = await requestFor(flags, sections);
  const socket = flags.socket ?? (process.env.OFFRAMP_SOCKET || DEFAULT_SOCKET);
  const peer = `the agent at ${socket}`;
  const options = { ...CHANNEL_OPTIONS, ...OUTPUT_CHANNEL_OPTIONS };
  const hangUp = new AbortController();
  const insecure = readingAhead(credentials.createInsecure(), OUTPUT_WINDOW_BYTES, hangUp.signal);
  const client = new JobsClient(`unix:${resolve(socket)}`, insecure, options);
  const stream = client.run();
  const output = new Console(flags);
  let heartbeat: Heartbeat | undefined;
  let signals: SignalRelay | undefined;
  let stopFeeding: (() => void) | undefined;
  try {
    const { status, failure } = await new Promise<JobEnd>((finish, reject) => {
      heartbeat = new Heartbeat(
        DEFAULT_SILENCE_SECONDS,
        () => stream.isPaused() && heartbeat!.heard(),
        (how) => reject(new OfframpError("UNAVAILABLE", `${peer} ${how}`)),
      );
      // Exits outright, because a blocked write would keep the process alive.
      signals = new SignalRelay(client, (status) => process.exit(status));
      const unwritable = ({ code, message }: NodeJS.ErrnoException): void => {
        if (code === "EPIPE") finish({ status: READER_GONE });
        else reject(new OfframpError("UNAVAILABLE", `cannot write the job's output: ${message}`));
      };
      stream.on("error", (error: ServiceError) => reject(fromStatus(error, peer)));
      stream.on("data", ({ body, silenceSeconds }: RunResponse) => {
        heartbeat!.silenceSeconds = silenceSeconds || DEFAULT_SILENCE_SECONDS;
        heartbeat!.heard();
        if (body?.$case === "output") {
          // Pausing the stream also blocks the ranks that write.
          stream.pause();
          output.print(body.output.pieces).then(() => stream.resume(), unwritable);
        } else if (body?.$case === "spawned" && !body.spawned.failure) {
          signals!.begin(body.spawned.job);
          stopFeeding = feed(stream);
        } else if (body?.$case === "end") finish(body.end);
      });
      stream.write({ body: { $case: "spawn", spawn } });
    });
    if (failure) output.printError(printable(failure.message));
    return status;
  } finally {
    heartbeat?.stop();
    signals?.close();
    stopFeeding?.();
    stream.removeAllListeners("data").cancel();
    client.close();
    hangUp.abort();
  }
}
