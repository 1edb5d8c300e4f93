// Finds which outputs of a job the sources with `after: JOB` may read.
import type { Template } from "../pipeline/model.js";
import type { PerTask } from "./scope.js";
import type { JobTasks, TaskGraph } from "./task-graph.js";

/**
 * Undefined if no source is read after the job. A path is compared only up to its first wildcard,
 * so this may give too many outputs, but never too few.
 */
export function outputsReadBySources(
  { pipeline, outputIndex }: TaskGraph,
  job: JobTasks,
): PerTask<string[]> | undefined {
  const starts = pipeline.sources.flatMap((source) => {
    if (!("after" in source) || source.after !== job.name) return [];
    const isGlob = source.kind === "glob";
    return job.scope.text(fixedStart(isGlob ? source.pattern : source.file, isGlob, job));
  });
  if (starts.length === 0) return undefined;
  function overlaps(start: string, output: string): boolean {
    const from = outputIndex.canonical(start);
    const path = outputIndex.canonical(output);
    return start === "" || from === "." || path.startsWith(from) || from.startsWith(`${path}/`);
  }
  return (task) =>
    job.outputs(task).filter((output) => starts.some((start) => overlaps(start(task), output)));
}

/** A path up to its first wildcard, or its first variable that has no one value in a task. */
function fixedStart({ at, literals, names }: Template, isGlob: boolean, job: JobTasks): Template {
  for (const [n, literal] of literals.entries()) {
    const special = isGlob ? literal.search(/[\\*?[{(!+@]/) : -1;
    const name = names[n];
    if (special < 0 && name !== undefined && job.scope.hasOneValue(name)) continue;
    const last = special < 0 ? literal : literal.slice(0, special);
    return { at, literals: [...literals.slice(0, n), last], names: names.slice(0, n) };
  }
  return { at, literals, names };
}
