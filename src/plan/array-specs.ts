// Describes planned arrays in the form that a step's plan file keeps.
import { fileName } from "../schedulers/submission.js";
import { dependencyDigester } from "../store/digest.js";
import { type ArraySpec, attemptKey, compactColumn, FOLLOW_UP, RELAY } from "../store/model.js";
import type { JobTasks } from "../tasks/task-graph.js";
import type { PlanInput } from "./input.js";
import {
  type ArrayRef,
  isPlanned,
  isSubmitted,
  type PlannedArray,
  type PlannedArrays,
  submittedAs,
} from "./planned-array.js";
import { newAttemptNumber, retriesUsed } from "./resources.js";

const MAX_LOGS_IN_FOLDER = 10_000;

/** What a scheduler and the wrapper must know of each submitted array. A dry run needs no more. */
export function outlineSubmissions(
  { runId, step, settings }: PlanInput,
  arrays: PlannedArrays,
): Map<PlannedArray, ArraySpec> {
  const tokenOf = (array: ArrayRef): string =>
    isPlanned(array) ? `${runId}-${step}-${submittedAs(array).number}` : array.token!;
  const outlines = new Map<PlannedArray, ArraySpec>();
  let logFolders = 1;
  let logsInFolder = 0;
  for (const array of arrays.list.filter(isSubmitted)) {
    const spec = basicSpec(array);
    if (logsInFolder > 0 && logsInFolder + spec.count > MAX_LOGS_IN_FOLDER) {
      logFolders++;
      logsInFolder = 0;
    }
    logsInFolder += spec.count;
    const logFolder = logFolders > 1 ? `logs/${step}-${logFolders}` : `logs/${step}`;
    const outline: Partial<ArraySpec> = {
      token: tokenOf(array),
      pack: (array.pack ?? array).settings.pack,
      allocation: array.pack?.allocation,
      group: array.pack?.group?.name,
      elements: array.elements && compactColumn(array.elements),
      // Holding the step's roots keeps a parent from ending, and being forgotten by the scheduler,
      // before its children are in the queue. It also lets a refused step be undone.
      submittedHeld:
        array === submittedAs(array) && array.after.every(({ target }) => !isPlanned(target)),
      logPrefix: `${logFolder}/${fileName(spec.job)}.${array.number}.`,
      monitors: array.monitors.map(tokenOf),
      submitsNextWave: array.submitsNextWave,
      raw: array.kind === "follow-up" ? array.settings.raw[settings.scheduler] : undefined,
      startsOnFailureOf: array.startsOnFailureOf?.map(({ target }) => tokenOf(target)),
      notifies: array.notifies,
      waitsForFollowUps: array.waitsForFollowUps.map(tokenOf),
    };
    // Node 20 gives a shape of its own to each object that is spread and then extended, which would
    // slow a plan of many jobs down by half.
    outlines.set(array, Object.assign(spec, outline));
  }
  return outlines;
}

/** Every array in full, one at a time. */
export function* allSpecs(
  input: PlanInput,
  arrays: PlannedArrays,
  outlines: Map<PlannedArray, ArraySpec>,
): Generator<ArraySpec> {
  /** The key of the attempt that a task will have once the step is written. */
  function newAttemptKey(number: number): number {
    const planned = arrays.arrayOf[number];
    // An accepted task keeps its last attempt's key, so that its children stay up to date, unless
    // its output was edited.
    const isAsItWas = input.latest.arrayOf(number) && !input.reasons.acceptedAnew.has(number);
    const keepsKey = !planned || (planned.kind === "accepted" && isAsItWas);
    if (keepsKey) return input.latest.attemptKeyOf(number);
    return attemptKey(input.step, arrays.slotOf(number));
  }

  const digestOf = dependencyDigester(newAttemptKey);
  for (const array of arrays.list) {
    const { job, tasks, kind } = array;
    const spec = { ...(outlines.get(array) ?? basicSpec(array)) };
    if (job) addAttempts(spec, input, job, tasks);
    if (job && kind !== "held-back") {
      // A task that runs under `resubmit --set` is then outdated by the values that it uses.
      const actual = input.withValues(array.settings.varOverrides, job);
      const { recipe, values } = actual.job.fingerprint;
      spec.fingerprint = recipe;
      spec.fingerprintValues = compactColumn(tasks.map((task) => values(actual.task(task))));
      spec.dependencyDigests = compactColumn(tasks.map((task) => digestOf(job, task)));
    }
    if (job && kind === "accepted") {
      const accepted = tasks.map((task) => input.accepted.get(job.offset + task)!);
      spec.attemptKeys = tasks.map((task) => newAttemptKey(job.offset + task));
      spec.acceptedStamps = accepted.map(({ stampLines }) => stampLines);
      spec.hadOutputs = compactColumn(accepted.map(({ hasOutputs }) => Number(hasOutputs)));
    }
    yield spec;
  }
}

function basicSpec({ kind, job, tasks, firstSlot, settings }: PlannedArray): ArraySpec {
  const name = job?.name ?? (kind === "relay" ? RELAY : FOLLOW_UP);
  return {
    kind,
    job: name,
    firstSlot,
    count: Math.max(1, tasks.length),
    taskIds: name,
    attemptNumbers: 1,
    retriesUsed: 0,
    resources: settings.resources,
    resourcesOverridden: settings.resourcesOverridden,
    varOverrides: settings.varOverrides,
    pack: 1,
  };
}

function addAttempts(spec: ArraySpec, input: PlanInput, job: JobTasks, tasks: number[]): void {
  const numbers = tasks.map((task) => job.offset + task);
  spec.taskIds = job.taskIndex.ids(tasks);
  spec.attemptNumbers = compactColumn(numbers.map((number) => newAttemptNumber(input, number)));
  spec.retriesUsed = compactColumn(numbers.map((number) => retriesUsed(input, number)));
  const { earlyStops } = input.reasons;
  if (numbers.some((number) => earlyStops.has(number))) {
    spec.earlyStop = compactColumn(numbers.map((number) => earlyStops.get(number)?.mode ?? 0));
  }
}
