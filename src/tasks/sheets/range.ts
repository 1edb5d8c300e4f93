import type { CellRange } from "../../pipeline/sheet-layout.js";
import { addRow, emptyGrid, type Grid, type Rows } from "./grid.js";

/** The cells of a grid that lie in a range. Rows keep their line numbers. */
export function crop(grid: Grid, range: CellRange): Grid {
  const cropped: Grid = { ...grid, ...emptyGrid() };
  const inRange = ({ rows, lines }: Rows, isComment: boolean) =>
    lines
      .map((line, index) => ({ line, cells: rows[index]!, isComment }))
      .filter(({ line }) => line >= range.top && line <= range.bottom);
  // In a worksheet, a "#" in a cell to the left of the range does not make its row a comment.
  const keepsComments = grid.delimiter !== undefined || range.left === 0;
  const all = [...inRange(grid, false), ...inRange(grid.comments, keepsComments)];
  for (const { line, cells, isComment } of all.sort((a, b) => a.line - b.line))
    addRow(isComment ? cropped.comments : cropped, cells.slice(range.left, range.right + 1), line);
  return cropped;
}
