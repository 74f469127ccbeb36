import type { ConfigFile } from "../../core/platform/config/config.js";

/** Where one host or DPU sits on the lab's network. */
export interface AgentNetwork {
  /** HOST:PORT of its agent's gRPC listener. */
  readonly address: string;
  /** Put before a command, these words run it there. */
  readonly enter: readonly string[];
  readonly config: Pick<ConfigFile, "network" | "pairing">;
}

export interface Network {
  readonly nodes: readonly { readonly host: AgentNetwork; readonly dpus: readonly AgentNetwork[] }[];
  close(): Promise<void>;
}
