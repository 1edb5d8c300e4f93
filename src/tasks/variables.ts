// Reads a pipeline's `vars` into tables, as far as the jobs that have ended allow.

import { dirname, resolve } from "node:path";
import { didYouMean, fileAt, problemAt } from "../pipeline/diagnostics.js";
import type { Job, Offset, Pipeline, VarSource, VarText } from "../pipeline/model.js";
import {
  eachOf,
  fileNamesOf,
  namedBySource,
  namesOf,
  usesOf,
  varTextsOf,
  withoutAllPrefix,
} from "../pipeline/references.js";
import { InputError, type Problem } from "../system/errors.js";
import type { ProducerResult, SourceReader } from "./file-cache.js";
import { explainUnknown } from "./sheets/origin.js";
import { causeOfEmpty, evaluateRows, type SourceRows } from "./sources.js";
import { BadValue, describeRow, join, listRows, Table } from "./table.js";
import type { RunTimeGlob } from "./task-graph.js";

export interface ReadContext {
  reader: SourceReader;
  /** The run's random salt. */
  salt: string;
  /** The `after` jobs whose sources may be read. */
  ended: ReadonlyMap<string, ProducerResult>;
  /** Set by `expand` where the pipeline and its values have been submitted already. */
  skipsRefusals?: boolean;
  /** Whether globs are to leave out a match, such as a leftover. `afterJob` is the glob's `after`. */
  leaveOut?: (path: string, afterJob: string | undefined) => boolean;
}

/** A pipeline's `vars`, read into tables. */
export class Variables {
  readonly problems: Problem[] = [];
  /** Errors that count only for values which have not been submitted yet. */
  readonly refusals: Problem[] = [];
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
  /** What the globs without `after` matched. */
  readonly globMatches: string[] = [];
  /** Whether a source could not be read, so that an unknown name need not be a second mistake. */
  hasErrors = false;
  /** For a variable that extends a table: the variables for whose values it was evaluated. */
  readonly #parentVars = new Map<string, string[]>();
  /** The `after` jobs of sheets that turned out to have not even a header. */
  #headerlessSheets: string[] = [];
  /**
   * For a variable whose source may give no values: all of that source's columns. It gave none to a
   * row in which they are all empty.
   */
  readonly #mayBeAbsent = new Map<string, string[]>();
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
    variables.#reportStuck(left);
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

  /** Whether the row lacks the variable because its source is optional, or its job has failed. */
  isEmptyOnPurpose(name: string, table: Table, row: number): boolean {
    const columns = this.#mayBeAbsent.get(name);
    return columns?.every((column) => table.columns.get(column)?.[row] === "") ?? false;
  }

  /** `samples.csv:3 `. A table that was joined or extended has no lines. */
  placeOf(table: Table, row: number): string {
    const [first] = table.columns.values();
    const sheet = this.#context.reader.sheets.find(({ firstColumn }) => firstColumn === first);
    return sheet ? `${sheet.file}:${sheet.lines[row]} ` : "";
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
      const users = "that job's scripts, later outputs, keep and temp";
      return `"${name}" names a file, which only ${users} can use`;
    }
    if (sheet) {
      const advice = `name one of its columns (known: ${known.slice(0, 12).join(", ")})`;
      return `"${name}" is a table, not a variable; ${advice}`;
    }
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

