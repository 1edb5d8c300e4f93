import { FlowError, headline, InputError } from "../system/errors.js";

/** One thing that `doctor` looked at. `text` may have several lines. */
export interface CheckResult {
  name: string;
  ok: boolean;
  text: string;
}

export function passed(name: string, text: string): CheckResult {
  return { name, ok: true, text };
}

/** Turns an error into a failed check. An error that is a bug in flow is thrown again. */
export function failed(name: string, error: unknown): CheckResult {
  if (!(error instanceof FlowError)) throw error;
  const lines =
    error instanceof InputError
      ? error.problems.flatMap((problem) => [headline(problem), problem.hint ?? []].flat())
      : [error.message];
  return { name, ok: false, text: lines.join("\n") };
}
