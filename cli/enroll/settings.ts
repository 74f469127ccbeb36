// The settings that a token carries, and the file that enrolment keeps them in.
import { existsSync } from "node:fs";
import { parse, stringify, type TomlTable } from "smol-toml";
import { checkFlags } from "../../core/platform/config/config.js";
import { replaceFile } from "../../core/platform/replace-file.js";
import { readText } from "../../core/platform/text.js";
import { invalid } from "../../common/errors.js";

const HEADER = "# Written by `offramp enroll`. Put your own settings in offramp.toml, which overrides this file.\n\n";
/** These say who a machine is, and where it keeps its own files. */
const OF_ONE_MACHINE = /^(role|name|socket|state_dir|sysfs|tls\..*|pairing\.host)$/;

export type Settings = Record<string, string | number>;

/** Reads "key=value" flags that are to hold on every host and DPU. */
export function sharedSettings(flags: readonly string[]): Settings {
  const settings = checkFlags(flags);
  const own = settings.find(({ key }) => OF_ONE_MACHINE.test(key));
  if (own) throw invalid(`a token cannot carry ${own.key}; set it in each machine's offramp.toml`);
  return Object.fromEntries(settings.map(({ key, value }) => [key, value!]));
}

const tablesIn = (file: string): TomlTable => (existsSync(file) ? parse(readText(file)) : {});

/** As flags, all that tokens have put in the file. */
export function storedSharedFlags(file: string): string[] {
  const flags = (table: TomlTable, prefix: string): string[] =>
    Object.entries(table).flatMap(([name, value]) => {
      if (typeof value === "object") return flags(value as TomlTable, `${name}.`);
      return OF_ONE_MACHINE.test(prefix + name) ? [] : `${prefix}${name}=${value}`;
    });
  return flags(tablesIn(file), "");
}

/** Adds to those that the file has. Returns whether that changed it. */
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
