// Expands a pipeline into tasks, in three passes:
//
// 1. Rows and paths. Each job gets its tasks, their files and the needs that the pipeline writes.
// 2. Edges. A file that one task names and another makes adds a need.
// 3. Order and numbers. With all needs known, the jobs are sorted and their tasks numbered.

import { problemAt } from "../pipeline/diagnostics.js";
import { checkGroups, JobGraph } from "../pipeline/job-graph.js";
import type { Job, Pipeline, Resources } from "../pipeline/model.js";
import {
  fileNamesOf,
  namesOf,
  usesOf,
  type VarReference,
  withoutAllPrefix,
} from "../pipeline/references.js";
import { bashScriptsOf } from "../pipeline/script.js";
import { InputError, type Problem } from "../system/errors.js";
import { usesInCalledScripts } from "./called-scripts.js";
import { checkClashes, checkScripts, checkSpelling } from "./checks.js";
import { addEnvironments } from "./conda.js";
import { findEdges } from "./edges.js";
import { isMixed } from "./files.js";
import { ignoreInEarlierAttempts } from "./fingerprint.js";
import { addGathers } from "./gathers.js";
import { addImpliedNeeds, sortWithinJobs } from "./implied-needs.js";
import { type ExpandContext, makeJob, type Report } from "./job-tasks.js";
import { checkRemovals } from "./output-guards.js";
import { dropOwnOutputs, OutputIndex } from "./output-index.js";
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
  /** Set if an earlier release accepted the pipeline. Its run must finish, whatever this refuses. */
  isOfEarlierRelease?: boolean;
}

/** A pipeline's tasks. Throws InputError with every problem, if one is an error. */
export async function expand(
  pipeline: Pipeline,
  options: ExpandOptions,
  places: ExpandContext["places"] = new Map(),
): Promise<TaskGraph> {
  const { workdir } = options.reader;
  const variables = await Variables.read(pipeline, options, options.earlier?.hasErrors ?? false);
  const problems = [...(options.earlier?.problems ?? []), ...variables.problems];
  const report: Report = (at, message, hint, severity) =>
    void problems.push(problemAt(pipeline, at, message, hint, severity));
  const made = new Map<string, JobTasks>();
  const refuses = makesRefusals(options);
  const refuse: Report = refuses ? report : () => {};
  if (refuses) problems.push(...variables.refusals);
  const context = {
    pipeline,
    variables,
    defaults: options.defaults,
    workdir,
    reader: options.reader,
    made,
    places,
    report,
    refuse,
  };

  const written = new JobGraph(withSheetNeeds(pipeline, variables));
  const waiting = makeJobs(written.order, made, context);
  const allOutputs = new OutputIndex([...made.values()], workdir);
  // Only the tasks' paths show which matches of a glob are outputs. Each round has fewer matches.
  if (dropOwnOutputs(allOutputs, written, context, options.reader))
    return expand(pipeline, options);

  const edges = findEdges(written, allOutputs, new Set(waiting.keys()), context);
  // A task that reads the output of a later row of its own job changes the job's numbers.
  const reordered = sortWithinJobs(edges, context);
  if (reordered.size > 0) return expand(pipeline, options, reordered);
  const jobGraph = addImpliedNeeds(written, edges, context);

  const { jobs, deferred, size } = numberTasks(jobGraph.order, made, waiting);
  const graph: TaskGraph = {
    pipeline,
    jobGraph,
    order: jobGraph.order,
    jobs,
    byName: new Map(jobs.map((job) => [job.name, job])),
    deferred,
    size,
    singleValue: (name) => {
      const table = variables.tables.get(name);
      return table?.scalar ? table.column(name)[0] : undefined;
    },
    outputIndex: jobs.length === made.size ? allOutputs : new OutputIndex(jobs, workdir),
    runTimeGlobs: variables.runTimeGlobs,
    globMatches: variables.globMatches,
    conda: new Map(),
    warnings: [],
  };
  for (const job of jobs) addGathers(job, graph.outputIndex, context);
  addEnvironments(graph, options.reader, report);

  checkGroups(graph.order, options.defaults.seconds !== undefined, refuse);
  // After another error, a job may lack its parents' files and rows through no fault of its script.
  const isComplete = jobs.length + deferred.length === pipeline.jobs.length;
  if (refuses && isComplete) for (const job of jobs) checkScripts(job, context);
  // A follow-up job, or a colleague's `status`, does not have the submitter's environment.
  if (isBeingSubmitted(options) && !variables.hasErrors && variables.unreadSheets.size === 0) {
    for (const job of graph.order) checkSpelling(job, context, options.reader.sheets);
  }
  if (options.checkOutputsIn !== undefined) {
    checkClashes(graph, context);
    checkRemovals(graph, variables, options.checkOutputsIn, report, options.isOfEarlierRelease);
  }
  problems.push(...checkSheets(graph.order, context, { ...options, skipsRefusals: !refuses }));
  graph.warnings = sortProblems(problems, pipeline);
  if (graph.warnings.some(({ severity }) => severity === "error")) {
    throw new InputError(graph.warnings);
  }
  return graph;
}

