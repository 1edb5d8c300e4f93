// Refuses a pipeline in which a task's outputs are, or hold, something that must stay where it is.
// flow sets aside what lies at an output or a `keep` path, and deletes what lies at a `temp` path.
import { readdirSync } from "node:fs";
import { basename, join, resolve } from "node:path";
import type { Offset, VarText } from "../pipeline/model.js";
import { isReference, withoutAllPrefix } from "../pipeline/references.js";
import { addTo } from "../system/collections.js";
import { errorCode } from "../system/errors.js";
import { idOf } from "./checks.js";
import { type Family, familyOf, mayHoldFamily } from "./families.js";
import type { FileList, TaskFile } from "./files.js";
import type { Report } from "./job-tasks.js";
import { matcher, PatternLister } from "./patterns.js";
import { type Place, RealPaths } from "./real-paths.js";
import { forEachTask, type JobTasks, type TaskGraph } from "./task-graph.js";
import type { Variables } from "./variables.js";

type Key = "outputs" | "keep" | "temp";

/** A path that flow may take away for a task. */
interface Removal {
  job: JobTasks;
  task: number;
  key: Key;
  at: Offset;
  /** As the pipeline spells it. */
  path: string;
  /** What stays of it. Only `temp` spares the task's `keep` paths for good. */
  kept: Place[];
}

const NOUNS: Record<Key, string> = { outputs: "output", keep: "keep path", temp: "temp path" };
const OWN_PATH = "Give it a path of its own.";
const HINTS: Record<Key, string> = {
  outputs: `flow sets outputs aside before each attempt. ${OWN_PATH}\nIf the task is meant to change what is there, set "fresh: false".`,
  keep: `flow sets it aside when the task changes. ${OWN_PATH}\nIf it must never be moved, set "fresh: false".`,
  temp: "Give the output a path of its own, or take it out of temp.",
};
/** Linux refuses longer paths, so nothing could be made there. */
const MAX_PATH = 4096;
const NONE: never[] = [];

/** With `onlyRunTime`, a job whose tasks were known at the submit is taken as checked. */
export function checkRemovals(
  tasks: TaskGraph,
  variables: Variables,
  workdir: string,
  report: Report,
  onlyRunTime = false,
): void {
  const removers = tasks.jobs.filter(
    (job) => removedPaths(job).length > 0 && (!onlyRunTime || job.expandedAfter.size > 0),
  );
  if (removers.length === 0) return;
  const guard = new OutputGuard(tasks, variables, workdir, report);
  if (!onlyRunTime) guard.putOffLargeJobs();
  for (const job of removers) guard.addRemovals(job);

  guard.protect(workdir, "the work directory");
  guard.protect(".flow", "flow's state");
  const { pipeline } = tasks;
  const folder = pipeline.folder ?? ".";
  guard.protect(folder, "the pipeline's folder");
  guard.protect(join(folder, basename(pipeline.file)), "the pipeline");
  for (const { path, file, kind } of pipeline.files ?? []) {
    guard.protect(path, `the ${kind === "vars" ? "vars" : "included"} file ${file}`);
  }
  guard.protect("flow.site.yaml", "the site file");
  for (const path of variables.filesReadAtSubmit) {
    guard.protect(path, `${path}, which "vars" reads`);
  }
  for (const path of tasks.globMatches) guard.protect(path, `${path}, which a glob matches`);
  for (const job of removers) guard.protectInputs(job);
  guard.protectAllOutputs();
}

function removedPaths({ job }: JobTasks): [Key, VarText][] {
  const keys: Key[] = job.fresh === false ? ["temp"] : ["outputs", "keep", "temp"];
  return keys.flatMap((key) => (job[key] ?? []).map((path): [Key, VarText] => [key, path]));
}

class OutputGuard {
  readonly #tasks: TaskGraph;
  readonly #report: Report;
  readonly #real: RealPaths;
  readonly #lister: PatternLister;
  readonly #removals = new Map<Place, Removal[]>();
  /** Each path in the pipeline's text gets one error, however many tasks it has. */
  readonly #reported = new Set<Offset>();
  readonly #variables: Variables;
  /** The large jobs whose outputs nothing has come near, so that no task has been looked at. */
  readonly #putOff = new Set<JobTasks>();
  /** Their outputs, by the real folder in which each family starts. */
  readonly #families = new Map<Place, { job: JobTasks; family: Family }[]>();

