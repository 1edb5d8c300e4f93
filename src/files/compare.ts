// The one comparison of an attempt's manifest with the files as they are now. Whether a task is
// outdated, and what `verify` and `why` report, are filters on its result.
//
// "Changed" means other contents for a file with a recorded hash, and else another size or time
// (`isSame` in disk.ts). A file is hashed only if its time, its ctime or its inode has changed.
// Most files that all of a job's tasks name, with the code that those import, are stamped at the
// submit, so their stamps are outside the claim (`stampsOutsideClaim` in manifest.ts). The wrapper
// stamps the rest: other tasks' outputs, and all the files of a job with `keep`.
//
// docs/reruns.md has the rules as users read them.
import { isFromEarlierRelease } from "../store/model.js";
import { type Origin, readLine, type Stamp, type StampSet, stampsIn } from "../store/stamps.js";
import { SCRIPT_ENDING } from "../tasks/imports.js";
import { droppedInput, isEditedOutput, isTemp, wasPatternArchived } from "./deleted.js";
import { type Disk, isSame, isWithin } from "./disk.js";
import { variableHash } from "./inherited.js";
import {
  type FileContext,
  goneRawFiles,
  hasSucceeded,
  inheritedVariables,
  type Manifest,
  manifestOf,
  stampIn,
  stampsOutsideClaim,
  type TaskAttempt,
  wroteBy,
} from "./manifest.js";
import { judgeNamed, userRewrote } from "./named-changes.js";
import { type NamedFile, remembered, watchOf } from "./watched.js";
import { wasTaskRunning } from "./written.js";

export interface FileChange {
  /** For an inherited variable this is `$NAME`. */
  path: string;
  kind: "changed" | "added" | "removed" | "changed-while-running";
  /** What happened while the task ran, if that is the kind. */
  during?: keyof typeof HAPPENED;
  origin: Origin | "output";
  /** For what is named: what it is, and how flow knew of it, such as `named by $fastq`. */
  what?: NamedFile["what"] | "inherited variable";
  via?: string;
}

/** The changes that count, in the files that an attempt read or in those that it wrote. */
export function compare(
  context: FileContext,
  subject: TaskAttempt,
  role: "read" | "wrote",
): Iterable<FileChange> {
  const { job, task, attempt } = subject;
  const { records } = context.run;
  // Status asks this of every task, and nearly all can be answered from the claim's name.
  if (role === "wrote") {
    const recorded = records.claimTag(attempt, "w");
    const withMarks = !isFromEarlierRelease(attempt.array);
    const isUntouched =
      recorded && Number(recorded) === context.files.digest(job.outputs(task), { withMarks });
    if (!job.hasOutputs || isUntouched) return NO_CHANGES;
    return counted(context, subject, outputChanges(context, subject));
  }
  const isDone = hasSucceeded(attempt, records);
  const claimDigestsMatch = isDone && digestsMatch(context, subject);
  if (claimDigestsMatch && !attempt.array.watched && !isFromEarlierRelease(attempt.array)) {
    return NO_CHANGES;
  }
  return counted(context, subject, readChanges(context, subject, isDone, claimDigestsMatch));
}

const NO_CHANGES: FileChange[] = [];

function* counted(
  context: FileContext,
  subject: TaskAttempt,
  changes: Iterable<FileChange>,
): Generator<FileChange> {
  const { job, task } = subject;
  for (const change of changes) {
    if (watchOf(context, job).isIgnored(task, change.path)) continue;
    const isNamedFile = change.origin === "named" && !change.what;
    const judged = isNamedFile ? judgeNamed(context, subject, change) : {};
    if (judged) yield { ...change, ...judged };
  }
}

const WHILE_RUNNING = "changed-while-running";
const HAPPENED = {
  changed: "changed",
  added: "was added",
  removed: "was removed",
  rewritten: "was rewritten",
};

/** Such as `input a.fq changed`. */
export function describeChange(change: FileChange): string {
  const { path, kind, during, origin, via, what = origin === "output" ? origin : "input" } = change;
  const how = kind === WHILE_RUNNING ? `${HAPPENED[during!]} while the task ran` : HAPPENED[kind];
  return `${what} ${path} ${how}${via ? ` (${via})` : ""}`;
}

// What a task read

function* readChanges(
  context: FileContext,
  subject: TaskAttempt,
  isDone: boolean,
  claimDigestsMatch: boolean,
): Generator<FileChange> {
  if (claimDigestsMatch) {
    for (const set of stampsOutsideClaim(subject, context))
      yield* compareSet(context.files, set).changes;
  } else yield* changesInManifest(context, subject, isDone);
  yield* variableChanges(context, subject);
}

