// Every type that a run's state holds on disk. docs/state.md says which file holds which.
// Only the derived compacted.jsonl has its types elsewhere, in compacted-format.ts.
//
// Every later release must read all of this, so no field here is ever renamed or removed, and a
// new field is optional. The rest of flow uses the types of model.ts; convert.ts joins the two.
// The pipeline, the site and the fingerprint are stored as they are in memory, so the same rule
// holds for their types.
import type { Pipeline, Resources, Site } from "../pipeline/model.js";
import type { JobFingerprint } from "../tasks/fingerprint.js";

export const FORMAT = 3;

/** `run.json` */
export interface StoredRun {
  format: number;
  id: string;
  /** Relative to the work directory; empty for a pipeline given as an object. */
  file: string;
  salt: string;
  home?: StoredHome;
  /** The pipeline file's path as the user typed it, with no link resolved. */
  typed?: string;
  /** The name that the pipeline would have by itself, if `--adopt` gave it this run. */
  alias?: string;
}

/**
 * The state folder as it was when the run was last changed. home.ts compares it with the present.
 */
export interface StoredHome {
  /** The path that jobs were given, and the same with the work directory's links resolved. */
  path: string;
  realPath: string;
  inode: string;
}

/** The first line of `journal.jsonl`. model.ts explains the fields, as `StepHeader`. */
export interface StoredHeader {
  command: "submit" | "resubmit" | "follow-up" | "cancel";
  scheduler: string;
  cluster?: string;
  user: string;
  set: Record<string, string>;
  later: string[];
  laterCancelled: string[];
  laterParts?: Record<string, { until?: string[]; only?: string[] }[]>;
  cap?: number;
  part?: { until?: string[]; only?: string[] };
  isFallback?: boolean;
  refusals?: string[];
  at: number;
  frozen: { step: number; digest: string };
  environment: number;
}

/** The other lines of `journal.jsonl`. model.ts explains them, as `JournalEntry`. */
export type StoredEntry =
  | { type: "sending"; tokens: string[] }
  | { type: "sent"; tokens: string[]; id: string }
  | { type: "released"; step: number }
  | { type: "abandoned"; step: number; why: string }
  | { type: "cancelled"; step: number; serials: [from: number, to: number][] }
  | { type: "cancel-refused"; step: number; serials: [from: number, to: number][] }
  | { type: "withdrawn" | "overwritten"; step: number; slots: [from: number, to: number][] }
  | { type: "faulty"; token: string; elements: number[]; detail: string }
  | { type: "closed"; tokens: string[] };

/** A line of `plan.jsonl`. model.ts explains the fields, as `ArraySpec`. */
export interface StoredArray {
  /** The format of the flow that wrote the line, and so of its attempts' claims. From format 3 on. */
  format?: number;
  kind: "tasks" | "follow-up" | "relay" | "waiting" | "accepted";
  job: string;
  first: number;
  count: number;
  ids: string;
  numbers: number | number[];
  retried: number | number[];
  resources: Resources;
  pinned?: boolean;
  set?: Record<string, string>;
  token?: string;
  pack?: number;
  allocation?: { size: number; parallel: number; resources: Resources };
  group?: string;
  elements?: number | number[];
  root?: boolean;
  logs?: string;
  watches?: string[];
  wave?: boolean;
  early?: string[];
  raw?: string[];
  notify?: boolean;
  guards?: string[];
  recipe?: JobFingerprint;
  values?: string | string[];
  needs?: number | number[];
  origins?: number[];
  earlyStop?: number | number[];
  hadOutputs?: number | number[];
  /** Only format 1 has this. */
  stamps?: string[][];
  scripts?: { name: string; hash?: string }[];
  ownFiles?: Record<number, string[]>;
  acceptedStamps?: string[][];
}

/** A line of `outputs.jsonl`: the outputs of each attempt of the array that starts at `first`. */
export interface StoredOutputs {
  first: number;
  paths: string[][];
}

/** `notify/STEP.json` */
export interface StoredNotification {
  state: "done" | "failed";
  /** When the script was started, in seconds since 1970. */
  at: number;
  /** The follow-up job that runs it. Absent if `flow wait` does. */
  token?: string;
  /**
   * `done`, `unwanted` if `when` lacks the state, or how the script failed. Absent while it runs.
   */
  result?: string;
}

/** `pipeline.json` */
export interface StoredFrozen {
  pipeline: Pipeline;
  site: Site;
  readings: Record<string, [name: string, cells: string[]][] | StoredChanges>;
  /**
   * Present if a reading is stored as changes. `step` has the whole copy, and `spent` counts the
   * characters that the readings of all steps since then have taken.
   */
  base?: { step: number; spent: number };
}

/** A reading, as rows of the base's reading `from` and as new rows. */
export interface StoredChanges {
  from: string;
  rows: ({ copy: number; count: number } | string[])[];
}
