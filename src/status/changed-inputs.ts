// Compares a task's inputs with what its attempt recorded of them. docs/reruns.md has the rules.
import type { Attempt } from "../store/model.js";
import type { FileStamps, Stamp } from "../store/stamps.js";
import type { JobTasks, TaskGraph } from "../tasks/task-graph.js";
import { type FileListing, isComparable } from "./file-listing.js";
import type { FileStats } from "./file-stats.js";

export interface InputContext {
  tasks: TaskGraph;
  files: FileStats;
  listing: FileListing;
}

/** One attempt of one task, with what it recorded. */
export interface StampedAttempt {
  job: JobTasks;
  task: number;
  attempt: Attempt;
  stamps: FileStamps;
  /** Files that appeared in the task's input folders during its attempts: its own writes. */
  ownFiles: Set<string>;
  /** The attempt has stamps from its end too. */
  succeeded: boolean;
}

/** Says which input has changed and how, such as `a.fq changed`. An input that is gone has not. */
export function changedInput(context: InputContext, stamped: StampedAttempt): string | undefined {
  const { files } = context;
  const { job, task, attempt, stamps } = stamped;
  const inputs = job.inputs(task);
  if (attempt.array.calledScripts === undefined) {
    const changed = inputs.find((path, index) => differs(files, path, stamps.byPosition[index]));
    return changed && `${changed} changed`;
  }
  for (const path of inputs) {
    const atStart = stamps.inputs.get(path);
    // A folder is judged by its files, unless they were too many to list.
    if (atStart?.isFolder && files.stat(path)?.isFolder && !stamps.tooMany) continue;
    const change = changeOf(context, stamped, path, atStart);
    if (change) return `${path} ${change}`;
  }
  return stamps.tooMany ? undefined : changedListing(context, stamped);
}

/** `then` is undefined for a file that did not exist. */
function differs(files: FileStats, path: string, then: Stamp | undefined): boolean {
  if (!files.stat(path)) return false;
  return then === undefined || files.differs(path, then);
}

function changeOf(
  context: InputContext,
  stamped: StampedAttempt,
  path: string,
  atStart: Stamp | undefined,
): string | undefined {
  const atEnd = stamped.stamps.changed.get(path);
  if (!atEnd && !differs(context.files, path, atStart)) return undefined;
  if (!isOwnWrite(context, stamped, path)) return atEnd ? "changed while the task ran" : "changed";
  // What the task wrote itself is compared with how the task left it.
  if (!stamped.succeeded || context.files.stat(path)?.isFolder) return undefined;
  return differs(context.files, path, atEnd ?? atStart) ? "changed" : undefined;
}

function changedListing(context: InputContext, stamped: StampedAttempt): string | undefined {
  const { tasks, files, listing } = context;
  const { job, task, stamps, succeeded } = stamped;
  const now = listing.ofInputs(job, task);
  if (!now) return "folders have gained many files";
  for (const path of now.filter(isComparable)) {
    const atStart = stamps.listed.get(path);
    const isNew = !atStart && !stamps.changed.has(path);
    // Until the attempt has ended well, a new file cannot be told from one that it wrote.
    if (isNew && !succeeded) continue;
    const change = isNew ? "was added" : changeOf(context, stamped, path, atStart);
    if (change && !isOutputOfNonAncestor(tasks, job, path)) return `${path} ${change}`;
  }
  if (!succeeded) return undefined;
  const removedByTask = new Set(stamps.removed);
  const goneFolders = [...stamps.inputs.keys()].filter((path) => !files.stat(path));
  for (const path of stamps.listed.keys()) {
    if (files.stat(path) || removedByTask.has(path) || !isComparable(path)) continue;
    // Intermediate files may be deleted, and so may a whole input folder.
    if (tasks.outputIndex.ownerOf(path)) continue;
    // An attempt that found a file and did not write it may have read it, whoever made it.
    if (stamped.ownFiles.has(path) && stamps.changed.has(path)) continue;
    if (!goneFolders.some((folder) => isWithin(path, folder))) return `${path} was removed`;
  }
  return undefined;
}

function isOwnWrite({ tasks }: InputContext, stamped: StampedAttempt, path: string): boolean {
  if (stamped.ownFiles.has(path)) return true;
  const { job, task } = stamped;
  const canonical = (each: string): string => tasks.outputIndex.canonical(each);
  const own = [...job.outputs(task), ...job.keep(task)];
  return own.some((output) => isWithin(canonical(path), canonical(output)));
}

/** Tasks often write their outputs beside their inputs, and that must not outdate each other. */
export function isOutputOfNonAncestor(tasks: TaskGraph, job: JobTasks, path: string): boolean {
  const owner = tasks.outputIndex.ownerOf(path)?.job;
  if (!owner) return false;
  return owner === job || !tasks.jobGraph.withAncestors([job.name]).has(owner.name);
}

/** Whether a path is the folder or lies inside it. */
export function isWithin(path: string, folder: string): boolean {
  return path === folder || path.startsWith(folder.endsWith("/") ? folder : `${folder}/`);
}
