// Puts each job together from `defaults`, what it extends, and the files that write it.
import { type Diagnostics, quoted } from "./diagnostics.js";
import { inlineFileNames } from "./files.js";
import type { Definitions, Layer } from "./includes.js";
import type { Job, Name, ResourceKey, VarText } from "./model.js";
import type { JobText } from "./pipeline-file.js";

const MAX_EXTENDS_DEPTH = 20;
const REPEATED_LIMIT_MB = 200;

/** The texts that make a job or template. In each list, a later one wins over an earlier one. */
interface Stack {
  defaults: JobText[];
  texts: JobText[];
  /** How many times `extends` leads on from here. */
  depth: number;
  /** Whether something that it extends could not be found. */
  isIncomplete: boolean;
}

const MISSING: Stack = { defaults: [], texts: [], depth: 0, isIncomplete: true };

/**
 * `unclear` names the jobs whose tasks a mistake leaves unknown. Undefined if the jobs would be too
 * large. With `mayLackNames`, some file could not be read, and a missing template is not reported.
 */
export function makeJobs(
  diagnostics: Diagnostics,
  definitions: Definitions,
  mayLackNames: boolean,
): { jobs: Job[]; unclear: Set<string> } | undefined {
  const stacks = new Stacks(diagnostics, definitions, mayLackNames);
  for (const [name, layers] of definitions.templates) {
    if (definitions.jobs.has(name)) {
      diagnostics.error(
        layers[0]!.at,
        `${quoted(name)} is both a template and a job`,
        "rename one",
      );
    }
    stacks.of(name);
  }
  const names = [...definitions.jobs.keys()];
  if (!checkSize(diagnostics, names, stacks)) return undefined;

  const unclear = new Set<string>();
  const jobs = names.map((name) => {
    const { defaults, texts, isIncomplete } = stacks.of(name);
    const all = [...defaults, ...texts];
    const keys = mergeKeys(all);
    // A job that `defaults` or a template makes others need does not need itself.
    const needsFrom = all.findLast((text) => text.keys.needs);
    if (needsFrom && !definitions.jobs.get(name)!.some((layer) => layer === needsFrom)) {
      keys.needs = keys.needs!.filter(({ job }) => job !== name);
    }
    const place = { at: definitions.jobs.get(name)![0]!.at, name };
    // The file that could not be read may have had the rest of this job.
    const mayLackRun = mayLackNames && !("run" in keys);
    if (!isIncomplete && !mayLackRun && !all.some((text) => text.unclear)) {
      return completeJob(diagnostics, place, keys, texts.at(-1)!.keys);
    }
    unclear.add(name);
    return unclearJob(place, keys);
  });
  return { jobs, unclear };
}

class Stacks {
  readonly #diagnostics: Diagnostics;
  readonly #definitions: Definitions;
  readonly #layers: Map<string, Layer[]>;
  readonly #mayLackNames: boolean;
  readonly #known = new Map<string, Stack>();
  /** The names being worked out, each extending the next. */
  readonly #path: string[] = [];

  constructor(diagnostics: Diagnostics, definitions: Definitions, mayLackNames: boolean) {
    this.#diagnostics = diagnostics;
    this.#definitions = definitions;
    this.#layers = new Map([...definitions.templates, ...definitions.jobs]);
    this.#mayLackNames = mayLackNames;
  }

  of(name: string): Stack {
    const known = this.#known.get(name);
    if (known) return known;
    const layers = this.#layers.get(name)!;
    // The first layer is that of the file deepest down, so its list has the outer files' too.
    const defaults = this.#definitions.jobs.has(name) ? [...layers[0]!.defaults] : [];
    const stack: Stack = { defaults, texts: [], depth: 0, isIncomplete: false };
    this.#path.push(name);
    for (const layer of layers) {
      const base = layer.extends && this.#extended(layer.extends);
      if (base) {
        stack.defaults = [...new Set([...stack.defaults, ...base.defaults])];
        stack.texts = [...stack.texts.filter((text) => !base.texts.includes(text)), ...base.texts];
        stack.depth = Math.max(stack.depth, base.depth + 1);
        stack.isIncomplete ||= base.isIncomplete;
      }
      stack.texts.push(layer);
    }
    this.#path.pop();
    this.#known.set(name, stack);
    return stack;
  }

