// What each new attempt asks the scheduler for, and how many retries its task has used.
import type { Resources } from "../pipeline/model.js";
import { isAutomatic } from "../rerun/policy.js";
import type { JobRequest } from "../schedulers/scheduler.js";
import { attemptNumberOf, columnValue } from "../store/model.js";
import type { JobTasks, ResourceRequest } from "../tasks/task-graph.js";
import type { PlanInput } from "./input.js";
import { packingOf, secondsInPack } from "./packs.js";
import type { SubmitSettings } from "./planned-array.js";

/** A follow-up job can plan this many tasks in 512 MB, less what Node and flow take themselves. */
const TASKS_IN_512_MB = 300_000;
const OVERHEAD_IN_TASKS = 200_000;

export type SettingsOf = (job: JobTasks, task: number) => SubmitSettings;

/** The function gives the same object for the same settings, so that tasks can be grouped by it. */
export function settingsResolver(input: PlanInput): SettingsOf {
  const { latest, reasons, overrides } = input;
  const plainSettings = new Map<ResourceRequest, SubmitSettings>();
  const overriddenSettings = new Map<string, SubmitSettings>();
  return (job, task) => {
    const number = job.offset + task;
    const reason = reasons.of[number];
    const inherited = inheritsSettings(input, number) ? latest.arrayOf(number) : undefined;
    const varOverrides = inherited ? inherited.varOverrides : reason && overrides.set;
    const overridden = varOverrides && input.withValues(varOverrides, job);
    const request = overridden ? overridden.job.request(overridden.task(task)) : job.request(task);

    let resources = inherited?.resourcesOverridden ? inherited.resources : undefined;
    if (reason?.trigger === "resubmit" && overrides.resources) {
      resources = { ...request.resources, ...overrides.resources };
    }
    const raw = request.raw[input.settings.scheduler] ?? [];
    if (reason?.trigger === "retry") {
      const last = { resources: resources ?? request.resources, raw };
      resources = escalateResources(input, job, task, last) ?? resources;
    }

    if (!resources && !varOverrides) {
      if (!plainSettings.has(request)) {
        const packing = packingOf(input, request, secondsInPack(job, request.resources), false);
        const settings = { resourcesOverridden: false, varOverrides, ...request, ...packing };
        plainSettings.set(request, settings);
      }
      return plainSettings.get(request)!;
    }
    const changed = { ...request, resources: resources ?? request.resources };
    const resourcesOverridden = resources !== undefined;
    const settings: SubmitSettings = {
      ...changed,
      ...packingOf(input, changed, secondsInPack(job, changed.resources), resourcesOverridden),
      resourcesOverridden,
      varOverrides,
    };
    const key = JSON.stringify(settings);
    if (!overriddenSettings.has(key)) overriddenSettings.set(key, settings);
    return overriddenSettings.get(key)!;
  };
}

/** A retry, or a task that was held back, is submitted with the settings of its last attempt. */
function inheritsSettings({ reasons, states }: PlanInput, number: number): boolean {
  return isAutomatic(reasons.of[number]) && states[number] !== "done";
}

/**
 * Gives a retry more of what ran out: memory or time. The factor applies to what the last attempt
 * asked for, so 4G becomes 8G and then 16G. Undefined if neither ran out, or if none was asked for.
 */
function escalateResources(
  { failures, limits }: PlanInput,
  job: JobTasks,
  task: number,
  { resources, raw }: JobRequest,
): Resources | undefined {
  const { reason } = failures.get(job.offset + task)!;
  if (reason !== "memory" && reason !== "timeout") return undefined;
  const key = reason === "memory" ? "memoryMb" : "seconds";
  const factor = reason === "memory" ? job.job.retry!.memory : job.job.retry!.time;
  const asked = resources[key];
  if (!asked) return undefined;
  const grace = reason === "timeout" ? (job.job.graceSeconds ?? 0) : 0;
  const most = Math.max(asked, limits.maxResources({ resources, raw })[key] - grace);
  return { ...resources, [key]: Math.min(Math.ceil(asked * factor), most) };
}

/** The number of a task's new attempt. An attempt that never started gives its number up. */
export function newAttemptNumber({ latest, earlier }: PlanInput, number: number): number {
  const last = latest.of(number);
  return last ? attemptNumberOf(last) + earlier.executions[number]! : 1;
}

/** The retries that a task has used before its new attempt. A user's request starts again at 0. */
export function retriesUsed(input: PlanInput, number: number): number {
  const last = input.latest.of(number);
  if (!last || !inheritsSettings(input, number)) return 0;
  const usedBefore = columnValue(last.array.retriesUsed, last.index);
  if (input.reasons.of[number]!.trigger !== "retry") return usedBefore;
  return usedBefore + Math.max(1, input.earlier.executions[number]!);
}

/** The settings of follow-up and relay jobs, with what a site may insist on taken from a job. */
export function helperJobSettings(input: PlanInput): SubmitSettings {
  const { tasks, site, limits, settings } = input;
  const requests = tasks.jobs
    .filter((job) => job.count > 0)
    .map((job) => job.request(job.taskIndex.excluded?.indexOf(0) ?? 0))
    .map(({ resources, raw }) => ({ resources, raw: raw[settings.scheduler] ?? [] }));
  const inherited = limits.helperRequest(requests);
  const resources: Resources = {
    cpus: 1,
    memoryMb: followUpMemoryMb(input),
    seconds: 600,
    ...inherited.resources,
    ...site.followUp.resources,
  };
  return {
    resources,
    raw: inherited.raw.length > 0 ? { [settings.scheduler]: inherited.raw } : {},
    pack: 1,
    parallel: 1,
    limit: undefined,
    resourcesOverridden: false,
    varOverrides: undefined,
  };
}

/** A follow-up job holds the whole task graph in memory, with the deferred jobs that it expands. */
function followUpMemoryMb({ tasks, deferred, formerDeferredTasks }: PlanInput): number {
  const toExpand = deferred.length > 0 ? Math.max(formerDeferredTasks, TASKS_IN_512_MB) : 0;
  return 512 * Math.ceil((tasks.size + toExpand + OVERHEAD_IN_TASKS) / TASKS_IN_512_MB);
}
