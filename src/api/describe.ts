// A view of a run, in the shapes that users see.

import type { RunSnapshot } from "../engine/monitor.js";
import type { RunHealth } from "../engine/run-health.js";
import type { Scheduler } from "../schedulers/scheduler.js";
import { describeFailure } from "../status/attempt-state.js";
import { submissionRef } from "../status/queue.js";
import { columnValue } from "../store/format.js";
import { type Attempt, elementOf, type JobArray, numberOf } from "../store/history.js";
import { forEachTask, type JobTasks } from "../tasks/task-graph.js";
import type { Counts, JobStatus, State, Status, TaskStatus } from "../types.js";

/** The first of these that any task is in stands for them all. */
const STATE_PRECEDENCE: State[] = [
  "running",
  "queued",
  "unknown",
  "failed",
  "cancelled",
  "blocked",
  "outdated",
  "new",
  "done",
];

export class StatusBuilder {
  readonly #snapshot: RunSnapshot;
  readonly #health: RunHealth;
  readonly #schedulers: Map<string, Scheduler>;

  private constructor(
    snapshot: RunSnapshot,
    health: RunHealth,
    schedulers: Map<string, Scheduler>,
  ) {
    this.#snapshot = snapshot;
    this.#health = health;
    this.#schedulers = schedulers;
  }

  static async of(snapshot: RunSnapshot, health: RunHealth): Promise<StatusBuilder> {
    const schedulers = new Map<string, Scheduler>();
    for (const { header } of snapshot.scene.history.steps) {
      schedulers.set(
        header.scheduler,
        await snapshot.scene.queue.scheduler(header.scheduler, header.user),
      );
    }
    return new StatusBuilder(snapshot, health, schedulers);
  }

