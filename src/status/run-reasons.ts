// Which tasks a step is to run, and why. Submit, resubmit, a follow-up and status differ only in where this starts.
import { columnValue } from "../store/format.js";
import { type Attempt, elementOf, type JobArray } from "../store/history.js";
import { FingerprintDiff } from "../tasks/fingerprint.js";
import { type Dependency, type JobTasks, memoizeShared } from "../tasks/task-graph.js";
import { describeFailure } from "./attempt-state.js";
import type { FileStats } from "./file-stats.js";
import { unneededTasks } from "./final-tasks.js";
import { isInQueue, type TaskRef, type TaskStates } from "./task-states.js";

export interface Goal {
  /** `status` asks only what is outdated. */
  mode: "submit" | "resubmit" | "follow-up" | "status";
  /** `--until`: the jobs that may run. */
  jobs?: Set<string>;
  /** By task number: `--from`, `--accept`, and resubmit's selectors. */
  from?: Uint8Array;
  accept?: Uint8Array;
  selected?: Uint8Array;
  /** Jobs that `--accept` names, whose tasks are not known yet. */
  acceptDeferred?: string[];
  /** Resubmit has `--memory`, `--time` or `--set`, which a retry of flow's own would not get. */
  overrides?: boolean;
  /** Tasks that are known to run, by id, with the reason. */
  forced?: Map<string, RunReason>;
}

export interface RunReason {
  why: string;
  /** Reasons that differ only in a name have one kind. */
  kind: string;
  /**
   * - `asked`: the user's request, or what follows from it.
   * - `again`: a failure that resubmit names, which gets its `--memory` and `--time`.
   * - `owed`, `retry`: flow's own doing. The last attempt's settings carry over, and a cancelled task stays cancelled.
   */
  source: "asked" | "again" | "owed" | "retry";
}

export interface RunReasons {
  /** By task number. */
  of: (RunReason | undefined)[];
  /** Tasks of each job that has some. */
  counts: Map<JobTasks, number>;
  /** Tasks just counted that cannot run, since something they need failed. They are written down for resubmit to find. */
  blockedAtExpansion: TaskRef[];
}

const NEW: RunReason = { why: "new", kind: "new", source: "asked" };
const FROM: RunReason = { why: "named by --from", kind: "from", source: "asked" };
const UNSENT: RunReason = { why: "not queued yet", kind: "owed", source: "owed" };
const OTHER_TASKS: RunReason = {
  why: "waits for other tasks than it did",
  kind: "needs",
  source: "asked",
};
const STUCK: RunReason = {
  why: "could never start, and its resources changed",
  kind: "resources",
  source: "asked",
};

export function findTasksToRun(
  taskStates: TaskStates,
  fileStats: FileStats,
  goal: Goal,
): RunReasons {
  const decision = new RerunAnalysis(taskStates, fileStats, goal);
  do decision.propagateDownstream();
  while (decision.addMissingIntermediates());
  return decision.reasons;
}

interface UpstreamSummary {
  rerun?: TaskRef;
  /** Some rerun is more than flow's own doing. */
  asked: boolean;
  /** Too few of them are done or going to run. */
  stuck: boolean;
}

class RerunAnalysis {
  readonly reasons: RunReasons;
  readonly #taskStates: TaskStates;
  readonly #fileStats: FileStats;
  readonly #goal: Goal;
  readonly #later: Set<string>;
  readonly #unneeded: (job: JobTasks, task: number) => boolean;
  readonly #comparisons = new Map<JobArray, FingerprintDiff>();
  #passes = 0;

  constructor(taskStates: TaskStates, fileStats: FileStats, goal: Goal) {
    const { tasks, history } = taskStates.evidence;
    this.#taskStates = taskStates;
    this.#fileStats = fileStats;
    this.#goal = goal;
    this.#later = new Set(history.header?.later);
    this.#unneeded = unneededTasks(tasks);
    this.reasons = {
      of: new Array<RunReason | undefined>(tasks.size).fill(undefined),
      counts: new Map(),
      blockedAtExpansion: [],
    };
  }

