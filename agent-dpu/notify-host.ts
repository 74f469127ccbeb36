import { createSocket } from "node:dgram";
import type { Address } from "../common/grpc/grpc.js";
import { encodeNotice } from "../common/agents/notice.js";
import { onLinkWith } from "../core/platform/network/interfaces.js";

/** Tells the host why this DPU is not paired. It never rejects, as the reason is also in this agent's log. */
export function notifyHost({ host, port }: Address, text: string, { exited = false } = {}): Promise<void> {
  // Send only to a host on a local link. On a machine that is not a DPU, the default address belongs to someone else.
  const local = onLinkWith(host);
  if (!local) return Promise.resolve();
  const socket = createSocket(host.includes(":") ? "udp6" : "udp4");
  return new Promise<unknown>((done) => {
    socket.on("error", done).bind(0, local.ip, () => socket.send(encodeNotice({ text, exited }), port, host, done));
  }).then(() => void socket.close());
}
