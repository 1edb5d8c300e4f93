// The errors that flow reports to its user. Any other exception is a failed system call or a bug.

/** One mistake in what the user wrote. */
export interface Problem {
  severity: "error" | "warning";
  message: string;
  /** Lines and columns count from 1, and `source` is the text of that line. */
  place?: { file: string; line?: number; column?: number; source?: string };
  /** Says how to fix the mistake, or gives further evidence. It may have several lines. */
  hint?: string;
}

/** A failure that is not a bug in flow. `exitCode` is the command's exit status for it. */
export class FlowError extends Error {
  readonly exitCode: number;

  constructor(message: string, exitCode: number) {
    super(message);
    this.name = "FlowError";
    this.exitCode = exitCode;
  }
}

/** The input or the command line is wrong. Nothing was submitted. */
export class InputError extends FlowError {
  readonly problems: Problem[];

  constructor(problems: Problem[] | string, hint?: string) {
    const list: Problem[] =
      typeof problems === "string" ? [{ severity: "error", message: problems, hint }] : problems;
    super(list.map(headline).join("\n"), 2);
    this.name = "InputError";
    this.problems = list;
  }
}

/**
 * - `refused`: the scheduler said no, and made no job.
 * - `full`: the scheduler said no because of a limit on queued jobs.
 * - `stale`: the scheduler said no because it has forgotten a job named in a dependency.
 * - `unreachable`: the scheduler gave no answer, so a job may or may not have been made.
 */
export type SchedulerFailure = "refused" | "full" | "stale" | "unreachable";

/** The scheduler refused or could not be reached. The message has the command and its output. */
export class SchedulerError extends FlowError {
  readonly kind: SchedulerFailure;

  constructor(kind: SchedulerFailure, message: string) {
    super(message, 3);
    this.name = "SchedulerError";
    this.kind = kind;
  }
}

/** Formats a problem as one line, such as `pipeline.yaml:14:13 no job named "algin"`. */
export function headline({ place, message }: Problem): string {
  if (!place) return message;
  const parts = [place.file, place.line, place.column].filter((part) => part !== undefined);
  return `${parts.join(":")} ${message}`;
}

/** Returns the `code` of a failed system call, such as `ENOENT`. */
export function errorCode(error: unknown): string | undefined {
  return (error as NodeJS.ErrnoException | undefined)?.code;
}

/**
 * Whether a write failed for lack of space or quota. Node 20 has no name for EDQUOT, which is 122.
 */
export function isDiskFull(error: unknown): boolean {
  const { code = "", errno } = Object(error) as NodeJS.ErrnoException;
  return ["ENOSPC", "EDQUOT", "EFBIG"].includes(code) || errno === -122;
}
