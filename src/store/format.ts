// What a run stores; docs/state.md describes it. Every later release must read all of this.
import type { Pipeline, Resources, SchedulerName, Site } from "../pipeline/model.js";
import type { FileCache } from "../tasks/file-cache.js";
import type { JobFingerprint } from "../tasks/fingerprint.js";

export const FORMAT = 1;
export const FOLLOW_UP = "(follow-up)";
export const RELAY = "(relay)";

/** `run.json` */
export interface RunFile {
  format: number;
  id: string;
  /** Relative to the work directory; empty for a pipeline given as an object. */
  file: string;
  salt: string;
}

/** The first line of a step's journal. It is written last of the step's files: without it there is no step. */
export interface StepHeader {
  command: "submit" | "resubmit" | "follow-up" | "cancel";
  at: number;
  scheduler: SchedulerName;
  user: string;
  set: Record<string, string>;
  /** The steps whose frozen pipeline and environment are in force. */
  frozen: { step: number; digest: string };
  environment: number;
  /** Jobs that were asked for but cannot be counted yet, and those of them that were then cancelled. */
  later: string[];
  laterCancelled: string[];
  /** A cap on queued work that was learnt from a refusal. */
  cap?: number;
}

/** A journal's other lines. They may speak of earlier steps. */
export type JournalEntry =
  | { type: "sending"; tokens: string[] }
  | { type: "sent"; tokens: string[]; id: string }
  | { type: "released"; step: number }
  /** None of the step's attempts counts. */
  | { type: "abandoned"; step: number; why: string }
  | { type: "cancelled"; step: number; serials: [from: number, to: number][] }
  /** Elements that could not start, and were deleted from the queue. */
  | { type: "faulty"; token: string; elements: number[]; detail: string }
  /** These submissions have left the queue, so the scheduler need not be asked about them again. */
  | { type: "closed"; tokens: string[] };

/** `pipeline.json` */
export interface FrozenPipeline {
  pipeline: Pipeline;
  site: Site;
  readings: FileCache;
}

/** One value for all of a batch's attempts, or one each. */
export type Column<T> = T | T[];

/** A line of `plan.jsonl`: attempts of one job, with consecutive serial numbers in their step. */
export interface StoredArray {
  /** `waiting` attempts were asked for but not sent; `accepted` ones count as done. The rest are one submission each. */
  kind: "tasks" | "follow-up" | "relay" | "waiting" | "accepted";
  job: string;
  first: number;
  count: number;
  /** The tasks' ids, with a space between them. One text is read several times faster than a list. */
  ids: string;
  /** The attempt's number, and how many retries came before it. */
  numbers: Column<number>;
  retried: Column<number>;
  /** For one task. `pinned` where they are not the pipeline's, but those of a retry or a resubmit. */
  resources: Resources;
  pinned?: boolean;
  /** `resubmit --set` */
  set?: Record<string, string>;
  recipe?: JobFingerprint;
  values?: Column<string>;
  /** A digest of the attempts that each one waits for. */
  needs?: Column<number>;
  token?: string;
  pack?: number;
  /** Submitted held. */
  root?: boolean;
  /** Attempt i logs to `<logs><i + 1>.log`, under the state folder. */
  logs?: string;
  /** A follow-up's: the submissions whose failures or files it looks at, and whether it sends the next wave. */
  watches?: string[];
  wave?: boolean;
  /** The follow-ups that these attempts wait for. */
  guards?: string[];
  /** Accepted: the attempts that they stand for, and their inputs' stamps. */
  origins?: number[];
  stamps?: string[][];
  /** Accepted: 1 where all the outputs were there, and so are looked for like those of a task that ran. */
  hadOutputs?: Column<number>;
}

export function columnValue<T extends string | number>(column: Column<T>, index: number): T {
  return Array.isArray(column) ? column[index]! : column;
}

export function compactColumn<T extends string | number>(cells: T[]): Column<T> {
  return cells.every((value) => value === cells[0]) ? cells[0]! : cells;
}
