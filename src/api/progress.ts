// How far a run has come: what its tasks wait for, how long they ran, and how long the rest will.
// All of it comes from the one query that the status has made, and from the tasks' own records.
import { statSync } from "node:fs";
import type { RunSnapshot } from "../engine/monitor.js";
import type { Accounting } from "../schedulers/scheduler.js";
import { isInQueue, isUnsubmitted, type TaskRef } from "../status/task-states.js";
import {
  type Attempt,
  attemptKey,
  attemptsOfElement,
  elementOf,
  isPacked,
  slotOf,
} from "../store/model.js";
import { DONE, type Records } from "../store/records.js";
import { groupBy } from "../system/collections.js";
import { type Dependency, forEachTask, type JobTasks, memoizeShared } from "../tasks/task-graph.js";
import type { Estimate, TaskProgress, TaskStatus, Took, Waiting } from "../types.js";

/** Opening a file is slow on a cluster, so a job's times come from at most this many tasks. */
const MAX_TIMED = 50;

type Span = [from: number, to: number];

/** At most `most` of the items, evenly spaced, with the first and the last among them. */
export function spread<Item>(items: Item[], most: number): Item[] {
  if (items.length <= most) return items;
  const step = (items.length - 1) / (most - 1);
  return Array.from({ length: most }, (_, nth) => items[Math.round(nth * step)]!);
}

/**
 * When an attempt's nth execution ended. One that was killed outright could record no end. The
 * scheduler may know how long the allocation ran, and otherwise the log's last write has to do.
 */
export function endOfExecution(
  records: Records,
  attempt: Attempt,
  nth: number,
  accounting: Accounting | undefined,
): number {
  const { executions } = records.claim(attempt);
  const { startedAt, endedAt } = executions[nth]!;
  if (endedAt !== undefined) return endedAt;
  const runSeconds = nth === executions.length - 1 ? accounting?.runSeconds : undefined;
  if (runSeconds !== undefined) {
    return Math.max(startedAt, startOfAllocation(records, attempt) + runSeconds);
  }
  const written = statSync(records.log(attempt, nth), { throwIfNoEntry: false })?.mtimeMs ?? 0;
  return Math.max(startedAt, written / 1000);
}

function startOfAllocation(records: Records, attempt: Attempt): number {
  const { array } = attempt;
  if (isPacked(array)) {
    const starts = attemptsOfElement(array, elementOf(attempt)).map(
      (each) => records.claim(each).executions[0]?.startedAt ?? Infinity,
    );
    return starts.reduce((first, start) => Math.min(first, start));
  }
  // A retry in place shares the allocation of the execution before it. One that follows a kill was
  // started anew by the scheduler.
  const { executions } = records.claim(attempt);
  const killed = executions
    .slice(0, -1)
    .findLastIndex(({ outcome }) => outcome === undefined || outcome === "signal");
  return executions[killed + 1]!.startedAt;
}

/** What one job has left to do. */
interface Work {
  job: JobTasks;
  /** When some of its tasks ran, from start to success. */
  spans: Span[];
  queued: number;
  /** The job's `limit` on the tasks that run at once. */
  limit: number;
  /** For each running task, the seconds since it started. */
  running: number[];
  /** Why the queued tasks wait, of those that wait for no other task. */
  waits: (Waiting | null)[];
}

/** By attempt, for as long as a run is watched. A done attempt's times never change. */
const knownSpans = new WeakMap<RunSnapshot["client"], Map<number, Span | undefined>>();

export class RunProgress {
  readonly #snapshot: RunSnapshot;
  readonly #now = Date.now() / 1000;
  readonly #work = new Map<string, Work>();
  readonly #unfinished: (dependency: Dependency) => number[];

  constructor(snapshot: RunSnapshot) {
    this.#snapshot = snapshot;
    this.#unfinished = memoizeShared(({ job, tasks }) =>
      tasks.filter((task) => this.#isUnfinished(job.offset + task)),
    );
    if (!knownSpans.has(snapshot.client)) knownSpans.set(snapshot.client, new Map());
    for (const job of snapshot.anyInQueue ? snapshot.tasks.jobs : []) {
      const work = this.#workOf(job);
      if (work) this.#work.set(job.name, work);
    }
  }

