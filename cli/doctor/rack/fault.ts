// A fault of one node, and the commands that cure it.
import { quote } from "../../shell.js";
import type { Machine } from "./readings.js";

export interface Remedy {
  readonly node: string;
  readonly side: "host" | "dpu";
  /** For a shell there, as root. */
  readonly command: string;
  /** For a DPU: where its host reaches it. Unset if `node` names the DPU itself. */
  readonly address?: string;
  /** A package, which the command reads from stdin. */
  readonly input?: string;
}

export interface Fault {
  /** Stable: scripts and docs/operators/troubleshooting.md use it. */
  readonly id: string;
  readonly state: "not checked" | "warning" | "failure";
  readonly node: string;
  /** Faults with equal summaries merge into one line, so a summary avoids the node's own names and addresses. */
  readonly summary: string;
  /** In the order in which to run them. */
  readonly remedies: Remedy[];
  /** Steps that no command can do. */
  readonly advice?: string;
}

/** A command in which each value is one word, whatever it holds. */
export const sh = (parts: TemplateStringsArray, ...values: (string | number)[]): string =>
  String.raw({ raw: parts }, ...values.map((value) => quote(String(value))));

export const on = ({ reading, side, address }: Machine, command: string): Remedy => ({
  node: reading.name,
  side,
  command,
  address,
});

const faultOf =
  (state: Fault["state"]) =>
  (id: string, { reading }: Pick<Machine, "reading">, summary: string, remedies: Remedy[], advice?: string): Fault => ({
    id,
    state,
    node: reading.name,
    summary,
    remedies,
    advice,
  });
export const failure = faultOf("failure");
export const warning = faultOf("warning");
export const notChecked = faultOf("not checked");

/** "the host", or "the DPU". */
export const sideName = ({ side }: Machine): string => (side === "host" ? "the host" : "the DPU");

export const restart = (machine: Machine): Remedy => on(machine, `systemctl restart offramp-${machine.side}`);

/** The command runs on the host, and renews the certificates of both sides. */
export const renew = ({ reading }: Pick<Machine, "reading">): Remedy => ({
  node: reading.name,
  side: "host",
  command: "offramp enroll renew",
});
