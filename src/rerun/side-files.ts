// Finds what a task that has left the pipeline may have written beside its outputs. Tools name such
// files after the sample, as STAR writes `S3.Log.out` beside `S3.bam`, and few pipelines list them.
import { posix } from "node:path";
import type { Disk } from "../files/disk.js";
import { remembered } from "../files/watched.js";
import { addTo } from "../system/collections.js";
import { forEachTask, type TaskGraph } from "../tasks/task-graph.js";

const WORD_CHARACTER = /[\p{L}\p{N}]/u;

export class SideFiles {
  readonly #tasks: TaskGraph;
  readonly #files: Disk;
  /** By folder, then by each stem that a name in it may have. */
  readonly #folders = new Map<string, Map<string, string[]>>();
  #currentStems: Set<string | undefined> | undefined;

  constructor(tasks: TaskGraph, files: Disk) {
    this.#tasks = tasks;
    this.#files = files;
  }

  /** The paths that start as an output does, up to the task's values. Only their times tell more. */
  of(taskId: string, outputs: string[]): string[] {
    const { outputIndex } = this.#tasks;
    const own = new Set(outputs.map((path) => outputIndex.canonical(path)));
    const stems = new Set([...own].flatMap((path) => stemOf(path, valuesIn(taskId)) ?? []));
    return [...stems].flatMap((stem) =>
      (this.#byStem(posix.dirname(stem)).get(stem) ?? []).filter(
        (path) => !own.has(path) && !outputIndex.ownerOf(path) && !this.#isAnothers(path, stem),
      ),
    );
  }

  #byStem(folder: string): Map<string, string[]> {
    return remembered(this.#folders, folder, () => {
      const paths = new Map<string, string[]>();
      for (const path of this.#files.namesIn(folder).map((name) => posix.join(folder, name))) {
        for (const stem of possibleStems(path)) addTo(paths, stem, path);
      }
      return paths;
    });
  }

  /** `S3_b.log` starts as `S3.bam` does, but it belongs to the sample `S3_b` if there is one. */
  #isAnothers(path: string, stem: string): boolean {
    this.#currentStems ??= currentStems(this.#tasks);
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

/** The start of a path, to the end of the last of the values. Undefined unless it has them all. */
function stemOf(path: string, values: string[]): string | undefined {
  const ends = values.map((value) => {
    for (let at = path.indexOf(value); value && at >= 0; at = path.indexOf(value, at + 1)) {
      if (isBreak(path, at - 1) && isBreak(path, at + value.length)) return at + value.length;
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
  return !WORD_CHARACTER.test(path[at] ?? "");
}
