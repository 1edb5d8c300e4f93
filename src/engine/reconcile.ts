// The step: compare the tasks with the state, plan the difference, and send it. Submit, resubmit, a dry run and a
// follow-up are all this, with different goals.
import { setTimeout as sleep } from "node:timers/promises";
import type { Resources, SchedulerName } from "../pipeline/model.js";
import { planBatches } from "../plan/arrays.js";
import { missingInputs } from "../status/missing-inputs.js";
import { type Capacity, type Draft, sizeOf } from "../plan/planned-array.js";
import { termsFinder } from "../plan/resources.js";
import type { Goal } from "../status/run-reasons.js";
import type { Scheduler } from "../schedulers/scheduler.js";
import type { Entry, Header, Run } from "../store/format.js";
import { elementOf, type Ledger } from "../store/history.js";
import { Records } from "../store/records.js";
import { SchedulerError } from "../system/errors.js";
import type { Lock } from "../system/lock.js";
import type { Tasks } from "../tasks/task-graph.js";
import { type Assessment, assess, cannotCount, type Scene } from "./analyze.js";
import { currentUser, Observer } from "../status/queue.js";
import type { Settings, Source } from "./source.js";
import { submissionOf } from "../status/submission.js";
import { findings, followUps, isQueued } from "./cleanup.js";
import type { Listener, SubmitResult } from "../types.js";
import { ASSUMED_LIMITS, capacityOf, ownTerms } from "../plan/limits.js";
import { commit, type Dispatch } from "./apply.js";
import { Freezer } from "./write-step.js";
import { laterJobs, passedOver, stillCancelled } from "./deferred.js";
import { outcomeOf } from "./summarize.js";
import { refuseAccept, refuseChange, refuseForRoom } from "../plan/check.js";
import { Overtaken, Replacement } from "./supersede.js";
import { placementOf, Rejection } from "./submit-arrays.js";
import { Variants } from "./overridden-tasks.js";

const MOST_ROUNDS = 40;

export class Unexplained extends Error {}

export interface StepRequest extends Listener {
  command: "submit" | "resubmit" | "follow-up";
  run: Run;
  source: Source;
  settings: Settings;
  scheduler: SchedulerName;
  goal(tasks: Tasks): Goal;
  /** `resubmit --memory`, `--time` and `--set` */
  overrides?: { resources?: Resources; set?: Record<string, string> };
  /** Throw Unexplained rather than retry a kill whose cause may yet reach the scheduler's accounting. */
  patient?: boolean;
  /** Undefined in a dry run. */
  lock: Lock | undefined;
}

/** `ledger` must have been read with the lock held. A step that the scheduler's answer overtakes is undone and taken again. */
export async function takeStep(request: StepRequest, first: Ledger): Promise<SubmitResult> {
  let cap = request.command === "follow-up" ? first.header?.cap : undefined;
  let waited = 0;
  for (let round = 1, ledger = first; ; round++, ledger = ledger.reread()) {
    const step = new Step(request, ledger, cap);
    try {
      return await step.take(round === 1);
    } catch (error) {
      const kind = error instanceof Rejection ? error.kind : undefined;
      const late = error instanceof Overtaken && (round < 4 || waited < request.source.site.recordWaitSeconds);
      const again = late || kind === "full" || (kind === "stale" && round < 5);
      if (!again || round === MOST_ROUNDS) throw error;
      // Each round asks the scheduler, so a file system that stays behind is given time.
      if (late && round >= 4) waited += await sleep(2000, 2);
      if (kind === "full") cap = step.capAfter(error as Rejection);
    }
  }
}

class Step {
  readonly #request: StepRequest;
  readonly #scene: Scene;
  readonly #cap: number | undefined;
  readonly #ids = new Map<Draft, string>();
  #capacity: Capacity | undefined;
  #findings: Entry[] = [];

  constructor(request: StepRequest, ledger: Ledger, cap: number | undefined) {
    const { source, settings, run } = request;
    const observer = new Observer(ledger.layout, run.id, () => source.site, request);
    this.#request = request;
    this.#cap = cap;
    this.#scene = { source, settings, ledger, records: new Records(ledger.layout), observer };
  }

