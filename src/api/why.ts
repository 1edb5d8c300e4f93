// `flow why`: what made a result, and from what. The answer comes from the run's records and from
// the pipeline as it was submitted. Today's pipeline only says whether the task would run again.
import { realpathSync } from "node:fs";
import { basename, dirname, isAbsolute, join, relative, resolve } from "node:path";
import { RunMonitor, type RunSnapshot } from "../engine/monitor.js";
import { noteText } from "../engine/notes.js";
import { pastOutputs } from "../engine/past-outputs.js";
import { isWithin } from "../files/disk.js";
import { inheritedVariables, manifestOf, wroteBy } from "../files/manifest.js";
import { remembered } from "../files/watched.js";
import { findTasksToRun } from "../rerun/reasons.js";
import { describeFailure } from "../status/attempt-state.js";
import { runHealth } from "../status/health.js";
import type { SchedulerProvider } from "../status/queue.js";
import type { TaskRef } from "../status/task-states.js";
import {
  type Attempt,
  attemptNumberOf,
  indexesIn,
  type JobArray,
  taskIdOf,
  taskIdsIn,
} from "../store/model.js";
import { DONE, readVersions } from "../store/records.js";
import { type Stamp, UNKNOWN_SIZE } from "../store/stamps.js";
import { addTo, groupBy } from "../system/collections.js";
import { InputError } from "../system/errors.js";
import { ifExists } from "../system/files.js";
import { existsNow } from "../system/shared-files.js";
import { matcher } from "../tasks/patterns.js";
import { findTask, jobNamedBy, select } from "../tasks/selector.js";
import { forEachTask, type JobTasks, memoizeShared, type TaskGraph } from "../tasks/task-graph.js";
import type { ChainLink, Listener, RecordedFile, Target, TaskRun, WhyResult } from "../types.js";
import { StatusBuilder, setAsideOf } from "./describe.js";
import { failureMessage } from "./failures.js";
import { endOfExecution, RunProgress, spread } from "./progress.js";
import { packagesOf, SubmittedPipelines, shown } from "./submitted.js";

/** Opening a file is slow on a cluster, so only this many records of one job's tasks are read. */
const MAX_OPENED = 500;

export async function why(
  target: Target,
  taskOrPath: string,
  listener: Listener = {},
  schedulers?: SchedulerProvider,
): Promise<WhyResult> {
  const monitor = await RunMonitor.open(target, { ...listener, pipeline: "current", schedulers });
  const snapshot = await monitor.snapshot({ query: true, outdated: false });
  return new Inquiry(snapshot, monitor.target.run?.salt ?? "").answer(taskOrPath);
}

class Inquiry {
  readonly #today: RunSnapshot;
  readonly #salt: string;
  readonly #pipelines: SubmittedPipelines;
  /** By job, oldest first. */
  readonly #arrays: Map<string, JobArray[]>;

  constructor(today: RunSnapshot, salt: string) {
    this.#today = today;
    this.#salt = salt;
    const { history } = today.run;
    this.#pipelines = new SubmittedPipelines(history);
    const ofTasks = history.arrays.filter(({ kind }) => kind === "tasks" || kind === "accepted");
    this.#arrays = groupBy(ofTasks, ({ job }) => job);
  }

