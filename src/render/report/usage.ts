// What each job asked for against what it used, and a request that fits.

import type { AttemptRecord, History } from "../../api/history-types.js";
import { formatDuration, formatMemory } from "../../pipeline/units.js";
import { columns } from "../columns.js";
import { groupBy, number, type Paint } from "../text.js";

const MEMORY_MARGIN = 1.25;
const TIME_MARGIN = 1.5;
/** Less would be within the noise of starting a task, and saves no time in a queue. */
const LEAST_MB = 128;
const MINUTES = [5, 10, 15, 20, 30, 45, 60, 90];
/** The CPU use of a shorter attempt is mostly that of starting. */
const TELLING_SECONDS = 5;

/** The largest among a job's tasks; null where nothing is known. */
export interface Measure {
  asked: number | null;
  used: number | null;
  /** Whether some task's latest attempt ran out of it. */
  ranOut: boolean;
}

export interface Usage {
  job: string;
  /** Tasks measured. */
  tasks: number;
  memoryMb: Measure;
  cpus: Measure;
  seconds: Measure;
  /** A line for the pipeline file, unless the request fits as it is. */
  better: string | undefined;
}

/** From each task's latest attempt that ended. Jobs that have none are left out. */
export function usageOf({ tasks }: History): Usage[] {
  return [...groupBy(tasks, (task) => task.job)].flatMap(([job, own]) => {
    const ended = own.flatMap((task) => task.attempts.findLast(hasEnded) ?? []);
    const raised = own.some(({ attempts }) =>
      attempts.some(({ reason }) => reason === "memory" || reason === "timeout"),
    );
    return ended.length > 0 ? [measure(job, ended, raised)] : [];
  });
}

export function duration({ startedAt, endedAt }: AttemptRecord): number | null {
  return startedAt === null || endedAt === null ? null : Math.max(0, endedAt - startedAt);
}

function hasEnded({ state }: AttemptRecord): boolean {
  return state === "done" || state === "failed";
}

function measure(job: string, attempts: AttemptRecord[], raised: boolean): Usage {
  const most = (of: (attempt: AttemptRecord) => number | null): number | null =>
    attempts.reduce<number | null>((peak, attempt) => {
      const value = of(attempt);
      return value === null ? peak : Math.max(peak ?? 0, value);
    }, null);
  const ranOut = (reason: string): boolean => attempts.some((attempt) => attempt.reason === reason);
  const memoryMb = {
    asked: most((a) => a.asked.memoryMb),
    used: most(peakMemory),
    ranOut: ranOut("memory"),
  };
  const seconds = {
    asked: most((a) => a.asked.seconds),
    used: most(duration),
    ranOut: ranOut("timeout"),
  };
  const cpus = { asked: most((a) => a.asked.cpus), used: most(busyCpus), ranOut: false };

  // What a task used before it failed says nothing about how little would do.
  const succeeded = attempts.some((attempt) => attempt.state === "done");
  const request = {
    cpus: succeeded && cpus.used !== null ? Math.max(1, Math.ceil(cpus.used - 0.1)) : cpus.asked,
    memory: fitting(memoryMb, succeeded, MEMORY_MARGIN, roundMemory),
    time: fitting(seconds, succeeded, TIME_MARGIN, roundTime),
  };
  const parts = [
    `cpus: ${request.cpus}`,
    ...(request.memory === null ? [] : [`memory: ${formatMemory(request.memory)}`]),
    ...(request.time === null ? [] : [`time: ${formatDuration(request.time)}`]),
  ];
  // After a retry with more, what was asked last is not what the pipeline says.
  const fits =
    !raised &&
    request.cpus === cpus.asked &&
    request.memory === memoryMb.asked &&
    request.time === seconds.asked;
  const better = fits ? undefined : `resources: { ${parts.join(", ")} }`;
  return { job, tasks: attempts.length, memoryMb, cpus, seconds, better };
}

/** Accounting gives 0 for an attempt that ended before it looked. */
export function peakMemory({ used }: AttemptRecord): number | null {
  return used.memoryMb || null;
}

function busyCpus(attempt: AttemptRecord): number | null {
  const seconds = duration(attempt) ?? 0;
  return attempt.used.cpuSeconds === null || seconds < TELLING_SECONDS
    ? null
    : attempt.used.cpuSeconds / seconds;
}

function fitting(
  { asked, used, ranOut }: Measure,
  succeeded: boolean,
  margin: number,
  round: (value: number) => number,
): number | null {
  if (ranOut && (asked ?? used) !== null) return 2 * (asked ?? round(used!));
  if (!succeeded || used === null) return asked;
  const enough = round(used * margin);
  // A request with a tenth to spare, and not half as much again as is needed, is not worth an edit.
  return asked !== null && asked >= used * 1.1 && asked <= enough * 1.5 ? asked : enough;
}

function roundMemory(mb: number): number {
  const step = mb <= 1024 ? LEAST_MB : mb <= 4096 ? 512 : 1024;
  return Math.max(1, Math.ceil(mb / step)) * step;
}

function roundTime(seconds: number): number {
  return (
    60 * (MINUTES.find((minutes) => minutes * 60 >= seconds) ?? 60 * Math.ceil(seconds / 3600))
  );
}

/** `900M`, `2.4G` */
export function showMemory(mb: number): string {
  return mb < 1024 ? `${Math.ceil(mb)}M` : `${Number((mb / 1024).toFixed(1))}G`;
}

/** `0.4s`, `1m30s`, `2h5m` */
export function showTime(seconds: number): string {
  if (seconds < 10) return `${Number(seconds.toFixed(1))}s`;
  const unit = seconds < 3600 ? 1 : seconds < 86400 ? 60 : 3600;
  return formatDuration(Math.round(seconds / unit) * unit);
}

/** Memory, CPUs and time, each with the words for what was used and for what was asked. */
export function measures(usage: Usage): (Measure & { usedText: string; askedText: string })[] {
  const worded = (
    one: Measure,
    show: (value: number) => string,
  ): Measure & { usedText: string; askedText: string } => ({
    ...one,
    usedText: one.ranOut ? "ran out" : one.used === null ? "-" : show(one.used),
    askedText: one.asked === null ? "-" : show(one.asked),
  });
  return [
    worded(usage.memoryMb, showMemory),
    worded(usage.cpus, (cpus) => String(Number(cpus.toFixed(1)))),
    worded(usage.seconds, showTime),
  ];
}

/** The usage table for a terminal. */
export function usageLines(history: History, paint: Paint): string[] {
  const usages = usageOf(history);
  if (usages.length === 0) return ["No task has ended yet, so there is no usage to show."];
  const rows = usages.map((usage) => [
    usage.job,
    number(usage.tasks),
    ...measures(usage).flatMap((one) => [
      one.ranOut ? paint("red", one.usedText) : one.usedText,
      one.askedText,
    ]),
    usage.better ?? "",
  ]);
  const titles = ["JOB", "TASKS", "MEMORY", "ASKED", "CPUS", "ASKED", "TIME", "ASKED"];
  if (usages.some((usage) => usage.better)) titles.push("BETTER REQUEST");
  return [
    ...columns([titles.map((title) => paint("dim", title)), ...rows], [1, 2, 3, 4, 5, 6, 7]),
    "",
    "Each figure is the largest among the job's tasks. A dash is not measured, or not asked for.",
  ];
}
