// Chooses the tasks whose rerun may stop early. Nobody knows at the submit how a parent will come
// out, so these tasks are queued like any other, and wrapper/early-stop.sh decides.
//
// A task's script, values and inputs may be as at its last success, and each parent that runs may be
// able to come out the same. The task is then spared if they all do. If it has to remake a file it
// runs anyway, and its own children are spared if its outputs come out the same.
import { posix } from "node:path";
import type { FileContext } from "../files/manifest.js";
import { EARLY_STOP, earlyStopOf, lastSuccess } from "../status/attempt-state.js";
import { isInQueue, type TaskRef, type TaskStates } from "../status/task-states.js";
import { type Attempt, isFromEarlierRelease, slotOf } from "../store/model.js";
import { recordPath } from "../store/paths.js";
import { type Dependency, forEachTask, type JobTasks, memoizeShared } from "../tasks/task-graph.js";
import type { SameResult } from "../wrapper/early-stop.js";
import { ReadOutputs } from "./intermediates.js";
import { matchedLaterOutputs } from "./later-outputs.js";
import type { OutdatedCheck } from "./outdated.js";
import type { EarlyStop, RunReasons, TaskRequest } from "./policy.js";
import { Results } from "./results.js";

/** The tasks of one dependency that are to run or are in the queue. */
interface Pending {
  /** Undefined if one of them cannot come out the same. */
  parents: SameResult[] | undefined;
  /** Those that may not run at all, and lack an output. */
  lacking: TaskRef[];
  /** Set if the whole folder of one's output is gone, as after `rm -r results`. */
  isFolderGone?: true;
}

export class EarlyStopSearch {
  readonly #context: TaskStates & FileContext;
  readonly #request: TaskRequest;
  readonly #outdated: OutdatedCheck;
  readonly #results: Results;
  readonly #reads: ReadOutputs;
  readonly #reasons: RunReasons;
  /** The numbers of the tasks that must run even if their parents come out the same. */
  readonly mustRun = new Set<number>();

  constructor(
    context: TaskStates & FileContext,
    request: TaskRequest,
    outdated: OutdatedCheck,
    reasons: RunReasons,
  ) {
    this.#context = context;
    this.#request = request;
    this.#outdated = outdated;
    this.#results = new Results(context);
    this.#reads = new ReadOutputs(context);
    this.#reasons = reasons;
  }

