// Turns the tasks that are to run into submissions, as few as the scheduler's limits allow.

import type { RunReasons } from "../status/run-reasons.js";
import type { TaskStates } from "../status/task-states.js";
import type { Attempt, JobArray } from "../store/history.js";
import {
  forEachTask,
  type JobTasks,
  jobToleratesFailure,
  type TaskGraph,
} from "../tasks/task-graph.js";
import { behindAttempt, DependencyBuilder } from "./dependencies.js";
import { groupByParent } from "./dependency-groups.js";
import { FollowUpPlanner, olderHalf } from "./follow-ups.js";
import { splitLikePartners } from "./one-to-one.js";
import {
  type ArrayRef,
  Plan,
  type PlannedArray,
  type PlannedDependency,
  type SubmitLimits,
  type SubmitSettings,
  sizeOf,
} from "./planned-array.js";
import type { TermsOf } from "./resources.js";

/** A submission's logs are in one folder, and no folder should hold more. */
const MAX_TASKS_A_SUBMISSION = 10_000;
/** How long a wave waits when the queue is full of other work. */
const WAVE_DELAY_SECONDS = 60;

export interface PlanInput {
  taskStates: TaskStates;
  reasons: RunReasons;
  accept: Uint8Array | undefined;
  capacity: SubmitLimits;
  termsOf: TermsOf;
  /** For follow-ups and relays. */
  helperJobSettings: SubmitSettings;
  /** Earlier submissions of tasks that are still in the queue, oldest first, and the follow-ups that have not started. */
  live: JobArray[];
  pendingFollowUps: JobArray[];
  /** By task number: earlier attempts that are running, which the new one must not run beside. */
  running: Map<number, Attempt[]>;
  /** Jobs whose files other jobs are counted from. */
  awaited: Set<string>;
  siteHasTime: boolean;
}

export interface Planned {
  plan: Plan;
  wiring: DependencyBuilder;
  /** Tasks left for want of room. */
  waiting: number;
}

export function planBatches(brief: PlanInput): Planned {
  const whole = new ArrayPlanner(brief, false).run();
  return whole ?? new ArrayPlanner(brief, true).run()!;
}

class ArrayPlanner {
  readonly #brief: PlanInput;
  /** Not everything fits, so room is kept for a follow-up that sends the next wave. */
  readonly #inWaves: boolean;
  readonly #needsWave: boolean;
  readonly #plan: Plan;
  readonly #wiring: DependencyBuilder;
  readonly #watch: FollowUpPlanner;
  readonly #dependencyGroups: Map<JobTasks, Uint8Array>;
  readonly #feedsLenient: Set<string>;
  readonly #parts = new Map<string, ArrayRef[]>();
  readonly #widths = new Map<JobTasks, number>();
  readonly #maxArray: number;
  #freeSlots: number;
  #waiting = 0;

