// The library. Each function loads its code when it is first called, which keeps importing it, and
// the command, quick.
import type {
  CancelOptions,
  CancelResult,
  Listener,
  LoadedPipeline,
  ResubmitOptions,
  Status,
  StatusOptions,
  SubmitOptions,
  SubmitResult,
  Target,
  TaskProgress,
  VerifyResult,
  WaitResult,
  WhyResult,
} from "./types.js";

export type { Reason, SchedulerName } from "./pipeline/model.js";
export {
  FlowError,
  InputError,
  type Problem,
  SchedulerError,
  type SchedulerFailure,
} from "./system/errors.js";
export type {
  CancelOptions,
  CancelResult,
  ChainLink,
  Counts,
  Estimate,
  FailureGroup,
  FileProblem,
  FlowEvent,
  JobStatus,
  Listener,
  LoadedPipeline,
  PlannedTask,
  RecordedFile,
  ResubmitOptions,
  SetAside,
  State,
  Status,
  StatusOptions,
  SubmitOptions,
  SubmitResult,
  Target,
  TaskProgress,
  TaskRun,
  TaskStatus,
  Took,
  VerifyResult,
  Waiting,
  WaitResult,
  WhyResult,
} from "./types.js";

export type LoadOptions = Pick<Target, "workdir" | "name" | "site" | "vars"> &
  Pick<SubmitOptions, "set">;

/**
 * Checks a pipeline file, or an object holding what a file would. Throws an InputError that lists
 * every problem.
 */
export async function load(
  source?: string | object,
  options: LoadOptions = {},
): Promise<LoadedPipeline> {
  return (await import("./api/load.js")).load(source, options);
}

/** What `submit` would queue, and why. Writes nothing. */
export async function plan(
  target: Target | string,
  options: Omit<SubmitOptions, "dryRun"> = {},
): Promise<SubmitResult> {
  return submit(target, { ...options, dryRun: true });
}

/** Queues what is neither done nor in the queue, and returns without waiting for it. */
export async function submit(
  target: Target | string,
  options: SubmitOptions = {},
): Promise<SubmitResult> {
  return (await import("./api/submit.js")).submit(asTarget(target), options);
}

/** Queues only what failed or was cancelled, and what waits on it. */
export async function resubmit(
  target: Target | string,
  options: ResubmitOptions = {},
): Promise<SubmitResult> {
  return (await import("./api/submit.js")).resubmit(asTarget(target), options);
}

/** The state of every task. A scheduler that does not answer gives a note, not an error. */
export async function status(
  target: Target | string,
  options: StatusOptions & ({ tasks: true } | { selectors: string[] }),
): Promise<Status<TaskProgress>>;
export async function status(target: Target | string, options?: StatusOptions): Promise<Status>;
export async function status(
  target: Target | string,
  options: StatusOptions = {},
): Promise<Status> {
  return (await import("./api/status.js")).status(asTarget(target), options);
}

/** Gives the status, and again whenever it changes, until no task is queued or running. */
export async function* watch(
  target: Target | string,
  options: StatusOptions = {},
): AsyncGenerator<Status> {
  yield* (await import("./api/status.js")).watch(asTarget(target), options);
}

/** Returns when no task is queued or running. Failed tasks are a result, not an error. */
export async function wait(target: Target | string, options: Listener = {}): Promise<WaitResult> {
  return (await import("./api/wait.js")).wait(asTarget(target), options);
}

/**
 * Compares the outputs of done tasks with what they left. Differences are a result, not an error.
 */
export async function verify(
  target: Target | string,
  options: Listener = {},
): Promise<VerifyResult> {
  return (await import("./api/verify.js")).verify(asTarget(target), options);
}

/** What made a task's result or a file, from the run's records, and whether it would run again. */
export async function why(
  target: Target | string,
  taskOrPath: string,
  options: Listener = {},
): Promise<WhyResult> {
  return (await import("./api/why.js")).why(asTarget(target), taskOrPath, options);
}

/** Cancels everything, or the selected tasks and what can no longer run. */
export async function cancel(
  target: Target | string,
  options: CancelOptions = {},
): Promise<CancelResult> {
  return (await import("./api/cancel.js")).cancel(asTarget(target), options);
}

/** A bash script that runs one task without flow, and records nothing. */
export async function taskScript(target: Target | string, task: string): Promise<string> {
  return (await (await import("./api/shell.js")).taskScript(asTarget(target), task, "run")).script;
}

/** The Markdown that `flow report --format methods` writes. */
export async function methodsReport(
  target: Target | string,
  options: Listener = {},
): Promise<string> {
  const { history } = await import("./api/history.js");
  const { methodsReport: render } = await import("./render/report/methods.js");
  const wanted = { ...options, masked: true, usage: true, methods: true, asSubmitted: true };
  const found = await history(asTarget(target), wanted);
  return `${render(found, found.methods!, await found.methods!.readVariables()).join("\n")}\n`;
}

function asTarget(target: Target | string): Target {
  return typeof target === "string" ? { file: target } : target;
}
