// A diagnosis is data: each check turns facts into a verdict, and a cause hides its echoes.
import type { Facts } from "./facts.js";

export interface Verdict {
  readonly state: "ok" | "not checked" | "warning" | "failure";
  readonly summary: string;
  readonly remedy?: string;
  /** Earlier checks. If one of them found a fault at least as bad, this fault is taken for its echo. */
  readonly echoes?: readonly string[];
}

export interface Check {
  /** Stable: scripts and docs/operators/troubleshooting.md use it. */
  readonly id: string;
  /** One verdict for each thing that it looked at; none if it does not apply to this machine. */
  run(facts: Facts): Verdict | Verdict[];
}

export interface Result extends Omit<Verdict, "echoes"> {
  readonly id: string;
}

export const ok = (summary: string): Verdict => ({ state: "ok", summary });
export const notChecked = (summary: string): Verdict => ({ state: "not checked", summary });
const fault =
  (state: "warning" | "failure") =>
  (summary: string, remedy: string, echoes?: readonly string[]): Verdict => ({ state, summary, remedy, echoes });
export const warning = fault("warning");
export const failure = fault("failure");

/** Also the command's exit status. */
export const SEVERITY = { ok: 0, "not checked": 0, warning: 1, failure: 2 } as const;

/** By severity. */
export const STATES = ["ok", "warning", "failure"] as const;

/** A report's last words. */
export function tally(results: readonly Pick<Verdict, "state">[]): string {
  const counts = ["failure", "warning"].flatMap((kind) => {
    const { length } = results.filter(({ state }) => state === kind);
    return length > 0 ? `${length} ${kind}${length === 1 ? "" : "s"}` : [];
  });
  return counts.length > 0 ? `${counts.join(" and ")}. Start at the top.` : "No problem found.";
}

/** The faults among `verdicts`; or else that all is well. */
export const unless = (verdicts: (Verdict | false | undefined)[], well: string): Verdict[] => {
  const faults = verdicts.filter((verdict) => !!verdict);
  return faults.length > 0 ? faults : [ok(well)];
};

/** Failures, then warnings, then the rest; each in the order of `checks`, which puts causes first. */
export function runChecks(checks: readonly Check[], facts: Facts): Result[] {
  const results: Result[] = [];
  for (const check of checks) {
    for (const { echoes, ...verdict } of [check.run(facts)].flat()) {
      const cause = results.find(({ id, state }) => echoes?.includes(id) && SEVERITY[state] >= SEVERITY[verdict.state]);
      results.push({ id: check.id, ...(cause ? notChecked(`see ${cause.id}`) : verdict) });
    }
  }
  return results.sort((a, b) => SEVERITY[b.state] - SEVERITY[a.state]);
}
