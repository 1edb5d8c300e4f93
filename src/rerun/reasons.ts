// Decides which tasks must run, and why. A task has a reason of its own, or inherits one from a
// dependency that runs. A done task also runs if it must remake a missing file for such a task.

import type { FileContext } from "../files/manifest.js";
import { describeFailure, lastSuccess } from "../status/attempt-state.js";
import {
  isInQueue,
  type TaskRef,
  type TaskStates,
  wasRefused,
  whyUnsubmitted,
} from "../status/task-states.js";
import { type Dependency, type JobTasks, memoizeShared } from "../tasks/task-graph.js";
import { EarlyStopSearch, maySpare } from "./early-stop.js";
import { MissingIntermediates } from "./intermediates.js";
import { OutdatedCheck } from "./outdated.js";
import {
  isAutomatic,
  noReasons,
  POLICIES,
  type Policy,
  type RunReason,
  type RunReasons,
  reason,
  type TaskRequest,
} from "./policy.js";

const NEW = reason("new", "new");
const NAMED_BY_FROM = reason("from", "named by --from");
const OTHER_DEPENDENCIES = reason("dependencies", "waits for other tasks than it did");
const NOT_QUEUED: RunReason = {
  ...reason("unsubmitted", "not queued yet"),
  trigger: "unsubmitted",
};

/** An ancestor of a resubmitted task is brought up to date, but one that failed is left alone. */
const FOR_ANCESTORS: Policy = { ...POLICIES.resubmit, runsNew: true, checksOutdated: "all" };
const TO_CHECK = 1;
const CHECKED = 2;

