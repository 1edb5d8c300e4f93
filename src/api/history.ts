// The attempts of a run's tasks, for `flow logs` and `flow report`.

import { storedPath } from "../engine/locate.js";
import { RunMonitor, type RunSnapshot } from "../engine/monitor.js";
import type { TaskAttempt } from "../files/manifest.js";
import type { Job, Reason, Resources } from "../pipeline/model.js";
import { askedForTest } from "../rerun/policy.js";
import type { Accounting } from "../schedulers/scheduler.js";
import { type AttemptState, stateOfExecution, stateOfFailure } from "../status/attempt-state.js";
import type { SchedulerProvider } from "../status/queue.js";
import type { TaskRef } from "../status/task-states.js";
import { type Attempt, attemptNumberOf, isPacked, wasCancelled } from "../store/model.js";
import type { Execution } from "../store/records.js";
import { addTo } from "../system/collections.js";
import { select } from "../tasks/selector.js";
import { forEachTask, memoizeShared } from "../tasks/task-graph.js";
import type { Listener, State, Status, Target, TaskStatus } from "../types.js";
import type { StatusBuilder } from "./describe.js";
import { type Methods, methodsOf } from "./methods.js";
import { endOfExecution } from "./progress.js";
import { describeRun } from "./status.js";
import { type Mask, SubmittedPipelines, UNMASKED } from "./submitted.js";

/** One run of a task. Times are in seconds since the epoch. */
export interface AttemptRecord {
  attempt: number;
  state: State;
  reason: Reason | null;
  exitCode: number | null;
  log: string;
  host: string | null;
  queuedAt: number;
  startedAt: number | null;
  endedAt: number | null;
  asked: Resources;
  used: { cpuSeconds: number | null; memoryMb: number | null };
}

export interface TaskHistory extends TaskStatus {
  /** The attempts that started and are still kept, oldest first. */
  attempts: AttemptRecord[];
  /** What the pipeline asks for the task. A retry or a resubmit may have asked for more. */
  request: Resources;
  /** When the task was submitted, if it is queued now or was until it was blocked. */
  queuedAt: number | null;
  /** False if the last submit's `--until` or `--only` left the task out. */
  isAskedFor: boolean;
  /** For a blocked task, the failed or cancelled task at the start of the chain that blocks it. */
  blockedBy: Pick<TaskStatus, "id" | "state"> | null;
}

export interface HistoryOptions extends Listener {
  /** Default: every task. */
  selectors?: string[];
  /** Ask the scheduler's accounting for the memory that was used. */
  usage?: boolean;
  /** Hide secrets, since the result is to be passed on. */
  masked?: boolean;
  /** Also read the scripts, parameters and sheets that the tasks ran with. */
  methods?: boolean;
  /** List the tasks of the pipeline as it was last submitted, whatever its file holds now. */
  asSubmitted?: boolean;
}

export interface History {
  status: Status;
  /** The selected tasks. */
  tasks: TaskHistory[];
  /** The jobs as the pipeline defines them. */
  jobs: Job[];
  /** The pipeline file, from the work directory. Null for a pipeline given as an object. */
  file: string | null;
  /** When the run was first submitted. */
  submittedAt: number | null;
  /** Some tasks are still to be queued, and nothing is left that would queue them. */
  stalled: boolean;
  /** For each job with failed or cancelled tasks, the jobs in which those have blocked a task. */
  blockedJobs: Map<string, string[]>;
  /** Hides secrets in what is read from the logs. */
  mask: Mask;
  /** Present if the `methods` option was given. */
  methods?: Methods;
}

interface FoundTask extends TaskRef {
  status: TaskStatus;
  attempts: Attempt[];
  latest: Attempt | undefined;
}

