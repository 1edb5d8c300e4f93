// Whether a change to a file that a task names is the user's, and so outdates the task.
// Tasks write such files too, and a run must not outdate itself. written.ts has the signs of that.
import { posix } from "node:path";
import type { Word } from "../pipeline/script.js";
import { isFromEarlierRelease } from "../store/model.js";
import { changeTimeOf, type Stamp } from "../store/stamps.js";
import { SCRIPT_ENDING } from "../tasks/imports.js";
import type { NamedPaths } from "../tasks/named-paths.js";
import { matcher } from "../tasks/patterns.js";
import { forEachTask, type JobTasks } from "../tasks/task-graph.js";
import { wasArchived } from "./deleted.js";
import {
  type FileContext,
  hasSucceeded,
  manifestOf,
  stampIn,
  type TaskAttempt,
} from "./manifest.js";
import { withFoldersAbove, withoutEndSlash } from "./ownership.js";
import { type NamedFile, remembered, watchOf } from "./watched.js";
import {
  hasSameTime,
  isLog,
  wasDeferredRunning,
  wasRunning,
  wasTaskRunning,
  writtenFiles,
} from "./written.js";

/** Undefined if the change does not count. Otherwise it says how flow knew of the file. */
export function judgeNamed(
  context: FileContext,
  subject: TaskAttempt,
  { path, kind }: { path: string; kind: string },
): Pick<NamedFile, "what" | "via"> | undefined {
  const { job, task } = subject;
  const watch = watchOf(context, job);
  const maker = context.tasks.outputIndex.ownerOf(path)?.job;
  // Outputs come and go as tasks run, and as `temp` removes them.
  if (maker && (kind === "added" || kind === "removed" || !watch.isAncestor(maker)))
    return undefined;
  if (kind === "removed") {
    const match = watch.formerMatch(task, path) ?? missingOption(context, subject, path);
    const counts = match && userRemoved(context, subject, match);
    return counts ? { what: "file", via: match.via } : undefined;
  }
  const what = SCRIPT_ENDING.test(path) ? "script" : "file";
  const file = watch.find(task, path) ?? { path, what, via: undefined };
  const counts = maker || (kind === "added" ? userAdded : userChanged)(context, subject, file);
  return counts ? { what: file.what, via: file.via } : undefined;
}

/** A file that the script can do without. One that it also writes is its own cache or checkpoint. */
function missingOption(
  context: FileContext,
  subject: TaskAttempt,
  path: string,
): NamedFile | undefined {
  const file = watchOf(context, subject.job).find(subject.task, path);
  if (!file?.isOptional || file.looksWritten) return undefined;
  return wasArchived(context, subject, path) ? undefined : file;
}

function userChanged(context: FileContext, subject: TaskAttempt, file: NamedFile): boolean {
  const { job, attempt } = subject;
  const { records } = context.run;
  const written = writtenFiles(context);
  const isDone = hasSucceeded(attempt, records);
  if (written.has(file)) return isDone && userEditedWritten(context, subject, file);
  if (file.glob && isRewritten(context, subject, file)) return false;
  if (isDone || file.what !== "file") return true;
  // A task that has not ended may be writing the file, unless the job is known to only read it.
  const wasDone = attempt.previous && hasSucceeded(attempt.previous, records);
  return wasDone || written.wasLeftAlone(job, file.path);
}

/** Whether the job's own tasks wrote the file both times, as with `split`, then `cat part.*`. */
function isRewritten(context: FileContext, subject: TaskAttempt, { path }: NamedFile): boolean {
  const stamps = [
    stampIn(manifestOf(subject, context)?.atStart ?? [], path),
    context.files.stat(path),
  ];
  return stamps.every((stamp) => stamp && wasWrittenDuring(context, [subject.job], stamp));
}

/**
 * For a file that was written while the task ran, and ended as it began. `before` is its stamp from
 * the start. If a program does this unseen, the next attempt finds a file that its own job wrote.
 */
export function userRewrote(
  context: FileContext,
  { job, task, attempt }: TaskAttempt,
  { path, origin }: { path: string; origin: string },
  before: Stamp,
): boolean {
  if (isFromEarlierRelease(attempt.array) || wasWrittenDuring(context, [job], before)) return false;
  const watch = watchOf(context, job);
  const named = origin === "named" ? watch.find(task, path) : undefined;
  // In `tool in.csv out.csv`, either may be a result that an earlier run by hand has left.
  if (named?.what === "file" && named.mayBeWritten !== false) return false;
  if (isGivenTo(REWRITES_FILES, job, path)) return false;
  // A word such as "$bai" that stands for a listed file is not among the named paths.
  const names = job.namedFiles.filter(({ kind }) => kind === "input").map(({ name }) => name);
  const isInput = ({ parts }: Word): boolean =>
    parts.some((part) => part.kind === "variable" && names.includes(part.use.name));
  const touchesInputs = watch.shellScripts
    .flatMap(({ commands }) => commands)
    .some(({ name = "", words }) => REWRITES_FILES.test(name) && words.some(isInput));
  return !touchesInputs || !job.inputs(task).includes(path);
}

