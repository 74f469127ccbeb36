// What DPUs that cannot pair say of it. Anyone on a link can send such a datagram, so its text only ever explains a
// fault that the host has seen for itself.
import { createSocket, type Socket } from "node:dgram";
import type { DpuNotice } from "../common/api.js";
import { decodeNotice, type Notice } from "../common/agents/notice.js";
import type { Config } from "../core/platform/config/config.js";
import { isLoopback, isOnTmfifo, listensEverywhere, localAddresses, onLinkWith } from "../core/platform/network/interfaces.js";
import type { Log } from "../core/platform/log.js";
import { printable } from "../core/platform/text.js";

const MAX_SENDERS = 64;
/** An agent that runs says it again at each try. */
const TRYING_KEPT_MS = 60_000;
/** Listing interfaces is slow, so a flood is dropped unread. */
const MAX_PER_SECOND = 100;
const REBIND_MS = 5000;

export class Notices {
  /** By sender, oldest first. */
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
      .filter(([, { exited, at }]) => exited || now - at < TRYING_KEPT_MS)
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

  /** The address may appear later, as for the TCP listeners. Pairing does not need this socket. */
  private bind(): void {
    const { listen, port } = this.network;
    const everywhere = listensEverywhere(listen);
    const ipv6 = everywhere ? localAddresses().some(({ ip }) => ip.includes(":")) : listen.includes(":");
    this.socket = createSocket(ipv6 ? "udp6" : "udp4")
      .on("message", (bytes, { address }) => this.take(bytes, address.replace(/^::ffff:/, "")))
      .on("error", (error) => {
        this.log.debug({ error: error.message }, "cannot listen for the notices of DPUs");
        this.close();
        this.retry = setTimeout(() => this.bind(), REBIND_MS).unref();
      })
      .bind(port, everywhere ? undefined : listen)
      .unref();
  }

  private take(bytes: Buffer, address: string): void {
    const at = performance.now();
    if (at - this.second.start > 1000) this.second = { start: at, count: 0 };
    const notice = decodeNotice(bytes);
    if (!notice || ++this.second.count > MAX_PER_SECOND) return;
    const local = onLinkWith(address);
    if (!local || !this.couldBeDpu(address)) return;
    const onTmfifo = isOnTmfifo(local.ip);
    this.entries.delete(address);
    if (this.entries.size >= MAX_SENDERS) {
      // Other machines on the fabric cannot push out what came over tmfifo.
      const [oldest] = [...this.entries].find(([, entry]) => onTmfifo || !entry.onTmfifo) ?? [];
      if (oldest === undefined) return;
      this.entries.delete(oldest);
    }
    this.entries.set(address, { ...notice, text: printable(notice.text.replaceAll("\n", "; ")), at, onTmfifo });
  }

  /** Any user of this machine can send from its own addresses. Only in a lab is a DPU on loopback. */
  private couldBeDpu(address: string): boolean {
    if (isLoopback(address)) return !listensEverywhere(this.network.listen) && isLoopback(this.network.listen);
    return !localAddresses().some(({ ip }) => ip === address);
  }
}