  propagateDownstream(): void {
    const { mode, jobs } = this.#goal;
    const look = memoizeShared((dependency) => this.#look(dependency));
    const first = this.#passes++ === 0;
    for (const job of this.#taskStates.evidence.tasks.jobs) {
      // A job that has just been counted is caught up with as a submit would have done.
      if (!jobs || jobs.has(job.name))
        this.#consider(job, first, mode !== "status" && this.#later.has(job.name), look);
    }
  }

  #consider(
    job: JobTasks,
    first: boolean,
    fresh: boolean,
    look: (dependency: Dependency) => UpstreamSummary,
  ): void {
    const { mode, accept } = this.#goal;
    const { reasons } = this;
    const { dependenciesChanged, evidence } = this.#taskStates;
    const checksNeeds = mode === "resubmit" || mode === "follow-up";
    for (let task = 0; task < job.taskIndex.size; task++) {
      const number = job.offset + task;
      if (!job.taskIndex.has(task) || reasons.of[number] || accept?.[number]) continue;
      let wish = first ? this.#ownWish(job, task, fresh) : undefined;
      if (
        wish ? !checksNeeds : reasons.counts.size === 0 && !(first && dependenciesChanged[number])
      ) {
        if (wish) this.#add(job, task, wish);
        continue;
      }
      const looks = job.dependencies(task).map(look);
      wish ??= this.#inheritedWish(job, task, looks, fresh);
      if (!wish) continue;
      if (!checksNeeds || !looks.some(({ stuck }) => stuck)) this.#add(job, task, wish);
      else if (first && fresh && evidence.latest.arrayOf(number)?.kind !== "waiting")
        reasons.blockedAtExpansion.push({ job, task });
    }
  }

  /** Adds the tasks whose outputs are missing and wanted by a task that is to run. True if there were any. */
  addMissingIntermediates(): boolean {
    const { tasks } = this.#taskStates.evidence;
    if (!this.#looksForOutdated() || !tasks.jobs.some(({ job }) => job.outputs.length > 0))
      return false;
    const checked = new Uint8Array(tasks.size);
    let added = false;
    const check = memoizeShared(({ job, tasks: members }) => {
      for (const task of job.job.outputs.length > 0 ? members : []) {
        const number = job.offset + task;
        if (
          checked[number] ||
          this.reasons.of[number] ||
          this.#taskStates.standing[number] !== "done" ||
          this.#goal.accept?.[number]
        )
          continue;
        checked[number] = 1;
        const wish = this.#missingOutput(job, task);
        if (wish) this.#add(job, task, wish);
        added ||= wish !== undefined;
      }
    });
    if (!this.#taskStates.standing.includes("done")) return false;
    for (const job of tasks.jobs.toReversed()) {
      if (!this.reasons.counts.has(job)) continue;
      for (let task = job.taskIndex.size - 1; task >= 0; task--)
        if (this.reasons.of[job.offset + task]) job.dependencies(task).forEach(check);
    }
    return added;
  }

  #looksForOutdated(): boolean {
    return this.#goal.mode === "submit" || this.#goal.mode === "status";
  }

  #add(job: JobTasks, task: number, wish: RunReason): void {
    this.reasons.of[job.offset + task] = wish;
    this.reasons.counts.set(job, (this.reasons.counts.get(job) ?? 0) + 1);
  }

