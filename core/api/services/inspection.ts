// The part of Node.GetStatus that is read only when the request sets `inspect`.
import { existsSync, readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import type { Inspection } from "../../../common/api.js";
import { VERSION, packagePath } from "../../../common/versions.js";
import { readInterfaceStates } from "../../platform/network/interface-states.js";

/** The least time between readings. Any local user may ask, and a reading runs a program and dials each DPU. */
const MIN_INTERVAL_MS = 500;

/** The requests that a host forwards to its DPUs. */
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

/** Concurrent callers share one reading. */
export function inspector(dpus: DpuCalls | undefined): {
  inspect: () => Promise<Inspection>;
  /** Resolves once the reading in progress, if any, has finished. */
  settled: () => Promise<unknown>;
} {
  let current: Promise<Inspection> | undefined;
  let nextAt = 0;
  async function read(): Promise<Inspection> {
    await sleep(Math.max(0, nextAt - performance.now()));
    nextAt = performance.now() + MIN_INTERVAL_MS;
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
