// `offramp enroll TOKEN` and `offramp enroll renew`: a host gets certificates for itself and its DPUs, and starts them.
import { X509Certificate, type KeyObject } from "node:crypto";
import { hostname } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import type { z } from "zod";
import { enrolledFile, type Config } from "../../core/platform/config/config.js";
import { printable, readText } from "../../core/platform/text.js";
import { dayOf } from "../../core/platform/tls/expiry.js";
import { expiryOf, isIssuedBy } from "../../core/platform/tls/files.js";
import { PairingState } from "../../common/api.js";
import { OfframpError, invalid, messageOf } from "../../common/errors.js";
import { parseAddress, type Address } from "../../common/grpc/grpc.js";
import { CertificateRequest } from "../../common/agents/internal.js";
import { DPU_ENROLL_PORT } from "../../common/limits.js";
import { getStatus } from "../agent-status.js";
import { checkName } from "../certs/folder.js";
import { readSide } from "../config/check.js";
import { requestCertificates, fetchCa } from "./ca-client.js";
import { DPU_KEYS, INSTALL_RESULT, type DpuChannel } from "./dpu-channel.js";
import { Machine } from "./machine.js";
import { sharedSettings, storedSharedFlags } from "./settings.js";
import { signAs } from "./signatures.js";
import { callDpu, findDpus } from "./tmfifo.js";
import { parseToken, shortName, type Token } from "./token.js";

/** A DPU starts Node to answer, and may wait for an earlier call to end. */
const KEYS_TIMEOUT_MS = 60_000;
const PAIRING_SECONDS = 60;

export interface EnrollOptions {
  readonly config?: string;
  readonly node?: string;
  /** The DPUs' addresses, in place of those found on tmfifo. False skips the DPUs. */
  readonly dpu?: string[] | false;
  readonly start: boolean;
}

interface Dpu {
  readonly ip: string;
  readonly index: number;
  readonly channel: DpuChannel;
  readonly dpuKeys: z.infer<typeof DPU_KEYS>;
}

function nameOf(machine: Machine, given: string | undefined, renewing: boolean): string {
  const wanted = given?.toLowerCase() ?? shortName(hostname());
  const { node, folder } = machine;
  if (node === undefined && wanted === "localhost") throw invalid("this host is called localhost; name it with --node");
  if (node === undefined) return checkName("node", wanted);
  if (renewing || shortName(node) === shortName(wanted)) return node;
  // This host may have been cloned from that node, so the admin must choose.
  const remedy = `to keep that name give --node ${node}; to take a new one, move away the files in ${folder}`;
  throw invalid(printable(`this host's certificate is for ${node}, and not for ${wanted}; ${remedy}`));
}

/** One run of the command. A DPU's failure is reported at the end, and does not hold up the host or the other DPUs. */
class Enrolment {
  private readonly faults: string[] = [];
  private readonly warnings: string[] = [];
  private readonly channels: DpuChannel[] = [];

  constructor(
    private readonly options: EnrollOptions,
    private readonly config: Config,
    private readonly machine: Machine,
  ) {}

  async run(token: Token | undefined, cards: number): Promise<void> {
    const node = nameOf(this.machine, this.options.node, !token);
    try {
      console.log(printable(`${node}: ${await this.enroll(node, token, cards)}`));
    } finally {
      for (const { socket } of this.channels) socket.destroy();
      for (const warning of this.warnings) console.error(printable(`offramp: warning: ${warning}`));
      for (const fault of this.faults) console.error(printable(`offramp: ${fault}`));
    }
    if (this.faults.length > 0)
      throw new OfframpError("UNAVAILABLE", `${node} is not ready; fix that, and run this again`);
  }

