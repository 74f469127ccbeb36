// The agent's mutual TLS, in both directions, from files that can change while it runs.
import { EventEmitter } from "node:events";
import { existsSync } from "node:fs";
import { createSecureContext } from "node:tls";
import type { PeerCertificate, SecureContext, SecureContextOptions, TLSSocket } from "node:tls";
import { ChannelCredentials, ServerCredentials } from "@grpc/grpc-js";
import { Side } from "../../../common/api.js";
import { aroundConnect } from "../../../common/grpc/channel-sockets.js";
import { nameOf } from "../../../common/names.js";
import { OfframpError } from "../../../common/errors.js";
import type { Config } from "../config/config.js";
import { describeIdentity, identityUri, parseIdentity, type AgentIdentity } from "./identity.js";
import { replaceFile } from "../replace-file.js";
import { DenyList, type Holder } from "./deny-list.js";
import { readTlsFiles, type TlsFiles } from "./files.js";

export type { AgentIdentity };

export const DENIED = "its certificate is on the deny list";

const holderOf = ({ serialNumber, subjectaltname }: Partial<PeerCertificate>): Holder => ({
  serial: serialNumber ?? "",
  identity: parseIdentity(subjectaltname),
});

class ReloadableCredentials extends ServerCredentials {
  constructor(pem: SecureContextOptions) {
    super({ requestCert: true, rejectUnauthorized: true }, pem);
  }

  update(pem: SecureContextOptions): void {
    this.updateSecureContextOptions(pem);
  }

  override _equals(other: ServerCredentials): boolean {
    return other === this;
  }
}

export class Tls extends EventEmitter<{
  /** A connection was closed, as its certificate is on the deny list. */
  refused: [holder: Holder];
  /** An agent that had connected is now on the deny list. Data links do not use TLS, so listeners must close those. */
  denied: [agent: AgentIdentity];
  /** The CA has changed its deny list. */
  clusterDenyList: [];
}> {
  readonly identity: AgentIdentity;
  /** The files in use, with this machine's deny list merged with the CA's. */
  private current: TlsFiles;
  private own: TlsFiles;
  private cluster: DenyList | undefined;
  /** Shared by all calls, as creating a context costs more than a handshake. */
  private clientContext?: SecureContext;
  private readonly server: ReloadableCredentials;
  private readonly connections = new Map<TLSSocket, Holder>();
  /** The agents that have connected. They are keyed by serial, so the map cannot outgrow what the CA has issued. */
  private readonly knownAgents = new Map<string, AgentIdentity>();

  constructor(
    private readonly paths: Config["tls"],
    side: Side,
    /** Keeps the CA's deny list in force across a restart. */
    private readonly clusterDenyFile: string,
  ) {
    super();
    this.own = readTlsFiles(paths, side);
    this.cluster = this.storedClusterList();
    this.current = this.merged();
    this.identity = this.current.identity;
    this.server = new ReloadableCredentials(this.current.pem);
  }

  get files(): TlsFiles {
    return this.current;
  }

  /**
   * Reads the files again for new connections, and closes those that are now denied. If it throws, nothing has changed.
   */
  reload(): void {
    const files = readTlsFiles(this.paths, this.identity.side);
    if (files.identity.node !== this.identity.node) {
      const change = `is for ${describeIdentity(files.identity)}, and this is ${describeIdentity(this.identity)}`;
      throw new OfframpError("INVALID_ARGUMENT", `tls.cert (${this.paths.cert}) ${change}; a new name needs a restart`);
    }
    this.own = files;
    this.clientContext = undefined;
    this.server.update(files.pem);
    this.enforce();
  }

  /** Unset until the CA has first sent it. */
  get clusterDenyList(): string | undefined {
    return this.cluster?.toString();
  }

  /** Replaces the copy of the CA's list. If storing it fails, the new list still applies until the agent restarts. */
  setClusterDenyList(text: string): void {
    if (text !== this.clusterDenyList) {
      this.cluster = new DenyList(text, "the CA's deny list");
      this.emit("clusterDenyList");
      this.enforce();
    }
    if (this.storedClusterList()?.toString() !== text) replaceFile(this.clusterDenyFile, text);
  }

  /** The server must pass each connection to `screen` before it reads from it. */
  serverCredentials(): ServerCredentials {
    return this.server;
  }

  /** Call this after the handshake. It closes the connection if the peer is denied, now or after a later reload. */
  screen(socket: TLSSocket): void {
    if (socket.destroyed) return;
    const holder = holderOf(socket.getPeerCertificate());
    if (this.current.denyList.denies(holder)) return this.refuse(socket, holder);
    if (holder.identity?.kind === "agent") this.knownAgents.set(holder.serial, holder.identity);
    this.connections.set(socket, holder);
    socket.on("close", () => this.connections.delete(socket));
  }

  /**
   * Credentials for calling an agent. They accept only `expected` if it is given, and otherwise any agent of the
   * cluster.
   */
  clientCredentials(expected?: { side: Side; node: string }): ChannelCredentials {
    // grpc-js applies this variable only to the contexts that it creates itself.
    this.clientContext ??= createSecureContext({ ...this.current.pem, ciphers: process.env.GRPC_SSL_CIPHER_SUITES });
    const credentials = ChannelCredentials.createFromSecureContext(this.clientContext, {
      checkServerIdentity: (_, certificate) => {
        const holder = holderOf(certificate);
        const found = holder.identity;
        if (found?.kind !== "agent") return new Error("its certificate is not an agent's");
        if (this.current.denyList.denies(holder)) return new Error(DENIED);
        if (!expected || (found.side === expected.side && found.node === expected.node)) return undefined;
        const wanted = `the ${nameOf(Side, expected.side)} of node ${expected.node}`;
        return new Error(`its certificate is for ${identityUri(found)}, not for ${wanted}`);
      },
    });
    return aroundConnect(credentials, async (socket, connect) => {
      const secured = await connect(socket);
      this.screen(secured.socket as TLSSocket);
      return secured;
    });
  }

  private storedClusterList(): DenyList | undefined {
    return existsSync(this.clusterDenyFile) ? DenyList.read(this.clusterDenyFile, { optional: false }) : undefined;
  }

  private merged(): TlsFiles {
    return { ...this.own, denyList: new DenyList(this.own.denyList.toString() + (this.clusterDenyList ?? "")) };
  }

  private enforce(): void {
    const { denyList } = (this.current = this.merged());
    for (const [serial, identity] of this.knownAgents) {
      if (!denyList.denies({ serial, identity })) continue;
      this.knownAgents.delete(serial);
      this.emit("denied", identity);
    }
    for (const [socket, holder] of this.connections) if (denyList.denies(holder)) this.refuse(socket, holder);
  }

  private refuse(socket: TLSSocket, holder: Holder): void {
    socket.destroy();
    this.emit("refused", holder);
  }
}
