// The parameters and sheets that a run's tasks ran under.
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import type { VarSource, VarText } from "../pipeline/model.js";
import {
  namedBySource,
  namesOf,
  usesOf,
  withoutAllPrefix,
  writtenText,
} from "../pipeline/references.js";
import type { JobArray } from "../store/model.js";
import { errorCode, InputError } from "../system/errors.js";
import { isSecretName } from "../system/secrets.js";
import { type Columns, type FileSource, SourceReader } from "../tasks/file-cache.js";
import type { Parameter, Sheet, Variables } from "./methods.js";
import { type Submitted, shown } from "./submitted.js";

const TSV_ESCAPES: Record<string, string> = { "\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r" };

type ParameterValues = Pick<Parameter, "form" | "values" | "isRandom">;

/** One definition of a variable, and the steps whose tasks depended on it. */
interface Use {
  source: VarSource;
  submitted: Submitted;
  steps: Set<number>;
}

export async function variablesOf(
  workdir: string,
  ran: [JobArray, Submitted][],
  latest: Submitted | undefined,
): Promise<Variables> {
  const parameters = new Map<string, Parameter>();
  const sheets = new Map<string, Sheet>();
  for (const { source, submitted, steps } of usesIn(ran, latest)) {
    if (source.kind === "sheet" || source.kind === "lines") {
      for (const [path, columns] of readingsOf(source, submitted)) {
        const sheet = sheetOf(source.name, path, columns);
        const key = JSON.stringify([source.name, path, sheet.tableChecksum]);
        if (!sheets.has(key))
          sheet.fileChecksum = await fileChecksum(workdir, source, path, sheet.tableChecksum);
        addSteps(sheets, key, sheet, steps);
      }
    } else if (source.kind === "table") {
      const columns: Columns = source.columns.map((name, i) => [
        name,
        source.rows.map((row) => textOf(row[i]!, submitted)),
      ]);
      const sheet = sheetOf(source.name, null, columns);
      addSteps(sheets, JSON.stringify([source.name, sheet.tableChecksum]), sheet, steps);
    } else {
      const overridden = submitted.overridden.has(source.name);
      const described = { name: source.name, ...valuesOf(source, submitted) };
      addSteps(
        parameters,
        JSON.stringify(described),
        { ...described, overridden, steps: [] },
        steps,
      );
    }
  }
  return { parameters: [...parameters.values()], sheets: [...sheets.values()] };
}

function addSteps<T extends { steps: number[] }>(
  known: Map<string, T>,
  key: string,
  item: T,
  steps: Set<number>,
): void {
  const kept = known.get(key) ?? item;
  kept.steps = [...new Set([...kept.steps, ...steps])].sort((a, b) => a - b);
  known.set(key, kept);
}

/**
 * In the order of the pipeline's `vars`. A value that was replaced before any result depended on it
 * is left out. A variable that no task used, such as one that switches a job off, has its last
 * value.
 */
function usesIn(ran: [JobArray, Submitted][], latest: Submitted | undefined): Use[] {
  const byName = new Map<string, Use[]>(latest?.pipeline.sources.map(({ name }) => [name, []]));
  const seen = new Set<string>();
  for (const [{ job, step, varOverrides }, submitted] of ran) {
    const key = JSON.stringify([job, step.number, varOverrides]);
    if (seen.has(key)) continue;
    seen.add(key);
    for (const source of sourcesBehind(job, submitted)) {
      const uses = byName.get(source.name) ?? [];
      const use = uses.find((other) => other.submitted === submitted);
      if (use) use.steps.add(step.number);
      else uses.push({ source, submitted, steps: new Set([step.number]) });
      byName.set(source.name, uses);
    }
  }
  for (const source of latest?.pipeline.sources ?? []) {
    const uses = byName.get(source.name)!;
    if (uses.length === 0) uses.push({ source, submitted: latest!, steps: new Set() });
  }
  return [...byName.values()].flat();
}

