import { printable } from "../../core/platform/text.js";
import { SEVERITY, type Result } from "./check.js";
import { diagnose } from "./diagnose.js";
import { gatherFacts } from "./facts.js";

const STATES = ["ok", "warning", "failure"] as const;

function format(results: Result[]): string {
  const stateWidth = Math.max(...results.map(({ state }) => state.length)) + 2;
  const idWidth = Math.max(...results.map(({ id }) => id.length)) + 2;
  const lines = results.flatMap(({ id, state, summary, remedy }) => [
    (SEVERITY[state] > 0 ? state.toUpperCase() : state).padEnd(stateWidth) + id.padEnd(idWidth) + summary,
    ...(remedy ? [`${" ".repeat(stateWidth + idWidth)}Remedy: ${remedy}`] : []),
  ]);
  const tally = ["failure", "warning"].flatMap((kind) => {
    const { length } = results.filter(({ state }) => state === kind);
    return length > 0 ? `${length} ${kind}${length === 1 ? "" : "s"}` : [];
  });
  const verdict = tally.length > 0 ? `${tally.join(" and ")}. Start at the top.` : "No problem found.";
  return [...lines.map(printable), "", verdict].join("\n");
}

export async function showDiagnosis(options: { config?: string; socket?: string; json?: boolean }): Promise<void> {
  const facts = await gatherFacts(options);
  const checks = diagnose(facts);
  const worst = SEVERITY[checks[0]!.state];
  console.log(
    options.json ? JSON.stringify({ state: STATES[worst], side: facts.side, checks }, null, 2) : format(checks),
  );
  process.exitCode = worst;
}
