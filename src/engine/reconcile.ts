// The step: compare the tasks with the state, plan the difference, and send it. Submit, resubmit, a dry run and a
// follow-up are all this, with different goals.
import { setTimeout as sleep } from "node:timers/promises";
import type { Resources, SchedulerName } from "../pipeline/model.js";
import { planBatches } from "../plan/arrays.js";
import { refuseAccept, refuseChange, refuseForRoom } from "../plan/check.js";
import { ASSUMED_LIMITS, capacityOf, helperJobSettings } from "../plan/limits.js";
import { type PlannedArray, type SubmitLimits, sizeOf } from "../plan/planned-array.js";
import { settingsResolver } from "../plan/resources.js";
import type { Scheduler } from "../schedulers/scheduler.js";
import { missingInputs } from "../status/missing-inputs.js";
import { currentUser, QueueClient } from "../status/queue.js";
import type { Goal } from "../status/run-reasons.js";
import { submissionOf } from "../status/submission.js";
import type { JournalEntry, RunFile, StepHeader } from "../store/format.js";
import { elementOf, type RunHistory } from "../store/history.js";
import { Records } from "../store/records.js";
import { SchedulerError } from "../system/errors.js";
import type { Lock } from "../system/lock.js";
import type { TaskGraph } from "../tasks/task-graph.js";
import type { Listener, SubmitResult } from "../types.js";
import { type Analysis, analyze, cannotCount, type Scene } from "./analyze.js";
import { commit, type Dispatch } from "./apply.js";
import { findings, followUps, isQueued } from "./cleanup.js";
import { laterJobs, passedOver, stillCancelled } from "./deferred.js";
import { OverriddenTasks } from "./overridden-tasks.js";
import type { Params, PipelineSource } from "./source.js";
import { placementOf, SubmitRejectedError } from "./submit-arrays.js";
import { outcomeOf } from "./summarize.js";
import { Replacement, StaleStateError } from "./supersede.js";
import { Freezer } from "./write-step.js";

const MAX_ROUNDS = 40;

export class AccountingPendingError extends Error {}

export interface ReconcileRequest extends Listener {
  command: "submit" | "resubmit" | "follow-up";
  run: RunFile;
  source: PipelineSource;
  settings: Params;
  scheduler: SchedulerName;
  goal(tasks: TaskGraph): Goal;
  /** `resubmit --memory`, `--time` and `--set` */
  overrides?: { resources?: Resources; set?: Record<string, string> };
  /** Throw Unexplained rather than retry a kill whose cause may yet reach the scheduler's accounting. */
  waitForAccounting?: boolean;
  /** Undefined in a dry run. */
  lock: Lock | undefined;
}

/** `ledger` must have been read with the lock held. A step that the scheduler's answer overtakes is undone and taken again. */
export async function reconcile(
  request: ReconcileRequest,
  first: RunHistory,
): Promise<SubmitResult> {
  let cap = request.command === "follow-up" ? first.header?.cap : undefined;
  let waited = 0;
  for (let round = 1, history = first; ; round++, history = history.reload()) {
    const step = new Step(request, history, cap);
    try {
      return await step.take(round === 1);
    } catch (error) {
      const kind = error instanceof SubmitRejectedError ? error.kind : undefined;
      const late =
        error instanceof StaleStateError &&
        (round < 4 || waited < request.source.site.recordWaitSeconds);
      const again = late || kind === "full" || (kind === "stale" && round < 5);
      if (!again || round === MAX_ROUNDS) throw error;
      // Each round asks the scheduler, so a file system that stays behind is given time.
      if (late && round >= 4) waited += await sleep(2000, 2);
      if (kind === "full") cap = step.capAfter(error as SubmitRejectedError);
    }
  }
}

class Step {
  readonly #request: ReconcileRequest;
  readonly #scene: Scene;
  readonly #cap: number | undefined;
  readonly #ids = new Map<PlannedArray, string>();
  #capacity: SubmitLimits | undefined;
  #findings: JournalEntry[] = [];

  constructor(request: ReconcileRequest, history: RunHistory, cap: number | undefined) {
    const { source, settings, run } = request;
    const queue = new QueueClient(history.paths, run.id, () => source.site, request);
    this.#request = request;
    this.#cap = cap;
    this.#scene = { source, settings, history, records: new Records(history.paths), queue };
  }

