// Tells the named files that tasks write, such as a shared log, from those that they only read.
// A task's change to the former must not count, or a run would outdate itself.
//
// Nothing shows who has changed a file, so a change during a task is the user's edit unless there
// is a sign of the opposite. A wrong guess then costs one more run, and never a stale result.
import { fillWord } from "../pipeline/script.js";
import { type ArraySpec, type Attempt, isFromEarlierRelease } from "../store/model.js";
import type { Records } from "../store/records.js";
import { changeTimeOf, type Stamp } from "../store/stamps.js";
import { forEachTask, type JobTasks } from "../tasks/task-graph.js";
import { hashOf, isSame, MAX_HASHED_BYTES } from "./disk.js";
import {
  type FileContext,
  hasSucceeded,
  manifestOf,
  saveStampLists,
  stampIn,
  stampsOutsideClaim,
  type TaskAttempt,
} from "./manifest.js";
import { CLOCK_SLACK_SECONDS } from "./ownership.js";
import { type NamedFile, remembered, watchOf } from "./watched.js";

const LOG_NAME = /(^|[^a-z])logs?(\/|(\.txt|\.\d+)?$)|\.(out|err)$/i;
/** A file that changes during this many of a job's tasks, and during all of them, is theirs. */
const TOO_MANY_FOR_A_USER = 3;

/** The clock that gives files their times ticks less often than the one that a wrapper reads. */
export const TICK_SECONDS = 0.05;

/** What the done tasks of one job saw of one file. */
interface Sightings {
  leftAlone: boolean;
  /** The file's size and time at the end of each attempt during which it changed. */
  ends: Set<string>;
  /** The file as the first of those attempts found it. */
  before?: Stamp;
}

export function isLog(path: string): boolean {
  return LOG_NAME.test(path.split("/").slice(-2).join("/"));
}

/** For a file that changed during a task: whether its name or its use suggests that the task wrote it. */
export function seemsWritten(context: FileContext, subject: TaskAttempt, path: string): boolean {
  const file = watchOf(context, subject.job).find(subject.task, path);
  return file?.mayBeWritten !== false && (file?.looksWritten === true || isLog(path));
}

/** People rewrite small texts again and again. Programs append to a file, or write other kinds. */
function isLikeAProgramsChange({ files }: FileContext, path: string, before: Stamp): boolean {
  const isSmall = before.hash !== undefined && (files.stat(path)?.size ?? 0) <= MAX_HASHED_BYTES;
  const bytes = isSmall ? files.read(path) : undefined;
  if (!bytes || bytes.includes(0)) return true;
  const hasGrown = before.size > 0 && bytes.length > before.size;
  return hasGrown && hashOf(bytes.subarray(0, before.size)) === before.hash;
}

const runningTimes = new WeakMap<JobTasks, WeakMap<object, RunningTimes>>();

/** Whether a task of these jobs was running when the file was last written, or was put in place. */
export function wasRunning(context: FileContext, jobs: JobTasks[], stamp: Stamp): boolean {
  return jobs.some((job) => {
    const known = remembered(runningTimes, job, () => new WeakMap<object, RunningTimes>());
    const running = remembered(known, context.listing, () => {
      const spans: Span[] = [];
      forEachTask(job, (task) => spans.push(...spansOfTask(context, job.offset + task)));
      return new RunningTimes(spans);
    });
    return timesOf(stamp).some((time) => running.has(time));
  });
}

const deferredTimes = new WeakMap<object, RunningTimes>();

/** The same for the jobs that are not expanded yet. Until they are, their outputs look like raw data. */
export function wasDeferredRunning(context: FileContext, stamp: Stamp): boolean {
  const running = remembered(deferredTimes, context.listing, () => {
    const deferred = new Set(context.tasks.deferred.map(({ name }) => name));
    const attempts = (context.unmatched ?? []).filter(({ array }) => deferred.has(array.job));
    return new RunningTimes(attempts.flatMap((last) => spansOf(context.run.records, last, true)));
  });
  return timesOf(stamp).some((time) => running.has(time));
}

/** The same for one task. */
export function wasTaskRunning(
  context: Omit<FileContext, "listing">,
  number: number,
  stamp: Stamp,
): boolean {
  const spans = spansOfTask(context, number);
  return timesOf(stamp).some((time) => spans.some(([from, to]) => from <= time && time <= to));
}

export function hasSameTime(one: Stamp, other: Stamp): boolean {
  return one.seconds === other.seconds && one.nanoseconds === other.nanoseconds;
}

function timesOf(stamp: Stamp): number[] {
  return [stamp.seconds + stamp.nanoseconds / 1e9, changeTimeOf(stamp)];
}

type Span = [from: number, to: number];

function spansOfTask(
  { latest, states, run }: Omit<FileContext, "listing">,
  number: number,
): Span[] {
  return spansOf(run.records, latest.of(number), (states?.[number] ?? "running") === "running");
}

