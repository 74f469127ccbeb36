// A symbol stands for one element. It is a number that packs a term (whose inputs went into it, and how they were
// reduced) with the index that it had in those inputs. Equal terms have equal numbers, so `===` means "the same bits".

const INDEXES = 2 ** 26;

export const symbolOf = (term: number, index: number) => term * INDEXES + index;
export const termOf = (symbol: number) => Math.floor(symbol / INDEXES);
export const indexOf = (symbol: number) => symbol - termOf(symbol) * INDEXES;

/** Terms below `size` are the ranks' inputs. */
export class Terms {
  private readonly known = new Map<number, number>();
  /** Each is the two operands of a reduction, or a finished term and minus the number of ranks it was told of. */
  private readonly parts: [number, number][] = [];

  constructor(private readonly size: number) {}

  /** Commutative, but not associative. */
  reduce(a: number, b: number) {
    return this.intern(Math.min(a, b), Math.max(a, b));
  }

  finish(term: number, ranks: number) {
    return this.intern(term, -ranks);
  }

  /** What was finished, and as how many ranks; undefined if the term is unfinished. */
  finished(term: number) {
    if (term < this.size) return undefined;
    const part = this.parts[term - this.size]!;
    return part[1] < 0 ? { sum: part[0], ranks: -part[1] } : undefined;
  }

  /** The ranks reduced into an unfinished term, ascending, each as often as it was. */
  contributors(term: number) {
    const ranks: number[] = [];
    for (const pending = [term]; pending.length > 0;) {
      const next = pending.pop()!;
      if (next < this.size) ranks.push(next);
      else pending.push(...this.parts[next - this.size]!);
    }
    return ranks.sort((a, b) => a - b);
  }

  private intern(a: number, b: number) {
    const key = a * INDEXES + b;
    if (!this.known.has(key)) this.known.set(key, this.size + this.parts.push([a, b]) - 1);
    return this.known.get(key)!;
  }
}