function* changesInManifest(
  context: FileContext,
  subject: TaskAttempt,
  isDone: boolean,
): Generator<FileChange> {
  // An attempt that has not started has no manifest. It will read the files as they are by then.
  const manifest = manifestOf(subject, context);
  if (!manifest) return;
  const rewrites = isDone ? [] : rewritesSoFar(context, subject, manifest);
  for (const change of [...changesWhileRunning(manifest), ...rewrites]) {
    if (countsWhileRunning(context, subject, manifest, change)) yield change;
  }
  for (const set of manifest.atStart) {
    for (const change of compareSet(context.files, set).changes) {
      if (countsSince(context, subject, manifest, change, isDone)) yield change;
    }
  }
  if (isDone && !isFromEarlierRelease(subject.attempt.array)) {
    for (const set of manifest.atStart) {
      const edits = editedThenDeleted(context, set);
      yield* edits.filter((change) => !isOwnOrUnrelated(context, subject, change));
      const gone = set.origin === "input" ? compareSet(context.files, set).gone : [];
      const path = droppedInput(context, subject, manifest, gone);
      if (path !== undefined) yield { path, origin: "input", kind: "removed" };
    }
  }
  for (const change of additions(context, subject, manifest)) {
    // Until the attempt has ended, a new file in a folder may be one that it will delete again.
    if (change.origin === "listed" && !isDone) continue;
    if (!isOwnOrUnrelated(context, subject, change)) yield change;
  }
}

/** The digests in a claim's name usually show that nothing has changed, so it is not opened. */
function digestsMatch(context: FileContext, subject: TaskAttempt): boolean {
  const { job, task, attempt } = subject;
  const { records } = context.run;
  const { array } = attempt;
  if (array.kind === "accepted" || records.hasDetails(attempt)) return false;
  function matches(letter: string, paths: string[], onlyRegular: boolean): boolean {
    const withMarks = !isFromEarlierRelease(array);
    const digest = context.files.digest(paths, { onlyRegular, withMarks });
    if (String(digest ?? 0) === records.claimTag(attempt, letter)) return true;
    if (digest !== undefined) return false;
    // All the files are gone. That may be a change, unless `temp` has deleted them.
    return !withMarks || (letter === "" && paths.every((path) => isTemp(context, path)));
  }

  if (isFromEarlierRelease(array)) {
    const hasListing = stampsOutsideClaim(subject, context).some(
      ({ origin, stamps }) => origin === "listed" && (stamps.size > 0 || job.hasInputPatterns),
    );
    return !hasListing && (!job.hasInputs || matches("", job.inputs(task), false));
  }
  if (job.hasInputs && !matches("", watchOf(context, job).inputs(task).short, false)) return false;
  const stored = stampsOutsideClaim(subject, context);
  if (records.claimTag(attempt, "n") === undefined) {
    return !watchOf(context, job).namesUnstampedFile(
      task,
      (path) => stampIn(stored, path) !== undefined,
    );
  }
  const { short, long } = watchOf(context, job).named(task);
  if (long.some((list) => list[0]?.glob)) return false;
  const unstamped = short.map(({ path }) => path).filter((path) => !stampIn(stored, path));
  return matches("n", unstamped, true);
}

/** A variable that is unset now has not changed, so a colleague's shell outdates nothing. */
function* variableChanges(context: FileContext, subject: TaskAttempt): Generator<FileChange> {
  const variables = inheritedVariables(subject.attempt, context);
  for (const name in variables) {
    if (subject.job.job.ignoreVariables?.includes(name)) continue;
    if ((variableHash(context, name) ?? variables[name]) === variables[name]) continue;
    yield { path: `$${name}`, kind: "changed", origin: "named", what: "inherited variable" };
  }
}

/** The differences between the script's start and its end. */
function* changesWhileRunning({ atStart, atEnd }: Manifest): Generator<FileChange> {
  if (!atEnd) return;
  const kind = WHILE_RUNNING;
  for (const { origin, stamps } of atStart.filter((set) => !atEnd.includes(set))) {
    const alike = atEnd.filter((set) => (set.origin === "named") === (origin === "named"));
    for (const [path, then] of stamps) {
      const after = stampIn(alike, path);
      if (!after && origin === "listed") yield { path, origin, kind, during: "removed" };
      if (!after || after.isFolder) continue;
      if (!isSame(then, after)) yield { path, origin, kind, during: "changed" };
      else if (wasWritten(then, after)) yield { path, origin, kind, during: "rewritten" };
    }
  }
  for (const { origin, stamps } of atEnd.filter((set) => !atStart.includes(set))) {
    if (origin === "named") continue;
    for (const path of stamps.keys()) {
      if (!stampIn(atStart, path)) yield { path, origin, kind, during: "added" };
    }
  }
}

