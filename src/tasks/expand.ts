import { resolve } from "node:path";
import { sortJobs } from "../pipeline/job-graph.js";
import type { Job, Pipeline, Resources } from "../pipeline/model.js";
import { problemAt } from "../pipeline/place.js";
import { usesOf, withoutAllPrefix } from "../pipeline/references.js";
import { InputError, type Problem } from "../system/errors.js";
import { type ExpandContext, makeJob } from "./job-tasks.js";
import { type DeferredJob, forEachTask, type JobTasks, type TaskGraph } from "./task-graph.js";
import { type ReadContext, Variables } from "./variables.js";

export interface ExpandOptions extends ReadContext {
  /** The site's. */
  defaults: Resources;
  /** What the loader found, to be reported in the same pass. */
  earlier?: { problems: Problem[]; hasErrors: boolean };
  /** Also check that no two tasks have one output. Relative paths start here. */
  checkOutputsIn?: string;
}

/** A pipeline's tasks. Throws InputError with every problem, if one is an error. */
export async function expand(pipeline: Pipeline, options: ExpandOptions): Promise<TaskGraph> {
  const variables = await Variables.read(pipeline, options, options.earlier?.hasErrors ?? false);
  const problems = [...(options.earlier?.problems ?? []), ...variables.problems];
  const byName = new Map<string, JobTasks>();
  const context: ExpandContext = {
    variables,
    defaults: options.defaults,
    made: byName,
    report: (at, message, hint, severity) =>
      void problems.push(problemAt(pipeline, at, message, hint, severity)),
  };
  const order = sortJobs({ ...pipeline, jobs: withSheetNeeds(pipeline, variables) });
  const deferred = new Map<string, DeferredJob>();
  const belowSheet = new Map<string, string[]>();
  let size = 0;
  for (const job of order) {
    const sheets = job.needs.flatMap((need) =>
      variables.unreadSheets.has(need.job) ? [need.job] : (belowSheet.get(need.job) ?? []),
    );
    if (sheets.length > 0) belowSheet.set(job.name, [...new Set(sheets)]);
    const all = usesOf(job);
    const known = (name: string, kind: string): boolean =>
      variables.knows(kind === "rows" ? name : withoutAllPrefix(name));
    const uses = all.filter(({ name, kind }) => known(name, kind));
    const unknown = all.filter(({ name, kind }) => kind !== "script" && !known(name, kind));
    if (sheets.length === 0 && !variables.hasErrors)
      for (const { name, at } of unknown) context.report(at, variables.unknown(name));
    // A script above the job that makes a variable can only mean one of its own.
    const waiting =
      job.needs.length === 0
        ? []
        : uses.flatMap(({ name }) => variables.pending.get(withoutAllPrefix(name)) ?? []);
    const after = new Set([
      ...(uses.length < all.length ? sheets : []),
      ...waiting.filter((name) => byName.has(name) || deferred.has(name)),
      ...job.needs.flatMap((need) => deferred.get(need.job)?.after ?? []),
    ]);
    if (after.size > 0) deferred.set(job.name, { name: job.name, job, after: [...after] });
    if (after.size > 0 || unknown.length > 0) continue;
    const ready = uses.filter(
      ({ name, kind }) =>
        kind !== "script" || isAvailable(withoutAllPrefix(name), variables, byName),
    );
    if (ready.some(({ name }) => variables.pending.has(withoutAllPrefix(name)))) continue;
    const tasks = makeJob(job, ready, size, context);
    if (tasks) byName.set(job.name, tasks);
    size += tasks?.taskIndex.size ?? 0;
  }
  const jobs = [...byName.values()];
  if (options.checkOutputsIn !== undefined) checkOutputs(jobs, options.checkOutputsIn, context);
  const inOrder = sortProblems(problems, pipeline.file);
  if (inOrder.some(({ severity }) => severity === "error")) throw new InputError(inOrder);
  return {
    pipeline,
    order,
    jobs,
    byName,
    deferred: [...deferred.values()],
    size,
    warnings: inOrder,
  };
}

function isAvailable(
  name: string,
  variables: Variables,
  made: ReadonlyMap<string, JobTasks>,
): boolean {
  const producer = variables.producedBy.get(name);
  return producer === undefined ? !variables.pending.has(name) : made.has(producer);
}

/** A job that uses a column of a run-time sheet needs the job that writes it. The loader cannot know the columns. */
function withSheetNeeds({ jobs, sources }: Pipeline, variables: Variables): Job[] {
  const producers = sources.flatMap((source) =>
    source.kind === "sheet" && source.after ? [source.after] : [],
  );
  if (producers.length === 0) return jobs;
  const byName = new Map(jobs.map((job) => [job.name, job]));
  const above = new Map(
    producers.map((producer) => {
      const names = new Set([producer]);
      for (const name of names)
        for (const need of byName.get(name)?.needs ?? []) names.add(need.job);
      return [producer, names];
    }),
  );
  return jobs.map((job) => {
    const wanted = usesOf(job).flatMap(({ name, kind }) => {
      if (kind === "script") return [];
      const plain = withoutAllPrefix(name);
      if (!variables.knows(plain))
        return [...variables.unreadSheets]
          .filter((producer) => !above.get(producer)?.has(job.name))
          .slice(-1);
      return variables.pending.get(plain) ?? variables.producedBy.get(plain) ?? [];
    });
    const added = [...new Set(wanted)].filter(
      (producer) =>
        above.get(producer)?.has(job.name) === false &&
        !job.needs.some((need) => need.job === producer),
    );
    return {
      ...job,
      needs: [
        ...job.needs,
        ...added.map((producer) => ({ at: job.at, job: producer, always: false, all: false })),
      ],
    };
  });
}

function checkOutputs(jobs: JobTasks[], workdir: string, { report }: ExpandContext): void {
  const owners = new Map<string, number>();
  const inside = `${workdir}/`;
  const canonical = (path: string): string => {
    if (!/^\/|(^|\/)\.\.?(\/|$)|\/\/|\/$/.test(path)) return path;
    const full = resolve(workdir, path);
    return full.startsWith(inside) ? full.slice(inside.length) : full;
  };
  for (const job of jobs.filter(({ job }) => job.outputs.length > 0)) {
    let reported = false;
    forEachTask(job, (task) => {
      for (const path of job.outputs(task)) {
        const key = canonical(path);
        const owner = owners.get(key) ?? job.offset + task;
        owners.set(key, owner);
        if (owner === job.offset + task || reported) continue;
        reported = true;
        const other = jobs.findLast(({ offset }) => offset <= owner)!;
        const hint = other === job ? `Put each variable of "each" in the path.` : undefined;
        report(
          job.job.outputs[0]!.at,
          `${other.taskIndex.id(owner - other.offset)} and ${job.taskIndex.id(task)} both have the output ${path}`,
          hint,
        );
      }
    });
  }
}

/** In the order of the file. A mistake in `defaults` is found once for each job, and said once. */
function sortProblems(problems: Problem[], file: string): Problem[] {
  const distinct = new Map(
    problems.map((problem) => [JSON.stringify([problem.place, problem.message]), problem]),
  );
  const line = ({ place }: Problem): number => (place?.file === file ? (place.line ?? 0) : 0);
  return [...distinct.values()].sort((a, b) => line(a) - line(b));
}
