import { resolve } from "node:path";
import { JobGraph } from "../pipeline/job-graph.js";
import type { Job, Pipeline, Resources } from "../pipeline/model.js";
import { problemAt } from "../pipeline/place.js";
import { namesOf, usesOf, type VarReference, withoutAllPrefix } from "../pipeline/references.js";
import { InputError, type Problem } from "../system/errors.js";
import { ignoreInEarlierAttempts } from "./fingerprint.js";
import { type ExpandContext, makeJob } from "./job-tasks.js";
import { checkSheets } from "./sheets/checks.js";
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
  const jobGraph = new JobGraph(withSheetNeeds(pipeline, variables));
  const { order } = jobGraph;
  const deferred = new Map<string, DeferredJob>();
  const belowSheet = new Map<string, string[]>();
  const awaited = new Map<string, Set<string>>();
  const producers = new Set(
    pipeline.sources.flatMap((source) => ("after" in source ? (source.after ?? []) : [])),
  );
  const declared = new Set(pipeline.sources.flatMap(namesOf));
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
      for (const { name, at } of unknown) context.report(at, ...variables.explain(name));
    // The `after` jobs that end before this job's tasks are made. Only their variables reach its
    // scripts, so the job gets the same variables before and after they are read.
    const waitsFor = new Set(
      job.needs.flatMap((need) => [
        ...(producers.has(need.job) ? [need.job] : []),
        ...(awaited.get(need.job) ?? []),
      ]),
    );
    const names = uses.map(({ name }) => withoutAllPrefix(name));
    // A job that has needs also waits for a variable that `vars` derives from a run-time sheet.
    for (const name of job.needs.length > 0 ? names.filter((name) => declared.has(name)) : []) {
      for (const producer of variables.producersOf(name)) {
        if (byName.has(producer) || deferred.has(producer)) waitsFor.add(producer);
      }
    }
    if (waitsFor.size > 0) awaited.set(job.name, waitsFor);
    const pending = names.flatMap((name) => variables.pending.get(name) ?? []);
    const after = new Set([
      ...(uses.length < all.length ? sheets : []),
      ...pending.filter((producer) => waitsFor.has(producer)),
      ...job.needs.flatMap((need) => deferred.get(need.job)?.after ?? []),
    ]);
    if (after.size > 0) deferred.set(job.name, { name: job.name, job, after: [...after] });
    if (after.size > 0 || unknown.length > 0) continue;
    const isScriptsOwn = ({ name, kind }: VarReference): boolean =>
      kind === "script" &&
      variables.producersOf(withoutAllPrefix(name)).some((producer) => !waitsFor.has(producer));
    const ready = uses.filter((use) => !isScriptsOwn(use));
    if (ready.some(({ name }) => variables.pending.has(withoutAllPrefix(name)))) continue;
    const tasks = makeJob(job, ready, size, context);
    if (tasks) {
      byName.set(job.name, tasks);
      const own = uses.filter(isScriptsOwn).map(({ name }) => name);
      ignoreInEarlierAttempts(tasks.fingerprint.recipe, own);
    }
    size += tasks?.taskIndex.size ?? 0;
  }
  const jobs = [...byName.values()];
  if (options.checkOutputsIn !== undefined) checkOutputs(jobs, options.checkOutputsIn, context);
  problems.push(...checkSheets(order, context, options));
  const inOrder = sortProblems(problems, pipeline.file);
  if (inOrder.some(({ severity }) => severity === "error")) throw new InputError(inOrder);
  return {
    pipeline,
    jobGraph,
    order,
    jobs,
    byName,
    deferred: [...deferred.values()],
    size,
    warnings: inOrder,
  };
}

/** A job that uses a column of a run-time sheet needs the job that writes it. The loader cannot know the columns. */
function withSheetNeeds({ jobs, sources }: Pipeline, variables: Variables): Job[] {
  const producers = sources.flatMap((source) =>
    source.kind === "sheet" && source.after ? [source.after] : [],
  );
  if (producers.length === 0) return jobs;
  const graph = new JobGraph(jobs);
  const above = new Map(producers.map((producer) => [producer, graph.withAncestors([producer])]));
  return jobs.map((job) => {
    const wanted = usesOf(job).flatMap(({ name, kind }) => {
      if (kind === "script") return [];
      const plain = withoutAllPrefix(name);
      if (!variables.knows(plain))
        return [...variables.unreadSheets]
          .filter((producer) => !above.get(producer)?.has(job.name))
          .slice(-1);
      return variables.producersOf(plain);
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
