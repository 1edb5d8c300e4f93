import type { JobTasks, Tasks } from "../tasks/model.js";
import { indexIds } from "../tasks/selector.js";
import type { Attempt, Batch, Ledger } from "./ledger.js";

export interface Attempts {
  /** Each task's latest attempt, by task number. */
  latest: (Attempt | undefined)[];
  /** The latest attempts of tasks that the pipeline does not have, or cannot count yet. */
  others: Attempt[];
  /** The batches that the tasks' latest attempts are in. */
  current: Set<Batch>;
}

/** Finds each task's attempts by its id. */
export function matchAttempts(tasks: Tasks, ledger: Ledger): Attempts {
  const latest = new Array<Attempt | undefined>(tasks.size).fill(undefined);
  const others = new Map<string, Attempt>();
  const indexes = new Map<JobTasks, Map<string, number>>();
  const lookUp = (job: JobTasks, id: string): number | undefined => {
    if (!indexes.has(job)) indexes.set(job, indexIds(job));
    return indexes.get(job)!.get(id);
  };
  let next = 0;
  let last: JobTasks | undefined;
  for (const batch of ledger.batches) {
    if (batch.kind === "follow-up" || batch.kind === "relay") continue;
    const job = tasks.byName.get(batch.job);
    if (job !== last) next = 0;
    last = job;
    for (let index = 0; index < batch.ids.length; index++) {
      const id = batch.ids[index]!;
      // Attempts mostly come in the tasks' own order, and then no index is needed.
      while (job && next < job.space.size && !job.space.has(next)) next++;
      const task = job && (next < job.space.size && job.space.id(next) === id ? next : lookUp(job, id));
      if (task === undefined) {
        others.set(id, { batch, index, previous: others.get(id) });
      } else {
        latest[job!.offset + task] = { batch, index, previous: latest[job!.offset + task] };
        next = task + 1;
      }
    }
  }
  const current = new Set<Batch>();
  for (let number = 0; number < latest.length; number++) {
    const batch = latest[number]?.batch;
    if (batch && (number === 0 || batch !== latest[number - 1]?.batch)) current.add(batch);
  }
  return { latest, others: [...others.values()], current };
}
