import { JobGraph } from "../pipeline/job-graph.js";
import type { Job, Pipeline, VarSource } from "../pipeline/model.js";
import { didYouMean, problemAt } from "../pipeline/place.js";
import {
  fileNamesOf,
  namedBySource,
  namesOf,
  templatesOf,
  usesOf,
  withoutAllPrefix,
} from "../pipeline/references.js";
import { InputError, type Problem } from "../system/errors.js";
import type { Columns, ProducerResult, SourceReader } from "./file-cache.js";
import { join } from "./joins.js";
import { isHidden, PIPELINE_DIR, PipelineDir } from "./pipeline-dir.js";
import { BadValue, refuseAbove } from "./sequences.js";
import { explainUnknown } from "./sheets/origin.js";
import { evaluate, fill } from "./sources.js";
import { firstRow, product, rowKey, rowsOf, Table } from "./table.js";
import type { RunTimeGlob } from "./task-graph.js";

export interface ReadContext {
  reader: SourceReader;
  /** The run's random salt. */
  salt: string;
  /** The `after` jobs whose sources may be read. */
  ended: ReadonlyMap<string, ProducerResult>;
}

/** A pipeline's `vars`, read into tables. */
export class Variables {
  readonly problems: Problem[] = [];
  readonly tables = new Map<string, Table>();
  /** Variables that cannot be read yet, with the jobs they wait for. */
  readonly pending = new Map<string, string[]>();
  /** The `after` jobs of sheets whose columns are not known. */
  readonly unreadSheets = new Set<string>();
  /** The `after` job of each column that a sheet gave at run time. */
  readonly producedBy = new Map<string, string>();
  /** The sheets and files of lines that no job makes. */
  readonly filesReadAtSubmit = new Set<string>();
  readonly runTimeGlobs: RunTimeGlob[] = [];
  /** A source could not be read, so an unknown name need not be a second mistake. */
  hasErrors = false;
  /** For a variable that extends a table: the variables it was drawn for. */
  readonly #parentVars = new Map<string, string[]>();
  /** The `after` jobs of sheets that turned out to have not even a header. */
  #headerlessSheets: string[] = [];
  /** Lists written `[]`, and the variables that come from them. Their emptiness is no mistake. */
  readonly #emptyOnPurpose = new Set<string>();
  /** Set once it is clear that the pipeline has no `pipeline_dir` of its own. */
  #pipelineDir: PipelineDir | undefined;
  readonly #pipeline: Pipeline;
  readonly #context: ReadContext;

  private constructor(pipeline: Pipeline, context: ReadContext) {
    this.#pipeline = pipeline;
    this.#context = context;
  }

  static async read(
    pipeline: Pipeline,
    context: ReadContext,
    hasErrors: boolean,
  ): Promise<Variables> {
    const variables = new Variables(pipeline, context);
    variables.hasErrors = hasErrors;
    let left = await variables.#addWhatCanBe(pipeline.sources);
    const hasOwnPipelineDir =
      pipeline.sources.some((source) => namesOf(source).includes(PIPELINE_DIR)) ||
      (variables.tables.has(PIPELINE_DIR) && !variables.producedBy.has(PIPELINE_DIR));
    if (!hasOwnPipelineDir) {
      const pipelineDir = new PipelineDir(pipeline, context.reader.workdir, variables.tables);
      variables.#pipelineDir = pipelineDir;
      left = await variables.#addWhatCanBe(left.map((source) => pipelineDir.inSource(source)));
    }
    while (variables.#fillHeaderlessSheets(left)) left = await variables.#addWhatCanBe(left);
    variables.#explain(left);
    return variables;
  }

  /** The pipeline's jobs, with `${pipeline_dir}` tied to the folder of the file that it is in. */
  jobs(): Job[] {
    const { jobs } = this.#pipeline;
    const pipelineDir = this.#pipelineDir;
    const usesIt = (job: Job): boolean => usesOf(job).some(({ name }) => name === PIPELINE_DIR);
    return pipelineDir ? jobs.map((job) => (usesIt(job) ? pipelineDir.inJob(job) : job)) : jobs;
  }

  knows(name: string): boolean {
    return this.tables.has(name) || this.pending.has(name);
  }

  /** The `after` jobs that a variable comes from, whether or not it has been read yet. */
  producersOf(name: string): string[] {
    const producer = this.producedBy.get(name);
    return this.pending.get(name) ?? (producer === undefined ? [] : [producer]);
  }

  /** The message and hint for a name that is no variable, which may be due to a sheet's header. */
  explain(name: string, message: string = this.unknown(name)): [message: string, hint?: string] {
    return explainUnknown(name, message, this.#context.reader.sheets, this.tables.keys());
  }

  /** The message for a name that is no variable. */
  unknown(name: string): string {
    const sheet = this.#pipeline.sources.find(
      (s) => s.name === name && (s.kind === "sheet" || s.kind === "table"),
    );
    const known = [...this.tables.keys(), ...this.pending.keys()].filter((n) => !isHidden(n));
    if (this.#pipeline.jobs.some((job) => fileNamesOf(job).some((file) => file.name === name))) {
      return `"${name}" names a file, which only that job's scripts, later outputs, keep and temp can use`;
    }
    if (sheet)
      return `"${name}" is a table, not a variable; name one of its columns (known: ${known.slice(0, 12).join(", ")})`;
    // The list shows when a sheet's header was not the row that the user meant.
    const list =
      known.length > 0
        ? ` (known: ${known.slice(0, 12).join(", ")}${known.length > 12 ? ", …" : ""})`
        : "";
    return `no variable named "${name}"${didYouMean(name, known) || list}`;
  }

  /**
   * Returns the sources that use a name which nothing has given. A sheet's columns are known only
   * once it is read, so the order of the sources is found by trying.
   */
  async #addWhatCanBe(sources: VarSource[]): Promise<VarSource[]> {
    for (let left = sources; ; ) {
      const stuck: VarSource[] = [];
      for (const source of left) {
        const isReady = usedBy(source).every((name) => this.knows(withoutAllPrefix(name)));
        if (isReady) await this.#add(source);
        else stuck.push(source);
      }
      if (stuck.length === left.length) return stuck;
      left = stuck;
    }
  }

