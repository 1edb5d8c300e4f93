// Which follow-up jobs a step leaves, and which tasks wait for them.
import type { Job } from "../pipeline/model.js";
import type { JobArray } from "../store/history.js";
import { jobToleratesFailure, type TaskGraph } from "../tasks/task-graph.js";
import { type ArrayRef, jobOf, type PlannedArray, sizeOf } from "./planned-array.js";

/** A deep pipeline gets this many follow-ups for its retries, so that an early failure need not wait for the very end. */
const STRETCHES = 4;

/** Whether a retry of this job may need more than its own wrapper. */
function retriesLater({ retry, resources }: Job, siteHasTime: boolean): boolean {
  if (!retry || retry.times === 0) return false;
  const killed = retry.for.some(
    (reason) => reason === "memory" || reason === "timeout" || reason === "lost",
  );
  return killed || siteHasTime || resources.time !== undefined;
}

/**
 * Sorts jobs into tiers, and those that must be watched into groups with one follow-up each. A job that waits for how its
 * parents end, with no retry left, is in a higher tier than they are: their follow-ups are sent before it.
 */
export class FollowUpPlanner {
  readonly #tier = new Map<string, number>();
  readonly #group = new Map<string, string>();
  /** The groups whose retries could change what a job waits for. */
  readonly #above = new Map<string, ReadonlySet<string>>();
  readonly #unwatched = new Map<string, ArrayRef[]>();
  readonly #followUps = new Map<string, ArrayRef[]>();

  /** `awaited` jobs make files that other jobs are counted from. `live` are the earlier submissions still in the queue. */
  constructor(
    tasks: TaskGraph,
    awaited: Set<string>,
    siteHasTime: boolean,
    tight: boolean,
    live: JobArray[],
    pending: JobArray[],
  ) {
    const depth = new Map<string, number>();
    let deepest = 0;
    for (const job of tasks.order) {
      depth.set(
        job.name,
        job.needs.reduce((most, need) => Math.max(most, (depth.get(need.job) ?? 0) + 1), 0),
      );
      deepest = Math.max(deepest, depth.get(job.name)!);
    }
    const none: ReadonlySet<string> = new Set();
    for (const job of tasks.order) {
      let above = none;
      let tier = 0;
      for (const need of job.needs) {
        tier = Math.max(tier, this.tier(need.job));
        const inherited = [
          ...(this.#above.get(need.job) ?? none),
          ...(this.#group.has(need.job) ? [this.#group.get(need.job)!] : []),
        ];
        if (inherited.some((group) => !above.has(group))) above = new Set([...above, ...inherited]);
      }
      if (jobToleratesFailure(job) && above.size > 0) tier++;
      this.#tier.set(job.name, tier);
      this.#above.set(job.name, above);
      const stretch = tight ? 0 : Math.floor((depth.get(job.name)! * STRETCHES) / (deepest + 1));
      if (awaited.has(job.name)) this.#group.set(job.name, `${tier} after ${job.name}`);
      else if (retriesLater(job, siteHasTime)) this.#group.set(job.name, `${tier} ${stretch}`);
    }
    const watchers = new Map(
      pending.flatMap((followUp) => (followUp.watches ?? []).map((token) => [token, followUp])),
    );
    for (const array of live) {
      const group = this.#group.get(array.job);
      const watcher = watchers.get(array.token!);
      if (!watcher) this.add(array);
      else if (group !== undefined && !this.#followUps.get(group)?.includes(watcher))
        push(this.#followUps, group, watcher);
    }
  }

  tier(job: string): number {
    return this.#tier.get(job) ?? 0;
  }

  /** Follow-ups still to be sent, if this job gets a submission too. */
  due(job?: string): number {
    const group = job === undefined ? undefined : this.#group.get(job);
    return this.#unwatched.size + Number(group !== undefined && !this.#unwatched.has(group));
  }

  add(target: ArrayRef): void {
    const group = this.#group.get(jobOf(target)!);
    if (group !== undefined) push(this.#unwatched, group, target);
  }

  /** Has a follow-up made for each group below a tier. */
  flush(belowTier: number, make: (watches: ArrayRef[]) => PlannedArray): void {
    for (const [group, targets] of this.#unwatched) {
      if (Number.parseInt(group, 10) >= belowTier) continue;
      this.#unwatched.delete(group);
      push(this.#followUps, group, make(targets));
    }
  }

  guards(job: string): ArrayRef[] {
    return [
      ...new Set(
        [...(this.#above.get(job) ?? [])].flatMap((group) => this.#followUps.get(group) ?? []),
      ),
    ];
  }
}

/** What the next wave waits for: the older half of what is queued, so that the other half keeps the cluster busy. */
export function olderHalf(queued: ArrayRef[]): ArrayRef[] {
  let left = queued.reduce((sum, target) => sum + sizeOf(target), 0) / 2;
  return queued.filter((target) => {
    const taken = left >= 1 || target === queued[0];
    left -= sizeOf(target);
    return taken;
  });
}

function push<T>(lists: Map<string, T[]>, key: string, item: T): void {
  if (!lists.get(key)?.push(item)) lists.set(key, [item]);
}
