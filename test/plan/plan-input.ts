// Builds the planner's input from plain data, with no run on disk and no scheduler.
import { loadSite } from "../../src/pipeline/site.js";
import type { PlanInput } from "../../src/plan/input.js";
import type { SubmitLimits } from "../../src/plan/limits.js";
import type { Plan } from "../../src/plan/plan.js";
import { isPlanned } from "../../src/plan/planned-array.js";
import { noReasons, type RunReason, reason } from "../../src/rerun/policy.js";
import { matchAttempts } from "../../src/status/latest-attempts.js";
import type { JobArray } from "../../src/store/model.js";
import { RunPaths } from "../../src/store/paths.js";
import { forEachTask } from "../../src/tasks/task-graph.js";
import { expandText } from "../tasks/expanding.js";

/** What is true of a task that step 1 submitted. Every other task is new. */
export interface Past {
  state: PlanInput["states"][number];
  /** Why it is to run again, if it is. */
  trigger?: RunReason["trigger"];
  failure?: string;
  array?: Partial<JobArray>;
}

interface Given {
  past?: Record<string, Past>;
  limits?: Partial<SubmitLimits>;
  overrides?: PlanInput["overrides"];
}

const NOWHERE = "/no/such/folder";
const SETTINGS = { scheduler: "slurm", user: "u", set: {}, deferred: [], deferredCancelled: [] };
const LIMITS: SubmitLimits = {
  maxArray: () => 1000,
  maxDependencies: 100,
  usedPlaces: 0,
  freePlaces: Infinity,
  queueLimits: () => [],
  counts: "elements",
  takesGraph: false,
  pairs: "alone",
  earlyStart: undefined,
  canStartNow: false,
  maxResources: () => ({ memoryMb: Infinity, seconds: Infinity }),
  helperRequest: () => ({ resources: {}, raw: [] }),
};

export async function planInput(text: string, given: Given = {}): Promise<PlanInput> {
  const { past = {}, limits, overrides = {} } = given;
  const tasks = await expandText(`defaults: { run: "true" }\n${text}`);
  const arrays = Object.entries(past).map(([id, { array }], slot) => arrayOf(id, slot, array));
  const isLive = ({ state }: Past): boolean => state === "queued" || state === "running";
  const input: PlanInput = {
    paths: new RunPaths(NOWHERE, "p"),
    runId: "run",
    step: 2,
    settings: { ...SETTINGS, command: "submit" },
    site: await loadSite(undefined, NOWHERE, { HOME: NOWHERE }),
    limits: { ...LIMITS, ...limits },
    tasks,
    latest: matchAttempts(tasks, { arrays, currentArrays: arrays, compactedUpTo: 0 }).latest,
    states: [],
    failures: new Map(),
    accepted: new Map(),
    reasons: noReasons(),
    earlier: { toRevoke: [], running: new Map(), executions: new Uint16Array(tasks.size) },
    leftOut: { toWithdraw: [], overwritten: [], runningWriters: new Map() },
    unneededTempFiles: [],
    deferred: tasks.deferred,
    formerDeferredTasks: 0,
    queuedArrays: arrays.filter(({ taskIds }) => isLive(past[taskIds])),
    pendingFollowUps: [],
    recentEarlyFollowUps: 0,
    overrides,
    withValues: (_values, job) => ({ job, task: (task) => task }),
  };
  for (const job of tasks.jobs) {
    forEachTask(job, (task) => {
      const number = job.offset + task;
      const { state, trigger, failure } = past[job.taskIndex.id(task)] ?? NEW;
      input.states[number] = state;
      if (failure) input.failures.set(number, { state: "failed", reason: failure });
      if (!trigger) return;
      input.reasons.of[number] = { ...reason("new", "given"), trigger };
      input.reasons.countByJob.set(job, (input.reasons.countByJob.get(job) ?? 0) + 1);
      if (state === "queued") input.earlier.toRevoke.push(input.latest.of(number));
      else if (state !== "new") input.earlier.executions[number] = 1;
      if (state === "running") input.earlier.running.set(number, [input.latest.of(number)]);
    });
  }
  return input;
}

const NEW: Past = { state: "new", trigger: "user" };

/** Each earlier task has an array of its own, whose job id is `old:TASK`. */
function arrayOf(id: string, slot: number, more: Partial<JobArray> | undefined): JobArray {
  return {
    step: { number: 1, header: SETTINGS, cancelled: new Set() },
    kind: "tasks",
    job: id.split("[")[0],
    taskIds: id,
    firstSlot: slot,
    count: 1,
    pack: 1,
    attemptNumbers: 1,
    retriesUsed: 0,
    resources: {},
    token: `run-1-${slot + 1}`,
    id: `old:${id}`,
    submitAttempted: true,
    ...more,
  };
}

/** A line for each array: its number, its tasks or its kind, and its dependencies. */
export function linesOf(plan: Plan): string[] {
  return plan.arrays.map(({ number, kind, job, tasks, after }) => {
    const what = [kind === "tasks" ? [] : `(${kind})`, job ? job.taskIndex.ids(tasks) : []];
    const waits = after.map(
      ({ kind, target }) => `${kind}:${isPlanned(target) ? target.number : target.id}`,
    );
    return [number, ...what.flat(), ...waits].join(" ");
  });
}
