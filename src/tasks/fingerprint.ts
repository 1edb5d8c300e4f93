// A task's fingerprint: its script and its values, whose change outdates it.
import { createHash } from "node:crypto";
import type { InputPath, Job } from "../pipeline/model.js";
import { isReference, referencesOf } from "../pipeline/references.js";
import type { NamedEntry } from "./files.js";
import {
  type Bucketing,
  jointBucketing,
  memoizeByBucket,
  type PerTask,
  type Scope,
  type TaskRows,
} from "./scope.js";
import { asWritten } from "./variables.js";

/**
 * What all of a job's tasks are made from. It is stored with their attempts, so its form is part of
 * the state format.
 */
export interface JobFingerprint {
  /**
   * Digests of `script`, `container`, `env`, `patterns`, `paths` and `named files`, if the job has
   * them.
   */
  parts: Record<string, string>;
  /** Variables with one value for the whole job. */
  constants: Record<string, string>;
  /** The other variables, in the order of each task's values. */
  names: string[];
}

export interface Fingerprint {
  recipe: JobFingerprint;
  /**
   * The values of `recipe.names`, joined by NUL. They are kept whole: comparing is cheaper than
   * hashing.
   */
  values: PerTask<string>;
}

const NO_VALUES: PerTask<string> = () => "";

/**
 * `names` are the variables whose change outdates a task. Those of `each` are in its id.
 * `files` are the named files that the scripts use.
 */
export function fingerprint(
  job: Job,
  scope: Scope,
  size: number,
  { names, files, rows }: { names: string[]; files: NamedEntry[]; rows: TaskRows | undefined },
): Fingerprint {
  const constants: Record<string, string> = {};
  const varying = new Map<string, PerTask<string>>();
  const add = (name: string, isConstant: boolean, read: PerTask<string>): void => {
    if (isConstant) constants[name] = read(0);
    else varying.set(name, read);
  };
  const addDigest = (name: string, bucketing: Bucketing, texts: PerTask<string[]>): void =>
    add(
      name,
      bucketing.count === 1,
      memoizeByBucket(bucketing, size, (task) => digest(texts(task))),
    );

  for (const name of names.toSorted()) {
    const read = name.startsWith("all_")
      ? scope.all(name, (values) => digest(values.toSorted()))
      : scope.value(name);
    add(name, scope.isConstant(name), read);
  }
  // The order of an array follows from the order of rows. Any other name's file follows from its
  // text and its variables, or from those of the job that makes it.
  for (const { name, choices } of files.filter(({ isArray }) => isArray)) {
    addDigest(name, jointBucketing(choices.map(({ bucketing }) => bucketing)), (task) =>
      choices.flatMap((choice) => [...choice.files(task).map(({ path }) => path), ""]),
    );
  }
  if (rows) addDigest("FLOW_ROWS", rows.bucketing, (task) => [rows.text(task)]);

  const parts = partsOf(job, new Set(files.map(({ name }) => name)));
  const readers = [...varying.values()];
  return {
    recipe: { parts, constants, names: [...varying.keys()] },
    values:
      readers.length === 0
        ? NO_VALUES
        : readers.length === 1
          ? readers[0]!
          : (task) => readers.map((read) => read(task)).join("\0"),
  };
}

function partsOf(job: Job, usedFiles: ReadonlySet<string>): Record<string, string> {
  const sorted = (paths: InputPath[]): string[] => paths.map(withoutPlace).sort();
  const parts: Record<string, string> = { script: digest([job.setup?.text ?? "", job.run.text]) };
  if (job.container) parts.container = digest(sorted([job.container]));
  if (job.env.length > 0) {
    parts.env = digest(job.env.map(([name, value]) => `${name}=${withoutPlace(value)}`).sort());
  }
  if (job.pass.length + job.fail.length > 0) {
    parts.patterns = digest([...sorted(job.pass), "", ...sorted(job.fail)]);
  }
  const inputs = [...job.inputs, ...referencesOf(job)];
  if (inputs.length + job.outputs.length > 0) {
    parts.paths = digest([...sorted(inputs), "", ...sorted(job.outputs)]);
  }
  // Two names can swap their files while the paths stay the same.
  const named = [
    ...(job.inputEntries ?? []),
    ...(job.namedOutputs ?? []).map(({ name, paths }) => ({ name, choices: [paths] })),
  ].flatMap(({ name, choices }) =>
    name !== undefined && usedFiles.has(name)
      ? JSON.stringify([name, choices.map((paths) => paths.map(withoutPlace))])
      : [],
  );
  if (named.length > 0) parts["named files"] = digest(named.sort());
  return parts;
}

function withoutPlace(path: InputPath): string {
  if (!isReference(path)) return JSON.stringify([path.literals, path.names.map(asWritten)]);
  const { before, job, output, after } = path;
  return JSON.stringify([withoutPlace(before), job, output, withoutPlace(after)]);
}

const ignoredNames = new WeakMap<JobFingerprint, string[]>();

/**
 * Marks names that a task gets today and did not get from an earlier release, or the reverse. That
 * alone must not outdate it. They are kept beside the fingerprint, because that is written to disk.
 */
export function ignoreInEarlierAttempts(now: JobFingerprint, names: string[]): void {
  if (names.length > 0) ignoredNames.set(now, names);
}

/** Compares tasks with their earlier attempts. It is made once for each pair of recipes. */
export class FingerprintDiff {
  readonly #then: JobFingerprint;
  readonly #now: JobFingerprint;
  readonly #same: boolean;
  readonly #ignored: string[];
  readonly #part: string | undefined;

  constructor(then: JobFingerprint, now: JobFingerprint, isFromEarlierRelease: boolean) {
    this.#ignored = (isFromEarlierRelease && ignoredNames.get(now)) || [];
    this.#then = then;
    this.#now = now;
    this.#same = JSON.stringify(then) === JSON.stringify(now);
    this.#part = Object.keys({ ...now.parts, ...then.parts }).find(
      (key) => then.parts[key] !== now.parts[key],
    );
  }

  /** What differs, such as `script changed`. */
  change(valuesThen: string, valuesNow: string): string | undefined {
    if (this.#same && valuesThen === valuesNow) return undefined;
    if (this.#part !== undefined) return `${this.#part} changed`;
    const before = byName(this.#then, valuesThen);
    const after = byName(this.#now, valuesNow);
    for (const name of this.#ignored) {
      before.delete(name);
      after.delete(name);
    }
    // An attempt of an earlier release got no $FLOW_VALUES, and is not outdated for that.
    if (!before.has("FLOW_VALUES")) after.delete("FLOW_VALUES");
    for (const name of [...after.keys(), ...before.keys()])
      if (before.get(name) !== after.get(name)) return `$${name} changed`;
    return undefined;
  }
}

function byName({ constants, names }: JobFingerprint, values: string): Map<string, string> {
  const cells = values.split("\0");
  return new Map([
    ...Object.entries(constants),
    ...names.map((name, i): [string, string] => [name, cells[i]!]),
  ]);
}

function digest(texts: string[]): string {
  return createHash("sha256").update(texts.join("\0")).digest("base64url").slice(0, 16);
}
