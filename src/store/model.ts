// What flow knows of a run's past: its steps, their job arrays, and the attempts in those.
// These types exist only in memory. format.ts has their stored forms.
import type { Pipeline, Resources, SchedulerName, Site } from "../pipeline/model.js";
import { groupBy } from "../system/collections.js";
import type { FileCache } from "../tasks/file-cache.js";
import type { JobFingerprint } from "../tasks/fingerprint.js";
import type { PartialRun } from "../tasks/partial-run.js";
import { FORMAT, type StoredArray } from "./format.js";

/** The job names of flow's own jobs. No pipeline can use them, because of the brackets. */
export const FOLLOW_UP = "(follow-up)";
export const RELAY = "(relay)";

/** The settings that a command leaves for the commands after it. */
export interface StepSettings {
  command: "submit" | "resubmit" | "follow-up" | "cancel";
  scheduler: SchedulerName;
  /** Tells the scheduler's cluster from others that share the file system. */
  cluster?: string;
  user: string;
  /** The current `--set` values. */
  set: Record<string, string>;
  /** Jobs that were asked for, and that a follow-up job is to expand and submit. */
  deferred: string[];
  /** Jobs that were deferred and then cancelled. */
  deferredCancelled: string[];
  /**
   * By deferred job: the parts that `--until` and `--only` asked for, unless all of it is wanted.
   */
  deferredParts?: Record<string, PartialRun[]>;
  /** A queue limit that the scheduler did not report, and that flow learnt from a refusal. */
  maxQueued?: number;
  /** The last submit's `--until` and `--only`. */
  part?: PartialRun;
  /** The scheduler is `local` only because no other was found. */
  isFallback?: boolean;
  /** What a follow-up job had to refuse. */
  refusals?: string[];
  /** The deferred jobs that a submit with `--overwrite` asked for. */
  overwrite?: string[];
}

export interface StepHeader extends StepSettings {
  /** Seconds since 1970. */
  startedAt: number;
  /** The step whose `pipeline.json` is current, and its digest, which old steps may lack. */
  frozen: { step: number; digest: string };
  /** The step whose `environment.sh` is current. */
  environmentStep: number;
}

/** An event in a step's journal. The event may concern an earlier step. */
export type JournalEntry =
  /** flow is about to call the scheduler, so a job with one of these tokens may exist. */
  | { type: "submitting"; tokens: string[] }
  | { type: "submitted"; tokens: string[]; id: string }
  /** The step's held jobs were released, so the step is complete. */
  | { type: "released"; step: number }
  /** The step was undone, and none of its attempts counts. */
  | { type: "rolled-back"; step: number; why: string }
  | { type: "cancelled"; step: number; slots: [from: number, to: number][] }
  /** The scheduler did not stop these running attempts, so they are not cancelled after all. */
  | { type: "cancel-refused"; step: number; slots: [from: number, to: number][] }
  /** These queued attempts were revoked with no successor, so their tasks count as new. */
  | { type: "withdrawn"; step: number; slots: [from: number, to: number][] }
  /** An attempt of another task has been submitted that writes these attempts' outputs. */
  | { type: "overwritten"; step: number; slots: [from: number, to: number][] }
  /** These elements could not start, and flow deleted them from the queue. */
  | { type: "start-error"; token: string; elements: number[]; detail: string }
  /** These arrays have left the queue, so the scheduler need not be asked about them again. */
  | { type: "left-queue"; tokens: string[] };

/** The pipeline as it was submitted. Follow-up jobs read this copy, never the user's files. */
export interface FrozenPipeline {
  pipeline: Pipeline;
  site: Site;
  files: FileCache;
  /** Whether an earlier release accepted it, under its own rules. */
  isOfEarlierRelease?: boolean;
}

/** What a submit records once for all of a job's attempts. */
export interface WatchedAtSubmit {
  /** The files that every task names, as lines of stamps.ts. */
  stamps?: string[];
  /** By name: a salted hash of each inherited variable that the scripts use, or `unset`. */
  variables?: Record<string, string>;
  /** `$FLOW_PIPELINE_DIR`, unless that is the work directory. */
  folder?: string;
}

/** One value for all of an array's attempts, or one for each. A map has those that are kept. */
export type Column<T> = T | T[] | Map<number, T>;

/** What each element of a pack is given. */
export interface Allocation {
  /** The number of elements. */
  size: number;
  /** How many tasks run at once in one element. */
  parallel: number;
  resources: Resources;
}

