// Where every task stands: its latest attempt, read in the light of what it needs.
import type { Retry } from "../pipeline/model.js";
import { addDigests, digestOf } from "../store/digest.js";
import { columnValue } from "../store/format.js";
import type { Attempt, JobArray, RunHistory } from "../store/history.js";
import { DONE, type Records } from "../store/records.js";
import {
  type Dependency,
  type JobTasks,
  memoizeShared,
  type TaskGraph,
} from "../tasks/task-graph.js";
import {
  type AttemptState,
  attemptState,
  type QueueSnapshot,
  stateOfUnstarted,
} from "./attempt-state.js";
import type { Attempts } from "./latest-attempts.js";

/** `owed` was asked for and is not in the queue: a retry, a task left for want of room, or one whose submit was cut short. */
export type TaskState =
  "new" | "owed" | "queued" | "running" | "unknown" | "done" | "failed" | "blocked" | "cancelled";

export function isInQueue(standing: string): boolean {
  return standing === "queued" || standing === "running" || standing === "unknown";
}

export interface TaskRef {
  job: JobTasks;
  task: number;
}

/** What a task waits for, summed up. */
export interface Upstream {
  /** A task that did not succeed, if that leaves too few. */
  failedDependency?: TaskRef;
  /** Too few can succeed. */
  doomed: boolean;
  /** One of them is still to be queued. */
  owed: boolean;
  /** The one whose latest attempt is the most recent. */
  newest?: TaskRef;
  newestStep: number;
}

export interface Evidence extends Attempts {
  tasks: TaskGraph;
  history: RunHistory;
  records: Records;
  queue: QueueSnapshot;
}

const NOTHING: Upstream = { doomed: false, owed: false, newestStep: 0 };

