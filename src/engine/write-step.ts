// Puts a plan into the forms that outlive the step: stored batches for flow, and rows for the wrapper.
import { mkdirSync } from "node:fs";
import { dirname } from "node:path";
import { type ArrayRef, isPlanned, type Plan, type PlannedArray } from "../plan/planned-array.js";
import { retriesBefore } from "../plan/resources.js";
import { fileName } from "../status/submission.js";
import { isInQueue } from "../status/task-states.js";
import { addDigests, digestOf } from "../store/digest.js";
import { compactColumn, FOLLOW_UP, RELAY, type StoredArray } from "../store/format.js";
import { attemptKey, slotOf } from "../store/history.js";
import { address, type RunPaths } from "../store/paths.js";
import { type Dependency, type JobTasks, memoizeShared } from "../tasks/task-graph.js";
import { arrayLine, helperRow, JobRows, type Store } from "../wrapper/rows.js";
import { Tables } from "../wrapper/task-table.js";
import type { Analysis } from "./analyze.js";
import type { OverriddenTasks } from "./overridden-tasks.js";

const LOGS_A_FOLDER = 10_000;

export interface RowSettings {
  environment: number;
  patience: number;
  /** A follow-up's script, less its token. */
  followUp: string;
  variants: OverriddenTasks;
}

