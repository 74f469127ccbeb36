// Checks the settings against this machine. An agent runs the same check when it starts, so the two cannot disagree.
// It writes nothing and opens no port, so it may run beside the agent.
import { accessSync, constants, existsSync, lstatSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { dataAddresses } from "../../agent-host/pairing-service.js";
import { fabricAddresses } from "../../core/api/self.js";
import { lanePath } from "../../core/native/lane.js";
import { readSettings, type Config, type ConfigOptions, type Setting } from "../../core/platform/config/config.js";
import {
  addressesFor,
  isIpAddress,
  isLoopback,
  listensEverywhere,
  localAddresses,
  onLinkWith,
} from "../../core/platform/network/interfaces.js";
import { detectFromSysfs, type Detection } from "../../core/platform/pci/detect.js";
import { printable } from "../../core/platform/text.js";
import { readTlsFiles, warningsAbout } from "../../core/platform/tls/files.js";
import { Side } from "../../common/api.js";
import { OfframpError, invalid, messageOf, type ErrorCode } from "../../common/errors.js";
import { parseAddress } from "../../common/grpc/grpc.js";
import { MAX_SOCKET_PATH_BYTES } from "../../common/limits.js";

export interface Finding {
  /** An error stops an agent from starting; with a warning it starts, but may not work. */
  readonly severity: "error" | "warning";
  /** The key or section at fault; "config" if the settings could not be read. */
  readonly key: string;
  /** One line, with the remedy. */
  readonly message: string;
  /** INVALID_ARGUMENT, unless the fault may clear by itself. */
  readonly code: ErrorCode;
}

export interface ConfigReport {
  readonly findings: Finding[];
  /** If the settings could not be read, this is empty and `config` is unset. */
  readonly settings: Setting[];
  /** With network.listen resolved to an address. */
  readonly config?: Config;
  readonly detection?: Detection;
}

/** Throws for an error that stops an agent from starting, and returns warnings. */
type Check = () => string[] | void;

/** Reads the process's environment unless given another. It returns faults as findings, and throws only for a bug. */
export function checkConfig(options: ConfigOptions = {}): ConfigReport {
  const findings: Finding[] = [];
  let settings: Setting[] = [];
  let config: Config | undefined;
  let detection: Detection | undefined;

  function run(key: string, check: Check): boolean {
    const add = (severity: Finding["severity"], code: ErrorCode, text: string): void => {
      const named = settings.find((setting) => text.startsWith(`${setting.key} `)) ?? { key, source: "default" };
      const message = printable(named.source === "default" ? text : `${named.source}: ${text}`);
      findings.push({ severity, key: named.key, message, code });
    };
    try {
      for (const warning of check() ?? []) add("warning", "UNAVAILABLE", warning);
      return true;
    } catch (error) {
      if (!(error instanceof OfframpError)) throw error;
      for (const line of key === "config" ? error.message.split("\n") : [error.message]) add("error", error.code, line);
      return false;
    }
  }

  run("config", () => void ({ config, settings } = readSettings({ env: process.env, ...options })));
  if (!config) return { findings, settings };
  const read: Config = config;
  const { network, tls, socket, state_dir } = read;
  run("role", () => void (detection = detect(read)));
  const side = detection && (detection.role === "dpu" ? Side.DPU : Side.HOST);
  run("socket", () => checkSocket(socket));
  run("state_dir", () => checkFolder("state_dir", state_dir));
  run("network.data_port", () => checkPorts(read));
  if (run("network.listen", () => resolveListen(network)) && run("network.fabric", () => checkFabric(read))) {
    if (side === Side.HOST) run("pairing.data", () => void dataAddresses(read));
  }
  if (side === Side.DPU) run("pairing.host", () => checkHost(read));
  if (side !== undefined) run("tls", () => warningsAbout(readTlsFiles(tls, side)));
  return { findings, settings, config, detection };
}

/** The settings that an agent starts with. Throws with a line for each error. */
export function usableConfig(options: ConfigOptions): { config: Config; detection: Detection } {
  const { findings, config, detection } = checkConfig(options);
  const errors = findings.filter(({ severity }) => severity === "error");
  if (config && detection && errors.length === 0) return { config, detection };
  const { code } = errors.find((error) => error.code === "INVALID_ARGUMENT") ?? errors[0]!;
  throw new OfframpError(code, errors.map(({ message }) => message).join("\n"));
}

/** The settings in the files, and the side. Unlike an agent, this needs no certificates. */
export function readSide(file: string | undefined): { config: Config; detection: Detection } {
  const { config } = readSettings({ config: file });
  return { config, detection: detect(config) };
}

/** A configured role overrides the PCI bus, and then the bus need not be readable. */
function detect({ role, sysfs }: Config): Detection {
  let found: Detection;
  try {
    found = detectFromSysfs(sysfs);
  } catch (cause) {
    if (role === "auto")
      throw new OfframpError("UNAVAILABLE", `${messageOf(cause)} Or name the side with --role.`, { cause });
    found = { role: "none", cards: [], evidence: [messageOf(cause)] };
  }
  return role === "auto" ? found : { ...found, role, evidence: [...found.evidence, `The role is set to ${role}.`] };
}

function checkSocket(socket: string): string[] {
  const room = MAX_SOCKET_PATH_BYTES - Buffer.byteLength(lanePath(""));
  if (Buffer.byteLength(socket) > room)
    throw invalid(`socket (${socket}) is over ${room} bytes; choose a shorter path`);
  if (existsSync(socket) && !lstatSync(socket).isSocket()) {
    throw invalid(`socket (${socket}) names a file that is not a socket; remove it, or choose another path`);
  }
  return checkFolder("socket", dirname(socket));
}

/** A lack of permission is only a warning, as the agent may run as another user, for whom systemd makes the folder. */
function checkFolder(key: string, folder: string): string[] {
  let nearest = folder;
  while (!existsSync(nearest)) nearest = dirname(nearest);
  if (!statSync(nearest).isDirectory()) throw invalid(`${key} needs the folder ${folder}, but ${nearest} is a file`);
  try {
    accessSync(nearest, constants.W_OK | constants.X_OK);
    return [];
  } catch {
    return [`${key} needs the folder ${folder}, which uid ${process.getuid!()} cannot write; the agent's user must`];
  }
}

function checkPorts({ network: { port, data_port }, metrics }: Config): void {
  if (port === data_port) throw invalid(`network.data_port is ${port}, and so is network.port; make them differ`);
  if (metrics.listen && [port, data_port].includes(parseAddress(metrics.listen, "metrics.listen").port)) {
    throw invalid(`metrics.listen has the port of network.port or network.data_port; choose another`);
  }
}

/** A socket binds one address, so an interface or a subnet resolves to its first address. */
function resolveListen(network: Config["network"]): string[] {
  const { listen } = network;
  if (listen.toLowerCase() === "auto") network.listen = "*";
  if (listensEverywhere(network.listen)) return [];
  if (isIpAddress(listen)) {
    const here = isLoopback(listen) || localAddresses().some(({ ip }) => ip === listen.toLowerCase());
    return here ? [] : [`network.listen is ${listen}, which this machine lacks; the agent will wait for it`];
  }
  const [first] = addressesFor("network.listen", listen);
  if (first === undefined) {
    throw new OfframpError("UNAVAILABLE", `network.listen is ${listen}, which has no address yet; bring it up`);
  }
  network.listen = first;
  return [];
}

function checkFabric(config: Config): string[] {
  if (fabricAddresses(config).length > 0) return [];
  return [`network.fabric is ${config.network.fabric}, which has no address yet; until then no other node can call`];
}

function checkHost({ pairing }: Config): string[] {
  const { host } = parseAddress(pairing.host, "pairing.host");
  if (onLinkWith(host)) return [];
  return [`pairing.host is ${host}, and no interface is on the same link; give tmfifo_net0 its address`];
}
