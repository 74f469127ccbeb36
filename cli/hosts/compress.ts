// Compresses a list of host names into ranges, in Slurm's syntax or the shell's.

interface Run {
  readonly low: string;
  high: string;
}

/** Names that differ only in their last number. A name with no number has no runs. */
interface Family {
  readonly prefix: string;
  readonly suffix: string;
  readonly runs: Run[];
}

function familiesOf(names: readonly string[]): Family[] {
  const families = new Map<string, Family & { numbers: string[] }>();
  for (const name of new Set(names)) {
    // An IPv6 address is left whole, and a port stays in the suffix.
    const [, prefix = name, number, suffix = ""] = /^([\w.-]*?)(\d{1,15})([A-Za-z_.-]*(?::\d+)?)$/.exec(name) ?? [];
    const key = JSON.stringify([prefix, suffix, number === undefined]);
    if (!families.has(key)) families.set(key, { prefix, suffix, runs: [], numbers: [] });
    if (number !== undefined) families.get(key)!.numbers.push(number);
  }
  for (const { numbers, runs } of families.values()) {
    for (const number of numbers.sort((a, b) => a.length - b.length || Number(a) - Number(b))) {
      const last = runs.at(-1);
      // The lower bound's digits set the padding.
      if (last && number === String(Number(last.high) + 1).padStart(last.low.length, "0")) last.high = number;
      else runs.push({ low: number, high: number });
    }
  }
  return [...families.values()];
}

/** Such as "n[01-04,07],login". */
export function compressHostList(names: readonly string[]): string {
  const items = familiesOf(names).map(({ prefix, suffix, runs }) => {
    const ranges = runs.map(({ low, high }) => (low === high ? low : `${low}-${high}`)).join(",");
    return prefix + (/\D/.test(ranges) ? `[${ranges}]` : ranges) + suffix;
  });
  return items.join(",");
}

/** Such as "n{01..04} n07 login", for bash or zsh. Host lists admit no character that a shell would read. */
export function braceHostList(names: readonly string[]): string {
  const words = familiesOf(names).flatMap(({ prefix, suffix, runs }) =>
    runs.length === 0
      ? prefix
      : runs.map(({ low, high }) => prefix + (low === high ? low : `{${low}..${high}}`) + suffix),
  );
  return words.join(" ");
}