  /** Once no other sheet can give them, the names that are still unknown are taken for a blank sheet's columns. */
  #fillHeaderlessSheets(stuck: VarSource[]): boolean {
    const producers = this.#headerlessSheets;
    this.#headerlessSheets = [];
    if (this.unreadSheets.size > 0)
      for (const producer of producers) this.unreadSheets.add(producer);
    if (this.unreadSheets.size > 0 || producers.length === 0) return false;
    const uses = this.jobs()
      .flatMap(usesOf)
      .filter(({ kind, name }) => kind !== "script" || name.startsWith("all_"));
    const given = new Set(stuck.flatMap(namesOf));
    const names = [...uses.map(({ name }) => name), ...stuck.flatMap(usedBy)]
      .map(withoutAllPrefix)
      .filter((name) => !this.knows(name) && !given.has(name));
    const table = new Table(1, new Map(names.map((name) => [name, [""]])));
    const producer =
      producers.find((job) => !this.#context.ended.get(job)!.succeeded) ?? producers[0]!;
    for (const name of names) {
      this.tables.set(name, table);
      this.producedBy.set(name, producer);
    }
    return true;
  }

  #explain(stuck: VarSource[]): void {
    const given = new Set(stuck.flatMap(namesOf));
    const missing = (source: VarSource): string[] =>
      usedBy(source)
        .map(withoutAllPrefix)
        .filter((name) => !this.knows(name));
    const circular = stuck.every((source) => missing(source).every((name) => given.has(name)));
    for (const source of stuck) {
      const name = missing(source).find((name) => circular || !given.has(name));
      if (this.unreadSheets.size > 0 && !circular) this.#postpone(source, [...this.unreadSheets]);
      else if (name !== undefined && !this.hasErrors) {
        const [message, hint] = circular
          ? [`"${source.name}" needs "${name}", which cannot be known before it`]
          : this.explain(name);
        const at = templatesOf(source).find((template) =>
          template.names.map(withoutAllPrefix).includes(name),
        )?.at;
        this.problems.push(problemAt(this.#pipeline, at ?? source.at, message, hint));
      }
    }
    this.hasErrors ||= this.problems.some(({ severity }) => severity === "error");
  }

  #postpone(source: VarSource, jobs: string[]): void {
    for (const name of namesOf(source)) this.pending.set(name, jobs);
    if (source.kind === "sheet") for (const job of jobs) this.unreadSheets.add(job);
  }

