// The enrolment protocol between a host and its DPU over tmfifo. The DPU sends its keys, the host sends an install
// request, and the DPU sends the result. Each message is one line of JSON.
import type { Socket } from "node:net";
import { createInterface } from "node:readline";
import { z } from "zod";
import { printable } from "../../core/platform/text.js";
import { OfframpError, messageOf } from "../../common/errors.js";
import { CA_TIMEOUT_MS } from "./ca-client.js";
import { PROGRAM_TIMEOUT_MS } from "./programs.js";

const MAX_BYTES = 256 * 1024;
/** Only root can call from a port below this one. */
export const FIRST_UNPRIVILEGED_PORT = 1024;

export const DPU_KEYS = z.object({ certificate: z.string(), newKey: z.string(), challenge: z.hex().length(64) });

export const INSTALL_REQUEST = z.object({
  ca: z.string(),
  certificate: z.string(),
  /** The host's certificate, and its signature of the DPU's challenge. */
  hostCertificate: z.string(),
  signature: z.hex(),
  settings: z.array(z.string()),
  /** The name to use if the DPU has no host name of its own. */
  name: z.string(),
  /** The network.port of the host's agent. */
  port: z.int().min(1).max(65_535),
  start: z.boolean(),
});

export const INSTALL_RESULT = z.object({ changed: z.boolean(), warnings: z.array(z.string().transform(printable)) });

const FAILURE = z.object({ error: z.string().transform(printable) });

export class DpuChannel {
  private readonly lines: AsyncIterator<string>;

  constructor(readonly socket: Socket) {
    socket.on("data", () => socket.bytesRead > MAX_BYTES && socket.destroy(new Error("it sent too much")));
    socket.on("error", () => {});
    const lines = createInterface({ input: socket }).on("error", () => {});
    socket.on("close", () => lines.close());
    this.lines = lines[Symbol.asyncIterator]();
  }

  send(message: z.input<typeof DPU_KEYS | typeof INSTALL_REQUEST | typeof INSTALL_RESULT | typeof FAILURE>): void {
    this.socket.write(`${JSON.stringify(message)}\n`);
  }

  /**
   * Throws the other side's error, if it sends one. The default timeout allows for a call to the CA and an agent's
   * start.
   */
  async receive<Message>(schema: z.ZodType<Message>, timeoutMs = CA_TIMEOUT_MS + PROGRAM_TIMEOUT_MS): Promise<Message> {
    const late = setTimeout(() => this.socket.destroy(new Error(`no answer in ${timeoutMs / 1000} s`)), timeoutMs);
    let message: unknown;
    try {
      const line = await this.lines.next();
      if (line.done) throw this.socket.errored ?? new Error("the other side hung up");
      message = JSON.parse(line.value);
    } catch (cause) {
      throw new OfframpError("UNAVAILABLE", printable(`the exchange broke off: ${messageOf(cause)}`), { cause });
    } finally {
      clearTimeout(late);
    }
    const failure = FAILURE.safeParse(message);
    if (failure.success) throw new OfframpError("FAILED_PRECONDITION", failure.data.error);
    const expected = schema.safeParse(message);
    if (expected.success) return expected.data;
    throw new OfframpError("FAILED_PRECONDITION", "the host and the DPU disagree; install the same release on both");
  }
}
