// Checks of the agent's settings, certificates, state, release and clock.
import { dayOf, expiryWarning } from "../../core/platform/tls/expiry.js";
import { PairingState } from "../../common/api.js";
import { VERSION } from "../../common/versions.js";
import type { Finding } from "../config/check.js";
import { failure, notChecked, ok, faultsOrOk, warning, type Check, type Assessment } from "./check.js";
import type { Facts } from "./facts.js";
import { MAX_SKEW_SECONDS, THIS_RELEASE, nameRelease } from "./rack/skew.js";

const isAboutTls = ({ key }: Finding): boolean => key.startsWith("tls");
/** These findings are ignored, because the agent runs as another user with other rights. */
const isAboutOurRights = ({ message }: Finding): boolean =>
  /cannot be read by uid|uid \d+ cannot write|^cannot read .*EACCES/.test(message);
/** The tmfifo checks report these in more detail. */
const isAboutTmfifo = ({ key, severity }: Finding): boolean => key === "pairing.host" && severity === "warning";

/**
 * A finding reads "fault; remedy". If the agent is running, it started from earlier settings, so an error is only a
 * warning.
 */
function assess({ severity, key, message }: Finding, { agent }: Facts): Assessment {
  const [, fault = message, remedy = "see `offramp config check`"] = /^(.*); (.*)$/.exec(message) ?? [];
  // Network warnings end with a consequence, not a remedy.
  if (severity === "warning" && key.startsWith("network."))
    return warning(message, `bring that port up with its address, or change ${key}`);
  if (severity === "warning") return warning(fault, remedy);
  return agent ? warning(`the agent would not start again: ${fault}`, remedy) : failure(fault, remedy);
}

export const config: Check = {
  id: "config",
  run(facts) {
    if (!facts.config && facts.findings.some(isAboutOurRights)) return notChecked("only root can read the settings");
    const faults = facts.findings.filter(
      (each) => !isAboutTls(each) && !isAboutOurRights(each) && !isAboutTmfifo(each),
    );
    return faultsOrOk(
      faults.map((finding) => assess(finding, facts)),
      "the settings fit this machine",
    );
  },
};

export const certificates: Check = {
  id: "certificates",
  run(facts) {
    const { agent, pairings, findings, cards } = facts;
    if (!agent && !cards) return notChecked("see config");
    const onDisk = findings.filter(isAboutTls);
    if (!agent && onDisk.some(isAboutOurRights)) return notChecked("only root can read them");

    const inUse = agent ? [agent, ...pairings.flatMap(({ peer }) => peer ?? [])] : [];
    const expiring = inUse.map(({ name, certificateExpiresMs: ms }) => {
      const message = expiryWarning(ms);
      if (!message) return undefined;
      const [fault, remedy] = message.split("; ") as [string, string];
      return (ms < Date.now() ? failure : warning)(`${name}: ${fault}`, remedy);
    });
    const saidAbove = ({ message }: Finding): boolean => expiring[0] !== undefined && / expire[sd] /.test(message);
    const faults = onDisk.filter((finding) => !isAboutOurRights(finding) && !saidAbove(finding));
    const until = agent?.certificateExpiresMs ? ` until ${dayOf(agent.certificateExpiresMs)}` : "";
    return faultsOrOk([...expiring, ...faults.map((finding) => assess(finding, facts))], `valid${until}`);
  },
};

export const agent: Check = {
  id: "agent",
  run({ agent, agentError, side }) {
    const unit = `offramp-${side}`;
    if (!agent)
      return failure(agentError!, `run \`systemctl restart ${unit}\`; \`journalctl -u ${unit}\` says why it stopped`, [
        "config",
        "certificates",
      ]);
    if (agent.load?.draining) return warning("it is draining, and refuses new groups", "run `offramp drain --resume`");
    return ok(`${agent.name} serves as the ${side} of node ${agent.node}`);
  },
};

export const versions: Check = {
  id: "versions",
  run({ agent, pairings }) {
    if (!agent) return notChecked("see agent");
    const upgrade = "install the same release on the host and its DPUs; see docs/operators/upgrading.md";
    const skews = pairings.map(({ peer, reason }) => {
      if (/speaks protocol/.test(reason)) return failure(reason.split("; ")[0]!, upgrade);
      if (!peer || peer.version === agent.version) return undefined;
      return warning(`${agent.name} runs ${agent.version}, and ${peer.name} runs ${peer.version}`, upgrade);
    });
    const stale =
      (agent.version !== VERSION || agent.protocol !== THIS_RELEASE.protocol) &&
      warning(
        `the agent runs ${nameRelease(agent, THIS_RELEASE)}, and ${nameRelease(THIS_RELEASE, agent)} is installed`,
        "run `offramp drain`, then restart the agent",
      );
    return faultsOrOk([...skews, stale], agent.version);
  },
};

export const clocks: Check = {
  id: "clocks",
  run({ agent, pairings, cards }) {
    if (cards?.length === 0) return [];
    const peers = pairings.flatMap(({ state, peer }) =>
      state === PairingState.PAIRED && peer?.load?.clockMs ? peer : [],
    );
    if (!agent?.load || peers.length === 0) return notChecked("needs a pairing");
    const { clockMs } = agent.load;
    const skews = peers.map(({ name, load }) => {
      const seconds = Math.round((load!.clockMs - clockMs) / 1000);
      if (Math.abs(seconds) <= MAX_SKEW_SECONDS) return undefined;
      const gap =
        Math.abs(seconds) < 172_800 ? `${Math.abs(seconds)} s` : `${Math.round(Math.abs(seconds) / 86_400)} days`;
      const remedy = "set it, or run NTP on both: logs will not line up, and a certificate may seem out of date";
      return warning(`the clock of ${name} is ${gap} ${seconds < 0 ? "behind" : "ahead of"} this one`, remedy);
    });
    return faultsOrOk(skews, `the two sides agree to within ${MAX_SKEW_SECONDS} s`);
  },
};
