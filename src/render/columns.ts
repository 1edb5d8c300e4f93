import { widthOf } from "./width.js";

/** A cell wider than this pushes its own row along, and leaves the other rows alone. */
const WIDEST = 100;

/**
 * Lines with their cells aligned. Cells may be coloured. The columns in `right` are aligned to the
 * right.
 */
export function columns(rows: string[][], right: number[] = []): string[] {
  const sizes = rows.map((row) => row.map((cell) => widthOf(cell)));
  const widths: number[] = [];
  for (const row of sizes) {
    for (const [i, size] of row.entries())
      widths[i] = Math.max(widths[i] ?? 0, size > WIDEST ? 0 : size);
  }
  return rows.map((row, r) => {
    const cells = row.map((cell, i) => {
      const padding = " ".repeat(Math.max(0, widths[i]! - sizes[r]![i]!));
      return right.includes(i) ? padding + cell : cell + padding;
    });
    return cells
      .filter((cell) => cell !== "")
      .join("  ")
      .trimEnd();
  });
}
