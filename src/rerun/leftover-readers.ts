// Keeps leftovers out of results. Globs and input patterns leave them out. A script looks at the
// disk for itself, so a task whose script would find one must not run.
import { statSync } from "node:fs";
import { outputHistory, withFoldersAbove } from "../files/ownership.js";
import { remembered, watchOf } from "../files/watched.js";
import { JobGraph } from "../pipeline/job-graph.js";
import { isInQueue, type TaskRef, type TaskStates } from "../status/task-states.js";
import { readFrozenPipeline } from "../store/frozen-file.js";
import type { Attempt } from "../store/model.js";
import { markPath } from "../store/outputs-file.js";
import type { RunPaths } from "../store/paths.js";
import { addTo } from "../system/collections.js";
import { existsNow, SharedFiles } from "../system/shared-files.js";
import { globsAmong } from "../tasks/mentions.js";
import type { NamedPath, NamedPaths } from "../tasks/named-paths.js";
import { matcher, PatternLister } from "../tasks/patterns.js";
import { type Dependency, forEachTask, type JobTasks } from "../tasks/task-graph.js";
import { encodeValue } from "../tasks/task-index.js";
import type { Analysis } from "./analysis.js";
import { jobOf, type Leftover, type Leftovers, outputsWithoutKeep } from "./leftovers.js";
import { isAutomatic } from "./policy.js";

/** The clocks of two file servers may differ by this much. */
const CLOCK_SLACK_NANOSECONDS = 2_000_000_000n;
/** These commands read nothing of the paths that they are given. */
const READS_NOTHING = new Set(["mkdir", "rm", "rmdir", "touch", "chmod", "chgrp", "cd", "pushd"]);
/** To these commands, a `.` is most likely a pattern, a separator or a place to put something. */
const HAS_OTHER_DOTS = /^([efz]?grep|rg|jq|yq|tr|cut|sed|g?awk|cp|mv|ln|rsync|scp)$/;
/** After such an option a folder is one to write to. */
const OUTPUT_OPTION = /^(-o$|--?(out|log|tmp|temp|dest|target))/i;

/** Whether a glob must leave a match out. `afterJob` is the job that the glob is read after. */
export type LeaveOut = (path: string, afterJob: string | undefined) => boolean;

/** A glob that is read after a job gives, beside done tasks' outputs, only what that job left. */
export function leaveOutTest(states: TaskStates, leftovers: Leftovers): LeaveOut {
  const { tasks, run } = states;
  const disk = new SharedFiles();
  const starts = new Map<string, ReturnType<typeof firstStart>>();
  return (path, afterJob) => {
    if (leftovers.at(path)) return true;
    const job = afterJob === undefined ? undefined : tasks.byName.get(afterJob);
    if (!job || job.job.fresh === false || tasks.outputIndex.ownerOf(path)) return false;
    if (tasks.outputIndex.ownersUnder(path).length > 0) return false;
    if (!starts.has(job.name)) starts.set(job.name, firstStart(states, job));
    const start = starts.get(job.name);
    const file = disk.stat(path.startsWith("/") ? path : `${run.paths.workdir}/${path}`);
    if (!start || !file) return false;
    const since = start.mtimeNs - (file.dev === start.dev ? 0n : CLOCK_SLACK_NANOSECONDS);
    // A copy may keep an old time of change, but not an old ctime. A new link makes a file new too.
    if (file.ctimeNs >= since) return false;
    return !withFoldersAbove(path).some((each) => {
      const { stats } = leftovers.lister.entry(each) ?? {};
      return stats?.isSymbolicLink() && stats.ctimeNs >= since;
    });
  };
}

