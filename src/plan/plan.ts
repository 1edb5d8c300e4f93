// The planner's entry point, and the finished plan: all that a step is to write and to submit.
import type { Graph, StartConditions, Submission } from "../schedulers/scheduler.js";
import { submissionOf } from "../schedulers/submission.js";
import { isInQueue, isUnsubmitted } from "../status/task-states.js";
import { entriesAbout } from "../store/journal.js";
import {
  type ArraySpec,
  type Attempt,
  type JournalEntry,
  type StepSettings,
  slotOf,
} from "../store/model.js";
import { recordPath } from "../store/paths.js";
import { forEachTask, type JobTasks } from "../tasks/task-graph.js";
import type { AttemptCounts } from "../wrapper/rows.js";
import { allSpecs, outlineSubmissions } from "./array-specs.js";
import { type ArrayPlan, planArrays } from "./arrays.js";
import { type EarlyStart, earlyStarts, elementGraph } from "./element-graph.js";
import type { PlanInput } from "./input.js";
import type { SubmitLimits } from "./limits.js";
import {
  type ArrayRef,
  isPlanned,
  type PlannedArray,
  type PlannedArrays,
  partsOf,
  sizeOf,
  submittedAs,
} from "./planned-array.js";
import { newAttemptNumber, retriesUsed } from "./resources.js";

/** The scheduler interface's names for the kinds of dependency. */
const DEPENDENCY_KINDS = { afterok: "ok", aftercorr: "pair", afterany: "any" } as const;

/** One call of sbatch, qsub or bsub. */
export interface PlannedSubmission {
  /** The submission's first array, which stands for it. */
  array: PlannedArray;
  /** Without the tasks' ids and fingerprints, which only `Plan.specs` works out. */
  outline: ArraySpec;
  /** All its arrays. A group has several, as has a very large packed job. */
  parts: { array: PlannedArray; outline: ArraySpec }[];
  submission: Submission;
}

/** The functions work out on demand what would take much memory for a million tasks. */
export interface Plan
  extends Pick<ArrayPlan, "heldBackBy" | "exceeded">,
    Pick<PlanInput, "unneededTempFiles"> {
  step: number;
  settings: StepSettings;
  /** The limits that the plan keeps to. */
  limits: SubmitLimits;
  arrays: PlannedArray[];
  /** Parents come before their children. */
  submissions: PlannedSubmission[];
  /** How many tasks the queue limit leaves to a later wave. */
  heldBack: number;
  /** Earlier attempts that must never start, and those that have started and are replaced. */
  toRevoke: Attempt[];
  toMarkReplaced: Attempt[];
  /** What the step says of attempts that it gives no successor. */
  journalEntries: JournalEntry[];
  /** The lines of the step's plan file. */
  specs(): Iterable<ArraySpec>;
  /** The dependencies of single elements, for a scheduler that takes the whole graph. */
  graph(): Pick<Graph, "submissions" | "gates" | "earlier">;
  /** The elements whose dependency is to be lifted as soon as their own parents are done. */
  earlyStarts(): Iterable<EarlyStart>;
  /** The latest attempts that this plan follows with new ones. */
  superseded(): Attempt[];
  /** Undefined for a task's first attempt. */
  attemptCounts(job: JobTasks, task: number): AttemptCounts | undefined;
  /** Where a task's records will be, or `=STATE` if the task has ended. */
  recordOf(job: JobTasks, task: number): string;
  /** For a task that the plan submits. */
  slotOf(job: JobTasks, task: number): number;
  withValues: PlanInput["withValues"];
  earlyStops: PlanInput["reasons"]["earlyStops"];
}

