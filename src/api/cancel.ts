import { toRanges } from "../schedulers/shared/ranges.js";
import { Journal, stopWrappers } from "../store/journal.js";
import { judge } from "../status/attempt-state.js";
import { type Attempt, attemptsIn, elementOf, serialOf, taskIdOf } from "../store/history.js";
import { CLAIMED, ENDED } from "../store/records.js";
import { isInQueue, Survey } from "../status/task-states.js";
import { InputError, SchedulerError } from "../system/errors.js";
import { forEachTask, type Tasks } from "../tasks/task-graph.js";
import { jobNamedBy, select } from "../tasks/selector.js";
import { withLock } from "../engine/lock.js";
import { clearAway, type Doomed, deadWood, findings, followUps, interruptedSteps } from "../engine/cleanup.js";
import type { CancelOptions, CancelResult, Target } from "../types.js";
import { type View, Viewer } from "../engine/monitor.js";

/** Stops everything, or the selected tasks and what can no longer run. Wrappers are told first, so no descendant starts. */
export async function cancel(target: Target, options: CancelOptions = {}): Promise<CancelResult> {
  const viewer = await Viewer.open(target, options, "frozen");
  const { layout } = viewer.located;
  return withLock(layout, options, async () => {
    const view = await viewer.view({ query: true, outdated: false, locked: true });
    const [failure] = view.scene.observer.failures.values();
    if (failure && !options.forget) {
      const hint = "Nothing was cancelled. If that cluster is gone for good: flow cancel --forget";
      throw new SchedulerError("unreachable", `${failure.message}\n${hint}`);
    }
    const cancelled = options.selectors?.length ? cancelSome(view, options.selectors) : cancelAll(view);
    const doomed = deadWood(view.scene, !options.selectors?.length);
    await clearAway(view.scene, doomed);
    for (const attempt of runningOn(view, cancelled, doomed)) {
      const message = `${taskIdOf(attempt)} is left to end by itself, since the rest of its pack goes on`;
      options.onEvent?.({ type: "note", message });
    }
    return {
      pipeline: layout.name,
      tasks: cancelled.map((attempt) => ({ id: taskIdOf(attempt), job: attempt.batch.job })),
    };
  });
}

function cancelAll(view: View): Attempt[] {
  const { scene, assessment } = view;
  const { ledger, observer } = scene;
  const waiting = assessment.survey.evidence.others.filter(({ batch }) => batch.kind === "waiting");
  const attempts = [...onTheirWay(assessment.survey, () => true), ...assessment.survey.strays, ...waiting];
  const own = followUps(scene)
    .filter(({ verdict }) => verdict.phase !== "done")
    .flatMap(({ batch }) => attemptsIn(batch));
  const unfinished = interruptedSteps(ledger);
  const open = [...ledger.byToken.values()].filter((batch) => !batch.closed);
  const journal = begin(view, ledger.header!.later);
  mark(journal, [...attempts, ...own]);
  for (const step of new Set(open.map((batch) => batch.step))) stopWrappers(ledger, step);
  for (const { number } of unfinished) journal.add({ type: "released", step: number });
  const forgotten = open.filter((batch) => observer.failures.has(batch.step.header.scheduler));
  if (forgotten.length > 0) journal.add({ type: "closed", tokens: forgotten.map(({ token }) => token!) });
  return attempts;
}

function cancelSome(view: View, given: string[]): Attempt[] {
  const { survey } = view.assessment;
  const { tasks, records } = survey.evidence;
  const { strays, selectors } = pickStrays(survey, given);
  const selection = select(tasks, selectors);
  const unsent = view.scene.ledger.header!.later.filter((job) =>
    selectors.some((selector) => jobNamedBy(selector) === job),
  );
  const partly = unsent.find((job) => !selectors.includes(job));
  if (partly !== undefined) {
    throw new InputError(
      `the tasks of "${partly}" are not queued yet`,
      "Cancel the whole job, or wait until they are.",
    );
  }
  const journal = begin(view, withDescendants(tasks, unsent));
  const selected = [...onTheirWay(survey, (number) => selection.tasks[number] === 1), ...strays];
  mark(journal, [...selected, ...replacedButRunning(survey, selection.tasks)]);
  const after = new Survey(survey.evidence);
  const stranded = onTheirWay(survey, (number) => after.standing[number] === "blocked");
  mark(journal, stranded);
  const attempts = [...selected, ...stranded];
  for (const attempt of attempts) {
    if (attempt.batch.intended && !(records.flagsOf(attempt) & (CLAIMED | ENDED))) records.withdraw(attempt);
  }
  return attempts;
}

