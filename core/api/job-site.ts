// What jobs need of an agent. Parsing keys would be much of a job's start-up, so credentials are kept.
import type { ChannelCredentials } from "@grpc/grpc-js";
import { createStarter } from "../jobs/processes/launcher.js";
import type { Site } from "../jobs/site.js";
import type { TlsFiles } from "../platform/tls/files.js";
import type { Self } from "./self.js";

export function jobSite(self: Self): Pick<Site, "config" | "starter" | "self" | "credentials"> {
  const { config, tls } = self;
  // A reload replaces the files.
  const kept = new WeakMap<TlsFiles, Map<string, ChannelCredentials>>();
  return {
    config,
    starter: createStarter(config.jobs),
    self: () => self.agent(),
    credentials(expected) {
      const byPeer = kept.get(tls.files) ?? new Map<string, ChannelCredentials>();
      kept.set(tls.files, byPeer);
      const peer = expected ? `${expected.side} ${expected.node}` : "";
      if (!byPeer.has(peer)) byPeer.set(peer, tls.clientCredentials(expected));
      return byPeer.get(peer)!;
    },
  };
}
