// Collects the UDP notices in which DPUs say why they cannot pair. Anyone on a link can send one, so the text is used
// only to explain a fault that the host has already seen.
import { createSocket, type Socket } from "node:dgram";
import type { DpuNotice } from "../common/api.js";
import { decodeNotice, type Notice } from "../common/agents/notice.js";
import type { Config } from "../core/platform/config/config.js";
import {
  isLoopback,
  isOnTmfifo,
  listensEverywhere,
  localAddresses,
  onLinkWith,
} from "../core/platform/network/interfaces.js";
import type { Log } from "../core/platform/log.js";
import { printable } from "../core/platform/text.js";

const MAX_SENDERS = 64;
/** A running agent repeats its notice at each retry, so an older notice is out of date. */
const RETRYING_NOTICE_TTL_MS = 60_000;
/** Checking a sender lists the interfaces, which is slow, so notices above this rate are dropped. */
const MAX_PER_SECOND = 100;
const REBIND_MS = 5000;

export class Notices {
  /** Keyed by the sender's address, oldest first. */
  private readonly entries = new Map<string, Notice & { at: number; onTmfifo: boolean }>();
  private second = { start: 0, count: 0 };
  private socket: Socket | undefined;
  private retry: NodeJS.Timeout | undefined;

  constructor(
    private readonly network: Pick<Config["network"], "listen" | "port">,
    private readonly log: Log,
  ) {
    this.bind();
  }

  /** Newest first. */
  list(): DpuNotice[] {
    const now = performance.now();
    return [...this.entries]
      .filter(([, { exited, at }]) => exited || now - at < RETRYING_NOTICE_TTL_MS)
      .map(([address, { text, exited, at }]) => ({ address, text, exited, ageSeconds: (now - at) / 1000 }))
      .reverse();
  }

  forget(address: string): void {
    this.entries.delete(address);
  }

  close(): void {
    clearTimeout(this.retry);
    this.socket?.close();
    this.socket = undefined;
  }

  /** Retries after a failure, as the listen address may appear later. Pairing does not need this socket. */
  private bind(): void {
    const { listen, port } = this.network;
    const everywhere = listensEverywhere(listen);
    const ipv6 = everywhere ? localAddresses().some(({ ip }) => ip.includes(":")) : listen.includes(":");
    this.socket = createSocket(ipv6 ? "udp6" : "udp4")
      .on("message", (bytes, { address }) => this.receive(bytes, address.replace(/^::ffff:/, "")))
      .on("error", (error) => {
        this.log.debug({ error: error.message }, "cannot listen for the notices of DPUs");
        this.close();
        this.retry = setTimeout(() => this.bind(), REBIND_MS).unref();
      })
      .bind(port, everywhere ? undefined : listen)
      .unref();
  }

  private receive(bytes: Buffer, address: string): void {
    const at = performance.now();
    if (at - this.second.start > 1000) this.second = { start: at, count: 0 };
    const notice = decodeNotice(bytes);
    if (!notice || ++this.second.count > MAX_PER_SECOND) return;
    const local = onLinkWith(address);
    if (!local || !this.couldBeDpu(address)) return;
    const onTmfifo = isOnTmfifo(local.ip);
    this.entries.delete(address);
    if (this.entries.size >= MAX_SENDERS) {
      // A notice from the fabric must not evict one that came over tmfifo.
      const [oldest] = [...this.entries].find(([, entry]) => onTmfifo || !entry.onTmfifo) ?? [];
      if (oldest === undefined) return;
      this.entries.delete(oldest);
    }
    this.entries.set(address, { ...notice, text: printable(notice.text.replaceAll("\n", "; ")), at, onTmfifo });
  }

  /** Rejects this machine's own addresses, from which any local user can send. Only a lab has DPUs on loopback. */
  private couldBeDpu(address: string): boolean {
    if (isLoopback(address)) return !listensEverywhere(this.network.listen) && isLoopback(this.network.listen);
    return !localAddresses().some(({ ip }) => ip === address);
  }
}
