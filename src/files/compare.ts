// The one comparison of an attempt's manifest with the files as they are now. Whether a task is
// outdated, and what `verify` and `why` report, are filters on its result.
// docs/reruns.md has the rules as users read them.
import { isFromEarlierRelease } from "../store/model.js";
import { DONE } from "../store/records.js";
import type { Origin, Stamp, StampSet } from "../store/stamps.js";
import type { JobTasks } from "../tasks/task-graph.js";
import { type Disk, isSame, isWithin } from "./disk.js";
import {
  type FileContext,
  type Manifest,
  manifestOf,
  stampedAtSubmit,
  type TaskAttempt,
  wroteBy,
} from "./manifest.js";
import { isIgnored, listedFiles } from "./watched.js";

export interface FileChange {
  path: string;
  kind: "changed" | "added" | "removed" | "changed-while-running";
  /** What happened while the task ran, if that is the kind. */
  during?: "changed" | "added" | "removed";
  origin: Origin | "output";
  /** How flow knew of a named file, such as `named by $fastq`. */
  via?: string;
}

/** The changes that count, in the files that an attempt read or in those that it wrote. */
export function* compare(
  context: FileContext,
  subject: TaskAttempt,
  role: "read" | "wrote",
): Generator<FileChange> {
  const changes = role === "read" ? readChanges(context, subject) : outputChanges(context, subject);
  for (const change of changes) {
    if (!isIgnored(context, subject.job, subject.task, change.path)) yield change;
  }
}

const WHILE_RUNNING = "changed-while-running";
const HAPPENED = { changed: "changed", added: "was added", removed: "was removed" };

/** Such as `input a.fq changed`. */
export function describeChange({ path, kind, during, origin, via }: FileChange): string {
  const what = origin === "output" ? "output" : origin === "named" ? "script" : "input";
  const how = kind === WHILE_RUNNING ? `${HAPPENED[during!]} while the task ran` : HAPPENED[kind];
  return `${what} ${path} ${how}${via ? ` (${via})` : ""}`;
}

// What a task read

function* readChanges(context: FileContext, subject: TaskAttempt): Generator<FileChange> {
  const { job, attempt } = subject;
  const { records } = context.run;
  const submitted = stampedAtSubmit(attempt, job);
  const isDone = attempt.array.kind === "accepted" || (records.flags(attempt) & DONE) !== 0;
  if (!job.hasInputs && !submitted) return;
  if (isDone && digestsMatch(context, subject)) {
    if (submitted) yield* changesSince(context.files, submitted);
    return;
  }
  // An attempt that has not started has no manifest. It will read the files as they are by then.
  const manifest = manifestOf(subject, context);
  if (!manifest) return;
  for (const change of changesWhileRunning(manifest)) {
    if (countsWhileRunning(context, subject, change)) yield change;
  }
  for (const set of manifest.atStart) {
    for (const change of changesSince(context.files, set)) {
      if (countsSince(context, subject, manifest, change, isDone)) yield change;
    }
  }
  for (const change of additions(context, subject, manifest)) {
    // Until the attempt has ended, a new file in a folder may be one that it will delete again.
    if (change.origin === "listed" && !isDone) continue;
    if (!isOwnOrUnrelated(context, subject, change)) yield change;
  }
}

/** The digests in a claim's name usually show that nothing has changed, so it is not opened. */
function digestsMatch({ run, files }: FileContext, { job, task, attempt }: TaskAttempt): boolean {
  if (attempt.array.kind === "accepted" || run.records.hasDetails(attempt)) return false;
  if (!job.hasInputs) return true;
  const recorded = run.records.claimTag(attempt, "");
  const digest = files.digest(job.inputs(task));
  return recorded !== undefined && (digest === undefined || digest === Number(recorded));
}

