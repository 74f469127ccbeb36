// The limits on jobs. docs/users/limits.md lists those that users meet.
import { OfframpError } from "../../common/errors.js";

/** Per user, at each agent. A job that another spawned counts as one more. */
export const MAX_JOBS = 1024;
export const MAX_PROCESSES = 4096;
export const MAX_NAMES = 4096;
/** Per user, at the head: jobs that have ended, for repeated requests and WaitJob. */
export const MAX_REMEMBERED = 1024;
export const REMEMBERED_MS = 10 * 60_000;
export const OUTPUT_TAIL_BYTES = 64 * 1024;

export const MAX_HOSTS = 65_536;
/** The encoded size of a request. Linux allows a process 2 MiB for its arguments and environment. */
export const MAX_REQUEST_BYTES = 4 * 2 ** 20;
/** The total size of a job's PMI keys and values. One fence may carry them all in one message. */
export const MAX_KEY_BYTES = 24 * 2 ** 20;
/** MPICH's port names over UCX grow with the number of interfaces, and MPICH does not split them as it does values. */
export const MAX_PORT_BYTES = 16 * 1024;
/** The total size of the arguments and variables of a job's processes on one machine, counted once per process. */
export const MAX_START_BYTES = 128 * 2 ** 20;
export const MAX_LINE_BYTES = 2 ** 20;
export const MAX_INPUT_BYTES = 64 * 1024;

/** With HTTP/2's default window of 64 KiB, output would mostly wait for flow control. */
export const OUTPUT_WINDOW_BYTES = 2 ** 20;
export const OUTPUT_CHANNEL_OPTIONS = { "grpc-node.flow_control_window": OUTPUT_WINDOW_BYTES };

/** The time allowed for a job to start. It covers an agent that stalls for the whole silence limit. */
export const startSeconds = (silenceSeconds: number): number => Math.max(60, 30 + silenceSeconds);
/** From SIGTERM to SIGKILL. */
export const GRACE_MS = 2000;

export const exhausted = (message: string): OfframpError => new OfframpError("RESOURCE_EXHAUSTED", message);
