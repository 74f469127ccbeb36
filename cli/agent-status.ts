// Asks an agent about itself.
import { resolve } from "node:path";
import { Client, credentials, type ChannelCredentials } from "@grpc/grpc-js";
import {
  NodeService,
  type GetStatusResponse,
  type ListGroupsResponse,
  type ListLimitsResponse,
} from "../common/api.js";
import { CHANNEL_OPTIONS, TLS_CHANNEL_OPTIONS, callOnce, targetOf } from "../common/grpc/grpc.js";
import { DEFAULT_SOCKET } from "../common/limits.js";
import { readLabFile } from "./lab/lab-file.js";

/** Shorter than the silence limit, but longer than the progress query that ListGroups may wait for. */
const QUERY_MS = 8000;

/** A local agent's socket, or another machine's agent. */
export type Target = string | { name: string; address: string; credentials: ChannelCredentials };

export const dial = (target: Target): Client =>
  typeof target === "string"
    ? new Client(`unix:${resolve(target)}`, credentials.createInsecure(), CHANNEL_OPTIONS)
    : new Client(targetOf(target.address), target.credentials, TLS_CHANNEL_OPTIONS);

export const callOptions = (target: Target): { peer: string; timeoutMs: number } => ({
  peer: `the agent at ${typeof target === "string" ? target : target.address}`,
  timeoutMs: QUERY_MS,
});

/** Options for a call with no deadline, which continues as long as the agent answers status requests. */
export const watchOptions = (target: Target): { peer: string; dial: () => Client; silenceSeconds: number } => ({
  peer: callOptions(target).peer,
  dial: () => dial(target),
  silenceSeconds: QUERY_MS / 1000,
});

export const getStatus = (target: Target): Promise<GetStatusResponse> =>
  callOnce(dial(target), NodeService.getStatus, {}, callOptions(target));

/** The status with its `inspection`, which the agent gathers only on request. */
export const inspect = (target: Target): Promise<GetStatusResponse> =>
  callOnce(dial(target), NodeService.getStatus, { inspect: true }, callOptions(target));

export const listGroups = (target: Target): Promise<ListGroupsResponse> =>
  callOnce(dial(target), NodeService.listGroups, {}, callOptions(target));

export const listLimits = (target: Target): Promise<ListLimitsResponse> =>
  callOnce(dial(target), NodeService.listLimits, {}, callOptions(target));

export const setDraining = (target: Target, draining: boolean, { dpus = false } = {}): Promise<unknown> =>
  callOnce(dial(target), NodeService.drain, { resume: !draining, dpus }, callOptions(target));

/** The sockets that a command uses by default: the one named, else all of the lab's, else this machine's. */
export function localSockets(socket: string | undefined, { dpus }: { dpus: boolean }): string[] {
  const lab = socket === undefined ? readLabFile() : undefined;
  if (!lab) return [socket ?? (process.env.OFFRAMP_SOCKET || DEFAULT_SOCKET)];
  return lab.nodes.flatMap((node) => [node.host, ...(dpus ? node.dpus : [])].map((agent) => agent.socket));
}