export class Freezer {
  /** What a scheduler must know of each submission. A dry run needs no more. */
  readonly outlines = new Map<PlannedArray, StoredArray>();
  readonly #plan: Plan;
  readonly #analysis: Analysis;
  readonly #paths: RunPaths;
  readonly #step: number;
  readonly #digest: (dependency: Dependency) => number = memoizeShared(({ job, tasks }) =>
    tasks.reduce((sum, task) => addDigests(sum, digestOf(this.#attemptKey(job.offset + task))), 0),
  );

  constructor(plan: Plan, analysis: Analysis, runId: string, step: number) {
    this.#plan = plan;
    this.#analysis = analysis;
    this.#paths = analysis.taskStates.evidence.history.paths;
    this.#step = step;
    const token = (target: ArrayRef): string =>
      isPlanned(target) ? `${runId}-${step}-${target.number}` : target.token!;
    let folder = 1;
    let logs = 0;
    for (const draft of plan.submissions) {
      const job = draft.job?.name ?? (draft.kind === "relay" ? RELAY : FOLLOW_UP);
      const common = this.#common(draft, job);
      const { count } = common;
      if (logs > 0 && logs + count > LOGS_A_FOLDER) [folder, logs] = [folder + 1, 0];
      logs += count;
      this.outlines.set(draft, {
        ...common,
        token: token(draft),
        pack: draft.terms.pack > 1 ? draft.terms.pack : undefined,
        root: draft.edges.every(({ target }) => !isPlanned(target)) || undefined,
        logs: `logs/${step}${folder > 1 ? `-${folder}` : ""}/${fileName(job)}.${draft.number}.`,
        watches: draft.watches.length > 0 ? draft.watches.map(token) : undefined,
        wave: draft.wave || undefined,
        guards: draft.guards.length > 0 ? draft.guards.map(token) : undefined,
      });
    }
  }

  *arrays(): Generator<StoredArray> {
    const { taskStates, reasons, fileStats } = this.#analysis;
    const { latest, records } = taskStates.evidence;
    for (const draft of this.#plan.drafts) {
      const { job, tasks, kind } = draft;
      const array = { ...(this.outlines.get(draft) ?? this.#common(draft, job!.name)) };
      if (job) {
        array.ids = job.taskIndex.ids(tasks);
        array.numbers = compactColumn(
          tasks.map((task) => records.nextNumber(latest.of(job.offset + task))),
        );
        array.retried = compactColumn(
          tasks.map((task) =>
            retriesBefore(taskStates, job.offset + task, reasons.of[job.offset + task]),
          ),
        );
      }
      if (job && kind !== "waiting") {
        array.recipe = job.fingerprint.recipe;
        array.values = compactColumn(tasks.map((task) => job.fingerprint.values(task)));
        array.needs = compactColumn(
          tasks.map((task) =>
            job
              .dependencies(task)
              .reduce((sum, dependency) => addDigests(sum, this.#digest(dependency)), 0),
          ),
        );
      }
      if (job && kind === "accepted") {
        array.origins = tasks.map((task) => this.#attemptKey(job.offset + task));
        array.stamps = tasks.map((task) => fileStats.stamps(job.inputs(task)));
        array.hadOutputs = compactColumn(
          tasks.map((task) => Number(fileStats.missing(job.outputs(task)) === undefined)),
        );
      }
      yield array;
    }
  }

  writeRows({ environment, patience, followUp, variants }: RowSettings): void {
    const { taskStates, reasons } = this.#analysis;
    const tables = new Tables(this.#paths, this.#step);
    const store: Store = {
      put: (text) => tables.put(text),
      folder: this.#paths.step(this.#step),
      address: (job, task) => this.#address(job, task),
    };
    let last: { job: JobTasks; set: unknown; rows: JobRows } | undefined;
    for (const [draft, array] of this.outlines) {
      const { job, tasks, terms, first } = draft;
      mkdirSync(`${this.#paths.folder}/${dirname(array.logs!)}`, { recursive: true });
      const guards = draft.guards.map((guard) =>
        address(isPlanned(guard) ? this.#step : guard.step.number, guard.first),
      );
      const settings = {
        firstSlot: first,
        logs: array.logs!,
        resources: terms.resources,
        environmentStep: environment,
        latencyWait: patience,
        followUps: guards,
      };
      tables.seek(first);
      if (!job) {
        const script = draft.kind === "relay" ? ":" : `${followUp} ${array.token}`;
        tables.write(
          arrayLine(settings),
          helperRow({ job: fileName(array.job), id: array.job, script }),
        );
        continue;
      }
      if (last?.job !== job || last.set !== terms.set)
        last = { job, set: terms.set, rows: new JobRows(job, store, variants.of(terms.set, job)) };
      const { rows } = last;
      const submission = arrayLine(settings, rows);
      for (const [index, task] of tasks.entries()) {
        tables.seek(first + index);
        const attempt = taskStates.evidence.latest.of(job.offset + task);
        const used = attempt
          ? retriesBefore(taskStates, job.offset + task, reasons.of[job.offset + task])
          : 0;
        const retries = Math.max(0, (job.job.retry?.times ?? 0) - used);
        const counts = attempt
          ? { attempt: taskStates.evidence.records.nextNumber(attempt), retriesLeft: retries }
          : undefined;
        tables.write(submission, rows.attemptRow(task, counts));
      }
    }
    tables.flush();
  }

  #common({ kind, first, terms, tasks }: PlannedArray, job: string): StoredArray {
    return {
      kind,
      job,
      first,
      count: Math.max(1, tasks.length),
      ids: job,
      numbers: 1,
      retried: 0,
      resources: terms.resources,
      pinned: terms.pinned || undefined,
      set: terms.set,
    };
  }

  /** Of the attempt that a task will have once this step is taken. */
  #attemptKey(number: number): number {
    const draft = this.#plan.draftOf[number];
    const { latest } = this.#analysis.taskStates.evidence;
    if (draft && !(latest.arrayOf(number) && draft.kind === "accepted"))
      return attemptKey(this.#step, draft.first + this.#plan.indexOf[number]!);
    return latest.attemptKeyOf(number);
  }

  #address(job: JobTasks, task: number): string {
    const number = job.offset + task;
    const draft = this.#plan.draftOf[number];
    if (draft?.kind === "tasks")
      return address(this.#step, draft.first + this.#plan.indexOf[number]!);
    if (draft) return draft.kind === "accepted" ? "=done" : "=blocked";
    const { standing, evidence } = this.#analysis.taskStates;
    const attempt = evidence.latest.of(number);
    if (isInQueue(standing[number]!)) return address(attempt!.array.step.number, slotOf(attempt!));
    return standing[number] === "owed" ? "=blocked" : `=${standing[number]}`;
  }
}