  constructor(brief: PlanInput, inWaves: boolean) {
    const { taskStates, capacity, reasons, live, pendingFollowUps } = brief;
    const { tasks } = taskStates.evidence;
    this.#brief = brief;
    this.#inWaves = inWaves;
    this.#needsWave = inWaves && !pendingFollowUps.some((followUp) => followUp.wave);
    this.#plan = new Plan(tasks.size);
    this.#wiring = new DependencyBuilder(this.#plan, taskStates);
    this.#watch = new FollowUpPlanner(
      tasks,
      brief.awaited,
      brief.siteHasTime,
      inWaves,
      live,
      pendingFollowUps,
    );
    this.#dependencyGroups =
      capacity.takesGraph || inWaves ? new Map() : groupByParent(tasks, reasons);
    this.#feedsLenient = ancestorsOfLenient(tasks);
    this.#freeSlots = capacity.freeSlots - Number(this.#needsWave);
    const half =
      inWaves && capacity.counts === "elements" && live.length === 0
        ? Math.ceil(this.#freeSlots / 2)
        : capacity.maxArray;
    this.#maxArray = Math.max(1, Math.min(capacity.maxArray, half));
    for (const array of live)
      if (!this.#parts.get(array.job)?.push(array)) this.#parts.set(array.job, [array]);
  }

  /** Undefined if it does not all fit, and was not planned in waves. */
  run(): Planned | undefined {
    const { taskStates, reasons, accept, termsOf } = this.#brief;
    const jobs = taskStates.evidence.tasks.jobs.toSorted(
      (a, b) => this.#watch.tier(a.name) - this.#watch.tier(b.name),
    );
    for (const job of accept ? jobs : [])
      this.#writeDown(
        "accepted",
        job,
        this.#tasksOf(job, (number) => accept![number] === 1),
      );
    for (const job of jobs.filter((job) => reasons.counts.has(job))) {
      this.#followUps(this.#watch.tier(job.name));
      for (const round of bySerialPosition(
        job,
        this.#tasksOf(job, (number) => reasons.of[number] !== undefined),
      )) {
        for (const [terms, tasks] of this.#group(job, round)) this.#send(job, tasks, terms);
        if (this.#waiting > 0 && !this.#inWaves) return undefined;
      }
    }
    this.#followUps(Number.POSITIVE_INFINITY);
    if (this.#needsWave) this.#nextWave();
    const blockedAtExpansion = new Map<JobTasks, number[]>();
    for (const { job, task } of reasons.blockedAtExpansion)
      if (!blockedAtExpansion.get(job)?.push(task)) blockedAtExpansion.set(job, [task]);
    for (const [job, tasks] of blockedAtExpansion)
      this.#writeDown("waiting", job, tasks, termsOf(job, tasks[0]!, undefined));
    return { plan: this.#plan, wiring: this.#wiring, waiting: this.#waiting };
  }

  #tasksOf(job: JobTasks, test: (number: number) => boolean): number[] {
    const tasks: number[] = [];
    forEachTask(job, (task) => test(job.offset + task) && tasks.push(task));
    return tasks;
  }

  #writeDown(
    kind: "waiting" | "accepted",
    job: JobTasks,
    tasks: number[],
    terms: SubmitSettings = this.#brief.helperJobSettings,
  ): void {
    for (let at = 0; at < tasks.length; at += MAX_TASKS_A_SUBMISSION) {
      this.#plan.add(kind, job, tasks.slice(at, at + MAX_TASKS_A_SUBMISSION), terms);
    }
  }

  /** Tasks that can share an array, in the order of their partners if they have any. */
  #group(job: JobTasks, round: number[]): [SubmitSettings, number[]][] {
    const { termsOf, reasons } = this.#brief;
    const pairs = this.#waiting === 0 && !this.#brief.capacity.takesGraph;
    const size = Math.min(this.#maxArray, MAX_TASKS_A_SUBMISSION);
    const dependencyGroups = this.#dependencyGroups.get(job);
    const groups: [SubmitSettings, number[]][] = [];
    for (const part of (pairs && splitLikePartners(job, round, this.#plan, size)) || [round]) {
      const byTerms = new Map<SubmitSettings, number[][]>();
      for (const task of part) {
        const terms = termsOf(job, task, reasons.of[job.offset + task]);
        const byStrand = byTerms.get(terms) ?? byTerms.set(terms, []).get(terms)!;
        const strand = dependencyGroups?.[task] ?? 0;
        if (byStrand[strand]?.push(task)) continue;
        byStrand[strand] = [task];
        groups.push([terms, byStrand[strand]]);
      }
    }
    return groups;
  }

  #send(job: JobTasks, tasks: number[], terms: SubmitSettings): void {
    const { capacity, taskStates, reasons } = this.#brief;
    const elements = Math.max(
      1,
      Math.min(this.#maxArray, Math.floor(MAX_TASKS_A_SUBMISSION / terms.pack)),
    );
    let at = 0;
    // Once one task has had to wait, so do all after it: they may need it.
    while (at < tasks.length && this.#waiting === 0) {
      const freeSlots = this.#freeSlots - this.#watch.due(job.name);
      if (freeSlots < 1) break;
      const part = tasks.slice(
        at,
        at +
          terms.pack * (capacity.counts === "elements" ? Math.min(elements, freeSlots) : elements),
      );
      this.#submit(job, part, terms);
      at += part.length;
    }
    this.#waiting += tasks.length - at;
    const written = (task: number): boolean =>
      taskStates.evidence.latest.arrayOf(job.offset + task)?.kind === "waiting" &&
      reasons.of[job.offset + task]!.source === "owed";
    if (this.#inWaves)
      this.#writeDown(
        "waiting",
        job,
        tasks.slice(at).filter((task) => !written(task)),
        terms,
      );
  }

  #submit(job: JobTasks, tasks: number[], terms: SubmitSettings): void {
    const { capacity, running } = this.#brief;
    const mayBeLenient =
      jobToleratesFailure(job.job) || job.parents.some((parent) => parent.taskIndex.excluded);
    const toleratesFailure =
      mayBeLenient &&
      tasks.some((task) =>
        job.dependencies(task).some((dependency) => dependency.toleratesFailure),
      );
    const guards = toleratesFailure ? this.#watch.guards(job.name) : [];
    // Each part waits for all before it: waiting for the last alone would break the limit once that is cancelled.
    const earlier = terms.limit && !capacity.takesGraph ? (this.#parts.get(job.name) ?? []) : [];
    const extra = [...guards, ...earlier].map(
      (target): PlannedDependency => ({ target, kind: "any" }),
    );
    const overlapping =
      running.size > 0 ? tasks.filter((task) => running.has(job.offset + task)) : [];
    const behind = new Map(
      overlapping.map((task) => [task, running.get(job.offset + task)!.map(behindAttempt)]),
    );
    for (const edges of behind.values()) extra.push(...edges);
    const wired = this.#wiring.edges(
      job,
      tasks,
      terms.pack,
      extra,
      !this.#feedsLenient.has(job.name),
    );
    const draft = this.#add("tasks", job, tasks, terms, wired.edges);
    draft.guards = guards;
    if (behind.size > 0) draft.behind = behind;
    this.#wiring.note(draft, wired);
    this.#watch.add(draft);
    const binds = terms.limit && terms.limit < this.#maxParallelism(job);
    if (binds && !this.#parts.get(job.name)?.push(draft)) this.#parts.set(job.name, [draft]);
  }

  /** The most of this step's tasks of a job that could run at once with no limit. */
  #maxParallelism(job: JobTasks): number {
    if (!this.#widths.has(job)) {
      const chains = job.serialPosition?.reduce(
        (sum, serialPosition, task) =>
          sum + Number(serialPosition === 0 && job.taskIndex.has(task)),
        0,
      );
      this.#widths.set(job, Math.min(this.#brief.reasons.counts.get(job)!, chains ?? job.count));
    }
    return this.#widths.get(job)!;
  }

  #add(
    kind: PlannedArray["kind"],
    job: JobTasks | undefined,
    tasks: number[],
    terms: SubmitSettings,
    edges: PlannedDependency[],
  ): PlannedArray {
    const { capacity, helperJobSettings } = this.#brief;
    const most = Math.max(2, capacity.maxDependencies);
    let direct = edges;
    // More parents than one argument can name are gathered by jobs that do nothing.
    while (direct.length > most && !capacity.takesGraph) {
      const relays: PlannedDependency[] = [];
      for (let at = 0; at < direct.length; at += most) {
        const gathered = direct
          .slice(at, at + most)
          .map((edge): PlannedDependency => ({ ...edge, kind: "any" }));
        relays.push({
          target: this.#add("relay", undefined, [], helperJobSettings, gathered),
          kind: "any",
        });
      }
      direct = relays;
    }
    const draft = this.#plan.add(kind, job, tasks, terms, direct);
    this.#freeSlots -= capacity.counts === "elements" ? sizeOf(draft) : 1;
    return draft;
  }

  #followUp(after: ArrayRef[]): PlannedArray {
    return this.#add(
      "follow-up",
      undefined,
      [],
      this.#brief.helperJobSettings,
      after.map((target) => ({ target, kind: "any" })),
    );
  }

