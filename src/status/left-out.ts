// Finds the attempts that a submit leaves out, but that its new attempts affect all the same:
// those that write the same files, and queued ones whose parents are replaced.
import { JobGraph } from "../pipeline/job-graph.js";
import { readFrozenPipeline } from "../store/frozen-file.js";
import { type Attempt, attemptKeyOf, type JobArray, slotOf } from "../store/model.js";
import { DONE } from "../store/records.js";
import { addTo } from "../system/collections.js";
import { forEachTask, memoizeShared } from "../tasks/task-graph.js";
import type { Analysis } from "./analysis.js";
import { type EarlierAttempts, progressOf } from "./earlier-attempts.js";
import { OutdatedCheck } from "./outdated.js";

export interface LeftOutAttempts {
  /** Queued attempts that must not start. Their tasks count as new again. */
  toWithdraw: Attempt[];
  /** Done or running attempts whose outputs a new attempt is going to write. */
  overwritten: Attempt[];
  /** By task number: running attempts of other tasks, which write this task's outputs. */
  runningWriters: Map<number, Attempt[]>;
}

/** Gives the outputs that an attempt had when it was submitted. */
export type OutputsOf = (attempt: Attempt) => Promise<string[]>;

/** An attempt, with its task's number if the pipeline has that task. */
interface Candidate {
  attempt: Attempt;
  number?: number;
}

export async function findLeftOut(
  analysis: Analysis,
  earlier: EarlierAttempts,
  outputsOf: OutputsOf,
): Promise<LeftOutAttempts> {
  const { tasks, reasons, latest } = analysis;
  const found: LeftOutAttempts = { toWithdraw: [], overwritten: [], runningWriters: new Map() };
  if (reasons.countByJob.size === 0) return found;
  /** By task number: the attempt that queued children wait for is replaced or withdrawn. */
  const isReplaced = new Uint8Array(tasks.size);
  for (const [number, reason] of reasons.of.entries()) {
    if (reason && latest.arrayOf(number)) isReplaced[number] = 1;
  }

  const writesFiles = [...reasons.countByJob.keys()].some((job) => job.hasOutputs);
  for (const { attempt, number } of writesFiles ? withOtherOutputs(analysis, earlier) : []) {
    const writers = writersOf(await outputsOf(attempt), analysis).filter((each) => each !== number);
    if (writers.length === 0) continue;
    const progress = progressOf(attempt, analysis, true);
    if (progress === "may-start") {
      found.toWithdraw.push(attempt);
      if (number !== undefined) isReplaced[number] = 1;
      continue;
    }
    if (!attempt.array.step.overwritten.has(slotOf(attempt))) found.overwritten.push(attempt);
    if (progress !== "running") continue;
    for (const writer of writers) addTo(found.runningWriters, writer, attempt);
  }

  const below = analysis.anyInQueue ? queuedBelow(analysis, isReplaced) : [];
  const byKey = new Map([...found.toWithdraw, ...below].map((each) => [attemptKeyOf(each), each]));
  return { ...found, toWithdraw: [...byKey.values()] };
}

/**
 * The attempts whose outputs may not be those that their task has now. No others can share an
 * output with a new attempt, because no two tasks of one pipeline do.
 */
function withOtherOutputs(analysis: Analysis, earlier: EarlierAttempts): Candidate[] {
  const { run, tasks, latest, reasons, unmatched } = analysis;
  const candidates: Candidate[] = [];
  const outdated = new OutdatedCheck(analysis);

  function addLatest(attempt: Attempt, number?: number): void {
    const { kind } = attempt.array;
    const isDone = kind === "accepted" || (kind === "tasks" && run.records.flags(attempt) & DONE);
    if (isDone || progressOf(attempt, analysis, true) !== "over")
      candidates.push({ attempt, number });
  }

  function addRunningPredecessors(last: Attempt, number?: number): void {
    for (let attempt = last.previous; attempt; attempt = attempt.previous) {
      if (progressOf(attempt, analysis, true) === "running") candidates.push({ attempt, number });
    }
  }

  for (const attempt of unmatched) {
    addLatest(attempt);
    addRunningPredecessors(attempt);
  }
  for (const [number, attempts] of earlier.running) {
    for (const attempt of attempts) candidates.push({ attempt, number });
  }
  for (const job of tasks.jobs) {
    forEachTask(job, (task) => {
      const number = job.offset + task;
      const attempt = reasons.of[number] ? undefined : latest.of(number);
      if (!attempt) return;
      addRunningPredecessors(attempt, number);
      if (!attempt.array.fingerprint) return;
      if (outdated.changedDefinition(job, task, attempt)) addLatest(attempt, number);
    });
  }
  return candidates;
}

/**
 * The numbers of the tasks to run that write these paths, folders that hold them, or files in them.
 */
function writersOf(paths: string[], { tasks, reasons }: Analysis): number[] {
  const index = tasks.outputIndex;
  const owners = paths.flatMap((path) =>
    [index.ownerOf(path) ?? [], index.ownersUnder(path)].flat(),
  );
  const numbers = new Set(owners.map(({ job, task }) => job.offset + task));
  return [...numbers].filter((number) => reasons.of[number]);
}

/** The queued attempts that are not replaced themselves, although one of their ancestors is. */
function queuedBelow(analysis: Analysis, isReplaced: Uint8Array): Attempt[] {
  const { tasks, states, reasons, latest, dependenciesChanged, orphans } = analysis;
  if (!isReplaced.includes(1)) return [];
  const found: Attempt[] = [];
  const unclear: Attempt[] = [...orphans];
  const affectedJobs = new Set<string>();
  const isAffected = isReplaced.slice();
  const anyAffected = memoizeShared(({ job, tasks: parents }) =>
    parents.some((task) => isAffected[job.offset + task]),
  );
  for (const job of tasks.jobs) {
    forEachTask(job, (task) => {
      const number = job.offset + task;
      if (!isAffected[number] && job.dependencies(task).some(anyAffected)) isAffected[number] = 1;
      if (isAffected[number]) affectedJobs.add(job.name);
      if (states[number] !== "queued" || reasons.of[number]) return;
      if (isAffected[number]) found.push(latest.of(number)!);
      else if (dependenciesChanged[number]) unclear.push(latest.of(number)!);
    });
  }
  // Which tasks these attempts wait for is no longer known, so their jobs' needs decide.
  const waitsForAffectedJob = jobLevelTest(analysis, affectedJobs);
  found.push(...unclear.filter(({ array }) => waitsForAffectedJob(array)));
  return found.filter((attempt) => progressOf(attempt, analysis, true) === "may-start");
}

/** Uses a job's needs both as they are now and as they were when the array was submitted. */
function jobLevelTest(
  { run, tasks }: Analysis,
  affectedJobs: Set<string>,
): (array: JobArray) => boolean {
  const childrenNow = [...affectedJobs].flatMap((job) => tasks.jobGraph.children(job));
  const belowNow = tasks.jobGraph.withDescendants(childrenNow);
  const belowByStep = new Map<number, Set<string>>();
  return ({ job, step }) => {
    const frozenStep = step.header.frozen.step;
    if (!belowByStep.has(frozenStep)) {
      const graph = new JobGraph(readFrozenPipeline(run.paths, frozenStep).pipeline.jobs);
      const known = [...affectedJobs].filter((name) => graph.has(name));
      const serial = known.filter((name) => graph.job(name).serial);
      const children = known.flatMap((name) => graph.children(name));
      belowByStep.set(frozenStep, graph.withDescendants([...serial, ...children]));
    }
    return belowNow.has(job) || belowByStep.get(frozenStep)!.has(job);
  };
}
