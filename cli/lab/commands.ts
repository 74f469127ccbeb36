// What `offramp lab` and `offramp lab exec` do. Each returns an exit status. Stdout belongs to the user's command.
import { once } from "node:events";
import { OfframpError } from "../../common/errors.js";
import { formatTable } from "../table.js";
import { findLab, findMachine, labFileIn } from "./lab-file.js";
import type { Lab, LabOptions } from "./lab.js";
import { interruptibly, runOn } from "./run.js";

function describe(lab: Lab): string {
  const rows = lab.nodes.flatMap(({ name: node, host, dpus }) =>
    [host, ...dpus].map(({ name, pid, address, socket }) => [node, name, String(pid), address, socket]),
  );
  return [
    `The lab is ready, with ${lab.link === "dma" ? "the emulated dma" : "the tcp"} link. Ctrl-C stops it.`,
    formatTable([["NODE", "MACHINE", "PID", "ADDRESS", "SOCKET"], ...rows]),
    "In another terminal, try:  offramp lab exec host0 -- offramp status",
    `OFFRAMP_LAB=${labFileIn(lab.folder)}`,
  ].join("\n\n");
}

function checkCommand([program]: readonly string[]): void {
  if (program === "") throw new OfframpError("INVALID_ARGUMENT", "the command to run is an empty string");
}

export function runLab(options: LabOptions, command: readonly string[]): Promise<number> {
  checkCommand(command);
  return interruptibly(async (signal) => {
    // Not at the top: `lab exec` needs neither gRPC nor X.509.
    const { startLab } = await import("./lab.js");
    const lab = await startLab({ ...options, signal, report: (message) => console.error(`offramp lab: ${message}`) });
    try {
      await lab.paired({ signal });
      if (command.length > 0) return await runOn(lab, lab.nodes[0]!.host, command, signal);
      console.error(describe(lab));
      if (!signal.aborted) await once(signal, "abort");
      throw signal.reason;
    } finally {
      await lab.stop();
    }
  });
}

export function execInLab(machine: string, command: readonly string[]): Promise<number> {
  if (command.length === 0) throw new OfframpError("INVALID_ARGUMENT", "name a command to run, after --");
  checkCommand(command);
  const lab = findLab();
  return interruptibly((signal) => runOn(lab, findMachine(lab, machine), command, signal));
}
