// `offramp doctor`, for one machine.
import { printable } from "../../core/platform/text.js";
import { SEVERITY, STATES, summarize, type Result } from "./check.js";
import { diagnose } from "./diagnose.js";
import { gatherFacts } from "./facts.js";

function format(results: Result[]): string {
  const stateWidth = Math.max(...results.map(({ state }) => state.length)) + 2;
  const idWidth = Math.max(...results.map(({ id }) => id.length)) + 2;
  const lines = results.flatMap(({ id, state, summary, remedy }) => [
    (SEVERITY[state] > 0 ? state.toUpperCase() : state).padEnd(stateWidth) + id.padEnd(idWidth) + summary,
    ...(remedy ? [`${" ".repeat(stateWidth + idWidth)}Remedy: ${remedy}`] : []),
  ]);
  return [...lines.map(printable), "", summarize(results)].join("\n");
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