  async take(warns: boolean): Promise<SubmitResult> {
    const request = this.#request;
    const { history, settings } = this.#scene;
    const scheduler = await this.#scene.queue.scheduler(request.scheduler);
    await refuseChange(this.#scene, request.scheduler);
    this.#capacity = await this.#ask(scheduler);
    const analysis = await analyze(this.#scene, request.goal);
    const { tasks } = analysis.taskStates.evidence;
    refuseAccept(analysis);
    if (request.waitForAccounting && hasUnexplainedKill(analysis))
      throw new AccountingPendingError();
    const warnings = [
      ...tasks.warnings,
      ...missingInputs(tasks, history.paths.workdir, (n) => analysis.reasons.of[n] !== undefined),
    ];
    for (const problem of warns ? warnings : []) request.onEvent?.({ type: "warning", problem });
    for (const error of warns ? analysis.unreadable : [])
      request.onEvent?.({ type: "note", message: cannotCount(error) });

    const later = laterJobs(analysis, request.command);
    const replacement = new Replacement(analysis);
    try {
      replacement.take(!request.lock);
      const dispatch = await this.#plan(scheduler, analysis, replacement, later);
      if (request.lock) await commit(dispatch, request.lock);
      const { submissions, ids } = dispatch.parcel;
      const idOf = (draft: PlannedArray): string =>
        ids.get(draft) ?? `<${submissions.get(draft)!.job}.${draft.number}>`;
      return outcomeOf(analysis, {
        pipeline: history.paths.name,
        scheduler: scheduler.name,
        dryRun: !request.lock,
        set: { ...settings.set, ...request.overrides?.set },
        submissions: [...submissions].map(([draft, submission]) => ({
          job: submission.job,
          argv:
            scheduler.takes === "graph"
              ? ["bash", ...submission.wrapper]
              : scheduler.command(submission, placementOf(draft, idOf)),
          schedulerId: ids.get(draft) ?? null,
        })),
        waiting: dispatch.planned.waiting,
        later: later.map(({ name, after }) => ({ job: name, after })),
      });
    } catch (error) {
      if (!replacement.isFinal) replacement.undoRevoke();
      throw error;
    }
  }

  /** The cap lies between what was taken and that plus what was refused. Throws if not even one job was taken. */
  capAfter(rejection: SubmitRejectedError): number {
    const cost = (draft: PlannedArray): number =>
      this.#capacity!.counts === "elements" ? sizeOf(draft) : 1;
    const taken = [...this.#ids.keys()].reduce((sum, draft) => sum + cost(draft), 0);
    const refused = cost(rejection.draft);
    const freeSlots = Math.min(
      taken >= refused ? taken : taken + Math.floor(refused / 2),
      this.#capacity!.freeSlots - 1,
    );
    if (freeSlots < 1) throw rejection;
    return this.#scene.queue.used + freeSlots;
  }

  async #ask(scheduler: Scheduler): Promise<SubmitLimits> {
    const { history, records, queue, source } = this.#scene;
    const { lock, onEvent } = this.#request;
    const [limits] = await Promise.all([
      scheduler.limits().catch((error: unknown) => {
        if (lock || !(error instanceof SchedulerError)) throw error;
        onEvent?.({
          type: "note",
          message: `${scheduler.name} does not answer, so this dry run assumes its limits`,
        });
        return ASSUMED_LIMITS;
      }),
      queue.look(history, records, scheduler.name),
    ]);
    // "Could not ask" never means "gone", so nothing is planned on a guess. A first dry run has nothing to ask about.
    const [failure] = queue.failures.values();
    if (failure && (lock || history.byToken.size > 0)) throw failure;
    this.#findings = findings(this.#scene);
    for (const entry of this.#findings) if (entry.type === "sent") history.apply(entry);
    return capacityOf(scheduler, limits, source.site, queue.used, this.#cap);
  }

  async #plan(
    scheduler: Scheduler,
    analysis: Analysis,
    replacement: Replacement,
    later: TaskGraph["deferred"],
  ): Promise<Dispatch> {
    const request = this.#request;
    const scene = this.#scene;
    const { history, queue, source, settings } = scene;
    const { taskStates, reasons, goal } = analysis;
    const capacity = this.#capacity!;
    const variants = await OverriddenTasks.expand(scene, analysis, request.overrides?.set);
    const here = history.arrays.filter(
      (array) =>
        array.token && array.step.header.scheduler === scheduler.name && isQueued(queue, array),
    );
    const live = here.filter(({ kind }) => kind === "tasks");
    const pending = followUps(scene).filter(
      ({ array, verdict }) =>
        verdict.phase === "queued" && here.includes(array) && !queue.pendingReason(array, 1),
    );
    const planned = planBatches({
      taskStates,
      reasons,
      accept: goal.accept,
      capacity,
      termsOf: settingsResolver(taskStates, capacity, {
        ...request.overrides,
        requestWith(set, job, task) {
          const variant = variants.of(set, job);
          return variant.job.request(variant.task(task));
        },
      }),
      helperJobSettings: helperJobSettings(taskStates.evidence.tasks, source.site),
      live,
      pendingFollowUps: pending.map(({ array }) => array),
      running: replacement.running,
      awaited: new Set(later.flatMap(({ after }) => after)),
      siteHasTime: source.site.resources.seconds !== undefined,
    });
    const idle = live.length === 0 && pending.length === 0;
    refuseForRoom(planned, capacity.freeSlots, queue.used, idle ? here.length : undefined);
    const freezer = new Freezer(planned.plan, analysis, request.run.id, history.next);
    const submissions = new Map(
      [...freezer.outlines].map(([draft, array]) => [
        draft,
        submissionOf(
          history.paths,
          history.next,
          array,
          draft.terms.raw[scheduler.name] ?? [],
          draft.terms.limit,
        ),
      ]),
    );
    for (const submission of submissions.values()) scheduler.check(submission);
    const header: Omit<StepHeader, "at" | "frozen" | "environment"> = {
      command: request.command,
      scheduler: scheduler.name,
      user: currentUser(),
      set: settings.set,
      later: [...later.map(({ name }) => name), ...passedOver(analysis)],
      laterCancelled: stillCancelled(analysis, request.command, later),
      cap: this.#cap,
    };
    const parcel = { submissions, ids: this.#ids };
    return {
      scene,
      analysis,
      scheduler,
      planned,
      freezer,
      parcel,
      live,
      variants,
      header,
      replacement,
      findings: this.#findings,
      listener: request,
    };
  }
}

function hasUnexplainedKill({ taskStates }: Analysis): boolean {
  const { tasks, latest, queue } = taskStates.evidence;
  return [...taskStates.verdicts].some(([number, { reason }]) => {
    const attempt = latest.of(number)!;
    const { array } = attempt;
    const retries = reason === "lost" && !array.closed && tasks.byName.get(array.job)!.job.retry;
    return (
      retries &&
      queue.queueState(array, elementOf(attempt)) === "gone" &&
      !queue.cause(array, elementOf(attempt))?.cause
    );
  });
}
