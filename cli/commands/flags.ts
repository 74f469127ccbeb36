// Parsers for the values of flags.
import { InvalidArgumentError } from "commander";

type Parser = (text: string) => number;

const UNIT_SECONDS: Record<string, number> = { "": 1, s: 1, m: 60, h: 3600, d: 86_400 };

/** Parses a flag that may be repeated. */
export const collect = (value: string, earlier: string[] = []): string[] => [...earlier, value];

const inRange =
  (noun: string, pattern: RegExp) =>
  (least: number, most = Infinity): Parser =>
  (text) => {
    const value = pattern.test(text) ? Number(text) : NaN;
    if (Number.isFinite(value) && value >= least && value <= most) return value;
    throw new InvalidArgumentError(`Give a ${noun} from ${least} ${most === Infinity ? "up" : `to ${most}`}.`);
  };

export const number = inRange("number", /\d/);
export const decimal = inRange("number", /^\d*\.?\d+$/);
export const wholeNumber = inRange("whole number", /^\d+$/);

/** Parses a time such as 90, 90s, 15m, 2h or 1d into seconds. */
export const duration =
  (maxDays = Infinity): Parser =>
  (text) => {
    const [, count, unit = ""] = /^(\d+(?:\.\d+)?)([smhd]?)$/.exec(text.toLowerCase()) ?? [];
    const seconds = Number(count) * UNIT_SECONDS[unit]!;
    if (seconds > 0 && seconds <= maxDays * UNIT_SECONDS.d!) return seconds;
    const limit = maxDays === Infinity ? "" : ` and up to ${maxDays}d`;
    throw new InvalidArgumentError(`Give a time above 0${limit}: seconds, or as in 90s, 15m, 2h or 1d.`);
  };
