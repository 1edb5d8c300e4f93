// What each new attempt asks the scheduler for, and how many retries its task has used.
import type { Resources } from "../pipeline/model.js";
import { SECONDS_BETWEEN_TASKS } from "../schedulers/submission.js";
import { isAutomatic } from "../status/request.js";
import { attemptNumberOf, columnValue } from "../store/model.js";
import type { JobTasks, ResourceRequest } from "../tasks/task-graph.js";
import type { PlanInput } from "./input.js";
import type { SubmitSettings } from "./planned-array.js";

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
    if (reason?.trigger === "retry") {
      resources = escalateResources(input, job, task, resources ?? request.resources) ?? resources;
    }

    if (!resources && !varOverrides) {
      if (!plainSettings.has(request)) {
        plainSettings.set(request, { ...request, resourcesOverridden: false, varOverrides });
      }
      return plainSettings.get(request)!;
    }
    const settings: SubmitSettings = {
      ...request,
      pack: resources ? packThatFits(input, resources, request.pack) : request.pack,
      resources: resources ?? request.resources,
      resourcesOverridden: resources !== undefined,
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

/** Gives a retry more of what ran out: memory or time. Undefined if neither did. */
function escalateResources(
  { failures, limits }: PlanInput,
  job: JobTasks,
  task: number,
  resources: Resources,
): Resources | undefined {
  const { reason } = failures.get(job.offset + task)!;
  if (reason !== "memory" && reason !== "timeout") return undefined;
  const key = reason === "memory" ? "memoryMb" : "seconds";
  const factor = reason === "memory" ? job.job.retry!.memory : job.job.retry!.time;
  const asked = resources[key];
  if (!asked) return undefined;
  const most = Math.max(asked, limits.maxResources(resources)[key]);
  return { ...resources, [key]: Math.min(Math.ceil(asked * factor), most) };
}

/** A pack asks for the time of all its tasks, and that too must stay within the maximum. */
function packThatFits({ limits }: PlanInput, resources: Resources, pack: number): number {
  if (!resources.seconds) return pack;
  const secondsEach = resources.seconds + SECONDS_BETWEEN_TASKS;
  const fits = Math.floor(limits.maxResources(resources).seconds / secondsEach);
  return Math.min(pack, Math.max(1, fits));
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

/**
 * The settings of follow-up and relay jobs. If every job of the pipeline names one queue or raw
 * argument, or any names an account, the site may insist on it, so these jobs get it too.
 */
export function helperJobSettings({ tasks, site }: PlanInput): SubmitSettings {
  const requests = tasks.jobs
    .filter((job) => job.count > 0)
    .map((job) => job.request(job.taskIndex.excluded?.indexOf(0) ?? 0));
  const [first] = requests;
  const shareQueue = requests.every(
    ({ resources }) => resources.queue === first?.resources.queue && !resources.gpus,
  );
  const shareRaw =
    requests.length > 1 &&
    requests.every(({ raw }) => JSON.stringify(raw) === JSON.stringify(first?.raw));
  const resources: Resources = {
    cpus: 1,
    // A follow-up job holds the whole task graph in memory.
    memoryMb: 512 * Math.ceil((tasks.size + 200_000) / 300_000),
    seconds: 600,
    queue: (shareQueue ? first?.resources.queue : undefined) ?? site.resources.queue,
    account: requests.find((request) => request.resources.account)?.resources.account,
    ...site.followUp.resources,
  };
  return {
    resources,
    raw: shareRaw ? first!.raw : {},
    pack: 1,
    limit: undefined,
    resourcesOverridden: false,
    varOverrides: undefined,
  };
}
