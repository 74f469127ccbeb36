// Reads the agent's settings. Each source overrides those before it: the defaults, enrolled.toml, offramp.toml, the
// environment, and flags.
import { dirname, join, resolve } from "node:path";
import { TomlError, parse } from "smol-toml";
import type { z } from "zod";
import { OfframpError, messageOf } from "../../../common/errors.js";
import { SECTIONS, isAgentVariable, keyOfVariable, nearestKey, nearestVariable } from "./keys.js";
import { VALUE_SCHEMAS, isPath, type CONFIG_SCHEMA } from "./schema.js";
import { printable, quoted, readText } from "../text.js";

const DEFAULT_FILE = "/etc/offramp/offramp.toml";
const MAX_FAULTS = 20;

export type Config = z.output<typeof CONFIG_SCHEMA>;
/** What a config file may hold. */
export type ConfigFile = z.input<typeof CONFIG_SCHEMA>;

export interface ConfigOptions {
  /** The settings file. It must exist if it is named, but the default file may be absent. */
  readonly config?: string;
  readonly env?: NodeJS.ProcessEnv;
  /** Each is "key=value". */
  readonly set?: readonly string[];
  readonly role?: string;
}

export interface Setting {
  readonly key: string;
  readonly value: string | number | undefined;
  /** "default", or the file, variable or flag that set it. */
  readonly source: string;
}

/** One key's value from one source, before it is checked. */
interface Entry {
  readonly key: string;
  readonly value: unknown;
  readonly source: string;
  /** Set for a file, whose relative paths start from its folder. */
  readonly inFile?: boolean;
}

export const loadConfig = (file?: string): Config => readSettings({ config: file }).config;

/** Where `offramp enroll` keeps the settings that it writes. */
export const enrolledFile = (file = DEFAULT_FILE): string => join(dirname(file), "enrolled.toml");

/**
 * Returns the last entry for each key. It also checks the overridden entries, and throws with a line for each fault.
 */
function choose(entries: Entry[], faults: string[]): Map<string, Setting> {
  const chosen = new Map<string, Setting>();
  for (const entry of entries) {
    if (faults.length >= MAX_FAULTS) break;
    const { key, value, source, inFile } = entry;
    const result = VALUE_SCHEMAS.get(key)?.safeParse(value);
    if (!result) faults.push(`${source}: ${unknownKey(entry)}`);
    else if (result.error) faults.push(`${source}: ${key} is ${describe(value)}; ${result.error.issues[0]!.message}`);
    else if (!isPath(key)) chosen.set(key, { key, value: result.data as Setting["value"], source });
    else chosen.set(key, { key, value: resolve(inFile ? dirname(source) : ".", result.data as string), source });
  }
  if (faults.length > 0) throw new OfframpError("INVALID_ARGUMENT", faults.map(printable).join("\n"));
  return chosen;
}

/** Checks "key=value" flags, and returns only the settings that they name. */
export function checkFlags(set: readonly string[]): Setting[] {
  const faults: string[] = [];
  return [...choose(flagEntries({ set }, faults), faults).values()];
}

export function readSettings(options: ConfigOptions): { config: Config; settings: Setting[] } {
  const { config: file = DEFAULT_FILE, env = {} } = options;
  const faults: string[] = [];
  const own = fileEntries(file, options.config === undefined);
  const entries = [
    ...fileEntries(enrolledFile(file), true),
    ...own,
    ...variableEntries(env, faults),
    ...flagEntries(options, faults),
  ];
  const chosen = choose(entries, faults);

  const settings = [...VALUE_SCHEMAS].map(
    ([key, schema]) =>
      chosen.get(key) ?? { key, value: schema.parse(undefined) as Setting["value"], source: "default" },
  );
  const config: Record<string, unknown> = {};
  for (const { key, value } of settings) {
    const [name, inner] = key.split(".") as [string, string?];
    config[name] = inner === undefined ? value : { ...(config[name] as object), [inner]: value };
  }
  return { config: config as Config, settings };
}