/** A link or a `chmod` moves a file's ctime too, so only the time of its last write is asked. */
function wasWrittenDuring(context: FileContext, jobs: JobTasks[], stamp: Stamp): boolean {
  return wasRunning(context, jobs, { ...stamp, mark: undefined });
}

/**
 * Tasks may write this file, but it changed while none ran. That counts only for a task that read
 * it, since one that makes the file would run again just to write over the edit.
 */
function userEditedWritten(context: FileContext, subject: TaskAttempt, file: NamedFile): boolean {
  const now = context.files.stat(file.path);
  if (!now || isLog(file.path) || wasRunning(context, context.tasks.jobs, now)) return false;
  if (file.isTested) return true;
  const { atStart = [], atEnd = atStart } = manifestOf(subject, context) ?? {};
  const [before, after] = [stampIn(atStart, file.path), stampIn(atEnd, file.path)];
  return before !== undefined && after !== undefined && hasSameTime(before, after);
}

/** The file is there now, and the attempt has no stamp of it from its start. */
function userAdded(context: FileContext, subject: TaskAttempt, file: NamedFile): boolean {
  const { files, tasks, run } = context;
  const { job, task, attempt } = subject;
  if (file.onlyGuards) return false;
  const now = files.stat(file.path)!;
  // A file that was moved here with its folder, or is reached by a new link, has an old ctime.
  const placedAt = Math.max(
    changeTimeOf(now),
    changeTimeOf(files.stat(posix.dirname(file.path)) ?? now),
  );
  const execution =
    attempt.array.kind === "tasks" ? run.records.claim(attempt).executions.at(-1) : undefined;
  const startedAt = execution?.startedAt ?? attempt.array.step.header.startedAt;
  if (placedAt < startedAt - 1 || (file.looksWritten && !file.isTested)) return false;

  if (wasDeferredRunning(context, now)) return false;
  // Users add data while a long run is under way, so raw data is not put down to just any task.
  const isRaw = looksLikeRawData(context, subject, file);
  const isLateMatch = isRaw && file.glob && changeTimeOf(now) >= startedAt;
  if (!isLateMatch) {
    const watch = watchOf(context, job);
    const makers = tasks.jobs.filter((other) => !isRaw || watch.isAncestor(other));
    if (wasTaskRunning(context, job.offset + task, now)) return false;
    if (wasRunning(context, makers, now)) return false;
  }
  return !writtenFiles(context).has(file) || userEditedWritten(context, subject, file);
}

/**
 * A match does if the task had others with its ending, and its own job did not make them all. The
 * wrapper would have seen a tested file appear, unless its name is a plain word.
 */
function looksLikeRawData(context: FileContext, subject: TaskAttempt, file: NamedFile): boolean {
  if (!file.glob) return file.isTested === true && /[./]/.test(file.path);
  const kindOf = (path: string): string => path.replace(/(^|\/)[^/.]*([^/]*)$/, "$1$2");
  const kind = kindOf(file.path);
  return (manifestOf(subject, context)?.atStart ?? []).some(({ origin, stamps }) => {
    for (const [path, stamp] of origin === "named" ? stamps : [])
      if (kindOf(path) === kind && !wasWrittenDuring(context, [subject.job], stamp)) return true;
    return false;
  });
}

/**
 * Only its folder's time tells when a file went. Any task may clear away a file that a task made,
 * but one that removes the user's data gives its name to a command for that.
 */
function userRemoved(context: FileContext, subject: TaskAttempt, file: NamedFile): boolean {
  const { files, tasks } = context;
  let folder = posix.dirname(file.path);
  while (!files.stat(folder) && folder !== posix.dirname(folder)) folder = posix.dirname(folder);
  const info = files.stat(folder);
  if (!info || writtenFiles(context).has(file)) return false;
  const then = stampIn(manifestOf(subject, context)?.atStart ?? [], file.path);
  const isRaw = then && !wasWrittenDuring(context, tasks.jobs, then);
  const removers = tasks.jobs.filter((job) => !isRaw || isGivenTo(REMOVES_FILES, job, file.path));
  return !wasRunning(context, removers, info);
}

const REMOVES_FILES = /^(rm|mv|unlink|find|rename|b?gzip|pigz|bzip2|xz|zstd|gunzip)$/;
const REWRITES_FILES = /^(touch|sed|dos2unix|cp)$/;
const pathTests = new WeakMap<JobTasks, Map<RegExp, (path: string) => boolean>>();

/** Whether the job's script gives the file, its folder or a glob for it to one of these commands. */
function isGivenTo(commands: RegExp, job: JobTasks, file: string): boolean {
  const known = remembered(pathTests, job, () => new Map());
  const isGiven = remembered(known, commands, () => {
    const given = (named: NamedPaths): Set<string> => {
      const all = [named.shared];
      forEachTask(job, (task) => void all.push(named.of(task)));
      const words = all.flat().filter(({ command = "" }) => commands.test(command));
      return new Set(words.map(({ path }) => withoutEndSlash(path)));
    };
    const [paths, globs] = [given(job.namedPaths), [...given(job.scriptGlobs)]];
    const tests = globs.map((glob) => matcher(glob));
    return (path: string): boolean =>
      withFoldersAbove(path).some((each) => paths.has(each)) || tests.some((test) => test(path));
  });
  return isGiven(file);
}
