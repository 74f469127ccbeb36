// The ranks' calls in Chrome's trace format, which Perfetto opens. A rank is a process there.
import { type RankRecord, nameOf } from "./records.js";

const MICROSECOND = 1000;

function* eventsOf({ rank, rows, labels, events, isTraceCut }: RankRecord): Generator<object> {
  if (events.length === 0) return;
  const where = { pid: rank + 1, tid: rank + 1 };
  yield { ...where, ph: "M", name: "process_name", args: { name: `rank ${rank}` } };
  // Calls from several threads may overlap in time, but events on one track must not.
  const trackEnds: number[] = [];
  for (const [index, [row, start, end, bytes, isRequest]] of events.entries()) {
    const { call, label } = rows[row]!;
    const args = label ? { bytes, communicator: nameOf(labels[label]!) } : {};
    const event = { ...where, name: call, ts: start / MICROSECOND, args };
    if (isRequest) {
      const request = { ...event, cat: "request", id2: { local: String(index) } };
      yield { ...request, ph: "b" };
      yield { ...request, ph: "e", ts: end / MICROSECOND, args: {} };
    } else {
      const free = trackEnds.findIndex((trackEnd) => trackEnd <= start);
      const track = free < 0 ? trackEnds.length : free;
      trackEnds[track] = end;
      yield { ...event, tid: where.tid + 1000 * track, cat: "call", ph: "X", dur: (end - start) / MICROSECOND };
    }
  }
  if (isTraceCut) yield { ...where, ph: "i", s: "p", name: "the trace is full", ts: events.at(-1)![2] / MICROSECOND };
}

/** Yields the trace in pieces, so that only one rank's events are in memory. */
export async function* formatTrace(records: AsyncIterable<RankRecord>): AsyncGenerator<string> {
  let separator = "";
  yield '{"displayTimeUnit":"ns","traceEvents":[';
  for await (const record of records) {
    let text = "";
    for (const event of eventsOf(record)) {
      text += `${separator}\n${JSON.stringify(event)}`;
      separator = ",";
      if (text.length < 2 ** 16) continue;
      yield text;
      text = "";
    }
    yield text;
  }
  yield "\n]}\n";
}
