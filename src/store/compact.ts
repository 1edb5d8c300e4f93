// Compacts a run's history, so that a command reads one file and the last few steps.
// No journal, plan, record or log is changed, so a reader needs no lock and a kill loses nothing.
import { rmSync } from "node:fs";
import { join } from "node:path";
import { groupBy } from "../system/collections.js";
import { createExclusively, listDir } from "../system/files.js";
import { arraysToTable, type KeptArray, stepsToTable, writeCompacted } from "./compacted-file.js";
import { entryToStored } from "./format.js";
import type { RunHistory } from "./history.js";
import {
  type Attempt,
  indexesIn,
  type JobArray,
  type JournalEntry,
  type Step,
  taskIdsIn,
} from "./model.js";
import type { RunPaths } from "./paths.js";
import { DONE, ENDED, Records } from "./records.js";

/** When a history is compacted. Tests lower these. */
export const COMPACTION = {
  afterSteps: 24,
  /** It is compacted sooner if the new steps have this many attempts, beside the largest step's. */
  afterAttempts: 20_000,
  /**
   * A long history that was never compacted is taken in parts of this size, to bound the memory.
   */
  part: { steps: 1000, attempts: 500_000 },
};

/** The files that only a step's own jobs read: in its folder, and in its folders of records. */
const JOB_FILE = /^(wrapper\.sh|pack\.sh|upstream\.tsv|next)$/;
const JOB_FILE_IN_SHARD = /^(rows\.|part-|pack\.)/;

export function isCompactionDue({ steps, compactedUpTo }: RunHistory): boolean {
  const sizes = steps
    .slice(steps.findLastIndex(({ number }) => number <= compactedUpTo) + 1)
    .map(({ arrays }) => arrays.reduce((sum, { count }) => sum + count, 0));
  if (sizes.length >= COMPACTION.afterSteps) return true;
  const [largest, total] = [Math.max(0, ...sizes), sizes.reduce((sum, size) => sum + size, 0)];
  return total - largest >= Math.max(COMPACTION.afterAttempts, largest / 2);
}

/** `history` must have been read with the lock held, and nothing applied to it since. */
export function compact(history: RunHistory): void {
  const { paths, steps } = history;
  const records = new Records(paths);
  const open = new Set(steps.filter((step) => isOpen(step, history)));
  const { current, earlier } = findKeptArrays(history.arrays, open, records);
  const withAttempts = new Set([...current, ...earlier].map(({ array }) => array.step));
  const entries = history.entries.flatMap((entry) => {
    const rest = stillNeeded(entry, history, open, withAttempts);
    return rest ? [entryToStored(rest)] : [];
  });
  // This comes first, since no later compaction looks at these steps' folders again.
  removeJobFiles(history, open);
  const mayRun = (array: JobArray): boolean =>
    array.kind === "tasks" && !records.allHave(array, ENDED);
  const isAtRest = ![...open].some(({ arrays }) => arrays.some(mayRun));
  if (isAtRest && history.isWhole) records.deleteUnusedStamps(() => history.arrays);
  const summary = {
    last: history.nextStep - 1,
    headerless: [...history.headerless],
    open: [...open].map(({ number }) => number),
    steps: stepsToTable(steps.filter((step) => !open.has(step))),
    entries,
  };
  writeCompacted(paths, [summary, arraysToTable(current), arraysToTable(earlier)]);
}

/** A step stays open until a journal says that all its jobs have left the queue. */
function isOpen(step: Step, { byToken }: RunHistory): boolean {
  if (step.arrays.length > 0 && !step.released && !step.rolledBack) return true;
  return step.arrays.some(({ token }) => {
    const array = token === undefined ? undefined : byToken.get(token);
    return array && (!array.leftQueue || array.belongsToOriginal);
  });
}

/** The tables hold what the entries said of a compacted step, except for its attempts' slots. */
function stillNeeded(
  entry: JournalEntry,
  history: RunHistory,
  open: Set<Step>,
  withAttempts: Set<Step>,
): JournalEntry | undefined {
  function isOfOpenStep(token: string): boolean {
    const array = history.byToken.get(token);
    return array !== undefined && open.has(array.step);
  }

  if ("tokens" in entry) {
    const tokens = entry.tokens.filter(isOfOpenStep);
    return tokens.length > 0 ? { ...entry, tokens } : undefined;
  }
  if ("token" in entry) return isOfOpenStep(entry.token) ? entry : undefined;
  const step = history.step(entry.step);
  const isNeeded = step && (open.has(step) || ("slots" in entry && withAttempts.has(step)));
  return isNeeded ? entry : undefined;
}

function removeJobFiles(history: RunHistory, open: Set<Step>): void {
  const { paths, steps } = history;
  const environments = new Set(history.environmentSteps().values());
  for (const { header } of open) environments.add(header.environmentStep);
  for (const step of steps.filter((each) => !each.isCompacted && !open.has(each))) {
    removeFilesOfStep(paths, step);
    if (environments.has(step.number)) continue;
    rmSync(paths.step(step.number, "environment.sh"), { force: true });
  }
}

function removeFilesOfStep(paths: RunPaths, { number, arrays }: Step): void {
  if (arrays.length === 0) return;
  // In format 1 only the wrapper shows that a step must have a plan, and this file takes that over.
  createExclusively(paths.step(number, "plan-lines"), `${arrays.length}\n`);
  const folder = paths.step(number);
  for (const name of listDir(folder)) {
    if (JOB_FILE.test(name)) rmSync(join(folder, name), { force: true, recursive: true });
    for (const inner of /^\d+$/.test(name) ? listDir(join(folder, name)) : []) {
      if (JOB_FILE_IN_SHARD.test(inner)) rmSync(join(folder, name, inner), { force: true });
    }
  }
}

// Decides which attempts of the steps that have left the queue a compacted history must still hold.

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
/** It has the stamps of the task's outputs. */
const SUCCEEDED = 16;
/** It made the outputs, which a later attempt may have been spared from making again. */
const RAN_WELL = 32;
/** This is no role: the task has had no attempt since the last compaction, so nothing changes. */
const UNCHANGED = 64;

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
  const indexes: number[] = [];
  let hasLatest = false;
  for (const [nth, index] of indexesIn(array).entries()) {
    const filled = filledRoles.get(ids[nth]!) ?? 0;
    const isLatest = filled === 0;
    hasLatest ||= isLatest;
    if (array.step.isCompacted && (isLatest || filled === UNCHANGED)) {
      filledRoles.set(ids[nth]!, UNCHANGED);
      indexes.push(index);
      continue;
    }
    const attempt = { array, index };
    const roles = (isLatest ? LATEST : BEFORE_LATEST) | rolesOf(attempt, records);
    filledRoles.set(ids[nth]!, (filled === UNCHANGED ? LATEST : filled) | roles);
    const hasNewRole = (roles & ~filled) !== 0;
    if (hasNewRole || records.keptExecutions(attempt) > 0) indexes.push(index);
  }
  return { indexes, hasLatest };
}

function rolesOf(attempt: Attempt, records: Records): number {
  const { kind } = attempt.array;
  if (kind === "accepted") return ACCEPTED | SUCCEEDED;
  const isDone = kind === "tasks" && records.flags(attempt) & DONE;
  if (!isDone) return NOT_ACCEPTED;
  return NOT_ACCEPTED | SUCCEEDED | (records.executions(attempt) > 0 ? RAN_WELL : 0);
}