  async answer(word: string): Promise<WhyResult> {
    const { run, tasks } = this.#today;
    const job = jobNamedBy(word);
    const isTask = tasks.jobGraph.has(job) || this.#arrays.has(job);
    const found = isTask ? this.#namedTask(word) : await this.#namedFile(word);
    const result: WhyResult = {
      pipeline: run.paths.name,
      workdir: run.paths.workdir,
      path: found.path ?? null,
      task: null,
      run: null,
      chain: [],
      sources: [],
      unopened: 0,
      setAside: [],
      readBy: found.readBy ?? [],
      notes: [],
    };
    if (found.id === undefined) return result;

    const builder = await this.#statusOf(found.id);
    const attempts = this.#attemptsOf(jobNamedBy(found.id), [found.id]).get(found.id) ?? [];
    let attempt =
      found.attempt ??
      attempts.findLast((one) => this.#made(one)) ??
      attempts.findLast((one) => run.records.keptExecutions(one) > 0);
    if (attempt?.array.kind === "accepted") attempt = this.#realMaker(attempts) ?? attempt;
    result.task = describeTask(builder, found.id);
    result.notes = builder.notes
      .filter(({ kind }) => kind === "pipeline-unusable" || kind === "scheduler-silent")
      .map(noteText);
    result.setAside = setAsideOf(run.paths, found.id);
    if (attempt) {
      const graph = await this.#pipelines.tasksOf(attempt.array, this.#salt, this.#today);
      const then = graph && findTask(graph, found.id);
      result.run = await this.#describeRun(attempt, builder, graph, then);
      if (then) Object.assign(result, this.#chainOf(attempt, graph, then));
    }
    await this.#pipelines.latest();
    return (await this.#pipelines.mask())(result);
  }

  // What was asked about

  #namedTask(word: string): Subject {
    const { tasks } = this.#today;
    const job = jobNamedBy(word);
    if (this.#attemptsOf(job, [word]).has(word)) return { id: word };
    const ids: string[] = [];
    const today = tasks.byName.get(job);
    if (today) {
      const selected = select(tasks, [word]).tasks;
      forEachTask(today, (task) => {
        if (selected[today.offset + task]) ids.push(today.taskIndex.id(task));
      });
    }
    if (ids.length === 1) return { id: ids[0] };
    const last = this.#arrays.get(job)?.at(-1);
    const example = ids[0] ?? (last && taskIdsIn(last)[0]);
    throw new InputError(
      ids.length > 1 ? `${word} is ${ids.length} tasks` : `${word} names no task`,
      example && `Name one task, such as '${example}', or a file that it made.`,
    );
  }

  async #namedFile(word: string): Promise<Subject> {
    const { tasks, files } = this.#today;
    const index = tasks.outputIndex;
    const spellings = this.#spellingsOf(word);
    for (const path of spellings) {
      const made = await this.#makerOf(path);
      if (made) return made;
      // A file that merely lies in a task's output folder is none of the task's work.
      const owner = index.ownerOf(path);
      if (owner && (owner.path === path || !files.exists(path))) {
        return { path, id: owner.job.taskIndex.id(owner.task) };
      }
      const [inside] = files.stat(path)?.isFolder ? index.ownersUnder(path) : [];
      if (inside) {
        const example = `Name one of them, such as ${inside.path}`;
        throw new InputError(`${word} is a folder that holds tasks' outputs`, example);
      }
    }
    for (const path of spellings) {
      const readBy = await this.#readersOf(path);
      if (readBy.length > 0) return { path, readBy };
    }
    if (files.exists(spellings[0]!)) return { path: spellings[0] };
    // This throws, with a guess at the job that was meant.
    if (!/[/.]/.test(jobNamedBy(word))) select(tasks, [word]);
    throw new InputError(`there is no file ${word}, and no task makes or reads it`);
  }

  /**
   * The names by which the pipeline may know a file: as typed, then with its links followed. A path
   * starts at the current folder, or failing that at the work directory.
   */
  #spellingsOf(word: string): string[] {
    const { tasks, files } = this.#today;
    const typed = [resolve(word), resolve(files.workdir, word)];
    const existing = typed.find((path) => files.exists(path));
    const paths = existing ? [existing, inRealFolder(existing), realpathSync(existing)] : typed;
    const workdir = realpathSync(files.workdir);
    const fromWorkdir = (path: string): string =>
      tasks.outputIndex.canonical(isWithin(path, workdir) ? relative(workdir, path) || "." : path);
    return [...new Set(paths.map(fromWorkdir))];
  }

  /** Tells whether a path of the pipeline is this file. One of them may lead through a link. */
  #testFor(path: string): (other: string) => boolean {
    const { tasks, files } = this.#today;
    const name = basename(path);
    const real = inRealFolder(files.absolute(path));
    const isOutside = isAbsolute(path);
    return (other) =>
      other.includes(name) &&
      (tasks.outputIndex.canonical(other) === path ||
        (isOutside && basename(other) === name && inRealFolder(files.absolute(other)) === real));
  }

