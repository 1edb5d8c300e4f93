// Reads sheets, globs and files of lines, and keeps what they gave.
import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { resolve } from "node:path";
import type { VarSource } from "../pipeline/model.js";
import { capturesOf, namesOf } from "../pipeline/references.js";
import { InputError } from "../system/errors.js";
import { SharedFiles } from "../system/shared-files.js";
import { readGlob } from "./globs.js";
import { PatternLister } from "./patterns.js";
import type { SheetOrigin } from "./sheets/origin.js";
import type { SchemaSource } from "./sheets/sheet.js";

/** A source's values, column by column. All columns have one length. */
export type Columns = [name: string, cells: string[]][];

export type FileSource = Extract<VarSource, { kind: "sheet" | "glob" | "lines" }>;

/**
 * The sheets, globs and lines that were read, by path and options. It is frozen with the pipeline,
 * so that later edits change nothing.
 */
export type FileCache = Record<string, Columns>;

/** An `after` job that has ended. */
export interface ProducerResult {
  /** This number changes whenever one of its tasks runs again. */
  version: number;
  succeeded: boolean;
}

function nothingFrom(source: FileSource): Columns {
  return namesOf(source).map((name) => [name, []]);
}

/** A sheet with none of these keys adds nothing, so it is found in a cache that 0.1.0 stored. */
function layoutKey(source: FileSource): unknown[] {
  const layout = source.kind === "sheet" ? [source.delimiter, source.header, source.range] : [];
  return layout.some((value) => value !== undefined) ? layout : [];
}

/** Reads sheets, globs and lines, each once. */
export class SourceReader {
  /** The files that this reader has been asked for. */
  readonly used: FileCache = {};
  /** The sheets that it has read from the disk, for messages. */
  readonly sheets: SheetOrigin[] = [];
  /** The paths of the sheets and files of lines among them. */
  readonly paths = new Set<string>();
  /** Whether it has gone to the disk for a source with `after`. */
  hasReadAfterJob = false;
  readonly workdir: string;
  readonly #stored: () => FileCache;
  readonly isFrozen: boolean;
  /** The globs that it has matched against the disk, by their keys in `used`. */
  readonly #foundGlobs = new Map<string, { name: string; pattern: string }>();
  readonly #listers = new Map<ProducerResult | undefined, PatternLister>();

  /**
   * A `frozen` reader prefers stored readings. Any other takes only those of `after` sources, which
   * hold until their job runs again: the files may be intermediates that have since been deleted.
   */
  constructor(workdir: string, stored: () => FileCache, frozen: boolean) {
    this.workdir = workdir;
    this.#stored = stored;
    this.isFrozen = frozen;
  }

  /** For a glob, `path` is a pattern, and `isLeftOut` is asked of each match. Throws InputError. */
  async read(
    source: FileSource,
    path: string,
    producerResult: ProducerResult | undefined,
    isLeftOut: (match: string) => boolean = () => false,
    schema?: SchemaSource,
  ): Promise<Columns> {
    if (source.kind !== "glob") this.paths.add(path);
    const options =
      source.kind === "glob" ? [] : [source.encoding, source.kind === "sheet" && source.section];
    const key = JSON.stringify([
      source.kind,
      source.name,
      path,
      producerResult?.version,
      ...options,
      ...layoutKey(source),
      ...(schema ? [createHash("sha256").update(schema.json).digest("base64url")] : []),
    ]);
    if (this.#foundGlobs.has(key)) this.#dropFrom(key, isLeftOut);
    let columns =
      this.used[key] ?? (this.isFrozen || producerResult ? this.#stored()[key] : undefined);
    if (!columns) {
      this.hasReadAfterJob ||= producerResult !== undefined;
      columns = await this.#fromDisk(source, path, producerResult, isLeftOut, schema).catch(
        (error: unknown) => {
          // A job that failed may have left no file, or half of one.
          if (producerResult?.succeeded !== false || !(error instanceof InputError)) throw error;
          return nothingFrom(source);
        },
      );
      if (source.kind === "glob") this.#foundGlobs.set(key, { name: source.name, pattern: path });
    }
    this.used[key] = columns;
    return columns;
  }

  /**
   * Takes some matches out of a glob variable, and says whether there were any. A stored reading
   * stays as it is, since tasks have been made of it.
   */
  dropMatches(name: string, test: (match: string, pattern: string) => boolean): boolean {
    let hasDropped = false;
    for (const [key, glob] of this.#foundGlobs) {
      if (glob.name !== name) continue;
      if (this.#dropFrom(key, (match) => test(match, glob.pattern))) hasDropped = true;
    }
    return hasDropped;
  }

  #dropFrom(key: string, test: (match: string) => boolean): boolean {
    const columns = this.used[key];
    const isDropped = columns?.[0]?.[1].map((match) => test(match));
    if (!columns || !isDropped?.includes(true)) return false;
    this.used[key] = columns.map(([name, cells]) => [name, cells.filter((_, n) => !isDropped[n])]);
    return true;
  }

  /** A folder is listed once, and again after each job that may have written to it. */
  #listerFor(producerResult: ProducerResult | undefined): PatternLister {
    if (!this.#listers.has(producerResult)) {
      this.#listers.set(producerResult, new PatternLister(this.workdir));
    }
    return this.#listers.get(producerResult)!;
  }

