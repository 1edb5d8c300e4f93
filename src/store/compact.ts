// Compacts a run's history, so that a command reads one file and the last few steps.
// No journal, plan, record or log is changed, so a reader needs no lock and a kill loses nothing.
import { rmSync } from "node:fs";
import { join } from "node:path";
import { createExclusively, listDir } from "../system/files.js";
import { writeCompacted } from "./compacted-file.js";
import { arraysToTable, stepsToTable } from "./compacted-tables.js";
import { entryToStored } from "./convert.js";
import type { RunHistory } from "./history.js";
import { findKeptArrays } from "./kept-attempts.js";
import type { JournalEntry, Step } from "./model.js";
import type { RunPaths } from "./paths.js";
import { Records } from "./records.js";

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
  const open = new Set(steps.filter((step) => isOpen(step, history)));
  const { current, earlier } = findKeptArrays(history.arrays, open, new Records(paths));
  const withAttempts = new Set([...current, ...earlier].map(({ array }) => array.step));
  const entries = history.entries.flatMap((entry) => {
    const rest = stillNeeded(entry, history, open, withAttempts);
    return rest ? [entryToStored(rest)] : [];
  });
  // This comes first, since no later compaction looks at these steps' folders again.
  removeJobFiles(history, open);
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
