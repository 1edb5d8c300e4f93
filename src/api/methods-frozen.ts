// The pipeline as each step submitted it, with the `--set` values of the time.

import type { Pipeline } from "../pipeline/model.js";
import { readFrozenPipeline } from "../store/frozen-file.js";
import type { RunHistory } from "../store/history.js";
import type { JobArray, StepHeader } from "../store/model.js";
import { existsNow } from "../system/shared-files.js";
import type { FileCache } from "../tasks/file-cache.js";
import { applySet } from "../tasks/overrides.js";
import { fill } from "../tasks/sources.js";

export interface Submitted {
  pipeline: Pipeline;
  /** What sheets, lines and globs held. */
  readings: FileCache;
  /** The variables that `--set` gave. */
  overridden: Set<string>;
  /** The variables that have one value in the whole pipeline. */
  singleValues: Map<string, string>;
}

/** Reads each frozen pipeline once. An older `flow clean` removed all but the latest. */
export class SubmittedPipelines {
  readonly #history: RunHistory;
  readonly #known = new Map<string, Promise<Submitted | undefined>>();

  constructor(history: RunHistory) {
    this.#history = history;
  }

  async latest(): Promise<Submitted | undefined> {
    const { header } = this.#history;
    return header && this.#under(header, undefined);
  }

  of(array: JobArray): Promise<Submitted | undefined> {
    return this.#under(array.step.header, array.varOverrides);
  }

  #under(
    header: StepHeader,
    resubmitted: JobArray["varOverrides"],
  ): Promise<Submitted | undefined> {
    const set = { ...header.set, ...resubmitted };
    const key = JSON.stringify([header.frozen.step, set]);
    if (!this.#known.has(key)) this.#known.set(key, this.#read(header.frozen.step, set));
    return this.#known.get(key)!;
  }

  async #read(step: number, set: Record<string, string>): Promise<Submitted | undefined> {
    const { paths } = this.#history;
    if (!existsNow(paths.step(step, "pipeline.json"))) return undefined;
    const frozen = readFrozenPipeline(paths, step);
    const names = new Set(frozen.pipeline.sources.map(({ name }) => name));
    const overrides = Object.entries(set).filter(([name]) => names.has(name));
    const pipeline = await applySet(frozen.pipeline, Object.fromEntries(overrides));
    return {
      pipeline,
      get readings(): FileCache {
        return frozen.files;
      },
      overridden: new Set(overrides.map(([name]) => name)),
      singleValues: singleValuesOf(pipeline),
    };
  }
}

function singleValuesOf({ sources }: Pipeline): Map<string, string> {
  const values = new Map<string, string>();
  // A variable may name one that the file defines later, so this repeats until it finds no more.
  for (let found = -1; found < values.size; ) {
    found = values.size;
    for (const source of sources) {
      if (source.kind !== "value" || !source.value.names.every((name) => values.has(name)))
        continue;
      values.set(
        source.name,
        fill(source.value, (name) => values.get(name)!),
      );
    }
  }
  return values;
}
