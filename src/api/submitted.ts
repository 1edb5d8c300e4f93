// The pipeline as each step submitted it, with the `--set` values of the time, and the secrets in
// it that a report must not show.
import { isDeepStrictEqual } from "node:util";
import { condaPackages } from "../engine/conda.js";
import type { RunSnapshot } from "../engine/monitor.js";
import { PipelineSource } from "../engine/source.js";
import type { Pipeline } from "../pipeline/model.js";
import { writtenText } from "../pipeline/references.js";
import { frozenToStored } from "../store/format.js";
import { readFrozenPipeline } from "../store/frozen-file.js";
import type { RunHistory } from "../store/history.js";
import type { FrozenPipeline, JobArray, StepHeader } from "../store/model.js";
import type { RunPaths } from "../store/paths.js";
import { InputError } from "../system/errors.js";
import { isSecretName, MASK, maskSecrets, secretValues } from "../system/secrets.js";
import { existsNow } from "../system/shared-files.js";
import type { FileCache, ProducerResult } from "../tasks/file-cache.js";
import { applySet, fill } from "../tasks/sources.js";
import type { TaskGraph } from "../tasks/task-graph.js";

/** Gives a copy of some data in which no text holds a secret. */
export type Mask = <Data>(data: Data) => Data;

export const UNMASKED: Mask = (data) => data;

export interface Submitted {
  /** As it was stored, and the `--set` values that give `pipeline` from that. */
  frozen: FrozenPipeline;
  set: Record<string, string>;
  pipeline: Pipeline;
  /** What sheets, lines and globs held. */
  readings: FileCache;
  /** The variables that `--set` gave. */
  overridden: Set<string>;
  /** The variables that have one value in the whole pipeline. Secrets are masked. */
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

  /**
   * Hides the secrets of the pipelines that have been read so far. A script may also have printed
   * one from the environment, which is most likely the reader's too.
   */
  async mask(): Promise<Mask> {
    const read = await Promise.all(this.#known.values());
    const values = read.flatMap((submitted) => (submitted ? [...namedValuesOf(submitted)] : []));
    const inherited = Object.entries(process.env) as [string, string][];
    return maskOf(secretValues([...values, ...inherited]));
  }

  /**
   * The tasks as a step had them. Undefined if its pipeline is gone, or if today's flow refuses it.
   * Expanding is slow for a large run, so `today` is taken if it is made from the very same.
   */
  async tasksOf(
    { step, varOverrides }: Pick<JobArray, "step" | "varOverrides">,
    salt: string,
    today: Pick<RunSnapshot, "source" | "tasks">,
  ): Promise<TaskGraph | undefined> {
    const { paths, header } = this.#history;
    const submitted = await this.#under(step.header, varOverrides);
    if (!submitted) return undefined;
    const { frozen, set } = submitted;
    const text = JSON.stringify(frozenToStored({ ...frozen, site: today.source.site }));
    if (isDeepStrictEqual(set, header!.set) && text === today.source.frozenText())
      return today.tasks;
    try {
      return await PipelineSource.of(frozen, paths.workdir).tasks(
        { set, salt },
        producersIn(frozen),
      );
    } catch (error) {
      if (error instanceof InputError) return undefined;
      throw error;
    }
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
      frozen,
      set: Object.fromEntries(overrides),
      get readings(): FileCache {
        return frozen.files;
      },
      overridden: new Set(overrides.map(([name]) => name)),
      singleValues: singleValuesOf(pipeline, shown),
    };
  }
}

/** The `after` jobs that had ended. A reading's key has the version of the job that it followed. */
function producersIn({ pipeline, files }: FrozenPipeline): Map<string, ProducerResult> {
  const producers = new Map<string, ProducerResult>();
  for (const key of Object.keys(files)) {
    const [, name, , version] = JSON.parse(key) as [string, string, string, number | null];
    const source = pipeline.sources.find((one) => one.name === name);
    const after = source && "after" in source ? source.after : undefined;
    if (after && typeof version === "number") producers.set(after, { version, succeeded: true });
  }
  return producers;
}

function singleValuesOf({ sources }: Pipeline, show: typeof shown): Map<string, string> {
  const values = new Map<string, string>();
  // A variable may name one that the file defines later, so this repeats until it finds no more.
  for (let found = -1; found < values.size; ) {
    found = values.size;
    for (const source of sources) {
      if (source.kind !== "value" || !source.value.names.every((name) => values.has(name)))
        continue;
      values.set(
        source.name,
        show(
          source.name,
          fill(source.value, (name) => values.get(name)!),
        ),
      );
    }
  }
  return values;
}

/** The packages of an array's conda environment, each as conda takes it: `NAME=VERSION=BUILD`. */
export function packagesOf(paths: RunPaths, { step, fingerprint }: JobArray): string[] {
  const digest = fingerprint?.parts.conda;
  const packages = digest === undefined ? [] : condaPackages(paths, step.number, digest);
  return packages.map(({ name, version, build }) => `${name}=${version}=${build}`);
}

/** A value as a report shows it. */
export function shown(name: string, value: string): string {
  return value !== "" && isSecretName(name) ? MASK : value;
}

function* namedValuesOf({ pipeline, readings }: Submitted): Generator<[string, string]> {
  const singles = singleValuesOf(pipeline, (_name, value) => value);
  yield* singles;
  for (const source of pipeline.sources) {
    if (source.kind === "list") {
      for (const value of source.values) yield [source.name, writtenText(value, singles)];
    }
    for (const row of source.kind === "table" ? source.rows : []) {
      const { columns } = source as { columns: string[] };
      for (const [nth, cell] of row.entries()) yield [columns[nth]!, writtenText(cell, singles)];
    }
  }
  for (const [name, cells] of Object.values(readings).flat()) {
    if (isSecretName(name)) for (const cell of cells) yield [name, cell];
  }
  for (const [name, value] of pipeline.jobs.flatMap(({ env }) => env)) {
    yield [name, writtenText(value, singles)];
  }
}

function maskOf(secrets: string[]): Mask {
  function mask(data: unknown): unknown {
    if (typeof data === "string") return maskSecrets(data, secrets);
    if (typeof data !== "object" || data === null) return data;
    if (Array.isArray(data)) return data.map(mask);
    if (data instanceof Map) return new Map(mask([...data]) as [unknown, unknown][]);
    return Object.fromEntries(Object.entries(data).map(([key, value]) => [key, mask(value)]));
  }
  return secrets.length > 0 ? (mask as Mask) : UNMASKED;
}
