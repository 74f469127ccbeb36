// Limits that are part of the contract, so that clients and agents agree on them. docs/users/limits.md lists them.

export const MAX_RANKS = 4096;
/** Per host, including the records of cards that were replaced. */
export const MAX_DPUS = 64;
/** Per group: subgroups that only some of their ranks have asked for. */
export const MAX_PENDING_SUBGROUPS = 16_384;
/** The size of one inline buffer, Write or Read. */
export const MAX_INLINE_BYTES = 16 * 2 ** 20;
/** The size of one encoded request or response: two inline buffers, and room for counts. */
export const MAX_MESSAGE_BYTES = 2 * MAX_INLINE_BYTES + 2 ** 20;
/** Buffers up to this size travel inside a link's frames; larger ones by reference. */
export const SMALL_BUFFER_BYTES = 32 * 1024;
/** Per rank and group. */
export const MAX_CALLS_IN_FLIGHT = 1024;
/** The threads among which an engine may share a call. */
export const MAX_STRIPES = 64;
/** Applies to a group's name, a job's id and an abort's reason. */
export const MAX_TEXT_LENGTH = 1024;
export const DEFAULT_TIMEOUT_MS = 30 * 60_000;
/** How long a rank that makes unary calls stays in its group between calls. */
export const DEFAULT_LEASE_SECONDS = 60;
export const MAX_LEASE_SECONDS = 24 * 3600;
/** A streamed result is sent in pieces of this size. */
export const STREAM_PIECE_BYTES = 2 ** 20;
/** The longest that a Node timer can wait: 24.8 days. */
export const MAX_TIMEOUT_MS = 2 ** 31 - 1;

/** One-sided calls, per rank and group. */
export const MAX_SEGMENTS = 255;
export const QUEUES = 16;
export const QUEUE_ENTRIES = 1024;
export const MAX_LIST_PIECES = 255;
/** Per segment. */
export const NOTIFICATIONS = 65_536;

/** The most that moves at once in a copy to or from the pool: in gRPC messages, and through a shared buffer. */
export const POOL_CHUNK_BYTES = 2 ** 20;
export const POOL_BUFFER_BYTES = 4 * 2 ** 20;

export const DEFAULT_SOCKET = "/run/offramp/agent.sock";
export const DEFAULT_PORT = 10000;
/** The ports of the CA's service, and of offramp-enroll.socket on a DPU. */
export const CA_PORT = 10002;
export const DPU_ENROLL_PORT = 10003;
/** DSCP 26 with ECN, which RoCE networks commonly keep lossless. */
export const DEFAULT_TRAFFIC_CLASS = 106;
/** Every agent's certificate carries this name, and clients verify it: an address proves nothing. */
export const AGENT_TLS_NAME = "offramp-agent";
/** Only the CA's service has this name, so that no agent can pose as the CA. */
export const CA_TLS_NAME = "offramp-ca";
/** Linux's limit. Node silently truncates a longer path. */
export const MAX_SOCKET_PATH_BYTES = 107;
