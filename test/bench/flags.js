// The values of benchmarks' flags.

export const text = (value) => ({ type: "string", default: value });

/** The names in a flag's list, which must all be among `known`. */
export function namesIn(values, flag, known) {
  const names = values[flag].split(",");
  if (names.every((name) => known.includes(name))) return names;
  throw new Error(`--${flag} takes some of ${known.join(",")}`);
}

export function countIn(values, flag, least = 1) {
  if (/^\d{1,4}$/.test(values[flag]) && values[flag] >= least) return Number(values[flag]);
  throw new Error(`--${flag} takes a number from ${least} to 9999`);
}

/** The values of --env, which may be given many times. */
export function variablesIn({ env = [] }) {
  if (env.every((variable) => /^\w+=/.test(variable))) return env;
  throw new Error("--env takes NAME=VALUE");
}
