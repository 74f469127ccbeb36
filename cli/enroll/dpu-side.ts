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
import { DpuChannel, FIRST_UNPRIVILEGED_PORT, INSTALL_REQUEST } from "./dpu-channel.js";
import { Machine } from "./machine.js";
import { sharedSettings } from "./settings.js";
import { isSignedAs } from "./signatures.js";

/**
 * A DPU that has no CA yet accepts the CA that root on its host sends, since that root can already reflash the card.
 * Once the DPU has a CA, the caller must also hold a host's key from it.
 */
async function enrollDpu(channel: DpuChannel, configFile: string | undefined): Promise<void> {
  const { remotePort = Infinity, remoteAddress = "" } = channel.socket;
  if (remotePort >= FIRST_UNPRIVILEGED_PORT) throw denied("only root on the host may enrol its DPU");
  const { config, detection } = readSide(configFile);
  if (detection.role !== "dpu") throw denied("this machine is not a DPU");
  await Machine.use(config, configFile, async (machine) => {
    const challenge = randomBytes(32);
    channel.send({ ...machine.keys(), challenge: challenge.toString("hex") });
    const request = await channel.receive(INSTALL_REQUEST);
    const [ca, host] = [new X509Certificate(request.ca), new X509Certificate(request.hostCertificate)];
    machine.checkTrusts(ca, "this DPU");
    const identity = parseIdentity(host.subjectAltName);
    const isHost = identity?.kind === "agent" && identity.side === Side.HOST && isIssuedBy(host, ca);
    if (!isHost || !isSignedAs("challenge", challenge, host.publicKey, Buffer.from(request.signature, "hex")))
      throw denied("the caller does not hold a host's key from this DPU's CA");

    const settings = sharedSettings(request.settings);
    const caller = formatAddress({ host: remoteAddress.replace(/^::ffff:/, ""), port: request.port });
    if (caller !== formatAddress(parseAddress(config.pairing.host, "pairing.host"))) settings["pairing.host"] = caller;
    // Every card ships as "localhost", so it takes a name from its host. It keeps that name while it stays in the node,
    // even if the host later finds its cards in another order.
    const named = config.name !== hostname() && machine.node === identity.node;
    if (!named && /^localhost\b/.test(hostname())) settings.name = checkFlags([`name=${request.name}`])[0]!.value!;
    const { changed } = await machine.install(ca, request.certificate, settings);
    channel.send({ changed, warnings: request.start ? await machine.start("offramp-dpu") : [] });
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