  async #add(source: VarSource): Promise<void> {
    const after = "after" in source ? source.after : undefined;
    const waitsFor = usedBy(source).flatMap(
      (name) => this.pending.get(withoutAllPrefix(name)) ?? [],
    );
    if (after !== undefined && !this.#context.ended.has(after)) waitsFor.push(after);
    if (waitsFor.length > 0) return this.#postpone(source, [...new Set(waitsFor)]);
    try {
      await this.#build(source, after);
    } catch (error) {
      if (error instanceof BadValue)
        this.problems.push(
          problemAt(this.#pipeline, source.at, `"${source.name}" ${error.message}`),
        );
      else if (error instanceof InputError) {
        for (const p of error.problems)
          this.problems.push(
            p.place?.line
              ? p
              : problemAt(
                  this.#pipeline,
                  source.at,
                  p.place ? `${p.place.file}: ${p.message}` : p.message,
                  p.hint,
                ),
          );
      } else throw error;
      this.hasErrors = true;
    }
  }

  async #build(source: VarSource, after: string | undefined): Promise<void> {
    const used = templatesOf(source).flatMap((template) => template.names);
    const counted = used.filter((name) => name.startsWith("all_"));
    if (counted.some((name) => source.kind !== "blocks" || !source.total.names.includes(name))) {
      throw new BadValue(
        `cannot use \${${counted[0]}}: in "vars", only the total of blocks can count a variable`,
      );
    }
    // Photos that were found for each scan are counted for each scan.
    const drawnFor = used.flatMap((name) =>
      name.startsWith("all_") ? (this.#parentVars.get(withoutAllPrefix(name)) ?? []) : [name],
    );
    const parentVars = [...new Set(drawnFor)].filter((name) => !this.tables.get(name)!.scalar);
    const base = this.#combine(parentVars);
    const identity = source.kind === "random" ? this.#identity(source.name, base) : [];
    const groups = base.partition([...new Set([...parentVars, ...identity])]);
    const identityCells = identity.map(base.column, base);
    const producerResult = after === undefined ? undefined : this.#context.ended.get(after);
    const isCell = (name: string): boolean => parentVars.includes(name);
    const made =
      after ?? used.map((name) => this.producedBy.get(withoutAllPrefix(name))).find(Boolean);
    const results: Columns[] = [];
    let rows = 0;
    for (let group = 0; group < groups.count; group++) {
      const row = firstRow(groups, group);
      const lookUp = (name: string): string => {
        const table = base.columns.has(withoutAllPrefix(name))
          ? base
          : this.tables.get(withoutAllPrefix(name))!;
        const cells = table.column(withoutAllPrefix(name));
        if (!name.startsWith("all_")) return cells[table === base ? row : 0]!;
        const values = table === base ? Array.from(rowsOf(groups, group), (r) => cells[r]) : cells;
        return String(new Set(values.filter(Boolean)).size);
      };
      const origin = `${this.#context.salt}\0${source.name}\0${rowKey(identityCells, row)}`;
      const columns = await evaluate(source, {
        reader: this.#context.reader,
        producerResult,
        lookUp,
        isCell,
        origin,
        onRead: (path) => {
          if (made === undefined) this.filesReadAtSubmit.add(path);
        },
      }).catch((error: unknown) => {
        const where = parentVars.map((name) => `${name}=${lookUp(name)}`).join(", ");
        throw error instanceof BadValue && where
          ? new BadValue(`${error.message} (for ${where})`)
          : error;
      });
      results.push(columns);
      rows += Math.max(1, height(columns)) * (groups.start[group + 1]! - groups.start[group]!);
      refuseAbove(rows, "rows or more");
    }
    if (source.kind === "glob" && after !== undefined) {
      const matches = results.flatMap((columns) => columns[0]?.[1] ?? []);
      this.runTimeGlobs.push({ name: source.name, at: source.at, job: after, matches });
    }
    const isEmptyOnPurpose =
      (source.kind === "list" && source.values.length === 0) ||
      used.some((name) => this.#emptyOnPurpose.has(withoutAllPrefix(name)));
    if (isEmptyOnPurpose) for (const name of namesOf(source)) this.#emptyOnPurpose.add(name);
    else if (made === undefined && results.every((columns) => height(columns) === 0))
      throw new BadValue(emptiness(source));
    const names = [...new Set(results.flatMap((columns) => columns.map(([name]) => name)))];
    const keys = source.kind === "sheet" ? source.join.map(({ name }) => name) : [];
    const clash = names.find((name) => this.knows(name) && !keys.includes(name));
    if (clash !== undefined) {
      const hint = source.kind === "sheet" ? `; rename the column, or add "join: ${clash}"` : "";
      throw new BadValue(`gives the variable "${clash}", which exists already${hint}`);
    }
    if (after !== undefined && names.length === 0) return void this.#headerlessSheets.push(after);
    if (keys.length > 0 && parentVars.length > 0)
      throw new BadValue(`cannot both join a table and be read for each ${parentVars[0]}`);
    const own =
      parentVars.length === 0
        ? newTable(results[0]!, source.kind === "value")
        : extend(base, groups.groupOf, results, names);
    own.distinct = source.kind === "range" && parentVars.length === 0;
    const table = source.kind === "sheet" && keys.length > 0 ? this.#join(source, own, keys) : own;
    for (const name of table.columns.keys()) this.tables.set(name, table);
    for (const name of names.filter((name) => !keys.includes(name))) {
      this.#parentVars.set(
        name,
        source.kind === "value"
          ? parentVars.flatMap((used) => this.#parentVars.get(used) ?? [])
          : parentVars,
      );
      if (made !== undefined) this.producedBy.set(name, made);
    }
  }

  #combine(names: string[]): Table {
    const tables = [...new Set(names.map((name) => this.tables.get(name)!))];
    refuseAbove(
      tables.reduce((rows, table) => rows * table.size, 1),
      "rows",
    );
    return tables.length === 0 ? new Table(1, new Map()) : tables.reduce(product);
  }

  /** A row keeps its seeds when the sheet is sorted or edited: they follow from what names its tasks. */
  #identity(seed: string, base: Table): string[] {
    // Included jobs come first in the list, but moving a job to an include must not change seeds.
    const { jobs, files } = this.#pipeline;
    const hasIncludes = files?.some(({ kind }) => kind === "include");
    const each = (hasIncludes ? new JobGraph(jobs).order : jobs)
      .map((job) => job.each.map(({ name }) => name))
      .find((names) => names.includes(seed));
    const names = each?.filter((name) => base.columns.has(name)).sort() ?? [];
    return names.length > 0 ? names : [...base.columns.keys()].slice(0, 1);
  }