  #followUps(belowTier: number): void {
    this.#watch.flush(belowTier, (watches) => Object.assign(this.#followUp(watches), { watches }));
  }

  #nextWave(): void {
    const queued = [
      ...this.#brief.live,
      ...this.#plan.drafts.filter(({ kind }) => kind === "tasks"),
    ];
    const delaySeconds = queued.length === 0 ? WAVE_DELAY_SECONDS : undefined;
    Object.assign(this.#followUp(olderHalf(queued)), { wave: true, delaySeconds });
  }
}

/** A `serial` job goes one link of its chains at a time. */
function bySerialPosition({ serialPosition }: JobTasks, tasks: number[]): number[][] {
  if (!serialPosition) return [tasks];
  const rounds: number[][] = [];
  for (const task of tasks) {
    if (!rounds[serialPosition[task]!]?.push(task)) rounds[serialPosition[task]!] = [task];
  }
  return rounds.filter(Boolean);
}

/** These must not be cancelled early, or what waits for their end would start before their other parents have ended. */
function ancestorsOfLenient({ order }: TaskGraph): Set<string> {
  const names = new Set<string>();
  for (const job of order.toReversed()) {
    if (names.has(job.name) || jobToleratesFailure(job))
      for (const need of job.needs) names.add(need.job);
  }
  return names;
}
