// Turns the cells of a header into the names of variables.
import { groupBy } from "../../system/collections.js";

export interface ColumnNames {
  columns: string[];
  /** For each name that several cells of the header give: the names of those columns. */
  repeated: Map<string, string[]>;
}

/** `Sample ID` is `sample_id`, and `Größe (µl)` is `grosse_ul`. The result may be empty. */
export function variableName(cell: string): string {
  const lower = cell.toLowerCase().replaceAll("ß", "ss").replace(/[µμ]/g, "u");
  const unaccented = lower.normalize("NFKD").replace(/\p{M}/gu, "");
  return unaccented
    .replace(/[^a-z0-9_]+/g, " ")
    .trim()
    .replace(/ /g, "_")
    .replace(/^_+/, "");
}

/** Columns that would share a name are numbered, and none of them keeps the name itself. */
export function nameColumns(cells: string[]): ColumnNames {
  const columns = cells.map((cell, index) => {
    const name = variableName(cell);
    return /^(?!all_)[a-z]/.test(name) ? name : `column_${name || index + 1}`;
  });
  const taken = new Set(columns);
  const repeated = new Map<string, string[]>();
  for (const [name, indexes] of groupBy([...columns.keys()], (index) => columns[index]!)) {
    if (indexes.length === 1) continue;
    // A name that starts with "all_" would be taken for an array.
    let prefix = name === "all" ? "column_all_" : `${name}_`;
    while (indexes.some((_, nth) => taken.has(`${prefix}${nth + 1}`))) prefix += "_";
    const names = indexes.map((_, nth) => `${prefix}${nth + 1}`);
    for (const [nth, numbered] of names.entries()) {
      columns[indexes[nth]!] = numbered;
      taken.add(numbered);
    }
    repeated.set(name, names);
  }
  return { columns, repeated };
}
