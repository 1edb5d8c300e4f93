// Finds the task that declares a path as its output. It compares paths as text, and follows no
// links.
import { resolve } from "node:path";
import type { Template } from "../pipeline/model.js";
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

/** The index is built when it is first asked. It lacks the outputs of deferred jobs. */
export class OutputIndex {
  readonly #jobs: JobTasks[];
  readonly #workdir: string;
  /** The number of the first task that has each output. */
  #numbers: Map<string, number> | undefined;
  #sortedPaths: string[] | undefined;
  readonly #clashes = new Map<JobTasks, [first: Owner, second: Owner]>();

  constructor(jobs: JobTasks[], workdir: string) {
    this.#jobs = jobs.filter((job) => job.hasOutputs && job.count > 0);
    this.#workdir = resolve(workdir);
  }

  /**
   * One spelling for each path: relative inside the work directory, which is ".", else absolute.
   */
  canonical(path: string): string {
    if (!NOT_CANONICAL.test(path)) return path;
    const full = resolve(this.#workdir, path);
    if (full === this.#workdir) return ".";
    return full.startsWith(`${this.#workdir}/`) ? full.slice(this.#workdir.length + 1) : full;
  }

  /** The task whose output is this path, or else the nearest folder that holds it. */
  ownerOf(path: string): Owner | undefined {
    const numbers = this.#index();
    if (numbers.size === 0) return undefined;
    for (const candidate of withParentFolders(this.canonical(path))) {
      if (numbers.has(candidate)) return this.#owner(candidate);
    }
    return undefined;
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
    const holdsWorkdir = canonical === "." || `${this.#workdir}/`.startsWith(prefix);
    const relative = holdsWorkdir ? paths.filter((p) => p[0] !== "/" && p !== canonical) : [];
    return [...found, ...relative].map((path) => this.#owner(path));
  }

  /** For each job that has one, its first output that an earlier task has too. */
  clashes(): [first: Owner, second: Owner][] {
    this.#index();
    return [...this.#clashes.values()];
  }

  #index(): Map<string, number> {
    if (this.#numbers) return this.#numbers;
    const numbers = new Map<string, number>();
    this.#numbers = numbers;
    for (const job of this.#jobs) {
      forEachTask(job, (task) => {
        for (const output of job.outputs(task)) {
          const path = this.canonical(output);
          const earlier = numbers.get(path);
          if (earlier === undefined) numbers.set(path, job.offset + task);
          else if (earlier !== job.offset + task && !this.#clashes.has(job)) {
            this.#clashes.set(job, [this.#owner(path), { job, task, path: output }]);
          }
        }
      });
    }
    return numbers;
  }

  #owner(path: string): Owner {
    const number = this.#numbers!.get(path)!;
    const jobs = this.#jobs;
    const job = jobs[firstIndex(jobs.length, (index) => jobs[index]!.offset > number) - 1]!;
    return { job, task: number - job.offset, path };
  }
}

/** `a/b/c`, `a/b` and `a`. The root of the file system is left out. */
function withParentFolders(path: string): string[] {
  const paths = [path];
  for (let end = path.lastIndexOf("/"); end > 0; end = path.lastIndexOf("/", end - 1)) {
    paths.push(path.slice(0, end));
  }
  return paths;
}

/** A binary search for the first index that passes a test, or `length` if none does. */
function firstIndex(length: number, passes: (index: number) => boolean): number {
  let low = 0;
  for (let high = length; low < high; ) {
    const middle = (low + high) >> 1;
    if (passes(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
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
function fixedStart({ at, literals, names }: Template, isGlob: boolean, job: JobTasks): Template {
  for (const [n, literal] of literals.entries()) {
    const special = isGlob ? literal.search(/[\\*?[{(!+@]/) : -1;
    const name = names[n];
    if (special < 0 && name !== undefined && job.scope.hasOneValue(name)) continue;
    const last = special < 0 ? literal : literal.slice(0, special);
    return { at, literals: [...literals.slice(0, n), last], names: names.slice(0, n) };
  }
  return { at, literals, names };
}
