import type { Resources } from "../pipeline/model.js";
import type { Batch } from "../store/history.js";
import type { JobTasks, Request } from "../tasks/task-graph.js";

/** For the wrapper's own work between the tasks of a pack. */
export const SECONDS_BETWEEN_TASKS = 1;

/** How a task is to be run. Tasks with the same object can share a submission. */
export interface Terms extends Request {
  /** The resources are a retry's or a resubmit's, not the pipeline's. */
  pinned: boolean;
  /** `resubmit --set` */
  set: Record<string, string> | undefined;
}

/** A submission that is planned, or tasks that are only written down. */
export interface Draft {
  kind: "tasks" | "follow-up" | "relay" | "waiting" | "accepted";
  /** Undefined for flow's own jobs, which have one attempt and no tasks. */
  job: JobTasks | undefined;
  tasks: number[];
  terms: Terms;
  /** The serial of its first attempt, and its place among the step's drafts, from 1. */
  first: number;
  number: number;
  edges: Edge[];
  /** Follow-ups that it waits for. */
  guards: Target[];
  /** By task: earlier attempts of it that are still running. */
  behind?: Map<number, Edge[]>;
  /** A follow-up's. */
  watches: Target[];
  wave: boolean;
  delaySeconds?: number;
}

/** A submission of this step or an earlier one. */
export type Target = Draft | Batch;

export interface Edge {
  target: Target;
  kind: "ok" | "pair" | "any";
  /** Only these elements of an earlier step's submission matter. */
  elements?: number[];
}

export function isDraft(target: Target): target is Draft {
  return "terms" in target;
}

export function sizeOf(target: Target): number {
  if (!isDraft(target)) return Math.ceil(target.count / (target.pack ?? 1));
  return Math.max(1, Math.ceil(target.tasks.length / target.terms.pack));
}

export function jobOf(target: Target): string | undefined {
  return isDraft(target) ? target.job?.name : target.job;
}

/** What the planner must know of the scheduler. */
export interface Capacity {
  maxArray: number;
  maxDependencies: number;
  /** How much more may be queued; Infinity if there is no cap. */
  room: number;
  counts: "elements" | "submissions";
  /** The scheduler orders elements itself, so no batch has to be split or chained for it. */
  takesGraph: boolean;
  ceiling(resources: Resources): { memoryMb?: number; seconds?: number };
}

/** The step's drafts, in the order they are sent, and where each task went. */
export class Plan {
  readonly drafts: Draft[] = [];
  /** By task number. */
  readonly draftOf: (Draft | undefined)[];
  readonly indexOf: Int32Array;
  #serials = 0;

  constructor(size: number) {
    this.draftOf = new Array<Draft | undefined>(size).fill(undefined);
    this.indexOf = new Int32Array(size);
  }

  add(kind: Draft["kind"], job: JobTasks | undefined, tasks: number[], terms: Terms, edges: Edge[] = []): Draft {
    const number = this.drafts.length + 1;
    const draft: Draft = {
      kind,
      job,
      tasks,
      terms,
      first: this.#serials,
      number,
      edges,
      guards: [],
      watches: [],
      wave: false,
    };
    this.drafts.push(draft);
    this.#serials += Math.max(1, tasks.length);
    for (let index = 0; index < tasks.length; index++) {
      this.draftOf[job!.offset + tasks[index]!] = draft;
      this.indexOf[job!.offset + tasks[index]!] = index;
    }
    return draft;
  }

  get submissions(): Draft[] {
    return this.drafts.filter(({ kind }) => kind !== "waiting" && kind !== "accepted");
  }
}
