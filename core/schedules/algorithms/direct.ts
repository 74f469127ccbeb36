// Direct: each engine sends every piece of a row straight to its owner, and the owner sends the result straight back.
// In round k, an engine sends to engine + k and receives from engine - k, which keeps the load on all engines even.
//
// Cost: engines - 1 messages each way in each phase, and a connection to every engine. Nothing is relayed, so an engine
// with one rank never sends f16 or bf16 widened.
//
// Awkward cases: a send finishes only after its receive is issued, so each round issues its receive before it waits for
// anything. With two engines only two slots are used, which keeps more of the window in cache.
import { hasSeveralRanks, engineAt } from "../call.js";
import type { Piece } from "../pieces.js";
import { type ReduceScatterPhase, OWN, type AllgatherPhase } from "../phases.js";

const OUT = 1;
const IN = 2;

export const directReduceScatter: ReduceScatterPhase = (pass, row) => {
  const { call } = pass;
  const own = row[call.engine];
  for (let round = 1; round < call.engines; round++) {
    const to = engineAt(call, round);
    const from = engineAt(call, -round);
    const theirs = row[to];
    if (theirs) pass.combine(OUT, IN, theirs);
    if (own) pass.receive(round === 1 ? OWN : IN, from, own.count, hasSeveralRanks(call, from));
    if (theirs) pass.send(OUT, to);
    if (own && round > 1) pass.reduce(OWN, IN);
  }
  if (!own) return;
  // This engine's own ranks are loaded last, because no other engine waits for them.
  if (call.engines > 1) pass.add(OWN, OUT, own);
  else pass.combine(OWN, OUT, own);
};

export const directAllgather: AllgatherPhase = (pass, row, store) => {
  const { call } = pass;
  const arrivals: { slot: number; from: number; piece: Piece }[] = [];
  for (let round = 1; round < call.engines; round++) {
    const from = engineAt(call, -round);
    const piece = row[from];
    if (piece) arrivals.push({ slot: arrivals.length % 2 === 0 ? OUT : IN, from, piece });
  }
  const postReceive = (index: number): void => {
    const arrival = arrivals[index];
    if (arrival) pass.receive(arrival.slot, arrival.from, arrival.piece.count);
  };

  postReceive(0);
  postReceive(1);
  const own = row[call.engine];
  if (own) {
    for (let round = 1; round < call.engines; round++) pass.send(OWN, engineAt(call, round));
    store(OWN, own);
  }
  arrivals.forEach(({ slot, piece }, index) => {
    store(slot, piece);
    postReceive(index + 2);
  });
};
