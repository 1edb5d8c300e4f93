// The manifest of an attempt: the files that it read and wrote, as it found and left them.
// compare.ts tells what has changed since.
import { createHash } from "node:crypto";
import { posix } from "node:path";
import { AdoptedStamps } from "../store/adopted.js";
import type { Run } from "../store/history.js";
import { type Attempt, isFromEarlierRelease, recordsOutputs } from "../store/model.js";
import { DONE, type Records } from "../store/records.js";
import {
  type Origin,
  type RecordedFiles,
  type Stamp,
  type StampSet,
  type Stamps,
  type StampWord,
  stampLine,
} from "../store/stamps.js";
import { writeAtomically } from "../system/files.js";
import { forEachTask, type JobTasks, type TaskGraph } from "../tasks/task-graph.js";
import { type Disk, MAX_HASHED_FILES } from "./disk.js";
import { type Lists, MAX_SHORT_LIST, type NamedFile, remembered, watchOf } from "./watched.js";

/** What it takes to look at tasks' files. Every `Analysis` is one. */
export interface FileContext {
  run: Run;
  tasks: TaskGraph;
  /** Each task's latest attempt, by task number. */
  latest: { of(number: number): Attempt | undefined };
  /** Each task's state, by task number, if the queue has been asked. */
  states?: ArrayLike<string | undefined>;
  /** The latest attempts that have no task, as those of a job that is not expanded yet. */
  unmatched?: Attempt[];
  files: Disk;
  /** It is made anew with each `tasks`, so what is worked out for those is remembered by it. */
  listing: { expand(pattern: string): string[] };
}

/** One attempt of one task of the pipeline. */
export interface TaskAttempt {
  job: JobTasks;
  task: number;
  attempt: Attempt;
}

export interface Manifest extends RecordedFiles {
  /** An attempt of the first release has only `sizes`: no hashes, no scripts and no outputs. */
  recorded: "sizes" | "all";
  /** The sets of `atStart` as one table, for showing. */
  readonly read: Map<string, ReadFile>;
}

export interface ReadFile extends Partial<Pick<NamedFile, "what" | "via">> {
  origin: Origin;
  atStart: Stamp;
}

/** Undefined if the attempt has not started, or its records have been deleted. */
export function manifestOf(subject: TaskAttempt, context: FileContext): Manifest | undefined {
  const { job, task, attempt } = subject;
  const now = { inputs: () => job.inputs(task), folder: job.folder };
  const files = context.run.records.files(attempt, now);
  if (!files) return undefined;
  const stored = stampsOutsideClaim(subject, context);
  const whole = (own: StampSet[]): StampSet[] => {
    const sets = own.map((set) => inTodaysFolder(set, subject, context));
    return [...stored.map((set) => withoutThoseIn(set, sets)), ...sets];
  };
  const atStart = whole(files.atStart);
  return {
    atStart,
    atEnd: files.atEnd && whole(files.atEnd),
    atFirstStart: files.atFirstStart && whole(files.atFirstStart),
    listsFolders:
      (files.listsFolders && !matchesMoreToday(subject)) ||
      stored.some(({ origin }) => origin === "listed"),
    wrote: files.wrote,
    recorded: recordsOutputs(attempt.array) ? "all" : "sizes",
    get read(): Map<string, ReadFile> {
      const named = new Map(
        all(watchOf(context, job).named(task)).map((file) => [file.path, file]),
      );
      const read = new Map<string, ReadFile>();
      for (const { origin, stamps } of atStart) {
        for (const [path, stamp] of stamps) {
          const { what, via } = (origin === "named" && named.get(path)) || {};
          if (origin !== "input" && read.has(path)) continue;
          read.set(path, { origin, what, via, atStart: stamp });
        }
      }
      return read;
    },
  };
}

/** Earlier releases took `**` for `*`, and braces for text. */
function matchesMoreToday({ job, task, attempt }: TaskAttempt): boolean {
  if (!isFromEarlierRelease(attempt.array)) return false;
  return job.inputPatterns(task).some((pattern) => /\*\*| \| /.test(pattern));
}

/** What an attempt left at its outputs. Its task need not be in the pipeline any more. */
export function wroteBy(attempt: Attempt, records: Records): Stamps | undefined {
  return recordsOutputs(attempt.array) ? records.files(attempt)?.wrote : undefined;
}

