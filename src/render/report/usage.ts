// What each job asked for, against what it used.
import type { AttemptRecord, History, TaskHistory } from "../../api/history-types.js";
import type { Job, Reason, Resources } from "../../pipeline/model.js";
import { groupBy } from "../text.js";
import { showMemory, showTime } from "./quantities.js";

/** The CPU use of a shorter attempt is mostly that of starting. */
const MIN_SECONDS_FOR_CPUS = 5;
/** These start programs through the scheduler, where the wrapper does not see their CPU time. */
const LAUNCHERS = /\b(srun|mpirun|mpiexec|blaunch|qrsh)\b/;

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
  const wasKilled = state === "cancelled" || ["memory", "timeout", "lost"].includes(reason ?? "");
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
