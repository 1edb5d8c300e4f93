// A leftover is an output that no done task stands behind: its task has left the pipeline, now has
// other outputs, or is not done. Patterns and globs leave it out, and flow never moves it unasked.
import { isWithin } from "../files/disk.js";
import type { FileContext } from "../files/manifest.js";
import {
  CLOCK_SLACK_SECONDS,
  type Entry,
  lastStarted,
  madeEntry,
  OutputLister,
  OutputRecord,
  outputHistory,
  transactionState,
  type Verdict,
  withFoldersAbove,
  withoutEndSlash,
} from "../files/ownership.js";
import type { Move } from "../files/set-aside.js";
import { isInQueue, type TaskStates } from "../status/task-states.js";
import { type Attempt, attemptNumberOf, taskIdOf } from "../store/model.js";
import { readFormerOutputs, type StoredFormerOutput } from "../store/outputs-file.js";
import { ENDED, type Records } from "../store/records.js";
import { addTo, groupBy } from "../system/collections.js";
import { forEachTask, type JobTasks, type TaskGraph } from "../tasks/task-graph.js";
import { OutdatedCheck } from "./outdated.js";
import { SideFiles } from "./side-files.js";

/** Gives what outputs.jsonl has of an attempt. */
export type OutputsOf = (
  attempt: Attempt,
) => Promise<{ paths: string[]; unlisted?: string[]; stay?: true }>;

/** A path that a task once had as its output, and has no longer. */
export interface FormerOutput {
  taskId: string;
  attempt: number;
  path: string;
  /** Its job had `fresh: false`. */
  stay?: true;
  judge(entry: Entry): Verdict;
  /** Set if the task is still in the pipeline, whose next attempt will hide this one. */
  number?: number;
  isStored?: true;
  /** The attempt is in the queue, and may yet write there. */
  isOpen?: true;
}

export interface Leftover {
  path: string;
  taskId: string;
  attempt: number;
  /** Set if it is the output of a task that is in the pipeline, and is not done. */
  number?: number;
}

type Context = TaskStates & Omit<FileContext, "listing">;

export class Leftovers {
  readonly lister: OutputLister;
  readonly outputsOf: OutputsOf;
  /** By task number, 1 for the tasks that this command accepts as done. */
  accepted: Uint8Array | undefined;
  readonly #context: Context;
  /** By canonical path. */
  readonly #former = new Map<string, FormerOutput[]>();
  readonly #remains = new Map<FormerOutput, Set<string>>();
  readonly #sideFiles: SideFiles;
  #data: Set<string> | undefined;
  #targets: Set<string> | undefined;
  #isLoaded = false;

  constructor(context: Context, outputsOf: OutputsOf) {
    this.#context = context;
    this.outputsOf = outputsOf;
    this.lister = new OutputLister(context.files);
    this.#sideFiles = new SideFiles(context);
  }

