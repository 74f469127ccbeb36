// The agent's settings and their defaults. docs/operators/configuration.md and packaging/offramp.toml describe each key.
import { hostname } from "node:os";
import { z } from "zod";
import { parseAddress } from "../../../common/grpc/grpc.js";
import { DEFAULT_SILENCE_SECONDS } from "../../../common/grpc/heartbeat.js";
import {
  DEFAULT_PORT,
  DEFAULT_SOCKET,
  DEFAULT_TRAFFIC_CLASS,
  MAX_STRIPES,
  MAX_TIMEOUT_MS,
  SMALL_BUFFER_BYTES,
} from "../../../common/limits.js";
import { formatBytes } from "../../../common/units.js";
import { isIpAddress } from "../network/interfaces.js";

// Each kind of value has one error message, which says what to write. Every kind accepts a string, because variables
// and flags are strings.

const line = (error: string) =>
  z
    .string({ error })
    .trim()
    .max(4096)
    .regex(/^\P{Cc}*$/u);
const text = line("write one line of text, in quotes").min(1);
const path = line("write a path, in quotes").min(1);

const word = <const Words extends readonly string[]>(...words: Words) => {
  const error = `write one of ${words.map((each) => `"${each}"`).join(", ")}`;
  return z.string({ error }).trim().toLowerCase().pipe(z.enum(words, { error }));
};

const numeric = (read: (text: string) => number, fits: (value: number) => boolean, error: string) =>
  z
    .union([z.number(), z.string()], { error })
    .transform((value) => (typeof value === "string" ? read(value.trim()) : value))
    .refine((value) => Number.isSafeInteger(value) && fits(value), { error });

const integer = (min: number, max = Infinity) =>
  numeric(
    (digits) => (/^\d+$/.test(digits) ? Number(digits) : NaN),
    (value) => value >= min && value <= max,
    `write a whole number from ${min} ${max === Infinity ? "up" : `to ${max}`}`,
  );
const port = integer(1, 65535);

/** Units are powers of 1024, however they are spelled. */
function readSize(size: string): number {
  const [, number, unit = " "] = /^(\d+(?:\.\d{1,2})?)\s*(?:([kmgt])i?)?b?$/.exec(size.toLowerCase()) ?? [];
  const bytes = Number(number) * 1024 ** " kmgt".indexOf(unit);
  return unit === " " ? bytes : Math.round(bytes);
}

const size = (min: number, max = Infinity, multiple = 1) =>
  numeric(
    readSize,
    (bytes) => bytes >= min && bytes <= max && bytes % multiple === 0,
    `write a size from ${formatBytes(min)} ${max === Infinity ? "up" : `to ${formatBytes(max)}`}` +
      `${multiple > 1 ? ` that is a multiple of ${multiple}` : ""}, in bytes or as in "16 KiB"`,
  );

function hostOf(address: string): string | undefined {
  try {
    return parseAddress(address, "").host;
  } catch {
    return undefined;
  }
}

const address = (fits: (value: string) => boolean, error: string) => line(error).refine(fits, { error });

const hostAndPort = (error: string) =>
  address(
    (value) => value === "" || (/^(\[.*\]|[^:]+):\d+$/.test(value) && hostOf(value) !== undefined),
    error,
  ).default("");

const section = <Shape extends z.ZodRawShape>(shape: Shape) => {
  const keys = z.strictObject(shape);
  return keys.prefault({} as z.input<typeof keys>);
};

