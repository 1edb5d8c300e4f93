// Every type that a run's state holds on disk. docs/state.md says which file holds which.
// Only the derived compacted.jsonl has its types elsewhere, in compacted-format.ts.
//
// Every later release must read all of this, so no field here is ever renamed or removed, and a
// new field is optional. The rest of flow uses the types of model.ts; convert.ts joins the two.

export const FORMAT = 2;

/** `run.json` */
export interface StoredRun {
  format: number;
  id: string;
  /** Relative to the work directory; empty for a pipeline given as an object. */
  file: string;
  salt: string;
  home?: StoredHome;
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
  kind: "tasks" | "follow-up" | "relay" | "waiting" | "accepted";
  job: string;
  first: number;
  count: number;
  ids: string;
  numbers: number | number[];
  retried: number | number[];
  resources: StoredResources;
  pinned?: boolean;
  set?: Record<string, string>;
  token?: string;
  pack?: number;
  allocation?: { size: number; parallel: number; resources: StoredResources };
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
  recipe?: StoredFingerprint;
  values?: string | string[];
  needs?: number | number[];
  origins?: number[];
  stamps?: string[][];
  hadOutputs?: number | number[];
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

export interface StoredFingerprint {
  parts: Record<string, string>;
  constants: Record<string, string>;
  names: string[];
}

export interface StoredResources {
  cpus?: number;
  memoryMb?: number;
  gpus?: { count: number; type?: string };
  ranks?: number;
  nodes?: number;
  seconds?: number;
  queue?: string;
  account?: string;
  priority?: number;
}

/** `pipeline.json`. src/pipeline/model.ts explains the fields of the pipeline and the site. */
export interface StoredFrozen {
  pipeline: StoredPipeline;
  site: StoredSite;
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

export interface StoredPipeline {
  name: string;
  file: string;
  text: string;
  folder?: string;
  files?: { kind: "include" | "vars"; file: string; path: string; text: string; start: number }[];
  sources: StoredSource[];
  jobs: StoredJob[];
  notify?: StoredNotify;
}

interface StoredNotify {
  when: ("done" | "failed")[];
  run: string;
}

interface StoredName {
  at: number;
  name: string;
}

interface StoredTemplate {
  at: number;
  literals: string[];
  names: string[];
}

type StoredSource = StoredName &
  (
    | { kind: "value"; value: StoredTemplate }
    | { kind: "list"; values: StoredTemplate[] }
    | { kind: "table"; columns: string[]; rows: StoredTemplate[][] }
    | {
        kind: "sheet";
        file: StoredTemplate;
        join: StoredName[];
        unmatched?: "keep" | "drop" | "error";
        section?: string;
        encoding?: string;
        after?: string;
      }
    | { kind: "range"; from: StoredTemplate; to: StoredTemplate; step?: StoredTemplate }
    | { kind: "glob"; pattern: StoredTemplate; after?: string }
    | { kind: "lines"; file: StoredTemplate; encoding?: string; after?: string }
    | { kind: "blocks"; total: StoredTemplate; size: StoredTemplate }
    | {
        kind: "random";
        count: StoredTemplate;
        range?: { from: StoredTemplate; to: StoredTemplate; log: boolean };
        each?: StoredName[];
      }
    | { kind: "required"; description: string }
  );

type StoredClause = (StoredName & { values: StoredTemplate[] })[];

interface StoredReference {
  at: number;
  job: string;
  output: string;
  before: StoredTemplate;
  after: StoredTemplate;
}

interface StoredJob extends StoredName {
  run: { at: number; text: string };
  setup?: { at: number; text: string };
  each: StoredName[];
  needs: {
    at: number;
    job: string;
    always: boolean;
    atLeast?: { count: number } | { percent: number };
    all: boolean;
    only?: StoredClause;
  }[];
  only: StoredClause[];
  except: StoredClause[];
  serial?: StoredName;
  env: [name: string, value: StoredTemplate][];
  resources: Partial<Record<string, StoredTemplate[]>>;
  inputs: StoredTemplate[];
  inputEntries?: {
    at: number;
    name?: string;
    isList: boolean;
    choices: (StoredTemplate | StoredReference)[][];
  }[];
  outputs: StoredTemplate[];
  namedOutputs?: (StoredName & { isList: boolean; paths: StoredTemplate[] })[];
  fresh?: boolean;
  keep?: StoredTemplate[];
  temp?: StoredTemplate[];
  limit?: StoredTemplate;
  pack?: StoredTemplate;
  parallel?: StoredTemplate;
  group?: StoredName;
  retry?: {
    times: number;
    for: ("exit" | "memory" | "timeout" | "pattern" | "output" | "lost" | number)[];
    memory: number;
    time: number;
  };
  pass: StoredTemplate[];
  fail: StoredTemplate[];
  container?: StoredTemplate;
  scratch?: boolean;
  versions?: { at: number; text: string };
  warn?: { at: number; signal: string; beforeSeconds: number };
  graceSeconds?: number;
  raw: Partial<Record<string, StoredTemplate[]>>;
}

export interface StoredSite {
  file?: string;
  scheduler?: string;
  resources: StoredResources;
  gpuQueue?: string;
  scratch?: string;
  wholeNode?: { cpus: number; memoryMb?: number };
  maxQueued?: number;
  maxArray?: number;
  maxMemoryMb?: number;
  maxSeconds?: number;
  maxCalls: number;
  recordWaitSeconds: number;
  followUp: { resources: StoredResources; node?: string };
  notify?: StoredNotify;
  sections: Partial<Record<string, Record<string, unknown>>>;
}