/** A task or job that the pipeline has lost is still known by its name. Gives the selectors that are left to look up. */
function pickStrays({ strays, evidence }: Survey, given: string[]): { strays: Attempt[]; selectors: string[] } {
  const wanted = new Set(given);
  const picked = strays.filter((attempt) => wanted.has(taskIdOf(attempt)) || wanted.has(attempt.batch.job));
  const names = new Set(picked.flatMap((attempt) => [taskIdOf(attempt), attempt.batch.job]));
  for (const { name } of evidence.tasks.order) names.delete(name);
  return { strays: picked, selectors: given.filter((selector) => !names.has(selector)) };
}

/** Earlier attempts that had started when a later submit replaced them. */
function replacedButRunning({ evidence }: Survey, selected: Uint8Array): Attempt[] {
  const attempts: Attempt[] = [];
  for (let number = 0; number < selected.length; number++) {
    for (
      let attempt = selected[number] ? evidence.latest.of(number)?.previous : undefined;
      attempt;
      attempt = attempt.previous
    )
      if (judge(attempt, evidence.records, evidence.witness).phase === "running") attempts.push(attempt);
  }
  return attempts;
}

/** A scheduler can only end a whole pack. */
function runningOn({ scene }: View, cancelled: Attempt[], doomed: Doomed[]): Attempt[] {
  const ended = new Map(doomed.map(({ batch, elements }) => [batch, elements && new Set(elements)]));
  return cancelled.filter((attempt) => {
    const { batch } = attempt;
    if (!batch.pack || scene.observer.presence(batch, elementOf(attempt)) !== "running") return false;
    const ends = ended.has(batch) && (ended.get(batch)?.has(elementOf(attempt)) ?? true);
    return !ends && !(scene.records.flagsOf(attempt) & ENDED) && scene.records.tries(attempt) > 0;
  });
}

function onTheirWay(survey: Survey, test: (number: number) => boolean): Attempt[] {
  const attempts: Attempt[] = [];
  for (const job of survey.evidence.tasks.jobs) {
    forEachTask(job, (task) => {
      const standing = survey.standing[job.offset + task]!;
      const attempt = survey.evidence.latest.of(job.offset + task);
      if (attempt && (standing === "owed" || isInQueue(standing)) && test(job.offset + task)) attempts.push(attempt);
    });
  }
  return attempts;
}

/** `dropped` are jobs that no follow-up is to count any more. */
function begin({ scene }: View, dropped: string[]): Journal {
  const { later, laterCancelled, ...settings } = scene.ledger.header!;
  const journal = new Journal(scene.ledger);
  const lists = {
    later: later.filter((job) => !dropped.includes(job)),
    laterCancelled: [...laterCancelled, ...later.filter((job) => dropped.includes(job))],
  };
  journal.begin({ ...settings, ...lists, command: "cancel", at: Math.floor(Date.now() / 1000) }, []);
  for (const entry of findings(scene)) journal.add(entry);
  return journal;
}

function mark(journal: Journal, attempts: Attempt[]): void {
  const serials = new Map<number, number[]>();
  for (const attempt of attempts) {
    const { number } = attempt.batch.step;
    if (!serials.get(number)?.push(serialOf(attempt))) serials.set(number, [serialOf(attempt)]);
  }
  for (const [step, own] of serials) journal.add({ type: "cancelled", step, serials: toRanges(own) });
}

function withDescendants({ order }: Tasks, names: string[]): string[] {
  const found = new Set(names);
  for (const job of order) if (job.needs.some((need) => found.has(need.job))) found.add(job.name);
  return [...found];
}
