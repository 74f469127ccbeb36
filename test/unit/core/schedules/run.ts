// Runs all engines' programs together, under exactly the rules of core/native/plane/execution/executor.cc and eager.h.
import {
  type EagerStep,
  type Pass,
  SLOTS_PER_PASS,
  type Step,
  type Transfer,
} from "../../../../core/schedules/schedule.js";
import { type Decoded, passesOf } from "./decode.js";
import { type Contents, demand, type Machine, Slots } from "./machine.js";
import type { Random } from "./random.js";

/** Returns the bytes published. */
export function runEager(machine: Machine, programs: readonly Decoded[]) {
  const parts = programs.map((): Contents => ({ cells: [], wide: false }));
  const run = (engine: number, isOpen: boolean) => {
    const { blocks, slotBytes } = programs[engine]!;
    const steps = blocks[isOpen ? 0 : 1]!.steps as EagerStep[];
    const slots = new Slots(machine, slotBytes);
    for (const step of steps) {
      switch (step.kind) {
        case "load":
          machine.load(slots, step)();
          break;
        case "store":
          // The round may yet find that the ranks disagree, and then no buffer may have changed.
          demand(!isOpen, "store before the round");
          machine.store(slots, step);
          break;
        case "publish": {
          demand(isOpen, "publish after the round");
          const { cells, wide } = slots.read(step.slot, step.bytes);
          const part = parts[engine]!;
          demand(part.cells.length === 0 || part.wide === wide, "a part of mixed widths");
          parts[engine] = { cells: part.cells.concat(cells), wide };
          break;
        }
        case "collect": {
          demand(!isOpen, "collect before the round");
          demand(parts[step.engine], "the part of no engine");
          const run = machine.slice(parts[step.engine]!, step.offset, step.bytes);
          if (step.at === 0) slots.set(step.slot, run);
          else {
            const held = slots.get(step.slot);
            demand(step.at === machine.bytesOf(held), "a collect leaves a gap or overlaps another");
            demand(held.wide === run.wide, "a slot of mixed widths");
            held.cells.push(...run.cells);
            slots.set(step.slot, held);
          }
          break;
        }
        default:
          machine.compute(slots, step);
      }
    }
  };
  for (const isOpen of [true, false]) for (const engine of programs.keys()) run(engine, isOpen);
  return parts.reduce((sum, part) => sum + machine.bytesOf(part), 0);
}

/** One end of a message. `finish` is set once the step has been issued. */
interface End {
  readonly pass: Running;
  readonly step: Transfer;
  finish?: () => void;
}

interface Message {
  send?: End;
  receive?: End;
}

interface Running {
  readonly engine: number;
  readonly steps: Pass;
  /** Its slots are not the group's reserve. */
  readonly borrowed: boolean;
  readonly slots: Slots;
  /** By the index of the step. */
  readonly messages: Message[];
  /** Unfinished steps: by slot, then loads, then all. */
  readonly readers: number[];
  readonly writers: number[];
  loads: number;
  unfinished: number;
  /** By slot: nothing but loads has touched it since it was last started afresh. */
  readonly filling: boolean[];
  next: number;
}

/**
 * Runs one stripe alone, and returns the bytes sent between engines. `random` picks the order in which copies and
 * transfers finish, and whether an engine gets staging for more than one pass.
 */