/** The files that an attempt read, that no job makes, and that no longer exist. */
export function goneRawFiles(context: FileContext, subject: TaskAttempt): string[] {
  const { files, tasks } = context;
  const known = remembered(goneOfSets, files, () => new WeakMap<StampSet, string[]>());
  return (manifestOf(subject, context)?.atStart ?? []).flatMap((set) =>
    remembered(known, set, () =>
      [...set.stamps.keys()].filter(
        (path) => !tasks.outputIndex.ownerOf(path) && !files.stat(path),
      ),
    ),
  );
}

const goneOfSets = new WeakMap<Disk, WeakMap<StampSet, string[]>>();

export function hasSucceeded(attempt: Attempt, records: Records): boolean {
  const { kind } = attempt.array;
  return kind === "accepted" || (kind === "tasks" && (records.flags(attempt) & DONE) !== 0);
}

export function stampIn(sets: StampSet[], path: string): Stamp | undefined {
  return sets.find(({ stamps }) => stamps.has(path))?.stamps.get(path);
}

export function all<T>({ short, long }: Lists<T>): T[] {
  return long.length === 0 ? short : [short, ...long].flat();
}

/**
 * The stamps that are not in the attempt's claim: those that its submit took of the files that all
 * of the job's tasks name, and those that an attempt of an earlier release has been given since.
 */
export function stampsOutsideClaim(given: TaskAttempt, context: FileContext): StampSet[] {
  const { records } = context.run;
  const subject = { ...given, attempt: attemptThatRan(given.attempt, records) };
  const submitted = records.stampedAtSubmit(subject.attempt.array, subject.job.folder);
  const sets = submitted ? [inTodaysFolder(submitted, subject, context)] : [];
  if (!isFromEarlierRelease(subject.attempt.array)) return sets;
  return [...sets, ...(adoptedStamps(context).of(subject.attempt)?.sets ?? [])];
}

/** By name: the hashes of the variables that the attempt inherited. */
export function inheritedVariables(attempt: Attempt, context: FileContext): Record<string, string> {
  const { array } = attemptThatRan(attempt, context.run.records);
  const holder = isFromEarlierRelease(array) ? adoptedStamps(context).of(attempt) : array.watched;
  return holder?.variables ?? {};
}

/** A spared attempt has an earlier one's claim, and so what that attempt's submit noted holds too. */
function attemptThatRan(attempt: Attempt, records: Records): Attempt {
  if (attempt.array.earlyStop === undefined || attempt.array.kind !== "tasks") return attempt;
  if (!hasSucceeded(attempt, records)) return attempt;
  let each: Attempt | undefined = attempt;
  while (each && records.executions(each) === 0) each = each.previous;
  return each ?? attempt;
}

/** A wrapper stamps a file again if it is newer than the submit, and that stamp then holds. */
function withoutThoseIn(set: StampSet, own: StampSet[]): StampSet {
  if (set.origin !== "named") return set;
  const named = own.filter(({ origin }) => origin === "named");
  const rest = [...set.stamps].filter(([path]) => !stampIn(named, path));
  return rest.length === set.stamps.size ? set : { origin: "named", stamps: new Map(rest) };
}

/** When the pipeline is in another folder than it was, a script there stands for the old one. */
function inTodaysFolder(set: StampSet, subject: TaskAttempt, context: FileContext): StampSet {
  const { job, task, attempt } = subject;
  const before = attempt.array.watched?.folder ?? ".";
  if (set.origin !== "named" || before === job.folder) return set;
  if (isFromEarlierRelease(attempt.array)) return set;
  const named = new Set(all(watchOf(context, job).named(task)).map(({ path }) => path));
  const absolute = (path: string): string => context.files.absolute(path);
  const stamps: Stamps = new Map();
  for (const [path, stamp] of set.stamps) {
    const moved = posix.join(job.folder, posix.relative(absolute(before), absolute(path)));
    stamps.set(!named.has(path) && named.has(moved) ? moved : path, stamp);
  }
  return { origin: "named", stamps };
}

