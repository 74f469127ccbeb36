// A lab, and ranks on it: in this process, or as processes of their own to kill and freeze.
import { fork } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { afterAll, beforeAll, expect, onTestFinished, vi } from "vitest";
import { startLab, type Lab, type LabOptions } from "../../cli/lab/lab.js";
import { connect, OfframpError, type Client, type Group, type JoinOptions } from "../../clients/typescript/index.js";

export interface Rank {
  rank: number;
  client: Client;
  group: Group;
}

export const range = (length: number) => Array.from({ length }, (_, index) => index);

/** One paired lab for the enclosing `describe` or file. */
export function useLab(options: LabOptions = {}): () => Lab {
  let lab: Lab;
  beforeAll(async () => {
    lab = await startLab(options);
    await lab.paired();
  });
  afterAll(() => lab?.stop());
  return () => lab;
}

let names = 0;
export const uniqueName = () => `test-${process.pid}-${names++}`;

/** The host agents' sockets for `size` ranks, dealt round robin. */
export const hostSockets = (lab: Lab, size: number) =>
  range(size).map((rank) => lab.nodes[rank % lab.nodes.length].host.socket);

/** Ranks that join in this process, until the test ends, send their calls through their host's agent. */
export function closeDirectWay(): void {
  vi.stubEnv("OFFRAMP_DIRECT", "0");
  onTestFinished(() => void vi.unstubAllEnvs());
}

/** A client that closes when the test ends. */
export async function clientOf(options: Parameters<typeof connect>[0]): Promise<Client> {
  const client = await connect(options);
  onTestFinished(() => client.close());
  return client;
}

/** Likewise, over gRPC. */
export function remoteClientOf({ tls }: Lab, { address }: { address: string }): Promise<Client> {
  return clientOf({
    address,
    tls: { ca: readFileSync(tls.ca), cert: readFileSync(tls.cert), key: readFileSync(tls.key) },
  });
}

/** A new group whose ranks all live in this process, one client each. `where` is a size, or a socket for each rank. */
export function joinAll(
  lab: Lab,
  where: number | string[],
  options: JoinOptions | ((rank: number) => JoinOptions) = {},
): Promise<Rank[]> {
  const sockets = typeof where === "number" ? hostSockets(lab, where) : where;
  const shared = {
    name: uniqueName(),
    size: sockets.length,
    rendezvous: lab.rendezvous,
    timeoutMs: 60_000,
    callTimeoutMs: 60_000,
  };
  return Promise.all(
    sockets.map(async (socket, rank) => {
      const client = await clientOf({ socket });
      const own = typeof options === "function" ? options(rank) : options;
      return { rank, client, group: await client.joinGroup({ ...shared, rank, ...own }) };
    }),
  );
}

/** The error of a promise that must reject. */
export async function failureOf(promise: Promise<unknown>): Promise<OfframpError> {
  const outcome = await promise.then(
    () => "it succeeded",
    (error) => error,
  );
  expect(outcome).toBeInstanceOf(OfframpError);
  return outcome;
}

/**
 * A rank in a process of its own, which ends with the test. `run` evaluates the body of an async function there, with
 * `client`, `group` and a lasting `state` in scope, and resolves with what it returns.
 */
export function spawnRank(socket: string, join: JoinOptions) {
  const child = fork(fileURLToPath(new URL("rank-process.js", import.meta.url)), [JSON.stringify({ socket, join })], {
    execArgv: [],
    serialization: "advanced",
  });
  const exited = once(child, "exit");
  onTestFinished(async () => void (child.kill("SIGKILL"), await exited));
  const waiting = new Map<number, { resolve(value: any): void; reject(error: unknown): void }>();
  child.on("message", ({ id, value, error }: any) => {
    if (error) waiting.get(id)!.reject(new OfframpError(error.code, error.message, { ranks: error.ranks }));
    else waiting.get(id)!.resolve(value);
  });
  const run = (body: string): Promise<any> =>
    new Promise((resolve, reject) => {
      const id = waiting.size;
      waiting.set(id, { resolve, reject });
      child.send({ id, body });
    });
  return { pid: child.pid!, exited, run, signal: (signal: NodeJS.Signals) => void child.kill(signal) };
}
