// Direct: every piece of a row goes straight to its owner, and straight back. In turn k an engine sends to the
// engine k places after it and receives from the one k places before, so all are busy and none is swamped.
//
// Cost: engines - 1 messages each way for each half, and a connection to every engine. Nothing is relayed, so the f16
// and bf16 of lone ranks never travel widened.
//
// Awkward cases: a send finishes only once its receive is issued, so each turn issues its receive before it waits for
// anything of that turn. Two engines get by with two slots, which keeps more of the window in cache.
import { combines, engineAt } from "./call.js";
import type { Piece } from "./pieces.js";
import { type ReduceScatterPhase, OWN, type AllgatherPhase } from "./phases.js";

const OUT = 1;
const IN = 2;

export const directReduceScatter: ReduceScatterPhase = (pass, row) => {
  const { call } = pass;
  const own = row[call.engine];
  for (let turn = 1; turn < call.engines; turn++) {
    const to = engineAt(call, turn);
    const from = engineAt(call, -turn);
    const theirs = row[to];
    if (theirs) pass.combine(OUT, IN, theirs);
    if (own) pass.receive(turn === 1 ? OWN : IN, from, own.count, combines(call, from));
    if (theirs) pass.send(OUT, to);
    if (own && turn > 1) pass.reduce(OWN, IN);
  }
  if (!own) return;
  // This engine's ranks come last: nobody is waiting for them to be loaded.
  if (call.engines > 1) pass.add(OWN, OUT, own);
  else pass.combine(OWN, OUT, own);
};

export const directAllgather: AllgatherPhase = (pass, row, store) => {
  const { call } = pass;
  const arrivals: { slot: number; from: number; piece: Piece }[] = [];
  for (let turn = 1; turn < call.engines; turn++) {
    const from = engineAt(call, -turn);
    const piece = row[from];
    if (piece) arrivals.push({ slot: arrivals.length % 2 === 0 ? OUT : IN, from, piece });
  }
  const expect = (index: number): void => {
    const arrival = arrivals[index];
    if (arrival) pass.receive(arrival.slot, arrival.from, arrival.piece.count);
  };

  expect(0);
  expect(1);
  const own = row[call.engine];
  if (own) {
    for (let turn = 1; turn < call.engines; turn++) pass.send(OWN, engineAt(call, turn));
    store(OWN, own);
  }
  arrivals.forEach(({ slot, piece }, index) => {
    store(slot, piece);
    expect(index + 2);
  });
};
