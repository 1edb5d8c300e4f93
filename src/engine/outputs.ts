// The part of reconciling that concerns outputs. It decides what each new attempt is told of the
// files that it will find, and makes the few changes to users' files that no wrapper can make.
import { Disk } from "../files/disk.js";
import { OutputLister, withFoldersAbove, withoutEndSlash } from "../files/ownership.js";
import { finishDeleting, type Move, setAside } from "../files/set-aside.js";
import type { Analysis } from "../rerun/analysis.js";
import { findLaterOutputs, type LaterOutput } from "../rerun/later-outputs.js";
import { type DoubtfulFile, LeftoverReaders } from "../rerun/leftover-readers.js";
import { jobOf, type Leftovers } from "../rerun/leftovers.js";
import {
  findKilledOutputs,
  findOldOutputs,
  type KilledOutputs,
  type OldOutputs,
} from "../rerun/old-outputs.js";
import type { TempFile } from "../rerun/temp-files.js";
import { addMark, type StoredFormerOutput } from "../store/outputs-file.js";
import type { RunPaths } from "../store/paths.js";
import { groupBy } from "../system/collections.js";
import { errorCode } from "../system/errors.js";
import { indexIds } from "../tasks/selector.js";
import type { JobTasks } from "../tasks/task-graph.js";
import type { Listener } from "../types.js";
import { type Fields, fieldAssignments, type Store } from "../wrapper/rows.js";
import {
  keptFilesNotes,
  laterOutputNotes,
  laterReadRefusals,
  leftoverRefusals,
  outputRefusals,
  type Refusal,
} from "./output-checks.js";

/** A longer list goes to a file of its own, which the wrapper copies without reading it. */
const MAX_MADE_IN_ROW = 20;

export interface OutputPlan {
  refusals: Refusal[];
  notes: string[];
  killed: KilledOutputs[];
  /** The old outputs that are set aside at the submit, since an earlier task would read them. */
  later: Move[];
  /** The ids of the tasks whose checkpoints `--from` rules out. */
  restarted: string[];
  /** Whether a task has run to success, and its wrapper has ended. */
  hasSucceeded(taskId: string): boolean;
  /** The new text of former-outputs.jsonl, if the plan has any attempt. */
  former: StoredFormerOutput[] | undefined;
  /** The bash that a task's row needs for src/wrapper/outputs.sh. It is empty for most. */
  rowPart(job: JobTasks, task: number, store: Store): string;
}

/** Reads files, and changes none. */
export async function planOutputs(analysis: Analysis, leftovers: Leftovers): Promise<OutputPlan> {
  const { reasons, request, tasks } = analysis;
  const getsAttempt = (number: number): boolean =>
    reasons.of[number] !== undefined || request.accept?.[number] === 1;
  const hasAttempts = reasons.countByJob.size > 0 || request.accept !== undefined;
  if (hasAttempts) await leftovers.load();
  const old = await findOldOutputs(analysis, leftovers);
  const readers = hasAttempts ? new LeftoverReaders(analysis, leftovers) : undefined;
  const later = await findLaterOutputs(analysis);
  const inTheWay = groupBy(old.inTheWay, ({ job, task }) => job.offset + task);
  const producers = new Set(
    tasks.pipeline.sources.flatMap((source) => (source.kind === "glob" && source.after) || []),
  );

  function rowPart(job: JobTasks, task: number, store: Store): string {
    const number = job.offset + task;
    const isProducer = producers.has(job.name) && job.job.fresh !== false;
    const [leftOut, doubtful] = [readers!.leftOutOf(job, task), readers!.doubtfulFor(job, task)];
    const isPlain = !isProducer && leftOut.length + doubtful.length === 0;
    if (isPlain && !old.made.has(number) && !old.staleKeep.has(number) && !inTheWay.has(number)) {
      return "";
    }
    const overwritten = job.job.fresh === false ? inTheWay.get(number) : undefined;
    // A file that the task changes in place stays, even then.
    const moved = overwritten?.filter(({ path }) => !job.inputs(task).includes(path));
    return fieldAssignments({
      ...madeFields(old, number, store),
      keep_is_stale: old.staleKeep.has(number) ? 1 : undefined,
      overwrite: moved?.length ? moved.map(({ path }) => path) : undefined,
      leftovers: leftOut.length > 0 ? leftOut : undefined,
      doubtful:
        doubtful.length > 0 ? doubtful.flatMap((file) => doubtfulWords(file, store)) : undefined,
      marks_start: isProducer ? 1 : undefined,
    }).join(" ");
  }

  return {
    refusals: [
      ...outputRefusals(analysis, leftovers, old),
      ...leftoverRefusals(analysis, readers?.reads() ?? []),
      ...laterReadRefusals(analysis, later.refused),
    ],
    notes: [...keptFilesNotes(analysis, old), ...laterOutputNotes(later.toMove)],
    later: movesOf(analysis, later.toMove, old),
    restarted: old.restarted,
    killed: await findKilledOutputs(analysis, leftovers),
    hasSucceeded: successTest(analysis),
    former: hasAttempts ? leftovers.toStore(getsAttempt) : undefined,
    rowPart,
  };
}

