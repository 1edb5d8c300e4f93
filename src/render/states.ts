// States and failures in words and colours.

import type { Reason } from "../pipeline/model.js";
import { signalOfExit } from "../system/process.js";
import type { Counts, State, TaskStatus } from "../types.js";
import { type Colour, number, type Paint, unpainted } from "./text.js";

/** In the order in which counts are listed. */
export const STATE_COLOURS: Record<State, Colour> = {
  done: "green",
  running: "cyan",
  queued: "blue",
  failed: "red",
  blocked: "yellow",
  cancelled: "magenta",
  unknown: "magenta",
  outdated: "yellow",
  new: "dim",
};
export const STATES: State[] = Object.keys(STATE_COLOURS) as State[];

const CAUSES: Record<Reason, string> = {
  exit: "failed",
  memory: "out of memory",
  timeout: "out of time",
  pattern: "log pattern",
  input: "missing input",
  output: "missing output",
  lost: "lost",
};

export function total(counts: Counts): number {
  return STATES.reduce((sum, state) => sum + (counts[state] ?? 0), 0);
}

export function activeCount(counts: Counts): number {
  return (counts.queued ?? 0) + (counts.running ?? 0);
}

/** `8 done, 3 running, 1 failed` */
export function describeCounts(counts: Counts, paint: Paint = unpainted): string {
  const present = STATES.filter((state) => counts[state]);
  return present
    .map((state) => paint(STATE_COLOURS[state], `${number(counts[state]!)} ${state}`))
    .join(", ");
}

type Failure = Pick<TaskStatus, "reason" | "exitCode">;

/** `exit 1`, `exit 139 (SIGSEGV)`, `out of memory (exit 137)` */
export function cause({ reason, exitCode }: Failure): string {
  if (reason === "exit" && exitCode !== null) {
    const signal = signalOfExit(exitCode)?.name;
    return signal ? `exit ${exitCode} (${signal})` : `exit ${exitCode}`;
  }
  // A task that lacks an input fails before its script starts.
  return CAUSES[reason ?? "exit"] + (exitCode && reason !== "input" ? ` (exit ${exitCode})` : "");
}

/** A plain resubmit would fail in the same way. */
const MORE_RESOURCES: Partial<Record<Reason, string>> = {
  memory: 'Raise "memory" in the pipeline and submit, or resubmit with --memory for this once.',
  timeout: 'Raise "time" in the pipeline and submit, or resubmit with --time for this once.',
};

/** What an exit by a signal most often means, or what to do about a limit that was too low. */
export function explainFailure({ reason, exitCode }: Failure): string | undefined {
  if (reason === "exit" && exitCode !== null) return signalOfExit(exitCode)?.usualCause;
  return MORE_RESOURCES[reason ?? "exit"];
}
