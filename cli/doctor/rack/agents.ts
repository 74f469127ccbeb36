// Checks of the two agents of a node: that they run, trust each other and are paired.
import { dayOf, expiresSoon } from "../../../core/platform/tls/expiry.js";
import { failure, notChecked, on, renew, restart, sideName, warning, type Fault } from "./fault.js";
import { isStale, pathsOf } from "./ports.js";
import { machineOf, works, type Card, type Machine, type Reading } from "./readings.js";
import { isOob } from "../../../core/platform/network/interfaces.js";

const isRefused = (error = ""): boolean => /ECONNREFUSED/.test(error);
const isAboutCertificates = (text = ""): boolean => /certificate|tls\.(ca|cert|key)|pairs only with|SSL/i.test(text);
const BY_HAND = "certificates that were issued by hand are renewed with `offramp certs issue --force`";

/** The fault of a node whose agent did not answer. No other check can run on such a node. */
export function unreachableFault(reading: Reading): Fault {
  const host = machineOf(reading);
  // Removes the address, so that equal faults of different nodes can be merged.
  const why = reading.error!.replace(/^cannot reach the agent at \S+: /, "").replace(/ \S+:\d+$/, "");
  // With an expired certificate, an agent does not start.
  if (
    /certificate has expired/.test(why) ||
    (isRefused(why) && (reading.issuedUntilMs ?? Infinity) < reading.clockMs)
  ) {
    return failure("certificates", host, "the host's certificate has expired", [renew(host)], BY_HAND);
  }
  if (isAboutCertificates(why)) {
    const summary = `the host's agent and this command do not trust each other: ${why}`;
    return failure(
      "certificates",
      host,
      summary,
      [renew(host)],
      "also check its clock, and the certificate that this command shows",
    );
  }
  if (isRefused(why) || /ENOENT/.test(why)) {
    const remedy = on(host, "systemctl restart offramp-host || offramp doctor");
    return failure("agent", host, "the host's agent is not running", [remedy]);
  }
  const advice =
    "it may be off, or behind a firewall. If this address is on its card, the DPU may be off the fabric: name the host by its management address";
  return failure("agent", host, `the host's agent does not answer: ${why}`, [on(host, "offramp doctor")], advice);
}

export function certificateFault(machine: Machine): Fault | undefined {
  const ms = machine.agent?.certificateExpiresMs;
  if (!ms || !expiresSoon(ms)) return undefined;
  const [fault, verb] = ms < machine.reading.clockMs ? [failure, "expired"] : [warning, "expires"];
  return fault(
    "certificates",
    machine,
    `${sideName(machine)}'s certificate ${verb} on ${dayOf(ms)}`,
    [renew(machine)],
    BY_HAND,
  );
}

export function drainFault({ reading }: Machine, machines: Machine[]): Fault | undefined {
  const draining = machines.filter(({ agent }) => agent?.load?.draining);
  if (draining.length === 0) return undefined;
  const summary = `${[...new Set(draining.map(sideName))].join(" and ")} ${draining.length > 1 ? "are" : "is"} draining, so new groups are refused`;
  return warning(
    "agent",
    { reading },
    summary,
    draining.map((each) => on(each, "offramp drain --resume")),
  );
}

/** The time is coarse, so that equal faults of different nodes can be merged. */
function ago(seconds: number): string {
  if (seconds < 60) return "under a minute ago";
  return seconds < 7200 ? `${Math.floor(seconds / 60)} min ago` : `${Math.floor(seconds / 3600)} h ago`;
}

/**
 * Picks the remedy from `words`. A notice's text never goes into a command, because its sender is not authenticated.
 */
function causeOf(card: Card, summary: string, words: string, otherwise: Fault): Fault {
  const { dpu } = card;
  if (/is valid from|not yet valid/.test(words)) {
    return failure(
      "clocks",
      dpu,
      summary,
      [on(dpu, `date --set @${Math.round(dpu.reading.clockMs / 1000)}`), restart(dpu)],
      "run NTP on the DPU",
    );
  }
  if (isAboutCertificates(words)) return failure("certificates", dpu, summary, [renew(dpu)], BY_HAND);
  return { ...otherwise, summary };
}

