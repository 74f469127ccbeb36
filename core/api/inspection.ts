// What Node.GetStatus reads only on request.
import { existsSync, readFileSync } from "node:fs";
import type { Inspection } from "../../proto/api.js";
import { VERSION, packagePath } from "../../proto/versions.js";
import { readInterfaceStates } from "../platform/interface-states.js";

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
export function inspector(dpus: DpuCalls | undefined): () => Promise<Inspection> {
  let current: Promise<Inspection> | undefined;
  async function read(): Promise<Inspection> {
    const [interfaces, beyond = { dpus: [], notices: [] }] = await Promise.all([
      readInterfaceStates(),
      dpus?.inspect(),
    ]);
    const packageFormat = existsSync("/etc/debian_version") ? "deb" : "rpm";
    return { interfaces, ...beyond, installedVersion: installedVersion(), packageFormat };
  }
  return () => (current ??= read().finally(() => (current = undefined)));
}