  /** What a job's line in the status adds while the job has tasks to run. */
  ofJob(name: string): { took?: Took; waiting?: Waiting } {
    const work = this.#work.get(name);
    if (!work) return {};
    const seconds = work.spans.map(lengthOf).sort((a, b) => a - b);
    const took = {
      tasks: seconds.length,
      medianSeconds: tenths(seconds[seconds.length >> 1]!),
      longestSeconds: tenths(seconds.at(-1)!),
    };
    const reasons = groupBy(
      work.waits.flatMap((wait) => wait ?? []),
      ({ code }) => code,
    );
    const waiting = [...reasons.values()].sort((a, b) => b.length - a.length)[0]?.[0];
    return { ...(took.tasks > 0 && { took }), ...(waiting && { waiting }) };
  }

  /**
   * The longer of two times: all the work shared among as many tasks as run at once, and the
   * longest chain of jobs that wait for each other.
   */
  estimate(): Estimate | null {
    const all = [...this.#work.values()];
    const timed = all.filter(hasBasis);
    if (!timed.some(({ running }) => running.length > 0)) return null;
    const runningNow = timed.reduce((sum, { running }) => sum + running.length, 0);
    // If no task waits for room, then more could run, as they did before.
    const isFull = all.some(({ waits }) => waits.length > 0);
    const before = isFull ? 0 : mostAtOnce(timed.flatMap(({ spans }) => spans));
    const atOnce = Math.max(runningNow, before);

    const chains = new Map<JobTasks, number>();
    let [total, longestChain] = [0, 0];
    for (const job of this.#snapshot.tasks.jobs) {
      const work = this.#work.get(job.name);
      const left = work && hasBasis(work) ? timeLeft(work) : { total: 0, chain: 0 };
      const above = job.parents.reduce((most, one) => Math.max(most, chains.get(one) ?? 0), 0);
      chains.set(job, above + left.chain);
      total += left.total;
      longestChain = Math.max(longestChain, above + left.chain);
    }
    const untimed = all.filter((work) => !hasBasis(work)).map(({ job }) => job.name);
    return {
      seconds: Math.round(Math.max(total / atOnce, longestChain)),
      tasks: timed.reduce((sum, { spans }) => sum + spans.length, 0),
      atOnce,
      without: [...untimed, ...(this.#snapshot.run.history.header?.deferred ?? [])],
    };
  }

  /** This opens the task's claim. */
  ofTask({ job, task }: TaskRef, status: TaskStatus): TaskProgress {
    const { latest, queue, run } = this.#snapshot;
    const attempt = latest.of(job.offset + task);
    const entry = attempt && queue.entryOf(attempt);
    const isQueued = status.state === "queued";
    const hasRun = attempt && !isQueued && run.records.keptExecutions(attempt) > 0;
    const executions = hasRun ? run.records.claim(attempt).executions : [];
    const last = executions.at(-1);
    let end: number | undefined;
    if (status.state === "running") end = this.#now;
    else if (last && status.state !== "unknown") {
      end = endOfExecution(run.records, attempt!, executions.length - 1, queue.exitCause(attempt!));
    }
    // The scheduler's limit and nodes are those of a whole pack.
    const own = attempt && isPacked(attempt.array) ? undefined : entry;
    const asked =
      attempt?.array.kind === "tasks" ? attempt.array.resources : job.request(task).resources;
    return {
      ...status,
      waiting: isQueued ? this.#waiting(job, task, status.detail) : null,
      expectedStartAt: (isQueued ? entry?.expectedStartAt : undefined) ?? null,
      startedAt: last?.startedAt ?? null,
      runSeconds: last && end !== undefined ? tenths(Math.max(0, end - last.startedAt)) : null,
      limitSeconds: asked.seconds ?? own?.limitSeconds ?? null,
      node: (status.state === "running" ? own?.node : undefined) ?? last?.host ?? null,
    };
  }

  /** flow knows better than the scheduler which task a dependency stands for. */
  #waiting(job: JobTasks, task: number, detail: string | null): Waiting | null {
    const fromQueue = this.#schedulersReason(job.offset + task);
    const meaning = detail ?? this.#awaited(job, task) ?? fromQueue?.meaning ?? null;
    return fromQueue || meaning ? { code: fromQueue?.code ?? null, meaning } : null;
  }

  #awaited(job: JobTasks, task: number): string | undefined {
    let first: string | undefined;
    let count = 0;
    for (const dependency of job.dependencies(task)) {
      const unfinished = this.#unfinished(dependency);
      if (unfinished.length > 0) first ??= dependency.job.taskIndex.id(unfinished[0]!);
      count += unfinished.length;
    }
    return first && `waits for ${first}${count > 1 ? ` and ${count - 1} more` : ""}`;
  }

  #schedulersReason(number: number): Waiting | null {
    const attempt = this.#snapshot.latest.of(number);
    const entry = attempt && this.#snapshot.queue.entryOf(attempt);
    if (entry?.state === "running" && isPacked(attempt!.array)) {
      return { code: null, meaning: "its pack is running other tasks first" };
    }
    if (!entry?.waiting) return null;
    return { code: entry.waiting.code, meaning: entry.waiting.meaning ?? null };
  }