export class TaskStates {
  readonly evidence: Evidence;
  /** By task number. */
  readonly standing: TaskState[];
  /** How many tasks are `owed`. */
  owed = 0;
  /** Some task is in the queue, or some stray. */
  anyInQueue = false;
  /** Set where the latest attempt waited for other attempts than the task now would. */
  readonly dependenciesChanged: Uint8Array;
  /** For tasks that failed or were cancelled, those owed a retry included. */
  readonly verdicts = new Map<number, AttemptState>();
  /** Attempts in the queue whose tasks the pipeline no longer has, or cannot count. */
  readonly orphans: Attempt[];
  readonly #allDone: Set<JobArray | undefined>;
  readonly #summary: (dependency: Dependency) => Upstream = memoizeShared((dependency) =>
    this.#sumUp(dependency),
  );
  readonly #digestOfWait: (dependency: Dependency) => number = memoizeShared(({ job, tasks }) => {
    let sum = 0;
    for (const task of tasks)
      sum = addDigests(sum, digestOf(this.evidence.latest.attemptKeyOf(job.offset + task)));
    return sum;
  });

  constructor(evidence: Evidence) {
    this.evidence = evidence;
    const { tasks, history, records, queue } = evidence;
    this.standing = new Array<TaskState>(tasks.size).fill("new");
    this.dependenciesChanged = new Uint8Array(tasks.size);
    this.#allDone = new Set(evidence.latest.arrays.filter((array) => records.allHave(array, DONE)));
    const later = new Set(history.header?.later);
    const laterCancelled = new Set(history.header?.laterCancelled);
    for (const job of tasks.jobs) {
      this.#findChangedDependencies(job);
      this.#standAll(
        job,
        later.has(job.name) ? "owed" : laterCancelled.has(job.name) ? "cancelled" : "new",
      );
    }
    this.orphans = evidence.unmatched.filter((attempt) =>
      isInQueue(attemptState(attempt, records, queue).phase),
    );
    this.anyInQueue ||= this.orphans.length > 0;
  }

  upstream(job: JobTasks, task: number): Upstream {
    const dependencies = job.dependencies(task);
    if (dependencies.length < 2) return dependencies[0] ? this.#summary(dependencies[0]) : NOTHING;
    const sum = { ...NOTHING };
    for (const dependency of dependencies) {
      const part = this.#summary(dependency);
      sum.failedDependency ??= part.failedDependency;
      sum.doomed ||= part.doomed;
      sum.owed ||= part.owed;
      if (part.newestStep > sum.newestStep)
        Object.assign(sum, { newest: part.newest, newestStep: part.newestStep });
    }
    return sum;
  }

  #findChangedDependencies(job: JobTasks): void {
    const { latest } = this.evidence;
    const { offset, oneToOneParent } = job;
    for (let task = 0; task < job.taskIndex.size; task++) {
      const needs = latest.arrayOf(offset + task)?.needs;
      if (needs === undefined) continue;
      // The commonest edge is worth a short cut, since every task is asked.
      const digest = oneToOneParent
        ? digestOf(latest.attemptKeyOf(oneToOneParent.offset + task))
        : this.#digest(job, task);
      if (columnValue(needs, latest.indexOf(offset + task)) !== digest)
        this.dependenciesChanged[offset + task] = 1;
    }
  }

  #digest(job: JobTasks, task: number): number {
    let sum = 0;
    for (const dependency of job.dependencies(task))
      sum = addDigests(sum, this.#digestOfWait(dependency));
    return sum;
  }

  #standAll(job: JobTasks, untried: TaskState): void {
    const { latest } = this.evidence;
    let last: JobArray | undefined;
    let allDone = false;
    for (let task = 0; task < job.taskIndex.size; task++) {
      const array = latest.arrayOf(job.offset + task);
      if (array !== last) allDone = this.#allDone.has(array);
      last = array;
      if (allDone) this.standing[job.offset + task] = "done";
      else if (job.taskIndex.has(task))
        this.#set(job.offset + task, this.#stand(job, task, untried));
    }
  }

  #set(number: number, standing: TaskState): void {
    this.standing[number] = standing;
    if (standing === "owed") this.owed++;
    this.anyInQueue ||= isInQueue(standing);
  }

  #stand(job: JobTasks, task: number, untried: TaskState): TaskState {
    const { latest, records, queue } = this.evidence;
    const number = job.offset + task;
    const attempt = latest.of(number);
    if (!attempt)
      return untried === "owed" && this.upstream(job, task).doomed ? "blocked" : untried;
    let verdict = attemptState(attempt, records, queue);
    if (verdict.phase === "done" || verdict.phase === "running") return verdict.phase;
    const upstream = this.upstream(job, task);
    const dependenciesChanged = this.dependenciesChanged[number] === 1;
    switch (verdict.phase) {
      case "unsent":
        return upstream.doomed ? "blocked" : "owed";
      case "queued":
      case "unknown":
        return upstream.doomed && !dependenciesChanged ? "blocked" : verdict.phase;
      case "blocked":
      case "vanished":
        if (upstream.doomed) return "blocked";
        if (upstream.owed || (verdict.phase === "blocked" && this.#lostItsGuard(attempt)))
          return "owed";
        if (verdict.phase === "blocked" || dependenciesChanged) return "blocked";
        verdict = stateOfUnstarted(attempt, records, queue);
        // It goes again with the member that was killed, and uses up no retry of its own.
        if (
          verdict.packKilled &&
          isRetried(job.job.retry, { ...verdict, reason: verdict.packKilled }, 0)
        )
          return "owed";
    }
    this.verdicts.set(number, verdict);
    if (verdict.phase !== "failed") return "cancelled";
    const used =
      columnValue(attempt.array.retried, attempt.index) +
      Math.max(0, records.executions(attempt) - 1);
    return isRetried(job.job.retry, verdict, used) && !upstream.doomed ? "owed" : "failed";
  }

  /** It held back because a follow-up had not had its say, not for anything that it needs. */
  #lostItsGuard({ array }: Attempt): boolean {
    const { history, records, queue } = this.evidence;
    return (array.guards ?? []).some((token) => {
      const guard = history.byToken.get(token);
      return (
        guard &&
        attemptState({ array: guard, index: 0, previous: undefined }, records, queue).phase !==
          "done"
      );
    });
  }

  #sumUp({ job, tasks, minDone }: Dependency): Upstream {
    const sum: Upstream = {
      failedDependency: undefined,
      doomed: false,
      owed: false,
      newest: undefined,
      newestStep: 0,
    };
    let possible = tasks.length;
    let newest = -1;
    let failedDependency = -1;
    for (const task of tasks) {
      const step = this.evidence.latest.arrayOf(job.offset + task)?.step.number ?? 0;
      const standing = this.standing[job.offset + task];
      if (step > sum.newestStep) {
        sum.newestStep = step;
        newest = task;
      }
      if (standing === "owed") sum.owed = true;
      else if (standing === "failed" || standing === "blocked" || standing === "cancelled") {
        possible--;
        if (failedDependency < 0) failedDependency = task;
      }
    }
    sum.doomed = possible < minDone;
    if (sum.doomed && failedDependency >= 0) sum.failedDependency = { job, task: failedDependency };
    if (newest >= 0) sum.newest = { job, task: newest };
    return sum;
  }
}

function isRetried(
  retry: Retry | undefined,
  { reason, exitCode }: AttemptState,
  used: number,
): boolean {
  if (!retry || used >= retry.times) return false;
  return retry.for.includes(reason!) || (reason === "exit" && retry.for.includes(exitCode!));
}
