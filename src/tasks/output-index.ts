// Finds the task that declares a path as its output. It compares paths as text, and follows no
// links.
import { posix, resolve } from "node:path";
import type { JobGraph } from "../pipeline/job-graph.js";
import type { Job, VarSource, VarText } from "../pipeline/model.js";
import { namesOf, usesOf, withoutAllPrefix } from "../pipeline/references.js";
import { type Family, mayHold, mayHoldFamily, mayLieIn, outputFamilies } from "./families.js";
import type { SourceReader } from "./file-cache.js";
import type { ExpandContext } from "./job-tasks.js";
import {
  alternativesOfCompiled,
  escapeValue,
  firstIndex,
  NameIndex,
  type Part,
  partsOf,
  withoutEscapes,
} from "./patterns.js";
import type { PerTask } from "./scope.js";
import { forEachTask, type JobTasks, type TaskGraph } from "./task-graph.js";

export interface Owner {
  job: JobTasks;
  task: number;
  /** The declared output, in its canonical form. */
  path: string;
}

/** Matches a path that is absolute, or has `.`, `..`, a doubled slash or a slash at its end. */
const NOT_CANONICAL = /^\/|(^|\/)\.\.?(\/|$)|\/\/|\/$/;

/** Each family is compared with each other. */
const MAX_FAMILIES = 100;

/** The outputs that a pattern reaches. */
export interface Reach {
  /** The pattern matches these, or names the way into them. */
  sure: Owner[];
  /** A bare `*` leads into these, so it reaches them only if they are folders with a match. */
  possible: Owner[];
}

/** One folder of the tree that the outputs' paths make. */
interface Folder {
  /** Empty for the work directory, and otherwise with a slash at its end. */
  path: string;
  folders: Map<string, Folder>;
  /** The names of the outputs and the folders in it. */
  names: string[];
  index: NameIndex;
}

/**
 * The index is built when it is first asked, and a large job is added only once a question may be
 * about its outputs. It lacks the outputs of deferred jobs.
 */
export class OutputIndex {
  readonly #jobs: JobTasks[];
  /** The index numbers tasks in its own way, since it is needed before the jobs have an order. */
  readonly #starts = new Map<JobTasks, number>();
  readonly workdir: string;
  /** The number of the first task that has each output. */
  #numbers: Map<string, number> | undefined;
  /** The large jobs whose outputs cannot be, hold or lie in any other. */
  readonly #apart = new Map<JobTasks, Family[]>();
  /** Those of them that are not in `#numbers` yet. */
  readonly #waiting = new Set<JobTasks>();
  #sortedPaths: string[] | undefined;
  #tree: Folder | undefined;
  readonly #clashes = new Map<JobTasks, [first: Owner, second: Owner]>();

  constructor(jobs: JobTasks[], workdir: string) {
    this.#jobs = jobs.filter((job) => job.hasOutputs && job.count > 0);
    this.workdir = resolve(workdir);
    let start = 0;
    for (const job of this.#jobs) {
      this.#starts.set(job, start);
      start += job.taskIndex.size;
    }
  }

  /**
   * One spelling for each path: relative inside the work directory, which is ".", else absolute.
   */
  canonical(path: string): string {
    if (!NOT_CANONICAL.test(path)) return path;
    const full = resolve(this.workdir, path);
    if (full === this.workdir) return ".";
    return full.startsWith(`${this.workdir}/`) ? full.slice(this.workdir.length + 1) : full;
  }

