// States and failures in words and colours.

import { constants } from "node:os";
import type { Reason } from "../pipeline/model.js";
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
  output: "missing output",
  lost: "lost",
};

const SIGNAL_CAUSES: Record<string, string> = {
  SIGILL: "A program used an instruction that this node's processor lacks.",
  SIGABRT: "A program stopped itself, as after a failed assertion.",
  SIGKILL: "A program was killed, often for using too much memory.",
  SIGSEGV: "A program crashed with a segmentation fault.",
  SIGPIPE:
    "A program wrote to a pipe whose reader, such as head, had ended. Scripts run with " +
    'pipefail, so that fails the task. If it is meant, put "set +o pipefail" before that line.',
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
    const signal = signalOf(exitCode);
    return signal ? `exit ${exitCode} (${signal})` : `exit ${exitCode}`;
  }
  return CAUSES[reason ?? "exit"] + (exitCode ? ` (exit ${exitCode})` : "");
}

/** What an exit by a signal most often means, if the signal has a usual cause. */
export function explainExit({ reason, exitCode }: Failure): string | undefined {
  const signal = reason === "exit" && exitCode !== null ? signalOf(exitCode) : undefined;
  return signal && SIGNAL_CAUSES[signal];
}

/** Bash gives 128 plus the signal's number for a program that a signal ended. */
function signalOf(exitCode: number): string | undefined {
  return Object.entries(constants.signals).find(([, signal]) => signal === exitCode - 128)?.[0];
}