  constructor(tasks: TaskGraph, variables: Variables, workdir: string, report: Report) {
    this.#variables = variables;
    this.#tasks = tasks;
    this.#report = report;
    this.#real = new RealPaths(resolve(workdir));
    this.#lister = new PatternLister(resolve(workdir));
  }

  putOffLargeJobs(): void {
    const candidates = this.#tasks.jobs.flatMap((job) =>
      this.#plainFamilies(job).map((family) => {
        const place = this.#folderOf(family);
        return { job, family, place, real: inFolder(family, place) };
      }),
    );
    const state = [this.#real.toEntry(".flow").end, this.#real.toFile(".flow").end];
    const doubtful = candidates.filter(
      ({ family, place, real }) =>
        place.isWithin(state) ||
        mayPassLink(place, family, family.parts.length - 1) ||
        // Links may join folders that the pipeline keeps apart.
        candidates.some(
          (other) =>
            other.real !== real &&
            (mayHoldFamily(real, other.real) || mayHoldFamily(other.real, real)),
        ),
    );
    for (const { job, family, place } of candidates) {
      if (doubtful.some((each) => each.job === job)) continue;
      this.#putOff.add(job);
      addTo(this.#families, place, { job, family });
    }
  }

  /** Empty unless the job's outputs stand apart, and flow would take away nothing else for it. */
  #plainFamilies(job: JobTasks): Family[] {
    const index = this.#tasks.outputIndex;
    const { keep = [], temp = [], fresh } = job.job;
    const families = index.familiesOf(job) ?? [];
    const isOutput = (path: VarText): boolean =>
      fresh !== false && families.some(({ key }) => key === familyOf(path, job.scope, index)?.key);
    return keep.length === 0 && temp.every(isOutput) ? families : [];
  }

  /** Looks at the tasks of any job that was put off and may have an output at or above the place. */
  #wakeAt(place: Place): void {
    if (this.#putOff.size === 0) return;
    const names: string[] = [];
    for (let entry = place; entry.parent; entry = entry.parent) {
      names.unshift(entry.name);
      for (const { job, family } of this.#families.get(entry.parent) ?? NONE) {
        const fits = family.parts.every((part, n) => n >= names.length || part.matches(names[n]!));
        if (fits && this.#putOff.has(job) && family.mayHaveName(entry.name)) this.#wake(job);
      }
    }
  }

  #wake(job: JobTasks): void {
    if (this.#putOff.delete(job)) this.addRemovals(job);
  }

  addRemovals(job: JobTasks): void {
    if (this.#putOff.has(job)) return;
    const placeOf = (path: string): Place => this.#real.toEntry(path).end;
    const state = [placeOf(".flow"), this.#real.toFile(".flow").end];
    const workdir = placeOf(".");
    for (const [key, varText] of removedPaths(job)) {
      const paths = job.scope.list([varText]);
      const marked = mayMisleadPath(varText, this.#variables)
        ? job.scope.list([varText], (value) => `\0${value}\0`)
        : undefined;
      forEachTask(job, (task) => {
        const kept = key === "temp" ? job.keep(task).map(placeOf) : NONE;
        for (const [n, path] of paths(task).entries()) {
          const removal: Removal = { job, task, key, at: varText.at, path, kept };
          if (path.length > MAX_PATH) {
            this.#refuse(removal, `is longer than ${MAX_PATH} characters`);
            continue;
          }
          if (key === "temp") this.#requireOutput(removal);
          const place = placeOf(path);
          if (place.isWithin(kept) || (key !== "outputs" && this.#isRemovedBy(removal, place))) {
            continue;
          }
          const flaw = marked && flawOf(marked(task)[n]!);
          if (flaw) this.#refuse(removal, flaw);
          else if (place.isWithin(state)) this.#refuse(removal, "is part of flow's state");
          else if (/(^|\/)\.\.?\/*$/.test(path) && !workdir.isWithin([place])) {
            this.#refuse(removal, 'ends in "." or ".."');
          } else addTo(this.#removals, place, removal);
        }
      });
    }
  }

  /** Whether another path of the same task covers the place, and will get any error. */
  #isRemovedBy({ job, task }: Removal, place: Place): boolean {
    for (let folder: Place | undefined = place; folder; folder = folder.parent) {
      const removals = this.#removals.get(folder) ?? NONE;
      if (removals.some((each) => each.job === job && each.task === task)) return true;
    }
    return false;
  }

  protect(path: string, what: string): void {
    for (const [removal, verb] of this.#removalsOf(path, true)) {
      this.#refuse(removal, `${verb} ${what}`);
    }
  }

  protectInputs(job: JobTasks): void {
    const sources = job.inputSources.filter((source) => !this.#isClearOfOutputs(job, source));
    if (sources.length === 0) return;
    // A list that many tasks share is looked through once.
    const known = new WeakMap<TaskFile[], Map<number, [Removal, string]>>();
    const byPattern = new Map<string, Map<number, [Removal, string]>>();
    forEachTask(job, (task) => {
      for (const source of sources) {
        const files = source.files(task);
        const byTask = known.get(files) ?? this.#removedInputs(job, files);
        if (files.length > 1) known.set(files, byTask);
        const found = byTask.get(task);
        if (found) this.#refuse(...found);
      }
      for (const pattern of job.inputPatterns(task)) {
        this.#protectMatches(job, task, pattern, byPattern);
      }
    });
  }

  /** One listing of a folder of inputs costs far less than a look at each of them. */
  #isClearOfOutputs(job: JobTasks, { written, isPattern }: FileList): boolean {
    if (isPattern || isReference(written)) return !isPattern;
    const family = this.#putOff.has(job) && familyOf(written, job.scope, this.#tasks.outputIndex);
    if (!family || this.#removalsOf(`${family.folder}.`, true).length > 0) return false;
    const real = (each: Family): Family => inFolder(each, this.#folderOf(each));
    const isInOutput = this.#plainFamilies(job).some((own) =>
      mayHoldFamily(real(own), real(family)),
    );
    // An input is followed if it is a link itself.
    const followed = family.parts.length;
    return (
      this.#putOff.has(job) && !isInOutput && !mayPassLink(this.#folderOf(family), family, followed)
    );
  }

  #folderOf({ folder }: Family): Place {
    return this.#real.toFile(folder || ".").end;
  }

  #removedInputs(
    job: JobTasks,
    files: Pick<TaskFile, "path" | "literal" | "maker">[],
  ): Map<number, [Removal, string]> {
    const byTask = new Map<number, [Removal, string]>();
    for (const { path, literal = path, maker } of files) {
      // No two tasks share an output, and the wrapper looks at links again.
      if (maker !== undefined) continue;
      for (const [removal, verb] of this.#removalsOf(literal, true)) {
        if (removal.job === job)
          byTask.set(removal.task, [removal, `${verb} its input ${literal}`]);
      }
    }
    return byTask;
  }

  /** An output that the pattern will match once it exists counts too. */
  #protectMatches(
    job: JobTasks,
    task: number,
    pattern: string,
    byPattern: Map<string, Map<number, [Removal, string]>>,
  ): void {
    const canonical = (path: string): string => this.#tasks.outputIndex.canonical(path);
    // Most patterns start with a folder that the task's outputs are not in.
    const start = pattern.includes("|") ? "" : canonical(pattern).split(/[*?[\\]/, 1)[0]!;
    const near = job.outputs(task).filter((output) => {
      const path = canonical(output);
      return path.startsWith(start) || start.startsWith(path);
    });
    if (near.length === 0) return;
    const matches = matcher(canonical(pattern));
    for (const output of near.filter((each) => matches(canonical(each)))) {
      for (const [removal] of this.#removalsOf(output, false)) {
        if (removal.job !== job || removal.task !== task) continue;
        const hint = `Write it where the pattern does not reach, or narrow the pattern.`;
        this.#refuse(removal, "matches a pattern in its inputs", hint);
      }
    }
    if (!byPattern.has(pattern)) {
      const files = this.#lister.expand(pattern).map((path) => ({ path }));
      byPattern.set(pattern, this.#removedInputs(job, files));
    }
    const found = byPattern.get(pattern)!.get(task);
    if (found) this.#refuse(...found);
  }

  protectAllOutputs(): void {
    const checked = new Set<JobTasks>();
    // To check one job's outputs may wake another.
    for (let before = -1; checked.size > before; ) {
      before = checked.size;
      for (const [place, own] of this.#families) {
        const isInRemoval = this.#removalsOf(`${place.path()}/.`, false).length > 0;
        if (isInRemoval) for (const { job } of own) this.#wake(job);
      }
      for (const job of this.#tasks.jobs) {
        if (this.#putOff.has(job) || checked.has(job)) continue;
        checked.add(job);
        this.#protectOutputs(job);
      }
    }
  }

  #protectOutputs(job: JobTasks): void {
    const check = (task: number, path: string, what: string): void => {
      // An output that is a link to another task's output is common, and is not followed.
      for (const [removal, verb] of this.#removalsOf(path, false)) {
        if (removal.job === job && removal.task === task) continue;
        // Two tasks with the very same output get an error of their own.
        if (what === "an output of" && removal.key === "outputs" && removal.path === path) continue;
        this.#refuse(removal, `${verb} ${path}, ${what} ${idOf({ job, task })}`);
      }
    };
    if (!job.hasOutputs && !job.job.keep) return;
    forEachTask(job, (task) => {
      for (const path of job.outputs(task)) check(task, path, "an output of");
      for (const path of job.keep(task)) check(task, path, "which is kept by");
    });
  }

  /** Only a missing output is made again when a later task wants it. */
  #requireOutput(removal: Removal): void {
    const { job, task, path } = removal;
    const index = this.#tasks.outputIndex;
    const wanted = index.canonical(path);
    if (job.outputs(task).some((output) => index.canonical(output) === wanted)) return;
    const names = (job.job.namedOutputs ?? []).map(({ name }) => name);
    const name = path === "true" ? names[0] : names.find((each) => each === path);
    const hint = name ? `Write temp: ["\${${name}}"].` : "List it in outputs too.";
    this.#refuse(removal, "is not one of its outputs", hint);
  }

  /** The removals that would take a path away. */
  #removalsOf(path: string, followsLinks: boolean): [Removal, "is" | "holds"][] {
    const found: [Removal, "is" | "holds"][] = [];
    if (path.length > MAX_PATH) return found;
    const entry = this.#real.toEntry(path);
    const { end, links } = followsLinks ? this.#real.toFile(path) : entry;
    for (const place of [end, ...links]) {
      this.#wakeAt(place);
      for (let folder: Place | undefined = place; folder; folder = folder.parent) {
        for (const removal of this.#removals.get(folder) ?? NONE) {
          if (place.isWithin(removal.kept)) continue;
          const isTheFile = folder === place && !entry.links.includes(place);
          found.push([removal, isTheFile ? "is" : "holds"]);
        }
      }
    }
    return found;
  }

  #refuse(removal: Removal, why: string, hint: string = HINTS[removal.key]): void {
    const { key, path, at } = removal;
    if (this.#reported.has(at)) return;
    this.#reported.add(at);
    this.#report(at, `the ${NOUNS[key]} ${path} of ${idOf(removal)} ${why}`, hint);
  }
}

function inFolder(family: Family, folder: Place): Family {
  return { ...family, folder: `${folder.path()}/` };
}

/** Whether one of the first `followed` parts of a family's paths may be a link. */
function mayPassLink(folder: Place, { parts }: Family, followed: number): boolean {
  if (followed === 0) return false;
  try {
    const entries = readdirSync(`${folder.path()}/`, { withFileTypes: true });
    return entries.some(
      (entry) => (followed > 1 || entry.isSymbolicLink()) && parts[0]!.matches(entry.name),
    );
  } catch (error) {
    return errorCode(error) !== "ENOENT";
  }
}

/** A quick test that spares most jobs a look at each task's values. */
function mayMisleadPath({ names }: VarText, variables: Variables): boolean {
  return names.map(withoutAllPrefix).some((name) => {
    const cells = variables.tables.get(name)!.column(name);
    return cells.some((cell) => /^[./]*$|\.\./.test(cell));
  });
}

/**
 * Says how a value makes a path name some other folder than the pipeline's text suggests, as an
 * empty one does in `results/${sample}`. Each value in `marked` stands between two NULs.
 */
function flawOf(marked: string): string | undefined {
  const pieces = marked.split("\0");
  const values = pieces.filter((_, n) => n % 2 === 1);
  // The parts of the path between the slashes of the pipeline's own text.
  const parts = pieces
    .map((piece, n) => (n % 2 ? "\0" : piece))
    .join("")
    .split("/");
  for (const [n, part] of parts.entries()) {
    if (!part.includes("\0")) continue;
    const text = part.replace(/\0/g, () => values.shift()!);
    const names = text.split("/");
    // A value at the start may well be a folder such as "." or "../results".
    if (n === 0 && text !== "") continue;
    if (names.every((name) => name === "" || name === ".")) return "has an empty value in it";
    if (names.includes("..")) return 'has a value with ".." in it';
  }
  return undefined;
}