/** A killed execution has no known end. It is left out, or it would hide every later edit. */
function spansOf(records: Records, last: Attempt | undefined, mayBeRunning: boolean): Span[] {
  const spans: Span[] = [];
  for (let attempt = last; attempt; attempt = attempt.previous) {
    if (attempt.array.kind !== "tasks" || records.keptExecutions(attempt) === 0) continue;
    for (const { startedAt, endedAt } of records.claim(attempt).executions) {
      if (endedAt === undefined && !(mayBeRunning && attempt === last)) continue;
      // Bash before version 5 has a clock of whole seconds.
      const end = (endedAt ?? Infinity) + (Number.isInteger(endedAt) ? 1 : 0);
      spans.push([startedAt - TICK_SECONDS, end + TICK_SECONDS]);
    }
  }
  return spans;
}

/** The times at which any of some attempts ran. */
class RunningTimes {
  /** Sorted, and none overlaps another. */
  readonly #spans: Span[] = [];

  constructor(spans: Span[]) {
    for (const span of spans.sort(([a], [b]) => a - b)) {
      const before = this.#spans.at(-1);
      if (before && span[0] <= before[1]) before[1] = Math.max(before[1], span[1]);
      else this.#spans.push(span);
    }
  }

  has(time: number): boolean {
    let [low, high] = [0, this.#spans.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (this.#spans[middle]![1] < time) low = middle + 1;
      else high = middle;
    }
    return low < this.#spans.length && this.#spans[low]![0] <= time;
  }
}

const ofAnalyses = new WeakMap<object, WrittenFiles>();

export function writtenFiles(context: FileContext): WrittenFiles {
  return remembered(ofAnalyses, context.listing, () => new WrittenFiles(context));
}

/** It reads every task's script and claim, so ask only about a file that has changed. */
class WrittenFiles {
  readonly #context: FileContext;
  /** The targets of redirections and of `tee`, and the files that came into being during a task. */
  readonly #surely = new Set<string>();
  /** The files that changed during a task, and whose name or use suggests that it wrote them. */
  readonly #likely = new Set<string>();
  readonly #sightings = new Map<string, Map<JobTasks, Sightings>>();

  constructor(context: FileContext) {
    this.#context = context;
    for (const job of context.tasks.jobs) {
      this.#addTargets(job);
      forEachTask(job, (task) => {
        const attempt = context.latest.of(job.offset + task);
        if (attempt) this.#addAttempt({ job, task, attempt });
      });
    }
  }

