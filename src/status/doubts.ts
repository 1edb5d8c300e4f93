// Reasons to doubt done tasks that are not enough to call them outdated. Status shows them as
// notes.
import type { Attempt, JobArray } from "../store/model.js";
import { addTo } from "../system/collections.js";
import { forEachTask, type JobTasks } from "../tasks/task-graph.js";
import type { Analysis } from "./analysis.js";
import { stampsOf } from "./attempt-files.js";
import { findCalledScripts, scriptPath } from "./called-scripts.js";
import { isOutputOfNonAncestor, isWithin } from "./changed-inputs.js";
import { MAX_LISTED } from "./file-listing.js";

/** Each of these takes the ids of the tasks as text, and the first task's file or values. */
const MESSAGES = {
  untouched: (tasks: string, path: string) =>
    `${tasks} ended without rewriting the output ${path}, which is from an earlier attempt.\n` +
    'Set "fresh: true" to remove old outputs first, or "fresh: false" if they are meant to stay.',
  appeared: (tasks: string, path: string) =>
    `${path} appeared among the inputs of ${tasks} while it ran, and counts as its own file.\n` +
    "If the task writes it, list it in outputs. If not, run the task again with --from.",
  removed: (tasks: string, path: string) =>
    `${path} went from the inputs of ${tasks} while it ran, and counts as removed by the task.\n` +
    "If it was not, run the task again with --from.",
  tooMany: (tasks: string) =>
    `the input folders of ${tasks} hold over ${MAX_LISTED} files, ` +
    "so changes inside them are not seen",
  overridden: (tasks: string, values: string) =>
    `${tasks} ran with resubmit --set ${values}, and not with the pipeline's values`,
  oldScript: (tasks: string, path: string) =>
    `${path} is newer than ${tasks}, which ran before flow recorded scripts.\n` +
    "If the script has changed since, run the tasks again with --from.",
};

type Kind = keyof typeof MESSAGES;

/** At most one note for each job and kind of doubt. */
export function findDoubts(analysis: Analysis): string[] {
  return analysis.tasks.jobs.flatMap((job) => doubtsOfJob(analysis, job));
}

function doubtsOfJob(analysis: Analysis, job: JobTasks): string[] {
  const { run, states, reasons, latest } = analysis;
  const found = new Map<Kind, { task: number; subject: string }[]>();
  const byArray = new Map<JobArray, [Kind, string][]>();
  const hasFiles = job.hasInputs || job.hasOutputs;
  forEachTask(job, (task) => {
    const number = job.offset + task;
    const array = latest.arrayOf(number);
    if (array?.kind !== "tasks" || states[number] !== "done" || reasons.of[number]) return;
    if (array.varOverrides || array.calledScripts === undefined) {
      if (!byArray.has(array)) byArray.set(array, doubtsOfArray(analysis, job, array));
      for (const [kind, subject] of byArray.get(array)!) addTo(found, kind, { task, subject });
    }
    const attempt = hasFiles ? latest.of(number) : undefined;
    if (!attempt || !run.records.hasDetails(attempt)) return;
    for (const [kind, subject] of doubtsOfAttempt(analysis, job, task, attempt)) {
      addTo(found, kind, { task, subject });
    }
  });
  return [...found].map(([kind, cases]) => {
    const { task, subject } = cases[0]!;
    const others = cases.length > 1 ? ` (and ${cases.length - 1} more)` : "";
    return MESSAGES[kind](job.taskIndex.id(task) + others, subject);
  });
}

function doubtsOfArray(
  { tasks, files }: Analysis,
  job: JobTasks,
  array: JobArray,
): [Kind, string][] {
  const doubts: [Kind, string][] = [];
  if (array.varOverrides) {
    const values = Object.entries(array.varOverrides).map(([name, value]) => `${name}=${value}`);
    doubts.push(["overridden", values.join(" --set ")]);
  }
  if (array.calledScripts === undefined) {
    const paths = findCalledScripts(job, tasks, files).map(({ name }) => scriptPath(job, name));
    const isNewer = (path: string): boolean =>
      (files.stat(path)?.seconds ?? 0) > array.step.header.startedAt;
    const newer = paths.find((path) => isNewer(path) && !tasks.outputIndex.ownerOf(path));
    if (newer !== undefined) doubts.push(["oldScript", newer]);
  }
  return doubts;
}

function doubtsOfAttempt(
  { run, tasks }: Analysis,
  job: JobTasks,
  task: number,
  attempt: Attempt,
): [Kind, string][] {
  const stamps = stampsOf(attempt, run.records);
  if (!stamps) return [];
  const doubts: [Kind, string][] = [];
  if (stamps.tooMany) doubts.push(["tooMany", ""]);
  const canonical = (path: string): string => tasks.outputIndex.canonical(path);
  const kept = job.keep(task).map(canonical);
  const isKept = (path: string): boolean => kept.some((each) => isWithin(canonical(path), each));
  const untouched = stamps.untouched.find((path) => !isKept(path));
  if (untouched !== undefined && job.job.fresh === undefined) doubts.push(["untouched", untouched]);
  const appeared = [...stamps.changed.keys()].find(
    (path) => !stamps.listed.has(path) && !isKept(path) && !isOutputOfNonAncestor(tasks, job, path),
  );
  if (appeared !== undefined) doubts.push(["appeared", appeared]);
  const removed = stamps.removed.find((path) => !tasks.outputIndex.ownerOf(path));
  if (removed !== undefined) doubts.push(["removed", removed]);
  return doubts;
}
