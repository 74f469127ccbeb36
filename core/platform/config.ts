// The agent's settings. docs/configuration.md describes each key.
import { readFileSync } from "node:fs";
import { hostname } from "node:os";
import { dirname, resolve } from "node:path";
import { parse } from "smol-toml";
import { z } from "zod";
import { OfframpError, messageOf } from "../../proto/errors.js";
import { DEFAULT_PORT, DEFAULT_SOCKET, SMALL_BUFFER_BYTES } from "../../proto/limits.js";
import { decodeText } from "./text.js";

const DEFAULT_FILE = "/etc/offramp/offramp.toml";

const text = z.string().trim().min(1);
const port = z.int().min(1).max(65535);
const word = <const Words extends readonly string[]>(...words: Words) =>
  z.string().trim().toLowerCase().pipe(z.enum(words));
const section = <Shape extends z.ZodRawShape>(shape: Shape) => {
  const keys = z.strictObject(shape);
  return keys.prefault({} as z.input<typeof keys>);
};

function schemaFor(folder: string) {
  const path = (fallback: string) => text.default(fallback).transform((value) => resolve(folder, value));
  return z.strictObject({
    role: word("auto", "host", "dpu").default("auto"),
    name: text.default(hostname),
    socket: path(DEFAULT_SOCKET),
    state_dir: path("/var/lib/offramp"),
    sysfs: path("/sys"),
    log_level: word("debug", "info", "warn", "error").default("info"),
    drain_timeout_seconds: z.int().min(0).max(2_000_000).default(60),
    tls: section({
      ca: path("/etc/offramp/tls/ca.pem"),
      cert: path("/etc/offramp/tls/agent.pem"),
      key: path("/etc/offramp/tls/agent.key"),
    }),
    network: section({
      listen: text.default("*"),
      port: port.default(DEFAULT_PORT),
      data_port: port.default(DEFAULT_PORT + 1),
      fabric: text.default("auto"),
    }),
    pairing: section({
      host: text.default(`192.168.100.1:${DEFAULT_PORT}`),
      link: word("auto", "tcp", "dma").default("auto"),
      data: text.default("auto"),
    }),
    metrics: section({
      /** HOST:PORT; empty means off. */
      listen: z.string().trim().default(""),
    }),
    limits: section({
      /** Unset means half of the machine's memory. */
      memory_bytes: z.int().positive().optional(),
      segments: z.int().positive().default(4096),
      memberships: z.int().positive().default(4096),
      sessions: z.int().positive().default(1024),
    }),
    tuning: section({
      chunk_bytes: z
        .int()
        .min(64)
        .max(4 * 2 ** 20)
        .multipleOf(64)
        .default(256 * 1024),
      window: z.int().min(1).max(32).default(4),
      eager_bytes: z.int().min(0).max(SMALL_BUFFER_BYTES).default(SMALL_BUFFER_BYTES),
    }),
  });
}

export type Config = z.output<ReturnType<typeof schemaFor>>;
/** What a config file may hold. */
export type ConfigFile = z.input<ReturnType<typeof schemaFor>>;

/** Reads `file`; or the default file, which may be absent. Relative paths in it start from its folder. */
export function loadConfig(file?: string): Config {
  const path = file ?? DEFAULT_FILE;
  let values: unknown = {};
  try {
    values = parse(decodeText(readFileSync(path)));
  } catch (cause) {
    if (file !== undefined || (cause as NodeJS.ErrnoException).code !== "ENOENT") {
      throw new OfframpError("INVALID_ARGUMENT", `cannot read ${path}: ${messageOf(cause)}`, { cause });
    }
  }
  const result = schemaFor(dirname(resolve(path))).safeParse(values);
  if (result.success) return result.data;
  const faults = result.error.issues.map(({ path: key, message }) =>
    [path, key.join("."), message].filter(Boolean).join(": "),
  );
  throw new OfframpError("INVALID_ARGUMENT", faults.join("\n"));
}