/** The status, and the attempts of the selected tasks. This opens a file for each attempt. */
export async function history(
  target: Target,
  options: HistoryOptions = {},
  schedulers?: SchedulerProvider,
): Promise<History> {
  const pipeline = options.asSubmitted ? "frozen" : "current";
  const monitor = await RunMonitor.open(target, { ...options, pipeline, schedulers });
  const builder = await describeRun(monitor);
  const { snapshot } = builder;
  const { tasks, client, queue, run } = snapshot;
  const found = selectedTasks(builder, options.selectors);
  const attempts = found.flatMap((each) => each.attempts);
  await client.fetchExitCauses(
    queue,
    attempts.filter((attempt) => needsExitCause(attempt, snapshot)),
  );
  // The scheduler measures an allocation, which says little of one task in a pack.
  const measured = options.usage ? attempts.filter(({ array }) => !isPacked(array)) : [];
  const usage = await client.accounting(measured);
  const accounting = new Map(measured.map((attempt, nth) => [attempt, usage[nth]!]));
  const isAskedFor = askedForTest(tasks, run.history.header);
  const blockerOf = blockerFinder(builder);
  const described = found.map(
    ({ job, task, status, attempts: own, latest }): TaskHistory => ({
      ...status,
      attempts: own.flatMap((attempt) =>
        recordsOf(
          attempt,
          snapshot,
          attempt === latest ? status : undefined,
          accounting.get(attempt),
        ),
      ),
      isAskedFor: isAskedFor(job.offset + task),
      request: job.request(task).resources,
      queuedAt: latest && hasWaited(latest, status) ? latest.array.step.header.startedAt : null,
      blockedBy: status.state === "blocked" ? blockerOf({ job, task }) : null,
    }),
  );
  const { file, run: runFile } = monitor.target;
  const pipelines = new SubmittedPipelines(run.history);
  const methods = options.methods
    ? await methodsOf(snapshot, pipelines, found.flatMap(lastResult))
    : undefined;
  const status = options.usage ? builder.fullStatus() : builder.status();
  let mask = UNMASKED;
  if (options.masked) {
    await pipelines.latest();
    for (const array of new Set(attempts.map(({ array }) => array))) await pipelines.of(array);
    mask = await pipelines.mask();
    status.notes = mask(status.notes);
    for (const group of status.failures)
      Object.assign(group, mask({ tasks: group.tasks, message: group.message }));
    for (const task of described) {
      const { id, vars, detail, blockedBy } = task;
      Object.assign(task, mask({ id, vars, detail, blockedBy }));
    }
  }
  return {
    status,
    tasks: described,
    jobs: tasks.order,
    file: (file === undefined ? runFile?.file : storedPath(run.paths.workdir, file)) || null,
    submittedAt: run.history.steps.find((step) => !step.rolledBack)?.header.startedAt ?? null,
    stalled: builder.health.stalled,
    blockedJobs: blockedJobs(builder),
    mask,
    methods,
  };
}

function hasWaited({ array }: Attempt, { state }: TaskStatus): boolean {
  return state === "queued" || (state === "blocked" && array.id !== undefined);
}

function selectedTasks(builder: StatusBuilder, selectors: string[] | undefined): FoundTask[] {
  const { snapshot } = builder;
  const selected = selectors?.length ? select(snapshot.tasks, selectors).tasks : undefined;
  const found: FoundTask[] = [];
  for (const job of snapshot.tasks.jobs) {
    forEachTask(job, (task) => {
      if (selected && !selected[job.offset + task]) return;
      const latest = snapshot.latest.of(job.offset + task);
      const attempts = keptAttempts(latest, snapshot);
      found.push({ job, task, status: builder.task(job, task), attempts, latest });
    });
  }
  return found;
}

/** The task's last attempt that started or was accepted, if it has one. */
function lastResult({ job, task, latest, attempts }: FoundTask): TaskAttempt[] {
  for (let attempt = latest; attempt; attempt = attempt.previous) {
    if (attempt.array.kind === "accepted" || attempt === attempts.at(-1))
      return [{ job, task, attempt }];
  }
  return [];
}

/** Follows blocked tasks up to the failure. Answers are remembered, since a chain can be long. */
function blockerFinder(builder: StatusBuilder): (blocked: TaskRef) => TaskHistory["blockedBy"] {
  const known = new Map<number, TaskHistory["blockedBy"]>();
  return (blocked) => {
    const chain: number[] = [];
    let blocker: TaskHistory["blockedBy"] = null;
    for (let next: TaskRef | undefined = blocked; next; ) {
      const number = next.job.offset + next.task;
      if (known.has(number)) {
        blocker = known.get(number)!;
        break;
      }
      const { id, state } = builder.task(next.job, next.task);
      if (state !== "blocked") {
        blocker = { id, state };
        break;
      }
      chain.push(number);
      next = builder.snapshot.upstream(next.job, next.task).failedDependency;
    }
    for (const number of chain) known.set(number, blocker);
    return blocker;
  };
}

