// Turns a snapshot of a run into the status that users see.

import { resolve } from "node:path";
import type { RunSnapshot } from "../engine/monitor.js";
import { type Note, noteText, runNotes } from "../engine/notes.js";
import { setAsideVersions } from "../files/set-aside.js";
import type { Job } from "../pipeline/model.js";
import type { Scheduler } from "../schedulers/scheduler.js";
import { submissionRef } from "../schedulers/submission.js";
import { describeFailure, wasSpared } from "../status/attempt-state.js";
import type { RunHealth } from "../status/health.js";
import { isUnsubmitted, whyUnsubmitted } from "../status/task-states.js";
import { type Attempt, attemptNumberOf, columnValue, elementOf } from "../store/model.js";
import type { RunPaths } from "../store/paths.js";
import { readVersions } from "../store/records.js";
import { groupBy } from "../system/collections.js";
import { printableLines } from "../system/printable.js";
import { maskSecrets, secretValues } from "../system/secrets.js";
import { select } from "../tasks/selector.js";
import { forEachTask, type JobTasks } from "../tasks/task-graph.js";
import type {
  Counts,
  FailureGroup,
  JobStatus,
  SetAside,
  State,
  Status,
  StatusOptions,
  TaskStatus,
} from "../types.js";
import { type FailedTask, groupFailures } from "./failures.js";
import { RunProgress, spread } from "./progress.js";

/** A job's state, or the run's, is the first of these that any of its tasks is in. */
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

/** Opening a file is slow on a cluster, so at most this many of a job's tasks are compared. */
const MAX_VERSIONS_READ = 1000;

/** By log, for as long as a run is watched. The log of a failed attempt never changes. */
const knownMessages = new WeakMap<RunSnapshot["client"], Map<string, string | null>>();

export class StatusBuilder {
  readonly snapshot: RunSnapshot;
  readonly health: RunHealth;
  readonly notes: Note[];
  /** By name. Only a scheduler knows how to spell an element's id. */
  readonly #schedulers = new Map<string, Scheduler>();

  private constructor(snapshot: RunSnapshot, health: RunHealth) {
    this.snapshot = snapshot;
    this.health = health;
    this.notes = runNotes(snapshot, health);
  }