/** The lines that a wrapper would have written, for a task that is accepted as done. */
export function currentStampLines(context: FileContext, job: JobTasks, task: number): string[] {
  const watch = watchOf(context, job);
  const [inputs, named] = [watch.inputs(task), watch.named(task)];
  const listed = watch.listed(task);
  const unstamped = pathsOf(named.short).filter((path) => !watch.atSubmit.paths.has(path));
  const long = (word: StampWord, list: object, paths: () => string[]): string[] =>
    remembered(listLines, list, () => listLine(context, word, linesOf(context, word, paths())));
  return [
    linesOf(context, "read", inputs.short),
    ...inputs.long.map((list) => long("read", list, () => list)),
    listed.length > MAX_SHORT_LIST
      ? long("listed", listed, () => listed)
      : linesOf(context, "listed", listed),
    linesOf(context, "named", unstamped),
    ...named.long.map((list) => long("named", list, () => pathsOf(list))),
    linesOf(context, "wrote", context.files.outputsBelow(job.outputs(task))),
  ].flat();
}

const listLines = new WeakMap<object, string[]>();
const unsavedLists = new WeakMap<object, Map<string, string>>();

/** The line that stands for a long list, whose file `saveStampLists` writes. */
function listLine({ listing }: FileContext, word: StampWord, lines: string[]): string[] {
  if (lines.length === 0) return [];
  const text = `${lines.join("\n")}\n`;
  const name = createHash("sha256").update(text).digest("hex").slice(0, 32);
  remembered(unsavedLists, listing, () => new Map()).set(name, text);
  return [`list ${word} ${name}`];
}

/** Writes the long lists of the accepted tasks. Only the holder of the run's lock may call this. */
export function saveStampLists({ run, listing }: FileContext): void {
  for (const [name, text] of unsavedLists.get(listing) ?? []) {
    writeAtomically(`${run.paths.stamps}/${name}`, text);
  }
}

function pathsOf(files: NamedFile[]): string[] {
  return files.map(({ path }) => path);
}

function linesOf({ files }: FileContext, word: StampWord, paths: string[]): string[] {
  return paths.flatMap((path, position) => {
    if (word === "named" && !files.stat(path)?.isFile) return [];
    const isHashed = position < MAX_HASHED_FILES;
    let stamp = word === "wrote" ? files.linkStamp(path) : undefined;
    stamp ??= isHashed ? files.stamp(path) : files.stat(path);
    return stamp ? [stampLine(word, path, stamp)] : [];
  });
}

const adopted = new WeakMap<Records, AdoptedStamps>();

function adoptedStamps({ run }: FileContext): AdoptedStamps {
  return remembered(adopted, run.records, () => new AdoptedStamps(run.paths));
}

/**
 * Gives the done tasks of earlier releases today's stamps for what they did not record, so that
 * they are watched like any other from now on. Only the holder of the run's lock may call this.
 */
export function adoptTodaysStamps(context: FileContext): void {
  const { run, tasks, latest, files } = context;
  if (
    !run.history.currentArrays.some((array) => array.fingerprint && isFromEarlierRelease(array))
  ) {
    return;
  }
  const store = adoptedStamps(context);
  const linesOfLists = new WeakMap<object, string[]>();
  const once = (word: StampWord, list: object, paths: () => string[]): string[] =>
    remembered(linesOfLists, list, () => linesOf(context, word, paths()));
  for (const job of tasks.jobs) {
    const watch = watchOf(context, job);
    forEachTask(job, (task) => {
      const attempt = latest.of(job.offset + task);
      if (!attempt || !isFromEarlierRelease(attempt.array) || store.of(attempt)) return;
      if (!hasSucceeded(attempt, run.records)) return;
      const manifest = manifestOf({ job, task, attempt }, context);
      const unrecorded = (list: NamedFile[]): string[] =>
        pathsOf(list).filter((path) => !stampIn(manifest?.atStart ?? [], path));
      const { short, long } = watch.named(task);
      // A listing would hide that a folder, which was known only by its own time, has changed.
      const hasChanged = (path: string): boolean => {
        const then = stampIn(manifest!.atStart, path);
        return (
          then !== undefined && files.stat(path)?.isFolder === true && files.differs(path, then)
        );
      };
      const lacksListing = manifest?.listsFolders === false;
      const isListed = manifest?.atStart.some(
        ({ origin, stamps }) => origin === "listed" && stamps.size,
      );
      if (lacksListing && !isListed && job.inputs(task).some(hasChanged)) return;
      const listed = lacksListing ? watch.listed(task) : undefined;
      store.add(attempt, {
        named: [
          linesOf(context, "named", unrecorded(short)),
          ...long.map((list) => once("named", list, () => unrecorded(list))),
        ],
        listed: listed && once("listed", listed, () => listed),
        variables: watch.variables(),
      });
    });
  }
  store.save();
}