function movesOf(analysis: Analysis, later: LaterOutput[], old: OldOutputs): Move[] {
  const { tasks, latest, run } = analysis;
  return [...groupBy(later, ({ job, task }) => job.offset + task)].map(([number, own]) => {
    const { job, task } = own[0]!;
    const wanted = new Set(own.map(({ path }) => path));
    // A version's `.made` has the paths as the pipeline spells them.
    const paths = job.outputs(task).filter((path) => {
      const [itself, ...above] = withFoldersAbove(tasks.outputIndex.canonical(path));
      return wanted.has(itself!) && !above.some((folder) => wanted.has(folder));
    });
    return {
      taskId: job.taskIndex.id(task),
      kind: "before",
      attempt: run.records.nextAttemptNumber(latest.of(number)!),
      paths: paths.map(withoutEndSlash),
      made: old.made.get(number),
    };
  });
}

/** `--overwrite` holds for the jobs that its submit defers, until they have been expanded. */
export function jobsToOverwrite(
  { request, run }: Analysis,
  deferred: string[],
): string[] | undefined {
  const before = run.history.header?.overwrite ?? [];
  const jobs = deferred.filter((name) => request.overwrite || before.includes(name));
  return jobs.length > 0 ? jobs : undefined;
}

function successTest({ tasks, states, latest, queue }: Analysis): OutputPlan["hasSucceeded"] {
  const ids = new Map<JobTasks, Map<string, number>>();
  return (taskId) => {
    const job = tasks.byName.get(jobOf(taskId));
    if (!job) return false;
    if (!ids.has(job)) ids.set(job, indexIds(job));
    const task = ids.get(job)!.get(taskId);
    if (task === undefined || states[job.offset + task] !== "done") return false;
    const attempt = latest.of(job.offset + task)!;
    return attempt.array.kind === "tasks" && !queue.isPendingOrRunning(attempt);
  };
}

function doubtfulWords({ path, taskId, maker }: DoubtfulFile, store: Store): string[] {
  return [maker ? store.address(maker.job, maker.task) : "=gone", taskId, path];
}

function madeFields({ made }: OldOutputs, number: number, store: Store): Fields {
  const entries = made.get(number);
  if (!entries || entries.length <= MAX_MADE_IN_ROW) return { made: entries };
  return { made_file: store.put(`${entries.join("\0")}\0`, "made") };
}

/**
 * Finishes the transactions of wrappers that were killed. A file that cannot be moved is still a
 * leftover, which no pattern matches and which the task's next attempt moves or fails for.
 */
export function finishTransactions(paths: RunPaths, plan: OutputPlan, listener: Listener): void {
  for (const move of plan.killed) {
    noteFailure(`set aside what ${move.taskId} had written when it was killed`, listener, () => {
      if (move.paths.length > 0) setAside(paths, move);
      addMark(paths, move.killed, "recovered");
    });
  }
  noteFailure("delete old results", listener, () => finishDeleting(paths, plan.hasSucceeded));
}

function noteFailure(what: string, { onEvent }: Listener, work: () => void): void {
  try {
    work();
  } catch (error) {
    if (!errorCode(error)) throw error;
    onEvent?.({ type: "note", message: `could not ${what}: ${(error as Error).message}` });
  }
}

/** A file that cannot be removed is only noted, since no result depends on its removal. */
export function removeTempFiles(paths: RunPaths, files: TempFile[], { onEvent }: Listener): void {
  const lister = new OutputLister(new Disk(paths.workdir));
  const failures: string[] = [];
  for (const { entries, attempt, mark } of files) {
    try {
      lister.remove(entries);
      addMark(paths, attempt, mark);
    } catch (error) {
      if (!errorCode(error)) throw error;
      failures.push((error as Error).message);
    }
  }
  if (failures.length === 0) return;
  const message = `could not remove ${failures.length} of the temp files: ${failures[0]}`;
  onEvent?.({ type: "note", message });
}
