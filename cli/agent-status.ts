// Asks a local agent about itself, over its gRPC socket.
import { resolve } from "node:path";
import { credentials, Metadata, type ServiceError } from "@grpc/grpc-js";
import { NodeClient, type GetStatusResponse, type ListGroupsResponse } from "../proto/api.js";
import { CHANNEL_OPTIONS, fromStatus } from "../proto/grpc.js";

/** Above the longest roll call that ListGroups may wait for. */
const DEADLINE_MS = 8000;

async function ask<Response>(socket: string, method: "getStatus" | "listGroups"): Promise<Response> {
  const client = new NodeClient(`unix:${resolve(socket)}`, credentials.createInsecure(), CHANNEL_OPTIONS);
  try {
    return await new Promise<Response>((done, fail) => {
      const answered = (error: ServiceError | null, response: unknown): void =>
        error ? fail(fromStatus(error, `the agent at ${socket}`)) : done(response as Response);
      client[method]({}, new Metadata(), { deadline: Date.now() + DEADLINE_MS }, answered);
    });
  } finally {
    client.close();
  }
}

export const getStatus = (socket: string): Promise<GetStatusResponse> => ask(socket, "getStatus");

export const listGroups = (socket: string): Promise<ListGroupsResponse> => ask(socket, "listGroups");
