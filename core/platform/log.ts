import { pino, destination, stdTimeFunctions, type Logger } from "pino";

export type Log = Logger;

/** JSON lines on stderr. Users' text goes in fields, so it cannot forge a line. */
export function createLog(level: string): Log {
  const options = {
    level,
    base: undefined,
    timestamp: stdTimeFunctions.isoTime,
    formatters: { level: (label: string) => ({ level: label }) },
  };
  return pino(options, destination({ dest: 2, sync: true }));
}
