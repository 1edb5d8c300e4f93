// What each job asked for against what it used, and what it had better ask for.
import type { AttemptRecord, History, TaskHistory } from "../../api/history.js";
import { formatDuration, formatMemory, isArithmetic } from "../../pipeline/amounts.js";
import {
  type Job,
  RESOURCE_KEYS,
  type Reason,
  type ResourceKey,
  type Resources,
} from "../../pipeline/model.js";
import { writtenText } from "../../pipeline/references.js";
import { MEMORY_MARGIN, roundMemory, showMemory, showTime } from "../quantities.js";
import { groupBy, number } from "../text.js";

/** The CPU use of a shorter attempt is mostly that of starting. */
const MIN_SECONDS_FOR_CPUS = 5;
/** These start programs through the scheduler, where the wrapper does not see their CPU time. */
const LAUNCHERS = /\b(srun|mpirun|mpiexec|blaunch|qrsh)\b/;

const KILLS: (Reason | null)[] = ["memory", "timeout", "lost"];

/** The largest among a job's tasks; null where nothing is known. */
export interface Measure {
  asked: number | null;
  used: number | null;
  /** Whether some task's latest attempt ran out of the resource. */
  ranOut: boolean;
}

export interface Usage {
  job: Job;
  tasks: TaskHistory[];
  /** Each task's latest attempt that ended, if it has one. */
  ended: AttemptRecord[];
  memoryMb: Measure;
  cpus: Measure;
  seconds: Measure;
  /** The share of the CPU time asked for that the tasks used together; 1 is all of it. */
  cpuEfficiency: number | null;
}

/** Jobs in which no task has ended are left out. */
export function usageOf({ tasks, jobs }: History): Usage[] {
  const tasksByJob = groupBy(tasks, (task) => task.job);
  const usages = jobs.map((job) => measureJob(job, tasksByJob.get(job.name) ?? []));
  return usages.filter(({ ended }) => ended.length > 0);
}

function measureJob(job: Job, tasks: TaskHistory[]): Usage {
  const ended = tasks.flatMap((task) => task.attempts.findLast(hasEnded) ?? []);
  const ranOut = (reason: Reason): boolean => ended.some((attempt) => attempt.reason === reason);
  /** The limit that a task ran out of matters more than a larger one that others had. */
  const limited = (reason: Reason): AttemptRecord[] =>
    ranOut(reason) ? ended.filter((attempt) => attempt.reason === reason) : ended;
  const timed = usesLauncher(job) ? [] : ended.filter(hasCpuTime);
  return {
    job,
    tasks,
    ended,
    memoryMb: {
      asked: largest(limited("memory"), ({ asked }) => asked.memoryMb),
      used: largest(ended, peakMemory),
      ranOut: ranOut("memory"),
    },
    cpus: {
      asked: largest(ended, ({ asked }) => cpusOf(asked)),
      used: largest(timed, busyCpus),
      ranOut: false,
    },
    seconds: {
      asked: largest(limited("timeout"), ({ asked }) => asked.seconds),
      used: largest(ended, duration),
      ranOut: ranOut("timeout"),
    },
    cpuEfficiency: cpuEfficiency(timed),
  };
}

/** What the kept attempts held, busy or not, as a cluster charges for it. */
export function hoursUsed(
  { tasks }: History,
  now: number,
): { coreHours: number; gpuHours: number } {
  let [coreHours, gpuHours] = [0, 0];
  for (const attempt of tasks.flatMap(({ attempts }) => attempts)) {
    const { asked, state } = attempt;
    const seconds = duration(state === "running" ? { ...attempt, endedAt: now } : attempt) ?? 0;
    const nodeHours = ((asked.nodes ?? 1) * seconds) / 3600;
    coreHours += cpusOf(asked) * nodeHours;
    gpuHours += (asked.gpus?.count ?? 0) * nodeHours;
  }
  return { coreHours, gpuHours };
}

/** Null if no item has a value. */
export function largest<T>(
  items: T[],
  amountOf: (item: T) => number | null | undefined,
): number | null {
  let most: number | null = null;
  for (const item of items) {
    const amount = amountOf(item) ?? null;
    if (amount !== null) most = Math.max(most ?? amount, amount);
  }
  return most;
}

export function hasEnded({ state }: AttemptRecord): boolean {
  return state === "done" || state === "failed";
}

export function duration({ startedAt, endedAt }: AttemptRecord): number | null {
  return startedAt === null || endedAt === null ? null : Math.max(0, endedAt - startedAt);
}

/** Accounting gives 0 for an attempt that ended before it was sampled. */
export function peakMemory({ used }: AttemptRecord): number | null {
  return used.memoryMb || null;
}

export function cpusOf({ cpus = 1, ranks = 1 }: Resources): number {
  return Math.max(cpus, ranks);
}

