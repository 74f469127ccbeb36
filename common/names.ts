/** An enum's value as users spell it: "f32", "sum", "reduce-scatter". */
export function nameOf(names: Record<number, string>, value: number): string {
  return names[value]?.toLowerCase().replaceAll("_", "-") ?? `unknown (${value})`;
}
