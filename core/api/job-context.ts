// Gives the jobs code what it needs from an agent. Credentials are cached, because parsing keys would slow every
// launch.
import type { ChannelCredentials } from "@grpc/grpc-js";
import { createStarter } from "../jobs/processes/launcher.js";
import type { JobContext } from "../jobs/context.js";
import type { TlsFiles } from "../platform/tls/files.js";
import type { Self } from "./self.js";

export function jobContext(self: Self): Pick<JobContext, "config" | "starter" | "self" | "credentials"> {
  const { config, tls } = self;
  // A TLS reload replaces `tls.files`, and so empties this cache.
  const cached = new WeakMap<TlsFiles, Map<string, ChannelCredentials>>();
  return {
    config,
    starter: createStarter(config.jobs),
    self: () => self.agent(),
    credentials(expected) {
      const byPeer = cached.get(tls.files) ?? new Map<string, ChannelCredentials>();
      cached.set(tls.files, byPeer);
      const peer = expected ? `${expected.side} ${expected.node}` : "";
      if (!byPeer.has(peer)) byPeer.set(peer, tls.clientCredentials(expected));
      return byPeer.get(peer)!;
    },
  };
}
