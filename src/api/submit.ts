import { locate, ownRun, storedPath } from "../engine/locate.js";
import { withLock } from "../engine/lock.js";
import { type ReconcileRequest, reconcile } from "../engine/reconcile.js";
import { neverSubmitted, PipelineSource } from "../engine/source.js";
import { type Resources, SCHEDULERS, type SchedulerName } from "../pipeline/model.js";
import { didYouMean } from "../pipeline/place.js";
import { loadSite } from "../pipeline/site.js";
import { setResource } from "../pipeline/units.js";
import { detectScheduler } from "../schedulers/registry.js";
import type { Goal } from "../status/run-reasons.js";
import { RunHistory } from "../store/history.js";
import { makeStateFolder, newRun, writeRun } from "../store/run-file.js";
import { InputError } from "../system/errors.js";
import type { Lock } from "../system/lock.js";
import { type Selection, select, withAncestors } from "../tasks/selector.js";
import type { TaskGraph } from "../tasks/task-graph.js";
import type { ResubmitOptions, SubmitOptions, SubmitResult, Target } from "../types.js";

/** Queues what is neither done nor on its way. Safe to call again at any time. */
export function submit(target: Target, options: SubmitOptions = {}): Promise<SubmitResult> {
  const chosen = (tasks: TaskGraph, selectors: string[] = []): Selection | undefined =>
    selectors.length > 0 ? select(tasks, selectors) : undefined;
  const goal = (tasks: TaskGraph): Goal => {
    const accepted = chosen(tasks, options.accept);
    return {
      mode: "submit",
      jobs: options.until?.length ? withAncestors(tasks, options.until) : undefined,
      from: chosen(tasks, options.from)?.tasks,
      accept: accepted?.tasks,
      acceptDeferred: accepted?.deferred,
    };
  };
  return userStep(target, options, { command: "submit", goal });
}

/** Queues only what failed or was cancelled, and what waits on it. */
export async function resubmit(
  target: Target,
  options: ResubmitOptions = {},
): Promise<SubmitResult> {
  const { selectors = [], set, ...rest } = options;
  const resources: Resources = {};
  for (const key of ["memory", "time"] as const) {
    const message =
      options[key] === undefined ? undefined : setResource(resources, key, options[key]);
    if (message) throw new InputError(`--${key}: ${message}`);
  }
  const unlessEmpty = <T extends object>(values: T | undefined): T | undefined =>
    values && Object.keys(values).length > 0 ? values : undefined;
  const overrides = { resources: unlessEmpty(resources), set: unlessEmpty(set) };
  const goal = (tasks: TaskGraph): Goal => ({
    mode: "resubmit",
    overrides: overrides.resources !== undefined || overrides.set !== undefined,
    selected: selectors.length > 0 ? select(tasks, selectors).tasks : undefined,
  });
  return userStep(target, rest, { command: "resubmit", goal, overrides });
}

async function userStep(
  target: Target,
  options: SubmitOptions,
  what: Pick<ReconcileRequest, "command" | "goal" | "overrides">,
): Promise<SubmitResult> {
  if (options.scheduler !== undefined && !SCHEDULERS.includes(options.scheduler)) {
    throw new InputError(
      `no scheduler named "${options.scheduler}"`,
      `Choose one of ${SCHEDULERS.join(", ")}.`,
    );
  }
  const located = await locate(target, what.command === "resubmit");
  const { paths, file } = located;
  const site = await loadSite(target.site, paths.workdir, process.env);
  let history: RunHistory | undefined;
  const source = PipelineSource.current(located, site, () => history, true);
  const fresh = newRun(storedPath(paths.workdir, file));
  let detected: SchedulerName | undefined;
  const setOf = (): Record<string, string> => {
    const set = { ...source.savedParams(history), ...options.set };
    for (const name of options.unset ?? []) {
      const known = source.pipeline.sources.map((each) => each.name);
      if (!known.includes(name) && !(name in (history?.header?.set ?? {}))) {
        throw new InputError(`--unset ${name}: "vars" has no such entry${didYouMean(name, known)}`);
      }
      delete set[name];
    }
    return set;
  };
  if (!located.run) {
    if (what.command === "resubmit") throw neverSubmitted(paths.name);
    // Bad input leaves no state behind, and is reported whether or not a scheduler answers.
    what.goal(await source.tasks({ set: setOf(), salt: fresh.salt }));
    detected = options.scheduler ?? site.scheduler ?? (await detectScheduler(process.env));
  }
  const step = async (lock: Lock | undefined): Promise<SubmitResult> => {
    const stored = ownRun(paths, file);
    const run = { ...(stored ?? fresh), file: fresh.file || (stored?.file ?? "") };
    history = new RunHistory(paths);
    if (what.command === "resubmit" && !history.header) throw neverSubmitted(paths.name);
    const settings = { set: setOf(), salt: run.salt };
    await source.tasks(settings);
    const scheduler =
      options.scheduler ??
      history.header?.scheduler ??
      site.scheduler ??
      detected ??
      (await detectScheduler(process.env));
    if (lock && run.file !== stored?.file) writeRun(paths, run);
    return reconcile(
      {
        ...what,
        run,
        source,
        settings,
        scheduler,
        lock,
        onEvent: options.onEvent,
        signal: options.signal,
      },
      history,
    );
  };
  if (options.dryRun) return step(undefined);
  makeStateFolder(paths);
  return withLock(paths, options, step);
}
