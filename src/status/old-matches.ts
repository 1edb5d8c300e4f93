// Finds the matches of a run-time glob that its `after` job cannot have written this time.
import { forEachTask, type JobTasks } from "../tasks/task-graph.js";
import type { Analysis } from "./analysis.js";

/** The submitting host's clock and the file server's may differ by this much. */
const CLOCK_SLACK_SECONDS = 1;

/** One sentence for each glob that has such matches. */
export function oldMatches(analysis: Analysis): string[] {
  const { tasks, files } = analysis;
  return tasks.runTimeGlobs.flatMap(({ name, job, matches }) => {
    const submittedAt = firstSubmitTime(analysis, tasks.byName.get(job)!);
    const isOld = (path: string): boolean =>
      (files.stat(path)?.seconds ?? Infinity) < submittedAt - CLOCK_SLACK_SECONDS;
    const old = matches.filter(isOld);
    if (old.length === 0) return [];
    const others = old.length > 1 ? ` (and ${old.length - 1} more)` : "";
    return [
      `the glob "${name}" matches ${old[0]}${others}, ` +
        `which is older than the attempts of "${job}".\n` +
        "If it is left from an earlier run, " +
        `give "${job}" that folder as an output, with "fresh: true".`,
    ];
  });
}

/** When the oldest of the job's latest attempts was submitted. 0 if one of them was accepted. */
function firstSubmitTime({ latest }: Analysis, job: JobTasks): number {
  let first = job.count === 0 ? 0 : Infinity;
  forEachTask(job, (task) => {
    const array = latest.arrayOf(job.offset + task);
    if (array) first = Math.min(first, array.kind === "tasks" ? array.step.header.startedAt : 0);
  });
  return first === Infinity ? 0 : first;
}
