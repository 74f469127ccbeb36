// `offramp config check`.
import type { ConfigOptions, Setting } from "../../core/platform/config/config.js";
import { formatBytes } from "../../common/units.js";
import { formatTable } from "../table.js";
import { checkConfig } from "./check.js";

function formatValue({ key, value }: Setting): string {
  if (value === undefined) return "(unset)";
  const sized = typeof value === "number" && key.endsWith("_bytes") && value >= 1024;
  return sized ? `${value} (${formatBytes(value)})` : JSON.stringify(value);
}

export function showCheck(options: ConfigOptions & { json?: boolean }): void {
  const { settings, findings, detection } = checkConfig(options);
  const ok = findings.every(({ severity }) => severity !== "error");
  const side = detection && (detection.role === "dpu" ? "dpu" : "host");
  if (!ok) process.exitCode = 2;
  if (options.json) {
    return console.log(JSON.stringify({ ok, side, findings, settings }, (_, value: unknown) => value ?? null, 2));
  }
  const rows = settings.map((setting) => [setting.key, formatValue(setting), setting.source]);
  if (rows.length > 0) console.log(`${formatTable([["KEY", "VALUE", "SOURCE"], ...rows])}\n`);
  for (const { severity, message } of findings) console.error(`${severity}: ${message}`);
  if (ok) console.log(`A ${side === "dpu" ? "DPU" : "host"} agent can start with these settings.`);
}
