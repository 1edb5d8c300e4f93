// Reports the error that ended a command. This file is loaded only when there is one.
import { getSystemErrorMap } from "node:util";
import { count, shortPath } from "../render/text.js";
import { FlowError, InputError, type Problem } from "../system/errors.js";
import { withSourceLines } from "../system/stack.js";
import { problemLines } from "./output/progress.js";
import { INTERRUPTED, interrupted, paintFor, printJson, say } from "./output/terminal.js";

/** This is EX_SOFTWARE. Node's own status for a crash is 1, which would mean "tasks failed". */
const BUG_EXIT_CODE = 70;

/** A message says "cannot ACTION FILE". Other system calls go by their own names. */
const ACTION_BY_SYSCALL: Record<string, string> = {
  mkdir: "create",
  scandir: "list",
  opendir: "list",
  stat: "read",
  lstat: "read",
  unlink: "remove",
  rmdir: "remove",
  rename: "write",
  fsync: "write",
  close: "write",
  uv_cwd: "find the current folder",
};

const HINT_BY_ERROR: Record<string, string> = {
  ENOSPC: "Free some space, then run the same command again.",
  EDQUOT: "Free some of your quota, then run the same command again.",
  EROFS: "flow keeps its state in the work directory. Choose another with --workdir.",
};

/** Tells the user what went wrong, and returns the exit status. */
export async function reportFailure(error: unknown, json: boolean): Promise<number> {
  const failure = explain(error);
  const exitCode = interrupted() ? INTERRUPTED : failure.exitCode;
  const problems: Problem[] =
    failure instanceof InputError
      ? failure.problems
      : [{ severity: "error", message: failure.message }];
  const paint = paintFor(process.stderr);
  for (const [i, problem] of problems.entries())
    say([...(i > 0 ? [""] : []), ...problemLines(problem, paint)]);
  if (problems.length > 1) say(["", countProblems(problems)]);
  if (json) await printJson({ error: { exitCode, message: failure.message, problems } });
  return exitCode;
}

/** Turns any exception into an error with a message for the user and an exit status. */
export function explain(error: unknown): FlowError {
  if (error instanceof FlowError) return error;
  const { name, code, errno, syscall, path, stack } = Object(error) as NodeJS.ErrnoException;
  if (name === "AbortError") return new FlowError("interrupted", INTERRUPTED);
  if (syscall === undefined || errno === undefined) {
    return new FlowError(
      "this is a bug in flow; please report it with what " +
        `follows\n${stack ? withSourceLines(stack) : error}`,
      BUG_EXIT_CODE,
    );
  }
  // Node 20 has no name for EDQUOT.
  const [errorName, description] =
    errno === -122 ? ["EDQUOT", "disk quota exceeded"] : (getSystemErrorMap().get(errno) ?? []);
  const action = ACTION_BY_SYSCALL[syscall] ?? (syscall.startsWith("spawn") ? "run" : syscall);
  const subject = path ?? (syscall === "uv_cwd" ? "" : "a file");
  return new InputError(
    `cannot ${`${action} ${shortPath(subject)}`.trim()}: ${description ?? code}`,
    HINT_BY_ERROR[errorName ?? ""],
  );
}

function countProblems(problems: Problem[]): string {
  const warnings = problems.filter(({ severity }) => severity === "warning").length;
  return (
    count(problems.length - warnings, "error") +
    (warnings > 0 ? `, ${count(warnings, "warning")}` : "")
  );
}
