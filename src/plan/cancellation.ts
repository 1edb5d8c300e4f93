// Works out what `flow cancel` is to stop. Nothing here writes or asks the scheduler.
import { attemptState } from "../status/attempt-state.js";
import { followUpJobs } from "../status/health.js";
import {
  computeTaskStates,
  isInQueue,
  isUnsubmitted,
  type TaskStates,
} from "../status/task-states.js";
import { entriesAbout } from "../store/journal.js";
import { type Attempt, taskIdOf, wasCancelled } from "../store/model.js";
import { InputError } from "../system/errors.js";
import { jobNamedBy, select } from "../tasks/selector.js";

export interface Cancellation {
  /** The attempts that the user is told of: one for each task. */
  tasks: Attempt[];
  /** Follow-up jobs, and attempts that have a successor but are still running. */
  others: Attempt[];
  /** Deferred jobs that no follow-up job is to expand any more. */
  deferred: string[];
}

export function cancellationOfAll(states: TaskStates): Cancellation {
  const { run, queue, orphans, unmatched } = states;
  const heldBack = unmatched.filter(({ array }) => array.kind === "held-back");
  const followUps = followUpJobs(run, queue)
    .filter(({ array, state }) => state !== "done" && !array.leftQueue)
    .map(({ array }) => ({ array, index: 0 }));
  const isNews = (attempt: Attempt): boolean => !wasCancelled(attempt);
  return {
    tasks: [...unfinishedAttempts(states, () => true), ...orphans, ...heldBack.filter(isNews)],
    others: followUps.filter(isNews),
    deferred: run.history.header!.deferred,
  };
}

/** The selected tasks, and the tasks that can then never run. It marks them in the history. */
export function cancellationOfSome(states: TaskStates, given: string[]): Cancellation {
  const { run, tasks } = states;
  const { orphans, selectors } = pickOrphans(states, given);
  const selected = select(tasks, selectors).tasks;
  const allDeferred = run.history.header!.deferred;
  const deferred = allDeferred.filter((job) => selectors.some((each) => jobNamedBy(each) === job));
  const partly = deferred.find((job) => !selectors.includes(job));
  if (partly !== undefined) {
    const hint = "Cancel the whole job, or wait until they are.";
    throw new InputError(`the tasks of "${partly}" are not queued yet`, hint);
  }

  const chosen = [...unfinishedAttempts(states, (number) => selected[number] === 1), ...orphans];
  const others = replacedButRunning(states, selected);
  for (const entry of entriesAbout("cancelled", chosen)) run.history.apply(entry);
  const afterwards = computeTaskStates(states).states;
  const blocked = unfinishedAttempts(states, (number) => afterwards[number] === "blocked");
  const below = tasks.jobGraph.withDescendants(deferred);
  return {
    tasks: [...chosen, ...blocked],
    others,
    deferred: allDeferred.filter((job) => below.has(job)),
  };
}

/** The latest attempts that are in the queue, or that a follow-up job would submit. */
function unfinishedAttempts(
  { states, latest }: TaskStates,
  test: (number: number) => boolean,
): Attempt[] {
  const attempts: Attempt[] = [];
  for (const [number, state] of states.entries()) {
    if (!isUnsubmitted(state) && !isInQueue(state)) continue;
    const attempt = latest.of(number);
    if (attempt && test(number)) attempts.push(attempt);
  }
  return attempts;
}

/**
 * A task or job that has left the pipeline can still be named. The other selectors are returned.
 */
function pickOrphans(
  { orphans, tasks }: TaskStates,
  given: string[],
): { orphans: Attempt[]; selectors: string[] } {
  const namesOf = (attempt: Attempt): string[] => [taskIdOf(attempt), attempt.array.job];
  const wanted = new Set(given);
  const picked = orphans.filter((attempt) => namesOf(attempt).some((name) => wanted.has(name)));
  const usedUp = new Set(picked.flatMap(namesOf).filter((name) => !tasks.jobGraph.has(name)));
  return { orphans: picked, selectors: given.filter((selector) => !usedUp.has(selector)) };
}

/** Earlier attempts that had started when a later submit replaced them. */
function replacedButRunning({ latest, run, queue }: TaskStates, selected: Uint8Array): Attempt[] {
  const running: Attempt[] = [];
  for (const [number, isSelected] of selected.entries()) {
    if (!isSelected) continue;
    for (let attempt = latest.of(number)?.previous; attempt; attempt = attempt.previous) {
      if (attemptState(attempt, run.records, queue).state === "running") running.push(attempt);
    }
  }
  return running;
}
