// The manifest of an attempt: the files that it read and wrote, as it found and left them.
// compare.ts tells what has changed since.
import { scriptsOfFormat2 } from "../store/format-2.js";
import type { Run } from "../store/history.js";
import { type Attempt, recordsOutputs } from "../store/model.js";
import type { Records } from "../store/records.js";
import {
  type Origin,
  type RecordedFiles,
  type Stamp,
  type StampSet,
  type Stamps,
  type StampWord,
  stampLine,
} from "../store/stamps.js";
import type { JobTasks, TaskGraph } from "../tasks/task-graph.js";
import type { Disk } from "./disk.js";
import { listedFiles } from "./watched.js";

/** What it takes to look at tasks' files. Every `Analysis` is one. */
export interface FileContext {
  run: Run;
  tasks: TaskGraph;
  /** Each task's latest attempt, by task number. */
  latest: { of(number: number): Attempt | undefined };
  files: Disk;
  listing: { expand(pattern: string): string[]; matches(pattern: string, path: string): boolean };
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

export interface ReadFile {
  origin: Origin;
  /** How flow knew of a named file, such as `named by $fastq`. */
  via?: string;
  atStart: Stamp;
}

/** Undefined if the attempt has not started, or its records have been deleted. */
export function manifestOf(
  { job, task, attempt }: TaskAttempt,
  { run }: Pick<FileContext, "run">,
): Manifest | undefined {
  const files = run.records.files(attempt, { inputs: () => job.inputs(task), folder: job.folder });
  if (!files) return undefined;
  const submitted = stampedAtSubmit(attempt, job);
  const atStart = withSubmitted(files.atStart, submitted);
  return {
    ...files,
    atStart,
    atEnd: files.atEnd && withSubmitted(files.atEnd, submitted),
    recorded: recordsOutputs(attempt.array) ? "all" : "sizes",
    get read(): Map<string, ReadFile> {
      const read = new Map<string, ReadFile>();
      for (const { origin, stamps } of atStart) {
        for (const [path, stamp] of stamps) {
          if (origin === "input" || !read.has(path)) read.set(path, { origin, atStart: stamp });
        }
      }
      return read;
    },
  };
}

/** What an attempt left at its outputs. Its task need not be in the pipeline any more. */
export function wroteBy(attempt: Attempt, records: Records): Stamps | undefined {
  return recordsOutputs(attempt.array) ? records.files(attempt)?.wrote : undefined;
}

const submittedSets = new WeakMap<object, StampSet>();

/**
 * The files that all of a job's tasks name are stamped once, by the submit. A wrapper stamps one
 * again only if it is newer than that.
 */
export function stampedAtSubmit({ array }: Attempt, job: JobTasks): StampSet | undefined {
  const scripts = array.calledScripts;
  if (!scripts?.length) return undefined;
  if (!submittedSets.has(scripts)) {
    submittedSets.set(scripts, { origin: "named", stamps: scriptsOfFormat2(scripts, job.folder) });
  }
  return submittedSets.get(scripts);
}

function withSubmitted(sets: StampSet[], submitted: StampSet | undefined): StampSet[] {
  if (!submitted) return sets;
  const named = sets.filter(({ origin }) => origin === "named");
  const isNewer = (path: string): boolean => named.some(({ stamps }) => stamps.has(path));
  const unchanged = [...submitted.stamps].filter(([path]) => !isNewer(path));
  if (unchanged.length === submitted.stamps.size) return [submitted, ...sets];
  return [{ origin: "named", stamps: new Map(unchanged) }, ...sets];
}

/** The lines that a wrapper would have written, for a task that is accepted as done. */
export function currentStampLines(context: FileContext, job: JobTasks, task: number): string[] {
  const { files } = context;
  const lines = (word: StampWord, paths: string[]): string[] =>
    paths.flatMap((path) => {
      const stamp = word === "wrote" ? files.outputStamp(path) : files.stamp(path);
      return stamp ? [stampLine(word, path, stamp)] : [];
    });
  return [
    ...lines("read", job.inputs(task)),
    ...lines("listed", listedFiles(context, job, task)),
    ...lines("wrote", files.outputsBelow(job.outputs(task))),
  ];
}
