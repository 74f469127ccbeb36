import { invalid } from "../../../common/errors.js";
import { JobsService, type JobsServer, type RunRequest, type RunResponse } from "../../../common/api.js";
import type { Server } from "@grpc/grpc-js";
import { HEARTBEAT_MS } from "../../../common/grpc/heartbeat.js";
import { TreeService } from "../../../common/agents/internal.js";
import { STATUS, endWith } from "../../jobs/ends.js";
import { Jobs } from "../../jobs/jobs.js";
import type { Launch } from "../../jobs/launch.js";
import { MAX_INPUT_BYTES } from "../../jobs/limits.js";
import type { JobContext } from "../../jobs/context.js";
import { watchExit, type Callers, type User } from "../server/callers.js";
import { duplex, unary, type StreamHandler, type Stream } from "../server/handlers.js";
import { treeService } from "./tree.js";

function killOrphanedJob(launch: Launch): void {
  launch.fail(endWith(STATUS.killed, "CANCELLED", "the job's launcher is gone"));
  launch.dropOutput();
}

function run(
  jobs: Jobs,
  { user, pid }: User,
  stream: Stream<RunRequest, RunResponse>,
  silenceSeconds: number,
): StreamHandler<RunRequest> {
  const { call } = stream;
  let launch: Launch | undefined;
  /** True until rank 0 has consumed the last piece of input. */
  let feeding = false;
  let inputEnded = false;
  const endInput = (): void => void (inputEnded && !feeding && launch!.input(new Uint8Array(), () => {}));
  const send = (body: RunResponse["body"], sent?: () => void): void => stream.send({ body, silenceSeconds }, sent);
  const heartbeat = setInterval(() => call.writableLength === 0 && send(undefined), HEARTBEAT_MS);
  const stopWatching = watchExit(pid, () => stream.close());
  stream.expectOpening(silenceSeconds, () => launch !== undefined);
  return {
    message({ body }) {
      if (body?.$case === "spawn" && !launch) {
        const { spawned, ended } = (launch = jobs.run(user, body.spawn, {
          input: true,
          output: (pieces, passed) => send({ $case: "output", output: { pieces } }, passed),
        }));
        const follow = async (): Promise<void> => {
          send({ $case: "spawned", spawned: await spawned });
          send({ $case: "end", end: await ended });
        };
        return void follow().then(
          () => stream.close(),
          (error) => stream.close(error),
        );
      }
      if (body?.$case !== "input" || !launch) throw invalid("send one spawn, and after it only input");
      if (body.input.length > MAX_INPUT_BYTES)
        throw invalid(`send input in pieces of at most ${MAX_INPUT_BYTES} bytes`);
      if (body.input.length === 0) return;
      feeding = true;
      call.pause();
      launch.input(body.input, () => {
        feeding = false;
        endInput();
        call.resume();
      });
    },
    halfClosed() {
      if (!launch) return stream.close(invalid("the stream ended before its spawn"));
      inputEnded = true;
      endInput();
    },
    closed() {
      clearInterval(heartbeat);
      stopWatching();
      if (launch) killOrphanedJob(launch);
    },
  };
}

function jobsService(jobs: Jobs, callers: Callers, silenceSeconds: number): JobsServer {
  return {
    spawn: unary((call) => {
      const { user, pid } = callers.user(call);
      const { detached } = call.request;
      if (!detached && pid === 0) throw invalid("this agent cannot see your process; set detached, or use Run");
      return jobs.spawn(user, call.request, (launch) => {
        if (!detached) void launch.ended.then(watchExit(pid, () => killOrphanedJob(launch)));
      });
    }),

    run: duplex((stream) => run(jobs, callers.user(stream.call), stream, silenceSeconds)),

    waitJob: unary((call) => jobs.wait(callers.user(call).user, call.request.job)),

    listJobs: unary((call) => ({ jobs: jobs.list(callers.user(call).user) })),

    signalJob: unary((call) => {
      jobs.signal(callers.user(call).user, call.request.job, call.request.signal);
      return {};
    }),

    killJob: unary(async (call) => {
      await jobs.kill(callers.user(call).user, call.request.job);
      return {};
    }),
  };
}

export function addJobServices(server: Server, callers: Callers, context: JobContext): void {
  const jobs = new Jobs(context);
  server.addService(JobsService, jobsService(jobs, callers, context.config.silence_seconds));
  server.addService(TreeService, treeService(jobs, callers, context));
}
