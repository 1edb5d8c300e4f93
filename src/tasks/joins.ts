// Joins a sheet to a table, and says which rows have no match.
import type { Unmatched } from "../pipeline/model.js";
import { quoted } from "../pipeline/place.js";
import { BadValue } from "./sequences.js";
import { firstRow, MAX_TASKS, rowKey, rowsOf, Table } from "./table.js";

const MAX_NAMED = 5;

/** `mismatch` names the rows that have no match, if there are any. Throws BadValue. */
export function join(
  table: Table,
  sheet: Table,
  keys: string[],
  unmatched: Unmatched | undefined,
): { joined: Table; mismatch: string | undefined } {
  const pairs = pairRows(table, sheet, keys);
  const alone = (side: 0 | 1, of: Table): number[] =>
    pairs.flatMap((pair) => (pair[1 - side]! < 0 && !isBlank(of, pair[side]) ? [pair[side]] : []));
  const [missing, extra] = [alone(0, table), alone(1, sheet)];
  const clauses = [
    missing.length > 0 && `has no row for ${nameRows(table, keys, missing)}`,
    extra.length > 0 && `has ${nameRows(sheet, keys, extra)}, which the table that it joins lacks`,
  ].filter(Boolean);
  const mismatch = clauses.length > 0 ? clauses.join(", and ") : undefined;

  const kept = unmatched === "drop" ? pairs.filter(([a, b]) => a >= 0 && b >= 0) : pairs;
  if (mismatch && unmatched === "error") throw new BadValue(mismatch);
  if (mismatch && kept.length === 0) throw new BadValue(`matches no row: it ${mismatch}`);
  // An empty table keeps its one row of empty cells.
  if (kept.length === 0) kept.push([-1, -1]);

  const columns = new Map(table.pick(kept.map(([row]) => row)));
  for (const [name, cells] of sheet.pick(kept.map(([, row]) => row))) {
    columns.set(name, columns.get(name)?.map((cell, row) => cell || cells[row]!) ?? cells);
  }
  return { joined: new Table(kept.length, columns), mismatch };
}

/** The rows of a full outer join. A row without a match is paired with -1. */
function pairRows(left: Table, right: Table, keys: string[]): [number, number][] {
  const leftKeys = keys.map(left.column, left);
  const rightKeys = keys.map(right.column, right);
  const groups = right.partition(keys);
  const byKey = new Map<string, number>();
  for (let g = 0; g < groups.count; g++) byKey.set(rowKey(rightKeys, firstRow(groups, g)), g);
  const matched = new Uint8Array(groups.count);
  const pairs: [number, number][] = [];
  for (let row = 0; row < left.size; row++) {
    const hasKey = leftKeys.every((cells) => cells[row] !== "");
    const group = hasKey ? byKey.get(rowKey(leftKeys, row)) : undefined;
    if (group !== undefined) matched[group] = 1;
    for (const partner of group === undefined ? [-1] : rowsOf(groups, group)) {
      pairs.push([row, partner]);
    }
    if (pairs.length > MAX_TASKS) throw new BadValue("would have too many rows after its join");
  }
  for (let row = 0; row < right.size; row++) {
    if (!matched[groups.groupOf[row]!]) pairs.push([-1, row]);
  }
  return pairs;
}

function isBlank(table: Table, row: number): boolean {
  for (const cells of table.columns.values()) if (cells[row] !== "") return false;
  return true;
}

/** `sample "S3", "S4" and 12 more` */
function nameRows(table: Table, keys: string[], rows: number[]): string {
  const columns = keys.map(table.column, table);
  const values = [...new Set(rows.map((row) => rowKey(columns, row)))];
  const shown = values.slice(0, MAX_NAMED).map((key) => key.split("\0").map(quoted).join("+"));
  const more = values.length > MAX_NAMED ? ` and ${values.length - MAX_NAMED} more` : "";
  return `${keys.join("+")} ${shown.join(", ")}${more}`;
}
