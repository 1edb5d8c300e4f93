// Which tasks a step is to run, and why. Submit, resubmit, a follow-up and status differ only in where this starts.
import { cell } from "../store/format.js";
import type { Disk } from "./file-stats.js";
import { inWords } from "./attempt-state.js";
import { type Attempt, type Batch, elementOf } from "../store/history.js";
import { isInQueue, type Survey, type TaskRef } from "./task-states.js";
import { Comparison } from "../tasks/fingerprint.js";
import { type JobTasks, perWait, type Wait } from "../tasks/task-graph.js";
import { unneededTasks } from "./final-tasks.js";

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
  acceptUncounted?: string[];
  /** Resubmit has `--memory`, `--time` or `--set`, which a retry of flow's own would not get. */
  overrides?: boolean;
  /** Tasks that are known to run, by id, with the reason. */
  forced?: Map<string, Wish>;
}

export interface Wish {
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

export interface Wishes {
  /** By task number. */
  of: (Wish | undefined)[];
  /** Tasks of each job that has some. */
  counts: Map<JobTasks, number>;
  /** Tasks just counted that cannot run, since something they need failed. They are written down for resubmit to find. */
  parked: TaskRef[];
}

const NEW: Wish = { why: "new", kind: "new", source: "asked" };
const FROM: Wish = { why: "named by --from", kind: "from", source: "asked" };
const UNSENT: Wish = { why: "not queued yet", kind: "owed", source: "owed" };
const OTHER_TASKS: Wish = { why: "waits for other tasks than it did", kind: "needs", source: "asked" };
const STUCK: Wish = { why: "could never start, and its resources changed", kind: "resources", source: "asked" };

export function decide(survey: Survey, disk: Disk, goal: Goal): Wishes {
  const decision = new Decision(survey, disk, goal);
  do decision.forwards();
  while (decision.backwards());
  return decision.wishes;
}

interface Look {
  rerun?: TaskRef;
  /** Some rerun is more than flow's own doing. */
  asked: boolean;
  /** Too few of them are done or going to run. */
  stuck: boolean;
}

class Decision {
  readonly wishes: Wishes;
  readonly #survey: Survey;
  readonly #disk: Disk;
  readonly #goal: Goal;
  readonly #later: Set<string>;
  readonly #unneeded: (job: JobTasks, task: number) => boolean;
  readonly #comparisons = new Map<Batch, Comparison>();
  #passes = 0;

  constructor(survey: Survey, disk: Disk, goal: Goal) {
    const { tasks, ledger } = survey.evidence;
    this.#survey = survey;
    this.#disk = disk;
    this.#goal = goal;
    this.#later = new Set(ledger.header?.later);
    this.#unneeded = unneededTasks(tasks);
    this.wishes = { of: new Array<Wish | undefined>(tasks.size).fill(undefined), counts: new Map(), parked: [] };
  }

  forwards(): void {
    const { mode, jobs } = this.#goal;
    const look = perWait((wait) => this.#look(wait));
    const first = this.#passes++ === 0;
    for (const job of this.#survey.evidence.tasks.jobs) {
      // A job that has just been counted is caught up with as a submit would have done.
      if (!jobs || jobs.has(job.name)) this.#consider(job, first, mode !== "status" && this.#later.has(job.name), look);
    }
  }

  #consider(job: JobTasks, first: boolean, fresh: boolean, look: (wait: Wait) => Look): void {
    const { mode, accept } = this.#goal;
    const { wishes } = this;
    const { moved, evidence } = this.#survey;
    const checksNeeds = mode === "resubmit" || mode === "follow-up";
    for (let task = 0; task < job.space.size; task++) {
      const number = job.offset + task;
      if (!job.space.has(task) || wishes.of[number] || accept?.[number]) continue;
      let wish = first ? this.#ownWish(job, task, fresh) : undefined;
      if (wish ? !checksNeeds : wishes.counts.size === 0 && !(first && moved[number])) {
        if (wish) this.#add(job, task, wish);
        continue;
      }
      const looks = job.waits(task).map(look);
      wish ??= this.#inheritedWish(job, task, looks, fresh);
      if (!wish) continue;
      if (!checksNeeds || !looks.some(({ stuck }) => stuck)) this.#add(job, task, wish);
      else if (first && fresh && evidence.latest.batchOf(number)?.kind !== "waiting") wishes.parked.push({ job, task });
    }
  }

  /** Adds the tasks whose outputs are missing and wanted by a task that is to run. True if there were any. */
  backwards(): boolean {
    const { tasks } = this.#survey.evidence;
    if (!this.#looksForOutdated() || !tasks.jobs.some(({ job }) => job.outputs.length > 0)) return false;
    const checked = new Uint8Array(tasks.size);
    let added = false;
    const check = perWait(({ job, tasks: members }) => {
      for (const task of job.job.outputs.length > 0 ? members : []) {
        const number = job.offset + task;
        if (
          checked[number] ||
          this.wishes.of[number] ||
          this.#survey.standing[number] !== "done" ||
          this.#goal.accept?.[number]
        )
          continue;
        checked[number] = 1;
        const wish = this.#missingOutput(job, task);
        if (wish) this.#add(job, task, wish);
        added ||= wish !== undefined;
      }
    });
    if (!this.#survey.standing.includes("done")) return false;
    for (const job of tasks.jobs.toReversed()) {
      if (!this.wishes.counts.has(job)) continue;
      for (let task = job.space.size - 1; task >= 0; task--)
        if (this.wishes.of[job.offset + task]) job.waits(task).forEach(check);
    }
    return added;
  }

  #looksForOutdated(): boolean {
    return this.#goal.mode === "submit" || this.#goal.mode === "status";
  }

  #add(job: JobTasks, task: number, wish: Wish): void {
    this.wishes.of[job.offset + task] = wish;
    this.wishes.counts.set(job, (this.wishes.counts.get(job) ?? 0) + 1);
  }