/** When the first of the job's last executions started. Undefined if one of them left no mark. */
function firstStart(
  { run, latest }: TaskStates,
  job: JobTasks,
): { mtimeNs: bigint; dev: bigint } | undefined {
  let first: { mtimeNs: bigint; dev: bigint } | undefined;
  let isKnown = true;
  forEachTask(job, (task) => {
    let attempt = latest.of(job.offset + task);
    // An attempt that was spared, or blocked, has left what an earlier one made.
    while (attempt && attempt.array.kind !== "accepted" && run.records.executions(attempt) === 0) {
      attempt = attempt.previous;
    }
    if (!attempt || !isKnown) return;
    const path = markPath(run.paths, attempt, "started");
    const mark = statSync(path, { bigint: true, throwIfNoEntry: false });
    if (!mark) isKnown = false;
    else if (!first || mark.mtimeNs < first.mtimeNs) first = mark;
  });
  return isKnown ? first : undefined;
}

/** A task that is to run, and a leftover that its script would find. */
export interface LeftoverRead extends TaskRef {
  leftover: Leftover;
  /** The glob or the folder of the script that leads there. */
  through: string;
}

/** An output that is a leftover unless its maker is done. A task that has left the pipeline never is. */
export interface DoubtfulFile {
  path: string;
  taskId: string;
  maker?: TaskRef;
}

/** The words of a task that lead to files which it does not name one by one. */
interface Reach {
  globs: string[];
  folders: string[];
}

export class LeftoverReaders {
  readonly #analysis: Analysis;
  readonly #leftovers: Leftovers;
  readonly #lister: PatternLister;
  readonly #matchers = new Map<string, (path: string) => boolean>();
  readonly #byPattern = new Map<string, Leftover[]>();
  readonly #byDependency = new WeakMap<Dependency, Map<string, DoubtfulFile[]>>();
  /** Outputs that tasks which have left the pipeline may yet write. */
  readonly #coming: Leftover[];
  readonly #present: Leftover[];
  readonly #mayMatch: boolean;

  /** `leftovers` must have been loaded. */
  constructor(analysis: Analysis, leftovers: Leftovers) {
    this.#analysis = analysis;
    this.#leftovers = leftovers;
    this.#lister = new PatternLister(analysis.run.paths.workdir);
    this.#coming = leftovers.coming();
    this.#present = leftovers.all((number) => this.#mayBecomeDone(number));
    const isLeftUndone = (state: string, number: number): boolean =>
      state !== "done" && !this.#mayBecomeDone(number);
    this.#mayMatch = leftovers.former.length > 0 || analysis.states.some(isLeftUndone);
  }