  #join(source: VarSource & { kind: "sheet" }, sheet: Table, keys: string[]): Table {
    const { at, name, unmatched } = source;
    const absent = keys.find((key) => !sheet.columns.has(key));
    if (absent)
      throw new InputError(
        ...this.explain(
          absent,
          `"${name}" has no column "${absent}" to join on${didYouMean(absent, sheet.columns.keys())}`,
        ),
      );
    const table = this.tables.get(keys[0]!)!;
    if (keys.some((key) => this.tables.get(key) !== table))
      throw new BadValue("joins on columns of different tables");
    const { joined, mismatch } = join(table, sheet, keys, unmatched);
    if (mismatch && unmatched === undefined) {
      const hint = 'These rows are kept, with empty cells. Say "unmatched:" keep, drop or error.';
      this.problems.push(problemAt(this.#pipeline, at, `"${name}" ${mismatch}`, hint, "warning"));
    }
    return joined;
  }
}

function usedBy(source: VarSource): string[] {
  return namedBySource(source).map(({ name }) => name);
}

function height(columns: Columns): number {
  return columns[0]?.[1].length ?? 0;
}

function emptiness(source: VarSource): string {
  if (source.kind !== "glob" && source.kind !== "sheet" && source.kind !== "lines")
    return "is empty";
  const path = fill(templatesOf(source)[0]!, (name) => `\${${name}}`);
  const cause = source.kind === "glob" ? `nothing matches ${path}` : `${path} has no rows`;
  return `is empty: ${cause}. If a job makes it, add "after: JOB"`;
}

/** An empty source keeps one row of empty cells, so that what needs its tasks waits for what they would have waited for. */
function newTable(columns: Columns, scalar: boolean): Table {
  if (height(columns) > 0) return new Table(height(columns), new Map(columns), scalar);
  return new Table(1, new Map(columns.map(([name]) => [name, [""]])));
}

function extend(base: Table, groupOf: Int32Array, results: Columns[], names: string[]): Table {
  const from: number[] = [];
  const added: Columns = names.map((name) => [name, []]);
  for (let row = 0; row < base.size; row++) {
    const columns = results[groupOf[row]!]!;
    const count = Math.max(1, height(columns));
    for (let i = 0; i < count; i++) from.push(row);
    for (const [name, cells] of added) {
      const values = columns.find(([column]) => column === name)?.[1];
      for (let i = 0; i < count; i++) cells.push(values?.[i] ?? "");
    }
  }
  return new Table(from.length, new Map([...base.pick(from), ...added]));
}
