// Asks a local agent about itself, over its gRPC socket.
import { resolve } from "node:path";
import { Client, credentials } from "@grpc/grpc-js";
import { NodeService, type GetStatusResponse, type ListGroupsResponse } from "../proto/api.js";
import { CHANNEL_OPTIONS, callOnce } from "../proto/grpc.js";

/** Above the longest roll call that ListGroups may wait for. */
const TIMEOUT_MS = 8000;

const dial = (socket: string): Client =>
  new Client(`unix:${resolve(socket)}`, credentials.createInsecure(), CHANNEL_OPTIONS);
const terms = (socket: string) => ({ peer: `the agent at ${socket}`, timeoutMs: TIMEOUT_MS });

export const getStatus = (socket: string): Promise<GetStatusResponse> =>
  callOnce(dial(socket), NodeService.getStatus, {}, terms(socket));

export const listGroups = (socket: string): Promise<ListGroupsResponse> =>
  callOnce(dial(socket), NodeService.listGroups, {}, terms(socket));
