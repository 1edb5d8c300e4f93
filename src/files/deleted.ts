// Deleting a file that a done task read is no change, so that raw data can be archived and
// intermediate files cleared away. These are the two exceptions: a file that the task can do
// without, and another task's output that had been edited when the task read it.
import { posix } from "node:path";
import { isReference } from "../pipeline/references.js";
import { changeTimeOf, type Stamp, type Stamps } from "../store/stamps.js";
import type { FileList } from "../tasks/files.js";
import { isSame, isWithin, MAX_HASHED_BYTES } from "./disk.js";
import {
  type FileContext,
  goneRawFiles,
  hasSucceeded,
  type Manifest,
  manifestOf,
  stampIn,
  type TaskAttempt,
  wroteBy,
} from "./manifest.js";
import { remembered, watchOf } from "./watched.js";

/** This many of the tasks above one are enough to show that its raw data was archived. */
const MAX_ANCESTORS = 20;

/** One of the `gone` inputs that is optional, and that the task did not remove itself. */
export function droppedInput(
  context: FileContext,
  subject: TaskAttempt,
  { atStart, atEnd = atStart }: Manifest,
  gone: string[],
): string | undefined {
  const optional = gone.length > 0 ? optionalInputs(subject) : undefined;
  if (!optional?.size) return undefined;
  const path = gone.find(
    (each) =>
      optional.has(each) && stampIn(atEnd, each) && !context.tasks.outputIndex.ownerOf(each),
  );
  return path === undefined || wasArchived(context, subject, path) ? undefined : path;
}

/** A file that differs from task to task is a sample's data, which may be archived by itself. */
function optionalInputs({ job, task }: TaskAttempt): Set<string> {
  const lists = job.inputSources.filter(
    (list) => isOptional(list) && list.bucketing.count <= 1 && !isReference(list.written),
  );
  return new Set(lists.flatMap(({ files }) => files(task).map(({ path }) => path)));
}

function isOptional({ written, isRequiredIfChosen }: FileList): boolean {
  return written.optional === true && !isRequiredIfChosen;
}

/** Whether a file of an input pattern has gone with its folder, and the task cannot run without. */
export function wasPatternArchived(
  context: FileContext,
  { job, task }: TaskAttempt,
  path: string,
): boolean {
  if (job.inputSources.some((list) => list.isPattern && isOptional(list))) return false;
  return (
    !context.files.stat(posix.dirname(path)) && watchOf(context, job).listed(task).length === 0
  );
}

/**
 * Whether an optional file that is gone looks like archived data. A rerun without it would then
 * replace a good result. The signs are that it is large, that a link to it is left, that its folder is
 * empty, or that other raw data has gone with it.
 */
export function wasArchived(context: FileContext, subject: TaskAttempt, path: string): boolean {
  const folder = posix.dirname(path);
  if (context.files.link(path) !== undefined) return true;
  if (context.files.namesIn(folder).length === 0) return true;
  const optional = optionalInputs(subject);
  const { atStart = [] } = manifestOf(subject, context) ?? {};
  const isOption = (each: string): boolean =>
    stampIn(atStart, each)!.size <= MAX_HASHED_BYTES &&
    (optional.has(each) ||
      watchOf(context, subject.job).find(subject.task, each)?.isOptional === true);
  if (!goneRawFiles(context, subject).every(isOption)) return true;
  const isBeside = (each: string): boolean => each !== path && posix.dirname(each) === folder;
  return nearestAncestors(context, subject).some((one) =>
    goneRawFiles(context, one).some(isBeside),
  );
}

function nearestAncestors({ latest }: FileContext, subject: TaskAttempt): TaskAttempt[] {
  const found = [subject];
  for (const child of found) {
    for (const { job, tasks } of child.job.dependencies(child.task)) {
      for (const task of tasks.slice(0, MAX_ANCESTORS + 1 - found.length)) {
        const attempt = latest.of(job.offset + task);
        if (attempt) found.push({ job, task, attempt });
      }
    }
  }
  return found.slice(1);
}

/** `temp` deletes only a file that is as its task left it. */
export function isTemp({ tasks: { outputIndex } }: FileContext, path: string): boolean {
  const owner = outputIndex.ownerOf(path);
  const isInside = (temp: string): boolean =>
    isWithin(outputIndex.canonical(path), outputIndex.canonical(temp));
  return owner?.job.temp(owner.task).some(isInside) ?? false;
}

const byCanonicalPath = new WeakMap<Stamps, Stamps>();

/** Whether this stamp of an output shows a change from after its maker's last success. */
export function isEditedOutput(context: FileContext, path: string, read: Stamp): boolean {
  const { run, tasks, latest } = context;
  const { job, task } = tasks.outputIndex.ownerOf(path) ?? {};
  if (!job || task === undefined || job.job.fresh === false || read.isFolder) return false;
  const canonical = (each: string): string => tasks.outputIndex.canonical(each);
  const isKept = job.keep(task).some((kept) => isWithin(canonical(path), canonical(kept)));
  if (isKept || watchOf(context, job).isIgnored(task, path)) return false;

  let success = latest.of(job.offset + task);
  while (success && !hasSucceeded(success, run.records)) success = success.previous;
  const wrote = success && wroteBy(success, run.records);
  if (!wrote) return false;
  const made = remembered(
    byCanonicalPath,
    wrote,
    () => new Map([...wrote].map(([each, stamp]) => [canonical(each), stamp])),
  ).get(canonical(path));
  if (!made || made.link !== undefined || isSame(made, read)) return false;
  // An older stamp is of an earlier success, and src/rerun/results.ts judges that.
  const timeOf = (stamp: Stamp): number =>
    Math.max(stamp.seconds + stamp.nanoseconds / 1e9, changeTimeOf(stamp));
  return timeOf(read) > timeOf(made);
}