function isBeingSubmitted({ checkOutputsIn, reader }: ExpandOptions): boolean {
  return checkOutputsIn !== undefined && !reader.isFrozen;
}

/**
 * What a submit has accepted is not judged again, so a run of an earlier release opens whatever this
 * one refuses. Values that a job has just made have not been judged yet.
 */
function makesRefusals(options: ExpandOptions): boolean {
  if (options.isOfEarlierRelease) return false;
  return isBeingSubmitted(options) || options.reader.hasReadAfterJob;
}

/**
 * Adds to `made` each job whose variables are known. Returns the others, each with the `after` jobs
 * that must end first. `order` has parents first.
 */
function makeJobs(
  order: Job[],
  made: Map<string, JobTasks>,
  context: ExpandContext & Pick<ExpandOptions, "reader">,
): Map<string, string[]> {
  const { variables, report } = context;
  const waits = new ProducerWaits(context);
  let size = 0;
  for (const job of order) {
    const { uses, unknown } = splitUses(job, variables);
    const passedOn = usesInCalledScripts(job, uses, context);
    const bare = usesInArithmetic(job, [...uses, ...passedOn], variables);
    uses.push(...passedOn, ...bare);
    const { unreadSheets, producers, isDeferred } = waits.add(job, uses, unknown.length > 0);
    // In a script, a name that is no variable of the pipeline may be the script's own.
    const mistakes = unknown.filter(({ kind }) => kind !== "script");
    if (unreadSheets.length === 0 && !variables.hasErrors) {
      for (const { name, at } of mistakes) report(at, ...variables.explain(name));
    }
    if (isDeferred || mistakes.length > 0) continue;

    // So may a name that is read after a job which this one does not wait for. The job then gets
    // the same variables before and after that is read.
    const isScriptsOwn = ({ name, kind }: VarReference): boolean =>
      kind === "script" &&
      variables.producersOf(withoutAllPrefix(name)).some((producer) => !producers.has(producer));
    const received = uses.filter((use) => !isScriptsOwn(use));
    if (received.some(({ name }) => variables.pending.has(withoutAllPrefix(name)))) continue;
    const tasks = makeJob(job, received, size, context);
    if (!tasks) continue;
    made.set(job.name, tasks);
    size += tasks.taskIndex.size;
    for (const { name, at } of passedOn.filter((use) => tasks.unset.includes(use.name))) {
      const [message, hint] = tasks.scope.describeConflict(name)!;
      context.refuse(at, `${message}, and a script that it calls uses $${name}`, hint);
    }
    const mixed = tasks.namedFiles.filter(isMixed);
    const ignored = [...uses.filter(isScriptsOwn), ...passedOn, ...bare, ...mixed];
    ignoreInEarlierAttempts(
      tasks.fingerprint.recipe,
      ignored.map(({ name }) => name),
    );
  }
  return waits.deferred;
}

function splitUses(job: Job, variables: Variables): Record<"uses" | "unknown", VarReference[]> {
  const uses: VarReference[] = [];
  const unknown: VarReference[] = [];
  for (const use of [...usesOf(job), ...wordsOf(job)]) {
    const isKnown = variables.knows(use.kind === "rows" ? use.name : withoutAllPrefix(use.name));
    (isKnown ? uses : unknown).push(use);
  }
  return { uses, unknown };
}

/** The variables that a script names only as the `n` of `$((n + 1))`, and does not set itself. */
function usesInArithmetic(job: Job, known: VarReference[], variables: Variables): VarReference[] {
  if (!`${job.setup?.text} ${job.run.text}`.includes("((")) return [];
  const scripts = bashScriptsOf(job).map(({ script }) => script);
  const received = known.filter(({ kind }) => /^(script|text|paths)$/.test(kind));
  const has = new Set([...fileNamesOf(job), ...job.each, ...received].map(({ name }) => name));
  for (const [name] of job.env) has.add(name);
  const names = scripts.flatMap(({ uses }) =>
    uses.flatMap(({ name, form }) => (form === "arithmetic" ? name : [])),
  );
  return [...new Set(names)]
    .filter((name) => variables.knows(name) && !has.has(name))
    .filter((name) => !scripts.some(({ assigned }) => assigned.has(name)))
    .map((name) => ({ name, at: job.run.at, kind: "script" }));
}