  /** A reason that lies in the task itself. */
  #ownWish(job: JobTasks, task: number, fresh: boolean): Wish | undefined {
    const { mode, from, selected, forced } = this.#goal;
    const number = job.offset + task;
    const standing = this.#survey.standing[number]!;
    const attempt = this.#survey.evidence.latest.of(number);
    const whole = fresh || this.#looksForOutdated();
    if (!attempt && (standing === "new" || fresh)) return whole ? NEW : undefined;
    if (from?.[number]) return FROM;
    if (standing === "done" || isInQueue(standing)) {
      if (!whole || (mode === "status" && standing !== "done")) return undefined;
      return this.#changed(job, task, attempt!, standing === "done") ?? forced?.get(job.space.id(task));
    }
    if (mode === "status") return undefined;
    const verdict = this.#survey.verdicts.get(number);
    const named = mode === "resubmit" && (!selected || selected[number] === 1);
    if (standing === "owed") {
      if (!verdict) return UNSENT;
      if (!(named && this.#goal.overrides))
        return { why: `retry after ${inWords(verdict)}`, kind: "retry", source: "retry" };
    }
    if (!whole && !named) return undefined;
    const why = verdict?.phase === "failed" ? `failed (${inWords(verdict)})` : `was ${standing}`;
    return { why, kind: why, source: named && standing !== "blocked" ? "again" : "asked" };
  }

  #changed(job: JobTasks, task: number, attempt: Attempt, done: boolean): Wish | undefined {
    const { batch, index } = attempt;
    let comparison = this.#comparisons.get(batch);
    if (!comparison) {
      comparison = new Comparison(batch.recipe!, job.fingerprint.recipe);
      this.#comparisons.set(batch, comparison);
    }
    const why = comparison.change(cell(batch.values!, index), job.fingerprint.values(task));
    if (why !== undefined) return { why, kind: why, source: "asked" };
    if (!done) {
      const stuck = this.#survey.evidence.witness.trouble(batch, elementOf(attempt)) !== undefined;
      return stuck && JSON.stringify(batch.resources) !== JSON.stringify(job.request(task).resources)
        ? STUCK
        : undefined;
    }
    const input = job.job.inputs.length > 0 ? this.#disk.changed(attempt, job.inputs(task)) : undefined;
    if (input !== undefined) return { why: `input ${input} changed`, kind: "input", source: "asked" };
    return job.job.outputs.length > 0 && this.#unneeded(job, task) ? this.#missingOutput(job, task) : undefined;
  }

  #missingOutput(job: JobTasks, task: number): Wish | undefined {
    const { batch, index } = this.#survey.evidence.latest.of(job.offset + task)!;
    if (batch.kind === "accepted" && !cell(batch.hadOutputs ?? 0, index)) return undefined;
    const output = this.#disk.missing(job.outputs(task));
    return output === undefined ? undefined : { why: `output ${output} is missing`, kind: "output", source: "asked" };
  }

  /** A reason that lies in what the task waits for. */
  #inheritedWish(job: JobTasks, task: number, looks: Look[], fresh: boolean): Wish | undefined {
    const number = job.offset + task;
    const standing = this.#survey.standing[number]!;
    if (standing === "new" || (this.#goal.mode === "status" && standing !== "done")) return undefined;
    const rerun = looks.find((look) => look.rerun)?.rerun;
    if (rerun) {
      const asked = looks.some((look) => look.asked);
      if (standing === "cancelled" && !asked) return undefined;
      const isNew = this.wishes.of[rerun.job.offset + rerun.task] === NEW;
      const what = isNew ? "is new" : "runs again";
      return {
        why: `${rerun.job.space.id(rerun.task)} ${what}`,
        kind: `${rerun.job.name} ${what}`,
        source: asked ? "asked" : "owed",
      };
    }
    if (!this.#survey.moved[number] || !(fresh || this.#looksForOutdated())) return undefined;
    const { latest } = this.#survey.evidence;
    const { newest, newestStep } = this.#survey.upstream(job, task);
    if (
      !newest ||
      newestStep <= latest.batchOf(number)!.step.number ||
      !latest.of(newest.job.offset + newest.task)!.previous
    )
      return OTHER_TASKS;
    return {
      why: `${newest.job.space.id(newest.task)} ran again`,
      kind: `${newest.job.name} ran again`,
      source: "asked",
    };
  }

  #look({ job, tasks, least }: Wait): Look {
    const look: Look = { rerun: undefined, asked: false, stuck: false };
    let good = 0;
    for (const task of tasks) {
      const wish = this.wishes.of[job.offset + task];
      const standing = this.#survey.standing[job.offset + task]!;
      if (wish || standing === "done" || isInQueue(standing)) good++;
      if (!wish) continue;
      look.rerun ??= { job, task };
      look.asked ||= wish.source === "asked" || wish.source === "again";
    }
    look.stuck = good < least;
    return look;
  }
}
