// From readings to faults. For each card only the first cause counts, as what comes after it would be its echo.
import { adapterFault, certificateFault, drainFault, linkWarnings, pairingFault } from "./agents.js";
import { showsDpu, silenceFault, stoppedFault, unreadPortsFault } from "./agents.js";
import type { Engine } from "./fabric.js";
import { notChecked, type Fault } from "./fault.js";
import { mtuFault, usualMtu } from "./mtu.js";
import { dataPortFault, droppedDataFault, fabricFault, tmfifoFault } from "./ports.js";
import { cardsOf, machineOf, machinesOf, works, type Card, type Reading } from "./readings.js";
import { clockFaults, versionFaults } from "./skew.js";

const isFailure = (fault: Fault | undefined): boolean => fault?.state === "failure";
const found = (...faults: (Fault | undefined)[]): Fault[] => faults.filter((fault) => fault !== undefined);

export function cardFaults(card: Card, mtu = usualMtu([card])): Fault[] {
  const stopped = stoppedFault(card);
  // Its remedy needs tmfifo.
  if (stopped) return found(works(card.pairing) ? undefined : tmfifoFault(card), stopped);
  const port = fabricFault(card) ?? dataPortFault(card);
  // An agent that does not answer may have renewed since it last registered.
  const current = works(card.pairing) || !!card.answer?.status;
  const causes = found(port, tmfifoFault(card), mtuFault(card, mtu), current ? certificateFault(card.dpu) : undefined);
  if (causes.some(isFailure)) return causes;
  const pairing = droppedDataFault(card) ?? pairingFault(card);
  // Where tmfifo is down, the DPU's silence on it is no news.
  const echo = pairing?.state === "not checked" && causes.some(({ id }) => id === "tmfifo");
  return [...causes, ...found(echo ? undefined : pairing), ...linkWarnings(card)];
}

/** What one node shows of itself, and those of its engines that are fit to be tested. */
function examine(reading: Reading, mtu: number): { faults: Fault[]; engines: Engine[] } {
  if (!reading.status) return { faults: [silenceFault(reading)], engines: [] };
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

/** All but what traffic shows. `engines` are those to test with it: a known fault would only get its neighbours blamed. */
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
  // With no protocol in common, the refusal to pair is the echo, and the upgrade the remedy.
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