  async take(warns: boolean): Promise<SubmitResult> {
    const request = this.#request;
    const { ledger, settings } = this.#scene;
    const scheduler = await this.#scene.observer.scheduler(request.scheduler);
    await refuseChange(this.#scene, request.scheduler);
    this.#capacity = await this.#ask(scheduler);
    const assessment = await assess(this.#scene, request.goal);
    const { tasks } = assessment.survey.evidence;
    refuseAccept(assessment);
    if (request.patient && hasUnexplainedKill(assessment)) throw new Unexplained();
    const warnings = [
      ...tasks.warnings,
      ...missingInputs(tasks, ledger.layout.workdir, (n) => assessment.wishes.of[n] !== undefined),
    ];
    for (const problem of warns ? warnings : []) request.onEvent?.({ type: "warning", problem });
    for (const error of warns ? assessment.unreadable : [])
      request.onEvent?.({ type: "note", message: cannotCount(error) });

    const later = laterJobs(assessment, request.command);
    const replacement = new Replacement(assessment);
    try {
      replacement.take(!request.lock);
      const dispatch = await this.#plan(scheduler, assessment, replacement, later);
      if (request.lock) await commit(dispatch, request.lock);
      const { submissions, ids } = dispatch.parcel;
      const idOf = (draft: Draft): string => ids.get(draft) ?? `<${submissions.get(draft)!.job}.${draft.number}>`;
      return outcomeOf(assessment, {
        pipeline: ledger.layout.name,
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
      if (!replacement.isFinal) replacement.giveBack();
      throw error;
    }
  }

  /** The cap lies between what was taken and that plus what was refused. Throws if not even one job was taken. */
  capAfter(rejection: Rejection): number {
    const cost = (draft: Draft): number => (this.#capacity!.counts === "elements" ? sizeOf(draft) : 1);
    const taken = [...this.#ids.keys()].reduce((sum, draft) => sum + cost(draft), 0);
    const refused = cost(rejection.draft);
    const room = Math.min(taken >= refused ? taken : taken + Math.floor(refused / 2), this.#capacity!.room - 1);
    if (room < 1) throw rejection;
    return this.#scene.observer.used + room;
  }

  async #ask(scheduler: Scheduler): Promise<Capacity> {
    const { ledger, records, observer, source } = this.#scene;
    const { lock, onEvent } = this.#request;
    const [limits] = await Promise.all([
      scheduler.limits().catch((error: unknown) => {
        if (lock || !(error instanceof SchedulerError)) throw error;
        onEvent?.({ type: "note", message: `${scheduler.name} does not answer, so this dry run assumes its limits` });
        return ASSUMED_LIMITS;
      }),
      observer.look(ledger, records, scheduler.name),
    ]);
    // "Could not ask" never means "gone", so nothing is planned on a guess. A first dry run has nothing to ask about.
    const [failure] = observer.failures.values();
    if (failure && (lock || ledger.byToken.size > 0)) throw failure;
    this.#findings = findings(this.#scene);
    for (const entry of this.#findings) if (entry.type === "sent") ledger.apply(entry);
    return capacityOf(scheduler, limits, source.site, observer.used, this.#cap);
  }

  async #plan(
    scheduler: Scheduler,
    assessment: Assessment,
    replacement: Replacement,
    later: Tasks["uncounted"],
  ): Promise<Dispatch> {
    const request = this.#request;
    const scene = this.#scene;
    const { ledger, observer, source, settings } = scene;
    const { survey, wishes, goal } = assessment;
    const capacity = this.#capacity!;
    const variants = await Variants.expand(scene, assessment, request.overrides?.set);
    const here = ledger.batches.filter(
      (batch) => batch.token && batch.step.header.scheduler === scheduler.name && isQueued(observer, batch),
    );
    const live = here.filter(({ kind }) => kind === "tasks");
    const pending = followUps(scene).filter(
      ({ batch, verdict }) => verdict.phase === "queued" && here.includes(batch) && !observer.trouble(batch, 1),
    );
    const planned = planBatches({
      survey,
      wishes,
      accept: goal.accept,
      capacity,
      termsOf: termsFinder(survey, capacity, {
        ...request.overrides,
        requestWith(set, job, task) {
          const variant = variants.of(set, job);
          return variant.job.request(variant.task(task));
        },
      }),
      ownTerms: ownTerms(survey.evidence.tasks, source.site),
      live,
      pendingFollowUps: pending.map(({ batch }) => batch),
      running: replacement.running,
      awaited: new Set(later.flatMap(({ after }) => after)),
      siteHasTime: source.site.resources.seconds !== undefined,
    });
    const idle = live.length === 0 && pending.length === 0;
    refuseForRoom(planned, capacity.room, observer.used, idle ? here.length : undefined);
    const freezer = new Freezer(planned.plan, assessment, request.run.id, ledger.next);
    const submissions = new Map(
      [...freezer.outlines].map(([draft, batch]) => [
        draft,
        submissionOf(ledger.layout, ledger.next, batch, draft.terms.raw[scheduler.name] ?? [], draft.terms.limit),
      ]),
    );
    for (const submission of submissions.values()) scheduler.check(submission);
    const header: Omit<Header, "at" | "frozen" | "environment"> = {
      command: request.command,
      scheduler: scheduler.name,
      user: currentUser(),
      set: settings.set,
      later: [...later.map(({ name }) => name), ...passedOver(assessment)],
      laterCancelled: stillCancelled(assessment, request.command, later),
      cap: this.#cap,
    };
    const parcel = { submissions, ids: this.#ids };
    return {
      scene,
      assessment,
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

function hasUnexplainedKill({ survey }: Assessment): boolean {
  const { tasks, latest, witness } = survey.evidence;
  return [...survey.verdicts].some(([number, { reason }]) => {
    const attempt = latest.of(number)!;
    const { batch } = attempt;
    const retries = reason === "lost" && !batch.closed && tasks.byName.get(batch.job)!.job.retry;
    return (
      retries &&
      witness.presence(batch, elementOf(attempt)) === "gone" &&
      !witness.cause(batch, elementOf(attempt))?.cause
    );
  });
}
