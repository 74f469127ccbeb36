import { readFileSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { packagePath } from "../../../../../common/versions.js";
import { KEYS, nearestKey, variableOf } from "../../../../../core/platform/config/keys.js";
import { CONFIG_SCHEMA } from "../../../../../core/platform/config/schema.js";
import { readSettings, withoutSettings, type ConfigOptions } from "../../../../../core/platform/config/config.js";
import { OfframpError } from "../../../../../common/errors.js";
import { useFolder } from "../../../../support/cli.js";

const folder = useFolder();
const file = join(folder, "offramp.toml");
const inRepo = (path: string) => readFileSync(packagePath(path), "utf8");
const example = inRepo("packaging/offramp.toml");
const uncommented = example.replace(/^#(?=\w+ = )/gm, "");

function read(content: string | Buffer, options: ConfigOptions = {}) {
  writeFileSync(file, content);
  return readSettings({ config: file, ...options });
}

test("flags beat the environment, which beats the file, and each setting knows its source", () => {
  const { config, settings } = read('role = "dpu"\n[limits]\nsegments = 1\nsessions = 1\nmemberships = 1', {
    env: { OFFRAMP_LIMITS_SESSIONS: "2", OFFRAMP_LIMITS_MEMBERSHIPS: "2", OFFRAMP_LIMITS_SEGMENTS: "" },
    set: ["limits.memberships=3", "role=auto", "name=a=b"],
    role: "host",
  });
  expect(config).toMatchObject({ role: "host", name: "a=b", limits: { segments: 1, sessions: 2, memberships: 3 } });
  expect(Object.fromEntries(settings.map(({ key, source }) => [key, source]))).toMatchObject({
    role: "--role",
    "limits.segments": file,
    "limits.sessions": "OFFRAMP_LIMITS_SESSIONS",
    "limits.memberships": "--set",
    "tuning.window": "default",
  });
});

test("a relative path starts from the file that holds it, or else from the working folder", () => {
  const { tls } = read('tls.ca = "ca.pem"', { set: ["tls.key=a.key"] }).config;
  expect([tls.ca, tls.key]).toEqual([join(folder, "ca.pem"), resolve("a.key")]);
});

test("an agent ignores the variables of clients", () => {
  const env = { OFFRAMP_SOCKET: "/a", OFFRAMP_LAB: "/b", OFFRAMP_RENDEZVOUS: "c", OFFRAMP_STARTED_IN: "/d" };
  expect(read("", { env }).config).toEqual(CONFIG_SCHEMA.parse({}));
  expect(read("", { env: { OFFRAMP_AGENT_SOCKET: "/e" } }).config.socket).toBe("/e");
  expect(withoutSettings({ ...env, ...Object.fromEntries(KEYS.map((key) => [variableOf(key), "1"])) })).toEqual(env);
});

test.each([
  ["262144", 262144],
  ['"256 KiB"', 262144],
  ['"256k"', 262144],
  ['"1.5 GB"', 1610612736],
  ['"64 B"', 64],
])("the size %s", (size, bytes) =>
  expect(read(`limits.memory_bytes = ${size}`).config.limits.memory_bytes).toBe(bytes),
);

test.each([
  ["with a BOM and CRLF", `\ufeff${uncommented.replaceAll("\n", "\r\n")}`],
  ["in UTF-16", Buffer.from(`\ufeff${uncommented}`, "utf16le")],
  ["with a value in capitals", uncommented.replace('= "info"', '= "INFO "')],
])("a file %s reads like a clean one", (_, content) => expect(read(content)).toEqual(read(uncommented)));

describe("a fault names its source, its key and the remedy", () => {
  test.each([
    ["[tuning]\nwindw = 4", ': "tuning.windw" is not a setting; did you mean tuning.window?'],
    ["[network]\nwindow = 4", "did you mean tuning.window? It goes under [tuning]."],
    ['[tls]\nlog_level = "warn"', "did you mean log_level? It goes above the first section."],
    ["[Metrics]\nListen = 4", "did you mean metrics.listen?"],
    ["[network]\ndata-port = 4", "did you mean network.data_port?"],
    ["drain_timeout = 4", "did you mean drain_timeout_seconds?"],
    ["[limit]", '"limit" is not a section; they are [tls], '],
    ["tls = true", "tls is a section, not a key"],
    ["network.port = 70000", ": network.port is 70000; write a whole number from 1 to 65535"],
    ["network.port = [1]", "network.port is a list; write a whole number"],
    ['role = "arm"', 'role is "arm"; write one of "auto", "host", "dpu"'],
    ["name = 7", "name is 7; write one line of text"],
    ["tuning.chunk_bytes = 100", "from 64 B to 4 MiB that is a multiple of 64"],
    ['limits.memory_bytes = "1.024 MB"', "write a size"],
    ['pairing.host = "node1"', "give the host's IP address"],
    ['metrics.listen = "9464"', "write HOST:PORT"],
    ["\nrole = host", ":2:8: "],
    ['role =\u00a0"host"', "a no-break space"],
  ])("%j", (content, message) => {
    expect(() => read(content)).toThrow(file);
    expect(() => read(content)).toThrow(message);
  });

  test.each([
    [{ env: { OFFRAMP_TUNING_WINDOW: "x" } }, 'OFFRAMP_TUNING_WINDOW: tuning.window is "x"'],
    [{ env: { OFFRAMP_TUNING_WINDW: "1" } }, "did you mean OFFRAMP_TUNING_WINDOW?"],
    [{ env: { offramp_loglevel: "warn" } }, "did you mean OFFRAMP_LOG_LEVEL?"],
    [{ set: ["window=2"] }, '--set: "window" is not a setting; did you mean tuning.window?'],
    [{ set: ["tuning.window"] }, "write --set tuning.window=VALUE"],
    [{ config: "/nonexistent.toml" }, "cannot read /nonexistent.toml"],
  ])("%j", (options, message) => expect(() => read("", options)).toThrow(message));

  test("whichever letter of whichever key is dropped", () => {
    // "tls.dey" is as near to tls.key.
    for (const key of KEYS.filter((key) => key !== "tls.deny")) {
      for (let at = 0; at < key.length; at++) expect(nearestKey(key.slice(0, at) + key.slice(at + 1))).toBe(key);
    }
  });
});

test("the example file shows every key, with its default unless it says otherwise", () => {
  const defaults = read(example).settings;
  expect(defaults.filter(({ source }) => source !== "default")).toEqual([]);
  const shown = read(uncommented).settings;
  expect(shown.filter(({ source }) => source !== file)).toEqual([]);
  const differing = shown.filter(({ value }, index) => value !== defaults[index].value);
  const examples = [...example.matchAll(/For example:\n#(\w+)/g)].map((match) => match[1]);
  expect(differing.map(({ key }) => key.split(".").at(-1))).toEqual(examples);
});

test("the manual lists every key", () => {
  const listed = inRepo("docs/operators/configuration.md").match(/(?<=^- `)[a-z_.]+(?=` \()/gm);
  expect(listed).toEqual(KEYS);
});

test("any file, variable or flag gives settings that fit the schema, or printable errors", () => {
  const names = fc.oneof(
    { weight: 5, arbitrary: fc.constantFrom(...KEYS) },
    fc.constantFrom("tls", "__proto__", "constructor", "tls.ca.x"),
    fc.string(),
  );
  const values = fc.oneof(
    fc.constantFrom(
      '"auto"',
      '"4 KiB"',
      '"::1"',
      "nan",
      "-inf",
      "1e3",
      "9007199254740993",
      "1979-05-27",
      "{}",
      "[[]]",
      "{a=1}",
      "true",
    ),
    fc.integer({ min: -1, max: 70 }).map(String),
    fc.string({ unit: "binary" }).map((text) => JSON.stringify(text)),
  );
  const pairs = (most: number) => fc.array(fc.tuple(names, values), { maxLength: most });
  const damaged = fc
    .tuple(fc.nat(uncommented.length), fc.nat(20), fc.uint8Array({ maxLength: 4 }))
    .map(([at, cut, junk]) =>
      Buffer.concat([Buffer.from(uncommented.slice(0, at)), junk, Buffer.from(uncommented.slice(at + cut))]),
    );
  const files = fc.oneof(
    damaged,
    pairs(3).map((lines) => lines.map((pair) => pair.join(" = ")).join("\n")),
  );
  let accepted = 0;
  const property = fc.property(files, pairs(1), pairs(1), (content, variables, flags) => {
    const env = Object.fromEntries(variables.map(([key, value]) => [variableOf(key), value]));
    let config;
    try {
      ({ config } = read(content, { env, set: flags.map((pair) => pair.join("=")) }));
    } catch (error) {
      expect(error).toBeInstanceOf(OfframpError);
      for (const line of (error as Error).message.split("\n"))
        expect(line).toMatch(/^(\/|--set|OFFRAMP_|the variable)\P{Cc}+; \P{Cc}+$/u);
      return;
    }
    expect(CONFIG_SCHEMA.parse(config)).toEqual(config);
    accepted++;
  });
  fc.assert(property, { seed: 4, numRuns: 2000 });
  expect(accepted).toBeGreaterThan(50);
});