  /** The newest attempt that succeeded and left this file. */
  async #makerOf(path: string): Promise<Subject | undefined> {
    const { run, tasks } = this.#today;
    const canonical = (one: string): string => tasks.outputIndex.canonical(one);
    const isIt = this.#testFor(path);
    const outputsOf = pastOutputs(run, this.#salt);
    for (const array of run.history.arrays.toReversed()) {
      if (array.kind !== "tasks" && array.kind !== "accepted") continue;
      for (const index of indexesIn(array)) {
        const attempt = { array, index };
        const { paths } = await outputsOf(attempt);
        const output = paths.find((one) => isIt(one) || isWithin(path, canonical(one)));
        if (output === undefined || !this.#made(attempt)) continue;
        if (isIt(output)) return { path: canonical(output), id: taskIdOf(attempt), attempt };
        // The output is a folder. An earlier release did not record what was in it.
        const wrote = wroteBy(attempt, run.records);
        const holds = ([one, { isFolder }]: [string, Stamp]): boolean =>
          isWithin(canonical(one), path) || (isFolder && isWithin(path, canonical(one)));
        if (!wrote || [...wrote].some(holds)) return { path, id: taskIdOf(attempt), attempt };
        return undefined;
      }
    }
    return undefined;
  }

  /** The tasks of the last submit that list or name a file, or whose records have it. */
  async #readersOf(path: string): Promise<string[]> {
    const { run, tasks } = this.#today;
    const step = run.history.steps.findLast(({ rolledBack }) => !rolledBack);
    const graph =
      (step && (await this.#pipelines.tasksOf({ step }, this.#salt, this.#today))) ?? tasks;
    const isIt = this.#testFor(path);
    const holds = ({ path: one, isPattern }: { path: string; isPattern?: boolean }): boolean =>
      isPattern
        ? matcher(one, { inside: true })(path)
        : isIt(one) || isWithin(path, graph.outputIndex.canonical(one));
    // Many tasks may share one long list.
    const known = new WeakMap<object, boolean>();
    const has = (list: { path: string }[], test: typeof holds): boolean =>
      remembered(known, list, () => list.some(test));
    return graph.jobs.flatMap((job) => {
      const all: number[] = [];
      forEachTask(job, (task) => all.push(task));
      const opened = spread(all, MAX_OPENED / 10);
      const attempts = this.#attemptsOf(
        job.name,
        opened.map((task) => job.taskIndex.id(task)),
      );
      const recorded = opened.filter((task) => {
        const attempt = attempts.get(job.taskIndex.id(task))?.findLast((one) => this.#made(one));
        const read = attempt && manifestOf({ job, task, attempt }, this.#today)?.read;
        return [...(read?.keys() ?? [])].some(isIt);
      });
      // Only the records have the code that a script pulls in, and all of a job's tasks share that.
      const reads = (task: number): boolean =>
        recorded.length === opened.length ||
        recorded.includes(task) ||
        job.inputParts(task).some((part) => has(part, holds)) ||
        job.namedPaths.lists.some(({ paths }) => has(paths(task), (one) => isIt(one.path)));
      return all.filter(reads).map((task) => job.taskIndex.id(task));
    });
  }

  /** The kept attempts of some of a job's tasks, by id and oldest first. */
  #attemptsOf(job: string, ids: string[]): Map<string, Attempt[]> {
    const wanted = new Set(ids);
    const attempts = new Map<string, Attempt[]>();
    for (const array of this.#arrays.get(job) ?? []) {
      if (ids.length === 1 && !array.taskIds.includes(ids[0]!)) continue;
      for (const [nth, id] of taskIdsIn(array).entries()) {
        if (wanted.has(id)) addTo(attempts, id, { array, index: array.keptIndexes?.[nth] ?? nth });
      }
    }
    return attempts;
  }

  /** Whether an attempt gave its task a result. One that was spared left the result before it. */
  #made(attempt: Attempt): boolean {
    const { records } = this.#today.run;
    if (attempt.array.kind === "accepted") return true;
    return (records.flags(attempt) & DONE) !== 0 && records.executions(attempt) > 0;
  }

  /** The run whose result an `--accept` has kept, if its files are still as it left them. */
  #realMaker(attempts: Attempt[]): Attempt | undefined {
    const ran = attempts.findLast((one) => one.array.kind === "tasks" && this.#made(one));
    const wrote = [...((ran && wroteBy(ran, this.#today.run.records)) ?? [])];
    const isIntact = wrote.every(([path, stamp]) => this.#file(path, stamp).now === "same");
    return wrote.length > 0 && isIntact ? ran : undefined;
  }

  // Whether it would run again

  /**
   * Looks at the files of the task and its ancestors alone, which is what makes `why` quick. A
   * missing output is made again if any task at all wants it, so that takes the whole search.
   */
  #statusOf(id: string): Promise<StatusBuilder> {
    const today = this.#today;
    const { tasks, files } = today;
    const own = findTask(tasks, id);
    const wanted = new Uint8Array(tasks.size);
    let isAnyMissing = false;
    for (const [job, numbers] of own ? withAncestors(tasks, own) : []) {
      for (const task of numbers) wanted[job.offset + task] = 1;
      isAnyMissing ||= numbers.length > MAX_OPENED;
      isAnyMissing ||= numbers.some((task) => files.missing(job.outputs(task)) !== undefined);
    }
    const subgraph = isAnyMissing ? undefined : { tasks: wanted, deferred: new Set<string>() };
    const reasons = findTasksToRun(today, { command: "status", subgraph }, new Map());
    return StatusBuilder.of({ ...today, reasons }, runHealth(today));
  }

  // What the records say

  async #describeRun(
    attempt: Attempt,
    builder: StatusBuilder,
    graph: TaskGraph | undefined,
    then: TaskRef | undefined,
  ): Promise<TaskRun> {
    const { run, queue } = this.#today;
    const { records, paths } = run;
    const { array } = attempt;
    const { header } = array.step;
    const hasRun = array.kind !== "accepted";
    const executions = hasRun ? records.claim(attempt).executions : [];
    const last = executions.at(-1);
    const nth = Math.max(0, executions.length - 1);
    const isOver = last && (last.endedAt !== undefined || !queue.isPendingOrRunning(attempt));
    const submitted = hasRun ? await this.#pipelines.of(array) : undefined;
    const defined = submitted?.pipeline.jobs.find(({ name }) => name === array.job);
    const named = (pairs: [string, string][]): Record<string, string> =>
      Object.fromEntries(pairs.map(([name, value]) => [name, shown(name, value)]));
    const ran = hasRun ? then : undefined;
    const { scope, exported = [], job } = ran?.job ?? {};
    const read = then && manifestOf({ ...then, attempt }, this.#today)?.read;
    return {
      attempt: attemptNumberOf(attempt) + nth,
      outcome: !hasRun ? "accepted" : this.#made(attempt) ? "done" : "unfinished",
      startedAt: last?.startedAt ?? null,
      endedAt: isOver
        ? endOfExecution(records, attempt, nth, queue.exitCause(attempt))
        : hasRun
          ? null
          : header.startedAt,
      user: header.user,
      scheduler: header.scheduler,
      schedulerId: hasRun ? builder.elementId(attempt) : null,
      node: last?.host ?? null,
      log: last && existsNow(records.log(attempt, nth)) ? records.log(attempt, nth) : null,
      values: named(exported.map((name) => [name, scope!.value(name)(ran!.task)])),
      env: named((job?.env ?? []).map(([name, value]) => [name, scope!.text(value)(ran!.task)])),
      inherited: hasRun ? Object.keys(inheritedVariables(attempt, this.#today)) : [],
      setup: defined?.setup?.text ?? null,
      script: defined?.run.text ?? null,
      container: (job?.container && scope!.text(job.container)(ran!.task)) || null,
      versions: (hasRun && readVersions(paths, attempt)?.trimEnd()) || null,
      packages: hasRun ? packagesOf(paths, array) : [],
      read: [...(read ?? [])]
        .filter(([, { atStart }]) => !atStart.isFolder)
        .map(([path, { atStart, via }]) => {
          const maker = graph!.outputIndex.ownerOf(path);
          return {
            ...this.#file(path, atStart),
            madeBy: maker?.job.taskIndex.id(maker.task) ?? null,
            via: via ?? null,
          };
        }),
      wrote: [...(wroteBy(attempt, records) ?? [])].map(([path, stamp]) => this.#file(path, stamp)),
    };
  }

  #chainOf(
    subject: Attempt,
    graph: TaskGraph,
    start: TaskRef,
  ): Pick<WhyResult, "chain" | "sources" | "unopened"> {
    const { records } = this.#today.run;
    const chain: ChainLink[] = [];
    const sources = new Map<string, WhyResult["sources"][number]>();
    const addSources = (job: JobTasks, task: number, attempt: Attempt): void => {
      for (const [path, { atStart }] of manifestOf({ job, task, attempt }, this.#today)?.read ??
        []) {
        // Two tasks may have found a file in different states, and then both are listed.
        const key = `${atStart.hash ?? `${atStart.size} ${atStart.seconds}`} ${path}`;
        if (atStart.isFolder || sources.has(key) || graph.outputIndex.ownerOf(path)) continue;
        sources.set(key, { ...this.#file(path, atStart), readBy: job.taskIndex.id(task) });
      }
    };
    addSources(start.job, start.task, subject);

    let unopened = 0;
    const byJob = withAncestors(graph, start);
    for (const [job, all] of byJob) {
      const numbers = all.filter((task) => job !== start.job || task !== start.task);
      if (numbers.length === 0) continue;
      const ids = numbers.map((task) => job.taskIndex.id(task));
      const needs = job.parents.filter((parent) => byJob.has(parent)).map(({ name }) => name);
      const link: ChainLink = {
        job: job.name,
        tasks: ids,
        needs,
        endedAt: null,
        ranAgain: [],
        accepted: [],
      };
      const opened = spread(numbers, MAX_OPENED);
      const attempts = this.#attemptsOf(
        job.name,
        opened.map((task) => job.taskIndex.id(task)),
      );
      for (const task of opened) {
        const id = job.taskIndex.id(task);
        const made = (attempts.get(id) ?? []).filter((one) => this.#made(one));
        // A task is submitted with its parents' attempts, or after them.
        const used = made.findLast(({ array }) => array.step.number <= subject.array.step.number);
        if (used !== made.at(-1)) link.ranAgain.push(id);
        if (!used) continue;
        if (used.array.kind === "accepted") link.accepted.push(id);
        else
          link.endedAt =
            Math.max(link.endedAt ?? 0, records.claim(used).executions.at(-1)?.endedAt ?? 0) ||
            null;
        addSources(job, task, used);
      }
      unopened += numbers.length - opened.length;
      chain.push(link);
    }
    return { chain, sources: [...sources.values()], unopened };
  }

  #file(path: string, stamp: Stamp): RecordedFile {
    const { files } = this.#today;
    const isThere = files.exists(path) || files.link(path) !== undefined;
    const hasSize = stamp.size !== UNKNOWN_SIZE && stamp.link === undefined;
    return {
      path,
      size: hasSize ? stamp.size : null,
      modifiedAt: hasSize ? stamp.seconds : null,
      checksum: stamp.hash ?? null,
      ...(stamp.link !== undefined && { link: stamp.link }),
      now: !isThere ? "missing" : files.differs(path, stamp) ? "changed" : "same",
    };
  }
}

/** A task, or a file with the task that makes it or else the tasks that read it. */
interface Subject {
  path?: string;
  id?: string;
  attempt?: Attempt;
  readBy?: string[];
}

function inRealFolder(path: string): string {
  return join(ifExists(() => realpathSync(dirname(path))) ?? dirname(path), basename(path));
}

function describeTask(builder: StatusBuilder, id: string): WhyResult["task"] {
  const { snapshot } = builder;
  const found = findTask(snapshot.tasks, id);
  if (!found)
    return { id, job: jobNamedBy(id), state: null, detail: null, log: null, runsAgain: null };
  const status = builder.task(found.job, found.task);
  const { job, state, log, detail } = status;
  const task = { id, job, state, detail, log, runsAgain: null };
  switch (state) {
    case "queued": {
      const { code, meaning } = new RunProgress(snapshot).ofTask(found, status).waiting ?? {};
      return { ...task, detail: [code, meaning].filter(Boolean).join(": ") || null };
    }
    case "failed": {
      const failure = snapshot.failures.get(found.job.offset + found.task)!;
      return {
        ...task,
        detail: failureMessage(status),
        runsAgain: `failed (${describeFailure(failure)})`,
      };
    }
    case "done":
    case "running":
    case "unknown":
      return task;
    default:
      return { ...task, runsAgain: state === "outdated" ? detail : state };
  }
}

/** A task and all that it waits for, by job and children first. */
function withAncestors(graph: TaskGraph, start: TaskRef): Map<JobTasks, number[]> {
  const wanted = new Uint8Array(graph.size);
  wanted[start.job.offset + start.task] = 1;
  const addParents = memoizeShared(({ job, tasks }) => {
    for (const task of tasks) wanted[job.offset + task] = 1;
  });
  const byJob = new Map<JobTasks, number[]>();
  for (const job of graph.jobs.toReversed()) {
    // Going backwards finds the earlier tasks of a `serial` job too.
    for (let task = job.taskIndex.size - 1; task >= 0; task--) {
      if (!wanted[job.offset + task]) continue;
      addTo(byJob, job, task);
      job.dependencies(task).forEach(addParents);
    }
    byJob.get(job)?.reverse();
  }
  return byJob;
}
