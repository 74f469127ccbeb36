// The checks of `offramp doctor`. Each turns Facts into assessments. A fault that an earlier fault explains is shown as
// "not checked", so that the root cause stands out.
import type { Facts } from "./facts.js";

export interface Assessment {
  readonly state: "ok" | "not checked" | "warning" | "failure";
  readonly summary: string;
  readonly remedy?: string;
  /** The ids of earlier checks. If one of them found a fault at least as severe, this fault counts as its symptom. */
  readonly causedBy?: readonly string[];
}

export interface Check {
  /** Stable: scripts and docs/operators/troubleshooting.md use it. */
  readonly id: string;
  /** Returns one assessment for each thing checked, or none if the check does not apply to this machine. */
  run(facts: Facts): Assessment | Assessment[];
}

export interface Result extends Omit<Assessment, "causedBy"> {
  readonly id: string;
}

export const ok = (summary: string): Assessment => ({ state: "ok", summary });
export const notChecked = (summary: string): Assessment => ({ state: "not checked", summary });
const fault =
  (state: "warning" | "failure") =>
  (summary: string, remedy: string, causedBy?: readonly string[]): Assessment => ({ state, summary, remedy, causedBy });
export const warning = fault("warning");
export const failure = fault("failure");

/** Also the command's exit status. */
export const SEVERITY = { ok: 0, "not checked": 0, warning: 1, failure: 2 } as const;

/** By severity. */
export const STATES = ["ok", "warning", "failure"] as const;

/** The last line of a report. */
export function summarize(results: readonly Pick<Assessment, "state">[]): string {
  const counts = ["failure", "warning"].flatMap((kind) => {
    const { length } = results.filter(({ state }) => state === kind);
    return length > 0 ? `${length} ${kind}${length === 1 ? "" : "s"}` : [];
  });
  return counts.length > 0 ? `${counts.join(" and ")}. Start at the top.` : "No problem found.";
}

/** Returns the faults among `assessments` or, if there are none, one "ok" with the summary `well`. */
export const faultsOrOk = (assessments: (Assessment | false | undefined)[], well: string): Assessment[] => {
  const faults = assessments.filter((assessment) => !!assessment);
  return faults.length > 0 ? faults : [ok(well)];
};

/** Failures, then warnings, then the rest; each in the order of `checks`, which puts causes first. */
export function runChecks(checks: readonly Check[], facts: Facts): Result[] {
  const results: Result[] = [];
  for (const check of checks) {
    for (const { causedBy, ...assessment } of [check.run(facts)].flat()) {
      const cause = results.find(
        ({ id, state }) => causedBy?.includes(id) && SEVERITY[state] >= SEVERITY[assessment.state],
      );
      results.push({ id: check.id, ...(cause ? notChecked(`see ${cause.id}`) : assessment) });
    }
  }
  return results.sort((a, b) => SEVERITY[b.state] - SEVERITY[a.state]);
}
