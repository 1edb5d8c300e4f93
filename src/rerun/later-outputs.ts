// Finds the old outputs of later tasks that an earlier task's glob would match, as `res/*.tsv`
// matches the `res/top.tsv` that is made from it. A first run has none, so a rerun must not either.
import type { FileContext } from "../files/manifest.js";
import { remembered, watchOf } from "../files/watched.js";
import type { TaskRef } from "../status/task-states.js";
import type { Owner } from "../tasks/output-index.js";
import { forEachTask, type JobTasks, memoizeShared } from "../tasks/task-graph.js";
import { isRead, reachOfMentions } from "./leftover-readers.js";
import { outputsWithoutKeep } from "./leftovers.js";
import type { RunReasons } from "./policy.js";

export interface LaterOutput extends Owner {
  reader: TaskRef;
  glob: string;
}

/** Those that the globs of the tasks to run would match, whether or not their makers run too. */
export function matchedLaterOutputs(context: FileContext, reasons: RunReasons): LaterOutput[] {
  const { tasks, run } = context;
  if (!run.history.header) return [];
  const hasLaterTasks = (job: JobTasks): boolean =>
    job.serialPosition !== undefined || tasks.jobGraph.children(job.name).length > 0;
  return [...reasons.countByJob.keys()]
    .filter(hasLaterTasks)
    .flatMap((job) => matchedByJob(context, reasons, job));
}

function matchedByJob(context: FileContext, reasons: RunReasons, job: JobTasks): LaterOutput[] {
  const { tasks, latest, files } = context;
  const watch = watchOf(context, job);
  const inCode = reachOfMentions(watch.mentioned).globs;
  if (inCode.length + job.scriptGlobs.lists.length === 0) return [];
  const firstReaders = new Map<string, number>();
  forEachTask(job, (task) => {
    if (!reasons.of[job.offset + task]) return;
    const words = [...job.scriptGlobs.shared, ...job.scriptGlobs.of(task)].filter(isRead);
    for (const glob of [...words.map(({ path }) => path), ...inCode]) {
      remembered(firstReaders, glob, () => task);
    }
  });
  let below: Set<string> | undefined;
  const movable = new Map<number, Set<string>>();
  const isMovable = ({ job: maker, task, path }: Owner): boolean => {
    if (maker.job.fresh === false || !latest.of(maker.offset + task)) return false;
    const outputs = (): Set<string> => new Set(outputsWithoutKeep(tasks, maker, task));
    return remembered(movable, maker.offset + task, outputs).has(path);
  };
  return [...firstReaders].flatMap(([glob, task]) => {
    const isLater = (owner: Owner): boolean => {
      if (owner.job === job) return job.serialPosition !== undefined && owner.task !== task;
      below ??= tasks.jobGraph.withDescendants([job.name]);
      return below.has(owner.job.name);
    };
    return tasks.outputIndex
      .reachOf(glob)
      .sure.filter((owner) => isLater(owner) && isMovable(owner))
      .filter(({ path }) => files.exists(path) && !watch.isIgnored(task, path))
      .map((owner) => ({ ...owner, reader: { job, task }, glob }));
  });
}

/** Those whose makers are to run, or wait for a task that is. Any other is a result that holds. */
export function laterOutputsToMove(context: FileContext, reasons: RunReasons): LaterOutput[] {
  const matched = matchedLaterOutputs(context, reasons);
  if (matched.length === 0) return [];
  const isBehind = new Uint8Array(context.tasks.size);
  const hasOneBehind = memoizeShared(({ job, tasks }) =>
    tasks.some((task) => isBehind[job.offset + task]),
  );
  for (const job of context.tasks.jobs) {
    forEachTask(job, (task) => {
      const number = job.offset + task;
      if (reasons.of[number] || job.dependencies(task).some(hasOneBehind)) isBehind[number] = 1;
    });
  }
  const behind = matched.filter(({ job, task }) => isBehind[job.offset + task]);
  return [...new Map(behind.map((output) => [output.path, output])).values()];
}
