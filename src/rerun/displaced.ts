// Finds the attempts that a submit's new attempts displace. No task may run twice at once, so these
// are the tasks' own earlier attempts. They are also those of tasks that the submit leaves out: the
// ones that write the same files, and queued ones whose parents are replaced.
import { JobGraph } from "../pipeline/job-graph.js";
import type { TaskStates } from "../status/task-states.js";
import { readFrozenPipeline } from "../store/frozen-file.js";
import { type Attempt, attemptKeyOf, type JobArray, slotOf, wasCancelled } from "../store/model.js";
import { CLAIMED, DONE, ENDED } from "../store/records.js";
import { addTo } from "../system/collections.js";
import { forEachTask, memoizeShared } from "../tasks/task-graph.js";
import type { Analysis } from "./analysis.js";
import type { OutputsOf } from "./leftovers.js";
import { OutdatedCheck } from "./outdated.js";
import type { RunReasons } from "./policy.js";

export interface EarlierAttempts {
  /** Attempts that have not started. They must be revoked before their successors are submitted. */
  toRevoke: Attempt[];
  /** By task number: attempts that are running. The new attempt must wait for them to end. */
  running: Map<number, Attempt[]>;
  /** By task number: how often the latest attempt's script was started. */
  executions: Uint16Array;
}

export function findEarlierAttempts(
  states: TaskStates,
  reasons: RunReasons,
  accept: Uint8Array | undefined,
): EarlierAttempts {
  const { tasks, latest, run } = states;
  const found: EarlierAttempts = {
    toRevoke: [],
    running: new Map(),
    executions: new Uint16Array(tasks.size),
  };
  for (const job of accept ? tasks.jobs : reasons.countByJob.keys()) {
    forEachTask(job, (task) => {
      const number = job.offset + task;
      if (!reasons.of[number] && !accept?.[number]) return;
      const last = latest.of(number);
      if (last) found.executions[number] = run.records.executions(last);
      for (let attempt = last; attempt; attempt = attempt.previous) {
        const isExplained = attempt !== last || states.states[number] === "blocked";
        const progress = progressOf(attempt, states, isExplained);
        if (progress === "may-start") found.toRevoke.push(attempt);
        if (progress === "running") addTo(found.running, number, attempt);
      }
    });
  }
  for (const { job, task } of reasons.blockedAtExpansion) {
    const last = latest.of(job.offset + task);
    if (last) found.executions[job.offset + task] = run.records.executions(last);
  }
  return found;
}

/** `isExplained` says that flow knows why the attempt would have left the queue with no record. */
export function progressOf(
  attempt: Attempt,
  { run, queue }: TaskStates,
  isExplained: boolean,
): "may-start" | "running" | "over" {
  const { array } = attempt;
  if (!array.submitAttempted || array.leftQueue) return "over";
  const flags = run.records.flags(attempt);
  if (flags & ENDED) return "over";
  if (flags & CLAIMED) {
    const isRunning = queue.isPendingOrRunning(attempt) && !run.records.claim(attempt).revoked;
    return isRunning ? "running" : "over";
  }
  // An attempt that left the queue for no known reason may have run, with records that NFS does not
  // show yet. Creating its claim is the one sure way to find out.
  const hasLeft = queue.stateOf(attempt) === "left";
  return hasLeft && (isExplained || wasCancelled(attempt)) ? "over" : "may-start";
}

export interface LeftOutAttempts {
  /** Queued attempts that must not start. Their tasks count as new again. */
  toWithdraw: Attempt[];
  /** Done or running attempts whose outputs a new attempt is going to write. */
  overwritten: Attempt[];
  /** By task number: running attempts of other tasks, which write this task's outputs. */
  runningWriters: Map<number, Attempt[]>;
}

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
    const { paths } = await outputsOf(attempt);
    const writers = writersOf(paths, analysis).filter((each) => each !== number);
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