  /** A reason that lies in the task itself. */
  #ownWish(job: JobTasks, task: number, fresh: boolean): RunReason | undefined {
    const { mode, from, selected, forced } = this.#goal;
    const number = job.offset + task;
    const standing = this.#taskStates.standing[number]!;
    const attempt = this.#taskStates.evidence.latest.of(number);
    const whole = fresh || this.#looksForOutdated();
    if (!attempt && (standing === "new" || fresh)) return whole ? NEW : undefined;
    if (from?.[number]) return FROM;
    if (standing === "done" || isInQueue(standing)) {
      if (!whole || (mode === "status" && standing !== "done")) return undefined;
      return (
        this.#changed(job, task, attempt!, standing === "done") ??
        forced?.get(job.taskIndex.id(task))
      );
    }
    if (mode === "status") return undefined;
    const verdict = this.#taskStates.verdicts.get(number);
    const named = mode === "resubmit" && (!selected || selected[number] === 1);
    if (standing === "owed") {
      if (!verdict) return UNSENT;
      if (!(named && this.#goal.overrides))
        return { why: `retry after ${describeFailure(verdict)}`, kind: "retry", source: "retry" };
    }
    if (!whole && !named) return undefined;
    const why =
      verdict?.phase === "failed" ? `failed (${describeFailure(verdict)})` : `was ${standing}`;
    return { why, kind: why, source: named && standing !== "blocked" ? "again" : "asked" };
  }

  #changed(job: JobTasks, task: number, attempt: Attempt, done: boolean): RunReason | undefined {
    const { array, index } = attempt;
    let comparison = this.#comparisons.get(array);
    if (!comparison) {
      comparison = new FingerprintDiff(array.recipe!, job.fingerprint.recipe);
      this.#comparisons.set(array, comparison);
    }
    const why = comparison.change(columnValue(array.values!, index), job.fingerprint.values(task));
    if (why !== undefined) return { why, kind: why, source: "asked" };
    if (!done) {
      const stuck =
        this.#taskStates.evidence.queue.pendingReason(array, elementOf(attempt)) !== undefined;
      return stuck &&
        JSON.stringify(array.resources) !== JSON.stringify(job.request(task).resources)
        ? STUCK
        : undefined;
    }
    const input =
      job.job.inputs.length > 0 ? this.#fileStats.changed(attempt, job.inputs(task)) : undefined;
    if (input !== undefined)
      return { why: `input ${input} changed`, kind: "input", source: "asked" };
    return job.job.outputs.length > 0 && this.#unneeded(job, task)
      ? this.#missingOutput(job, task)
      : undefined;
  }

  #missingOutput(job: JobTasks, task: number): RunReason | undefined {
    const { array, index } = this.#taskStates.evidence.latest.of(job.offset + task)!;
    if (array.kind === "accepted" && !columnValue(array.hadOutputs ?? 0, index)) return undefined;
    const output = this.#fileStats.missing(job.outputs(task));
    return output === undefined
      ? undefined
      : { why: `output ${output} is missing`, kind: "output", source: "asked" };
  }

  /** A reason that lies in what the task waits for. */
  #inheritedWish(
    job: JobTasks,
    task: number,
    looks: UpstreamSummary[],
    fresh: boolean,
  ): RunReason | undefined {
    const number = job.offset + task;
    const standing = this.#taskStates.standing[number]!;
    if (standing === "new" || (this.#goal.mode === "status" && standing !== "done"))
      return undefined;
    const rerun = looks.find((look) => look.rerun)?.rerun;
    if (rerun) {
      const asked = looks.some((look) => look.asked);
      if (standing === "cancelled" && !asked) return undefined;
      const isNew = this.reasons.of[rerun.job.offset + rerun.task] === NEW;
      const what = isNew ? "is new" : "runs again";
      return {
        why: `${rerun.job.taskIndex.id(rerun.task)} ${what}`,
        kind: `${rerun.job.name} ${what}`,
        source: asked ? "asked" : "owed",
      };
    }
    if (!this.#taskStates.dependenciesChanged[number] || !(fresh || this.#looksForOutdated()))
      return undefined;
    const { latest } = this.#taskStates.evidence;
    const { newest, newestStep } = this.#taskStates.upstream(job, task);
    if (
      !newest ||
      newestStep <= latest.arrayOf(number)!.step.number ||
      !latest.of(newest.job.offset + newest.task)!.previous
    )
      return OTHER_TASKS;
    return {
      why: `${newest.job.taskIndex.id(newest.task)} ran again`,
      kind: `${newest.job.name} ran again`,
      source: "asked",
    };
  }

  #look({ job, tasks, minDone }: Dependency): UpstreamSummary {
    const look: UpstreamSummary = { rerun: undefined, asked: false, stuck: false };
    let good = 0;
    for (const task of tasks) {
      const wish = this.reasons.of[job.offset + task];
      const standing = this.#taskStates.standing[job.offset + task]!;
      if (wish || standing === "done" || isInQueue(standing)) good++;
      if (!wish) continue;
      look.rerun ??= { job, task };
      look.asked ||= wish.source === "asked" || wish.source === "again";
    }
    look.stuck = good < minDone;
    return look;
  }
}
