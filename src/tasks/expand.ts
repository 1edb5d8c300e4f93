// Expands a pipeline into tasks.
import { checkGroups } from "../pipeline/groups.js";
import { JobGraph } from "../pipeline/job-graph.js";
import type { Job, Pipeline, Resources } from "../pipeline/model.js";
import { problemAt } from "../pipeline/place.js";
import { namesOf, usesOf, type VarReference, withoutAllPrefix } from "../pipeline/references.js";
import { InputError, type Problem } from "../system/errors.js";
import { checkFiles } from "./file-checks.js";
import { ignoreInEarlierAttempts } from "./fingerprint.js";
import { type ExpandContext, makeJob } from "./job-tasks.js";
import { OutputIndex } from "./output-index.js";
import { checkRemovals } from "./removal-guards.js";
import { checkSheets } from "./sheets/checks.js";
import type { DeferredJob, JobTasks, TaskGraph } from "./task-graph.js";
import { type ReadContext, Variables } from "./variables.js";

export interface ExpandOptions extends ReadContext {
  /** The site's. */
  defaults: Resources;
  /** What the loader found, to be reported in the same pass. */
  earlier?: { problems: Problem[]; hasErrors: boolean };
  /** The work directory, if the checks of every task's files are wanted too. */
  checkOutputsIn?: string;
}

/** A pipeline's tasks. Throws InputError with every problem, if one is an error. */
export async function expand(pipeline: Pipeline, options: ExpandOptions): Promise<TaskGraph> {
  const variables = await Variables.read(pipeline, options, options.earlier?.hasErrors ?? false);
  const problems = [...(options.earlier?.problems ?? []), ...variables.problems];
  const byName = new Map<string, JobTasks>();
  const context: ExpandContext = {
    pipeline,
    variables,
    defaults: options.defaults,
    made: byName,
    report: (at, message, hint, severity) =>
      void problems.push(problemAt(pipeline, at, message, hint, severity)),
  };
  const jobGraph = new JobGraph(withSheetNeeds(pipeline, variables));
  const { order } = jobGraph;
  checkGroups(order, options.defaults.seconds !== undefined, context.report);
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
  const graph: TaskGraph = {
    pipeline,
    jobGraph,
    order,
    jobs,
    byName,
    deferred: [...deferred.values()],
    size,
    singleValue: (name) => {
      const table = variables.tables.get(name);
      return table?.scalar ? table.column(name)[0] : undefined;
    },
    outputIndex: new OutputIndex(jobs, options.reader.workdir),
    runTimeGlobs: variables.runTimeGlobs,
    warnings: [],
  };
  if (options.checkOutputsIn !== undefined) {
    checkFiles(graph, context.report);
    checkRemovals(graph, variables, options.checkOutputsIn, context.report);
  }
  problems.push(...checkSheets(order, context, options));
  graph.warnings = sortProblems(problems, pipeline);
  if (graph.warnings.some(({ severity }) => severity === "error")) {
    throw new InputError(graph.warnings);
  }
  return graph;
}

/**
 * A job that uses a column of a run-time sheet needs the job that writes it. The loader cannot know
 * the columns.
 */
function withSheetNeeds({ sources }: Pipeline, variables: Variables): Job[] {
  const jobs = variables.jobs();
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

/**
 * In the order of the files and their lines. A mistake in `defaults` is found once for each job,
 * and said once.
 */
function sortProblems(problems: Problem[], { file, files = [] }: Pipeline): Problem[] {
  const distinct = new Map(
    problems.map((problem) => [JSON.stringify([problem.place, problem.message]), problem]),
  );
  const order = [file, ...files.map((extra) => extra.file)];
  // Problems in other files, such as sheets, come first and keep their order.
  const fileOf = ({ place }: Problem): number => order.indexOf(place?.file ?? "");
  const lineOf = (problem: Problem): number =>
    fileOf(problem) < 0 ? 0 : (problem.place?.line ?? 0);
  return [...distinct.values()].sort((a, b) => fileOf(a) - fileOf(b) || lineOf(a) - lineOf(b));
}
