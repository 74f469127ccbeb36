// Allocates the pool's space. The region files form one address range, laid end to end.

export type Extent = readonly [start: number, length: number];

export const sizeOf = (extents: readonly Extent[]): number => extents.reduce((sum, [, length]) => sum + length, 0);

export const inOrder = (extents: readonly Extent[]): Extent[] => extents.toSorted(([a], [b]) => a - b);

export class Space {
  /** Sorted by start. Adjacent gaps are merged. */
  private gaps: Extent[] = [];

  constructor(
    readonly total: number,
    taken: readonly Extent[],
  ) {
    let at = 0;
    for (const [start, length] of [...inOrder(taken), [total, 0] as const]) {
      if (start > at) this.gaps.push([at, start - at]);
      at = start + length;
    }
  }

  get free(): number {
    return sizeOf(this.gaps);
  }

  /** `bytes` must not exceed `free`. Returns one extent if a gap is large enough, and otherwise several. */
  take(bytes: number): Extent[] {
    const { gaps } = this;
    const fitting = gaps.findIndex(([, length]) => length >= bytes);
    const first = Math.max(fitting, 0);
    let last = first;
    while (gaps[last]![1] < bytes) bytes -= gaps[last++]![1];
    const [start, length] = gaps[last]!;
    const rest: Extent[] = length > bytes ? [[start + bytes, length - bytes]] : [];
    return gaps.splice(first, last - first + 1, ...rest).with(-1, [start, bytes]);
  }

  release(extents: readonly Extent[]): void {
    const gaps: [number, number][] = [];
    for (const [start, length] of inOrder([...this.gaps, ...extents])) {
      const before = gaps.at(-1);
      if (before && before[0] + before[1] === start) before[1] += length;
      else gaps.push([start, length]);
    }
    this.gaps = gaps;
  }
}
