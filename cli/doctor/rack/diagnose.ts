// Turns readings into faults. For each card only the first cause is reported, since later faults are its symptoms.
import { adapterFault, certificateFault, drainFault, linkWarnings, pairingFault } from "./agents.js";
import { showsDpu, unreachableFault, stoppedFault, unreadPortsFault } from "./agents.js";
import type { Engine } from "./fabric.js";
import { notChecked, type Fault } from "./fault.js";
import { mtuFault, usualMtu } from "./mtu.js";
import { dataPortFault, droppedDataFault, fabricFault, tmfifoFault } from "./ports.js";
import { cardsOf, machineOf, machinesOf, works, type Card, type Reading } from "./readings.js";
import { clockFaults, versionFaults } from "./skew.js";

const isFailure = (fault: Fault | undefined): boolean => fault?.state === "failure";
const found = (...faults: (Fault | undefined)[]): Fault[] => faults.filter((fault) => fault !== undefined);

function cardFaults(card: Card, mtu: number): Fault[] {
  const stopped = stoppedFault(card);
  // The remedy goes over tmfifo, so a tmfifo fault comes first.
  if (stopped) return found(works(card.pairing) ? undefined : tmfifoFault(card), stopped);
  const port = fabricFault(card) ?? dataPortFault(card);
  // An agent that does not answer may have renewed since it last registered.
  const current = works(card.pairing) || !!card.answer?.status;
  const causes = found(port, tmfifoFault(card), mtuFault(card, mtu), current ? certificateFault(card.dpu) : undefined);
  if (causes.some(isFailure)) return causes;
  const pairing = droppedDataFault(card) ?? pairingFault(card);
  // If tmfifo is down, that already explains why the DPU does not answer.
  const symptom = pairing?.state === "not checked" && causes.some(({ id }) => id === "tmfifo");
  return [...causes, ...found(symptom ? undefined : pairing), ...linkWarnings(card)];
}

/** Returns one node's faults, and those of its engines that are healthy enough to probe. */
function examine(reading: Reading, mtu: number): { faults: Fault[]; engines: Engine[] } {
  if (!reading.status) return { faults: [unreachableFault(reading)], engines: [] };
  const machine = machineOf(reading);
  const all = cardsOf(reading);
  const adapters = all.some(showsDpu) ? all.filter((card) => !showsDpu(card)) : [];
  const cards = all.filter((card) => !adapters.includes(card)).map((card) => ({ card, faults: cardFaults(card, mtu) }));
  const live = cards.filter(({ card }) => card.host && works(card.pairing)).map(({ card }) => card.dpu);
  const own = found(
    machine.side === "host" ? certificateFault(machine) : undefined,
    drainFault(machine, [machine, ...live]),
  );
  if (own.some(isFailure)) return { faults: own, engines: [] };
  const fit = cards.filter(({ faults }) => !faults.some(isFailure));
  return {
    faults: [...own, ...cards.flatMap(({ faults }) => faults), ...adapters.map(adapterFault)],
    engines: cards.length === 0 ? [{ machine }] : fit.map(({ card }) => ({ machine: card.dpu, card })),
  };
}

/**
 * Runs every check that needs no test traffic. `engines` lists those to probe. It leaves out engines with a known
 * failure, whose probes would put the blame on their neighbours.
 */
export function diagnoseNodes(readings: readonly Reading[]): { faults: Fault[]; engines: Engine[] } {
  const mtu = usualMtu(readings.flatMap(cardsOf));
  const nodes = readings.map((reading) => ({ reading, ...examine(reading, mtu) }));
  // A host's own traffic leaves through its card.
  const cutOff = nodes.some(({ reading, faults }) => reading.local && faults.some(({ id }) => id === "fabric"));
  if (cutOff && nodes.every(({ reading }) => reading.local || !reading.status)) {
    for (const node of nodes.filter(({ reading }) => !reading.status)) {
      node.faults = [notChecked("agent", node, "it cannot be reached from this node, which is off the fabric", [])];
    }
  }
  const machines = readings.flatMap(machinesOf);
  const fresh = machines.filter(({ inspection, address }) => inspection || !address);
  const gone = new Set(
    nodes
      .flatMap(({ faults }) => faults.filter((each) => isFailure(each) && each.id === "agent"))
      .map(({ node }) => node),
  );
  const versions = versionFaults(machines.filter(({ inspection, reading }) => inspection || !gone.has(reading.name)));
  const refused = new Set(versions.filter(isFailure).map(({ node }) => node));
  // With no protocol in common, the failure to pair is only a symptom. The version fault has the remedy.
  const faults = nodes
    .flatMap(({ faults }) => faults)
    .filter(({ id, node }) => id !== "versions" || !refused.has(node));
  const engines = nodes.flatMap(({ reading, engines }) => (refused.has(reading.name) ? [] : engines));
  return {
    faults: [...faults, ...versions, ...clockFaults(fresh), ...found(...machines.map(unreadPortsFault))],
    // A list may name an engine twice: by two names, or by itself and through its host.
    engines: [...new Map(engines.map((engine) => [engine.machine.agent!.bootId, engine])).values()],
  };
}
