// What every step owes the queue and the journal, whatever it plans: noting what it has seen, and clearing away the dead.
import type { Scheduler } from "../schedulers/scheduler.js";
import { type AttemptState, attemptState } from "../status/attempt-state.js";
import { type QueueClient, submissionRef } from "../status/queue.js";
import type { JournalEntry } from "../store/format.js";
import {
  type Attempt,
  elementsIn,
  type JobArray,
  numberOf,
  type RunHistory,
  type Step,
} from "../store/history.js";
import { stopWrappers } from "../store/journal.js";
import { CLAIMED, ENDED, type Records } from "../store/records.js";
import type { Scene } from "./analyze.js";

const ATTEMPTS_KEPT = 5;
/** A stalled scheduler may still make a job this long after the call was given up. */
const LATE_JOB_SECONDS = 3600;

type Seen = Pick<Scene, "history" | "records" | "queue">;
export type CancelTarget = { array: JobArray; id: string; elements?: number[] };

export function interruptedSteps(history: RunHistory): Step[] {
  return history.steps.filter(
    (step) => !step.released && step.abandoned === undefined && step.arrays.length > 0,
  );
}

export function followUps({
  history,
  records,
  queue,
}: Seen): { array: JobArray; verdict: AttemptState }[] {
  return history.arrays
    .filter(({ kind }) => kind === "follow-up")
    .map((array) => ({
      array,
      verdict: attemptState({ array, index: 0, previous: undefined }, records, queue),
    }));
}

export function isQueued(queue: QueueClient, array: JobArray): boolean {
  return !array.closed && (queue.queuedArrays.get(array.token!)?.entries.length ?? 0) > 0;
}

/** Journal entries for ids that were lost and are found, for elements that cannot start, and for submissions that have gone. */
export function findings({ history, queue }: Seen): JournalEntry[] {
  const entries: JournalEntry[] = [];
  const closed: string[] = [];
  for (const [token, array] of history.byToken) {
    if (array.closed) continue;
    const queuedArray = queue.queuedArrays.get(token);
    if (queuedArray && array.id === undefined)
      entries.push({ type: "sent", tokens: [token], id: queuedArray.id });
    for (const entry of new Set(queuedArray?.entries)) {
      if (entry?.state !== "error") continue;
      const elements = queuedArray!.entries.flatMap((each, element) =>
        each === entry ? [element] : [],
      );
      entries.push({
        type: "faulty",
        token,
        elements,
        detail: entry.pendingReason ?? "no reason given",
      });
    }
    const settled =
      array.id !== undefined ||
      !array.submitAttempted ||
      Date.now() / 1000 - array.step.header.at > LATE_JOB_SECONDS;
    if (!queuedArray && settled && ["gone", "unsent"].includes(queue.queueState(array, 1)))
      closed.push(token);
  }
  return closed.length > 0 ? [...entries, { type: "closed", tokens: closed }] : entries;
}

/** What is in the queue and will never do anything, children first. With `everything`, all that is in it. */
export function findStaleJobs(
  { history, records, queue }: Seen,
  everything: boolean = false,
): CancelTarget[] {
  const found: CancelTarget[] = [];
  for (const array of history.byToken.values()) {
    const queuedArray = queue.queuedArrays.get(array.token!);
    if (!queuedArray) continue;
    const duplicates = queuedArray.duplicates.filter(
      ({ state }) => everything || state !== "running",
    );
    for (const id of new Set(duplicates.map((entry) => entry.id))) found.push({ array, id });
    const elements: number[] = [];
    let live = 0;
    for (let element = 1; element <= elementsIn(array); element++) {
      const state = queuedArray.entries[element]?.state;
      if (!state) continue;
      live++;
      const dead =
        everything || state === "error" || array.step.abandoned !== undefined || array.closed;
      if (dead || isObsolete(array, element, state === "running", records)) elements.push(element);
    }
    if (elements.length > 0)
      found.push({
        array,
        id: queuedArray.id,
        elements: elements.length === live ? undefined : elements,
      });
  }
  return found.reverse();
}

/** One that is running is left to end by itself, unless its task was cancelled. */
function isObsolete(array: JobArray, element: number, running: boolean, records: Records): boolean {
  const pack = array.pack ?? 1;
  let cancelled = false;
  for (let index = (element - 1) * pack; index < Math.min(element * pack, array.count); index++) {
    const flags = records.flags(array.step.number, array.first + index);
    if (flags & ENDED) continue;
    if (array.step.cancelled.has(array.first + index)) cancelled = true;
    else if (!(flags & CLAIMED && records.claim({ array, index, previous: undefined }).withdrawn))
      return false;
  }
  return (
    cancelled ||
    (!running && !(records.flags(array.step.number, array.first + (element - 1) * pack) & ENDED))
  );
}

export async function cancelJobs({ history, queue }: Seen, doomed: CancelTarget[]): Promise<void> {
  const targets = new Map<Scheduler, Parameters<Scheduler["cancel"]>[0]>();
  for (const step of new Set(doomed.map(({ array }) => array.step)))
    if (step.abandoned !== undefined) stopWrappers(history, step);
  for (const { array, id, elements } of doomed) {
    const scheduler = await queue.schedulerOf(array);
    const target = { ...submissionRef(array, id), elements };
    if (!targets.get(scheduler)?.push(target)) targets.set(scheduler, [target]);
  }
  for (const [scheduler, own] of targets) await scheduler.cancel(own);
}

/** Makes room for a task's next attempt among those that are kept. */
export function prune(latest: Attempt | undefined, records: Records): void {
  const oldest = records.nextNumber(latest) - ATTEMPTS_KEPT + 1;
  for (let attempt = latest; attempt && oldest > 1; attempt = attempt.previous) {
    const executions = records.kept(attempt);
    if (executions > 0 && numberOf(attempt) + executions <= oldest) records.deleteLogs(attempt);
  }
}