/** A pure function: the same input gives the same plan, and nothing is read or written. */
export function planSubmissions(input: PlanInput): Plan {
  const { paths, step, settings, earlier, leftOut } = input;
  const arrayPlan = planArrays(input);
  const { arrays, heldBack, heldBackBy, exceeded } = arrayPlan;
  const outlines = outlineSubmissions(input, arrays);
  const firstArrays = [...outlines].filter(([array]) => array === submittedAs(array));
  const submissions = firstArrays.map(([array, outline]): PlannedSubmission => {
    const parts = partsOf(array).map((part) => ({ array: part, outline: outlines.get(part)! }));
    const count = parts.reduce((sum, part) => sum + part.outline.count, 0);
    const { raw, limit } = (array.pack ?? array).settings;
    // `limit` counts tasks, and the scheduler counts elements.
    const elementLimit = limit && Math.floor(limit / (outline.allocation?.parallel ?? 1));
    const graceSeconds = array.job?.job.graceSeconds;
    const options = { raw: raw[settings.scheduler] ?? [], limit: elementLimit, graceSeconds };
    const submission = submissionOf(paths, step, { ...outline, count }, options);
    return { array, outline, parts, submission };
  });
  return {
    step,
    settings,
    limits: input.limits,
    arrays: arrays.list,
    submissions,
    heldBack,
    heldBackBy,
    exceeded,
    toRevoke: earlier.toRevoke,
    toMarkReplaced: [...earlier.running.values()].flat(),
    journalEntries: [
      ...entriesAbout("withdrawn", leftOut.toWithdraw),
      ...entriesAbout("overwritten", leftOut.overwritten),
    ],
    unneededTempFiles: input.unneededTempFiles,
    specs: () => allSpecs(input, arrays, outlines),
    graph: () => elementGraph(input, submissions, arrayPlan.dependencies),
    earlyStarts: () => earlyStarts(input, arrays),
    superseded: () => supersededAttempts(input),
    attemptCounts(job, task) {
      const number = job.offset + task;
      if (!input.latest.arrayOf(number)) return undefined;
      const retriesLeft = Math.max(0, (job.job.retry?.times ?? 0) - retriesUsed(input, number));
      return { attempt: newAttemptNumber(input, number), retriesLeft };
    },
    recordOf: (job, task) => recordOf(input, arrays, job.offset + task),
    slotOf: (job, task) => arrays.slotOf(job.offset + task),
    withValues: input.withValues,
    earlyStops: input.reasons.earlyStops,
  };
}

/** `idOf` gives the job id of an array of the same step. */
export function startConditions(
  { array, outline }: PlannedSubmission,
  idOf: (array: PlannedArray) => string,
): StartConditions {
  const anyId = (target: ArrayRef): string => (isPlanned(target) ? idOf(target) : target.id!);
  return {
    hold: outline.submittedHeld!,
    after: array.after.map(({ target, kind, elements }) => ({
      id: anyId(target),
      kind: DEPENDENCY_KINDS[kind],
      elements,
    })),
    orFailureOf: array.startsOnFailureOf?.map(({ target, elements }) => ({
      id: anyId(target),
      size: sizeOf(target),
      elements,
    })),
    delaySeconds: array.delaySeconds,
  };
}

function recordOf(input: PlanInput, arrays: PlannedArrays, number: number): string {
  const planned = arrays.arrayOf[number];
  if (planned?.kind === "tasks") return recordPath(input.step, arrays.slotOf(number));
  if (planned) return planned.kind === "accepted" ? "=done" : "=blocked";
  const state = input.states[number]!;
  if (!isInQueue(state)) return isUnsubmitted(state) ? "=blocked" : `=${state}`;
  const attempt = input.latest.of(number)!;
  return recordPath(attempt.array.step.number, slotOf(attempt));
}

function supersededAttempts({ reasons, latest }: PlanInput): Attempt[] {
  const attempts: Attempt[] = [];
  for (const job of reasons.countByJob.keys()) {
    forEachTask(job, (task) => {
      const attempt = reasons.of[job.offset + task] && latest.of(job.offset + task);
      if (attempt) attempts.push(attempt);
    });
  }
  return attempts;
}