export function runStripe(
  machine: Machine,
  programs: readonly Decoded[],
  stripe: number,
  window: number,
  random: Random,
) {
  const engines = programs.map((program) => ({
    passes: passesOf(program, stripe),
    running: new Set<Running>(),
    reserveTaken: false,
    extraPassOdds: random.pick([0, 0.5, 1, 1]),
    /** Messages so far, by peer. */
    numbers: { send: new Map<number, number>(), receive: new Map<number, number>() },
  }));
  // By sender, receiver and number: the messages of which only one end is known yet.
  const unmatched = new Map<number, Message>();
  const finishable: (() => void)[] = [];
  let sentBytes = 0;

  /** Each end numbers its messages by itself, as its pass starts. */
  function match(end: End) {
    const { pass, step } = end;
    demand(step.peer !== pass.engine && engines[step.peer], "no such peer");
    const numbers = engines[pass.engine]!.numbers[step.kind];
    const number = numbers.get(step.peer) ?? 0;
    numbers.set(step.peer, number + 1);
    const [from, to] = step.kind === "send" ? [pass.engine, step.peer] : [step.peer, pass.engine];
    const key = (number * engines.length + from) * engines.length + to;
    const message = unmatched.get(key) ?? {};
    if (!unmatched.delete(key)) unmatched.set(key, message);
    message[step.kind] = end;
    return message;
  }

  function startPasses(engine: number) {
    const state = engines[engine]!;
    const { passes, running, extraPassOdds } = state;
    while (running.size < window && (!state.reserveTaken || random.next() < extraPassOdds)) {
      const steps = passes.next().value;
      if (!steps) return;
      const pass: Running = {
        engine,
        steps,
        borrowed: state.reserveTaken,
        slots: new Slots(machine, programs[engine]!.slotBytes),
        messages: [],
        readers: new Array(SLOTS_PER_PASS).fill(0),
        writers: new Array(SLOTS_PER_PASS).fill(0),
        loads: 0,
        unfinished: 0,
        filling: [],
        next: 0,
      };
      for (const step of steps) pass.messages.push("peer" in step ? match({ pass, step }) : {});
      state.reserveTaken = true;
      running.add(pass);
      advance(pass);
    }
  }

  /** Executor::MustWait. */
  function isHeld({ readers, writers, loads }: Running, step: Step) {
    if (step.kind === "send") return writers[step.slot]! > 0;
    if (step.kind === "store") return writers[step.slot]! > 0 || loads > 0;
    if (step.kind === "load" && step.at > 0) return false;
    return readers[step.slot]! + writers[step.slot]! > 0 || ("from" in step && writers[step.from]! > 0);
  }

  function advance(pass: Running) {
    while (pass.next < pass.steps.length && !isHeld(pass, pass.steps[pass.next]!)) issue(pass, pass.next++);
    if (pass.unfinished > 0) return;
    const state = engines[pass.engine]!;
    state.running.delete(pass);
    if (!pass.borrowed) state.reserveTaken = false;
  }

  /** Counts a step as unfinished, and returns what finishes it. */
  function begin(pass: Running, step: Step) {
    const users = step.kind === "send" || step.kind === "store" ? pass.readers : pass.writers;
    const tally = (change: number) => {
      users[step.slot]! += change;
      pass.unfinished += change;
      if (step.kind === "load") pass.loads += change;
    };
    tally(1);
    return () => {
      tally(-1);
      advance(pass);
      startPasses(pass.engine);
    };
  }

  function issue(pass: Running, index: number) {
    const { slots, filling } = pass;
    const step = pass.steps[index]!;
    if (step.kind === "load" && step.at > 0) demand(filling[step.slot], "a load adds to a slot that is in use");
    filling[step.slot] = step.kind === "load";
    switch (step.kind) {
      case "load":
      case "store": {
        // Memory is touched as late as the rules allow, and that may be at once.
        const copy = step.kind === "load" ? machine.load(slots, step) : () => machine.store(slots, step);
        const finish = begin(pass, step);
        finishable.push(() => (copy(), finish()));
        break;
      }
      case "send":
      case "receive": {
        const { send, receive } = pass.messages[index]!;
        (step.kind === "send" ? send : receive)!.finish = begin(pass, step);
        if (!send?.finish || !receive?.finish) break;
        demand(send.step.bytes === receive.step.bytes, "a send and its receive differ in length");
        receive.pass.slots.set(receive.step.slot, send.pass.slots.read(send.step.slot, step.bytes));
        sentBytes += step.bytes;
        finishable.push(send.finish, receive.finish);
        break;
      }
      default:
        machine.compute(slots, step);
    }
  }

  for (const engine of engines.keys()) startPasses(engine);
  // Favouring the newest starves the rest, which finds races that an even choice seldom does.
  const newestOdds = random.pick([0, 0.5, 0.95]);
  while (finishable.length > 0) {
    const index = random.next() < newestOdds ? finishable.length - 1 : random.below(finishable.length);
    const finish = finishable[index]!;
    finishable[index] = finishable.at(-1)!;
    finishable.pop();
    finish();
  }

  const stuck = [...engines.keys()].filter((engine) => engines[engine]!.running.size > 0);
  demand(stuck.length === 0, `deadlock of engines ${stuck.join(", ")}`);
  return sentBytes;
}
