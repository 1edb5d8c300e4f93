// Finds the old outputs of later tasks that an earlier task's glob would match, as `res/*.tsv`
// matches the `res/top.tsv` that is made from it. A first run has none, so a rerun must not either.
// The submit sets them aside if it makes them again, and is refused if it does not.
import type { FileContext } from "../files/manifest.js";
import { outputHistory, withFoldersAbove } from "../files/ownership.js";
import { remembered, watchOf } from "../files/watched.js";
import type { TaskRef } from "../status/task-states.js";
import { taskIdOf } from "../store/model.js";
import { globsAmong } from "../tasks/mentions.js";
import type { Owner } from "../tasks/output-index.js";
import { forEachTask, type JobTasks, memoizeShared } from "../tasks/task-graph.js";
import type { Analysis } from "./analysis.js";
import { isRead } from "./leftover-readers.js";
import { jobOf, outputsWithoutKeep } from "./leftovers.js";
import type { RunReasons } from "./policy.js";

/** A glob of a job's script, and the first task to run that has it. */
interface GlobRead {
  reader: TaskRef;
  glob: string;
}

export interface LaterOutput extends GlobRead, Owner {}

export interface LaterRead extends GlobRead {
  path: string;
  /** The task that made the file. */
  taskId: string;
}

function globReads(context: FileContext, reasons: RunReasons): GlobRead[] {
  const { tasks, run } = context;
  if (!run.history.header) return [];
  return [...reasons.countByJob.keys()].flatMap((job) => {
    if (!job.serialPosition && tasks.jobGraph.children(job.name).length === 0) return [];
    const inCode = globsAmong(watchOf(context, job).mentioned);
    if (inCode.length + job.scriptGlobs.lists.length === 0) return [];
    const reads = new Map<string, GlobRead>();
    forEachTask(job, (task) => {
      if (!reasons.of[job.offset + task]) return;
      const words = [...job.scriptGlobs.shared, ...job.scriptGlobs.of(task)].filter(isRead);
      for (const glob of [...words.map(({ path }) => path), ...inCode]) {
        remembered(reads, glob, () => ({ reader: { job, task }, glob }));
      }
    });
    return [...reads.values()];
  });
}

const descendants = new WeakMap<JobTasks, Set<string>>();
const matches = new WeakMap<JobTasks, Map<string, Owner[]>>();

function isBelow({ tasks }: FileContext, job: JobTasks, name: string): boolean {
  const below = remembered(descendants, job, () => tasks.jobGraph.withDescendants([job.name]));
  return name !== job.name && below.has(name);
}

/** Those that the globs of the tasks to run would match, whether or not their makers run too. */
export function matchedLaterOutputs(context: FileContext, reasons: RunReasons): LaterOutput[] {
  const { tasks, latest, files } = context;
  const movable = new Map<number, Set<string>>();
  function isMovable({ job, task, path }: Owner): boolean {
    if (job.job.fresh === false || !latest.of(job.offset + task)) return false;
    const outputs = (): Set<string> => new Set(outputsWithoutKeep(tasks, job, task));
    return remembered(movable, job.offset + task, outputs).has(path);
  }
  return globReads(context, reasons).flatMap((read) => {
    const { job, task } = read.reader;
    const isLater = (owner: Owner): boolean =>
      owner.job === job ? job.serialPosition !== undefined : isBelow(context, job, owner.job.name);
    const known = remembered(matches, job, () => new Map<string, Owner[]>());
    const reach = (): Owner[] => tasks.outputIndex.reachOf(read.glob).sure.filter(isLater);
    return remembered(known, read.glob, reach)
      .filter((owner) => (owner.job !== job || owner.task !== task) && isMovable(owner))
      .filter(({ path }) => files.exists(path) && !watchOf(context, job).isIgnored(task, path))
      .map((owner) => ({ ...owner, ...read }));
  });
}

export async function findLaterOutputs(
  analysis: Analysis,
): Promise<{ toMove: LaterOutput[]; refused: LaterRead[] }> {
  const { reasons } = analysis;
  const all = matchedLaterOutputs(analysis, reasons);
  const matched = [...new Map(all.map((output) => [output.path, output])).values()];
  const isMadeAgain = ({ job, task }: Owner): boolean => !!reasons.of[job.offset + task];
  const others = matched.filter((output) => !isMadeAgain(output));
  // The output of a task that waits for none of those that run is a result that holds.
  const isBehind = others.length > 0 ? tasksBehind(analysis) : [];
  const leftOut = others
    .filter(({ job, task }) => isBehind[job.offset + task])
    .map((output) => ({ ...output, taskId: output.job.taskIndex.id(output.task) }));
  const refused = [...leftOut, ...(await outputsOfDeferredJobs(analysis))];
  return { toMove: matched.filter(isMadeAgain), refused };
}

/** By task number: 1 for a task that is to run, or waits for one that is. */
function tasksBehind({ tasks, reasons }: Analysis): Uint8Array {
  const isBehind = new Uint8Array(tasks.size);
  const hasOneBehind = memoizeShared(({ job, tasks: parents }) =>
    parents.some((task) => isBehind[job.offset + task]),
  );
  for (const job of tasks.jobs) {
    forEachTask(job, (task) => {
      const number = job.offset + task;
      if (reasons.of[number] || job.dependencies(task).some(hasOneBehind)) isBehind[number] = 1;
    });
  }
  return isBehind;
}

/** Nobody knows yet which tasks such a job will have, and so which of its files are made again. */
async function outputsOfDeferredJobs(analysis: Analysis): Promise<LaterRead[]> {
  const { tasks, unmatched, run, leftovers, listing, reasons } = analysis;
  const deferred = new Set(tasks.deferred.map(({ name }) => name));
  const attempts = unmatched.filter(({ array }) => deferred.has(array.job));
  const reads = attempts.length > 0 ? globReads(analysis, reasons) : [];
  if (reads.length === 0) return [];
  const makers = new Map<string, string>();
  for (const attempt of attempts) {
    const { result } = outputHistory(attempt, run.records);
    const { paths = [], stay } = result ? await leftovers.outputsOf(result) : {};
    for (const path of stay ? [] : paths)
      makers.set(tasks.outputIndex.canonical(path), taskIdOf(attempt));
  }
  return reads.flatMap((read) =>
    listing.expand(read.glob).flatMap((match) => {
      const { job, task } = read.reader;
      const path = withFoldersAbove(tasks.outputIndex.canonical(match)).find((each) =>
        makers.has(each),
      );
      if (!path || tasks.outputIndex.ownerOf(path) || watchOf(analysis, job).isIgnored(task, path))
        return [];
      const taskId = makers.get(path)!;
      return isBelow(analysis, job, jobOf(taskId)) ? { ...read, path, taskId } : [];
    }),
  );
}