export function usesLauncher({ run }: Job): boolean {
  return LAUNCHERS.test(run.text);
}

/** The wrapper counts only the processes on its own node, and misses those that were killed. */
function hasCpuTime(attempt: AttemptRecord): boolean {
  const { used, asked, state, reason } = attempt;
  const wasKilled = state === "cancelled" || KILLS.includes(reason);
  const isParallel = (asked.ranks ?? 1) > 1 || (asked.nodes ?? 1) > 1;
  return used.cpuSeconds !== null && duration(attempt) !== null && !wasKilled && !isParallel;
}

function busyCpus(attempt: AttemptRecord): number | null {
  const seconds = duration(attempt)!;
  return seconds < MIN_SECONDS_FOR_CPUS ? null : attempt.used.cpuSeconds! / seconds;
}

/** CPU time over wall time times CPUs, as Slurm's `seff` gives it. Null for under a second. */
export function cpuEfficiency(attempts: AttemptRecord[]): number | null {
  let [used, offered, seconds] = [0, 0, 0];
  for (const attempt of attempts.filter(hasCpuTime)) {
    used += attempt.used.cpuSeconds!;
    offered += duration(attempt)! * cpusOf(attempt.asked);
    seconds += duration(attempt)!;
  }
  return seconds < 1 ? null : used / offered;
}

export interface ShownMeasure extends Measure {
  label: string;
  usedText: string;
  askedText: string;
}

/** Memory, time and CPUs, each with the words for what was used and for what was asked. */
export function shownMeasures(usage: Usage): ShownMeasure[] {
  const shown = (label: string, one: Measure, show: (value: number) => string): ShownMeasure => {
    const text = (amount: number | null): string => (amount === null ? "-" : show(amount));
    const usedText = one.ranOut ? "ran out" : text(one.used);
    return { ...one, label, usedText, askedText: text(one.asked) };
  };
  return [
    shown("Memory", usage.memoryMb, showMemory),
    shown("Time", usage.seconds, showTime),
    shown("CPUs", usage.cpus, (cpus) => (cpus < 0.1 ? "<0.1" : String(Number(cpus.toFixed(1))))),
  ];
}

export function showEfficiency({ cpuEfficiency }: Usage): string {
  return cpuEfficiency === null ? "-" : `${Math.round(cpuEfficiency * 100)}%`;
}

// A `resources:` line to paste over a job's own. A line that makes the job fail is worse than none,
// so a request is raised on any evidence and lowered only on good evidence.

/** Slurm samples memory every 30 s by default, so it may miss the peak of a shorter attempt. */
const MIN_SECONDS_FOR_MEMORY = 60;
const ROUND_MINUTES = [5, 10, 15, 20, 30, 45, 60, 90];

export interface Advice {
  /** Absent if the request should stay as it is. */
  line?: string;
  /** Why there is no line, or what the line could not say. */
  remarks: string[];
}

/** A resource that a task can run out of. */
interface Limit {
  key: "memoryMb" | "seconds";
  reason: "memory" | "timeout";
  margin: number;
  /** The part of the request that a task cannot use. */
  reserve: number;
  round(amount: number): number;
}

const MEMORY: Limit = {
  key: "memoryMb",
  reason: "memory",
  margin: MEMORY_MARGIN,
  reserve: 0,
  round: roundMemory,
};
const TIME: Limit = {
  key: "seconds",
  reason: "timeout",
  margin: 1.5,
  reserve: 0,
  round: roundTime,
};

export function betterRequest(usage: Usage): Advice {
  const { job, tasks, ended } = usage;
  if (tasks.some(({ state }) => ["queued", "running", "unknown"].includes(state)))
    return { remarks: ["no advice until every task has ended"] };
  const done = tasks.flatMap(({ state, attempts }) => {
    const last = attempts.findLast(hasEnded);
    return state === "done" && last?.state === "done" ? [last] : [];
  });
  const notDone = tasks.filter(({ state }) => state !== "done").length;
  // A task that was killed may be the job's largest, and nothing says how large it is.
  const wasKilled = ended.some(({ reason }) => KILLS.includes(reason));
  const mayLower = done.length > notDone && !wasKilled;

  const cpusNow = largest(tasks, ({ request }) => cpusOf(request))!;
  const cpusUsed = mayLower ? usage.cpus.used : null;
  const cpus = cpusUsed === null ? cpusNow : Math.max(1, Math.ceil(cpusUsed - 0.1));
  // More threads often take more memory than was measured.
  const mayLowerMemory = mayLower && cpus <= cpusNow && isMemoryKnown(done);
  const memory = newLimit(usage, MEMORY, usage.memoryMb.used, mayLowerMemory);
  const longest = largest(ended, (attempt) => durationWith(cpus, attempt));
  // With `warn`, a task is told to stop before its time is up.
  const reserve = job.warn?.beforeSeconds ?? 0;
  const time = newLimit(usage, { ...TIME, reserve }, longest, mayLower);

  const changes = new Map<ResourceKey, string>();
  if (cpus !== cpusNow) changes.set("cpus", String(cpus));
  if (memory !== undefined) changes.set("memory", formatMemory(memory));
  if (time !== undefined) changes.set("time", formatDuration(time));
  const advice = adviceFor(job, changes);
  const { remarks } = advice;
  if (usage.memoryMb.ranOut && memory)
    remarks.push("memory is a guess, since a task ran out of it");
  if (usage.seconds.ranOut && time) remarks.push("time is a guess, since a task ran out of it");
  if (!mayLower) {
    if (changes.size === 0 && notDone > 0) remarks.push("too few tasks are done to lower anything");
    return advice;
  }
  if (notDone > 0 && changes.size > 0) {
    remarks.push(`from the ${number(done.length)} of ${number(tasks.length)} tasks that are done`);
  }
  if (usage.memoryMb.asked !== null && memory === undefined && !isMemoryKnown(done)) {
    const isShort = done.every((attempt) => (duration(attempt) ?? 0) < MIN_SECONDS_FOR_MEMORY);
    remarks.push(isShort ? "too short to measure memory" : "memory was not measured");
  }
  return advice;
}

