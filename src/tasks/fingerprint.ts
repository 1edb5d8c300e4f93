import { createHash } from "node:crypto";
import type { Job, Template } from "../pipeline/model.js";
import type { PerTask, Scope } from "./scope.js";

/** What all of a job's tasks are made from. It is stored with their attempts, so its form is part of the state format. */
export interface Recipe {
  /** Digests of `script`, `container`, `env`, `patterns` and `paths`; absent where the job has none. */
  parts: Record<string, string>;
  /** Variables with one value for the whole job. */
  constants: Record<string, string>;
  /** The other variables, in the order of each task's values. */
  names: string[];
}

export interface Fingerprint {
  recipe: Recipe;
  /** The values of `recipe.names`, joined by NUL. They are kept whole: comparing is cheaper than hashing. */
  values: PerTask<string>;
}

/** `names` are the variables whose change outdates a task. Those of `each` are in its id. */
export function fingerprint(job: Job, scope: Scope, names: string[]): Fingerprint {
  const bare = (templates: Template[]): string[] =>
    templates.map(({ literals, names }) => JSON.stringify([literals, names])).sort();
  const parts: Record<string, string> = { script: digest([job.setup?.text ?? "", job.run.text]) };
  if (job.container) parts.container = digest(bare([job.container]));
  if (job.env.length > 0) parts.env = digest(job.env.map(([name, value]) => `${name}=${bare([value])}`).sort());
  if (job.pass.length + job.fail.length > 0) parts.patterns = digest([...bare(job.pass), "", ...bare(job.fail)]);
  if (job.inputs.length + job.outputs.length > 0) parts.paths = digest([...bare(job.inputs), "", ...bare(job.outputs)]);
  const reader = (name: string): PerTask<string> =>
    name.startsWith("all_") ? scope.all(name, (values) => digest(values.toSorted())) : scope.value(name);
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
        ? () => ""
        : readers.length === 1
          ? readers[0]!
          : (task) => readers.map((read) => read(task)).join("\0"),
  };
}

/** What differs from an earlier attempt, such as `script changed`. Made once for each pair of recipes. */
export function comparer(then: Recipe, now: Recipe): (valuesThen: string, valuesNow: string) => string | undefined {
  const part = Object.keys({ ...now.parts, ...then.parts }).find((key) => then.parts[key] !== now.parts[key]);
  if (part !== undefined) return () => `${part} changed`;
  const same = JSON.stringify(then) === JSON.stringify(now);
  return (valuesThen, valuesNow) => {
    if (same && valuesThen === valuesNow) return undefined;
    const before = byName(then, valuesThen);
    const after = byName(now, valuesNow);
    const name = [...after.keys(), ...before.keys()].find((key) => before.get(key) !== after.get(key));
    return name === undefined ? undefined : `$${name} changed`;
  };
}

function byName({ constants, names }: Recipe, values: string): Map<string, string> {
  const cells = values.split("\0");
  return new Map([...Object.entries(constants), ...names.map((name, i): [string, string] => [name, cells[i]!])]);
}

function digest(texts: string[]): string {
  return createHash("sha256").update(texts.join("\0")).digest("base64url").slice(0, 16);
}
