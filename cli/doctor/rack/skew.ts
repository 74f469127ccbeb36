// Checks of what should be equal on every machine: the release, and the time.
import { OLDEST_PROTOCOL_VERSION, PROTOCOL_VERSION, VERSION } from "../../../common/versions.js";
import { failure, on, restart, sh, sideName, warning, type Fault, type Remedy } from "./fault.js";
import type { Machine } from "./readings.js";

/** A reading may be some seconds old. */
export const MAX_SKEW_SECONDS = 60;

const RPM_SYSTEMS = /red hat|rocky|alma|centos|oracle|fedora|suse/i;

const ARCHITECTURES: Record<string, { deb: string; rpm: string }> = {
  x64: { deb: "amd64", rpm: "x86_64" },
  arm64: { deb: "arm64", rpm: "aarch64" },
};

/** A release comes after its own previews. */
const sortable = (version: string): string => (version.includes("-") ? version : `${version}-z`);
const byVersion = (a: string, b: string): number => sortable(a).localeCompare(sortable(b), "en", { numeric: true });

interface Release {
  readonly version: string;
  readonly protocol: number;
  readonly oldestProtocol: number;
}

/** Builds between two releases share a version, and may differ in protocol. */
const byRelease = (a: Release, b: Release): number => a.protocol - b.protocol || byVersion(a.version, b.version);

export const nameRelease = (own: Omit<Release, "oldestProtocol">, other: Omit<Release, "oldestProtocol">): string =>
  own.version === other.version && own.protocol !== other.protocol
    ? `${own.version} with protocol ${own.protocol}`
    : own.version;

export const THIS_RELEASE = { version: VERSION, protocol: PROTOCOL_VERSION, oldestProtocol: OLDEST_PROTOCOL_VERSION };

/** The remedy expects the package in the current folder, under the name that `npm run package` gives it. */
function upgrade(machine: Machine, version: string): Remedy[] {
  const { inspection, agent } = machine;
  if (inspection?.installedVersion === version && agent!.version !== version) return [restart(machine)];
  const { deb, rpm } = ARCHITECTURES[agent!.inventory?.architecture === "x64" ? "x64" : "arm64"]!;
  const release = version.replace("-", "~").replace(/[^\w.+~-]/g, "_");
  // An older agent gives no format.
  const format = inspection?.packageFormat || (RPM_SYSTEMS.test(agent!.inventory?.os ?? "") ? "rpm" : "deb");
  const [input, install] =
    format === "rpm"
      ? [`offramp-${release}-1.${rpm}.rpm`, "rpm --upgrade"]
      : [`offramp_${release}_${deb}.deb`, "dpkg --install"];
  const command = `f=$(mktemp) && trap 'rm "$f"' EXIT && cat >"$f" && ${install} "$f"`;
  // One command, as a restart without the package would only end jobs.
  return [{ ...on(machine, `${command} && ${restart(machine).command}`), input }];
}

/** Reports the machines that run an older release than the newest one seen. */
export function versionFaults(machines: readonly Machine[]): Fault[] {
  const known = machines.filter(({ agent }) => agent?.version);
  const newest = known.reduce((best, each) => (byRelease(each.agent!, best.agent!) > 0 ? each : best), known[0]!);
  return known.flatMap((machine) => {
    const own = machine.agent!;
    const { version, protocol } = own;
    const installed = machine.inspection?.installedVersion || version;
    const advice = "a restart ends the groups that outlast drain_timeout_seconds; see docs/operators/upgrading.md";
    const behind = (wanted: Release, who: string): string =>
      `${sideName(machine)} runs ${nameRelease(own, wanted)}, and ${who} ${nameRelease(wanted, own)}`;
    const wanted = newest.agent!;
    if (byRelease(own, wanted) < 0) {
      const summary = behind(wanted, `${sideName(newest)} of ${newest.reading.name} runs`);
      const [fault, effect] =
        protocol < wanted.oldestProtocol ? [failure, ", with no protocol in common"] : [warning, ""];
      return fault("versions", machine, summary + effect, upgrade(machine, wanted.version), advice);
    }
    if (installed !== version) {
      const summary = `${sideName(machine)} runs ${version}, and ${installed} is installed`;
      return warning("versions", machine, summary, [restart(machine)], advice);
    }
    // The agents may work with each other, yet be too old for a node that has this command's release.
    if (protocol >= OLDEST_PROTOCOL_VERSION) return [];
    return warning("versions", machine, behind(THIS_RELEASE, "this command is"), upgrade(machine, VERSION), advice);
  });
}

function gapOf(seconds: number): string {
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  return seconds < 172_800 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86_400)} days`;
}

/** For machines that have just answered. The right time is the median, in which the asker's clock counts too. */
export function clockFaults(machines: readonly Machine[]): Fault[] {
  const clocks = machines.flatMap((machine) => {
    const ms = machine.agent?.load?.clockMs;
    return ms ? { machine, offset: (ms - machine.reading.clockMs) / 1000 } : [];
  });
  const offsets = [0, ...clocks.map(({ offset }) => offset)].sort((a, b) => a - b);
  const middle = [offsets[(offsets.length - 1) >> 1]!, offsets[offsets.length >> 1]!];
  const right = middle.sort((a, b) => Math.abs(a) - Math.abs(b))[0]!;
  return clocks.flatMap(({ machine, offset }) => {
    const ahead = Math.round(offset - right);
    if (Math.abs(ahead) <= MAX_SKEW_SECONDS) return [];
    const summary = `${sideName(machine)}'s clock is ${gapOf(Math.abs(ahead))} ${ahead > 0 ? "ahead of" : "behind"} the others`;
    const step = on(machine, sh`date --set ${`${ahead > 0 ? "-" : "+"}${Math.abs(ahead)} seconds`}`);
    return warning(
      "clocks",
      machine,
      summary,
      [step],
      "run NTP there: logs do not line up, and a certificate may seem out of date",
    );
  });
}
