// Finds what a task that has left the pipeline may have written beside its outputs. Tools name such
// files after the sample, as STAR writes `S3.Log.out` beside `S3.bam`, and few pipelines list them.
//
// Raw data may lie there too, and patterns leave out what this finds. So a file must have been
// written while the task ran, and another task of the job must have its twin, such as `S4.Log.out`.
import { posix } from "node:path";
import { type FileContext, stampIn } from "../files/manifest.js";
import { CLOCK_SLACK_SECONDS, type Entry, lastStarted } from "../files/ownership.js";
import { remembered } from "../files/watched.js";
import { wasTaskRunning } from "../files/written.js";
import { type Attempt, taskIdOf } from "../store/model.js";
import { addTo } from "../system/collections.js";
import { forEachTask, type TaskGraph } from "../tasks/task-graph.js";

/** A twin is looked for among this many tasks. */
const MAX_SIBLINGS = 10;

export class SideFiles {
  readonly #context: Omit<FileContext, "listing">;
  /** By folder, then by each stem that a name in it may have. */
  readonly #folders = new Map<string, Map<string, string[]>>();
  readonly #siblings = new Map<string, { number: number; values: string[] }[]>();
  #currentStems: Set<string | undefined> | undefined;

  constructor(context: Omit<FileContext, "listing">) {
    this.#context = context;
  }

  /** The files and folders that start as an output does, up to the task's values. */
  candidates(attempt: Attempt, outputs: string[]): string[] {
    if (this.#siblingsOf(attempt).length === 0) return [];
    const { outputIndex } = this.#context.tasks;
    const values = valuesIn(taskIdOf(attempt));
    const own = new Set(outputs.map((path) => outputIndex.canonical(path)));
    const stems = new Set([...own].flatMap((path) => stemOf(path, values) ?? []));
    return [...stems].flatMap((stem) =>
      (this.#byStem(posix.dirname(stem)).get(stem) ?? []).filter(
        (path) => !own.has(path) && !outputIndex.ownerOf(path) && !this.#isAnothers(path, stem),
      ),
    );
  }

  /** For a file that is a candidate, or lies in one. */
  wasWrittenBy(attempt: Attempt, { path, stats }: Entry): boolean {
    const { files, run } = this.#context;
    // An execution that was killed has no known end.
    const { startedAt = 0, endedAt = 0 } = lastStarted(attempt, run.records) ?? {};
    const time = Number(stats.mtimeMs) / 1000;
    if (time < startedAt || time > endedAt + CLOCK_SLACK_SECONDS) return false;
    if (stampIn(run.records.files(attempt)?.atStart ?? [], path)) return false;
    const own = valuesIn(taskIdOf(attempt));
    return this.#siblingsOf(attempt).some(({ number, values }) =>
      twinsOf(path, own, values).some((twin) => {
        const stamp = files.stat(twin);
        return stamp !== undefined && wasTaskRunning(this.#context, number, stamp);
      }),
    );
  }

  /** Some tasks of the attempt's job that are still in the pipeline, and are not new. */
  #siblingsOf({ array }: Attempt): { number: number; values: string[] }[] {
    const { tasks, latest } = this.#context;
    return remembered(this.#siblings, array.job, () => {
      const job = tasks.byName.get(array.job);
      const found: { number: number; values: string[] }[] = [];
      if (!job) return found;
      forEachTask(job, (task) => {
        if (found.length === MAX_SIBLINGS || !latest.of(job.offset + task)) return;
        found.push({ number: job.offset + task, values: valuesIn(job.taskIndex.id(task)) });
      });
      return found;
    });
  }

  #byStem(folder: string): Map<string, string[]> {
    return remembered(this.#folders, folder, () => {
      const paths = new Map<string, string[]>();
      for (const path of this.#context.files
        .namesIn(folder)
        .map((name) => posix.join(folder, name))) {
        for (const stem of possibleStems(path)) addTo(paths, stem, path);
      }
      return paths;
    });
  }

  /** `S3_b.log` starts as `S3.bam` does, but it belongs to the sample `S3_b` if there is one. */
  #isAnothers(path: string, stem: string): boolean {
    this.#currentStems ??= currentStems(this.#context.tasks);
    const stems = this.#currentStems;
    return possibleStems(path).some((each) => each.length >= stem.length && stems.has(each));
  }
}

function currentStems({ jobs, outputIndex }: TaskGraph): Set<string | undefined> {
  const stems = new Set<string | undefined>();
  for (const job of jobs.filter(({ hasOutputs }) => hasOutputs)) {
    forEachTask(job, (task) => {
      const values = valuesIn(job.taskIndex.id(task));
      for (const path of job.outputs(task)) stems.add(stemOf(outputIndex.canonical(path), values));
    });
  }
  return stems;
}

function valuesIn(taskId: string): string[] {
  return /\[(.*)\]$/s.exec(taskId)?.[1]?.split(",").map(decodeURIComponent) ?? [];
}

/** The path with other values. A value may stand in it twice, or a second one may be there by chance. */
function twinsOf(path: string, own: string[], other: string[]): string[] {
  if (own.length !== other.length) return [];
  const first = own.reduce((text, value, nth) => text.replace(value, () => other[nth]!), path);
  const all = own.reduce((text, value, nth) => text.replaceAll(value, () => other[nth]!), path);
  return [first, all].filter((twin) => twin !== path);
}

/** The start of a path, to the end of the last of the values. Undefined unless it has them all. */
function stemOf(path: string, values: string[]): string | undefined {
  const ends = values.map((value) => {
    for (let at = path.indexOf(value); value && at >= 0; at = path.indexOf(value, at + 1)) {
      // A number may follow a word, as in `seed1`.
      const starts = isBreak(path, at - 1) || /^\D\d/.test(path.slice(at - 1));
      if (starts && isBreak(path, at + value.length)) return at + value.length;
    }
    return Infinity;
  });
  const end = Math.max(...ends);
  return Number.isFinite(end) ? path.slice(0, end) : undefined;
}

/** `res/S3`, `res/S3.Log` and `res/S3.Log.out`. */
function possibleStems(path: string): string[] {
  const stems: string[] = [];
  for (let end = path.lastIndexOf("/") + 2; end <= path.length; end++) {
    if (isBreak(path, end)) stems.push(path.slice(0, end));
  }
  return stems;
}

function isBreak(path: string, at: number): boolean {
  return !/[\p{L}\p{N}]/u.test(path[at] ?? "");
}
