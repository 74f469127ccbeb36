// Validates requests to the Jobs service.
import { constants } from "node:os";
import { SpawnRequest, type JobCommand } from "../../common/api.js";
import { invalid } from "../../common/errors.js";
import { formatAddress, parseAddress } from "../../common/grpc/grpc.js";
import { MAX_RANKS, MAX_TEXT_LENGTH, MAX_TIMEOUT_MS } from "../../common/limits.js";
import { formatBytes } from "../../common/units.js";
import { quoted } from "../platform/text.js";
import { MAX_HOSTS, MAX_REQUEST_BYTES } from "./limits.js";

function checkEnvironment(environment: Record<string, string>): void {
  for (const [name, value] of Object.entries(environment)) {
    if (!/^[^=\0]+$/.test(name)) throw invalid(`${quoted(name)} cannot be the name of a variable`);
    if (value.includes("\0")) throw invalid(`the variable ${quoted(name)} holds a NUL`);
  }
}

export function checkCommands(commands: readonly JobCommand[]): void {
  if (commands.length === 0) throw invalid("a job needs a command");
  if (commands.length > MAX_RANKS) throw invalid(`a job has at most ${MAX_RANKS} commands`);
  for (const { program, arguments: args, info, environment } of commands) {
    if (program === "") throw invalid("a command names no program");
    const broken = [program, ...args, ...Object.values(info)].find((text) => text.includes("\0"));
    if (broken !== undefined) throw invalid(`${quoted(broken)} holds a NUL, which no program can be given`);
    checkEnvironment(environment);
  }
}

/** Returns the request with every host's address filled in. */
export function checkRequest(request: SpawnRequest): SpawnRequest {
  if (SpawnRequest.encode(request).len > MAX_REQUEST_BYTES) {
    throw invalid(`a job's commands, hosts, keys and variables may take ${formatBytes(MAX_REQUEST_BYTES)} at most`);
  }
  if (request.requestId.length > MAX_TEXT_LENGTH) throw invalid(`request_id is over ${MAX_TEXT_LENGTH} characters`);
  if (request.timeoutMs > MAX_TIMEOUT_MS) throw invalid("a timeout may be 24.8 days at most; leave it out for none");
  if (request.hosts.length > MAX_HOSTS) throw invalid(`a job has at most ${MAX_HOSTS} hosts`);
  checkCommands(request.commands);
  checkEnvironment(request.environment);
  const names = new Set<string>();
  const hosts = request.hosts.map(({ name, address, slots }) => {
    if (names.has(name.toLowerCase())) throw invalid(`the host ${quoted(name)} is listed twice; give it slots instead`);
    names.add(name.toLowerCase());
    if (name === "") throw invalid("a host has no name");
    return { name, address: formatAddress(parseAddress(address || name, "a host")), slots };
  });
  return { ...request, hosts };
}

export function checkSignal(name: string): NodeJS.Signals {
  if (Object.hasOwn(constants.signals, name)) return name as NodeJS.Signals;
  throw invalid(`there is no signal ${quoted(name)}; name one such as SIGUSR1`);
}