export const CONFIG_SCHEMA = z.strictObject({
  role: word("auto", "host", "dpu").default("auto"),
  name: text.default(hostname),
  socket: path.default(DEFAULT_SOCKET),
  state_dir: path.default("/var/lib/offramp"),
  sysfs: path.default("/sys"),
  log_level: word("debug", "info", "warn", "error").default("info"),
  drain_timeout_seconds: integer(0, Math.floor(MAX_TIMEOUT_MS / 1000)).default(60),
  /** Heartbeats come once a second, and the minimum leaves room for a late one. */
  silence_seconds: integer(3, 3600).default(DEFAULT_SILENCE_SECONDS),
  tls: section({
    ca: path.default("/etc/offramp/tls/ca.pem"),
    cert: path.default("/etc/offramp/tls/agent.pem"),
    key: path.default("/etc/offramp/tls/agent.key"),
    /** Unset means deny.txt beside `ca`, if it is there. */
    deny: path.optional(),
    /** HOST:PORT of the CA's service; empty means none. */
    authority: hostAndPort('write HOST:PORT, as in "head:10002", or "" for none'),
  }),
  network: section({
    listen: text.default("*"),
    port: port.default(DEFAULT_PORT),
    data_port: port.default(DEFAULT_PORT + 1),
    fabric: text.default("auto"),
    link: word("auto", "rdma", "tcp").default("auto"),
    traffic_class: integer(0, 255).default(DEFAULT_TRAFFIC_CLASS),
  }),
  pairing: section({
    host: address(
      (value) => isIpAddress(hostOf(value) ?? ""),
      "give the host's IP address on a link of this DPU, as IP, IP:PORT or [IPv6]:PORT",
    ).default(`192.168.100.1:${DEFAULT_PORT}`),
    link: word("auto", "rdma", "tcp", "dma").default("auto"),
    data: text.default("auto"),
  }),
  metrics: section({
    /** HOST:PORT; empty means off. */
    listen: hostAndPort('write HOST:PORT, as in "127.0.0.1:9464", or "" for off'),
  }),
  jobs: section({
    launcher: word("off", "unit", "direct").default("off"),
    launcher_socket: path.default("/run/offramp-launcher.sock"),
    from_dpu: word("refuse", "allow").default("refuse"),
  }),
  pool: section({
    /** Unset means the folder "pool" in state_dir. */
    path: path.optional(),
    mode: word("persistent", "volatile").default("persistent"),
    /** 0 means no pool. */
    limit_bytes: size(0, Infinity, 64 * 1024).default(2 ** 30),
    region_bytes: size(64 * 1024, Infinity, 64 * 1024).default(2 ** 28),
    /** Unset means a third of limit_bytes. */
    share_bytes: size(64 * 1024).optional(),
    filesystem: word("safe", "any").default("safe"),
  }),
  limits: section({
    /** Unset means half of the machine's memory. */
    memory_bytes: size(1).optional(),
    segments: integer(1).default(4096),
    memberships: integer(1).default(16_384),
    /** A small call holds its buffers in the memory of both agents. */
    calls: integer(1).default(8192),
    sessions: integer(1).default(1024),
  }),
  tuning: section({
    chunk_bytes: size(64, 4 * 2 ** 20, 64).default(512 * 1024),
    window: integer(1, 32).default(2),
    /** Unset means one for each core of a DPU, up to 16, and one on a host. */
    workers: integer(1, MAX_STRIPES).optional(),
    staging_bytes: size(16 * 2 ** 20, 2 ** 40).default(256 * 2 ** 20),
    eager_bytes: size(0, SMALL_BUFFER_BYTES).default(SMALL_BUFFER_BYTES),
  }),
});

type ValueSchema = z.ZodDefault | z.ZodOptional;

/** Each key, as "tuning.window", with the schema of its value. */
export const VALUE_SCHEMAS: ReadonlyMap<string, ValueSchema> = new Map(
  Object.entries(CONFIG_SCHEMA.shape).flatMap(([name, schema]): [string, ValueSchema][] =>
    schema instanceof z.ZodPrefault
      ? Object.entries<ValueSchema>(schema.unwrap().shape).map(([key, value]) => [`${name}.${key}`, value])
      : [[name, schema]],
  ),
);

export const isPath = (key: string): boolean => VALUE_SCHEMAS.get(key)?.unwrap() === path;