  /** Reads which outputs the run's tasks once had. Until then only current tasks are known. */
  async load(): Promise<void> {
    if (this.#isLoaded) return;
    this.#isLoaded = true;
    const { run, tasks, latest, unmatched } = this.#context;
    for (const stored of readFormerOutputs(run.paths)) this.#add(fromStored(stored));
    // The tasks of a deferred job only seem to have left the pipeline.
    const deferred = new Set(tasks.deferred.map(({ name }) => name));
    for (const attempt of unmatched) {
      if (!deferred.has(attempt.array.job)) await this.#addOutputsOf(attempt);
    }
    const outdated = new OutdatedCheck(this.#context as Context & FileContext);
    for (const job of tasks.jobs) {
      const edited: number[] = [];
      forEachTask(job, (task) => {
        const attempt = latest.of(job.offset + task);
        if (!attempt) return;
        const { fingerprint, varOverrides } = attempt.array;
        const isPlain = fingerprint && !varOverrides;
        const isDone = this.#context.states[job.offset + task] === "done";
        if (!isPlain || !isDone || outdated.changedDefinition(job, task, attempt))
          edited.push(task);
      });
      for (const task of edited) {
        const number = job.offset + task;
        await this.#addOutputsOf(latest.of(number)!, number, job.outputs(task));
      }
    }
  }

  /** Most commands need the leftovers only to leave them out of globs and patterns. */
  async loadForPatterns(): Promise<void> {
    const { jobs, pipeline } = this.#context.tasks;
    const hasGlobs = pipeline.sources.some(({ kind }) => kind === "glob");
    if (hasGlobs || jobs.some(({ hasInputPatterns }) => hasInputPatterns)) await this.load();
  }

  async #addOutputsOf(latest: Attempt, number?: number, outputsNow: string[] = []): Promise<void> {
    const { run, files } = this.#context;
    const { records } = run;
    const { result, success, unfinished } = outputHistory(latest, records);
    const current = new Set(outputsNow.map(this.#canonical));
    const hasLeftFiles =
      unfinished && transactionState(lastStarted(unfinished, records)) !== "set-aside";
    const mayStart = number === undefined && this.#context.queue.isPendingOrRunning(latest);
    const open = [hasLeftFiles && unfinished, mayStart && latest !== result && latest];
    for (const attempt of new Set([success, result, ...open])) {
      if (!attempt) continue;
      const { paths, unlisted = [], stay } = await this.outputsOf(attempt);
      const hasNoResult = open.includes(attempt);
      const isOpen = (hasNoResult && this.#context.queue.isPendingOrRunning(attempt)) || undefined;
      let record: OutputRecord | undefined;
      const judge = (entry: Entry): Verdict => {
        if (hasNoResult) return judgeUnfinished(entry, attempt, records);
        record ??= new OutputRecord(attempt, { records, files }, this.#canonical);
        return record.judge(entry);
      };
      const maker = { taskId: taskIdOf(attempt), attempt: attemptNumberOf(attempt), stay };
      for (const path of paths) {
        if (current.has(this.#canonical(path)) || this.#canonical(path) === ".") continue;
        this.#add({ ...maker, path, judge, number, isOpen });
      }
      if (number !== undefined) continue;
      const isFree = (path: string): boolean => !this.#isTargetNow(path);
      for (const path of unlisted.filter(isFree)) {
        this.#add({ ...maker, path, judge: (entry) => judgeByTime(entry, attempt, records) });
      }
      const judgeSideFile = (entry: Entry): Verdict =>
        this.#sideFiles.wasWrittenBy(attempt, entry) ? "adopted" : "unknown";
      for (const path of this.#sideFiles.candidates(attempt, paths).filter(isFree)) {
        this.#add({ ...maker, path, judge: judgeSideFile });
      }
    }
  }

  /** Whether a task that is still in the pipeline redirects to this file too. */
  #isTargetNow(path: string): boolean {
    if (!this.#targets) {
      const targets = new Set<string>();
      const add = (paths: { path: string }[]): void => {
        for (const each of paths) targets.add(this.#canonical(each.path));
      };
      for (const job of this.#context.tasks.jobs) {
        add(job.writtenPaths.shared);
        forEachTask(job, (task) => add(job.writtenPaths.of(task)));
      }
      this.#targets = targets;
    }
    return this.#targets.has(this.#canonical(path));
  }

  readonly #canonical = (path: string): string => this.#context.tasks.outputIndex.canonical(path);

  #add(former: FormerOutput): void {
    addTo(this.#former, this.#canonical(former.path), former);
  }

  get former(): FormerOutput[] {
    return [...this.#former.values()].flat();
  }

  /** The former outputs that are this path, or a folder that holds it. */
  formerAt(path: string): FormerOutput[] {
    if (this.#former.size === 0) return [];
    return withFoldersAbove(this.#canonical(path)).flatMap((each) => this.#former.get(each) ?? []);
  }

  readonly has = (path: string): boolean => this.at(path) !== undefined;

  /** The leftover that a path is, or lies inside. */
  at(path: string): Leftover | undefined {
    const { tasks, states, latest } = this.#context;
    const owner = tasks.outputIndex.ownerOf(path);
    if (owner) {
      const number = owner.job.offset + owner.task;
      if (states[number] === "done" || this.accepted?.[number]) return undefined;
      if (owner.job.job.fresh === false) return undefined;
      const attempt = latest.of(number);
      const taskId = owner.job.taskIndex.id(owner.task);
      return { path: owner.path, taskId, attempt: attempt ? attemptNumberOf(attempt) : 0, number };
    }
    for (const former of this.formerAt(path)) {
      const remains = this.#remainsOf(former);
      const found = withFoldersAbove(this.#canonical(path)).find((each) => remains.has(each));
      if (found) return { path: found, taskId: former.taskId, attempt: former.attempt };
    }
    return undefined;
  }

  /** The outputs of attempts that are still in the queue, although no task has these any more. */
  coming(): Leftover[] {
    if (!this.#context.anyInQueue) return [];
    const open = this.former.filter(({ isOpen, stay }) => isOpen && !stay);
    return open
      .map(({ path, taskId, attempt }) => ({ path: this.#canonical(path), taskId, attempt }))
      .filter(({ path }) => !this.#context.tasks.outputIndex.ownerOf(path))
      .filter(({ path }) => this.#context.tasks.outputIndex.ownersUnder(path).length === 0);
  }

  /** All that are on the disk, but for those of the tasks to skip. None lies inside another. */
  all(skips: (number: number) => boolean = () => false): Leftover[] {
    const { tasks, states, latest } = this.#context;
    const paths = new Set(this.former.flatMap((former) => [...this.#remainsOf(former)]));
    for (const job of tasks.jobs.filter(({ hasOutputs }) => hasOutputs)) {
      forEachTask(job, (task) => {
        if (states[job.offset + task] === "done" || skips(job.offset + task)) return;
        const hasAttempt = latest.arrayOf(job.offset + task) !== undefined;
        for (const path of outputsWithoutKeep(tasks, job, task)) {
          // A file that lies at the output of a new task is the user's.
          if ((hasAttempt || this.formerAt(path).length > 0) && this.lister.entry(path))
            paths.add(path);
        }
      });
    }
    return [...paths]
      .filter((path) => !withFoldersAbove(path).some((each) => each !== path && paths.has(each)))
      .filter((path) => this.lister.entry(path))
      .flatMap((path) => this.at(path) ?? []);
  }

  /**
   * What is left of a former output, as canonical paths. A file that has been changed or added
   * since is the user's, and one that is another task's output now is that task's.
   */
  #remainsOf(former: FormerOutput): Set<string> {
    let remains = this.#remains.get(former);
    if (remains) return remains;
    const { outputIndex, byName } = this.#context.tasks;
    const top = this.#canonical(former.path);
    const isNeverMoved = former.stay ?? byName.get(jobOf(former.taskId))?.job.fresh === false;
    const stays = isNeverMoved || this.#isData(top);
    const files = stays ? [] : this.lister.entries([top]).filter(isFile);
    const own = files.filter(
      (entry) => !outputIndex.ownerOf(entry.path) && ownVerdict(former, entry, top) !== undefined,
    );
    const isShared = outputIndex.ownerOf(top) || outputIndex.ownersUnder(top).length > 0;
    const isWhole = !stays && !isShared && own.length === files.length;
    remains = new Set(isWhole ? [top] : own.map(({ path }) => path));
    this.#remains.set(former, remains);
    return remains;
  }

  /** Whether the pipeline names this very file, or one inside it, as something to read. */
  #isData(path: string): boolean {
    if (!this.#data) {
      const { jobs, pipeline, outputIndex } = this.#context.tasks;
      const named = new Set<string>();
      const seen = new WeakSet<object>();
      const add = (files: { path: string; maker?: number; isPattern?: boolean }[]): void => {
        if (seen.has(files)) return;
        seen.add(files);
        for (const file of files)
          if (file.maker === undefined && !file.isPattern) named.add(file.path);
      };
      for (const job of jobs) {
        add(job.namedPaths.shared);
        forEachTask(job, (task) => [...job.inputParts(task), job.namedPaths.of(task)].forEach(add));
      }
      for (const source of pipeline.sources)
        if ("file" in source) named.add(source.file.literals[0]!);
      const sources = [...named].filter((each) => !outputIndex.ownerOf(each));
      this.#data = new Set(sources.flatMap((each) => withFoldersAbove(this.#canonical(each))));
    }
    return this.#data.has(path);
  }

  /** What former-outputs.jsonl must hold, once these tasks have new attempts. */
  toStore(getsAttempt: (number: number) => boolean): StoredFormerOutput[] {
    const stored = new Map<string, StoredFormerOutput>();
    for (const former of this.former) {
      if (!former.isStored && (former.number === undefined || !getsAttempt(former.number)))
        continue;
      const { taskId, attempt, path, stay } = former;
      const entries = this.lister.entries([path]).filter(isFile);
      const having = (verdict: Verdict): string[] =>
        entries
          .filter((entry) => ownVerdict(former, entry, withoutEndSlash(path)) === verdict)
          .map(madeEntry);
      const [made, adopted] = [having("made"), having("adopted")];
      const isOpen = (former.isOpen && this.#context.anyInQueue) || undefined;
      if (made.length + adopted.length === 0 && !isOpen) continue;
      const line = { taskId, attempt, path, stay, made, adopted, isOpen };
      stored.set(JSON.stringify([path, made, adopted, isOpen]), line);
    }
    return [...stored.values()];
  }
}

/** What `flow clean --leftovers` moves. A task that is in the queue deals with its own outputs. */
export function leftoversToMove(states: TaskStates, leftovers: Leftovers): Move[] {
  const isBusy = (number: number): boolean => {
    let attempt = states.latest.of(number);
    while (attempt && !states.queue.isPendingOrRunning(attempt)) attempt = attempt.previous;
    return (
      attempt !== undefined &&
      (isInQueue(states.states[number]!) || !(states.run.records.flags(attempt) & ENDED))
    );
  };
  const coming = new Set(leftovers.coming().map(({ taskId }) => taskId));
  const idle = leftovers.all(isBusy).filter(({ taskId }) => !coming.has(taskId));
  return [...groupBy(idle, ({ taskId }) => taskId)].map(([taskId, own]) => ({
    taskId,
    kind: "leftover",
    attempt: own[0]!.attempt,
    paths: own.map(({ path }) => path),
  }));
}

/** A checkpoint is meant to outlast a failure, so an output that has one is never moved as a whole. */
export function outputsWithoutKeep(
  { outputIndex }: TaskGraph,
  job: JobTasks,
  task: number,
): string[] {
  const kept = job.keep(task).map((path) => outputIndex.canonical(path));
  return job
    .outputs(task)
    .map((path) => outputIndex.canonical(path))
    .filter((path) => !kept.some((each) => isWithin(each, path) || isWithin(path, each)));
}

/** Nothing but the time shows what an attempt that did not succeed has written. */
function judgeUnfinished({ stats }: Entry, attempt: Attempt, records: Records): Verdict {
  const execution = lastStarted(attempt, records);
  const isOlder = Number(stats.mtimeMs) / 1000 < (execution?.startedAt ?? 0);
  return isOlder && !transactionState(execution) ? "found" : "adopted";
}

/** A file that is no output has no stamp. It is the attempt's if it was last written meanwhile. */
function judgeByTime({ stats }: Entry, attempt: Attempt, records: Records): Verdict {
  const { startedAt = Infinity, endedAt = Infinity } = lastStarted(attempt, records) ?? {};
  const time = Number(stats.mtimeMs) / 1000;
  const isMeanwhile =
    time >= startedAt - CLOCK_SLACK_SECONDS && time <= endedAt + CLOCK_SLACK_SECONDS;
  return isMeanwhile ? "adopted" : "unknown";
}

/** Undefined unless the file is the task's. A file that it found in its folder may be raw data. */
function ownVerdict(former: FormerOutput, entry: Entry, top: string): Verdict | undefined {
  const verdict = former.judge(entry);
  if (verdict === "brought") return "adopted";
  if (verdict === "found") return entry.path === top ? "adopted" : undefined;
  return verdict === "made" || verdict === "adopted" ? verdict : undefined;
}

function fromStored(stored: StoredFormerOutput): FormerOutput {
  const { taskId, attempt, path, stay, isOpen } = stored;
  const [made, adopted] = [new Set(stored.made), new Set(stored.adopted)];
  const top = withoutEndSlash(path);
  function judge(entry: Entry): Verdict {
    // The entry may be spelt in another way than the output was.
    const spellings = withFoldersAbove(entry.path).map((folder) =>
      madeEntry({ ...entry, path: top + entry.path.slice(folder.length) }),
    );
    if (spellings.some((each) => made.has(each))) return "made";
    return isOpen || spellings.some((each) => adopted.has(each)) ? "adopted" : "unknown";
  }
  return { taskId, attempt, path, stay, judge, isOpen, isStored: true };
}

export function isFile({ stats }: Entry): boolean {
  return !stats.isDirectory();
}

export function jobOf(taskId: string): string {
  return taskId.split("[")[0]!;
}
