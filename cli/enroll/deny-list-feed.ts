// Sends the CA's deny list to every host agent that watches it, and records each acknowledgement in the CA's folder.
// A host that is down fetches the list when it starts. A DPU that is not paired keeps its old list until it pairs.
import { X509Certificate } from "node:crypto";
import { existsSync, readFileSync, watchFile, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { denied } from "../../core/api/server/callers.js";
import type { StreamHandler, Stream } from "../../core/api/server/handlers.js";
import { parseIdentity } from "../../core/platform/tls/identity.js";
import type { Log } from "../../core/platform/log.js";
import { DenyList, type Holder } from "../../core/platform/tls/deny-list.js";
import { isIssuedBy } from "../../core/platform/tls/files.js";
import { Side } from "../../common/api.js";
import { OfframpError, messageOf } from "../../common/errors.js";
import type { WatchDenyListRequest, WatchDenyListResponse } from "../../common/agents/internal.js";
import type { CaFolder } from "../certs/folder.js";
import { sha256 } from "./token.js";

const POLL_MS = 250;

type WatchStream = Stream<WatchDenyListRequest, WatchDenyListResponse>;

const ackFileOf = (folder: CaFolder, node: string): string =>
  join(dirname(folder.bundleOf({ kind: "agent", side: Side.HOST, node }).cert), "deny.sha256");

/** The nodes whose host agent has not acknowledged the current list. A denied host is never sent the list. */
export function lackingDenyList(folder: CaFolder, nodes: string[]): string[] {
  const digest = sha256(folder.denyList().toString());
  return nodes.filter((node) => {
    const ackFile = ackFileOf(folder, node);
    return !existsSync(ackFile) || readFileSync(ackFile, "utf8") !== digest;
  });
}

export class DenyListFeed {
  private list = new DenyList();
  private text = "";
  /** Keyed by serial, so the map cannot outgrow what the CA has issued. */
  private readonly watchers = new Map<string, { stream: WatchStream; update: () => void }>();
  private readonly root: X509Certificate;

  constructor(
    private readonly folder: CaFolder,
    private readonly log: Log,
  ) {
    this.root = folder.root();
    watchFile(folder.denyFile, { interval: POLL_MS, persistent: false }, () => {
      try {
        this.read();
      } catch (error) {
        log.error({ error: messageOf(error) }, "kept the old deny list");
      }
    });
    this.read();
  }

  watch(stream: WatchStream): StreamHandler<WatchDenyListRequest> {
    const raw = stream.call.getAuthContext().sslPeerCertificate?.raw;
    const certificate = raw && new X509Certificate(raw);
    const identity = parseIdentity(certificate?.subjectAltName);
    if (
      !certificate ||
      !isIssuedBy(certificate, this.root) ||
      identity?.kind !== "agent" ||
      identity.side !== Side.HOST
    )
      throw denied("only the host agents of this CA may watch its deny list");
    const holder: Holder = { serial: certificate.serialNumber, identity };
    let sent: string | undefined;
    let unacknowledged = false;
    const update = (): void => {
      // Never send a host a list that denies it. Its DPU would store the list, and then refuse the host's later
      // updates.
      if (this.list.denies(holder))
        return stream.close(denied("the CA has removed this node; run `offramp enroll TOKEN` with a new token"));
      if (unacknowledged || sent === this.text) return;
      [sent, unacknowledged] = [this.text, true];
      stream.send({ denyList: sent });
    };
    this.watchers
      .get(holder.serial)
      ?.stream.close(new OfframpError("UNAVAILABLE", "another agent has this certificate"));
    update();
    if (stream.isOpen) this.watchers.set(holder.serial, { stream, update });
    return {
      message: () => {
        if (!unacknowledged) return;
        unacknowledged = false;
        const ackFile = ackFileOf(this.folder, identity.node);
        if (existsSync(dirname(ackFile))) writeFileSync(ackFile, sha256(sent!));
        update();
      },
      closed: () => this.watchers.delete(holder.serial),
    };
  }

  private read(): void {
    this.list = this.folder.denyList();
    this.text = this.list.toString();
    this.log.info({ denied: this.list.size, watchers: this.watchers.size }, "read the deny list");
    for (const { update } of this.watchers.values()) update();
  }
}