  #mayBecomeDone(number: number | undefined): boolean {
    const { reasons, states } = this.#analysis;
    return number !== undefined && (reasons.of[number] !== undefined || isInQueue(states[number]!));
  }

  /** The leftovers that a pattern matches now. */
  #matchedBy(pattern: string): Leftover[] {
    let found = this.#byPattern.get(pattern);
    found ??= this.#lister
      .expand(pattern)
      .flatMap((path) => this.#leftovers.at(path) ?? [])
      .filter(({ number }) => !this.#mayBecomeDone(number));
    this.#byPattern.set(pattern, found);
    return found;
  }

  /** Whether a pattern matches a path, or a folder that holds it. The path need not exist. */
  #covers(pattern: string, path: string): boolean {
    if (!this.#matchers.has(pattern)) {
      this.#matchers.set(pattern, matcher(this.#canonical(pattern), { inside: true }));
    }
    return this.#matchers.get(pattern)!(path);
  }

  readonly #canonical = (path: string): string => this.#analysis.tasks.outputIndex.canonical(path);

  /** What a task's input patterns must leave out. */
  leftOutOf(job: JobTasks, task: number): string[] {
    if (!job.hasInputPatterns || !this.#mayMatch) return [];
    const patterns = job.inputPatterns(task);
    const matched = patterns.flatMap((pattern) => this.#matchedBy(pattern));
    const coming = this.#coming.filter(({ path }) => patterns.some((p) => this.#covers(p, path)));
    return [...new Set([...matched, ...coming].map(({ path }) => path))];
  }

  /** The first leftover that each task which is to run would read. */
  reads(): LeftoverRead[] {
    const { reasons } = this.#analysis;
    if (this.#present.length === 0) return [];
    const byFolder = new Map<string, Leftover[]>();
    for (const leftover of this.#present) {
      for (const folder of foldersOf(leftover.path)) addTo(byFolder, folder, leftover);
    }
    const present = new Set(this.#present.map(({ path }) => path));
    const isMovable = ({ path }: Leftover): boolean =>
      withFoldersAbove(path).some((each) => present.has(each));
    const found: LeftoverRead[] = [];
    for (const job of reasons.countByJob.keys()) {
      const awaitedIn = this.#awaitedTest(job, byFolder);
      forEachTask(job, (task) => {
        const reason = reasons.of[job.offset + task];
        if (!reason || isAutomatic(reason)) return;
        const { globs, folders } = this.#reachOf(job, task);
        const inFolder = (folder: string): Leftover | undefined =>
          awaitedIn(task, this.#canonical(folder));
        for (const through of [...globs, ...folders]) {
          const leftover = globs.includes(through)
            ? (this.#matchedBy(through).find(isMovable) ??
              this.#foldersMatching(through, byFolder).map(inFolder).find(Boolean))
            : inFolder(through);
          if (!leftover) continue;
          found.push({ job, task, leftover, through });
          return;
        }
      });
    }
    return found;
  }

  readonly #foldersByGlob = new Map<string, string[]>();

  #foldersMatching(glob: string, byFolder: Map<string, Leftover[]>): string[] {
    let folders = this.#foldersByGlob.get(glob);
    folders ??= this.#lister.expand(glob).filter((path) => byFolder.has(this.#canonical(path)));
    this.#foldersByGlob.set(glob, folders);
    return folders;
  }

  #reachOf(job: JobTasks, task: number): Reach {
    const read = (paths: NamedPaths): string[] =>
      [...paths.shared, ...paths.of(task)].filter(isRead).map(({ path }) => path);
    const inputs = job.inputParts(task).flatMap((files) =>
      // A gather's own list is long, and names other tasks' outputs one by one.
      files[0]?.maker === undefined ? files.map(({ path }) => path) : [],
    );
    const inCode = remembered(this.#reachOfCode, job, () =>
      reachOfMentions(watchOf(this.#analysis, job).mentioned),
    );
    return {
      globs: [...read(job.scriptGlobs), ...inCode.globs],
      folders: [...inputs, ...read(job.namedPaths), ...inCode.folders],
    };
  }

  readonly #reachOfCode = new Map<JobTasks, Reach>();

  /** Gives a leftover in a folder whose task a task of this job would wait for, if it existed. */
  #awaitedTest(
    job: JobTasks,
    byFolder: Map<string, Leftover[]>,
  ): (task: number, folder: string) => Leftover | undefined {
    let above: Map<string, string[]> | undefined;
    const { each } = job.taskIndex;
    /** By folder, then by the `each` variables that both jobs have, then by their values. */
    const index = new Map<string, Map<string, Map<string, Leftover>>>();
    const indexOf = (folder: string): Map<string, Map<string, Leftover>> => {
      if (index.has(folder)) return index.get(folder)!;
      above ??= this.#jobsOnceAbove(job);
      const byNames = new Map<string, Map<string, Leftover>>();
      for (const leftover of byFolder.get(folder)!) {
        const theirs = above.get(jobOf(leftover.taskId));
        if (!theirs) continue;
        const values = leftover.taskId.slice(leftover.taskId.indexOf("[") + 1, -1).split(",");
        const shared = each.filter((name) => theirs.includes(name));
        const key = shared.map((name) => values[theirs.indexOf(name)]).join();
        byNames.set(shared.join(), (byNames.get(shared.join()) ?? new Map()).set(key, leftover));
      }
      index.set(folder, byNames);
      return byNames;
    };
    return (task, folder) => {
      for (const [names, byValues] of byFolder.has(folder) ? indexOf(folder) : []) {
        const shared = names ? names.split(",") : [];
        const values = shared.map((name) => job.taskIndex.value(task, each.indexOf(name)));
        const leftover = byValues.get(values.map(encodeValue).join());
        if (leftover) return leftover;
      }
      return undefined;
    };
  }

  /** The jobs that a job needs now, or did at its last result, with their `each` variables. */
  #jobsOnceAbove(job: JobTasks): Map<string, string[]> {
    const { run, tasks, latest } = this.#analysis;
    const above = new Map<string, string[]>();
    const { result } = outputHistory(latest.of(job.offset), run.records);
    const then = result && frozenGraph(run.paths, result);
    for (const name of then?.has(job.name) ? then.withAncestors(then.parents(job.name)) : []) {
      above.set(
        name,
        then!.job(name).each.map((variable) => variable.name),
      );
    }
    for (const name of tasks.jobGraph.withAncestors(tasks.jobGraph.parents(job.name))) {
      const parent = tasks.byName.get(name);
      if (parent) above.set(name, parent.taskIndex.each);
    }
    return above;
  }

  /**
   * The files that a task's script would find, and that may be leftovers by the time it starts. They
   * are those of ancestors that need not succeed, and of tasks that have left the pipeline.
   */
  doubtfulFor(job: JobTasks, task: number): DoubtfulFile[] {
    const mayFail = job.dependencies(task).filter(({ toleratesFailure }) => toleratesFailure);
    if (mayFail.length + this.#coming.length === 0) return [];
    const { globs, folders } = this.#reachOf(job, task);
    if (globs.length + folders.length === 0) return [];
    const named = new Set(folders.map(this.#canonical));
    const isGlobbed = (path: string): boolean => globs.some((glob) => this.#covers(glob, path));
    const isFound = (path: string): boolean =>
      isGlobbed(path) || foldersOf(path).some((folder) => named.has(folder));
    const ofAncestors = mayFail.flatMap((dependency) => {
      const known = this.#byDependency.get(dependency) ?? new Map<string, DoubtfulFile[]>();
      this.#byDependency.set(dependency, known);
      const key = JSON.stringify([globs, folders]);
      if (!known.has(key)) known.set(key, this.#outputsAbove(dependency, isFound));
      return known.get(key)!;
    });
    return [...ofAncestors, ...this.#coming.filter(({ path }) => isGlobbed(path))];
  }

  /** Looks at the tasks of a dependency, and at those above them that are not done for good. */
  #outputsAbove(dependency: Dependency, isFound: (path: string) => boolean): DoubtfulFile[] {
    const { tasks, states, reasons } = this.#analysis;
    const found: DoubtfulFile[] = [];
    const dependencies = new Set([dependency]);
    const seen = new Set<number>();
    for (const { job, tasks: parents } of dependencies) {
      for (const task of parents) {
        const number = job.offset + task;
        if (seen.has(number) || (states[number] === "done" && !reasons.of[number])) continue;
        seen.add(number);
        for (const above of job.dependencies(task)) dependencies.add(above);
        const outputs = job.job.fresh === false ? [] : outputsWithoutKeep(tasks, job, task);
        for (const path of outputs.filter(isFound)) {
          found.push({ path, taskId: job.taskIndex.id(task), maker: { job, task } });
        }
      }
    }
    return found;
  }
}

function reachOfMentions(paths: string[]): Reach {
  return {
    globs: globsAmong(paths),
    folders: paths.filter((path) => /^\/?\w[\w./+=@-]*$/.test(path)),
  };
}

/** A value alone says nothing of how it is used. The words of the script that hold it do. */
export function isRead({ path, via, command = "", option = "" }: NamedPath): boolean {
  if (via !== "run" && via !== "setup") return false;
  if (path === "." && HAS_OTHER_DOTS.test(command)) return false;
  return !READS_NOTHING.has(command) && !OUTPUT_OPTION.test(option);
}

/** The folders that hold a canonical path, up to the work directory. */
function foldersOf(path: string): string[] {
  return [...withFoldersAbove(path).slice(1), ...(path.startsWith("/") ? [] : ["."])];
}

/** The jobs as they were when an attempt was submitted. An earlier release may have removed them. */
function frozenGraph(paths: RunPaths, { array }: Attempt): JobGraph | undefined {
  const { step } = array.step.header.frozen;
  if (!existsNow(paths.step(step, "pipeline.json"))) return undefined;
  return new JobGraph(readFrozenPipeline(paths, step).pipeline.jobs);
}