/** Follows each task's own dependencies, since a job may tolerate the failure of one that it needs. */
function blockedJobs({ snapshot: { tasks, states } }: StatusBuilder): Map<string, string[]> {
  const blockedAfter = new Map<string, string[]>();
  const causesByTask = new Map<number, Set<string>>();
  const causesIn = memoizeShared(({ job, tasks: parents, minDone }): Set<string> => {
    const causes = new Set<string>();
    let unsuccessful = 0;
    for (const number of parents.map((task) => job.offset + task)) {
      const state = states[number];
      if (state === "failed" || state === "cancelled") causes.add(job.name);
      else if (state === "blocked")
        for (const one of causesByTask.get(number) ?? []) causes.add(one);
      else continue;
      unsuccessful++;
    }
    return parents.length - unsuccessful < minDone ? causes : new Set();
  });
  // Jobs come parents first, so a task's causes are known before its children ask.
  for (const job of tasks.jobs) {
    const ofJob = new Set<string>();
    forEachTask(job, (task) => {
      if (states[job.offset + task] !== "blocked") return;
      const causes = new Set(job.dependencies(task).flatMap((one) => [...causesIn(one)]));
      causesByTask.set(job.offset + task, causes);
      for (const cause of causes) ofJob.add(cause);
    });
    for (const cause of ofJob) if (cause !== job.name) addTo(blockedAfter, cause, job.name);
  }
  return blockedAfter;
}

/** A task's attempts that started and whose logs have not been deleted, oldest first. */
function keptAttempts(latest: Attempt | undefined, { run }: RunSnapshot): Attempt[] {
  const attempts: Attempt[] = [];
  for (let attempt = latest; attempt; attempt = attempt.previous) {
    if (run.records.keptExecutions(attempt) > 0) attempts.unshift(attempt);
  }
  return attempts;
}

function needsExitCause(attempt: Attempt, { run, queue }: RunSnapshot): boolean {
  const last = run.records.claim(attempt).executions.at(-1);
  if (last?.outcome === "done" || wasCancelled(attempt)) return false;
  if (!last?.outcome && queue.isPendingOrRunning(attempt)) return false;
  return stateOfFailure(attempt, last, queue.exitCause(attempt)).needsExitCause ?? false;
}

/** One record for each run of the script. `status` is given for a task's latest attempt. */
function recordsOf(
  attempt: Attempt,
  snapshot: RunSnapshot,
  status: TaskStatus | undefined,
  usage: Accounting | undefined,
): AttemptRecord[] {
  const { records } = snapshot.run;
  const { array } = attempt;
  const { executions } = records.claim(attempt);
  const earlierLogs = records.earlierLogs(attempt);
  return executions.flatMap((execution, nth) => {
    const isLast = nth === executions.length - 1;
    const log = records.log(attempt, nth);
    if (!isLast && !earlierLogs.includes(log)) return [];
    const end = isLast
      ? endOfLast(attempt, execution, snapshot, status)
      : endOf(stateOfExecution(execution, undefined));
    const hasEnded = end.state !== "running" && end.state !== "unknown";
    const accounting = usage ?? snapshot.queue.exitCause(attempt);
    return {
      attempt: attemptNumberOf(attempt) + nth,
      ...end,
      exitCode: execution.exitCode ?? null,
      log,
      host: execution.host,
      queuedAt: nth === 0 ? array.step.header.startedAt : execution.startedAt,
      startedAt: execution.startedAt,
      endedAt: hasEnded ? endOfExecution(records, attempt, nth, accounting) : null,
      asked: array.resources,
      used: {
        cpuSeconds: execution.cpuSeconds ?? null,
        memoryMb: (isLast ? usage?.peakMemoryMb : undefined) ?? null,
      },
    };
  });
}

type End = Pick<AttemptRecord, "state" | "reason">;

/** Only an attempt's last execution can be running, or have been ended by the scheduler. */
function endOfLast(
  attempt: Attempt,
  execution: Execution,
  { queue }: RunSnapshot,
  status: TaskStatus | undefined,
): End {
  if (execution.outcome === "done") return { state: "done", reason: null };
  if (status && ["running", "unknown", "cancelled"].includes(status.state)) {
    return { state: status.state, reason: null };
  }
  if (!execution.outcome && queue.isPendingOrRunning(attempt)) {
    return { state: "running", reason: null };
  }
  if (wasCancelled(attempt)) return { state: "cancelled", reason: null };
  return endOf(stateOfFailure(attempt, execution, queue.exitCause(attempt)));
}

function endOf({ state, reason }: AttemptState): End {
  return { state: state === "cancelled" ? "cancelled" : "failed", reason: reason ?? null };
}