function isMemoryKnown(ended: AttemptRecord[]): boolean {
  const long = ended.filter((attempt) => (duration(attempt) ?? 0) >= MIN_SECONDS_FOR_MEMORY);
  return long.length > 0 && long.every((attempt) => peakMemory(attempt) !== null);
}

/** With fewer CPUs, an attempt takes at most its own time plus its CPU time shared among them. */
function durationWith(cpus: number, attempt: AttemptRecord): number | null {
  const seconds = duration(attempt);
  if (seconds === null || cpus >= cpusOf(attempt.asked)) return seconds;
  return seconds + (attempt.used.cpuSeconds ?? 0) / cpus;
}

/** Undefined if what the pipeline asks for should stay. */
function newLimit(
  { tasks }: Usage,
  limit: Limit,
  used: number | null,
  mayLower: boolean,
): number | undefined {
  const current = largest(tasks, ({ request }) => request[limit.key]);
  const least = largest(tasks, ({ attempts }) => leastAfterRunningOut(attempts, limit)) ?? 0;
  const enough = Math.max(
    least,
    used === null ? 0 : limit.round(used * limit.margin + limit.reserve),
  );
  if (enough === 0) return undefined;
  if (current === null) return mayLower || least > 0 ? enough : undefined;
  // A request with a tenth to spare, and not half as much again as is needed, is not worth an edit.
  const isTooSmall = current < Math.max(least, (used ?? 0) * 1.1 + limit.reserve);
  const isTooLarge = mayLower && current > enough * 1.5;
  return isTooSmall || isTooLarge ? enough : undefined;
}

/** Twice what a task ran out of, unless it has since succeeded with less than that. */
function leastAfterRunningOut(attempts: AttemptRecord[], { key, reason, round }: Limit): number {
  const killed = attempts.findLast((attempt) => attempt.reason === reason);
  if (!killed) return 0;
  const used = key === "memoryMb" ? peakMemory(killed) : duration(killed);
  const doubled = 2 * (killed.asked[key] ?? (used === null ? 0 : round(used)));
  const latest = attempts.findLast(hasEnded)!;
  return latest.state === "done" ? Math.min(doubled, latest.asked[key] ?? doubled) : doubled;
}

/** The line keeps every key that the job has. A variable or a calculation stays as it is. */
function adviceFor(job: Job, changes: Map<ResourceKey, string>): Advice {
  const entries: string[] = [];
  const remarks: string[] = [];
  let isChanged = false;
  for (const key of RESOURCE_KEYS) {
    const written = job.resources[key]?.[0];
    const change = changes.get(key);
    const isFixed =
      !written || (written.names.length === 0 && !isArithmetic(key, writtenText(written)));
    if (change !== undefined && isFixed) {
      entries.push(`${key}: ${change}`);
      isChanged = true;
    } else if (written) {
      const text = writtenText(written);
      entries.push(`${key}: ${yamlValue(text)}`);
      if (change !== undefined) remarks.push(`${key} is ${text}; the largest should be ${change}`);
    }
  }
  return isChanged ? { line: `resources: { ${entries.join(", ")} }`, remarks } : { remarks };
}

function yamlValue(text: string): string {
  const isPlain = /^\w[\w.-]*$/.test(text) && !/^(null|true|false)$/i.test(text);
  return isPlain ? text : JSON.stringify(text);
}

function roundTime(seconds: number): number {
  const minutes = ROUND_MINUTES.find((round) => round * 60 >= seconds);
  return minutes === undefined ? 3600 * Math.ceil(seconds / 3600) : minutes * 60;
}
