// `flow submit` and `flow resubmit`: turn the user's options into a request, and reconcile.
import { removeState } from "../engine/cleanup.js";
import { compactedHistory } from "../engine/compaction.js";
import { locate, readRunOf, storedPath, withPipelineOf } from "../engine/locate.js";
import { withLock } from "../engine/lock.js";
import { reconcile } from "../engine/reconcile.js";
import { chooseScheduler, currentSet } from "../engine/remembered.js";
import type { ReconcileRequest } from "../engine/request.js";
import { neverSubmitted, PipelineSource } from "../engine/source.js";
import { setResource } from "../pipeline/amounts.js";
import { type Resources, SCHEDULERS, type SchedulerName } from "../pipeline/model.js";
import { loadSite } from "../pipeline/site.js";
import { partOfSubmit } from "../rerun/policy.js";
import { REAL_SCHEDULERS, type SchedulerProvider } from "../status/queue.js";
import { RunHistory } from "../store/history.js";
import { makeStateFolder, newRun, readRun, writeRun } from "../store/run-file.js";
import { InputError } from "../system/errors.js";
import { listDir } from "../system/files.js";
import type { Lock } from "../system/lock.js";
import { type Selection, select } from "../tasks/selector.js";
import type { TaskGraph } from "../tasks/task-graph.js";
import type { ResubmitOptions, SubmitOptions, SubmitResult, Target } from "../types.js";

type Command = Pick<ReconcileRequest, "command" | "select" | "overrides" | "schedulers">;

/** Queues what is neither done nor in the queue. It is safe to call again at any time. */
export function submit(
  target: Target,
  options: SubmitOptions = {},
  schedulers: SchedulerProvider = REAL_SCHEDULERS,
): Promise<SubmitResult> {
  return runCommand(target, options, {
    command: "submit",
    schedulers,
    select(tasks) {
      const accepted = selectIfGiven(tasks, options.accept);
      return {
        ...partOfSubmit(tasks, { until: options.until, only: options.only }),
        skipFailed: options.skipFailed,
        acceptExisting: options.acceptExisting,
        overwrite: options.overwrite,
        from: selectIfGiven(tasks, options.from)?.tasks,
        accept: accepted?.tasks,
        sameRun: sameRun(target, options),
        acceptNamed: accepted?.tasks,
        acceptDeferred: accepted?.deferred,
      };
    },
  });
}

/** Queues only what failed or was cancelled, and what waits for it. */
export async function resubmit(
  target: Target,
  { selectors, set, ...options }: ResubmitOptions = {},
  schedulers: SchedulerProvider = REAL_SCHEDULERS,
): Promise<SubmitResult> {
  const resources: Resources = {};
  for (const key of ["memory", "time"] as const) {
    const value = options[key];
    const problem = value === undefined ? undefined : setResource(resources, key, value);
    if (problem) throw new InputError(`--${key}: ${problem}`);
  }
  const overrides = { resources: unlessEmpty(resources), set: unlessEmpty(set) };
  const hasOverrides = overrides.resources !== undefined || overrides.set !== undefined;
  return runCommand(target, options, {
    command: "resubmit",
    schedulers,
    overrides,
    select: (tasks) => ({
      hasOverrides,
      sameRun: sameRun(target, {}),
      overwrite: options.overwrite,
      selected: selectIfGiven(tasks, selectors)?.tasks,
    }),
  });
}

async function runCommand(
  given: Target,
  options: SubmitOptions,
  command: Command,
): Promise<SubmitResult> {
  if (options.scheduler !== undefined && !SCHEDULERS.includes(options.scheduler)) {
    const hint = `Choose one of ${SCHEDULERS.join(", ")}.`;
    throw new InputError(`no scheduler named "${options.scheduler}"`, hint);
  }
  const isResubmit = command.command === "resubmit";
  const target = await locate(given, isResubmit, options.adopt);
  const { paths, file } = target;
  const site = await loadSite(given.site, paths.workdir, process.env);
  const source = PipelineSource.current(target, site, true);
  const unusedRun = newRun(storedPath(paths.workdir, file));
  let detected: Promise<SchedulerName> | undefined;

  function detect(): Promise<SchedulerName> {
    detected ??= command.schedulers.detect(process.env);
    return detected;
  }

  async function reconcileRun(lock: Lock | undefined): Promise<SubmitResult> {
    const history = lock ? await compactedHistory(paths, options) : new RunHistory(paths);
    // Another flow may have made the run while this one waited for the lock.
    const stored = readRunOf(paths, file, options.adopt);
    const run = withPipelineOf(stored ?? unusedRun, target, options.adopt);
    if (isResubmit && !history.header) throw neverSubmitted(paths.name);
    source.useFilesOf(history);
    const params = { set: await currentSet(source, history, options), salt: run.salt };
    // A mistake in the pipeline is reported whether or not a scheduler answers.
    await source.tasks(params);
    const choice = await chooseScheduler(source, history, options.scheduler, detect);
    if (lock && !stored) writeRun(paths, run);
    const { onEvent, signal } = options;
    const request = { ...command, ...choice, runId: run.id, source, params, lock, onEvent, signal };
    const result = await reconcile(request, history).catch((error: unknown) => {
      // A first submit that is refused leaves no run behind.
      const isEmpty = !stored && error instanceof InputError && listDir(paths.steps).length === 0;
      if (lock && isEmpty) removeState(paths);
      throw error;
    });
    // A submit that is refused leaves the run with its old pipeline file. This one may have raised
    // the state's format, so run.json is read again.
    if (lock && stored && run !== stored) {
      writeRun(paths, withPipelineOf(readRun(paths)!, target, options.adopt));
    }
    return result;
  }

  if (!target.run) {
    if (isResubmit) throw neverSubmitted(paths.name);
    // These checks come before the state folder is made, so that bad input leaves none behind.
    const params = { set: await currentSet(source, undefined, options), salt: unusedRun.salt };
    command.select?.(await source.tasks(params));
    await chooseScheduler(source, undefined, options.scheduler, detect);
  }
  if (options.dryRun) return reconcileRun(undefined);
  makeStateFolder(paths);
  return withLock(paths, options, reconcileRun);
}

/** The arguments with which another command means the same tasks. A refused submit saves none. */
function sameRun(target: Target, options: SubmitOptions): { submit: string[]; clean: string[] } {
  const flags = (given: Record<string, string | string[] | false | undefined>): string[] =>
    Object.entries(given).flatMap(([flag, values]) =>
      values === false
        ? `--no-${flag}`
        : [values ?? []].flat().flatMap((value) => [`--${flag}`, value]),
    );
  const { file, workdir, name, site, vars } = target;
  const { scheduler, unset, until, only, from, accept } = options;
  const set = Object.entries(options.set ?? {}).map((pair) => pair.join("="));
  const clean = [...(file ? [file] : []), ...flags({ workdir, name, site, vars, set, unset })];
  const more = flags({ scheduler, until, only, from, accept });
  return { clean, submit: [...clean, ...more, ...(options.adopt ? ["--adopt"] : [])] };
}

function selectIfGiven(tasks: TaskGraph, selectors: string[] = []): Selection | undefined {
  return selectors.length > 0 ? select(tasks, selectors) : undefined;
}

function unlessEmpty<T extends object>(values: T | undefined): T | undefined {
  return values && Object.keys(values).length > 0 ? values : undefined;
}