/** The sources of the variables that a job names, and those that they are made from. */
function sourcesBehind(jobName: string, submitted: Submitted): Set<VarSource> {
  const { jobs, sources } = submitted.pipeline;
  const given = sources.map((source) => {
    const columns = readingsOf(source, submitted).flatMap(([, read]) => read.map(([name]) => name));
    return { source, names: new Set([...namesOf(source), ...columns]) };
  });
  const uses = jobs.filter(({ name }) => name === jobName).flatMap(usesOf);
  const wanted = new Set(uses.map(({ name }) => withoutAllPrefix(name)));
  const found = new Set<VarSource>();
  // A loop over a Set also visits what is added to it on the way.
  for (const name of wanted) {
    for (const { source } of given.filter(({ names }) => names.has(name))) {
      found.add(source);
      for (const used of namedBySource(source)) wanted.add(withoutAllPrefix(used.name));
    }
  }
  return found;
}

/** A source is read once for each row that its path depends on. */
function readingsOf(source: VarSource, { readings }: Submitted): [path: string, Columns][] {
  if (source.kind !== "sheet" && source.kind !== "lines" && source.kind !== "glob") return [];
  return Object.entries(readings).flatMap(([key, columns]): [string, Columns][] => {
    const [kind, name, path] = JSON.parse(key) as [string, string, string];
    return kind === source.kind && name === source.name ? [[path, columns]] : [];
  });
}

function textOf(varText: VarText, { singleValues }: Submitted): string {
  return writtenText(varText, singleValues);
}

function valuesOf(
  source: Exclude<VarSource, { kind: "sheet" | "lines" | "table" }>,
  submitted: Submitted,
): ParameterValues {
  const text = (varText: VarText): string => shown(source.name, textOf(varText, submitted));
  const described = (form: string): ParameterValues => ({ form, values: [] });
  switch (source.kind) {
    case "value":
      return { form: null, values: [text(source.value)] };
    case "list":
      return { form: null, values: source.values.map(text) };
    case "required":
      return { form: null, values: [] };
    case "glob": {
      const paths = readingsOf(source, submitted).flatMap(([, columns]) => columns[0]?.[1] ?? []);
      return { form: `glob: ${text(source.pattern)}`, values: paths };
    }
    case "range": {
      const step = source.step ? `, step: ${text(source.step)}` : "";
      return described(`from: ${text(source.from)}, to: ${text(source.to)}${step}`);
    }
    case "blocks":
      return described(`total: ${text(source.total)}, size: ${text(source.size)}`);
    case "random": {
      const { count, range } = source;
      const ends = range ? `, from: ${text(range.from)}, to: ${text(range.to)}` : "";
      const scale = range?.log ? ", scale: log" : "";
      const each = source.each ? `, each: [${source.each.map(({ name }) => name).join(", ")}]` : "";
      return { ...described(`random: ${text(count)}${each}${ends}${scale}`), isRandom: true };
    }
  }
}

function sheetOf(name: string, path: string | null, columns: Columns): Sheet {
  const names = columns.map(([column]) => column);
  const rows = (columns[0]?.[1] ?? []).map((_cell, row) => columns.map(([, cells]) => cells[row]!));
  const hash = createHash("sha256");
  for (const row of [names, ...rows]) {
    const cells = row.map((cell) => cell.replace(/[\\\t\n\r]/g, (found) => TSV_ESCAPES[found]!));
    hash.update(`${cells.join("\t")}\n`);
  }
  const tableChecksum = hash.digest("hex");
  const masked = names.some(isSecretName)
    ? rows.map((row) => row.map((cell, nth) => shown(names[nth]!, cell)))
    : rows;
  return { name, path, columns: names, rows: masked, tableChecksum, fileChecksum: null, steps: [] };
}

/**
 * A step stores a sheet's table and not its bytes, so the file counts only if it gives that table.
 */
async function fileChecksum(
  workdir: string,
  source: FileSource,
  path: string,
  tableChecksum: string,
): Promise<string | null> {
  try {
    const columns = await new SourceReader(workdir, () => ({}), false).read(
      source,
      path,
      undefined,
    );
    if (sheetOf(source.name, path, columns).tableChecksum !== tableChecksum) return null;
    return createHash("sha256")
      .update(readFileSync(resolve(workdir, path)))
      .digest("hex");
  } catch (error) {
    if (error instanceof InputError || errorCode(error) !== undefined) return null;
    throw error;
  }
}
