// A view of a run, in the shapes that users see.
import type { Scheduler } from "../schedulers/scheduler.js";
import { cell } from "../store/format.js";
import { inWords } from "../status/attempt-state.js";
import { type Attempt, type Batch, elementOf, numberOf } from "../store/history.js";
import { forEachTask, type JobTasks } from "../tasks/task-graph.js";
import { sentOf } from "../status/queue.js";
import type { Counts, JobStatus, State, Status, TaskStatus } from "../types.js";
import type { Prospect } from "../engine/run-health.js";
import type { View } from "../engine/monitor.js";

/** The first of these that any task is in stands for them all. */
const GRAVITY: State[] = ["running", "queued", "unknown", "failed", "cancelled", "blocked", "outdated", "new", "done"];

export class Description {
  readonly #view: View;
  readonly #prospect: Prospect;
  readonly #schedulers: Map<string, Scheduler>;

  private constructor(view: View, prospect: Prospect, schedulers: Map<string, Scheduler>) {
    this.#view = view;
    this.#prospect = prospect;
    this.#schedulers = schedulers;
  }

  static async of(view: View, prospect: Prospect): Promise<Description> {
    const schedulers = new Map<string, Scheduler>();
    for (const { header } of view.scene.ledger.steps) {
      schedulers.set(header.scheduler, await view.scene.observer.scheduler(header.scheduler, header.user));
    }
    return new Description(view, prospect, schedulers);
  }

  status(): Status {
    const { ledger } = this.#view.scene;
    const { tasks, latest } = this.#view.assessment.survey.evidence;
    const uncounted = new Map(tasks.uncounted.map(({ name, after }) => [name, after]));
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
      const empty = needs.some((need) => unsuccessful.has(need.job)) ? "blocked" : ledger.header ? "done" : "new";
      const state = job ? (GRAVITY.find((each) => counts[each]) ?? empty) : this.#uncountedState(name);
      if (state === "failed" || state === "blocked" || state === "cancelled") unsuccessful.add(name);
      return {
        job: name,
        needs: [...new Set(needs.map((need) => need.job))],
        state,
        counts,
        retried,
        after: uncounted.get(name) ?? [],
      };
    });
    const states = new Set(jobs.map(({ state }) => state));
    if (this.#prospect.queued && !states.has("unknown")) states.add("queued");
    let list: TaskStatus[] | undefined;
    const describeAll = (): TaskStatus[] => {
      const all: TaskStatus[] = [];
      for (const job of tasks.jobs) forEachTask(job, (task) => all.push(this.task(job, task)));
      return all;
    };
    return {
      pipeline: ledger.layout.name,
      workdir: ledger.layout.workdir,
      scheduler: ledger.header?.scheduler ?? null,
      state: GRAVITY.find((state) => states.has(state)) ?? "new",
      counts: total,
      jobs,
      get tasks(): TaskStatus[] {
        list ??= describeAll();
        return list;
      },
      notes: this.#prospect.notes,
    };
  }

  task(job: JobTasks, task: number): TaskStatus {
    const { survey } = this.#view.assessment;
    const { records, latest } = survey.evidence;
    const number = job.offset + task;
    const state = this.#state(number);
    const verdict = state === "failed" ? survey.verdicts.get(number) : undefined;
    let attempt = latest.of(number);
    while (attempt?.batch.kind === "accepted") attempt = attempt.previous;
    const tries = attempt ? records.tries(attempt) : 0;
    return {
      id: job.space.id(task),
      job: job.name,
      vars: job.space.vars(task),
      state,
      reason: verdict?.reason ?? null,
      exitCode:
        verdict?.exitCode ??
        (tries > 0 && survey.standing[number] === "done" && attempt?.batch === latest.batchOf(number) ? 0 : null),
      attempt: this.#attemptNumber(latest.of(number)),
      schedulerId: attempt ? this.#elementId(attempt) : null,
      log: attempt && tries > 0 ? records.log(attempt, tries - 1) : null,
      detail: this.#detail(job, task, state) ?? null,
    };
  }

  #state(number: number): State {
    const { survey, wishes } = this.#view.assessment;
    const standing = survey.standing[number]!;
    if (standing === "done") return wishes.of[number] ? "outdated" : "done";
    if (standing !== "owed") return standing;
    if (!this.#prospect.stalled) return "queued";
    if (survey.verdicts.has(number)) return "failed";
    const batch = survey.evidence.latest.batchOf(number);
    return batch?.id !== undefined ? "blocked" : "new";
  }

  #uncountedState(job: string): State {
    const { later = [], laterCancelled = [] } = this.#view.scene.ledger.header ?? {};
    if (later.includes(job) && !this.#prospect.stalled) return "queued";
    return laterCancelled.includes(job) ? "cancelled" : "new";
  }

  #isRetry(attempt: Attempt | undefined): boolean {
    return !!attempt && (cell(attempt.batch.retried, attempt.index) > 0 || this.#view.scene.records.tries(attempt) > 1);
  }

  #attemptNumber(attempt: Attempt | undefined): number {
    if (!attempt) return 0;
    const tries = this.#view.scene.records.tries(attempt);
    return numberOf(attempt) + (attempt.batch.token ? Math.max(tries, 1) : 0) - 1;
  }

  #elementId(attempt: Attempt): string | null {
    const batch: Batch = attempt.batch;
    const id = batch.id ?? this.#view.scene.observer.sightings.get(batch.token ?? "")?.id;
    return id === undefined
      ? null
      : this.#schedulers.get(batch.step.header.scheduler)!.elementId(sentOf(batch, id), elementOf(attempt));
  }

  #detail(job: JobTasks, task: number, state: State): string | undefined {
    const { survey, wishes } = this.#view.assessment;
    const number = job.offset + task;
    const attempt = survey.evidence.latest.of(number);
    const verdict = survey.verdicts.get(number);
    if (state === "outdated") return wishes.of[number]!.why;
    if (state === "done") return attempt?.batch.kind === "accepted" ? "accepted as done" : undefined;
    if (state === "failed" || state === "cancelled") return verdict?.detail;
    if (survey.standing[number] === "owed") {
      if (verdict) return `to be retried after ${inWords(verdict)}`;
      return attempt?.batch.kind === "waiting" ? "waits for room in the queue" : "waits for a follow-up job";
    }
    if (state === "queued") return attempt && survey.evidence.witness.trouble(attempt.batch, elementOf(attempt));
    if (state !== "blocked") return undefined;
    const { blocker, doomed } = survey.upstream(job, task);
    if (!blocker)
      return doomed
        ? "it needs more tasks to be done than there are"
        : "what it needs had not succeeded when its turn came";
    const its = this.#state(blocker.job.offset + blocker.task);
    return `${blocker.job.space.id(blocker.task)} ${its === "failed" ? "failed" : `is ${its}`}`;
  }
}