  /** Fills `reasons.earlyStops` anew, for the reasons as they are now. */
  update(): void {
    const { tasks, latest } = this.#context;
    const { earlyStops, mayBePutOff, countByJob, of } = this.#reasons;
    earlyStops.clear();
    mayBePutOff.clear();
    // The submit sets these outputs aside, so they must be made again.
    for (const { job, task } of matchedLaterOutputs(this.#context, this.#reasons)) {
      if (of[job.offset + task]) this.mustRun.add(job.offset + task);
    }
    const pendingIn = memoizeShared((dependency) => this.#pendingIn(dependency));
    for (const job of tasks.jobs.filter((each) => countByJob.has(each))) {
      const hasChildren = hasChildJobs(this.#context, job);
      forEachTask(job, (task) => {
        const number = job.offset + task;
        if (!of[number] || !latest.arrayOf(number)) return;
        const stop = this.#choose(job, task, pendingIn);
        if (stop && (stop.maySpare || hasChildren)) earlyStops.set(number, stop);
        if (stop?.lacksFiles) mayBePutOff.add(job.name);
      });
    }
  }

  /** Whether the task has an attempt, planned or in the queue, that may not run at all. */
  mayBeSpared(number: number): boolean {
    if (this.#reasons.of[number]) return this.#reasons.earlyStops.get(number)?.maySpare === true;
    return this.#context.states[number] === "queued" && maySpare(this.#context.latest.of(number)!);
  }

  /** The last success of a task whose queued attempt may be spared. That is what it would keep. */
  keptBy(number: number): Attempt | undefined {
    const attempt = this.#context.latest.of(number);
    const isWaiting = attempt && this.#context.states[number] === "queued" && maySpare(attempt);
    return isWaiting ? this.#lastSuccess(number) : undefined;
  }

  /** Words the reason of each task that runs only if a parent's files change. */
  reword(): void {
    const { earlyStops, of } = this.#reasons;
    for (const [number, { maySpare: isSpared, parents }] of earlyStops) {
      const first = parents?.[0]?.[0];
      if (!isSpared || !first) continue;
      const { job, task, paths } = first;
      const file = (paths ?? job.outputs(task))[0] ?? job.taskIndex.id(task);
      of[number] = { ...of[number]!, why: `if ${file} changes`, countedAs: `if ${job.name}` };
    }
  }

  #choose(
    job: JobTasks,
    task: number,
    pendingIn: (dependency: Dependency) => Pending,
  ): EarlyStop | undefined {
    const number = job.offset + task;
    const last = this.#lastSuccess(number);
    if (last?.array.kind !== "tasks" || isFromEarlierRelease(last.array)) return undefined;
    const compares = (): EarlyStop => ({
      mode: EARLY_STOP.compare,
      last: recordPath(last.array.step.number, slotOf(last)),
      lastKey: this.#results.keyOf(last),
      maySpare: false,
      lacksFiles: false,
    });
    const read = [...job.dependencies(task), ...this.#reads.inFolders(job, task)];
    const pending = read.map(pendingIn);
    const need = pending.every(({ parents }) => parents) && this.#ownNeed(job, task, last);
    if (!need || !this.#results.isUnaffected(job, task, last, (each) => this.#resultOf(each))) {
      return job.job.completeOutputs ? compares() : undefined;
    }
    const parents = pending
      .map((each) => this.#withFilesThatCount({ job, task }, each.parents!))
      .filter((list) => list.length > 0);
    // A task with no outputs may have written beside its input, as `samtools index` does.
    const mayLackFiles = !job.hasOutputs && pending.some(({ isFolderGone }) => isFolderGone);
    if (need === "remake" || mayLackFiles)
      return { ...compares(), mode: EARLY_STOP.remake, parents };

    // If the only parent that may change does so, it has run, and its files are there.
    const only = parents.length === 1 && parents[0]!.length === 1 ? parents[0]![0] : undefined;
    const lacksFiles = pending.some(({ lacking }) =>
      lacking.some((each) => each.job !== only?.job || each.task !== only.task),
    );
    // A wrapper has put this task off already, so it must not do so again for the same parents.
    const wasPutOff = earlyStopOf(this.#context.latest.of(number)!) === EARLY_STOP.spareOrPutOff;
    if (lacksFiles && wasPutOff && parents.length === 0) return undefined;
    const mode = lacksFiles ? EARLY_STOP.spareOrPutOff : EARLY_STOP.spare;
    return { ...compares(), mode, parents, maySpare: true, lacksFiles };
  }

  /** What the task needs if its parents come out the same. Undefined if it has itself changed. */
  #ownNeed(job: JobTasks, task: number, last: Attempt): "nothing" | "remake" | undefined {
    const { latest, run } = this.#context;
    const { subgraph, setsValues } = this.#request;
    const number = job.offset + task;
    const { kind } = this.#reasons.of[number]!;
    if (kind === "from" || setsValues) return undefined;
    let mustRun = kind === "missing-output" || this.mustRun.has(number);
    // The attempts since the last success must all have been for no other reason than this one.
    for (let each = latest.of(number)!; each.array !== last.array; each = each.previous!) {
      const mode = earlyStopOf(each);
      if (mode === EARLY_STOP.none || mode === EARLY_STOP.compare) return undefined;
      mustRun ||= mode === EARLY_STOP.remake || run.records.executions(each) > 0;
    }
    const own = this.#outdated.ofDoneTask(job, task, subgraph?.goals?.[number] === 1, last);
    if (own && own.kind !== "missing-output") return undefined;
    return own || mustRun ? "remake" : "nothing";
  }

  #pendingIn({ job, tasks }: Dependency): Pending {
    const { states, latest, files } = this.#context;
    const { of, earlyStops, acceptedAnew } = this.#reasons;
    const pending: Pending = { parents: [], lacking: [] };
    for (const task of tasks) {
      const number = job.offset + task;
      if (acceptedAnew.has(number)) return { parents: undefined, lacking: [] };
      if (this.#isPending(number)) {
        const compares = of[number]
          ? earlyStops.has(number)
          : earlyStopOf(latest.of(number)!) !== EARLY_STOP.none;
        const last = compares && this.#lastSuccess(number);
        if (!last) return { parents: undefined, lacking: [] };
        pending.parents!.push({ job, task, key: this.#results.keyOf(last) });
        const folders = job.outputs(task).map((path) => posix.dirname(path));
        if (folders.some((folder) => !files.stat(folder))) pending.isFolderGone = true;
        if (!this.mayBeSpared(number)) continue;
      } else if (states[number] !== "done") continue;
      if (job.hasOutputs && this.#outdated.missingOutput(job, task, job.outputs(task))) {
        pending.lacking.push({ job, task });
      }
    }
    return pending;
  }

  /** The same list, which other tasks may share, unless only some of its files count. */
  #withFilesThatCount(reader: TaskRef, parents: SameResult[]): SameResult[] {
    if (!parents[0]?.job.job.completeOutputs) return parents;
    const narrowed = parents.map((parent) => {
      const paths = this.#results.filesThatCount(reader, parent);
      const isAll = parent.job.outputs(parent.task).every((output) => paths?.includes(output));
      return !paths?.length || isAll ? parent : { ...parent, paths };
    });
    return narrowed.some(({ paths }) => paths) ? narrowed : parents;
  }

  #isPending(number: number): boolean {
    return this.#reasons.of[number] !== undefined || isInQueue(this.#context.states[number]!);
  }

  /** The attempt whose result a parent has, or is to come out the same as. */
  #resultOf(number: number): Attempt | undefined {
    return this.#isPending(number) ? this.#lastSuccess(number) : this.#context.latest.of(number);
  }

  #lastSuccess(number: number): Attempt | undefined {
    return lastSuccess(this.#context.latest.of(number), this.#context.run.records);
  }
}

function hasChildJobs({ tasks }: Pick<TaskStates, "tasks">, job: JobTasks): boolean {
  return job.serialPosition !== undefined || tasks.jobGraph.children(job.name).length > 0;
}

export function maySpare(attempt: Attempt): boolean {
  const mode = earlyStopOf(attempt);
  return mode === EARLY_STOP.spare || mode === EARLY_STOP.spareOrPutOff;
}
