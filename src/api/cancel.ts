import {
  type CancelTarget,
  cancelJobs,
  findings,
  findStaleJobs,
  followUps,
  interruptedSteps,
} from "../engine/cleanup.js";
import { withLock } from "../engine/lock.js";
import { RunMonitor, type RunSnapshot } from "../engine/monitor.js";
import { attemptState } from "../status/attempt-state.js";
import { isInQueue, TaskStates } from "../status/task-states.js";
import { type Attempt, attemptsIn, elementOf, slotOf, taskIdOf } from "../store/history.js";
import { Journal, stopWrappers } from "../store/journal.js";
import { CLAIMED, ENDED } from "../store/records.js";
import { InputError, SchedulerError } from "../system/errors.js";
import { toRanges } from "../system/ranges.js";
import { jobNamedBy, select } from "../tasks/selector.js";
import { forEachTask, type TaskGraph } from "../tasks/task-graph.js";
import type { CancelOptions, CancelResult, Target } from "../types.js";

/** Stops everything, or the selected tasks and what can no longer run. Wrappers are told first, so no descendant starts. */
export async function cancel(target: Target, options: CancelOptions = {}): Promise<CancelResult> {
  const monitor = await RunMonitor.open(target, options, "frozen");
  const { paths } = monitor.located;
  return withLock(paths, options, async () => {
    const snapshot = await monitor.snapshot({ query: true, outdated: false, locked: true });
    const [failure] = snapshot.scene.queue.failures.values();
    if (failure && !options.forget) {
      const hint = "Nothing was cancelled. If that cluster is gone for good: flow cancel --forget";
      throw new SchedulerError("unreachable", `${failure.message}\n${hint}`);
    }
    const cancelled = options.selectors?.length
      ? cancelSome(snapshot, options.selectors)
      : cancelAll(snapshot);
    const doomed = findStaleJobs(snapshot.scene, !options.selectors?.length);
    await cancelJobs(snapshot.scene, doomed);
    for (const attempt of runningOn(snapshot, cancelled, doomed)) {
      const message = `${taskIdOf(attempt)} is left to end by itself, since the rest of its pack goes on`;
      options.onEvent?.({ type: "note", message });
    }
    return {
      pipeline: paths.name,
      tasks: cancelled.map((attempt) => ({ id: taskIdOf(attempt), job: attempt.array.job })),
    };
  });
}

function cancelAll(snapshot: RunSnapshot): Attempt[] {
  const { scene, analysis } = snapshot;
  const { history, queue } = scene;
  const waiting = analysis.taskStates.evidence.unmatched.filter(
    ({ array }) => array.kind === "waiting",
  );
  const attempts = [
    ...activeAttempts(analysis.taskStates, () => true),
    ...analysis.taskStates.orphans,
    ...waiting,
  ];
  const own = followUps(scene)
    .filter(({ verdict }) => verdict.phase !== "done")
    .flatMap(({ array }) => attemptsIn(array));
  const unfinished = interruptedSteps(history);
  const open = [...history.byToken.values()].filter((array) => !array.closed);
  const journal = begin(snapshot, history.header!.later);
  mark(journal, [...attempts, ...own]);
  for (const step of new Set(open.map((array) => array.step))) stopWrappers(history, step);
  for (const { number } of unfinished) journal.add({ type: "released", step: number });
  const forgotten = open.filter((array) => queue.failures.has(array.step.header.scheduler));
  if (forgotten.length > 0)
    journal.add({ type: "closed", tokens: forgotten.map(({ token }) => token!) });
  return attempts;
}

function cancelSome(snapshot: RunSnapshot, given: string[]): Attempt[] {
  const { taskStates } = snapshot.analysis;
  const { tasks, records } = taskStates.evidence;
  const { orphans, selectors } = pickOrphans(taskStates, given);
  const selection = select(tasks, selectors);
  const unsent = snapshot.scene.history.header!.later.filter((job) =>
    selectors.some((selector) => jobNamedBy(selector) === job),
  );
  const partly = unsent.find((job) => !selectors.includes(job));
  if (partly !== undefined) {
    throw new InputError(
      `the tasks of "${partly}" are not queued yet`,
      "Cancel the whole job, or wait until they are.",
    );
  }
  const journal = begin(snapshot, withDescendants(tasks, unsent));
  const selected = [
    ...activeAttempts(taskStates, (number) => selection.tasks[number] === 1),
    ...orphans,
  ];
  mark(journal, [...selected, ...replacedButRunning(taskStates, selection.tasks)]);
  const after = new TaskStates(taskStates.evidence);
  const blockedByCancel = activeAttempts(
    taskStates,
    (number) => after.standing[number] === "blocked",
  );
  mark(journal, blockedByCancel);
  const attempts = [...selected, ...blockedByCancel];
  for (const attempt of attempts) {
    if (attempt.array.submitAttempted && !(records.flagsOf(attempt) & (CLAIMED | ENDED)))
      records.revoke(attempt);
  }
  return attempts;
}

