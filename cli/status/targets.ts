// Works out which agents a command should query, with which certificate, and queries them in parallel.
import { accessSync, constants, existsSync } from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import { createSecureContext } from "node:tls";
import { ChannelCredentials } from "@grpc/grpc-js";
import { readSettings } from "../../core/platform/config/config.js";
import { parseIdentity } from "../../core/platform/tls/identity.js";
import { isIpAddress } from "../../core/platform/network/interfaces.js";
import { printable } from "../../core/platform/text.js";
import { expiryOf, readCertificates, readPrivateKey } from "../../core/platform/tls/files.js";
import { OfframpError, messageOf } from "../../common/errors.js";
import { formatAddress, parseAddress } from "../../common/grpc/grpc.js";
import { localSockets, type Target } from "../agent-status.js";
import type { Credentials } from "../certs/authority.js";
import { SYSTEM_CA_FOLDER } from "../certs/defaults.js";
import { readHosts } from "../hosts/index.js";
import { findMachine, readLabFile, type LabFile } from "../lab/lab-file.js";
import { credentialPaths } from "../certs/paths.js";

const FAN_OUT = 128;

export interface TargetOptions {
  readonly socket?: string;
  readonly hosts?: string;
  readonly hostfile?: string;
  readonly tls?: string;
}

/** An agent that gave no answer, by the name that the user knows it by. */
export interface NoAnswer {
  readonly name: string;
  readonly error: string;
}

/** The hosts listed; else the socket named, all of the lab's hosts, or this machine. `dpus` adds a lab's DPUs. */
export function findTargets(options: TargetOptions, { dpus = false } = {}): Target[] {
  const hosts = readHosts(options);
  if (hosts.length === 0) return localSockets(options.socket, { dpus });
  const lab = readLabFile();
  const credentials = readCredentials(chooseCredentials(options.tls ?? process.env.OFFRAMP_TLS, lab));
  return hosts.map(({ name }) => {
    const address = parseAddress(name, "a host");
    const inLab = lab && !isIpAddress(address.host);
    return { name, address: inLab ? findMachine(lab, name).address : formatAddress(address), credentials };
  });
}

/** The expiry of the certificate that `findTargets` presents to other nodes. */
export function ownCertificateExpiry({ tls = process.env.OFFRAMP_TLS }: TargetOptions): {
  expiresMs: number;
  ofAgent: boolean;
} {
  const [certificate] = readCertificates(chooseCredentials(tls, readLabFile()).cert);
  return { expiresMs: expiryOf(certificate), ofAgent: parseIdentity(certificate.subjectAltName)?.kind === "agent" };
}

function chooseCredentials(folder: string | undefined, lab: LabFile | undefined): Credentials {
  if (folder) return credentialPaths(folder, "user");
  // A lab has a CA of its own, so this machine's certificate would be no use there.
  if (lab) return lab.tls;
  // Only root on the CA's machine can see this one.
  const roots = credentialPaths(join(SYSTEM_CA_FOLDER, "users", "root"), "user");
  if (existsSync(roots.key)) return roots;
  try {
    const { tls } = readSettings({ env: process.env }).config;
    accessSync(tls.key, constants.R_OK);
    return tls;
  } catch (cause) {
    const remedy =
      "Name a folder from `offramp certs user` with --tls or $OFFRAMP_TLS, or run as root on a node or the head node";
    const message = `other nodes ask for a certificate, and there is none (${messageOf(cause)}). ${remedy}.`;
    throw new OfframpError("INVALID_ARGUMENT", printable(message), { cause });
  }
}

function readCredentials(files: Credentials): ChannelCredentials {
  const read = (file: string, parse: (file: string) => string | Buffer): string | Buffer => {
    try {
      return parse(file);
    } catch (cause) {
      const message = `cannot use ${file}: ${messageOf(cause)}. Name a folder from \`offramp certs user\` with --tls.`;
      throw new OfframpError("INVALID_ARGUMENT", printable(message), { cause });
    }
  };
  const certificates = (file: string): string => readCertificates(file).join("");
  const [ca, cert] = [read(files.ca, certificates), read(files.cert, certificates)];
  const key = read(files.key, (file) => {
    const pem = readPrivateKey(file).export({ type: "pkcs8", format: "pem" });
    // Throws if it is not the certificate's key.
    createSecureContext({ cert, key: pem });
    return pem;
  });
  return ChannelCredentials.createSsl(Buffer.from(ca), Buffer.from(key), Buffer.from(cert));
}

/** As `Promise.all` over `map`, with at most FAN_OUT under way. */
export async function fanOut<Item, Result>(
  items: readonly Item[],
  work: (item: Item) => Promise<Result>,
): Promise<Result[]> {
  const results = new Array<Result>(items.length);
  const queue = items.entries();
  const worker = async (): Promise<void> => {
    for (const [index, item] of queue) results[index] = await work(item);
  };
  await Promise.all(Array.from({ length: FAN_OUT }, worker));
  return results;
}

/** Both lists are in the order of `targets`. */
export async function askAll<Answer>(
  targets: readonly Target[],
  ask: (target: Target) => Promise<Answer>,
): Promise<{ answers: Answer[]; silent: NoAnswer[] }> {
  const outcomes = await fanOut(targets, async (target) => {
    try {
      return { answers: [await ask(target)], silent: [] };
    } catch (error) {
      return { answers: [], silent: [{ name: nameOfTarget(target), error: messageOf(error) }] };
    }
  });
  return { answers: outcomes.flatMap(({ answers }) => answers), silent: outcomes.flatMap(({ silent }) => silent) };
}

export const nameOfTarget = (target: Target): string => (typeof target === "string" ? localName(target) : target.name);

function localName(socket: string): string {
  const machines = readLabFile()?.nodes.flatMap(({ name, host, dpus }) => [{ ...host, name }, ...dpus]);
  return machines?.find((machine) => machine.socket === socket)?.name ?? hostname();
}

/** Names the agents that did not answer on stderr, and fails the command if there are any. */
export function reportSilent(silent: readonly NoAnswer[]): void {
  if (silent.length === 0) return;
  for (const { name, error } of silent) console.error(printable(`offramp: ${name}: ${error}`));
  const names = silent.map(({ name }) => name).join(",");
  console.error(printable(`offramp: no answer from ${names}; run \`offramp doctor\` there`));
  process.exitCode = 1;
}