  /** Returns a summary to print. */
  private async enroll(node: string, token: Token | undefined, cards: number): Promise<string> {
    const { machine, config, options } = this;
    const address = token?.address ?? config.tls.authority;
    if (!token && (!address || machine.trusted.length === 0))
      throw invalid("this host has never enrolled, so it knows no CA to ask; run `offramp enroll TOKEN` once");
    const cas = token ? [await fetchCa(token)] : machine.trusted;
    if (token) machine.checkTrusts(cas[0]!, "this host");

    const dpus = await this.callDpus(cards);
    const certificateRequest = CertificateRequest.encode({
      node,
      host: machine.keys(),
      dpus: dpus.map(({ dpuKeys }) => dpuKeys),
      tokenId: token?.id ?? "",
      tokenSecret: token?.secret ?? "",
    }).finish();
    const keys = [machine.newKey, machine.key].filter((key): key is KeyObject => key !== undefined);
    const signatures = keys.map((key) => signAs("application", certificateRequest, key));
    const response = await requestCertificates(address, cas, { certificateRequest, signatures });
    this.warnings.push(...response.warnings);

    const { hostCertificate, dpuCertificates } = response;
    const certificate = new X509Certificate(hostCertificate);
    const ca = cas.find((each) => isIssuedBy(certificate, each)) ?? cas[0]!;
    const installed = await machine.install(ca, hostCertificate, {
      ...sharedSettings(response.settings),
      "tls.authority": address,
    });
    if (options.start) this.warnings.push(...(await machine.start("offramp-host")));

    // Send all stored settings, as a card may have been down or replaced since an earlier token set them.
    const settings = storedSharedFlags(enrolledFile(options.config));
    const { port } = readSide(options.config).config.network;
    const outcomes = await this.onEach(dpus, async ({ ip, index, channel, dpuKeys }, position) => {
      const signature = signAs("challenge", Buffer.from(dpuKeys.challenge, "hex"), installed.key).toString("hex");
      const own = { certificate: dpuCertificates[position]!, name: `${node}-dpu${index || ""}` };
      channel.send({ ...own, ca: String(ca), hostCertificate, signature, settings, port, start: options.start });
      const { changed, warnings } = await channel.receive(INSTALL_RESULT);
      this.warnings.push(...warnings.map((warning) => `the DPU at ${ip}: ${warning}`));
      return changed;
    });

    const verb = !token ? "renewed" : installed.changed || outcomes.includes(true) ? "enrolled" : "unchanged";
    const count = `${outcomes.length} DPU${outcomes.length === 1 ? "" : "s"}`;
    const done = `${verb}, with ${count}, until ${dayOf(expiryOf(certificate))}`;
    return options.start && outcomes.length > 0 ? `${done}; ${await this.awaitPairing(outcomes.length)}` : done;
  }

  private async callDpus(cards: number): Promise<Dpu[]> {
    const { dpu: given, start } = this.options;
    if (given === false || (!given && cards === 0)) return [];
    const found = given ?? (await findDpus({ prepare: start }));
    if (!given && found.length < cards) {
      const remedy =
        "run `systemctl enable --now rshim`; docs/operators/install.md covers a second card, and a BMC that owns rshim";
      this.faults.push(`only ${found.length} of this host's ${cards} cards can be reached over tmfifo; ${remedy}`);
    }
    const addresses = found.map((text): Address => parseAddress(text, "--dpu", DPU_ENROLL_PORT));
    return this.onEach(
      addresses.map((address) => ({ ip: address.host, address })),
      async ({ ip, address }, index) => {
        const channel = await callDpu(address);
        this.channels.push(channel);
        return { ip, index, channel, dpuKeys: await channel.receive(DPU_KEYS, KEYS_TIMEOUT_MS) };
      },
    );
  }

  /** Runs `work` for each DPU. It records the failures as faults, and returns the other results. */
  private async onEach<Item extends { ip: string }, Result>(
    dpus: Item[],
    work: (dpu: Item, position: number) => Promise<Result>,
  ): Promise<Result[]> {
    return (await Promise.allSettled(dpus.map(work))).flatMap((outcome, position) => {
      if (outcome.status === "fulfilled") return [outcome.value];
      this.faults.push(`the DPU at ${dpus[position]!.ip}: ${messageOf(outcome.reason)}`);
      return [];
    });
  }

  private async awaitPairing(dpus: number): Promise<string> {
    const deadline = performance.now() + 1000 * PAIRING_SECONDS;
    for (; ; await sleep(250)) {
      const { pairings } = await getStatus(this.config.socket);
      const paired = pairings.filter(({ state }) => state === PairingState.PAIRED);
      if (paired.length >= dpus) {
        this.warnings.push(...paired.flatMap(({ warnings }) => warnings));
        return `paired (${paired.map(({ link }) => link).join(", ")})`;
      }
      if (performance.now() < deadline) continue;
      const why = pairings.flatMap(({ reason }) => reason || []).join("; ") || "it has not called";
      this.faults.push(`a DPU has not paired in ${PAIRING_SECONDS} s: ${why}; \`offramp doctor\` finds the cause`);
      return "not paired";
    }
  }
}

async function enrollHost(token: Token | undefined, options: EnrollOptions): Promise<void> {
  if (options.start && process.geteuid!() !== 0) throw invalid("enrolling starts the agents, so run it as root");
  if (options.start && options.config !== undefined)
    throw invalid("the units read only the default settings, so --config needs --no-start");
  const { config, detection } = readSide(options.config);
  if (detection.role === "dpu") throw invalid("this is a DPU; run the command on its host, which enrols both");
  const cards = detection.cards.filter(({ usable }) => usable).length;
  await Machine.use(config, options.config, (machine) => new Enrolment(options, config, machine).run(token, cards));
}

export function join(text: string | undefined, options: EnrollOptions & { tokenFile?: string }): Promise<void> {
  const { tokenFile } = options;
  // Takes the token out of the command line, which other users can read.
  process.title = "offramp enroll";
  if ((text === undefined) === (tokenFile === undefined))
    throw invalid("give one join token, as the argument or with --token-file; `offramp enroll token` makes one");
  return enrollHost(parseToken(text ?? readText(tokenFile!)), options);
}

export const renew = (options: EnrollOptions): Promise<void> => enrollHost(undefined, options);