  /**
   * Once no other sheet can give them, the names that are still unknown are taken for a blank
   * sheet's columns.
   */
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
      this.#mayBeAbsent.set(name, names);
    }
    return true;
  }

  #reportStuck(stuck: VarSource[]): void {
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
        const at = namedBySource(source).find((used) => withoutAllPrefix(used.name) === name)?.at;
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
      this.problems.push(...this.#problemsOf(source, error));
      this.hasErrors = true;
    }
  }

  /** A problem that has no line of its own, such as a missing file, is put at the source. */
  #problemsOf({ at, name }: VarSource, error: unknown): Problem[] {
    const pipeline = this.#pipeline;
    if (error instanceof BadValue) return [problemAt(pipeline, at, `"${name}" ${error.message}`)];
    if (!(error instanceof InputError)) throw error;
    return error.problems.map((problem) => {
      const { place, message, hint } = problem;
      if (place?.line) return problem;
      return problemAt(pipeline, at, place ? `${place.file}: ${message}` : message, hint);
    });
  }

  async #build(source: VarSource, after: string | undefined): Promise<void> {
    const used = varTextsOf(source).flatMap((varText) => varText.names);
    for (const { name } of eachOf(source) ?? []) used.push(name);
    const parentVars = this.#parentVarsOf(source, used);
    const producer =
      after ?? used.map((name) => this.producedBy.get(withoutAllPrefix(name))).find(Boolean);
    const rows = await evaluateRows(source, parentVars, {
      pipeline: this.#pipeline,
      tables: this.tables,
      salt: this.#context.salt,
      reader: this.#context.reader,
      producerResult: after === undefined ? undefined : this.#context.ended.get(after),
      isLeftOut: (match) => this.#context.leaveOut?.(match, after) ?? false,
      onRead: (path) => {
        if (producer === undefined) this.filesReadAtSubmit.add(path);
      },
    });
    if (source.kind === "glob") {
      const matches = rows.results.flatMap((columns) => columns[0]?.[1] ?? []);
      if (after === undefined) for (const match of matches) this.globMatches.push(match);
      else this.runTimeGlobs.push({ name: source.name, at: source.at, job: after, matches });
    }
    this.#checkEmpty(source, rows, { used, parentVars, producer });

    const keys = source.kind === "sheet" ? source.join.map(({ name }) => name) : [];
    const newNames = rows.names.filter((name) => !keys.includes(name));
    const clash = newNames.find((name) => this.knows(name));
    if (clash !== undefined) {
      const hint = source.kind === "sheet" ? `; rename the column, or add "join: ${clash}"` : "";
      throw new BadValue(`gives the variable "${clash}", which exists already${hint}`);
    }
    if (after !== undefined && rows.names.length === 0) {
      this.#headerlessSheets.push(after);
      return;
    }
    if (keys.length > 0 && parentVars.length > 0) {
      throw new BadValue(`cannot both join a table and be read for each ${parentVars[0]}`);
    }

    const mayBeAbsent = used.some((name) => this.#mayBeAbsent.has(withoutAllPrefix(name)));
    if (rows.emptyRows.length > 0 || mayBeAbsent) this.#allowAbsence(newNames);
    const own = rows.table();
    const table = source.kind === "sheet" && keys.length > 0 ? this.#join(source, own, keys) : own;
    for (const name of table.columns.keys()) this.tables.set(name, table);
    // A single value adds no rows, so it is counted for whatever its own variables are.
    const countedFor =
      source.kind === "value"
        ? parentVars.flatMap((name) => this.#parentVars.get(name) ?? [])
        : parentVars;
    for (const name of newNames) {
      this.#parentVars.set(name, countedFor);
      if (producer !== undefined) this.producedBy.set(name, producer);
    }
  }

  #allowAbsence(columns: string[]): void {
    for (const name of columns)
      if (!this.#mayBeAbsent.has(name)) this.#mayBeAbsent.set(name, columns);
  }

  /** A source with no values would leave rows out of the result, so it must be `optional`. */
  #checkEmpty(
    source: VarSource,
    { base, emptyRows, isEmpty }: SourceRows,
    { used, parentVars, producer }: { used: string[]; parentVars: string[]; producer?: string },
  ): void {
    // A list can be empty only if it is written `[]`.
    if (source.optional || source.kind === "list" || this.#hasFailed(producer)) return;
    const counted = used.filter((name) => name.startsWith("all_")).map(withoutAllPrefix);
    if (counted.some((name) => this.#mayBeAbsent.has(name))) return;
    const rows = emptyRows.filter(
      (row) => !parentVars.some((name) => this.isEmptyOnPurpose(name, base, row)),
    );
    if (rows.length === 0) return;
    const advice = 'If it may be empty, add "optional: true".';
    const isFile = causeOfEmpty(source) !== "";
    if (isEmpty && producer === undefined) {
      const message = `"${source.name}" is empty${causeOfEmpty(source)}`;
      throw new InputError(
        message,
        isFile ? `If a job makes it, add "after: JOB". ${advice}` : advice,
      );
    }
    const describe = (row: number): string =>
      this.placeOf(base, row) +
      describeRow(base, row, [...new Set([...parentVars, ...base.columns.keys()])]);
    const shown = parentVars.length > 0 ? listRows(rows, describe) : [];
    const when = parentVars.length > 0 ? "for some rows" : `after "${producer}" has run`;
    const message = `"${source.name}" is empty ${when}${causeOfEmpty(source)}`;
    this.#refuse(source, message, [...shown, advice].join("\n"));
  }

  /** The failure is reported already, and what the job was to make is then missing by no mistake. */
  #hasFailed(producer: string | undefined): boolean {
    return producer !== undefined && this.#context.ended.get(producer)?.succeeded === false;
  }

  #refuse({ at }: VarSource, message: string, hint: string): void {
    this.refusals.push(problemAt(this.#pipeline, at, message, hint));
  }

  /** The lists and columns for whose values the source is evaluated. */
  #parentVarsOf(source: VarSource, used: string[]): string[] {
    const counted = used.filter((name) => name.startsWith("all_"));
    if (counted.some((name) => source.kind !== "blocks" || !source.total.names.includes(name))) {
      throw new BadValue(
        `cannot use \${${counted[0]}}: in "vars", only the total of blocks can count a variable`,
      );
    }
    // If files were globbed for each sample, then `all_file` counts them for each sample.
    const names = used.flatMap((name) =>
      name.startsWith("all_") ? (this.#parentVars.get(withoutAllPrefix(name)) ?? []) : [name],
    );
    return [...new Set(names)].filter((name) => !this.tables.get(name)!.scalar);
  }

  #join(source: VarSource & { kind: "sheet" }, sheet: Table, keys: string[]): Table {
    const { name, unmatched } = source;
    const absent = keys.find((key) => !sheet.columns.has(key));
    if (absent) {
      const suggestion = didYouMean(absent, sheet.columns.keys());
      const message = `"${name}" has no column "${absent}" to join on${suggestion}`;
      throw new InputError(...this.explain(absent, message));
    }
    const table = this.tables.get(keys[0]!)!;
    if (keys.some((key) => this.tables.get(key) !== table))
      throw new BadValue("joins on columns of different tables");
    const { joined, mismatch } = join(table, sheet, keys, unmatched);
    if (!mismatch || unmatched === "drop") return joined;
    for (const side of [table, sheet]) {
      this.#allowAbsence([...side.columns.keys()].filter((column) => !keys.includes(column)));
    }
    const producers = [source.after, ...keys.map((key) => this.producedBy.get(key))];
    if (unmatched === undefined && !producers.some((producer) => this.#hasFailed(producer))) {
      const keep = 'To keep such rows, with empty cells, write "unmatched: keep".';
      const drop = source.after ? "" : ' To leave them out, write "unmatched: drop".';
      this.#refuse(source, `"${name}" ${mismatch}`, keep + drop);
    }
    return joined;
  }
}

function usedBy(source: VarSource): string[] {
  return namedBySource(source).map(({ name }) => name);
}

// `$FLOW_PIPELINE_DIR` and `${pipeline_dir}`: the folder of the file in which something is written.
//
// `${pipeline_dir}` differs from file to file, so each use is renamed to a hidden variable whose
// name holds its value. Tasks do not get these variables, and fingerprints leave them out.

export const PIPELINE_DIR = "pipeline_dir";
const HIDDEN_PREFIX = `${PIPELINE_DIR}=`;
const FILE_KEYS = new Set([
  "inputs",
  "inputEntries",
  "outputs",
  "namedOutputs",
  "keep",
  "temp",
  "ignore",
  "conda",
]);

/** The folder of the file that holds an offset. It is absolute, or starts at the work directory. */
export function folderOf(pipeline: Pipeline, at: Offset): string {
  const file = fileAt(pipeline.files, at);
  return file?.kind === "include" ? dirname(file.path) : (pipeline.folder ?? ".");
}

export function isHidden(name: string): boolean {
  return name.startsWith(HIDDEN_PREFIX);
}

/** A variable's name as the pipeline writes it. */
export function asWritten(name: string): string {
  return isHidden(name) ? PIPELINE_DIR : name;
}

/** Gives `${pipeline_dir}` its values, by adding the hidden variables to `tables`. */
export class PipelineDir {
  readonly #pipeline: Pipeline;
  readonly #workdir: string;
  readonly #tables: Map<string, Table>;

  constructor(pipeline: Pipeline, workdir: string, tables: Map<string, Table>) {
    this.#pipeline = pipeline;
    this.#workdir = workdir;
    this.#tables = tables;
  }

  /** Values can become ids and fingerprints, so the folder starts at the work directory here. */
  inSource(source: VarSource): VarSource {
    return this.#rename(source, false);
  }

  /** Outside the job's files the folder is absolute, since a script may change its directory. */
  inJob(job: Job): Job {
    const keys = Object.entries(job).map(([key, value]) => [
      key,
      this.#rename(value, !FILE_KEYS.has(key)),
    ]);
    return Object.fromEntries(keys) as Job;
  }

  /** Copies a part of the model, with the names in its VarTexts changed. */
  #rename<Part>(part: Part, absolute: boolean): Part {
    if (typeof part !== "object" || part === null) return part;
    if (Array.isArray(part)) return part.map((item) => this.#rename(item, absolute)) as Part;
    if (!("literals" in part)) {
      const keys = Object.entries(part).map(([key, value]) => [key, this.#rename(value, absolute)]);
      return Object.fromEntries(keys) as Part;
    }
    const { at, names } = part as unknown as VarText;
    if (!names.includes(PIPELINE_DIR)) return part;
    const folder = folderOf(this.#pipeline, at);
    const value = absolute ? resolve(this.#workdir, folder) : folder;
    const hidden = HIDDEN_PREFIX + value;
    if (!this.#tables.has(hidden)) {
      this.#tables.set(hidden, new Table(1, new Map([[hidden, [value]]]), true));
    }
    return { ...part, names: names.map((name) => (name === PIPELINE_DIR ? hidden : name)) };
  }
}
