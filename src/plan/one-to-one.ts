import type { JobTasks } from "../tasks/task-graph.js";
import type { Plan, PlannedArray } from "./planned-array.js";

/** A parent that was split this many times more than its size calls for, by its resources say, is not worth following. */
const MAX_EXTRA_PARTS = 32;

/** Where the tasks pair off with all the tasks of some of this step's submissions: the tasks split and ordered like those. */
export function splitLikePartners(
  job: JobTasks,
  tasks: number[],
  plan: Plan,
  arraySize: number,
): number[][] | undefined {
  if (tasks.length < 2) return undefined;
  const parts = new Map<PlannedArray, number[]>();
  let places = 0;
  for (const task of tasks) {
    let partner: PlannedArray | undefined;
    let index = 0;
    for (const dependency of job.dependencies(task)) {
      if (dependency.tasks.length !== 1 || dependency.shared) continue;
      const number = dependency.job.offset + dependency.tasks[0]!;
      const draft = plan.draftOf[number];
      if (draft?.kind !== "tasks" || (partner && draft.number < partner.number)) continue;
      partner = draft;
      index = plan.indexOf[number]!;
    }
    if (!partner) return undefined;
    let part = parts.get(partner);
    if (!part) {
      places += partner.tasks.length;
      if (places > tasks.length) return undefined;
      part = new Array<number>(partner.tasks.length).fill(-1);
      parts.set(partner, part);
    }
    if (part[index] !== -1) return undefined;
    part[index] = task;
  }
  return parts.size > MAX_EXTRA_PARTS + tasks.length / arraySize ? undefined : [...parts.values()];
}
