import type { Resources } from "../pipeline/model.js";
import type { JobArray } from "../store/history.js";
import type { JobTasks, ResourceRequest } from "../tasks/task-graph.js";

/** For the wrapper's own work between the tasks of a pack. */
export const SECONDS_BETWEEN_TASKS = 1;

/** How a task is to be run. Tasks with the same object can share a submission. */
export interface SubmitSettings extends ResourceRequest {
  /** The resources are a retry's or a resubmit's, not the pipeline's. */
  pinned: boolean;
  /** `resubmit --set` */
  set: Record<string, string> | undefined;
}

/** A submission that is planned, or tasks that are only written down. */
export interface PlannedArray {
  kind: "tasks" | "follow-up" | "relay" | "waiting" | "accepted";
  /** Undefined for flow's own jobs, which have one attempt and no tasks. */
  job: JobTasks | undefined;
  tasks: number[];
  terms: SubmitSettings;
  /** The serial of its first attempt, and its place among the step's drafts, from 1. */
  first: number;
  number: number;
  edges: PlannedDependency[];
  /** Follow-ups that it waits for. */
  guards: ArrayRef[];
  /** By task: earlier attempts of it that are still running. */
  behind?: Map<number, PlannedDependency[]>;
  /** A follow-up's. */
  watches: ArrayRef[];
  wave: boolean;
  delaySeconds?: number;
}

/** A submission of this step or an earlier one. */
export type ArrayRef = PlannedArray | JobArray;

export interface PlannedDependency {
  target: ArrayRef;
  kind: "ok" | "pair" | "any";
  /** Only these elements of an earlier step's submission matter. */
  elements?: number[];
}

export function isPlanned(target: ArrayRef): target is PlannedArray {
  return "terms" in target;
}

export function sizeOf(target: ArrayRef): number {
  if (!isPlanned(target)) return Math.ceil(target.count / (target.pack ?? 1));
  return Math.max(1, Math.ceil(target.tasks.length / target.terms.pack));
}

export function jobOf(target: ArrayRef): string | undefined {
  return isPlanned(target) ? target.job?.name : target.job;
}

/** What the planner must know of the scheduler. */
export interface SubmitLimits {
  maxArray: number;
  maxDependencies: number;
  /** How much more may be queued; Infinity if there is no cap. */
  freeSlots: number;
  counts: "elements" | "submissions";
  /** The scheduler orders elements itself, so no batch has to be split or chained for it. */
  takesGraph: boolean;
  ceiling(resources: Resources): { memoryMb?: number; seconds?: number };
}

/** The step's drafts, in the order they are sent, and where each task went. */
export class Plan {
  readonly drafts: PlannedArray[] = [];
  /** By task number. */
  readonly draftOf: (PlannedArray | undefined)[];
  readonly indexOf: Int32Array;
  #serials = 0;

  constructor(size: number) {
    this.draftOf = new Array<PlannedArray | undefined>(size).fill(undefined);
    this.indexOf = new Int32Array(size);
  }

  add(
    kind: PlannedArray["kind"],
    job: JobTasks | undefined,
    tasks: number[],
    terms: SubmitSettings,
    edges: PlannedDependency[] = [],
  ): PlannedArray {
    const number = this.drafts.length + 1;
    const draft: PlannedArray = {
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

  get submissions(): PlannedArray[] {
    return this.drafts.filter(({ kind }) => kind !== "waiting" && kind !== "accepted");
  }
}
