import type { Resources } from "../pipeline/model.js";
import { cell } from "../store/format.js";
import type { Survey } from "../status/task-states.js";
import type { JobTasks, Request } from "../tasks/task-graph.js";
import { type Capacity, SECONDS_BETWEEN_TASKS, type Terms } from "./planned-array.js";
import type { Wish } from "../status/run-reasons.js";

/** What `resubmit` changes for its own attempts. */
export interface Overrides {
  resources?: Resources;
  set?: Record<string, string>;
  /** The request of a task under other `--set` values. */
  requestWith(set: Record<string, string>, job: JobTasks, task: number): Request;
}

export type TermsOf = (job: JobTasks, task: number, wish: Wish | undefined) => Terms;

export function termsFinder(survey: Survey, capacity: Capacity, overrides: Overrides): TermsOf {
  const plain = new Map<Request, Terms>();
  const special = new Map<string, Terms>();
  return (job, task, wish) => {
    const number = job.offset + task;
    const last = carriesOver(survey, number, wish) ? survey.evidence.latest.batchOf(number) : undefined;
    const set = last ? last.set : wish && overrides.set;
    const request = set ? overrides.requestWith(set, job, task) : job.request(task);
    let resources = last?.pinned ? last.resources : undefined;
    if (wish?.source === "again" && overrides.resources) resources = { ...request.resources, ...overrides.resources };
    if (wish?.source === "retry")
      resources = raise(resources ?? request.resources, job, survey, number, capacity) ?? resources;
    if (!resources && !set) {
      if (!plain.has(request)) plain.set(request, { ...request, pinned: false, set: undefined });
      return plain.get(request)!;
    }
    // A pack asks for the time of all its members, which must stay within the maximum too.
    const most = resources?.seconds && capacity.ceiling(resources).seconds;
    const fits = most ? Math.max(1, Math.floor(most / (resources!.seconds! + SECONDS_BETWEEN_TASKS))) : request.pack;
    const pack = Math.min(request.pack, fits);
    const terms = { ...request, pack, resources: resources ?? request.resources, pinned: resources !== undefined, set };
    const key = JSON.stringify(terms);
    if (!special.has(key)) special.set(key, terms);
    return special.get(key)!;
  };
}

/** The retries that a task has used before its new attempt. Anything the user asks for starts the count again. */
export function retriesBefore(survey: Survey, number: number, wish: Wish | undefined): number {
  const attempt = survey.evidence.latest.of(number);
  if (!attempt || !carriesOver(survey, number, wish)) return 0;
  const before = cell(attempt.batch.retried, attempt.index);
  return wish?.source === "retry" ? before + Math.max(1, survey.evidence.records.tries(attempt)) : before;
}

function carriesOver(survey: Survey, number: number, wish: Wish | undefined): boolean {
  return (wish?.source === "owed" || wish?.source === "retry") && survey.standing[number] !== "done";
}

/** More of what ran out, and nothing else. */
function raise(
  resources: Resources,
  job: JobTasks,
  survey: Survey,
  number: number,
  capacity: Capacity,
): Resources | undefined {
  const { reason } = survey.verdicts.get(number)!;
  const key = reason === "memory" ? "memoryMb" : reason === "timeout" ? "seconds" : undefined;
  const asked = key && resources[key];
  if (!asked) return undefined;
  const factor = key === "memoryMb" ? job.job.retry!.memory : job.job.retry!.time;
  const most = Math.max(asked, capacity.ceiling(resources)[key] ?? Number.POSITIVE_INFINITY);
  return { ...resources, [key]: Math.min(Math.ceil(asked * factor), most) };
}