/** A task or job that the pipeline has lost is still known by its name. Gives the selectors that are left to look up. */
function pickOrphans(
  { orphans, evidence }: TaskStates,
  given: string[],
): { orphans: Attempt[]; selectors: string[] } {
  const wanted = new Set(given);
  const picked = orphans.filter(
    (attempt) => wanted.has(taskIdOf(attempt)) || wanted.has(attempt.array.job),
  );
  const names = new Set(picked.flatMap((attempt) => [taskIdOf(attempt), attempt.array.job]));
  for (const { name } of evidence.tasks.order) names.delete(name);
  return { orphans: picked, selectors: given.filter((selector) => !names.has(selector)) };
}

/** Earlier attempts that had started when a later submit replaced them. */
function replacedButRunning({ evidence }: TaskStates, selected: Uint8Array): Attempt[] {
  const attempts: Attempt[] = [];
  for (let number = 0; number < selected.length; number++) {
    for (
      let attempt = selected[number] ? evidence.latest.of(number)?.previous : undefined;
      attempt;
      attempt = attempt.previous
    )
      if (attemptState(attempt, evidence.records, evidence.queue).phase === "running")
        attempts.push(attempt);
  }
  return attempts;
}

/** A scheduler can only end a whole pack. */
function runningOn(
  { scene }: RunSnapshot,
  cancelled: Attempt[],
  doomed: CancelTarget[],
): Attempt[] {
  const ended = new Map(
    doomed.map(({ array, elements }) => [array, elements && new Set(elements)]),
  );
  return cancelled.filter((attempt) => {
    const { array } = attempt;
    if (!array.pack || scene.queue.queueState(array, elementOf(attempt)) !== "running")
      return false;
    const ends = ended.has(array) && (ended.get(array)?.has(elementOf(attempt)) ?? true);
    return (
      !ends && !(scene.records.flagsOf(attempt) & ENDED) && scene.records.executions(attempt) > 0
    );
  });
}

function activeAttempts(taskStates: TaskStates, test: (number: number) => boolean): Attempt[] {
  const attempts: Attempt[] = [];
  for (const job of taskStates.evidence.tasks.jobs) {
    forEachTask(job, (task) => {
      const standing = taskStates.standing[job.offset + task]!;
      const attempt = taskStates.evidence.latest.of(job.offset + task);
      if (attempt && (standing === "owed" || isInQueue(standing)) && test(job.offset + task))
        attempts.push(attempt);
    });
  }
  return attempts;
}

/** `dropped` are jobs that no follow-up is to count any more. */
function begin({ scene }: RunSnapshot, dropped: string[]): Journal {
  const { later, laterCancelled, ...settings } = scene.history.header!;
  const journal = new Journal(scene.history);
  const lists = {
    later: later.filter((job) => !dropped.includes(job)),
    laterCancelled: [...laterCancelled, ...later.filter((job) => dropped.includes(job))],
  };
  journal.begin(
    { ...settings, ...lists, command: "cancel", at: Math.floor(Date.now() / 1000) },
    [],
  );
  for (const entry of findings(scene)) journal.add(entry);
  return journal;
}

function mark(journal: Journal, attempts: Attempt[]): void {
  const serials = new Map<number, number[]>();
  for (const attempt of attempts) {
    const { number } = attempt.array.step;
    if (!serials.get(number)?.push(slotOf(attempt))) serials.set(number, [slotOf(attempt)]);
  }
  for (const [step, own] of serials)
    journal.add({ type: "cancelled", step, serials: toRanges(own) });
}

function withDescendants({ order }: TaskGraph, names: string[]): string[] {
  const found = new Set(names);
  for (const job of order) if (job.needs.some((need) => found.has(need.job))) found.add(job.name);
  return [...found];
}