/** `knownReasons` are by task id, for tasks that an earlier round of `analyze` found must run. */
export function findTasksToRun(
  states: TaskStates & FileContext,
  request: TaskRequest,
  knownReasons: ReadonlyMap<string, RunReason>,
): RunReasons {
  const search = new RerunSearch(states, request, knownReasons);
  // Each round adds at least one task or ancestor, so the loop ends.
  let isFirstPass = true;
  do {
    search.propagateDownstream(isFirstPass);
    search.earlyStop.update();
    isFirstPass = false;
  } while (search.markAncestors() || search.addMissingIntermediates());
  search.earlyStop.reword();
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
  readonly earlyStop: EarlyStopSearch;
  readonly #states: TaskStates & FileContext;
  readonly #request: TaskRequest;
  readonly #knownReasons: ReadonlyMap<string, RunReason>;
  readonly #outdated: OutdatedCheck;
  readonly #deferred: Set<string>;
  readonly #policy: Policy;
  /** By task number: TO_CHECK or CHECKED, for the ancestors of the tasks that are to run. */
  readonly #ancestors: Uint8Array;
  /** A dependency that runs is a reason to run, so the outlooks are made anew for each pass. */
  #outlookOf: (dependency: Dependency) => DependencyOutlook = (each) => this.#outlook(each);

  constructor(
    states: TaskStates & FileContext,
    request: TaskRequest,
    knownReasons: ReadonlyMap<string, RunReason>,
  ) {
    this.#states = states;
    this.#request = request;
    this.#knownReasons = knownReasons;
    this.#outdated = new OutdatedCheck(states);
    this.#deferred = new Set(states.run.history.header?.deferred);
    this.#policy = POLICIES[request.command];
    this.#ancestors = new Uint8Array(states.tasks.size);
    this.reasons = {
      ...noReasons(),
      of: new Array<RunReason | undefined>(states.tasks.size).fill(undefined),
    };
    this.earlyStop = new EarlyStopSearch(states, request, this.#outdated, this.reasons);
  }

  /** Goes through the tasks, parents first. Each is looked at once for a reason of its own. */
  propagateDownstream(isFirstPass: boolean): void {
    const { subgraph, accept } = this.#request;
    this.#outlookOf = memoizeShared((dependency) => this.#outlook(dependency));
    for (const job of this.#states.tasks.jobs) {
      const ofJob = this.#isJustExpanded(job) ? POLICIES.submit : this.#policy;
      for (let task = 0; task < job.taskIndex.size; task++) {
        const number = job.offset + task;
        if (!job.taskIndex.has(task) || this.reasons.of[number]) continue;
        if (accept?.[number]) {
          if (isFirstPass && this.#wasEdited(job, task)) this.reasons.acceptedAnew.add(number);
          continue;
        }
        if (subgraph && !subgraph.tasks[number]) continue;
        const isNewAncestor = this.#ancestors[number] === TO_CHECK;
        if (isNewAncestor) this.#ancestors[number] = CHECKED;
        const policy = isNewAncestor ? FOR_ANCESTORS : ofJob;
        const found =
          (isFirstPass || isNewAncestor ? this.#ownReason(job, task, policy) : undefined) ??
          this.#inheritedReason(job, task, policy);
        if (found) this.#addIfItCanRun(job, task, found, isFirstPass);
      }
    }
  }

  /** Marks the tasks on which those that the user asked for build. True if it marked any. */
  markAncestors(): boolean {
    if (this.#policy.checksOutdated !== "ancestors") return false;
    const marks = this.#ancestors;
    let hasMarked = false;
    const mark = memoizeShared(({ job, tasks }) => {
      for (const task of tasks) {
        if (marks[job.offset + task]) continue;
        marks[job.offset + task] = TO_CHECK;
        hasMarked = true;
      }
    });
    for (const job of this.#states.tasks.jobs.toReversed()) {
      for (let task = job.taskIndex.size - 1; task >= 0; task--) {
        const own = this.reasons.of[job.offset + task];
        const isAskedFor = own !== undefined && !isAutomatic(own);
        if (isAskedFor || marks[job.offset + task]) job.dependencies(task).forEach(mark);
      }
    }
    return hasMarked;
  }

  #wasEdited(job: JobTasks, task: number): boolean {
    const { latest, run } = this.#states;
    const attempt = lastSuccess(latest.of(job.offset + task), run.records);
    return !!attempt && this.#outdated.changedOutput({ job, task, attempt }) !== undefined;
  }

  /** Such a job is treated as the submit that deferred it would have treated it. */
  #isJustExpanded(job: JobTasks): boolean {
    return this.#policy.submits && this.#deferred.has(job.name);
  }

  #ownReason(job: JobTasks, task: number, policy: Policy): RunReason | undefined {
    const { from, subgraph, skipFailed } = this.#request;
    const number = job.offset + task;
    const state = this.#states.states[number]!;
    // Every command must keep a reason of an earlier round, or `analyze` would never end.
    const known = this.#knownReasons.size > 0 && this.#knownReasons.get(job.taskIndex.id(task));
    if (known) return known;
    const array = this.#states.latest.arrayOf(number);
    if (state === "new" || (!array && this.#isJustExpanded(job))) {
      return policy.runsNew ? NEW : undefined;
    }
    if (from?.[number]) return NAMED_BY_FROM;
    if (!policy.submits && state !== "done") return undefined;
    if (state === "failed" && skipFailed) return this.#outdated.ofUnfinishedTask(job, task);
    if (state === "unsubmitted") {
      const why = whyUnsubmitted(this.#states, { job, task });
      // No submit has allowed what a follow-up job was refused, so it is checked again like a new task.
      if (wasRefused(array)) return NEW;
      return why ? { ...NOT_QUEUED, why, countedAs: why } : NOT_QUEUED;
    }
    if (state !== "done" && !isInQueue(state)) return this.#reasonOfUnfinished(number, policy);
    if (policy.checksOutdated !== "all") return undefined;
    const success =
      state === "done" ? this.#states.latest.of(number) : this.earlyStop.keptBy(number);
    const found =
      (state === "done" ? undefined : this.#outdated.ofTaskInQueue(job, task)) ??
      (success && this.#outdated.ofDoneTask(job, task, subgraph?.goals?.[number] === 1, success));
    const values = found?.kind === "definition" && array?.varOverrides;
    if (!values) return found;
    const flags = Object.keys(values).map((name) => `--set ${name}`);
    return reason("definition", `${found.why}: it ran with resubmit ${flags.join(" ")}`);
  }

  /** The reason of a task that has failed, was blocked or was cancelled. */
  #reasonOfUnfinished(number: number, policy: Policy): RunReason | undefined {
    const { selected, hasOverrides } = this.#request;
    const state = this.#states.states[number]!;
    const failure = this.#states.failures.get(number);
    const isSelected =
      this.#policy.rerunsFailed === "selected" && (!selected || selected[number] === 1);
    // A task that is due a retry gets it, unless resubmit has other settings for the task.
    if (state === "retry-due" && !(isSelected && hasOverrides)) {
      const why = `retry after ${describeFailure(failure!)}`;
      return { ...reason("retry", why, "retry"), trigger: "retry" };
    }
    if (policy.rerunsFailed !== "all" && !isSelected) return undefined;
    const why =
      failure?.state === "failed" ? `failed (${describeFailure(failure)})` : `was ${state}`;
    const trigger = isSelected && state !== "blocked" ? "resubmit" : "user";
    return { ...reason("unsuccessful", why), trigger };
  }

  #inheritedReason(job: JobTasks, task: number, policy: Policy): RunReason | undefined {
    const number = job.offset + task;
    const state = this.#states.states[number]!;
    if (state === "new" || (!policy.submits && state !== "done")) return undefined;
    // Where nothing runs, the dependencies of a large run need not be listed at all.
    const { countByJob, acceptedAnew } = this.reasons;
    const outlooks =
      countByJob.size + acceptedAnew.size > 0 ? job.dependencies(task).map(this.#outlookOf) : [];
    const rerun = outlooks.find((outlook) => outlook.rerun)?.rerun;
    if (rerun) {
      const byUser = outlooks.some((outlook) => outlook.byUser);
      // The retry of a parent does not undo the user's cancel.
      if (state === "cancelled" && !byUser) return undefined;
      const kind = this.reasons.of[rerun.job.offset + rerun.task]?.kind;
      const what = kind === "new" ? "is new" : kind ? "runs again" : "is accepted as edited";
      const inherited = reasonNaming(rerun, what);
      return { ...inherited, trigger: byUser ? "user" : "unsubmitted" };
    }
    // A parent that ran again and came out the same is no change: see results.ts.
    if (policy.checksOutdated !== "all" || !this.#states.dependenciesChanged[number])
      return undefined;
    const ranAgain = this.#dependencyThatRanAgain(job, task);
    return ranAgain ? reasonNaming(ranAgain, "ran again") : OTHER_DEPENDENCIES;
  }

  /** A plain submit runs failed parents too. Other commands may leave a parent failed. */
  #addIfItCanRun(job: JobTasks, task: number, found: RunReason, isFirstPass: boolean): void {
    const { submits, rerunsFailed } = this.#policy;
    const mayLeaveFailed = submits && (rerunsFailed !== "all" || this.#request.skipFailed);
    const isHopeless = (each: Dependency): boolean => this.#outlookOf(each).neverSatisfied;
    if (!mayLeaveFailed || !job.dependencies(task).some(isHopeless)) {
      this.#add(job, task, found);
      return;
    }
    const isStored = this.#states.latest.arrayOf(job.offset + task)?.kind === "held-back";
    if (isFirstPass && this.#isJustExpanded(job) && !isStored) {
      this.reasons.blockedAtExpansion.push({ job, task });
    }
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
    const { tasks, states, latest } = this.#states;
    const { earlyStop, reasons } = this;
    if (!states.includes("done") && reasons.earlyStops.size === 0) return false;
    if (!tasks.jobs.some((job) => job.hasOutputs)) return false;
    let added = false;
    const mayNotRun = (number: number): boolean =>
      (states[number] === "done" && !reasons.of[number]) ||
      (earlyStop.mayBeSpared(number) && !earlyStop.mustRun.has(number));
    const intermediates = new MissingIntermediates(this.#states, this.#outdated, {
      mayRemake: (number) => mayNotRun(number) && !this.#request.accept?.[number],
      remake: (job, task, found) => {
        earlyStop.mustRun.add(job.offset + task);
        if (!reasons.of[job.offset + task]) this.#add(job, task, found);
        else if (states[job.offset + task] === "done") reasons.of[job.offset + task] = found;
        added = true;
      },
    });
    // Children come first, so that a chain of missing files is found in one pass.
    for (const job of tasks.jobs.toReversed()) {
      if (!reasons.countByJob.has(job)) continue;
      intermediates.checkSources(job);
      for (let task = job.taskIndex.size - 1; task >= 0; task--) {
        const number = job.offset + task;
        const own = reasons.of[number];
        // No file is made for a task that may be spared, until it turns out that it has to run.
        if (!own || mayNotRun(number)) continue;
        const last = latest.of(number);
        // No submit could look at the files of a job that has only now been expanded.
        const wasChecked =
          isAutomatic(own) && !(last && maySpare(last)) && !this.#isJustExpanded(job);
        if (this.#policy.rechecksFiles || !wasChecked) intermediates.check(job, task);
      }
    }
    return added;
  }

  #add(job: JobTasks, task: number, found: RunReason): void {
    this.reasons.of[job.offset + task] = found;
    this.reasons.countByJob.set(job, (this.reasons.countByJob.get(job) ?? 0) + 1);
  }

  #outlook({ job, tasks, minDone }: Dependency): DependencyOutlook {
    let rerun: TaskRef | undefined;
    let byUser = false;
    let maySucceed = 0;
    for (const task of tasks) {
      const own = this.reasons.of[job.offset + task];
      const state = this.#states.states[job.offset + task]!;
      if (own || state === "done" || isInQueue(state)) maySucceed++;
      if (!own && !this.reasons.acceptedAnew.has(job.offset + task)) continue;
      rerun ??= { job, task };
      byUser ||= !isAutomatic(own);
    }
    return { rerun, byUser, neverSatisfied: maySucceed < minDone };
  }
}

function reasonNaming({ job, task }: TaskRef, what: string): RunReason {
  return reason("parent", `${job.taskIndex.id(task)} ${what}`, `${job.name} ${what}`);
}
