import { createHash } from "node:crypto";
import type { Job, Template } from "../pipeline/model.js";
import type { PerTask, Scope } from "./scope.js";

/** What all of a job's tasks are made from. It is stored with their attempts, so its form is part of the state format. */
export interface JobFingerprint {
  /** Digests of `script`, `container`, `env`, `patterns` and `paths`; absent where the job has none. */
  parts: Record<string, string>;
  /** Variables with one value for the whole job. */
  constants: Record<string, string>;
  /** The other variables, in the order of each task's values. */
  names: string[];
}

export interface Fingerprint {
  recipe: JobFingerprint;
  /** The values of `recipe.names`, joined by NUL. They are kept whole: comparing is cheaper than hashing. */
  values: PerTask<string>;
}

const NO_VALUES: PerTask<string> = () => "";

/** `names` are the variables whose change outdates a task. Those of `each` are in its id. */
export function fingerprint(job: Job, scope: Scope, names: string[]): Fingerprint {
  const bare = (templates: Template[]): string[] =>
    templates.map(({ literals, names }) => JSON.stringify([literals, names])).sort();
  const parts: Record<string, string> = { script: digest([job.setup?.text ?? "", job.run.text]) };
  if (job.container) parts.container = digest(bare([job.container]));
  if (job.env.length > 0)
    parts.env = digest(job.env.map(([name, value]) => `${name}=${bare([value])}`).sort());
  if (job.pass.length + job.fail.length > 0)
    parts.patterns = digest([...bare(job.pass), "", ...bare(job.fail)]);
  if (job.inputs.length + job.outputs.length > 0)
    parts.paths = digest([...bare(job.inputs), "", ...bare(job.outputs)]);
  const reader = (name: string): PerTask<string> =>
    name.startsWith("all_")
      ? scope.all(name, (values) => digest(values.toSorted()))
      : scope.value(name);
  const constants: Record<string, string> = {};
  const varying: string[] = [];
  for (const name of names.toSorted()) {
    if (scope.isConstant(name)) constants[name] = reader(name)(0);
    else varying.push(name);
  }
  const readers = varying.map(reader);
  return {
    recipe: { parts, constants, names: varying },
    values:
      readers.length === 0
        ? NO_VALUES
        : readers.length === 1
          ? readers[0]!
          : (task) => readers.map((read) => read(task)).join("\0"),
  };
}

const ignoredNames = new WeakMap<JobFingerprint, string[]>();

/**
 * Marks names that are a script's own variables, though a run-time sheet has columns of those
 * names. Earlier releases gave such columns to the job, and its attempts must not be outdated for
 * having had them. The names are kept beside the fingerprint, because that is written to disk.
 */
export function ignoreInEarlierAttempts(now: JobFingerprint, names: string[]): void {
  if (names.length > 0) ignoredNames.set(now, names);
}

/** Compares tasks with their earlier attempts. It is made once for each pair of recipes. */
export class FingerprintDiff {
  readonly #then: JobFingerprint;
  readonly #now: JobFingerprint;
  readonly #same: boolean;
  readonly #part: string | undefined;

  constructor(then: JobFingerprint, now: JobFingerprint) {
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
    for (const name of ignoredNames.get(this.#now) ?? []) before.delete(name);
    const after = byName(this.#now, valuesNow);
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