  /** A task does not edit the script that it runs, so a script needs a sure sign. */
  has({ path, what }: Pick<NamedFile, "path" | "what">): boolean {
    const key = this.#key(path);
    if (this.#surely.has(key)) return true;
    if (what !== "file") return false;
    const ofJobs = [...(this.#sightings.get(key)?.values() ?? [])];
    const isTheirs = ({ leftAlone, ends, before }: Sightings): boolean => {
      if (leftAlone || ends.size < 2) return false;
      return (
        ends.size >= TOO_MANY_FOR_A_USER || isLikeAProgramsChange(this.#context, path, before!)
      );
    };
    return this.#likely.has(key) || ofJobs.some(isTheirs);
  }

  /** Whether a task of the job has run from start to end and left the file as it was. */
  wasLeftAlone(job: JobTasks, path: string): boolean {
    return this.#sightings.get(this.#key(path))?.get(job)?.leftAlone ?? false;
  }

  #key(path: string): string {
    return this.#context.tasks.outputIndex.canonical(path);
  }

  #addTargets(job: JobTasks): void {
    const add = (path: string | undefined): unknown => path && this.#surely.add(this.#key(path));
    for (const { words, commands } of watchOf(this.#context, job).shellScripts) {
      const teed = commands.flatMap((each) => (each.name === "tee" ? each.words.slice(1) : []));
      for (const word of [...words.filter(({ role }) => role === "written"), ...teed]) {
        if (word.folders.length === 0) add(fillWord(word, () => undefined));
      }
    }
    for (const { paths, bucketing } of job.writtenPaths.lists) {
      const tasks = bucketing.count > 1 ? job.taskIndex.size : 1;
      for (let task = 0; task < tasks; task++) for (const { path } of paths(task)) add(path);
    }
    for (const { path, command } of job.namedPaths.shared) if (command === "tee") add(path);
  }

  #addAttempt(subject: TaskAttempt): void {
    const { job, attempt } = subject;
    const { records } = this.#context.run;
    const ownFiles = attempt.array.ownFiles?.[attempt.index] ?? [];
    if (isFromEarlierRelease(attempt.array) || attempt.array.kind !== "tasks") return;
    if (!hasSucceeded(attempt, records)) {
      for (const path of ownFiles) {
        const now = this.#context.files.stat(path);
        if (!now || wasRunning(this.#context, [job], now)) this.#likely.add(this.#key(path));
      }
      return;
    }
    const hasLines = records.hasDetails(attempt) || records.claimTag(attempt, "n") !== undefined;
    const manifest = hasLines ? manifestOf(subject, this.#context) : undefined;
    const atStart = manifest?.atStart ?? stampsOutsideClaim(subject, this.#context);
    for (const set of manifest?.atEnd ?? atStart) {
      if (set.origin !== "named") continue;
      const isUnchanged = atStart.includes(set) && !manifest?.atFirstStart;
      if (isUnchanged && this.#wasSeen(job, set)) continue;
      for (const [path, after] of set.stamps) {
        const before = stampIn(manifest?.atFirstStart ?? atStart, path);
        if (!before) this.#surely.add(this.#key(path));
        else if (ownFiles.includes(path) && !hasSameTime(before, after))
          this.#likely.add(this.#key(path));
        else if (isSame(before, after)) this.#sightingsOf(job, path).leftAlone = true;
        else this.#addChange(subject, path, [before, after]);
      }
    }
  }

  readonly #seen = new WeakMap<object, JobTasks>();

  /** A set that many of a job's tasks share need be gone through only once. */
  #wasSeen(job: JobTasks, set: object): boolean {
    const wasSeen = this.#seen.get(set) === job;
    this.#seen.set(set, job);
    return wasSeen;
  }

  #addChange(subject: TaskAttempt, path: string, [before, after]: [Stamp, Stamp]): void {
    const { job, task } = subject;
    if (watchOf(this.#context, job).find(task, path)?.mayBeWritten === false) return;
    const sightings = this.#sightingsOf(job, path);
    sightings.ends.add(`${after.size} ${after.seconds}.${after.nanoseconds}`);
    sightings.before ??= before;
    if (seemsWritten(this.#context, subject, path)) this.#likely.add(this.#key(path));
  }

  #sightingsOf(job: JobTasks, path: string): Sightings {
    const ofJobs = remembered(this.#sightings, this.#key(path), () => new Map());
    return remembered(ofJobs, job, () => ({ leftAlone: false, ends: new Set() }));
  }
}

/** The files that a task's script redirects to, but for its outputs and those that tasks share. */
export function unlistedTargets(context: FileContext, job: JobTasks, task: number): string[] {
  const targets = job.writtenPaths.of(task);
  if (targets.length === 0) return [];
  const watch = watchOf(context, job);
  return targets.map(({ path }) => path).filter((path) => !watch.isOwn(task, path));
}

/** Adds to each array of a new step what it must record of the files that its tasks name. */
export function* withWatchedFiles(
  specs: Iterable<ArraySpec>,
  arrays: { job?: JobTasks; tasks: number[] }[],
  context: FileContext,
): Generator<ArraySpec> {
  saveStampLists(context);
  let next = 0;
  for (const spec of specs) {
    const { job, tasks } = arrays[next++]!;
    if (job && spec.fingerprint) {
      spec.watched = watchOf(context, job).atSubmit.stored;
      for (const [position, task] of tasks.entries()) {
        const attempt = context.latest.of(job.offset + task);
        const paths = attempt ? changedDuring(context, { job, task, attempt }) : [];
        if (paths.length === 0) continue;
        spec.ownFiles ??= {};
        spec.ownFiles[position] = paths;
      }
    }
    yield spec;
  }
}

/**
 * The named files that an attempt may have written: it made them, wrote again those that an earlier
 * one had, or changed them as a program does. One that changes during the next attempt too is taken
 * for the task's own.
 */
export function changedDuring(context: FileContext, subject: TaskAttempt): string[] {
  const { job, task, attempt } = subject;
  const { files, run } = context;
  const submittedAt = attempt.array.step.header.startedAt - CLOCK_SLACK_SECONDS;
  const paths = watchOf(context, job)
    .named(task)
    .short.filter(({ what, mayBeWritten }) => what === "file" && mayBeWritten !== false)
    .map(({ path }) => path);
  const earlier = inherited(attempt, paths);
  if (run.records.keptExecutions(attempt) === 0) return earlier;
  const newer = paths.filter((path) => (files.stat(path)?.seconds ?? 0) >= submittedAt);
  if (newer.length === 0) return newer;

  const manifest = manifestOf(subject, context);
  const atStart = manifest?.atFirstStart ?? manifest?.atStart ?? [];
  const isEarlier = isFromEarlierRelease(attempt.array);
  const hasEndStamps = hasSucceeded(attempt, run.records) && !isEarlier;
  const { executions } = run.records.claim(attempt);
  const from = Math.floor(executions[0]!.startedAt) - CLOCK_SLACK_SECONDS;
  const to = (executions.at(-1)!.endedAt ?? Infinity) + CLOCK_SLACK_SECONDS;
  return newer.filter((path) => {
    const now = files.stamp(path)!;
    // Without stamps from the attempt's end, the file's time must tell.
    if (!hasEndStamps && (now.seconds < from || now.seconds > to)) return false;
    const before = isEarlier ? undefined : stampIn(atStart, path);
    if (!before) return true;
    const after = hasEndStamps ? stampIn(manifest?.atEnd ?? atStart, path) : now;
    if (!after || hasSameTime(before, after)) return false;
    if (earlier.includes(path)) return true;
    return !isSame(before, after) && isLikeAProgramsChange(context, path, before);
  });
}

function inherited({ array, index }: Attempt, named: string[]): string[] {
  return (array.ownFiles?.[index] ?? []).filter((path) => named.includes(path));
}
