// Puts a plan into the forms that outlive the step: stored batches for flow, and rows for the wrapper.
import { mkdirSync } from "node:fs";
import { dirname } from "node:path";
import { type Draft, isDraft, type Plan, type Target } from "../plan/planned-array.js";
import { retriesBefore } from "../plan/resources.js";
import { addDigests, digestOf } from "../store/digest.js";
import { column, FOLLOW_UP, RELAY, type StoredBatch } from "../store/format.js";
import { address, type Layout } from "../store/paths.js";
import { origin, serialOf } from "../store/history.js";
import { isInQueue } from "../status/task-states.js";
import { quote } from "../system/quote.js";
import { type JobTasks, perWait, type Wait } from "../tasks/task-graph.js";
import { assignments, BLANK_ROW, JobRows, type Store } from "../wrapper/rows.js";
import { Tables } from "../wrapper/task-table.js";
import type { Assessment } from "./analyze.js";
import { fileName } from "../status/submission.js";
import type { Variants } from "./overridden-tasks.js";

const LOGS_A_FOLDER = 10_000;

export interface RowSettings {
  environment: number;
  patience: number;
  /** A follow-up's script, less its token. */
  followUp: string;
  variants: Variants;
}

export class Freezer {
  /** What a scheduler must know of each submission. A dry run needs no more. */
  readonly outlines = new Map<Draft, StoredBatch>();
  readonly #plan: Plan;
  readonly #assessment: Assessment;
  readonly #layout: Layout;
  readonly #step: number;
  readonly #digest: (wait: Wait) => number = perWait(({ job, tasks }) =>
    tasks.reduce((sum, task) => addDigests(sum, digestOf(this.#origin(job.offset + task))), 0),
  );

  constructor(plan: Plan, assessment: Assessment, runId: string, step: number) {
    this.#plan = plan;
    this.#assessment = assessment;
    this.#layout = assessment.survey.evidence.ledger.layout;
    this.#step = step;
    const token = (target: Target): string => (isDraft(target) ? `${runId}-${step}-${target.number}` : target.token!);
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
        root: draft.edges.every(({ target }) => !isDraft(target)) || undefined,
        logs: `logs/${step}${folder > 1 ? `-${folder}` : ""}/${fileName(job)}.${draft.number}.`,
        watches: draft.watches.length > 0 ? draft.watches.map(token) : undefined,
        wave: draft.wave || undefined,
        guards: draft.guards.length > 0 ? draft.guards.map(token) : undefined,
      });
    }
  }

  *batches(): Generator<StoredBatch> {
    const { survey, wishes, disk } = this.#assessment;
    const { latest, records } = survey.evidence;
    for (const draft of this.#plan.drafts) {
      const { job, tasks, kind } = draft;
      const batch = { ...(this.outlines.get(draft) ?? this.#common(draft, job!.name)) };
      if (job) {
        batch.ids = job.space.ids(tasks);
        batch.numbers = column(tasks.map((task) => records.nextNumber(latest.of(job.offset + task))));
        batch.retried = column(
          tasks.map((task) => retriesBefore(survey, job.offset + task, wishes.of[job.offset + task])),
        );
      }
      if (job && kind !== "waiting") {
        batch.recipe = job.fingerprint.recipe;
        batch.values = column(tasks.map((task) => job.fingerprint.values(task)));
        batch.needs = column(
          tasks.map((task) => job.waits(task).reduce((sum, wait) => addDigests(sum, this.#digest(wait)), 0)),
        );
      }
      if (job && kind === "accepted") {
        batch.origins = tasks.map((task) => this.#origin(job.offset + task));
        batch.stamps = tasks.map((task) => disk.stamps(job.inputs(task)));
        batch.hadOutputs = column(tasks.map((task) => Number(disk.missing(job.outputs(task)) === undefined)));
      }
      yield batch;
    }
  }

  writeRows({ environment, patience, followUp, variants }: RowSettings): void {
    const { survey, wishes } = this.#assessment;
    const tables = new Tables(this.#layout, this.#step);
    const store: Store = {
      put: (text) => tables.put(text),
      folder: this.#layout.step(this.#step),
      address: (job, task) => this.#address(job, task),
    };
    let last: { job: JobTasks; set: unknown; rows: JobRows } | undefined;
    for (const [draft, batch] of this.outlines) {
      const { job, tasks, terms, first } = draft;
      mkdirSync(`${this.#layout.folder}/${dirname(batch.logs!)}`, { recursive: true });
      const { cpus = 1, memoryMb, seconds, gpus } = terms.resources;
      const guards = draft.guards.map((guard) => address(isDraft(guard) ? this.#step : guard.step.number, guard.first));
      const own = { base: first, logs: batch.logs, cpus, memory: memoryMb, seconds, gpus: gpus?.count || undefined };
      const line = `${BLANK_ROW} ${assignments({ ...own, environment, patience, guards })}`;
      tables.seek(first);
      if (!job) {
        const run = draft.kind === "relay" ? ":" : `${followUp} ${batch.token}`;
        tables.write(line, assignments({ job: fileName(batch.job), id: batch.job, run }));
        continue;
      }
      if (last?.job !== job || last.set !== terms.set)
        last = { job, set: terms.set, rows: new JobRows(job, store, variants.of(terms.set, job)) };
      const { rows } = last;
      const submission = `${line} ${rows.common} retries=${job.job.retry?.times ?? 0}`;
      for (const [index, task] of tasks.entries()) {
        tables.seek(first + index);
        const attempt = survey.evidence.latest.of(job.offset + task);
        const used = attempt ? retriesBefore(survey, job.offset + task, wishes.of[job.offset + task]) : 0;
        const retries = Math.max(0, (job.job.retry?.times ?? 0) - used);
        const counts = attempt ? ` attempt=${survey.evidence.records.nextNumber(attempt)} retries=${retries}` : "";
        tables.write(submission, `id=${quote(job.space.id(task))}${counts}${rows.row(task)}`);
      }
    }
    tables.flush();
  }

  #common({ kind, first, terms, tasks }: Draft, job: string): StoredBatch {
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
  #origin(number: number): number {
    const draft = this.#plan.draftOf[number];
    const { latest } = this.#assessment.survey.evidence;
    if (draft && !(latest.batchOf(number) && draft.kind === "accepted"))
      return origin(this.#step, draft.first + this.#plan.indexOf[number]!);
    return latest.originOf(number);
  }

  #address(job: JobTasks, task: number): string {
    const number = job.offset + task;
    const draft = this.#plan.draftOf[number];
    if (draft?.kind === "tasks") return address(this.#step, draft.first + this.#plan.indexOf[number]!);
    if (draft) return draft.kind === "accepted" ? "=done" : "=blocked";
    const { standing, evidence } = this.#assessment.survey;
    const attempt = evidence.latest.of(number);
    if (isInQueue(standing[number]!)) return address(attempt!.batch.step.number, serialOf(attempt!));
    return standing[number] === "owed" ? "=blocked" : `=${standing[number]}`;
  }
}
