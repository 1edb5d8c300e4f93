// Reads sheets, globs and files of lines, and keeps what they gave.
import { existsSync, lstatSync } from "node:fs";
import { isAbsolute, resolve } from "node:path";
import type { VarSource } from "../pipeline/model.js";
import { InputError } from "../system/errors.js";
import { SharedFiles } from "../system/shared-files.js";
import type { SheetOrigin } from "./sheets/origin.js";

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
  return source.kind === "lines" ? [[source.name, []]] : [];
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
  readonly workdir: string;
  readonly #stored: () => FileCache;
  readonly #frozen: boolean;

  /**
   * A `frozen` reader prefers stored readings. Any other takes only those of `after` sources, which
   * hold until their job runs again: the files may be intermediates that have since been deleted.
   */
  constructor(workdir: string, stored: () => FileCache, frozen: boolean) {
    this.workdir = workdir;
    this.#stored = stored;
    this.#frozen = frozen;
  }

  /** `path` is a pattern for a glob. Throws InputError. */
  async read(
    source: FileSource,
    path: string,
    producerResult: ProducerResult | undefined,
  ): Promise<Columns> {
    const options =
      source.kind === "glob" ? [] : [source.encoding, source.kind === "sheet" && source.section];
    const key = JSON.stringify([
      source.kind,
      source.name,
      path,
      producerResult?.version,
      ...options,
      ...layoutKey(source),
    ]);
    let columns =
      this.used[key] ?? (this.#frozen || producerResult ? this.#stored()[key] : undefined);
    columns ??= await this.#fromDisk(source, path, producerResult).catch((error: unknown) => {
      // A job that failed may have left no file, or half of one.
      if (producerResult?.succeeded !== false || !(error instanceof InputError)) throw error;
      return nothingFrom(source);
    });
    this.used[key] = columns;
    return columns;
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
  ): Promise<Columns> {
    if (source.kind === "glob") return this.#glob(source.name, path);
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
    const { rows, ...sheet } = await readSheet(file, path, source);
    const columns: Columns = sheet.columns.map((name, c) => [name, rows.map((row) => row[c]!)]);
    this.sheets.push({ ...sheet, file: path, firstColumn: columns[0]?.[1] ?? [] });
    return columns;
  }

  async #glob(name: string, pattern: string): Promise<Columns> {
    const { glob } = await import("tinyglobby");
    const options = {
      cwd: this.workdir,
      absolute: isAbsolute(pattern),
      expandDirectories: false,
      onlyFiles: false,
    };
    // Listings are current, but a folder before the first wildcard may be remembered as missing.
    new SharedFiles().refresh(resolve(this.workdir, pattern.replace(/\\(.)/g, "$1")));
    const found = await glob(pattern, { ...options, onlyDirectories: pattern.endsWith("/") });
    const paths = found.map((path) => path.replace(/(?<=.)\/$/, "")).sort();
    // Node puts U+FFFD for bytes that are not UTF-8, and then the name is no longer the file's.
    const garbled = paths.find(
      (path) =>
        path.includes("\ufffd") &&
        !lstatSync(resolve(this.workdir, path), { throwIfNoEntry: false }),
    );
    if (garbled)
      throw new InputError(
        `the name of ${garbled} is not UTF-8, so it cannot be passed on`,
        "Rename it.",
      );
    const names = paths.map((path) => path.slice(path.lastIndexOf("/") + 1));
    return [
      [name, paths],
      [`${name}_name`, names],
      [`${name}_stem`, names.map((file) => file.replace(/(?<=.)\.[^.]*$/s, ""))],
    ];
  }
}
