import { getSystemErrorMap } from "node:util";
import { count, shortPath } from "../render/text.js";
import { FlowError, InputError, type Problem } from "../system/errors.js";
import { INTERRUPTED, interrupted } from "./interrupt.js";
import { printJson } from "./output/json.js";
import { problemLines } from "./output/problems.js";
import { paintFor, say } from "./output/terminal.js";

/** EX_SOFTWARE. Node's own status for a crash is 1, which would read as "tasks failed". */
const BUG = 70;

const ACTIONS: Record<string, string> = {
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

const HINTS: Record<string, string> = {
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
  if (problems.length > 1) say(["", tally(problems)]);
  if (json) await printJson({ error: { exitCode, message: failure.message, problems } });
  return exitCode;
}

export function explain(error: unknown): FlowError {
  if (error instanceof FlowError) return error;
  const { name, code, errno, syscall, path, stack } = Object(error) as NodeJS.ErrnoException;
  if (name === "AbortError") return new FlowError("interrupted", INTERRUPTED);
  if (syscall === undefined || errno === undefined) {
    return new FlowError(
      `this is a bug in flow; please report it with what follows\n${stack ?? error}`,
      BUG,
    );
  }
  // Node 20 has no name for EDQUOT.
  const [known, words] =
    errno === -122 ? ["EDQUOT", "disk quota exceeded"] : (getSystemErrorMap().get(errno) ?? []);
  const action = ACTIONS[syscall] ?? (syscall.startsWith("spawn") ? "run" : syscall);
  const what = path ?? (syscall === "uv_cwd" ? "" : "a file");
  return new InputError(
    `cannot ${`${action} ${shortPath(what)}`.trim()}: ${words ?? code}`,
    HINTS[known ?? ""],
  );
}

function tally(problems: Problem[]): string {
  const warnings = problems.filter(({ severity }) => severity === "warning").length;
  return (
    count(problems.length - warnings, "error") +
    (warnings > 0 ? `, ${count(warnings, "warning")}` : "")
  );
}