/** Attempts of one job that a step planned together. They have consecutive slots in the step. */
export interface ArraySpec {
  /**
   * - `tasks`, `follow-up`, `relay`: one call of sbatch, qsub or bsub.
   * - `held-back`: the tasks were asked for, but not submitted.
   * - `accepted`: the tasks count as done without having run.
   */
  kind: "tasks" | "follow-up" | "relay" | "held-back" | "accepted";
  job: string;
  firstSlot: number;
  count: number;
  /** The ids with a space between them, since one text is parsed faster than a list. */
  taskIds: string;
  attemptNumbers: Column<number>;
  /** How many of the job's `retry.times` each task had used before this attempt. */
  retriesUsed: Column<number>;
  /** What one task asks for. */
  resources: Resources;
  /** The resources are those of a retry or of `resubmit`, and not the pipeline's. */
  resourcesOverridden: boolean;
  /** The values of `resubmit --set`. */
  varOverrides?: Record<string, string>;
  /** Tasks to one element, or units of a group. */
  pack: number;

  // Only packs have these. Those of format 1 lack them, and run their tasks in turn.
  allocation?: Allocation;
  /** The name of the group, if the tasks are in one. */
  group?: string;
  /** Each attempt's element, if arrays may share the token. `joinByToken` explains that. */
  elements?: number | number[];

  // Only arrays that are submitted have these.
  token?: string;
  submittedHeld?: boolean;
  /** Attempt i logs to `<logPrefix><i + 1>.log`, under the state folder. */
  logPrefix?: string;
  /** The tokens of the follow-up jobs that these attempts wait for. */
  waitsForFollowUps?: string[];

  // Only follow-up jobs have these.
  /** The tokens of the arrays whose failures or files the follow-up job looks at. */
  monitors?: string[];
  submitsNextWave?: boolean;
  /** An early follow-up job starts at the first failure in the arrays with these tokens. */
  startsOnFailureOf?: string[];
  /** The job's raw arguments for the scheduler, with which it can submit its own replacement. */
  raw?: string[];
  /** The job waits for all that was in the queue, so that it can run the `notify` script. */
  notifies?: boolean;

  // These tell when a done attempt is outdated.
  fingerprint?: JobFingerprint;
  fingerprintValues?: Column<string>;
  /** For each attempt, a digest of the attempts that it waits for. */
  dependencyDigests?: Column<number>;
  /** What src/rerun/early-stop.ts must know of each attempt. */
  earlyStop?: Column<number>;
  watched?: WatchedAtSubmit;
  /** By position: the named files that changed during the task's attempt before this one. */
  ownFiles?: Record<number, string[]>;

  // Only accepted attempts have these.
  /** The keys of the attempts that they stand for, so that their children stay up to date. */
  attemptKeys?: number[];
  /** For each attempt, the lines about its files that a wrapper would have put in its claim. */
  acceptedStamps?: string[][];
  /** 1 where all outputs existed. Only then is a missing output a reason to run the task. */
  hadOutputs?: number | number[];
}

/** An array of an earlier step, with what the journals say of it. */
export interface JobArray extends ArraySpec {
  step: Step;
  /** The state format of its plan and its claims. Only this folder may look at it. */
  format: number;
  /** format-2.ts reads these. */
  calledScripts?: StoredArray["scripts"];
  /** The scheduler may have been called. */
  submitAttempted: boolean;
  /** The scheduler's job id. */
  id?: string;
  leftQueue: boolean;
  /**
   * The array may have been in the queue when this folder was copied. Its job is not this run's.
   */
  belongsToOriginal: boolean;
  /** By element: why it could not start. */
  startErrors?: Map<number, string>;
  /** Where arrays share a token: the array that is made up of them all, and in it those arrays. */
  joined?: JobArray;
  parts?: JobArray[];

  // Only the arrays of compacted steps have these.
  /** Set if only some attempts still matter. `taskIds` then has the ids of these alone. */
  keptIndexes?: number[];
  /** What follows `claim.` in the name of a done attempt's claim. Null if it was not done. */
  doneClaims?: Column<string | null>;
}

/** One numbered folder of the state: what one submit, resubmit, follow-up or cancel did. */
export interface Step {
  number: number;
  header: StepHeader;
  /** Empty once the step is compacted. `RunHistory.arrays` has those that still matter. */
  arrays: JobArray[];
  /** All its jobs have left the queue, and it was read from `compacted.jsonl`. */
  isCompacted: boolean;
  /** False while the step is being submitted, and after it was interrupted. */
  released: boolean;
  rolledBack: boolean;
  /** The slots of the attempts that were cancelled. */
  cancelled: ReadonlySet<number>;
  /** The slots that later steps' journal entries of these names cover. */
  withdrawn: ReadonlySet<number>;
  overwritten: ReadonlySet<number>;
}

/** Most steps share this in place of three sets of their own. */
export const NO_SLOTS: ReadonlySet<number> = new Set();

/** One submission of one task. */
export interface Attempt {
  array: JobArray;
  /** The attempt's position in its array, from 0. */
  index: number;
  /** The same task's attempt before this one. */
  previous?: Attempt | undefined;
}