  /** The task whose output is this path, or else the nearest folder that holds it. */
  ownerOf(path: string): Owner | undefined {
    if (this.#jobs.length === 0) return undefined;
    const numbers = this.#begin();
    let candidate = this.canonical(path);
    for (const job of this.#waiting) {
      if (this.#apart.get(job)!.some((family) => mayHold(family, candidate))) this.#add(job);
    }
    while (!numbers.has(candidate)) {
      const slash = candidate.lastIndexOf("/");
      if (slash <= 0) return undefined;
      candidate = candidate.slice(0, slash);
    }
    return this.#owner(candidate);
  }

  /** Undefined unless the job is large, and the VarTexts show that its outputs stand apart. */
  familiesOf(job: JobTasks): Family[] | undefined {
    this.#begin();
    return this.#apart.get(job);
  }

  /** The large job that has this same family among its outputs, which stand apart. */
  jobWith(family: Family): JobTasks | undefined {
    this.#begin();
    for (const [job, families] of this.#apart) {
      if (families.some(({ key }) => key === family.key)) return job;
    }
    return undefined;
  }

  /** False only if no path of the family has an owner. It gives up past `effort` outputs. */
  mayOwn(family: Family, effort: number): boolean {
    const numbers = this.#begin();
    if (numbers.size > effort || [...numbers.keys()].some((path) => mayLieIn(family, path)))
      return true;
    return [...this.#apart.values()].flat().some((outputs) => mayHoldFamily(outputs, family));
  }

  /** Follows a compiled pattern through the outputs, as if they all were there. */
  reachOf(pattern: string): Reach {
    const reach: Reach = { sure: [], possible: [] };
    for (const alternative of alternativesOfCompiled(pattern)) {
      const start = `${escapeValue(this.workdir)}/`;
      const text = alternative.startsWith(start) ? alternative.slice(start.length) : alternative;
      const parts = partsOf(text);
      const fixed = parts.findIndex(({ hasWildcard }) => hasWildcard);
      const folder = parts.slice(0, fixed < 0 ? undefined : fixed).map(({ literal }) => literal);
      const path = this.canonical(`${folder.join("/")}${folder.length > 0 ? "/" : "."}`);
      const owner = this.ownerOf(path);
      if (owner) reach.sure.push(owner);
      const rest = parts.slice(fixed).filter(({ literal }) => literal !== "" && literal !== ".");
      if (fixed >= 0) this.#walk(this.#folder(path, false), rest, reach);
    }
    return reach;
  }

  #walk(folder: Folder | undefined, parts: Part[], reach: Reach): void {
    const [part, ...rest] = parts;
    if (!folder || !part) return;
    if (part.isAnyDepth) this.#walk(folder, rest, reach);
    const numbers = this.#index();
    const found = part.hasWildcard ? folder.index.matching(part) : [];
    const isBare = /^\*+$/.test(part.literal) && rest.length > 0;
    for (const name of found.length > 0 ? found : [part.literal]) {
      if (numbers.has(folder.path + name)) {
        const owner = this.#owner(folder.path + name);
        if (!isBare) reach.sure.push(owner);
        else if (mayBeFolder(owner)) reach.possible.push(owner);
      }
      this.#walk(folder.folders.get(name), part.isAnyDepth ? parts : rest, reach);
    }
  }

  /** `path` is canonical. */
  #folder(path: string, makes: boolean): Folder | undefined {
    if (!this.#tree) {
      this.#tree = newFolder("");
      for (const output of this.#index().keys()) {
        const slash = output.lastIndexOf("/");
        const above = slash < 0 ? "." : output.slice(0, slash || 1);
        this.#folder(above, true)!.names.push(output.slice(slash + 1));
      }
    }
    let folder: Folder | undefined = this.#tree;
    for (const name of path === "." ? [] : path.replace(/\/$/, "").split("/")) {
      if (makes && folder && !folder.folders.has(name)) {
        folder.folders.set(name, newFolder(`${folder.path}${name}/`));
        if (name !== "" && !this.#index().has(folder.path + name)) folder.names.push(name);
      }
      folder = folder?.folders.get(name);
    }
    return folder;
  }

  /** The outputs that lie inside a folder, at any depth. The folder itself is not among them. */
  ownersUnder(folder: string): Owner[] {
    this.#sortedPaths ??= [...this.#index().keys()].sort();
    const paths = this.#sortedPaths;
    const canonical = this.canonical(folder);
    const prefix = canonical === "/" ? "/" : `${canonical}/`;
    const found: string[] = [];
    const start = firstIndex(paths.length, (index) => paths[index]! >= prefix);
    for (let index = start; paths[index]?.startsWith(prefix); index++) found.push(paths[index]!);
    const holdsWorkdir = canonical === "." || `${this.workdir}/`.startsWith(prefix);
    const relative = holdsWorkdir ? paths.filter((p) => p[0] !== "/" && p !== canonical) : [];
    return [...found, ...relative].map((path) => this.#owner(path));
  }

  /** For each job that has one, its first output that an earlier task has too. */
  clashes(): [first: Owner, second: Owner][] {
    this.#begin();
    return [...this.#clashes.values()];
  }

  /** Has every output. */
  #index(): Map<string, number> {
    const numbers = this.#begin();
    for (const job of this.#waiting) this.#add(job);
    return numbers;
  }

  /** Has the outputs of all jobs but those that are waiting. */
  #begin(): Map<string, number> {
    if (this.#numbers) return this.#numbers;
    const numbers = new Map<string, number>();
    this.#numbers = numbers;
    const large = new Map<JobTasks, Family[]>();
    for (const job of this.#jobs) {
      const families = outputFamilies(job, this);
      if (families) large.set(job, families);
      else this.#add(job);
    }
    const all = [...large.values()].flat();
    const others = [...numbers.keys()];
    const isApart = (family: Family): boolean =>
      all.every(
        (one) => one === family || !(mayHoldFamily(one, family) || mayHoldFamily(family, one)),
      ) && others.every((path) => !mayHold(family, path) && !mayLieIn(family, path));
    const isWorthIt = all.length <= MAX_FAMILIES;
    for (const [job, families] of large) {
      if (isWorthIt && families.every(isApart)) {
        this.#apart.set(job, families);
        this.#waiting.add(job);
      } else this.#add(job);
    }
    return numbers;
  }

  #add(job: JobTasks): void {
    const numbers = this.#numbers!;
    const start = this.#starts.get(job)!;
    this.#waiting.delete(job);
    forEachTask(job, (task) => {
      for (const output of job.outputs(task)) {
        const path = this.canonical(output);
        const earlier = numbers.get(path);
        if (earlier === undefined) numbers.set(path, start + task);
        else if (earlier !== start + task && !this.#clashes.has(job)) {
          this.#clashes.set(job, [this.#owner(path), { job, task, path: output }]);
        }
      }
    });
  }

  #owner(path: string): Owner {
    const number = this.#numbers!.get(path)!;
    const jobs = this.#jobs;
    const job = jobs[firstIndex(jobs.length, (n) => this.#starts.get(jobs[n]!)! > number) - 1]!;
    return { job, task: number - this.#starts.get(job)!, path };
  }
}

function newFolder(path: string): Folder {
  const names: string[] = [];
  return { path, folders: new Map(), names, index: new NameIndex(names) };
}

/** An output that the pipeline writes with an ending, such as `.bam`, is taken for a file. */
function mayBeFolder({ job, path }: Owner): boolean {
  return !job.job.outputs.some((output) => {
    const ending = endingOf(output);
    return ending !== undefined && path.endsWith(ending);
  });
}

export function endingOf({ literals }: VarText): string | undefined {
  return /\.\w+$/.exec(literals.at(-1)!)?.[0];
}

/**
 * Undefined if no source is read after the job. A path is compared only up to its first wildcard,
 * so this may give too many outputs, but never too few.
 */
export function outputsReadBySources(
  { pipeline, outputIndex }: TaskGraph,
  job: JobTasks,
): PerTask<string[]> | undefined {
  const starts = pipeline.sources.flatMap((source) => {
    if (!("after" in source) || source.after !== job.name) return [];
    const isGlob = source.kind === "glob";
    return job.scope.text(fixedStart(isGlob ? source.pattern : source.file, isGlob, job));
  });
  if (starts.length === 0) return undefined;
  function overlaps(start: string, output: string): boolean {
    const from = outputIndex.canonical(start);
    const path = outputIndex.canonical(output);
    return start === "" || from === "." || path.startsWith(from) || from.startsWith(`${path}/`);
  }
  return (task) =>
    job.outputs(task).filter((output) => starts.some((start) => overlaps(start(task), output)));
}

/** A path up to its first wildcard, or its first variable that has no one value in a task. */
function fixedStart({ at, literals, names }: VarText, isGlob: boolean, job: JobTasks): VarText {
  for (const [n, literal] of literals.entries()) {
    const special = isGlob ? literal.search(/[\\*?[{]/) : -1;
    const name = names[n];
    if (special < 0 && name !== undefined && job.scope.hasOneValue(name)) continue;
    const last = special < 0 ? literal : literal.slice(0, special);
    return { at, literals: [...literals.slice(0, n), last], names: names.slice(0, n) };
  }
  return { at, literals, names };
}

/**
 * Takes out of each glob the outputs of the jobs that use it, so that a result is never taken for
 * new data. Returns whether there were any.
 */
export function dropOwnOutputs(
  index: OutputIndex,
  graph: JobGraph,
  { pipeline, variables }: ExpandContext,
  reader: SourceReader,
): boolean {
  let hasDropped = false;
  for (const source of pipeline.sources) {
    const table = variables.tables.get(source.name);
    if (source.kind !== "glob" || !table) continue;
    const usesTable = (job: Job): boolean =>
      usesOf(job).some(({ name }) => variables.tables.get(withoutAllPrefix(name)) === table);
    const users = graph.withDescendants(
      source.after === undefined
        ? graph.order.filter(usesTable).map(({ name }) => name)
        : graph.children(source.after),
    );
    function isOwnOutput(match: string, pattern: string): boolean {
      const owner = index.ownerOf(match);
      if (!owner || !users.has(owner.job.name) || isMadeInPlace(owner, source, match)) return false;
      if (owner.path === index.canonical(match)) return true;
      // A folder that the glob is aimed at holds data, and it is an error to replace it.
      const aim = withoutEscapes(/^(\\.|[^*?[{])*/s.exec(pattern)![0]).replace(/[^/]*$/, ".");
      return owner.job.job.fresh !== false && index.ownerOf(aim)?.path !== owner.path;
    }
    if (reader.dropMatches(source.name, isOwnOutput)) hasDropped = true;
  }
  return hasDropped;
}

/** Whether the task has this output only because the glob matched it. */
function isMadeInPlace({ job, task }: Owner, source: VarSource, match: string): boolean {
  const [path, name, stem, ...captures] = namesOf(source);
  const followingMatch = job.job.outputs.filter((output) => {
    const used = output.names.map(withoutAllPrefix);
    if (captures.length > 0 && captures.every((capture) => used.includes(capture))) return true;
    return used.some((each) => each === path || each === name || each === stem);
  });
  if (followingMatch.length === 0 || !job.scope.hasValue(task, path!, match)) return false;
  const holdsMatch = (output: string): boolean =>
    `${match}/`.startsWith(posix.normalize(`${output}/`));
  return job.scope.list(followingMatch)(task).some(holdsMatch);
}
