// Finds what a query has shown that needs tidying: facts for the journal, and jobs to cancel.

import type { Run } from "../store/history.js";
import {
  attemptsOfElement,
  elementsIn,
  type JobArray,
  type JournalEntry,
  wasCancelled,
} from "../store/model.js";
import { CLAIMED, ENDED, type Records } from "../store/records.js";
import { groupBy } from "../system/collections.js";
import type { QueuedArray, QueueSnapshot } from "./queue.js";

/** A stalled scheduler may still make a job this long after flow gave up on the call. */
const LATE_JOB_SECONDS = 3600;

export interface CancelTarget {
  array: JobArray;
  id: string;
  /** Undefined for the whole array. */
  elements?: number[];
}

/** Entries for job ids that were lost, elements that cannot start, and arrays that have left. */
export function journalUpdates({ history }: Run, queue: QueueSnapshot): JournalEntry[] {
  const entries: JournalEntry[] = [];
  const left: string[] = [];
  for (const [token, array] of history.byToken) {
    if (array.leftQueue) continue;
    const queued = queue.arrays.get(token);
    if (!queued) {
      const state = queue.stateOf({ array, index: 0 });
      const isAbsent = state === "left" || state === "never-submitted";
      if (isAbsent && !mayStillAppear(array)) left.push(token);
      continue;
    }
    if (array.id === undefined) entries.push({ type: "submitted", tokens: [token], id: queued.id });
    entries.push(...startErrors(token, queued));
  }
  if (left.length > 0) entries.push({ type: "left-queue", tokens: left });
  return entries;
}

function mayStillAppear(array: JobArray): boolean {
  const answerWasLost = array.submitAttempted && array.id === undefined;
  return answerWasLost && Date.now() / 1000 - array.step.header.startedAt <= LATE_JOB_SECONDS;
}

function startErrors(token: string, { entries }: QueuedArray): JournalEntry[] {
  const failed = entries.flatMap((entry, element) => (entry?.state === "error" ? [element] : []));
  const byDetail = groupBy(failed, (element) => entries[element]!.pendingReason);
  return [...byDetail].map(([detail = "no reason given", elements]) => ({
    type: "start-error",
    token,
    elements,
    detail,
  }));
}

/** The jobs in the queue that will never run a task, children first. */
export function findStaleJobs(run: Run, queue: QueueSnapshot): CancelTarget[] {
  return findJobs(run, queue, false);
}

/** All of the run's jobs in the queue, children first. */
export function findAllJobs(run: Run, queue: QueueSnapshot): CancelTarget[] {
  return findJobs(run, queue, true);
}

function findJobs({ history, records }: Run, queue: QueueSnapshot, all: boolean): CancelTarget[] {
  const targets: CancelTarget[] = [];
  for (const array of history.byToken.values()) {
    const queued = queue.arrays.get(array.token!);
    if (!queued) continue;
    const duplicates = queued.duplicates.filter(({ state }) => all || state !== "running");
    for (const id of new Set(duplicates.map((entry) => entry.id))) targets.push({ array, id });

    const takesAll = all || array.step.rolledBack || array.leftQueue;
    const elements: number[] = [];
    let listed = 0;
    for (let element = 1; element <= elementsIn(array); element++) {
      const state = queued.entries[element]?.state;
      if (!state) continue;
      listed++;
      const isStale = state === "error" || isObsolete(array, element, state === "running", records);
      if (takesAll || isStale) elements.push(element);
    }
    if (elements.length === 0) continue;
    const isWhole = elements.length === listed;
    targets.push({ array, id: queued.id, elements: isWhole ? undefined : elements });
  }
  return targets.reverse();
}

/** Whether every attempt of the element has ended, was cancelled or was revoked. */
function isObsolete(
  array: JobArray,
  element: number,
  isRunning: boolean,
  records: Records,
): boolean {
  const attempts = attemptsOfElement(array, element);
  let anyCancelled = false;
  for (const attempt of attempts) {
    const flags = records.flags(attempt);
    if (flags & ENDED) continue;
    if (wasCancelled(attempt)) anyCancelled = true;
    else if (!(flags & CLAIMED && records.claim(attempt).revoked)) return false;
  }
  if (anyCancelled) return true;
  // An element that has started is about to end by itself, and is left to do so.
  return !isRunning && !(records.flags(attempts[0]!) & ENDED);
}