/** A running script may have read an edit that was then undone, and only the time shows that. */
function wasWritten(then: Stamp, now: Stamp): boolean {
  return !isSame({ ...then, hash: undefined }, now);
}

/** A submit must see these before the attempt ends, or it would leave a task that ends outdated. */
function rewritesSoFar(
  context: FileContext,
  { job, task }: TaskAttempt,
  { atStart }: Manifest,
): FileChange[] {
  const { files } = context;
  const isSinceStart = (path: string): boolean =>
    wasTaskRunning(context, job.offset + task, { ...files.stat(path)!, mark: undefined });
  return atStart.flatMap((set) =>
    compareSet(files, set)
      .rewritten.filter(isSinceStart)
      .map((path) => ({ path, origin: set.origin, kind: WHILE_RUNNING, during: "rewritten" })),
  );
}

function countsWhileRunning(
  context: FileContext,
  subject: TaskAttempt,
  { atStart }: Manifest,
  change: FileChange,
): boolean {
  const { path, during } = change;
  // Outputs come and go as tasks run, and as `temp` removes them.
  if (during !== "changed" && context.tasks.outputIndex.ownerOf(path)) return false;
  if (isOwnOrUnrelated(context, subject, change)) return false;
  return during !== "rewritten" || userRewrote(context, subject, change, stampIn(atStart, path)!);
}

/** What has become of a set's files. `gone` has those of `inputs` too, which are no change. */
interface Compared {
  changes: FileChange[];
  gone: string[];
  /** These have a new time and the old contents. */
  rewritten: string[];
}

const comparedSets = new WeakMap<Disk, WeakMap<StampSet, Compared>>();

/** A set that many attempts share is compared once. */
function compareSet(files: Disk, set: StampSet): Compared {
  const known = remembered(comparedSets, files, () => new WeakMap<StampSet, Compared>());
  if (known.has(set)) return known.get(set)!;
  const { origin, lines } = set;
  const isTouched = (path: string, size: string, time: string, hash: string): boolean =>
    !files.isUntouched(path, Number(size), Number(time), hash);
  const stamps = lines ? stampsIn(lines.filter((line) => readLine(line, isTouched))) : set.stamps;
  const compared: Compared = { changes: [], gone: [], rewritten: [] };
  for (const [path, then] of stamps) {
    if (!files.differs(path, then)) {
      if (then.hash && wasWritten(then, files.stat(path)!)) compared.rewritten.push(path);
      continue;
    }
    const kind = files.stat(path) ? "changed" : "removed";
    if (kind === "removed") compared.gone.push(path);
    if (kind === "changed" || origin !== "input") compared.changes.push({ path, origin, kind });
  }
  known.set(set, compared);
  return compared;
}

const editsOfSets = new WeakMap<object, WeakMap<StampSet, FileChange[]>>();

/** Deleting an intermediate file is no change, unless the task had read an edit of it. */
function editedThenDeleted(context: FileContext, set: StampSet): FileChange[] {
  const known = remembered(editsOfSets, context.listing, () => new WeakMap());
  return remembered(known, set, () =>
    compareSet(context.files, set)
      .gone.filter((path) => !isTemp(context, path))
      .filter((path) => isEditedOutput(context, path, set.stamps.get(path)!))
      .map((path): FileChange => ({ path, origin: set.origin, kind: "changed" })),
  );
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
    if (change.origin === "listed" && wasPatternArchived(context, subject, path)) return false;
  } else if (files.stat(path)!.isFolder && isJudgedByItsFiles(manifest)) {
    return stampIn(manifest.atStart, path)?.isFolder === false;
  }
  if (!isOwnOrUnrelated(context, subject, change)) return true;
  // An input that the task changes in place is compared with how the task left it.
  if (!isDone || change.origin !== "input" || files.stat(path)!.isFolder) return false;
  const asLeft = stampIn(manifest.atEnd ?? manifest.atStart, path);
  return asLeft !== undefined && files.differs(path, asLeft);
}

/** Where an earlier release listed nothing, a folder's own time is all there is to go by. */
function isJudgedByItsFiles({ listsFolders, atStart }: Manifest): boolean {
  return (
    listsFolders || atStart.some(({ origin, stamps }) => origin === "listed" && stamps.size > 0)
  );
}

function isInGoneFolder(files: Disk, { atStart }: Manifest, path: string): boolean {
  for (let end = path.lastIndexOf("/"); end > 0; end = path.lastIndexOf("/", end - 1)) {
    const folder = path.slice(0, end);
    if (files.stat(folder)) return false;
    if (stampIn(atStart, folder) ?? stampIn(atStart, `${folder}/`)) return true;
  }
  return false;
}

