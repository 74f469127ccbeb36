// `offramp enroll answer`, which offramp-enroll.socket runs on a DPU for each call from its host.
import { X509Certificate, randomBytes } from "node:crypto";
import { Socket } from "node:net";
import { hostname } from "node:os";
import { denied } from "../../core/api/server/callers.js";
import { checkFlags } from "../../core/platform/config/config.js";
import { parseIdentity } from "../../core/platform/tls/identity.js";
import { isIssuedBy } from "../../core/platform/tls/files.js";
import { Side } from "../../common/api.js";
import { messageOf } from "../../common/errors.js";
import { formatAddress, parseAddress } from "../../common/grpc/grpc.js";
import { readSide } from "../config/check.js";
import { DpuChannel, FIRST_UNPRIVILEGED_PORT, ORDER } from "./dpu-channel.js";
import { Machine } from "./machine.js";
import { sharedSettings } from "./settings.js";
import { isSignedAs } from "./signatures.js";

/**
 * Root on a host that has tmfifo can already reflash the card, so a DPU with no CA takes the one that root gives it.
 * After that, the caller must also hold a host's key from the same CA.
 */
async function enrollDpu(channel: DpuChannel, configFile: string | undefined): Promise<void> {
  const { remotePort = Infinity, remoteAddress = "" } = channel.socket;
  if (remotePort >= FIRST_UNPRIVILEGED_PORT) throw denied("only root on the host may enrol its DPU");
  const { config, detection } = readSide(configFile);
  if (detection.role !== "dpu") throw denied("this machine is not a DPU");
  await Machine.use(config, configFile, async (machine) => {
    const challenge = randomBytes(32);
    channel.send({ ...machine.keys(), challenge: challenge.toString("hex") });
    const order = await channel.receive(ORDER);
    const [ca, host] = [new X509Certificate(order.ca), new X509Certificate(order.hostCertificate)];
    machine.checkTrusts(ca, "this DPU");
    const identity = parseIdentity(host.subjectAltName);
    const isHost = identity?.kind === "agent" && identity.side === Side.HOST && isIssuedBy(host, ca);
    if (!isHost || !isSignedAs("challenge", challenge, host.publicKey, Buffer.from(order.signature, "hex")))
      throw denied("the caller does not hold a host's key from this DPU's CA");

    const settings = sharedSettings(order.settings);
    const caller = formatAddress({ host: remoteAddress.replace(/^::ffff:/, ""), port: order.port });
    if (caller !== formatAddress(parseAddress(config.pairing.host, "pairing.host"))) settings["pairing.host"] = caller;
    // Every card ships as "localhost". It keeps its name on one node, in whatever order the host calls its cards.
    const named = config.name !== hostname() && machine.node === identity.node;
    if (!named && /^localhost\b/.test(hostname())) settings.name = checkFlags([`name=${order.name}`])[0]!.value!;
    const { changed } = await machine.install(ca, order.certificate, settings);
    channel.send({ changed, warnings: order.start ? await machine.start("offramp-dpu") : [] });
  });
}

/** Standard input is the connection. */
export async function answer({ config }: { config?: string }): Promise<void> {
  const channel = new DpuChannel(new Socket({ fd: 0, readable: true, writable: true }));
  try {
    await enrollDpu(channel, config);
  } catch (error) {
    channel.send({ error: messageOf(error) });
    throw error;
  } finally {
    channel.socket.destroySoon();
  }
}
