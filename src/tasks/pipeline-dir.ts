// `$FLOW_PIPELINE_DIR` and `${pipeline_dir}`: the folder of the file in which something is written.
//
// `${pipeline_dir}` differs from file to file, so each use is renamed to a hidden variable whose
// name holds its value. Tasks do not get these variables, and fingerprints leave them out.
import { dirname, resolve } from "node:path";
import type { Job, Offset, Pipeline, Template, VarSource } from "../pipeline/model.js";
import { fileAt } from "../pipeline/place.js";
import { Table } from "./table.js";

export const PIPELINE_DIR = "pipeline_dir";
const HIDDEN_PREFIX = `${PIPELINE_DIR}=`;
const FILE_KEYS = new Set(["inputs", "inputEntries", "outputs", "namedOutputs", "keep", "temp"]);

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

  /** Copies a part of the model, with the names in its templates changed. */
  #rename<Part>(part: Part, absolute: boolean): Part {
    if (typeof part !== "object" || part === null) return part;
    if (Array.isArray(part)) return part.map((item) => this.#rename(item, absolute)) as Part;
    if (!("literals" in part)) {
      const keys = Object.entries(part).map(([key, value]) => [key, this.#rename(value, absolute)]);
      return Object.fromEntries(keys) as Part;
    }
    const { at, names } = part as unknown as Template;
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
