import { resolve } from "node:path";
import { plainName, usesOf } from "../pipeline/references.js";
import type { Job, Pipeline, Resources } from "../pipeline/model.js";
import { sortJobs } from "../pipeline/job-graph.js";
import { problemAt } from "../pipeline/place.js";
import { InputError, type Problem } from "../system/errors.js";
import { makeJob, type Workbench } from "./job-tasks.js";
import { forEachTask, type JobTasks, type Tasks, type UncountedJob } from "./task-graph.js";
import { type Surroundings, Variables } from "./variables.js";

export interface ExpandOptions extends Surroundings {
  /** The site's. */
  defaults: Resources;
  /** What the loader found, to be reported in the same pass. */
  earlier?: { problems: Problem[]; unsound: boolean };
  /** Also check that no two tasks have one output. Relative paths start here. */
  checkOutputsIn?: string;
}

/** A pipeline's tasks. Throws InputError with every problem, if one is an error. */
export async function expand(pipeline: Pipeline, options: ExpandOptions): Promise<Tasks> {
  const variables = await Variables.read(pipeline, options, options.earlier?.unsound ?? false);
  const problems = [...(options.earlier?.problems ?? []), ...variables.problems];
  const byName = new Map<string, JobTasks>();
  const bench: Workbench = {
    variables,
    defaults: options.defaults,
    made: byName,
    report: (at, message, hint, severity) => void problems.push(problemAt(pipeline, at, message, hint, severity)),
  };
  const order = sortJobs({ ...pipeline, jobs: withSheetNeeds(pipeline, variables) });
  const uncounted = new Map<string, UncountedJob>();
  const belowSheet = new Map<string, string[]>();
  let size = 0;
  for (const job of order) {
    const sheets = job.needs.flatMap((need) =>
      variables.unreadSheets.has(need.job) ? [need.job] : (belowSheet.get(need.job) ?? []),
    );
    if (sheets.length > 0) belowSheet.set(job.name, [...new Set(sheets)]);
    const all = usesOf(job);
    const known = (name: string, kind: string): boolean => variables.knows(kind === "rows" ? name : plainName(name));
    const uses = all.filter(({ name, kind }) => known(name, kind));
    const unknown = all.filter(({ name, kind }) => kind !== "script" && !known(name, kind));
    if (sheets.length === 0 && !variables.unsound)
      for (const { name, at } of unknown) bench.report(at, variables.unknown(name));
    // A script above the job that makes a variable can only mean one of its own.
    const waiting =
      job.needs.length === 0 ? [] : uses.flatMap(({ name }) => variables.pending.get(plainName(name)) ?? []);
    const after = new Set([
      ...(uses.length < all.length ? sheets : []),
      ...waiting.filter((name) => byName.has(name) || uncounted.has(name)),
      ...job.needs.flatMap((need) => uncounted.get(need.job)?.after ?? []),
    ]);
    if (after.size > 0) uncounted.set(job.name, { name: job.name, job, after: [...after] });
    if (after.size > 0 || unknown.length > 0) continue;
    const ready = uses.filter(({ name, kind }) => kind !== "script" || isAvailable(plainName(name), variables, byName));
    if (ready.some(({ name }) => variables.pending.has(plainName(name)))) continue;
    const tasks = makeJob(job, ready, size, bench);
    if (tasks) byName.set(job.name, tasks);
    size += tasks?.space.size ?? 0;
  }
  const jobs = [...byName.values()];
  if (options.checkOutputsIn !== undefined) checkOutputs(jobs, options.checkOutputsIn, bench);
  const inOrder = sortProblems(problems, pipeline.file);
  if (inOrder.some(({ severity }) => severity === "error")) throw new InputError(inOrder);
  return { pipeline, order, jobs, byName, uncounted: [...uncounted.values()], size, warnings: inOrder };
}

function isAvailable(name: string, variables: Variables, made: ReadonlyMap<string, JobTasks>): boolean {
  const maker = variables.madeBy.get(name);
  return maker === undefined ? !variables.pending.has(name) : made.has(maker);
}

/** A job that uses a column of a run-time sheet needs the job that writes it. The loader cannot know the columns. */
function withSheetNeeds({ jobs, sources }: Pipeline, variables: Variables): Job[] {
  const makers = sources.flatMap((source) => (source.kind === "sheet" && source.after ? [source.after] : []));
  if (makers.length === 0) return jobs;
  const byName = new Map(jobs.map((job) => [job.name, job]));
  const above = new Map(
    makers.map((maker) => {
      const names = new Set([maker]);
      for (const name of names) for (const need of byName.get(name)?.needs ?? []) names.add(need.job);
      return [maker, names];
    }),
  );
  return jobs.map((job) => {
    const wanted = usesOf(job).flatMap(({ name, kind }) => {
      if (kind === "script") return [];
      const plain = plainName(name);
      if (!variables.knows(plain))
        return [...variables.unreadSheets].filter((maker) => !above.get(maker)?.has(job.name)).slice(-1);
      return variables.pending.get(plain) ?? variables.madeBy.get(plain) ?? [];
    });
    const added = [...new Set(wanted)].filter(
      (maker) => above.get(maker)?.has(job.name) === false && !job.needs.some((need) => need.job === maker),
    );
    return {
      ...job,
      needs: [...job.needs, ...added.map((maker) => ({ at: job.at, job: maker, always: false, all: false }))],
    };
  });
}

function checkOutputs(jobs: JobTasks[], workdir: string, { report }: Workbench): void {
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
          `${other.space.id(owner - other.offset)} and ${job.space.id(task)} both have the output ${path}`,
          hint,
        );
      }
    });
  }
}

/** In the order of the file. A mistake in `defaults` is found once for each job, and said once. */
function sortProblems(problems: Problem[], file: string): Problem[] {
  const distinct = new Map(problems.map((problem) => [JSON.stringify([problem.place, problem.message]), problem]));
  const line = ({ place }: Problem): number => (place?.file === file ? (place.line ?? 0) : 0);
  return [...distinct.values()].sort((a, b) => line(a) - line(b));
}