/** The differences between the script's start and its end. */
function* changesWhileRunning({ atStart, atEnd }: Manifest): Generator<FileChange> {
  if (!atEnd) return;
  const kind = WHILE_RUNNING;
  for (const { origin, stamps } of atStart.filter((set) => !atEnd.includes(set))) {
    for (const [path, then] of stamps) {
      const after = stampIn(atEnd, path);
      if (!after && origin === "listed") yield { path, origin, kind, during: "removed" };
      if (!after || after.isFolder || isSame(then, after)) continue;
      yield { path, origin, kind, during: "changed" };
    }
  }
  for (const { origin, stamps } of atEnd.filter((set) => !atStart.includes(set))) {
    if (origin === "named") continue;
    for (const path of stamps.keys()) {
      if (!stampIn(atStart, path)) yield { path, origin, kind, during: "added" };
    }
  }
}

function countsWhileRunning(
  context: FileContext,
  subject: TaskAttempt,
  change: FileChange,
): boolean {
  // Outputs come and go as tasks run, and as `temp` removes them.
  if (change.during !== "changed" && context.tasks.outputIndex.ownerOf(change.path)) return false;
  return !isOwnOrUnrelated(context, subject, change);
}

const comparedSets = new WeakMap<Disk, WeakMap<StampSet, FileChange[]>>();

/** A set that many attempts share is compared once. Only a listed file can count as removed. */
function changesSince(files: Disk, set: StampSet): FileChange[] {
  if (!comparedSets.has(files)) comparedSets.set(files, new WeakMap());
  const known = comparedSets.get(files)!;
  if (known.has(set)) return known.get(set)!;
  const { origin, stamps } = set;
  const changes: FileChange[] = [];
  for (const [path, then] of stamps) {
    if (!files.differs(path, then)) continue;
    if (files.stat(path)) changes.push({ path, origin, kind: "changed" });
    else if (origin === "listed") changes.push({ path, origin, kind: "removed" });
  }
  known.set(set, changes);
  return changes;
}

function countsSince(
  context: FileContext,
  subject: TaskAttempt,
  manifest: Manifest,
  change: FileChange,
  isDone: boolean,
): boolean {
  const { files, tasks } = context;
  const { path, kind } = change;
  if (kind === "removed") {
    // Intermediate files may be deleted, and a whole folder of raw data may be archived.
    if (!isDone || tasks.outputIndex.ownerOf(path)) return false;
    if (isInGoneFolder(files, manifest, path)) return false;
  } else if (files.stat(path)!.isFolder && manifest.listsFolders) {
    return stampIn(manifest.atStart, path)?.isFolder === false;
  }
  if (!isOwnOrUnrelated(context, subject, change)) return true;
  // An input that the task changes in place is compared with how the task left it.
  if (!isDone || change.origin !== "input" || files.stat(path)!.isFolder) return false;
  const asLeft = stampIn(manifest.atEnd ?? manifest.atStart, path);
  return asLeft !== undefined && files.differs(path, asLeft);
}

function isInGoneFolder(files: Disk, { atStart }: Manifest, path: string): boolean {
  for (let end = path.lastIndexOf("/"); end > 0; end = path.lastIndexOf("/", end - 1)) {
    const folder = path.slice(0, end);
    if (files.stat(folder)) return false;
    if (stampIn(atStart, folder) ?? stampIn(atStart, `${folder}/`)) return true;
  }
  return false;
}

/** The inputs and listed files that exist now, and did not when the script started. */
function* additions(
  context: FileContext,
  { job, task }: TaskAttempt,
  { atStart, listsFolders }: Manifest,
): Generator<FileChange> {
  const sets = atStart.toSorted((a, b) => b.stamps.size - a.stamps.size);
  for (const path of sets.reduce(unrecorded, job.inputs(task))) {
    if (context.files.stat(path)) yield { path, origin: "input", kind: "changed" };
  }
  if (!listsFolders) return;
  for (const path of sets.reduce(unrecorded, listedFiles(context, job, task))) {
    yield { path, origin: "listed", kind: "added" };
  }
}

const unrecordedPaths = new WeakMap<string[], WeakMap<StampSet, string[]>>();

