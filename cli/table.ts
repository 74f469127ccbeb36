import { printable } from "../core/platform/text.js";

/** Aligns rows into columns. A column whose cells after the first row all start with a digit is set to the right. */
export function formatTable(rows: readonly (readonly string[])[]): string {
  const cells = rows.map((row) => row.map(printable));
  const columns = (cells[0] ?? []).map((_, index) => {
    const column = cells.map((row) => row[index] ?? "");
    const numeric = column.length > 1 && column.slice(1).every((cell) => /^(\d[\d.,]*( ?[^\d.:]*)|-)$/.test(cell));
    return { width: Math.max(...column.map((cell) => cell.length)), numeric };
  });
  const line = (row: string[]): string =>
    columns
      .map(({ width, numeric }, index) =>
        numeric ? (row[index] ?? "").padStart(width) : (row[index] ?? "").padEnd(width),
      )
      .join("  ")
      .trimEnd();
  return cells.map(line).join("\n");
}
