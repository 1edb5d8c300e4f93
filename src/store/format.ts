// Every type that a run's state holds on disk. docs/internals/state.md says which file holds which.
// Only the derived compacted.jsonl has its types elsewhere, in compacted-file.ts.
//
// Every later release must read all of this, so no field here is ever renamed or removed, and a
// new field is optional. The rest of flow uses the types of model.ts, and the functions
// below convert between the two. format-1.ts and format-2.ts read what older formats differ in.
// The pipeline, the site and the fingerprint are stored as they are in memory, so the same rule
// holds for their types.
import type { Pipeline, Resources, SchedulerName, Site } from "../pipeline/model.js";
import type { JobFingerprint } from "../tasks/fingerprint.js";
import { acceptedLinesOfFormat1, isFormat1 } from "./format-1.js";
import type {
  ArraySpec,
  Column,
  FrozenPipeline,
  JobArray,
  JournalEntry,
  Step,
  StepHeader,
} from "./model.js";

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
 * The state folder as it was when the run was last changed. run-file.ts compares it with the present.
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
  overwrite?: string[];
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
  /** Only format 2 has this. */
  scripts?: { name: string; hash?: string }[];
  watched?: { stamps?: string[]; variables?: Record<string, string>; folder?: string };
  ownFiles?: Record<number, string[]>;
  acceptedStamps?: string[][];
}

