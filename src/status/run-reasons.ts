// Decides which tasks must run, and why. A task has a reason of its own, or inherits one from a
// dependency that runs. A done task also runs if it must remake a missing file for such a task.
import { type Dependency, type JobTasks, memoizeShared } from "../tasks/task-graph.js";
import { describeFailure } from "./attempt-state.js";
import type { InputContext } from "./changed-inputs.js";
import { MissingIntermediates } from "./missing-intermediates.js";
import { OutdatedCheck } from "./outdated.js";
import {
  isAutomatic,
  type RunReason,
  type RunReasons,
  type TaskRequest,
  userReason,
} from "./request.js";
import { isInQueue, type TaskRef, type TaskStates } from "./task-states.js";

const NEW = userReason("new");
const NAMED_BY_FROM = userReason("named by --from");
const OTHER_DEPENDENCIES = userReason("waits for other tasks than it did");
const NOT_QUEUED: RunReason = {
  why: "not queued yet",
  groupKey: "unsubmitted",
  trigger: "unsubmitted",
};

/** `knownReasons` are by task id, for tasks that an earlier round of `analyze` found must run. */
export function findTasksToRun(
  states: TaskStates & InputContext,
  request: TaskRequest,
  knownReasons: ReadonlyMap<string, RunReason>,
): RunReasons {
  const search = new RerunSearch(states, request, knownReasons);
  search.propagateDownstream(true);
  // Each round adds at least one task, so the loop ends.
  while (search.addMissingIntermediates()) search.propagateDownstream(false);
  return search.reasons;
}

/** What is going to happen to the tasks of one dependency. */
interface DependencyOutlook {
  /** The first of them that runs. */
  rerun: TaskRef | undefined;
  /** At least one of them runs because the user asked for it. */
  byUser: boolean;
  /** Too few of them are done, in the queue or about to run. */
  neverSatisfied: boolean;
}

class RerunSearch {
  readonly reasons: RunReasons;
  readonly #states: TaskStates & InputContext;
  readonly #request: TaskRequest;
  readonly #knownReasons: ReadonlyMap<string, RunReason>;
  readonly #outdated: OutdatedCheck;
  readonly #deferred: Set<string>;
  /** Submit and status look for new and outdated tasks. Resubmit and follow-up jobs do not. */
  readonly #looksAtAllTasks: boolean;
  /** A dependency that runs is a reason to run, so the outlooks are made anew for each pass. */
  #outlookOf: (dependency: Dependency) => DependencyOutlook = (each) => this.#outlook(each);

  constructor(
    states: TaskStates & InputContext,
    request: TaskRequest,
    knownReasons: ReadonlyMap<string, RunReason>,
  ) {
    this.#states = states;
    this.#request = request;
    this.#knownReasons = knownReasons;
    this.#outdated = new OutdatedCheck(states);
    this.#deferred = new Set(states.run.history.header?.deferred);
    this.#looksAtAllTasks = request.command === "submit" || request.command === "status";
    this.reasons = {
      of: new Array<RunReason | undefined>(states.tasks.size).fill(undefined),
      countByJob: new Map(),
      blockedAtExpansion: [],
    };
  }

  /** Goes through the tasks, parents first. Only the first pass looks for reasons of their own. */
  propagateDownstream(isFirstPass: boolean): void {
    const { subgraph, accept } = this.#request;
    this.#outlookOf = memoizeShared((dependency) => this.#outlook(dependency));
    for (const job of this.#states.tasks.jobs) {
      const justExpanded = this.#request.command !== "status" && this.#deferred.has(job.name);
      for (let task = 0; task < job.taskIndex.size; task++) {
        const number = job.offset + task;
        if (!job.taskIndex.has(task) || this.reasons.of[number] || accept?.[number]) continue;
        if (subgraph && !subgraph.tasks[number]) continue;
        this.#decide(job, task, isFirstPass, justExpanded);
      }
    }
  }