/** The paths that a set lacks. This is worked out once where many tasks share both. */
function unrecorded(paths: string[], set: StampSet): string[] {
  if (paths.length === 0) return paths;
  if (!unrecordedPaths.has(paths)) unrecordedPaths.set(paths, new WeakMap());
  const known = unrecordedPaths.get(paths)!;
  if (!known.has(set)) {
    known.set(
      set,
      paths.filter((path) => !set.stamps.has(path)),
    );
  }
  return known.get(set)!;
}

function stampIn(sets: StampSet[], path: string): Stamp | undefined {
  return sets.find(({ stamps }) => stamps.has(path))?.stamps.get(path);
}

/**
 * Whether the task writes this file itself, or it is an output that merely lies among the task's
 * inputs. Tasks often write beside their inputs, and must not outdate each other by that.
 */
function isOwnOrUnrelated(
  { tasks }: FileContext,
  { job, task }: TaskAttempt,
  { path, origin }: FileChange,
): boolean {
  const index = tasks.outputIndex;
  const isIn = (own: string): boolean => isWithin(index.canonical(path), index.canonical(own));
  if (job.outputs(task).some(isIn) || job.keep(task).some(isIn)) return true;
  const maker = origin === "listed" && index.ownerOf(path)?.job;
  return maker ? maker === job || !ancestorsOf(tasks, job).has(maker.name) : false;
}

const ancestors = new WeakMap<JobTasks, Set<string>>();

function ancestorsOf({ jobGraph }: FileContext["tasks"], job: JobTasks): Set<string> {
  if (!ancestors.has(job)) ancestors.set(job, jobGraph.withAncestors([job.name]));
  return ancestors.get(job)!;
}

// What a task wrote

/** For a done attempt. Files of `temp` are among these, and those of other tasks are not. */
function* outputChanges(context: FileContext, subject: TaskAttempt): Generator<FileChange> {
  const { run, files, tasks } = context;
  const { job, task, attempt } = subject;
  if (!job.hasOutputs) return;
  const outputs = job.outputs(task);
  const recordedDigest = run.records.claimTag(attempt, "w");
  const digest = recordedDigest === undefined ? undefined : files.digest(outputs);
  if (recordedDigest !== undefined && digest === Number(recordedDigest)) return;

  const origin = "output";
  const missing = outputs.filter((path) => !files.exists(path) && files.link(path) === undefined);
  for (const path of missing) yield { path, origin, kind: "removed" };
  const wrote = missing.length < outputs.length && wroteBy(attempt, run.records);
  if (!wrote) return;
  function isOwn(path: string): boolean {
    const owner = tasks.outputIndex.ownerOf(path);
    return !owner || (owner.job === job && owner.task === task);
  }
  const stampsLinks = !isFromEarlierRelease(attempt.array);
  for (const [path, then] of wrote) {
    if (then.isFolder || !files.differs(path, then) || !isOwn(path)) continue;
    if (missing.some((output) => isWithin(path, output))) continue;
    if (!stampsLinks && isThroughLink(files, outputs, path)) continue;
    const isThere = files.stat(path) || files.link(path) !== undefined;
    yield { path, origin, kind: isThere ? "changed" : "removed" };
  }
  // An earlier release stamped a folder with many files as the folder alone.
  for (const path of files.outputsBelow(outputs.filter((each) => !wrote.get(each)?.isFolder))) {
    if (wrote.has(path) || !isOwn(path)) continue;
    if (stampsLinks || files.link(path) === undefined) yield { path, origin, kind: "added" };
  }
}

/** Whether a link among the outputs leads to the file, which is then no work of the task's. */
function isThroughLink(files: Disk, outputs: string[], path: string): boolean {
  let part = path;
  while (outputs.some((output) => isWithin(`${part}/`, output))) {
    if (files.link(part) !== undefined) return true;
    if (!part.includes("/")) break;
    part = part.slice(0, part.lastIndexOf("/"));
  }
  return false;
}
