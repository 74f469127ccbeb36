// What jobs need of an agent. Listing interfaces and parsing keys would be half of a job's start-up, so both are kept.
import type { ChannelCredentials } from "@grpc/grpc-js";
import type { Agent } from "../../proto/internal.js";
import { createStarter } from "../jobs/processes/launcher.js";
import type { Site } from "../jobs/site.js";
import type { TlsFiles } from "../platform/tls-files.js";
import type { Self } from "./self.js";

/** A port may get its address after the agent has started. */
const AGENT_KEPT_MS = 1000;

export function jobSite(self: Self): Pick<Site, "config" | "starter" | "self" | "credentials"> {
  const { config, tls } = self;
  let agent: Agent | undefined;
  // A reload replaces the files.
  const kept = new WeakMap<TlsFiles, Map<string, ChannelCredentials>>();
  return {
    config,
    starter: createStarter(config.jobs),
    self() {
      if (!agent) setTimeout(() => (agent = undefined), AGENT_KEPT_MS).unref();
      return (agent ??= self.agent());
    },
    credentials(expected) {
      const byPeer = kept.get(tls.files) ?? new Map<string, ChannelCredentials>();
      kept.set(tls.files, byPeer);
      const peer = expected ? `${expected.side} ${expected.node}` : "";
      if (!byPeer.has(peer)) byPeer.set(peer, tls.clientCredentials(expected));
      return byPeer.get(peer)!;
    },
  };
}