  /** A job that was `justExpanded` is treated as the submit that deferred it would have done. */
  #decide(job: JobTasks, task: number, isFirstPass: boolean, justExpanded: boolean): void {
    const number = job.offset + task;
    const ownReason = isFirstPass ? this.#ownReason(job, task, justExpanded) : undefined;
    // A plain submit runs failed parents too. Other commands may leave a parent failed.
    const checksDependencies = !this.#looksAtAllTasks || this.#request.skipFailed;
    if (ownReason && !checksDependencies) {
      this.#add(job, task, ownReason);
      return;
    }
    // If nothing else runs and the task's dependencies are unchanged, it can inherit no reason.
    const dependenciesChanged = isFirstPass && this.#states.dependenciesChanged[number] === 1;
    if (!ownReason && this.reasons.countByJob.size === 0 && !dependenciesChanged) return;

    const outlooks = job.dependencies(task).map(this.#outlookOf);
    const reason = ownReason ?? this.#inheritedReason(job, task, outlooks, justExpanded);
    if (!reason) return;
    if (!checksDependencies || !outlooks.some((outlook) => outlook.neverSatisfied)) {
      this.#add(job, task, reason);
      return;
    }
    const isStored = this.#states.latest.arrayOf(number)?.kind === "held-back";
    if (isFirstPass && justExpanded && !isStored)
      this.reasons.blockedAtExpansion.push({ job, task });
  }