  static async of(snapshot: RunSnapshot, health: RunHealth): Promise<StatusBuilder> {
    const builder = new StatusBuilder(snapshot, health);
    for (const { header } of snapshot.run.history.steps) {
      if (builder.#schedulers.has(header.scheduler)) continue;
      const scheduler = await snapshot.client.scheduler(header.scheduler, header.user);
      builder.#schedulers.set(header.scheduler, scheduler);
    }
    return builder;
  }

  /** What `flow status` shows. It opens files to say how far the run has come. */
  fullStatus({ tasks: listsTasks, selectors }: StatusOptions = {}): Status {
    const { snapshot } = this;
    const progress = new RunProgress(snapshot);
    const selected = selectors?.length ? select(snapshot.tasks, selectors).tasks : undefined;
    const describe = (job: JobTasks, task: number): TaskStatus =>
      progress.ofTask({ job, task }, this.task(job, task));
    const status = this.status(
      listsTasks || selected
        ? () => this.#tasksWhere((number) => !selected || selected[number] === 1, describe)
        : undefined,
    );
    for (const job of status.jobs) Object.assign(job, progress.ofJob(job.job));
    status.estimate = progress.estimate();
    // A snapshot that has not looked for outdated tasks is meant to be quick.
    if (snapshot.reasons.of.length > 0) {
      status.notes.push(...snapshot.tasks.jobs.flatMap((job) => this.#mixedVersions(job) ?? []));
    }
    return status;
  }

  /** The states alone, with no times and no estimate. */
  status(listTasks: () => TaskStatus[] = () => this.#tasksWhere(() => true, this.task)): Status {
    const { run, tasks } = this.snapshot;
    const jobs = new Map<string, JobStatus>();
    for (const job of tasks.order) jobs.set(job.name, this.#job(job, jobs));
    const total: Counts = {};
    const states = new Set<State>();
    for (const job of jobs.values()) {
      states.add(job.state);
      for (const [state, count] of Object.entries(job.counts) as [State, number][]) {
        total[state] = (total[state] ?? 0) + count;
      }
    }
    // A task that has left the pipeline is in no job, but the run is not over while it is queued.
    if (this.health.anyInQueue && !states.has("unknown")) states.add("queued");
    const listFailures = (): FailureGroup[] => (total.failed ? this.#failures() : []);
    let allTasks: TaskStatus[] | undefined;
    let failures: FailureGroup[] | undefined;
    return {
      pipeline: run.paths.name,
      workdir: run.paths.workdir,
      scheduler: run.history.header?.scheduler ?? null,
      state: STATE_PRECEDENCE.find((state) => states.has(state)) ?? "new",
      counts: total,
      jobs: [...jobs.values()],
      // A million objects are slow to make, and the text output seldom needs them.
      get tasks(): TaskStatus[] {
        allTasks ??= listTasks();
        return allTasks;
      },
      get failures(): FailureGroup[] {
        failures ??= listFailures();
        return failures;
      },
      estimate: null,
      notes: this.notes.map(noteText),
    };
  }

  /** `earlier` has the job's parents. */
  #job({ name }: Job, earlier: Map<string, JobStatus>): JobStatus {
    const { tasks, run, reasons } = this.snapshot;
    const job = tasks.byName.get(name);
    const needs = [...new Set(tasks.jobGraph.job(name).needs.map((need) => need.job))];
    if (!job) {
      const after = tasks.deferred.find((deferred) => deferred.name === name)?.after ?? [];
      return { job: name, needs, state: this.#deferredState(name), counts: {}, retried: 0, after };
    }
    const counts: Counts = {};
    let retried = 0;
    let outdated: JobStatus["outdated"];
    forEachTask(job, (task) => {
      const state = this.#state(job.offset + task);
      counts[state] = (counts[state] ?? 0) + 1;
      if (job.job.retry && this.#isRetry(job.offset + task)) retried++;
      const reason = reasons.of[job.offset + task];
      if (state === "outdated" && reason!.kind !== "parent")
        outdated ??= { id: job.taskIndex.id(task), why: reason!.why };
    });
    let state = STATE_PRECEDENCE.find((each) => counts[each]);
    // A job may have no tasks only because the job that makes its files did not succeed.
    if (!state && needs.some((parent) => isUnsuccessful(earlier.get(parent)!))) state = "blocked";
    if (state)
      return { job: name, needs, state, counts, retried, after: [], ...(outdated && { outdated }) };
    state = run.history.header ? "done" : "new";
    return { job: name, needs, state, counts, retried, after: [], skipped: true };
  }

  #tasksWhere<Task>(
    test: (number: number) => boolean,
    describe: (this: StatusBuilder, job: JobTasks, task: number) => Task,
  ): Task[] {
    const found: Task[] = [];
    for (const job of this.snapshot.tasks.jobs) {
      forEachTask(job, (task) => {
        if (test(job.offset + task)) found.push(describe.call(this, job, task));
      });
    }
    return found;
  }

  #failures(): FailureGroup[] {
    const { client, latest, queue, run, tasks } = this.snapshot;
    const failed = this.#tasksWhere(
      (number) => this.#state(number) === "failed",
      (job, task): FailedTask => {
        const attempt = latest.of(job.offset + task)!;
        const { peakMemoryMb } = queue.exitCause(attempt) ?? {};
        return { ...this.task(job, task), asked: attempt.array.resources, peakMemoryMb };
      },
    );
    if (!knownMessages.has(client)) knownMessages.set(client, new Map());
    const groups = groupFailures(failed, knownMessages.get(client));
    // The status often ends up in the log of a CI system.
    const values = tasks.pipeline.sources.map(({ name }) => [name, tasks.singleValue(name) ?? ""]);
    const secrets = secretValues([...values, ...Object.entries(process.env)] as [string, string][]);
    for (const group of groups) {
      group.message &&= maskSecrets(group.message, secrets);
      group.setAside = setAsideOf(run.paths, group.tasks[0]!);
    }
    return groups;
  }

  /** Installed software is not watched, so a job's `versions` are the only sign that it changed. */
  #mixedVersions(job: JobTasks): string | undefined {
    if (!job.job.versions) return undefined;
    const { latest, run } = this.snapshot;
    const done: number[] = [];
    forEachTask(job, (task) => {
      if (this.#state(job.offset + task) === "done") done.push(task);
    });
    // Software mostly changes between two submits, so the tasks of each submit are looked at.
    const byStep = groupBy(done, (task) => latest.arrayOf(job.offset + task)!.step);
    const share = Math.max(2, Math.floor(MAX_VERSIONS_READ / byStep.size));
    const outputs = new Map<string, number>();
    for (const task of [...byStep.values()].flatMap((tasks) => spread(tasks, share))) {
      const text = readVersions(run.paths, latest.of(job.offset + task)!)?.trim();
      if (text && !outputs.has(text)) outputs.set(text, task);
    }
    if (outputs.size < 2) return undefined;
    const shown = [...outputs].slice(0, 3).map(([text, task]) => ({
      id: job.taskIndex.id(task),
      lines: printableLines(text),
    }));
    const isShared = (line: string): boolean => shown.every(({ lines }) => lines.includes(line));
    return [
      `the tasks of ${job.name} ran with different versions`,
      ...shown.map(
        ({ id, lines }) => `  ${id}: ${lines.find((line) => !isShared(line)) ?? lines[0]}`,
      ),
      `To run them all with today's: flow submit --from ${job.name}`,
    ].join("\n");
  }

  task(job: JobTasks, task: number): TaskStatus {
    const { run, latest, failures, states } = this.snapshot;
    const number = job.offset + task;
    const state = this.#state(number);
    const failure = state === "failed" ? failures.get(number) : undefined;
    const last = latest.of(number);
    // An accepted or spared task shows the job id and the log of the attempt that it stands for.
    const isSpared = last !== undefined && wasSpared(last, run.records);
    let submitted = last;
    while (
      submitted &&
      (submitted.array.kind === "accepted" || wasSpared(submitted, run.records))
    ) {
      submitted = submitted.previous;
    }
    const executions = submitted ? run.records.executions(submitted) : 0;
    const ranAndSucceeded = states[number] === "done" && last?.array.kind !== "accepted";
    return {
      id: job.taskIndex.id(task),
      job: job.name,
      vars: job.taskIndex.vars(task),
      state,
      reason: failure?.reason ?? null,
      exitCode: failure?.exitCode ?? (ranAndSucceeded ? 0 : null),
      attempt: last ? this.#attemptNumber((isSpared && submitted) || last) : 0,
      schedulerId: submitted ? this.elementId(submitted) : null,
      log: submitted && executions > 0 ? run.records.log(submitted, executions - 1) : null,
      detail: this.#detail(job, task, state) ?? null,
    };
  }

  /**
   * Users do not see `unsubmitted`: such a task counts as queued if a follow-up job will queue it.
   */
  #state(number: number): State {
    const { states, reasons, failures, latest } = this.snapshot;
    const state = states[number]!;
    if (state === "done") return reasons.of[number] ? "outdated" : "done";
    if (!isUnsubmitted(state)) return state;
    if (!this.health.stalled) return "queued";
    if (failures.has(number)) return "failed";
    return latest.arrayOf(number)?.id === undefined ? "new" : "blocked";
  }

  #deferredState(job: string): State {
    const { header } = this.snapshot.run.history;
    if (header?.deferred.includes(job) && !this.health.stalled) return "queued";
    return header?.deferredCancelled.includes(job) ? "cancelled" : "new";
  }

  #isRetry(number: number): boolean {
    const attempt = this.snapshot.latest.of(number);
    if (!attempt) return false;
    if (columnValue(attempt.array.retriesUsed, attempt.index) > 0) return true;
    return this.snapshot.run.records.executions(attempt) > 1;
  }

