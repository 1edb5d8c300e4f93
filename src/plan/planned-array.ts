// The job arrays of a step that is being planned.
import { type Allocation, elementsIn, type JobArray } from "../store/model.js";
import type { JobTasks, ResourceRequest } from "../tasks/task-graph.js";
import type { Member } from "./units.js";

/** How a task is submitted. Tasks that hold the same object can share an array. */
export interface SubmitSettings extends ResourceRequest {
  pack: number;
  parallel: number;
  /** The resources are those of a retry or of `resubmit`, and not the pipeline's. */
  resourcesOverridden: boolean;
  /** The values of `resubmit --set`. */
  varOverrides: Record<string, string> | undefined;
}

export interface ArrayContents {
  /** Undefined for follow-up and relay jobs, which have one attempt and no tasks. */
  job: JobTasks | undefined;
  tasks: number[];
  settings: SubmitSettings;
  /** Each task's element. Without it, each element has the next `settings.pack` tasks. */
  elements?: number[];
}

/** A submission whose elements each run several tasks. */
export interface PlannedPack {
  /** The first stands for them all, and has the submission's dependencies. */
  arrays: PlannedArray[];
  allocation: Allocation;
  /** What one task, or one unit of a group, asks for. */
  settings: SubmitSettings;
  /** Has the tasks of each element, parents first. */
  group?: { name: string; elements: Member[][] };
}

/** An array to submit, or tasks that are only stored as held back or accepted. */
export interface PlannedArray extends ArrayContents {
  kind: JobArray["kind"];
  pack?: PlannedPack;
  firstSlot: number;
  /** The array's position among the step's arrays, from 1. Its token ends in this number. */
  number: number;
  /** The dependencies that the scheduler is given. */
  after: PlannedDependency[];
  /** `after` holds some elements for longer than their own parents run, so wrappers lift it. */
  startsEarly?: boolean;
  /** The follow-up jobs that must have run before a task may treat a parent's failure as final. */
  waitsForFollowUps: ArrayRef[];
  /** The arrays that must end first, so that the job keeps to its `limit`. */
  afterForLimit?: ArrayRef[];
  /** By task: the earlier attempts that are still running, and that the task must wait for. */
  afterRunning?: Map<number, PlannedDependency[]>;
  /** For a follow-up job: the arrays whose failures or files it looks at. */
  monitors: ArrayRef[];
  submitsNextWave: boolean;
  notifies?: boolean;
  startsOnFailureOf?: WatchedElements[];
  delaySeconds?: number;
}

/** Elements whose failure starts an early follow-up job. */
export interface WatchedElements {
  target: ArrayRef;
  elements: number[];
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

/** The array that stands for the submission which holds this one. */
export function submittedAs<Ref extends ArrayRef>(array: Ref): Ref {
  return ((isPlanned(array) ? array.pack?.arrays[0] : array.joined) ?? array) as Ref;
}

/** One array for each submission that holds some of these. */
export function submissionsOf(arrays: ArrayRef[]): ArrayRef[] {
  return [...new Set(arrays.map(submittedAs))];
}

/** All the arrays of the submission that this one stands for. */
export function partsOf(array: PlannedArray): PlannedArray[] {
  return array.pack?.arrays ?? [array];
}

/** The number of elements in the array's submission. */
export function sizeOf(array: ArrayRef): number {
  if (!isPlanned(array)) return elementsIn(array);
  return array.pack?.allocation.size ?? Math.max(1, array.tasks.length);
}

export function elementAt({ elements, settings }: ArrayContents, index: number): number {
  return elements?.[index] ?? Math.floor(index / settings.pack) + 1;
}

export function afterAny(target: ArrayRef): PlannedDependency {
  return { target: submittedAs(target), kind: "afterany" };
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

  /** Makes an array, in which its tasks can be found at once. `append` must follow. */
  create(kind: PlannedArray["kind"], contents: ArrayContents): PlannedArray {
    const array: PlannedArray = {
      kind,
      firstSlot: 0,
      number: 0,
      after: [],
      waitsForFollowUps: [],
      monitors: [],
      submitsNextWave: false,
      ...contents,
    };
    const { job, tasks } = contents;
    for (let index = 0; index < tasks.length; index++) {
      this.arrayOf[job!.offset + tasks[index]!] = array;
      this.indexOf[job!.offset + tasks[index]!] = index;
    }
    return array;
  }

  /** Gives the array its place in the step, which must come after those of its parents. */
  append(array: PlannedArray): void {
    array.firstSlot = this.#nextSlot;
    array.number = this.list.push(array);
    this.#nextSlot += Math.max(1, array.tasks.length);
  }

  /** The slot of a task that is in one of the arrays. */
  slotOf(number: number): number {
    return this.arrayOf[number]!.firstSlot + this.indexOf[number]!;
  }
}