  #isUnfinished(number: number): boolean {
    const state = this.#snapshot.states[number]!;
    return isInQueue(state) || isUnsubmitted(state);
  }

  /** Undefined if the job has no task left to run. */
  #workOf(job: JobTasks): Work | undefined {
    const { states, latest, run } = this.#snapshot;
    const work: Work = { job, spans: [], queued: 0, limit: Infinity, running: [], waits: [] };
    const done: number[] = [];
    const others: number[] = [];
    forEachTask(job, (task) => {
      const number = job.offset + task;
      if (states[number] === "done") done.push(number);
      if (!this.#isUnfinished(number)) return;
      others.push(number);
      if (states[number] === "running") {
        const startedAt = run.records.claim(latest.of(number)!).executions.at(-1)?.startedAt;
        work.running.push(Math.max(0, this.#now - (startedAt ?? this.#now)));
        return;
      }
      work.queued++;
      const isReady = job.dependencies(task).every((one) => this.#unfinished(one).length === 0);
      if (isReady) work.waits.push(this.#schedulersReason(number));
    });
    if (others.length === 0) return undefined;
    work.limit = job.request(others[0]! - job.offset).limit ?? Infinity;
    work.spans = this.#spansOf(done, (number) => latest.of(number));
    // Until a task of a rerun is done, the run before it is the best guide.
    if (work.spans.length === 0) {
      work.spans = this.#spansOf(others, (number) => latest.of(number)?.previous);
    }
    return work;
  }

  #spansOf(numbers: number[], attemptOf: (number: number) => Attempt | undefined): Span[] {
    const { client, run } = this.#snapshot;
    const known = knownSpans.get(client)!;
    return spread(numbers, MAX_TIMED).flatMap((number) => {
      const attempt = attemptOf(number);
      if (attempt?.array.kind !== "tasks" || !(run.records.flags(attempt) & DONE)) return [];
      const key = attemptKey(attempt.array.step.number, slotOf(attempt));
      if (!known.has(key)) {
        const last = run.records.claim(attempt).executions.at(-1);
        known.set(key, last?.endedAt === undefined ? undefined : [last.startedAt, last.endedAt]);
      }
      const span = known.get(key);
      return span ? [span] : [];
    });
  }
}

/** A task that has run far longer than any that is done shows that their times are no guide. */
function hasBasis({ spans, running }: Work): boolean {
  const longest = Math.max(...spans.map(lengthOf));
  return spans.length > 0 && running.every((seconds) => seconds < 1.5 * longest + 10);
}

/** The seconds of work that a job has left, and how many of them must pass one after another. */
function timeLeft({ job, spans, queued, running, limit }: Work): { total: number; chain: number } {
  const times = spans.map(lengthOf);
  // A running task is compared with the done tasks that took longer than it has so far.
  const leftAfter = (seconds: number): number =>
    mean(times.filter((time) => time > seconds).map((time) => time - seconds));
  const lefts = running.map(leftAfter);
  const total = lefts.reduce((sum, left) => sum + left, queued * mean(times));
  const longest = lefts.reduce((most, left) => Math.max(most, left), queued > 0 ? mean(times) : 0);
  const atOnce = job.serialPosition ? Math.max(1, running.length) : limit;
  return { total, chain: Math.max(longest, total / atOnce) };
}

function mostAtOnce(spans: Span[]): number {
  const changes = spans.flatMap(([from, to]): Span[] => [
    [from, 1],
    [to, -1],
  ]);
  let [open, most] = [0, 0];
  for (const [, change] of changes.sort((a, b) => a[0] - b[0] || a[1] - b[1])) {
    open += change;
    most = Math.max(most, open);
  }
  return most;
}

function lengthOf([from, to]: Span): number {
  return Math.max(0, to - from);
}

function mean(values: number[]): number {
  return values.reduce((sum, value) => sum + value / values.length, 0);
}

function tenths(seconds: number): number {
  return Math.round(seconds * 10) / 10;
}