/** The inputs, listed files and named files that exist now, and that the attempt has not stamped. */
function* additions(
  context: FileContext,
  subject: TaskAttempt,
  { atStart, atEnd, listsFolders }: Manifest,
): Generator<FileChange> {
  const { job, task, attempt } = subject;
  const { files, run } = context;
  const watch = watchOf(context, job);
  const sizeOf = (set: StampSet): number => set.lines?.length ?? set.stamps.size;
  // The largest sets are the ones that tasks share, so what remains after them is shared too.
  const sets = atStart.toSorted((a, b) => sizeOf(b) - sizeOf(a));
  const setsOf = (wanted: Origin): StampSet[] => sets.filter(({ origin }) => origin === wanted);
  const { short, long } = watch.inputs(task);
  for (const list of [short, ...long]) {
    for (const path of setsOf("input").reduce(unrecorded, list)) {
      if (files.stat(path)) yield { path, origin: "input", kind: "added" };
    }
  }
  const listed = listsFolders ? watch.listed(task) : [];
  const [recorded] = setsOf("listed");
  // If every recorded file is still there, a list of the same length has no other file.
  const isSameList =
    !job.job.ignore?.length &&
    recorded &&
    sizeOf(recorded) === listed.length &&
    compareSet(files, recorded).changes.length === 0;
  for (const path of isSameList ? [] : sets.reduce(unrecorded, listed)) {
    yield { path, origin: "listed", kind: "added" };
  }
  if (isFromEarlierRelease(attempt.array)) return;
  const named = watch.named(task);
  for (const list of hasSucceeded(attempt, run.records) ? [named.short, ...named.long] : []) {
    const paths = remembered(namedPaths, list, () =>
      list.flatMap(({ path, isImported }) => (isImported ? [] : path)),
    );
    for (const path of sets.reduce(unrecorded, paths)) {
      if (!files.stat(path)?.isFile) continue;
      const asLeft = stampIn(atEnd ?? [], path);
      if (!asLeft || files.differs(path, asLeft)) yield { path, origin: "named", kind: "added" };
    }
  }
  for (const { path, isImported } of named.short) {
    const isNew = isImported && !stampIn(atStart, path) && isNewImport(context, subject, path);
    if (isNew) yield { path, origin: "named", kind: "changed" };
  }
}

/**
 * An import has no stamp if its script gained it while the task was queued, or if the file was made
 * or moved later, as when `model.py` becomes `model/__init__.py`.
 */
function isNewImport(context: FileContext, subject: TaskAttempt, path: string): boolean {
  const { job, task, attempt } = subject;
  const { records } = context.run;
  const now = context.files.stat(path);
  if (!now) return false;
  if (goneRawFiles(context, subject).some((gone) => SCRIPT_ENDING.test(gone))) return true;
  if (attempt.array.kind !== "tasks") return false;
  // A task may generate a module, and then import it.
  if (!records.hasDetails(attempt) && wasTaskRunning(context, job.offset + task, now)) return false;
  const { startedAt } = records.claim(attempt).executions.at(-1)!;
  return now.seconds + now.nanoseconds / 1e9 > startedAt;
}

const namedPaths = new WeakMap<NamedFile[], string[]>();
const unrecordedPaths = new WeakMap<string[], WeakMap<StampSet, string[]>>();

/** The paths that a set lacks. This is worked out once where many tasks share both. */
function unrecorded(paths: string[], set: StampSet): string[] {
  if (paths.length === 0) return paths;
  const known = remembered(unrecordedPaths, paths, () => new WeakMap<StampSet, string[]>());
  return remembered(known, set, () => paths.filter((path) => !set.stamps.has(path)));
}

/**
 * Whether the task writes this file itself, or it is an output that merely lies among the task's
 * inputs. Tasks often write beside their inputs, and must not outdate each other by that.
 */
function isOwnOrUnrelated(
  context: FileContext,
  { job, task }: TaskAttempt,
  { path, origin }: FileChange,
): boolean {
  const watch = watchOf(context, job);
  const maker = origin === "listed" && context.tasks.outputIndex.ownerOf(path)?.job;
  return watch.isOwn(task, path) || (maker ? !watch.isAncestor(maker) : false);
}

// What a task wrote

/** For a done attempt. Files of `temp` are among these, and those of other tasks are not. */
function* outputChanges(context: FileContext, subject: TaskAttempt): Generator<FileChange> {
  const { run, files, tasks } = context;
  const { job, task, attempt } = subject;
  const outputs = job.outputs(task);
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
