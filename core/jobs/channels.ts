// Channels to other agents. Each serves one connection at a time, and then waits a little for the next job: a TLS handshake
// costs as much as starting a node's ranks.
import type { ChannelCredentials } from "@grpc/grpc-js";
import { TLS_CHANNEL_OPTIONS, targetOf } from "../../common/grpc/grpc.js";
import { TreeClient } from "../../common/agents/internal.js";
import { LEAST_QUIET_MS } from "../platform/network/listeners.js";
import { OUTPUT_CHANNEL_OPTIONS } from "./limits.js";

/** Well before the other end would close it. */
const IDLE_MS = LEAST_QUIET_MS / 2;

export interface Lease {
  readonly client: TreeClient;
  /** Only a channel whose connection ended well is used again. */
  release(sound: boolean): void;
}

const spares = new WeakMap<ChannelCredentials, Map<string, { client: TreeClient; timer: NodeJS.Timeout }>>();

export function leaseChannel(address: string, credentials: ChannelCredentials): Lease {
  if (!spares.has(credentials)) spares.set(credentials, new Map());
  const idle = spares.get(credentials)!;
  const spare = idle.get(address);
  idle.delete(address);
  clearTimeout(spare?.timer);
  const options = { ...TLS_CHANNEL_OPTIONS, ...OUTPUT_CHANNEL_OPTIONS };
  const client = spare?.client ?? new TreeClient(targetOf(address), credentials, options);
  const expire = (): void => {
    idle.delete(address);
    client.close();
  };
  return {
    client,
    release(sound) {
      if (!sound || idle.has(address)) client.close();
      else idle.set(address, { client, timer: setTimeout(expire, IDLE_MS).unref() });
    },
  };
}
