// A pool of gRPC channels to other agents. A channel serves one job at a time, and then stays open briefly for the
// next, because a TLS handshake costs as much as starting a node's ranks.
import type { ChannelCredentials } from "@grpc/grpc-js";
import { TLS_CHANNEL_OPTIONS, targetOf } from "../../common/grpc/grpc.js";
import { TreeClient } from "../../common/agents/internal.js";
import { MIN_IDLE_TIMEOUT_MS } from "../platform/network/listeners.js";
import { OUTPUT_CHANNEL_OPTIONS } from "./limits.js";

/** We close an idle channel well before the server would. */
const IDLE_MS = MIN_IDLE_TIMEOUT_MS / 2;

export interface PooledChannel {
  readonly client: TreeClient;
  /** Pass true only if the channel's stream ended cleanly. */
  release(reusable: boolean): void;
}

const idleChannels = new WeakMap<ChannelCredentials, Map<string, { client: TreeClient; timer: NodeJS.Timeout }>>();

export function acquireChannel(address: string, credentials: ChannelCredentials): PooledChannel {
  if (!idleChannels.has(credentials)) idleChannels.set(credentials, new Map());
  const idle = idleChannels.get(credentials)!;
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
    release(reusable) {
      if (!reusable || idle.has(address)) client.close();
      else idle.set(address, { client, timer: setTimeout(expire, IDLE_MS).unref() });
    },
  };
}
