import type { Resources } from "../pipeline/model.js";
import type { RunReason } from "../status/run-reasons.js";
import type { TaskStates } from "../status/task-states.js";
import { columnValue } from "../store/format.js";
import type { JobTasks, ResourceRequest } from "../tasks/task-graph.js";
import { SECONDS_BETWEEN_TASKS, type SubmitLimits, type SubmitSettings } from "./planned-array.js";

/** What `resubmit` changes for its own attempts. */
export interface Overrides {
  resources?: Resources;
  set?: Record<string, string>;
  /** The request of a task under other `--set` values. */
  requestWith(set: Record<string, string>, job: JobTasks, task: number): ResourceRequest;
}

export type TermsOf = (job: JobTasks, task: number, wish: RunReason | undefined) => SubmitSettings;

export function settingsResolver(
  taskStates: TaskStates,
  capacity: SubmitLimits,
  overrides: Overrides,
): TermsOf {
  const plain = new Map<ResourceRequest, SubmitSettings>();
  const special = new Map<string, SubmitSettings>();
  return (job, task, wish) => {
    const number = job.offset + task;
    const last = inheritsSettings(taskStates, number, wish)
      ? taskStates.evidence.latest.arrayOf(number)
      : undefined;
    const set = last ? last.set : wish && overrides.set;
    const request = set ? overrides.requestWith(set, job, task) : job.request(task);
    let resources = last?.pinned ? last.resources : undefined;
    if (wish?.source === "again" && overrides.resources)
      resources = { ...request.resources, ...overrides.resources };
    if (wish?.source === "retry")
      resources =
        escalateResources(resources ?? request.resources, job, taskStates, number, capacity) ??
        resources;
    if (!resources && !set) {
      if (!plain.has(request)) plain.set(request, { ...request, pinned: false, set: undefined });
      return plain.get(request)!;
    }
    // A pack asks for the time of all its members, which must stay within the maximum too.
    const most = resources?.seconds && capacity.ceiling(resources).seconds;
    const fits = most
      ? Math.max(1, Math.floor(most / (resources!.seconds! + SECONDS_BETWEEN_TASKS)))
      : request.pack;
    const pack = Math.min(request.pack, fits);
    const terms = {
      ...request,
      pack,
      resources: resources ?? request.resources,
      pinned: resources !== undefined,
      set,
    };
    const key = JSON.stringify(terms);
    if (!special.has(key)) special.set(key, terms);
    return special.get(key)!;
  };
}

/** The retries that a task has used before its new attempt. Anything the user asks for starts the count again. */
export function retriesBefore(
  taskStates: TaskStates,
  number: number,
  wish: RunReason | undefined,
): number {
  const attempt = taskStates.evidence.latest.of(number);
  if (!attempt || !inheritsSettings(taskStates, number, wish)) return 0;
  const before = columnValue(attempt.array.retried, attempt.index);
  return wish?.source === "retry"
    ? before + Math.max(1, taskStates.evidence.records.executions(attempt))
    : before;
}

function inheritsSettings(
  taskStates: TaskStates,
  number: number,
  wish: RunReason | undefined,
): boolean {
  return (
    (wish?.source === "owed" || wish?.source === "retry") && taskStates.standing[number] !== "done"
  );
}

/** More of what ran out, and nothing else. */
function escalateResources(
  resources: Resources,
  job: JobTasks,
  taskStates: TaskStates,
  number: number,
  capacity: SubmitLimits,
): Resources | undefined {
  const { reason } = taskStates.verdicts.get(number)!;
  const key = reason === "memory" ? "memoryMb" : reason === "timeout" ? "seconds" : undefined;
  const asked = key && resources[key];
  if (!asked) return undefined;
  const factor = key === "memoryMb" ? job.job.retry!.memory : job.job.retry!.time;
  const most = Math.max(asked, capacity.ceiling(resources)[key] ?? Number.POSITIVE_INFINITY);
  return { ...resources, [key]: Math.min(Math.ceil(asked * factor), most) };
}