  /** Reads a sheet's schema, which is frozen with the sheet. Throws InputError. */
  async readSchema(path: string): Promise<SchemaSource> {
    const { readSchemaFile } = await import("./sheets/records.js");
    const read = (): string => readSchemaFile(resolve(this.workdir, path), path);
    return { name: path, json: this.remember(["schema", path], read) };
  }

  /** A short text that is worked out from files, and is frozen as their contents are. */
  remember(key: string[], work: () => string): string {
    const name = JSON.stringify(key);
    this.used[name] ??= (this.isFrozen && this.#stored()[name]) || [["", [work()]]];
    return this.used[name][0]![1][0]!;
  }

  /** Names that `find` takes from files. It gives undefined if those are gone: the old ones hold. */
  rememberNames(subject: string[], find: (old: () => string[]) => string[] | undefined): string[] {
    const key = JSON.stringify(subject);
    const old = (): string[] => this.#stored()[key]?.[0]?.[1] ?? [];
    const found = this.used[key]?.[0]?.[1] ?? (this.isFrozen ? undefined : find(old));
    const names = found ?? old();
    if (names.length > 0) this.used[key] = [["", names]];
    return names;
  }

  /**
   * Files that were read for work that fails are not frozen, so that one which is fixed by hand is
   * read again.
   */
  async forgetOnError<T>(work: () => Promise<T>): Promise<T> {
    const before = new Set(Object.keys(this.used));
    try {
      return await work();
    } catch (error) {
      for (const key of Object.keys(this.used)) if (!before.has(key)) delete this.used[key];
      throw error;
    }
  }

  async #fromDisk(
    source: FileSource,
    path: string,
    producerResult: ProducerResult | undefined,
    isLeftOut: (match: string) => boolean,
    schema: SchemaSource | undefined,
  ): Promise<Columns> {
    if (source.kind === "glob") {
      return readGlob(path, {
        name: source.name,
        captures: capturesOf(source.pattern),
        workdir: this.workdir,
        lister: this.#listerFor(producerResult),
        isLeftOut,
      });
    }
    const file = resolve(this.workdir, path);
    if (!producerResult && !existsSync(file) && existsSync(path)) {
      throw new InputError(
        `cannot read ${path}: there is no such file in the work directory, ${this.workdir}`,
        "It is in this folder. To run the pipeline here, add --workdir .",
      );
    }
    if (producerResult && new SharedFiles().stat(file)?.size === 0n) return nothingFrom(source);
    const { readLines, readSheet } = await import("./sheets/sheet.js");
    if (source.kind === "lines") return [[source.name, await readLines(file, path, source)]];
    const { rows, ...sheet } = await readSheet(file, path, source, schema);
    const columns: Columns = sheet.columns.map((name, c) => [name, rows.map((row) => row[c]!)]);
    this.sheets.push({ ...sheet, file: path, firstColumn: columns[0]?.[1] ?? [] });
    return columns;
  }
}