  status(): Status {
    const { history } = this.#snapshot.scene;
    const { tasks, latest } = this.#snapshot.analysis.taskStates.evidence;
    const deferred = new Map(tasks.deferred.map(({ name, after }) => [name, after]));
    const total: Counts = {};
    const unsuccessful = new Set<string>();
    const jobs = tasks.order.map(({ name, needs }): JobStatus => {
      const job = tasks.byName.get(name);
      const counts: Counts = {};
      let retried = 0;
      if (job) {
        forEachTask(job, (task) => {
          const state = this.#state(job.offset + task);
          counts[state] = (counts[state] ?? 0) + 1;
          if (job.job.retry && this.#isRetry(latest.of(job.offset + task))) retried++;
        });
      }
      for (const [state, count] of Object.entries(counts) as [State, number][])
        total[state] = (total[state] ?? 0) + count;
      // A job may have no tasks only because the job that makes its files failed.
      const empty = needs.some((need) => unsuccessful.has(need.job))
        ? "blocked"
        : history.header
          ? "done"
          : "new";
      const state = job
        ? (STATE_PRECEDENCE.find((each) => counts[each]) ?? empty)
        : this.#uncountedState(name);
      if (state === "failed" || state === "blocked" || state === "cancelled")
        unsuccessful.add(name);
      return {
        job: name,
        needs: [...new Set(needs.map((need) => need.job))],
        state,
        counts,
        retried,
        after: deferred.get(name) ?? [],
      };
    });
    const states = new Set(jobs.map(({ state }) => state));
    if (this.#health.queued && !states.has("unknown")) states.add("queued");
    let list: TaskStatus[] | undefined;
    const describeAll = (): TaskStatus[] => {
      const all: TaskStatus[] = [];
      for (const job of tasks.jobs) forEachTask(job, (task) => all.push(this.task(job, task)));
      return all;
    };
    return {
      pipeline: history.paths.name,
      workdir: history.paths.workdir,
      scheduler: history.header?.scheduler ?? null,
      state: STATE_PRECEDENCE.find((state) => states.has(state)) ?? "new",
      counts: total,
      jobs,
      get tasks(): TaskStatus[] {
        list ??= describeAll();
        return list;
      },
      notes: this.#health.notes,
    };
  }

  task(job: JobTasks, task: number): TaskStatus {
    const { taskStates } = this.#snapshot.analysis;
    const { records, latest } = taskStates.evidence;
    const number = job.offset + task;
    const state = this.#state(number);
    const verdict = state === "failed" ? taskStates.verdicts.get(number) : undefined;
    let attempt = latest.of(number);
    while (attempt?.array.kind === "accepted") attempt = attempt.previous;
    const executions = attempt ? records.executions(attempt) : 0;
    return {
      id: job.taskIndex.id(task),
      job: job.name,
      vars: job.taskIndex.vars(task),
      state,
      reason: verdict?.reason ?? null,
      exitCode:
        verdict?.exitCode ??
        (executions > 0 &&
        taskStates.standing[number] === "done" &&
        attempt?.array === latest.arrayOf(number)
          ? 0
          : null),
      attempt: this.#attemptNumber(latest.of(number)),
      schedulerId: attempt ? this.#elementId(attempt) : null,
      log: attempt && executions > 0 ? records.log(attempt, executions - 1) : null,
      detail: this.#detail(job, task, state) ?? null,
    };
  }

  #state(number: number): State {
    const { taskStates, reasons } = this.#snapshot.analysis;
    const standing = taskStates.standing[number]!;
    if (standing === "done") return reasons.of[number] ? "outdated" : "done";
    if (standing !== "owed") return standing;
    if (!this.#health.stalled) return "queued";
    if (taskStates.verdicts.has(number)) return "failed";
    const array = taskStates.evidence.latest.arrayOf(number);
    return array?.id !== undefined ? "blocked" : "new";
  }

  #uncountedState(job: string): State {
    const { later = [], laterCancelled = [] } = this.#snapshot.scene.history.header ?? {};
    if (later.includes(job) && !this.#health.stalled) return "queued";
    return laterCancelled.includes(job) ? "cancelled" : "new";
  }

  #isRetry(attempt: Attempt | undefined): boolean {
    return (
      !!attempt &&
      (columnValue(attempt.array.retried, attempt.index) > 0 ||
        this.#snapshot.scene.records.executions(attempt) > 1)
    );
  }

  #attemptNumber(attempt: Attempt | undefined): number {
    if (!attempt) return 0;
    const executions = this.#snapshot.scene.records.executions(attempt);
    return numberOf(attempt) + (attempt.array.token ? Math.max(executions, 1) : 0) - 1;
  }

  #elementId(attempt: Attempt): string | null {
    const array: JobArray = attempt.array;
    const id = array.id ?? this.#snapshot.scene.queue.queuedArrays.get(array.token ?? "")?.id;
    return id === undefined
      ? null
      : this.#schedulers
          .get(array.step.header.scheduler)!
          .elementId(submissionRef(array, id), elementOf(attempt));
  }

  #detail(job: JobTasks, task: number, state: State): string | undefined {
    const { taskStates, reasons } = this.#snapshot.analysis;
    const number = job.offset + task;
    const attempt = taskStates.evidence.latest.of(number);
    const verdict = taskStates.verdicts.get(number);
    if (state === "outdated") return reasons.of[number]!.why;
    if (state === "done")
      return attempt?.array.kind === "accepted" ? "accepted as done" : undefined;
    if (state === "failed" || state === "cancelled") return verdict?.detail;
    if (taskStates.standing[number] === "owed") {
      if (verdict) return `to be retried after ${describeFailure(verdict)}`;
      return attempt?.array.kind === "waiting"
        ? "waits for room in the queue"
        : "waits for a follow-up job";
    }
    if (state === "queued")
      return attempt && taskStates.evidence.queue.pendingReason(attempt.array, elementOf(attempt));
    if (state !== "blocked") return undefined;
    const { failedDependency, doomed } = taskStates.upstream(job, task);
    if (!failedDependency)
      return doomed
        ? "it needs more tasks to be done than there are"
        : "what it needs had not succeeded when its turn came";
    const its = this.#state(failedDependency.job.offset + failedDependency.task);
    return `${failedDependency.job.taskIndex.id(failedDependency.task)} ${its === "failed" ? "failed" : `is ${its}`}`;
  }
}