/** `adopted.json`. adopted.ts explains it. */
export interface StoredAdopted {
  sets: { origin: "input" | "listed" | "named"; lines: string[] }[];
  /** By `STEP/SLOT`: the positions of the attempt's sets, and the hashes of its variables. */
  attempts: Record<string, { sets: number[]; variables?: Record<string, string> }>;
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
  /** Absent if a release before format 3 accepted the pipeline, even in a later step's copy. */
  format?: number;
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

export function headerToStored(header: StepHeader): StoredHeader {
  return {
    command: header.command,
    scheduler: header.scheduler,
    cluster: header.cluster,
    user: header.user,
    set: header.set,
    later: header.deferred,
    laterCancelled: header.deferredCancelled,
    laterParts: header.deferredParts,
    cap: header.maxQueued,
    part: header.part,
    isFallback: header.isFallback,
    refusals: header.refusals,
    overwrite: header.overwrite,
    at: header.startedAt,
    frozen: header.frozen,
    environment: header.environmentStep,
  };
}

export function headerFromStored(stored: StoredHeader): StepHeader {
  return {
    command: stored.command,
    scheduler: stored.scheduler as SchedulerName,
    cluster: stored.cluster,
    user: stored.user,
    set: stored.set,
    deferred: stored.later,
    deferredCancelled: stored.laterCancelled,
    deferredParts: stored.laterParts,
    maxQueued: stored.cap,
    part: stored.part,
    isFallback: stored.isFallback,
    refusals: stored.refusals,
    overwrite: stored.overwrite,
    startedAt: stored.at,
    frozen: stored.frozen,
    environmentStep: stored.environment,
  };
}

export function entryToStored(entry: JournalEntry): StoredEntry {
  switch (entry.type) {
    case "submitting":
      return { type: "sending", tokens: entry.tokens };
    case "submitted":
      return { type: "sent", tokens: entry.tokens, id: entry.id };
    case "released":
      return { type: "released", step: entry.step };
    case "rolled-back":
      return { type: "abandoned", step: entry.step, why: entry.why };
    case "cancelled":
    case "cancel-refused":
      return { type: entry.type, step: entry.step, serials: entry.slots };
    case "withdrawn":
    case "overwritten":
      return { type: entry.type, step: entry.step, slots: entry.slots };
    case "start-error":
      return { type: "faulty", token: entry.token, elements: entry.elements, detail: entry.detail };
    case "left-queue":
      return { type: "closed", tokens: entry.tokens };
  }
}

export function entryFromStored(stored: StoredEntry): JournalEntry {
  switch (stored.type) {
    case "sending":
      return { type: "submitting", tokens: stored.tokens };
    case "sent":
      return { type: "submitted", tokens: stored.tokens, id: stored.id };
    case "released":
      return { type: "released", step: stored.step };
    case "abandoned":
      return { type: "rolled-back", step: stored.step, why: stored.why };
    case "cancelled":
    case "cancel-refused":
      return { type: stored.type, step: stored.step, slots: stored.serials };
    case "withdrawn":
    case "overwritten":
      return { type: stored.type, step: stored.step, slots: stored.slots };
    case "faulty": {
      const { token, elements, detail } = stored;
      return { type: "start-error", token, elements, detail };
    }
    case "closed":
      return { type: "left-queue", tokens: stored.tokens };
  }
}

export function arrayToStored(
  spec: ArraySpec & Partial<Pick<JobArray, "format" | "calledScripts">>,
): StoredArray {
  return {
    format: spec.format ?? FORMAT,
    kind: spec.kind === "held-back" ? "waiting" : spec.kind,
    job: spec.job,
    first: spec.firstSlot,
    count: spec.count,
    ids: spec.taskIds,
    numbers: storedColumn(spec.attemptNumbers),
    retried: storedColumn(spec.retriesUsed),
    resources: spec.resources,
    pinned: spec.resourcesOverridden || undefined,
    set: spec.varOverrides,
    token: spec.token,
    pack: spec.pack > 1 ? spec.pack : undefined,
    allocation: spec.allocation,
    group: spec.group,
    elements: spec.elements,
    root: spec.submittedHeld || undefined,
    logs: spec.logPrefix,
    watches: spec.monitors?.length ? spec.monitors : undefined,
    wave: spec.submitsNextWave || undefined,
    early: spec.startsOnFailureOf,
    notify: spec.notifies || undefined,
    raw: spec.raw?.length ? spec.raw : undefined,
    guards: spec.waitsForFollowUps?.length ? spec.waitsForFollowUps : undefined,
    recipe: spec.fingerprint,
    values: spec.fingerprintValues && storedColumn(spec.fingerprintValues),
    needs: spec.dependencyDigests && storedColumn(spec.dependencyDigests),
    origins: spec.attemptKeys,
    earlyStop: spec.earlyStop === undefined ? undefined : storedColumn(spec.earlyStop),
    hadOutputs: spec.hadOutputs,
    scripts: spec.calledScripts,
    watched: spec.watched,
    ownFiles: spec.ownFiles,
    acceptedStamps: spec.acceptedStamps,
  };
}

function storedColumn<T>(column: Column<T>): T | T[] {
  return column instanceof Map ? [...column.values()] : column;
}

/** Every field is set, because V8 runs loops over tasks faster when all arrays have one shape. */
export function arrayFromStored(stored: StoredArray, step: Step): JobArray {
  const kind: JobArray["kind"] = stored.kind === "waiting" ? "held-back" : stored.kind;
  return {
    kind,
    job: stored.job,
    firstSlot: stored.first,
    count: stored.count,
    taskIds: stored.ids,
    attemptNumbers: stored.numbers,
    retriesUsed: stored.retried,
    resources: stored.resources,
    resourcesOverridden: stored.pinned ?? false,
    varOverrides: stored.set,
    pack: stored.pack ?? 1,
    allocation: stored.allocation,
    group: stored.group,
    elements: stored.elements,
    token: stored.token,
    submittedHeld: stored.root,
    logPrefix: stored.logs,
    waitsForFollowUps: stored.guards,
    monitors: stored.watches,
    submitsNextWave: stored.wave,
    startsOnFailureOf: stored.early,
    notifies: stored.notify,
    raw: stored.raw,
    fingerprint: stored.recipe,
    fingerprintValues: stored.values,
    dependencyDigests: stored.needs,
    attemptKeys: stored.origins,
    earlyStop: stored.earlyStop,
    hadOutputs: stored.hadOutputs,
    calledScripts: stored.scripts,
    watched: stored.watched,
    ownFiles: stored.ownFiles,
    acceptedStamps: stored.acceptedStamps ?? acceptedLinesOfFormat1(stored),
    step,
    format: stored.format ?? (isFormat1(stored) ? 1 : 2),
    submitAttempted: false,
    id: undefined,
    leftQueue: false,
    belongsToOriginal: false,
    startErrors: undefined,
    joined: undefined,
    parts: undefined,
    keptIndexes: undefined,
    doneClaims: undefined,
  } satisfies Record<keyof JobArray, unknown>;
}

export function frozenToStored(frozen: FrozenPipeline): StoredFrozen {
  const { pipeline, site, files, isOfEarlierRelease } = frozen;
  return { format: isOfEarlierRelease ? undefined : FORMAT, pipeline, site, readings: files };
}