  #extended({ at, name }: Name): Stack {
    const diagnostics = this.#diagnostics;
    if (!this.#layers.has(name)) {
      if (this.#mayLackNames) return MISSING;
      const suggestion = diagnostics.suggest(name, this.#layers);
      diagnostics.error(at, `no template or job named ${quoted(name)}${suggestion}`);
      return MISSING;
    }
    if (this.#path.includes(name)) {
      const names = [...this.#path.slice(this.#path.indexOf(name)), name];
      diagnostics.error(at, `a cycle of extends: ${names.join(" -> ")}`);
      return MISSING;
    }
    const base = this.#path.length > MAX_EXTENDS_DEPTH ? undefined : this.of(name);
    if (base && (base.isIncomplete || base.depth < MAX_EXTENDS_DEPTH)) return base;
    diagnostics.error(at, `extends is nested deeper than the limit of ${MAX_EXTENDS_DEPTH}`);
    return MISSING;
  }
}

/** Each job is stored whole, so what many jobs share is stored many times. */
function checkSize(diagnostics: Diagnostics, names: string[], stacks: Stacks): boolean {
  const uses = new Map<JobText, number>();
  let total = 0;
  for (const name of names) {
    const { defaults, texts } = stacks.of(name);
    for (const text of [...defaults, ...texts.slice(0, -1)]) {
      uses.set(text, (uses.get(text) ?? 0) + 1);
      total += text.size;
    }
  }
  if (total <= REPEATED_LIMIT_MB * 2 ** 20) return true;
  const [text, count] = [...uses].reduce((a, b) => (b[0].size * b[1] > a[0].size * a[1] ? b : a));
  const message =
    `${text.name}, repeated for ${count} jobs, ` +
    `comes to more than the limit of ${REPEATED_LIMIT_MB} MB`;
  diagnostics.error(text.at, message, "move long scripts into files of their own");
  return false;
}

/**
 * A later key replaces an earlier one, but `resources`, `env` and raw arguments merge key by key.
 */
function mergeKeys(texts: JobText[]): Partial<Job> {
  const merged: Partial<Job> = {};
  const resources: Job["resources"] = {};
  const env = new Map<string, VarText>();
  const raw: Job["raw"] = {};
  for (const { keys } of texts) {
    Object.assign(merged, keys);
    Object.assign(raw, keys.raw);
    for (const [name, value] of keys.env ?? []) env.set(name, value);
    for (const key of Object.keys(keys.resources ?? {}) as ResourceKey[]) {
      resources[key] = [...keys.resources![key]!, ...(resources[key] ?? [])];
    }
  }
  return { ...merged, resources, env: [...env], raw };
}

function emptyJob({ at, name }: Name): Job {
  return {
    at,
    name,
    run: { at, text: "" },
    each: [],
    only: [],
    except: [],
    env: [],
    inputs: [],
    outputs: [],
    pass: [],
    fail: [],
    needs: [],
    resources: {},
    raw: {},
  };
}

/** Keeps only what can be checked without knowing the job's tasks. */
function unclearJob(place: Name, { needs = [], pass = [], fail = [] }: Partial<Job>): Job {
  const isLiteral = ({ names }: VarText): boolean => names.length === 0;
  return { ...emptyJob(place), needs, pass: pass.filter(isLiteral), fail: fail.filter(isLiteral) };
}

/** `ownKeys` are those that the job itself writes, which `defaults` did not give it. */
function completeJob(
  diagnostics: Diagnostics,
  place: Name,
  keys: Partial<Job>,
  ownKeys: Partial<Job>,
): Job {
  const { at, name } = place;
  const job: Job = { ...emptyJob(place), ...keys };
  if (!("run" in keys)) {
    const hint = "give it a script; one that only gathers others can have run: true";
    diagnostics.error(at, `job "${name}" has no "run"`, hint);
  } else if (job.run?.text.trim() === "") {
    diagnostics.error(job.run.at, "run is empty");
  }
  job.run ??= { at, text: "" };
  inlineFileNames(diagnostics, job);
  if (job.completeOutputs && job.outputs.length === 0 && ownKeys.completeOutputs) {
    const hint = "list the files that later jobs read under outputs, or remove complete-outputs";
    diagnostics.error(at, `job "${name}" has complete-outputs, but no outputs`, hint);
  }
  // What a script saves at the signal would be set aside before the retry that is to resume from it.
  if (job.warn && job.outputs.length > 0 && !job.keep?.length && job.fresh === undefined) {
    diagnostics.error(
      job.warn.at,
      `job "${name}" has warn, and what it saves among its outputs would be set aside before a retry`,
      "name the checkpoint with keep: PATH; or write fresh: true if each attempt starts anew",
    );
  }
  if (job.serial && !job.each.some((variable) => variable.name === job.serial?.name)) {
    const message = `serial must be a variable of each, and job "${name}" has no "${job.serial.name}" there`;
    const each = [...job.each, job.serial].map((variable) => variable.name);
    diagnostics.error(job.serial.at, message, `add it: each: [${each.join(", ")}]`);
    job.serial = undefined;
  }
  return job;
}
