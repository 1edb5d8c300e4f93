// Decides which attempts of the steps that have left the queue a compacted history must still hold.
import { groupBy } from "../system/collections.js";
import type { KeptArray } from "./compacted-tables.js";
import { type Attempt, indexesIn, type JobArray, type Step, taskIdsIn } from "./model.js";
import { DONE, type Records } from "./records.js";

/**
 * The newest attempt of a task that has one of these roles is kept, whether or not it has a log.
 */
const LATEST = 1;
/** It shows that the task has run again. */
const BEFORE_LATEST = 2;
/** An accepted task shows this attempt's job id and log. */
const NOT_ACCEPTED = 4;
/** The methods report stops at it. */
const ACCEPTED = 8;
/** Only the failures after it can have left an output. */
const SUCCEEDED = 16;
/** This is no role: the task has had no attempt since the last compaction, so nothing changes. */
const UNCHANGED = 32;

export interface KeptArrays {
  /** These hold the latest attempt of some task. Both lists come oldest first. */
  current: KeptArray[];
  earlier: KeptArray[];
}

/**
 * `arrays` are all that count, oldest first. Those of `open` steps are judged, but not returned.
 */
export function findKeptArrays(arrays: JobArray[], open: Set<Step>, records: Records): KeptArrays {
  const needed = new Map<JobArray, { indexes: number[]; hasLatest: boolean }>();
  const withTasks = arrays.filter(({ kind }) => kind !== "follow-up" && kind !== "relay");
  // A task's id names its job, so only one job's ids need be in memory at a time.
  for (const ofJob of groupBy(withTasks, ({ job }) => job).values()) {
    const filledRoles = new Map<string, number>();
    for (const array of ofJob.reverse()) needed.set(array, judge(array, filledRoles, records));
  }
  // The notes about `notify` and about a follow-up job that failed look at these.
  for (const array of [
    arrays.findLast(({ kind }) => kind === "tasks"),
    arrays.findLast(({ kind }) => kind === "follow-up"),
    arrays.findLast(({ notifies }) => notifies),
  ]) {
    if (array) needed.set(array, { indexes: indexesIn(array), hasLatest: true });
  }

  const found: KeptArrays = { current: [], earlier: [] };
  for (const array of arrays) {
    const { indexes: wanted = [], hasLatest } = needed.get(array) ?? {};
    if (wanted.length === 0 || open.has(array.step)) continue;
    // A whole array is quicker to read than most of one, and an attempt too many does no harm.
    const indexes = wanted.length > array.count / 2 ? indexesIn(array) : wanted;
    const doneClaims = indexes.map((index) => records.doneClaim({ array, index }) ?? null);
    found[hasLatest ? "current" : "earlier"].push({ array, indexes, doneClaims });
  }
  return found;
}

/** `filledRoles` has, by task id, the roles that newer arrays' attempts have taken. */
function judge(
  array: JobArray,
  filledRoles: Map<string, number>,
  records: Records,
): { indexes: number[]; hasLatest: boolean } {
  const ids = taskIdsIn(array);
  const { isCompacted } = array.step;
  let hasLatest = false;
  const indexes = indexesIn(array).filter((index, nth) => {
    const filled = filledRoles.get(ids[nth]!) ?? 0;
    hasLatest ||= filled === 0;
    if (isCompacted && (filled === 0 || filled & UNCHANGED)) {
      filledRoles.set(ids[nth]!, UNCHANGED | LATEST);
      return true;
    }
    const attempt = { array, index };
    const roles = (filled === 0 ? LATEST : BEFORE_LATEST) | rolesOf(attempt, records);
    filledRoles.set(ids[nth]!, filled | roles);
    return (roles & ~filled) !== 0 || records.keptExecutions(attempt) > 0;
  });
  return { indexes, hasLatest };
}

function rolesOf(attempt: Attempt, records: Records): number {
  const { kind } = attempt.array;
  if (kind === "accepted") return ACCEPTED | SUCCEEDED;
  const isDone = kind === "tasks" && records.flags(attempt) & DONE;
  return isDone ? NOT_ACCEPTED | SUCCEEDED : NOT_ACCEPTED;
}
