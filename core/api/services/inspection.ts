// What Node.GetStatus reads only on request.
import { existsSync, readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import type { Inspection } from "../../../common/api.js";
import { VERSION, packagePath } from "../../../common/versions.js";
import { readInterfaceStates } from "../../platform/network/interface-states.js";

/** Any local user may ask, and each reading starts a program and a TLS handshake with each DPU. */
const GAP_MS = 500;

/** What a host passes on to its DPUs. */
export interface DpuCalls {
  inspect(): Promise<Pick<Inspection, "dpus" | "notices">>;
  drain(resume: boolean): Promise<void>;
}

function installedVersion(): string {
  try {
    return (JSON.parse(readFileSync(packagePath("package.json"), "utf8")) as { version: string }).version;
  } catch {
    // A package is being unpacked.
    return VERSION;
  }
}

/** Callers that come together share one reading, so that no number of them costs more than one. */
export function inspector(dpus: DpuCalls | undefined): {
  inspect: () => Promise<Inspection>;
  /** Resolves once no reading that has begun is left to share. */
  settled: () => Promise<unknown>;
} {
  let current: Promise<Inspection> | undefined;
  let nextAt = 0;
  async function read(): Promise<Inspection> {
    await sleep(Math.max(0, nextAt - performance.now()));
    nextAt = performance.now() + GAP_MS;
    const [interfaces, beyond = { dpus: [], notices: [] }] = await Promise.all([
      readInterfaceStates(),
      dpus?.inspect(),
    ]);
    const packageFormat = existsSync("/etc/debian_version") ? "deb" : "rpm";
    return { interfaces, ...beyond, installedVersion: installedVersion(), packageFormat };
  }
  return {
    inspect: () => (current ??= read().finally(() => (current = undefined))),
    settled: () => Promise.allSettled([current]),
  };
}