export function columnValue<T extends string | number | null>(column: Column<T>, index: number): T {
  if (typeof column !== "object" || column === null) return column as T;
  return (Array.isArray(column) ? column[index] : column.get(index)) as T;
}

export function compactColumn<T extends string | number>(values: T[]): T | T[] {
  return values.every((value) => value === values[0]) ? values[0]! : values;
}

/** The attempt's position in its step, from 0. Its records are named after the slot. */
export function slotOf({ array, index }: Attempt): number {
  return array.firstSlot + index;
}

/** The array element that runs the attempt, from 1. */
export function elementOf({ array, index }: Attempt): number {
  if (array.elements !== undefined) return columnValue(array.elements, index);
  return Math.floor(index / array.pack) + 1;
}

/** The number of elements in the array's submission. */
export function elementsIn(array: ArraySpec): number {
  return array.allocation?.size ?? Math.ceil(array.count / array.pack);
}

/** The indexes of the array's attempts, in the order of `taskIds`. */
export function indexesIn({ keptIndexes, count }: JobArray): number[] {
  return keptIndexes ?? Array.from({ length: count }, (_, index) => index);
}

export function attemptsIn(array: JobArray): Attempt[] {
  return indexesIn(array).map((index) => ({ array, index }));
}

/** An id ends at its bracket, because a bracket inside a value is encoded. */
export function taskIdsIn(array: JobArray): string[] {
  return array.taskIds.split(/(?<=\]) /);
}

const splitIds = new WeakMap<JobArray, string[]>();

export function taskIdOf({ array, index }: Attempt): string {
  if (!splitIds.has(array)) splitIds.set(array, taskIdsIn(array));
  return splitIds.get(array)![array.keptIndexes?.indexOf(index) ?? index]!;
}

/** Whether the array's step has noted the outputs of its attempts, and their claims stamp them. */
export function recordsOutputs(array: JobArray): boolean {
  return array.format > 1;
}

/**
 * Attempts of an earlier release did not stamp all that they name. Its follow-up jobs run that
 * release, which refuses the run once it is upgraded.
 */
export function isFromEarlierRelease(array: JobArray): boolean {
  return array.format < FORMAT;
}

/** The number that users see: 1 for a task's first attempt. */
export function attemptNumberOf({ array, index }: Attempt): number {
  return columnValue(array.attemptNumbers, index);
}

export function wasCancelled(attempt: Attempt): boolean {
  return attempt.array.step.cancelled.has(slotOf(attempt));
}

/** A number that no other attempt of the run has. */
export function attemptKey(step: number, slot: number): number {
  return step * 2 ** 24 + slot;
}

export function attemptKeyOf({ array, index }: Attempt): number {
  return array.attemptKeys?.[index] ?? attemptKey(array.step.number, array.firstSlot + index);
}

// Which attempts share an element, and which arrays share a submission.
//
// An array holds tasks of one job, and at most 10,000 of them. So a group, or a packed job with
// more tasks, is stored as several arrays with one token and consecutive slots.

/**
 * Whether the elements are packs, which have an output file of their own beside the tasks' logs.
 */
export function isPacked({ pack, allocation }: ArraySpec): boolean {
  return pack > 1 || allocation !== undefined;
}

/** One array for each token of a step. Where arrays share one, it is made up of them all. */
export function joinByToken(arrays: JobArray[]): JobArray[] {
  const submitted = arrays.filter(({ token }) => token !== undefined);
  if (!submitted.some(({ elements }) => elements !== undefined)) return submitted;
  return [...groupBy(submitted, ({ token }) => token).values()].map((parts) => {
    if (parts.length === 1) return parts[0]!;
    const joined: JobArray = {
      ...parts[0]!,
      count: parts.reduce((sum, { count }) => sum + count, 0),
      elements: parts.flatMap(({ elements, count }) =>
        Array.isArray(elements) ? elements : new Array<number>(count).fill(elements!),
      ),
      parts,
    };
    for (const part of parts) part.joined = joined;
    return joined;
  });
}

const indexesByElement = new WeakMap<JobArray, Map<number, number[]>>();

/** All the attempts that an element runs. They serve to look up records, and not task ids. */
export function attemptsOfElement(part: JobArray, element: number): Attempt[] {
  const array = part.joined ?? part;
  if (array.elements === undefined) {
    const first = (element - 1) * array.pack;
    const length = Math.min(array.pack, array.count - first);
    return Array.from({ length }, (_, nth) => ({ array, index: first + nth }));
  }
  if (!indexesByElement.has(array)) {
    const indexes = Array.from({ length: array.count }, (_, index) => index);
    const byElement = groupBy(indexes, (index) => elementOf({ array, index }));
    indexesByElement.set(array, byElement);
  }
  const indexes = indexesByElement.get(array)!.get(element) ?? [];
  return indexes.map((index) => ({ array, index }));
}
