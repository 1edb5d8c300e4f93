// An Illumina sample sheet is several tables, each below a line such as [Header] or [Data].
import { didYouMean, quoted } from "../../pipeline/place.js";
import { emptyGrid, type Grid, sheetError, usedWidth } from "./grid.js";

/** Gives the section that is named, or else the one data section, or a file with none as it is. */
export function pickSection(grid: Grid, file: string, wanted: string | undefined): Grid {
  const starts = grid.rows.slice(0, 5).some(sectionName)
    ? grid.rows.flatMap((row, i) => (sectionName(row) ? i : []))
    : [];
  const names = starts.map((index) => sectionName(grid.rows[index]!)!);
  const data = names.filter((name) => /data$/i.test(name));
  // A cell such as [a] in a single column starts no section.
  if (starts[0] !== 0 && data.length === 0) {
    if (wanted === undefined) return grid;
    throw sheetError(
      file,
      undefined,
      `has no sections, so none named ${quoted(wanted)}`,
      "remove section:",
    );
  }
  const name = choose(
    file,
    "section",
    names,
    wanted?.replace(/^\[(.*)\]$/, "$1"),
    data.length > 0 ? data : names,
  );
  const at = names.indexOf(name);
  const again = names.findIndex(
    (other, index) => index > at && other.toLowerCase() === name.toLowerCase(),
  );
  if (again >= 0)
    throw sheetError(
      file,
      grid.lines[starts[again]!],
      `a second section named ${quoted(name)}`,
      "keep one",
    );
  const [from, to] = [starts[at]! + 1, starts[at + 1] ?? grid.rows.length];
  if (from === to) throw sheetError(file, grid.lines[from - 1], `section ${quoted(name)} is empty`);
  return {
    ...grid,
    comments: emptyGrid().comments,
    rows: grid.rows.slice(from, to),
    lines: grid.lines.slice(from, to),
  };
}

function sectionName(row: string[]): string | undefined {
  return usedWidth(row) === 1 ? /^\[([\w -]+)\]$/.exec(row[0]!)?.[1] : undefined;
}

/** Gives the name that `section` matches in any case, or without that key the only `likely` one. */
export function choose(
  file: string,
  kind: "section" | "worksheet",
  names: string[],
  wanted: string | undefined,
  likely: string[],
): string {
  if (wanted === undefined) {
    if (new Set(likely).size === 1) return likely[0]!;
    const hint = "pick one with section: NAME beside the file";
    throw sheetError(
      file,
      undefined,
      `has several ${kind}s with data: ${likely.map(quoted).join(", ")}`,
      hint,
    );
  }
  const found = names.find((name) => name.toLowerCase() === wanted.toLowerCase());
  if (found !== undefined) return found;
  const message = `has no ${kind} named ${quoted(wanted)}${didYouMean(wanted, names)}`;
  throw sheetError(file, undefined, message, `it has ${names.map(quoted).join(", ")}`);
}
