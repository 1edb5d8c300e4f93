// What an attempt has recorded of its task's files, wherever that is stored.
import type { Attempt } from "../store/model.js";
import type { Records } from "../store/records.js";
import { type FileStamps, parseStamp, parseStamps, stampLine } from "../store/stamps.js";
import type { JobTasks } from "../tasks/task-graph.js";
import type { InputContext } from "./changed-inputs.js";

/** A compute node's clock and the file server's may differ by this much. */
export const CLOCK_SLACK_SECONDS = 1;

/** Undefined if the attempt has not started, or its wrapper is still writing them. */
export function stampsOf(attempt: Attempt, records: Records): FileStamps | undefined {
  const { array, index } = attempt;
  if (array.acceptedStamps) return parseStamps(array.acceptedStamps[index]!);
  if (array.inputStats) {
    const byPosition = array.inputStats[index]!.map((text) => {
      const [size, time] = text.split(" ");
      return time === undefined ? undefined : parseStamp(size!, time);
    });
    return { ...parseStamps([]), byPosition };
  }
  if (records.keptExecutions(attempt) === 0) return undefined;
  const execution = records.claim(attempt).executions.at(-1);
  return execution?.hasStartStamps ? parseStamps(execution.stampLines) : undefined;
}

/**
 * The files that appeared in a task's input folders while this attempt or an earlier one ran.
 * Nothing shows who wrote a file, so flow takes these for the task's own writes.
 */
export function ownFilesOf(attempt: Attempt, stamps: FileStamps, records: Records): Set<string> {
  const own = new Set(attempt.array.ownFiles?.[attempt.index]);
  if (attempt.array.kind === "accepted") return own;
  const { executions } = records.claim(attempt);
  const first = executions.length > 1 ? parseStamps(executions[0]!.stampLines) : stamps;
  for (const path of [...stamps.listed.keys(), ...stamps.changed.keys()]) {
    if (!first.listed.has(path) && !first.inputs.has(path)) own.add(path);
  }
  return own;
}

/** The `ownFiles` that a task's next attempt starts with. */
export function ownFilesToInherit(
  { files, listing }: InputContext,
  records: Records,
  last: { job: JobTasks; task: number; attempt: Attempt; succeeded: boolean },
): string[] {
  const { job, task, attempt, succeeded } = last;
  const inherited = attempt.array.ownFiles?.[attempt.index] ?? [];
  if (attempt.array.token === undefined || (succeeded && !records.hasDetails(attempt))) {
    return inherited;
  }
  const stamps = stampsOf(attempt, records);
  if (!stamps || stamps.tooMany || attempt.array.calledScripts === undefined) return inherited;
  const own = ownFilesOf(attempt, stamps, records);
  // An attempt that failed has no stamps from its end, so a new file is judged by its time.
  const { executions } = records.claim(attempt);
  const from = Math.floor(executions[0]!.startedAt) - CLOCK_SLACK_SECONDS;
  const to = (executions.at(-1)!.endedAt ?? Infinity) + CLOCK_SLACK_SECONDS;
  for (const path of succeeded ? [] : (listing.ofInputs(job, task) ?? [])) {
    const { seconds } = files.stat(path)!;
    if (!stamps.listed.has(path) && seconds >= from && seconds <= to) own.add(path);
  }
  const declared = new Set(job.inputs(task));
  return [...own].filter((path) => !declared.has(path));
}

/** The lines that a wrapper would have written, for a task that is accepted as done. */
export function currentStampLines(
  { files, listing }: InputContext,
  job: JobTasks,
  task: number,
): string[] {
  const lines = (word: Parameters<typeof stampLine>[0], paths: string[]): string[] =>
    paths.flatMap((path) => {
      const stamp = files.stamp(path);
      return stamp ? [stampLine(word, path, stamp)] : [];
    });
  const listed = listing.ofInputs(job, task);
  const outputs = job.outputs(task);
  return [
    ...lines("read", job.inputs(task)),
    ...(listed ? lines("listed", listed) : ["too-many"]),
    ...lines("wrote", listing.below(outputs) ?? outputs),
  ];
}