/** Detects a DPU agent that is not running, even if the host still lists it as paired. */
export function stoppedFault(card: Card): Fault | undefined {
  const { dpu, answer, notice, pairing } = card;
  if (answer?.status || (works(pairing) && !isStale(card))) return undefined;
  const stopped = failure("agent", dpu, "the DPU's agent is not running", [restart(dpu)]);
  // If the host has no address for the DPU, the DPU's notice is the only evidence.
  if (notice?.exited && (!answer || isRefused(answer.error))) {
    const summary = `the DPU's agent would not start, ${ago(notice.ageSeconds)}, and said: ${notice.text}`;
    const remedies = [on(dpu, "offramp config check --role dpu && systemctl restart offramp-dpu")];
    return causeOf(card, summary, notice.text, {
      ...stopped,
      remedies,
      advice: "first correct /etc/offramp/offramp.toml on the DPU",
    });
  }
  return isRefused(answer?.error) ? stopped : undefined;
}

/**
 * Whether the card shows any sign of a DPU; in NIC mode it is a plain adapter. A notice does not count, since anyone
 * can send one.
 */
export const showsDpu = ({ pairing, answer }: Card): boolean =>
  !!pairing || !!answer?.status || isRefused(answer?.error) || isAboutCertificates(answer?.error);

/** An agent that can read its ports lists its loopback at least. */
export function unreadPortsFault(machine: Machine): Fault | undefined {
  if (machine.inspection?.interfaces.length !== 0) return undefined;
  const summary = `${sideName(machine)}'s agent cannot read its ports`;
  return notChecked(
    "ports",
    machine,
    summary,
    [],
    "it needs `ip`, from iproute2 (on RHEL, iproute), and the unit from this release",
  );
}

export function adapterFault({ dpu }: Card): Fault {
  const summary = "a further card shows no sign of a DPU, and may be in NIC mode; `offramp doctor` on the host tells";
  return notChecked("pairing", dpu, summary, []);
}

/** For a card on which no port or certificate is at fault. */
export function pairingFault(card: Card): Fault | undefined {
  const { host, dpu, pairing, answer, notice } = card;
  const unheard = !!host && !answer?.status;
  if (works(pairing)) {
    // A host of an older release does not inspect its DPU. The `versions` check reports that host.
    if (!unheard || !host.inspection) return undefined;
    if (!isStale(card)) {
      const summary = "the DPU's ports were not read, and its other readings are from its last heartbeat";
      return notChecked("stale", dpu, summary, []);
    }
    const summary = `the DPU has fallen silent; its readings are stale, from ${ago(pairing!.loadAgeSeconds!)}`;
    return failure("stale", dpu, summary, [restart(dpu)], "if the DPU does not answer ssh, reset the card");
  }
  const own = answer?.status?.pairings[0]?.reason || (notice && !notice.exited ? notice.text : "");
  const seen = pairing?.reason ?? "no agent has registered from the card";
  const called = unheard && isAboutCertificates(answer?.error) ? answer!.error : "";
  const summary =
    `the DPU is not paired: ${seen}` +
    (/certificate has expired/.test(called) ? "; its certificate has expired" : called && `; ${called}`) +
    (own && own !== seen ? `; the DPU says: ${own}` : "");
  const words = `${seen} ${own} ${called}`;
  const advice = /data link (has not connected|failed its test)/.test(words)
    ? "let network.data_port through the host's firewall"
    : unheard && !own
      ? `the card may be booting, off or in NIC mode; \`offramp doctor\` on the host looks at it`
      : undefined;
  const remedies = unheard && !own && !pairing ? [on(host, "offramp doctor")] : [restart(dpu)];
  const id = /speaks protocol/.test(words) ? "versions" : "pairing";
  return causeOf(card, summary, words, failure(id, dpu, summary, remedies, advice));
}

/** What an agent says of a pairing that works. A warning reads "fault; remedy". */
export function linkWarnings(card: Card): Fault[] {
  const { dpu, pairing } = card;
  const [own, host] = pathsOf(card).ends;
  const wired = !!host && !isOob(own!.port.name);
  return (works(pairing) ? pairing!.warnings : []).map((text) => {
    const [summary, ...advice] = text.split("; ") as [string];
    if (wired) return warning("data-link", dpu, `${summary}, though its port is up now`, [restart(dpu)]);
    return warning(
      "data-link",
      dpu,
      summary,
      [on(dpu, "netplan apply")],
      `first, in /etc/netplan, ${advice.join("; ")}`,
    );
  });
}