/** `env` without the variables that would override an agent's file. */
export const withoutSettings = (env: NodeJS.ProcessEnv): NodeJS.ProcessEnv =>
  Object.fromEntries(Object.entries(env).filter(([name]) => !isAgentVariable(name)));

function fileEntries(file: string, optional: boolean): Entry[] {
  let text = "";
  let tables: object;
  try {
    text = readText(file);
    tables = parse(text);
  } catch (cause) {
    if (optional && (cause as NodeJS.ErrnoException).code === "ENOENT") return [];
    const message =
      cause instanceof TomlError ? `${file}:${syntaxFault(cause, text)}` : `cannot read ${file}: ${messageOf(cause)}`;
    throw new OfframpError("INVALID_ARGUMENT", printable(message), { cause });
  }
  const entry = (key: string, value: unknown): Entry => ({ key, value, source: file, inFile: true });
  return Object.entries(tables).flatMap(([name, value]) =>
    isTable(value) && (SECTIONS.has(name) || Object.keys(value).length > 0)
      ? Object.entries(value).map(([key, inner]) => entry(`${name}.${key}`, inner))
      : [entry(name, value)],
  );
}

function syntaxFault({ line, column, message }: TomlError, text: string): string {
  const pasted = /[^\S \t]|[\u200b\u2018-\u201f]/.test(text.split("\n")[line - 1] ?? "");
  // Keep only the first line. The rest quotes the file, which might be a private key that was named by mistake.
  const why = message.split("\n", 1)[0]!.replace("Invalid TOML document: ", "");
  const remedy = pasted
    ? "the line holds a curly quote or a no-break space, as from a web page, so type it again"
    : 'write each key once, as key = 4 or key = "text"';
  return `${line}:${column}: ${why}; ${remedy}`;
}

/** An empty variable counts as unset. */
function variableEntries(env: NodeJS.ProcessEnv, faults: string[]): Entry[] {
  return Object.entries(env).flatMap(([name, value]) => {
    if (!value || !isAgentVariable(name)) return [];
    const key = keyOfVariable(name);
    if (key !== undefined) return [{ key, value, source: name }];
    faults.push(`the variable ${quoted(name)} is not a setting; did you mean ${nearestVariable(name)}?`);
    return [];
  });
}

function flagEntries({ set = [], role }: ConfigOptions, faults: string[]): Entry[] {
  const entries = set.flatMap((flag): Entry[] => {
    const at = flag.indexOf("=");
    if (at < 0) faults.push(`--set: ${quoted(flag)} has no value; write --set ${nearestKey(flag)}=VALUE`);
    return at < 0 ? [] : [{ key: flag.slice(0, at).trim(), value: flag.slice(at + 1), source: "--set" }];
  });
  return role === undefined ? entries : [...entries, { key: "role", value: role, source: "--role" }];
}

const isTable = (value: unknown): value is object =>
  typeof value === "object" && !Array.isArray(value) && !(value instanceof Date);

function describe(value: unknown): string {
  if (typeof value === "string") return quoted(value);
  if (typeof value !== "object") return JSON.stringify(value).replace("null", "not finite");
  return isTable(value) ? "a section" : Array.isArray(value) ? "a list" : "a date";
}

function unknownKey({ key, value, inFile }: Entry): string {
  const sections = [...SECTIONS].map((name) => `[${name}]`).join(", ");
  if (SECTIONS.has(key)) return `${key} is a section, not a key; set a key in it, such as ${nearestKey(`${key}.`)}`;
  if (isTable(value) && !key.includes(".")) return `${quoted(key)} is not a section; they are ${sections}`;
  const near = nearestKey(key);
  const sectionOf = (name: string): string => name.slice(0, Math.max(0, name.indexOf(".")));
  const place = sectionOf(near) ? `under [${sectionOf(near)}]` : "above the first section";
  const move = inFile && sectionOf(near) !== sectionOf(key) ? ` It goes ${place}.` : "";
  return `${quoted(key)} is not a setting; did you mean ${near}?${move}`;
}