/** Another language, or a query of `$FLOW_VALUES`, names a variable with no dollar sign. */
function wordsOf(job: Job): VarReference[] {
  const { at, text, interpreter } = job.run;
  if (!interpreter && !/\bFLOW_VALUES\b/.test(text)) return [];
  const words = new Set(text.match(/\b[a-z][a-z0-9_]*\b/g));
  for (const { name } of fileNamesOf(job)) words.delete(name);
  return [...words].map((name) => ({ name, at, kind: "script" }));
}

/** How a job stands to the producers: the jobs that a variable's `after` names. */
interface Waits {
  /** The producers above it whose sheets have not been read, so that any name may be a column. */
  unreadSheets: string[];
  /** The producers that end before its tasks start. */
  producers: Set<string>;
  isDeferred: boolean;
}

/** Decides which jobs are deferred. Jobs must be added parents first. */
class ProducerWaits {
  /** For each deferred job, the producers that must end before its tasks are known. */
  readonly deferred = new Map<string, string[]>();
  readonly #byJob = new Map<string, Waits>();
  readonly #context: ExpandContext;
  readonly #producers: Set<string>;
  /** The variables that `vars` names, which a sheet's columns are not. */
  readonly #declared: Set<string>;

  constructor(context: ExpandContext) {
    const { sources } = context.pipeline;
    this.#context = context;
    this.#producers = new Set(sources.flatMap((one) => ("after" in one && one.after) || []));
    this.#declared = new Set(sources.flatMap(namesOf));
  }

  add(job: Job, uses: VarReference[], hasUnknownName: boolean): Waits {
    const { variables } = this.#context;
    const parents = job.needs.map((need) => need.job);
    const sheets = parents.flatMap((parent) =>
      variables.unreadSheets.has(parent) ? [parent] : this.#byJob.get(parent)!.unreadSheets,
    );
    const names = uses.map(({ name }) => withoutAllPrefix(name));
    const producers = this.#producersAbove(parents, names);
    const pending = names.flatMap((name) => variables.pending.get(name) ?? []);
    const after = new Set([
      ...(hasUnknownName ? sheets : []),
      ...pending.filter((producer) => producers.has(producer)),
      ...parents.flatMap((parent) => this.deferred.get(parent) ?? []),
    ]);
    if (after.size > 0) this.deferred.set(job.name, [...after]);
    const waits = { unreadSheets: [...new Set(sheets)], producers, isDeferred: after.size > 0 };
    this.#byJob.set(job.name, waits);
    return waits;
  }

  #producersAbove(parents: string[], names: string[]): Set<string> {
    const { variables, made } = this.#context;
    const above = parents.flatMap((parent) => [
      ...(this.#producers.has(parent) ? [parent] : []),
      ...this.#byJob.get(parent)!.producers,
    ]);
    // A job that has needs also waits for a variable that `vars` derives from a run-time sheet.
    const derived = names
      .filter((name) => parents.length > 0 && this.#declared.has(name))
      .flatMap((name) => variables.producersOf(name))
      .filter((producer) => made.has(producer) || this.deferred.has(producer));
    return new Set([...above, ...derived]);
  }
}

/** A job whose files imply the need of a deferred job is deferred too. */
function numberTasks(
  order: Job[],
  made: ReadonlyMap<string, JobTasks>,
  waiting: ReadonlyMap<string, string[]>,
): Pick<TaskGraph, "jobs" | "deferred" | "size"> {
  const jobs: JobTasks[] = [];
  const deferred = new Map<string, DeferredJob>();
  let size = 0;
  for (const job of order) {
    const { name, needs } = job;
    const inherited = needs.flatMap((need) => deferred.get(need.job)?.after ?? []);
    const after = [...new Set([...(waiting.get(name) ?? []), ...inherited])];
    const tasks = made.get(name);
    if (after.length > 0) deferred.set(name, { name, job, after });
    else if (tasks) {
      tasks.offset = size;
      size += tasks.taskIndex.size;
      jobs.push(tasks);
    }
  }
  return { jobs, deferred: [...deferred.values()], size };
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
