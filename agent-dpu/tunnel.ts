// grpc-js cannot be handed a socket, told which address to dial from, or given an IPv6 scope such as tmfifo_net0. So
// the agent dials the host itself, and grpc-js reaches that one connection through a Unix socket. TLS runs end to end.
import { once } from "node:events";
import { chmodSync, rmSync } from "node:fs";
import { Socket, createServer } from "node:net";
import type { Address } from "../common/grpc/grpc.js";
import { dial } from "../core/platform/network/dial.js";

export interface Tunnel {
  /** The address for a gRPC client to dial. It accepts one connection. */
  readonly target: string;
  close(): void;
}

export async function openTunnel(path: string, to: Address, from: string | undefined): Promise<Tunnel> {
  const far = new Socket({ fd: await dial(to, from), readable: true, writable: true }).setNoDelay(true);
  let near: Socket | undefined;
  const close = (): void => {
    server.close();
    far.destroy();
    near?.destroy();
  };
  const server = createServer((socket) => {
    server.close();
    near = socket.on("error", close);
    near.pipe(far).pipe(near);
  });
  server.maxConnections = 1;
  far.on("error", close);
  try {
    rmSync(path, { force: true });
    await once(server.listen(path), "listening");
    chmodSync(path, 0o600);
  } catch (error) {
    close();
    throw error;
  }
  return { target: `unix:${path}`, close };
}
