// The job arrays of a step that is being planned.
import { elementsIn, type JobArray } from "../store/model.js";
import type { JobTasks, ResourceRequest } from "../tasks/task-graph.js";

/** How a task is submitted. Tasks that hold the same object can share an array. */
export interface SubmitSettings extends ResourceRequest {
  /** The resources are those of a retry or of `resubmit`, and not the pipeline's. */
  resourcesOverridden: boolean;
  /** The values of `resubmit --set`. */
  varOverrides: Record<string, string> | undefined;
}

/** An array to submit, or tasks that are only stored as held back or accepted. */
export interface PlannedArray {
  kind: JobArray["kind"];
  /** Undefined for follow-up and relay jobs, which have one attempt and no tasks. */
  job: JobTasks | undefined;
  tasks: number[];
  settings: SubmitSettings;
  firstSlot: number;
  /** The array's position among the step's arrays, from 1. Its token ends in this number. */
  number: number;
  /** The dependencies that the scheduler is given. */
  after: PlannedDependency[];
  /** The follow-up jobs that must have run before a task may treat a parent's failure as final. */
  waitsForFollowUps: ArrayRef[];
  /** By task: the earlier attempts that are still running, and that the task must wait for. */
  afterRunning?: Map<number, PlannedDependency[]>;
  /** For a follow-up job: the arrays whose failures or files it looks at. */
  monitors: ArrayRef[];
  submitsNextWave: boolean;
  notifies?: boolean;
  delaySeconds?: number;
}

/** An array of this step or of an earlier one. */
export type ArrayRef = PlannedArray | JobArray;

export interface PlannedDependency {
  target: ArrayRef;
  /** These mean what they mean to Slurm. */
  kind: "afterok" | "aftercorr" | "afterany";
  /** Only these elements of an earlier step's array matter. */
  elements?: number[];
}

export function isPlanned(array: ArrayRef): array is PlannedArray {
  return "settings" in array;
}

export function isSubmitted({ kind }: PlannedArray): boolean {
  return kind !== "held-back" && kind !== "accepted";
}

/** The number of elements. */
export function sizeOf(array: ArrayRef): number {
  if (!isPlanned(array)) return elementsIn(array);
  return elementsIn({ count: Math.max(1, array.tasks.length), pack: array.settings.pack });
}

export function afterAny(target: ArrayRef): PlannedDependency {
  return { target, kind: "afterany" };
}

/** The step's arrays in the order of submission, and the position of each task in them. */
export class PlannedArrays {
  readonly list: PlannedArray[] = [];
  /** By task number. */
  readonly arrayOf: (PlannedArray | undefined)[];
  readonly indexOf: Int32Array;
  #nextSlot = 0;

  constructor(taskCount: number) {
    this.arrayOf = new Array<PlannedArray | undefined>(taskCount).fill(undefined);
    this.indexOf = new Int32Array(taskCount);
  }

  add(
    kind: PlannedArray["kind"],
    job: JobTasks | undefined,
    tasks: number[],
    settings: SubmitSettings,
    after: PlannedDependency[] = [],
  ): PlannedArray {
    const array: PlannedArray = {
      kind,
      job,
      tasks,
      settings,
      firstSlot: this.#nextSlot,
      number: this.list.length + 1,
      after,
      waitsForFollowUps: [],
      monitors: [],
      submitsNextWave: false,
    };
    this.list.push(array);
    this.#nextSlot += Math.max(1, tasks.length);
    for (let index = 0; index < tasks.length; index++) {
      this.arrayOf[job!.offset + tasks[index]!] = array;
      this.indexOf[job!.offset + tasks[index]!] = index;
    }
    return array;
  }

  /** The slot of a task that is in one of the arrays. */
  slotOf(number: number): number {
    return this.arrayOf[number]!.firstSlot + this.indexOf[number]!;
  }
}