  /** Retries within the allocation have numbers too. An attempt that was not submitted has none. */
  #attemptNumber(attempt: Attempt): number {
    if (attempt.array.token === undefined) return attemptNumberOf(attempt) - 1;
    const retries = Math.max(0, this.snapshot.run.records.executions(attempt) - 1);
    return attemptNumberOf(attempt) + retries;
  }

  elementId(attempt: Attempt): string | null {
    const { array } = attempt;
    const id = array.id ?? this.snapshot.queue.arrays.get(array.token ?? "")?.id;
    if (id === undefined) return null;
    const scheduler = this.#schedulers.get(array.step.header.scheduler)!;
    return scheduler.elementId(submissionRef(array, id), elementOf(attempt));
  }

  #detail(job: JobTasks, task: number, state: State): string | undefined {
    const { states, reasons, failures, latest, queue } = this.snapshot;
    const number = job.offset + task;
    const attempt = latest.of(number);
    const failure = failures.get(number);
    if (state === "outdated") return reasons.of[number]!.why;
    if (state === "done") {
      if (attempt?.array.kind === "accepted") return "accepted as done";
      const isSpared = attempt && wasSpared(attempt, this.snapshot.run.records);
      return isSpared ? "not run again, since what it reads came out the same" : undefined;
    }
    if (state === "failed" || state === "cancelled") return failure?.detail;
    if (isUnsubmitted(states[number]!)) {
      if (failure) return `to be retried after ${describeFailure(failure)}`;
      const why = whyUnsubmitted(this.snapshot, { job, task });
      if (why) return why;
      if (attempt?.array.kind === "held-back") return "held back by the queue limit";
      return "waits for a follow-up job";
    }
    if (state === "queued") return attempt && queue.pendingReason(attempt);
    return state === "blocked" ? this.#whyBlocked(job, task) : undefined;
  }

  #whyBlocked(job: JobTasks, task: number): string {
    const { failedDependency: failed, neverSatisfied } = this.snapshot.upstream(job, task);
    if (!neverSatisfied) return "what it needs had not succeeded when it started";
    if (!failed) return "it needs more tasks to be done than there are";
    const state = this.#state(failed.job.offset + failed.task);
    return (
      `${failed.job.taskIndex.id(failed.task)} ` +
      `${state === "failed" ? "failed" : `is ${state}`}`
    );
  }
}

/** Oldest first. */
export function setAsideOf(paths: RunPaths, taskId: string): SetAside[] {
  return setAsideVersions(paths, taskId).map(({ kind, attempt, files }) => ({
    kind,
    attempt,
    files: files.map(({ path, location }) => ({
      path,
      location: resolve(paths.workdir, location),
    })),
  }));
}

function isUnsuccessful({ state }: JobStatus): boolean {
  return state === "failed" || state === "blocked" || state === "cancelled";
}