  #ownReason(job: JobTasks, task: number, justExpanded: boolean): RunReason | undefined {
    const { command, from, subgraph, skipFailed } = this.#request;
    const number = job.offset + task;
    const state = this.#states.states[number]!;
    const runsWhateverIsNeeded = justExpanded || this.#looksAtAllTasks;
    const hasAttempt = this.#states.latest.arrayOf(number) !== undefined;
    if (state === "new" || (!hasAttempt && justExpanded)) {
      return runsWhateverIsNeeded ? NEW : undefined;
    }
    if (from?.[number]) return NAMED_BY_FROM;
    if (command === "status" && state !== "done") return undefined;
    if (state === "failed" && skipFailed) return this.#outdated.ofUnfinishedTask(job, task);
    if (state !== "done" && !isInQueue(state)) {
      return this.#reasonOfUnfinished(number, runsWhateverIsNeeded);
    }
    // Every command must keep a reason of an earlier round, or `analyze` would never end.
    const known = this.#knownReasons.size > 0 && this.#knownReasons.get(job.taskIndex.id(task));
    if (known) return known;
    if (!runsWhateverIsNeeded) return undefined;
    if (state !== "done") return this.#outdated.ofTaskInQueue(job, task);
    return this.#outdated.ofDoneTask(job, task, subgraph?.goals?.[number] === 1);
  }

  /** The reason of a task that is unsubmitted, failed, blocked or cancelled. */
  #reasonOfUnfinished(number: number, runsWhateverIsNeeded: boolean): RunReason | undefined {
    const { command, selected, hasOverrides } = this.#request;
    const state = this.#states.states[number]!;
    const failure = this.#states.failures.get(number);
    const isSelected = command === "resubmit" && (!selected || selected[number] === 1);
    if (state === "unsubmitted") {
      if (!failure) return NOT_QUEUED;
      // A task that is due a retry gets it, unless resubmit has other settings for the task.
      if (!(isSelected && hasOverrides)) {
        const why = `retry after ${describeFailure(failure)}`;
        return { why, groupKey: "retry", trigger: "retry" };
      }
    }
    if (!runsWhateverIsNeeded && !isSelected) return undefined;
    const why =
      failure?.state === "failed" ? `failed (${describeFailure(failure)})` : `was ${state}`;
    return { why, groupKey: why, trigger: isSelected && state !== "blocked" ? "resubmit" : "user" };
  }

  #inheritedReason(
    job: JobTasks,
    task: number,
    outlooks: DependencyOutlook[],
    justExpanded: boolean,
  ): RunReason | undefined {
    const number = job.offset + task;
    const state = this.#states.states[number]!;
    if (state === "new") return undefined;
    if (this.#request.command === "status" && state !== "done") return undefined;
    const rerun = outlooks.find((outlook) => outlook.rerun)?.rerun;
    if (rerun) {
      const byUser = outlooks.some((outlook) => outlook.byUser);
      // The retry of a parent does not undo the user's cancel.
      if (state === "cancelled" && !byUser) return undefined;
      const what = this.reasons.of[rerun.job.offset + rerun.task] === NEW ? "is new" : "runs again";
      return { ...reasonNaming(rerun, what), trigger: byUser ? "user" : "unsubmitted" };
    }
    if (!justExpanded && !this.#looksAtAllTasks) return undefined;
    if (!this.#states.dependenciesChanged[number]) return undefined;
    const ranAgain = this.#dependencyThatRanAgain(job, task);
    return ranAgain ? reasonNaming(ranAgain, "ran again") : OTHER_DEPENDENCIES;
  }

  /** The dependency with the newest attempt, if that is a repeat and is newer than the task's. */
  #dependencyThatRanAgain(job: JobTasks, task: number): TaskRef | undefined {
    const { latest } = this.#states;
    let newest: TaskRef | undefined;
    let newestStep = this.#stepOf(job.offset + task);
    for (const candidate of job.dependencies(task).map(this.#newestIn)) {
      const step = candidate ? this.#stepOf(candidate.job.offset + candidate.task) : 0;
      if (step > newestStep) [newest, newestStep] = [candidate, step];
    }
    return newest && latest.of(newest.job.offset + newest.task)!.previous ? newest : undefined;
  }

  readonly #newestIn = memoizeShared(({ job, tasks }): TaskRef | undefined => {
    let newest: number | undefined;
    for (const task of tasks) {
      const newestStep = newest === undefined ? 0 : this.#stepOf(job.offset + newest);
      if (this.#stepOf(job.offset + task) > newestStep) newest = task;
    }
    return newest === undefined ? undefined : { job, task: newest };
  });

  #stepOf(number: number): number {
    return this.#states.latest.arrayOf(number)?.step.number ?? 0;
  }

  /** Adds the done tasks with a missing output that a task to run reads. True if there were any. */
  addMissingIntermediates(): boolean {
    const { tasks, states } = this.#states;
    const { command, accept } = this.#request;
    if (!states.includes("done") || !tasks.jobs.some((job) => job.hasOutputs)) return false;
    let added = false;
    const intermediates = new MissingIntermediates(this.#states, this.#outdated, {
      mayRemake: (number) =>
        states[number] === "done" && !this.reasons.of[number] && !accept?.[number],
      remake: (job, task, reason) => {
        this.#add(job, task, reason);
        added = true;
      },
    });
    // Children come first, so that a chain of missing files is found in one pass.
    for (const job of tasks.jobs.toReversed()) {
      if (!this.reasons.countByJob.has(job)) continue;
      intermediates.checkSources(job);
      for (let task = job.taskIndex.size - 1; task >= 0; task--) {
        const reason = this.reasons.of[job.offset + task];
        // A retry or a later wave only goes on with what a submit has checked already.
        const isChecked = command === "follow-up" && isAutomatic(reason);
        if (reason && !isChecked) intermediates.check(job, task);
      }
    }
    return added;
  }

  #add(job: JobTasks, task: number, reason: RunReason): void {
    this.reasons.of[job.offset + task] = reason;
    this.reasons.countByJob.set(job, (this.reasons.countByJob.get(job) ?? 0) + 1);
  }

  #outlook({ job, tasks, minDone }: Dependency): DependencyOutlook {
    let rerun: TaskRef | undefined;
    let byUser = false;
    let maySucceed = 0;
    for (const task of tasks) {
      const reason = this.reasons.of[job.offset + task];
      const state = this.#states.states[job.offset + task]!;
      if (reason || state === "done" || isInQueue(state)) maySucceed++;
      if (!reason) continue;
      rerun ??= { job, task };
      byUser ||= !isAutomatic(reason);
    }
    return { rerun, byUser, neverSatisfied: maySucceed < minDone };
  }
}

function reasonNaming({ job, task }: TaskRef, what: string): RunReason {
  return userReason(`${job.taskIndex.id(task)} ${what}`, `${job.name} ${what}`);
}
