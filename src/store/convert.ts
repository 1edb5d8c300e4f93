// Converts between the stored types of format.ts and the working types of model.ts.
import type { SchedulerName } from "../pipeline/model.js";
import {
  FORMAT,
  type StoredArray,
  type StoredEntry,
  type StoredFrozen,
  type StoredHeader,
} from "./format.js";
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

export function arrayToStored(spec: ArraySpec & { format?: number }): StoredArray {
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

export function frozenToStored({ pipeline, site, files }: FrozenPipeline): StoredFrozen {
  return { pipeline, site, readings: files };
}
