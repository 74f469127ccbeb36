// The settings that a token carries, and the file that enrolment keeps them in.
import { existsSync } from "node:fs";
import { parse, stringify, type TomlTable } from "smol-toml";
import { checkFlags } from "../../core/platform/config/config.js";
import { replaceFile } from "../../core/platform/replace-file.js";
import { readText } from "../../core/platform/text.js";
import { invalid } from "../../common/errors.js";

const HEADER = "# Written by `offramp enroll`. Put your own settings in offramp.toml, which overrides this file.\n\n";
/** A token cannot carry these keys, which give one machine's identity and the places of its files. */
const PER_MACHINE_KEYS = /^(role|name|socket|state_dir|sysfs|tls\..*|pairing\.host)$/;

export type Settings = Record<string, string | number>;

/** Parses "key=value" flags that apply to every host and DPU. */
export function sharedSettings(flags: readonly string[]): Settings {
  const settings = checkFlags(flags);
  const own = settings.find(({ key }) => PER_MACHINE_KEYS.test(key));
  if (own) throw invalid(`a token cannot carry ${own.key}; set it in each machine's offramp.toml`);
  return Object.fromEntries(settings.map(({ key, value }) => [key, value!]));
}

const tablesIn = (file: string): TomlTable => (existsSync(file) ? parse(readText(file)) : {});

/** The settings that tokens have put in the file, as "key=value" flags. */
export function storedSharedFlags(file: string): string[] {
  const flags = (table: TomlTable, prefix: string): string[] =>
    Object.entries(table).flatMap(([name, value]) => {
      if (typeof value === "object") return flags(value as TomlTable, `${name}.`);
      return PER_MACHINE_KEYS.test(prefix + name) ? [] : `${prefix}${name}=${value}`;
    });
  return flags(tablesIn(file), "");
}

/** Merges `settings` into the file. Returns whether the file changed. */
export function writeSettings(file: string, settings: Settings): boolean {
  const tables = tablesIn(file);
  const before = stringify(tables);
  for (const [key, value] of Object.entries(settings)) {
    const [name, inner] = key.split(".") as [string, string?];
    tables[name] = inner === undefined ? value : { ...(tables[name] as TomlTable), [inner]: value };
  }
  const text = stringify(tables);
  if (text !== before) replaceFile(file, `${HEADER}${text.trim()}\n`);
  return text !== before;
}
