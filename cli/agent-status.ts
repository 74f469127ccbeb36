// Asks a local agent about itself, over its gRPC socket.
import { resolve } from "node:path";
import { Client, credentials } from "@grpc/grpc-js";
import { NodeService, type GetStatusResponse, type ListGroupsResponse } from "../proto/api.js";
import { CHANNEL_OPTIONS, callOnce } from "../proto/grpc.js";
import { DEFAULT_SOCKET } from "../proto/limits.js";
import { readLabFile } from "./lab/lab-file.js";

/** Above the longest roll call that ListGroups may wait for. */
const TIMEOUT_MS = 8000;

const dial = (socket: string): Client =>
  new Client(`unix:${resolve(socket)}`, credentials.createInsecure(), CHANNEL_OPTIONS);
const terms = (socket: string) => ({ peer: `the agent at ${socket}`, timeoutMs: TIMEOUT_MS });

export const getStatus = (socket: string): Promise<GetStatusResponse> =>
  callOnce(dial(socket), NodeService.getStatus, {}, terms(socket));

export const listGroups = (socket: string): Promise<ListGroupsResponse> =>
  callOnce(dial(socket), NodeService.listGroups, {}, terms(socket));

export const setDraining = (socket: string, draining: boolean): Promise<unknown> =>
  callOnce(dial(socket), NodeService.drain, { resume: !draining }, terms(socket));

/** The agents that a command means: the one named, else all of the lab's, else this machine's. */
export function localSockets(socket: string | undefined, { dpus }: { dpus: boolean }): string[] {
  const lab = socket === undefined ? readLabFile() : undefined;
  if (!lab) return [socket ?? (process.env.OFFRAMP_SOCKET || DEFAULT_SOCKET)];
  return lab.nodes.flatMap((node) => [node.host, ...(dpus ? node.dpus : [])].map((agent) => agent.socket));
}
