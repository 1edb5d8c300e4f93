// Puts the tasks that must run into job arrays: as few as the scheduler's limits allow.
import type { JobArray } from "../store/model.js";
import { addTo, chunk, groupBy } from "../system/collections.js";
import { forEachTask, type JobTasks, jobToleratesFailure } from "../tasks/task-graph.js";
import { afterAttempt, DependencyBuilder } from "./dependencies.js";
import { type Groups, groupByParent } from "./dependency-groups.js";
import { FollowUpPlanner, needsNotifier, olderHalf } from "./follow-ups.js";
import type { PlanInput } from "./input.js";
import { splitLikeParents } from "./one-to-one.js";
import {
  type ArrayRef,
  afterAny,
  type PlannedArray,
  PlannedArrays,
  type PlannedDependency,
  type SubmitSettings,
  sizeOf,
} from "./planned-array.js";
import { QueueSlots, type SlotLimit } from "./queue-slots.js";
import { helperJobSettings, type SettingsOf, settingsResolver } from "./resources.js";

/** An array's logs are in one folder, and no folder should hold more files than this. */
const MAX_TASKS_IN_ARRAY = 10_000;
/** How long the next wave waits if the queue is full of jobs that are not this run's. */
const WAVE_DELAY_SECONDS = 60;

export interface ArrayPlan {
  arrays: PlannedArrays;
  dependencies: DependencyBuilder;
  /** How many tasks the queue limit leaves to a later wave. */
  heldBack: number;
  /** The limit that held those tasks back. */
  heldBackBy: SlotLimit | undefined;
  /** A limit that has no slot for a job which the plan cannot do without. */
  exceeded: SlotLimit | undefined;
}

export function planArrays(input: PlanInput): ArrayPlan {
  const allAtOnce = new ArrayPlanner(input, false).plan();
  return allAtOnce.heldBack === 0 ? allAtOnce : new ArrayPlanner(input, true).plan();
}

class ArrayPlanner {
  readonly #input: PlanInput;
  /** Not all tasks fit in the queue, so a follow-up job will submit the next wave. */
  readonly #inWaves: boolean;
  readonly #needsWaveFollowUp: boolean;
  readonly #needsNotifier: boolean;
  readonly #arrays: PlannedArrays;
  readonly #dependencies: DependencyBuilder;
  readonly #followUps: FollowUpPlanner;
  readonly #settingsOf: SettingsOf;
  readonly #helperSettings: SubmitSettings;
  readonly #groups: Map<JobTasks, Groups>;
  readonly #queuedTaskArrays: JobArray[];
  /** If the scheduler cancelled one of these jobs early, a task below could start too soon. */
  readonly #aboveTolerantJobs: Set<string>;
  /** By job: the arrays that a further array must wait for, to keep to the job's `limit`. */
  readonly #limitChains: Map<string, ArrayRef[]>;
  readonly #maxParallelism = new Map<JobTasks, number>();
  readonly #slots: QueueSlots;
  #heldBack = 0;
  /** Whether some follow-up job is planned, or is queued and has not started. */
  #hasFollowUp: boolean;
  #heldBackBy: SlotLimit | undefined;

  constructor(input: PlanInput, inWaves: boolean) {
    const { tasks, limits } = input;
    this.#input = input;
    this.#inWaves = inWaves;
    this.#needsWaveFollowUp = inWaves && !input.pendingFollowUps.some((job) => job.submitsNextWave);
    this.#needsNotifier = needsNotifier(input);
    this.#hasFollowUp = input.pendingFollowUps.length > 0;
    this.#arrays = new PlannedArrays(tasks.size);
    this.#dependencies = new DependencyBuilder(this.#arrays, input);
    this.#followUps = new FollowUpPlanner(input, inWaves);
    this.#settingsOf = settingsResolver(input);
    this.#helperSettings = helperJobSettings(input);
    this.#groups = limits.takesGraph || inWaves ? new Map() : groupByParent(tasks, input.reasons);
    this.#queuedTaskArrays = input.queuedArrays.filter(({ kind }) => kind === "tasks");
    const tolerant = tasks.order.filter(jobToleratesFailure);
    const theirParents = tolerant.flatMap((job) => job.needs.map((need) => need.job));
    this.#aboveTolerantJobs = tasks.jobGraph.withAncestors(theirParents);
    this.#limitChains = groupBy(this.#queuedTaskArrays, (array) => array.job);
    this.#slots = new QueueSlots(limits, input.settings.scheduler, this.#helperSettings);
  }

  /** Unless it plans in waves, this stops as soon as a task is held back. */
  plan(): ArrayPlan {
    const { tasks, reasons, accepted } = this.#input;
    const orderOf = (job: JobTasks): number => this.#followUps.submitOrder(job.name);
    const jobs = tasks.jobs.toSorted((a, b) => orderOf(a) - orderOf(b));
    for (const job of accepted.size > 0 ? jobs : []) {
      const own = tasksWhere(job, (number) => accepted.has(number));
      this.#addUnsubmitted("accepted", job, own, this.#helperSettings);
    }
    for (const job of jobs.filter((each) => reasons.countByJob.has(each))) {
      this.#addFollowUpsBefore(orderOf(job));
      this.#addJob(job);
      if (this.#heldBack > 0 && !this.#inWaves) break;
    }
    this.#addFollowUpsBefore(Infinity);
    if (this.#needsWaveFollowUp) this.#addWaveFollowUp();
    if (this.#needsNotifier) this.#addNotifier();
    for (const [job, blocked] of groupBy(reasons.blockedAtExpansion, (each) => each.job)) {
      const own = blocked.map(({ task }) => task);
      this.#addUnsubmitted("held-back", job, own, this.#settingsOf(job, own[0]!));
    }
    return {
      arrays: this.#arrays,
      dependencies: this.#dependencies,
      heldBack: this.#heldBack,
      heldBackBy: this.#heldBackBy,
      exceeded: this.#slots.exceeded(),
    };
  }

  /** The first wave is split in two, so that the second wave can start while half is running. */
  #maxArray(settings: SubmitSettings): number {
    const { maxArray, counts } = this.#input.limits;
    const isFirstWave = this.#inWaves && counts === "elements" && !this.#queuedTaskArrays.length;
    if (!isFirstWave) return Math.max(1, maxArray);
    const freeSlots = this.#slots.freeAtStart(settings, Number(this.#needsWaveFollowUp));
    return Math.max(1, Math.min(maxArray, Math.ceil(freeSlots / 2)));
  }

  #addJob(job: JobTasks): void {
    const toRun = tasksWhere(job, (number) => this.#input.reasons.of[number] !== undefined);
    for (const tasks of bySerialPosition(job, toRun)) {
      for (const [settings, part] of this.#split(job, tasks)) this.#addTasks(job, part, settings);
    }
  }

  /** Gives lists of tasks that can share an array, ordered like their one-to-one parents. */
  #split(job: JobTasks, tasks: number[]): [SubmitSettings, number[]][] {
    const mayPair = this.#heldBack === 0 && !this.#input.limits.takesGraph;
    const size = Math.min(this.#maxArray(this.#settingsOf(job, tasks[0]!)), MAX_TASKS_IN_ARRAY);
    const likeParents = mayPair ? splitLikeParents(job, tasks, this.#arrays, size) : undefined;
    const groups = this.#groups.get(job);
    const parts: [SubmitSettings, number[]][] = [];
    for (const list of likeParents ?? [tasks]) {
      for (const [settings, alike] of groupBy(list, (task) => this.#settingsOf(job, task))) {
        const byGroup = groups ? groupBy(alike, (task) => groups[task]).values() : [alike];
        for (const part of byGroup) parts.push([settings, part]);
      }
    }
    return parts;
  }

  /** Adds arrays for as many of the tasks as the queue limit allows, and holds the rest back. */
  #addTasks(job: JobTasks, tasks: number[], settings: SubmitSettings): void {
    const { limits, latest, reasons } = this.#input;
    const mostForLogs = Math.floor(MAX_TASKS_IN_ARRAY / settings.pack);
    const maxElements = Math.max(1, Math.min(this.#maxArray(settings), mostForLogs));
    let added = 0;
    // Once one task is held back, so are all later ones, since they may need it.
    while (added < tasks.length && this.#heldBack === 0) {
      const others = this.#followUps.pendingCount(job.name) + Number(this.#needsWaveFollowUp);
      const helpers = others === 0 && this.#needsNotifier && !this.#hasFollowUp ? 1 : others;
      const freeSlots = this.#slots.free(settings, helpers);
      if (freeSlots < 1) {
        this.#heldBackBy = this.#slots.tightest(settings, helpers);
        break;
      }
      const size = limits.counts === "elements" ? Math.min(maxElements, freeSlots) : maxElements;
      const part = tasks.slice(added, added + size * settings.pack);
      this.#addTaskArray(job, part, settings);
      added += part.length;
    }
    this.#heldBack += tasks.length - added;
    if (!this.#inWaves) return;
    const isStoredAlready = (task: number): boolean =>
      latest.arrayOf(job.offset + task)?.kind === "held-back" &&
      reasons.of[job.offset + task]!.trigger === "unsubmitted";
    const toStore = tasks.slice(added).filter((task) => !isStoredAlready(task));
    this.#addUnsubmitted("held-back", job, toStore, settings);
  }

  #addTaskArray(job: JobTasks, tasks: number[], settings: SubmitSettings): void {
    const followUps = anyToleratesFailure(job, tasks)
      ? this.#followUps.followUpsAbove(job.name)
      : [];
    // Slurm's %N limits one array, so the arrays of a job with `limit` run one after another. Each
    // waits for all the earlier ones, because the one just before it may be cancelled.
    const isChained = settings.limit !== undefined && !this.#input.limits.takesGraph;
    const chain = isChained ? (this.#limitChains.get(job.name) ?? []) : [];
    const afterRunning = this.#afterRunningAttempts(job, tasks);
    const dependencies = this.#dependencies.build({
      job,
      tasks,
      pack: settings.pack,
      extra: [...followUps, ...chain].map(afterAny).concat(...afterRunning.values()),
      mayBeCancelled: !this.#aboveTolerantJobs.has(job.name),
    });
    const array = this.#addSubmission("tasks", job, tasks, settings, dependencies.after);
    array.waitsForFollowUps = followUps;
    if (afterRunning.size > 0) array.afterRunning = afterRunning;
    this.#dependencies.remember(array, dependencies);
    this.#followUps.monitor(job.name, array);
    if (settings.limit && settings.limit < this.#maxParallelismOf(job)) {
      addTo(this.#limitChains, job.name, array);
    }
  }

  #afterRunningAttempts(job: JobTasks, tasks: number[]): Map<number, PlannedDependency[]> {
    const { running } = this.#input.earlier;
    const byTask = new Map<number, PlannedDependency[]>();
    for (const task of running.size > 0 ? tasks : []) {
      const attempts = running.get(job.offset + task);
      if (attempts) byTask.set(task, attempts.map(afterAttempt));
    }
    return byTask;
  }

  /** How many of this step's tasks of a job could run at once if the job had no `limit`. */
  #maxParallelismOf(job: JobTasks): number {
    if (!this.#maxParallelism.has(job)) {
      const startsChain = (number: number): boolean =>
        (job.serialPosition?.[number - job.offset] ?? 0) === 0;
      const chains = tasksWhere(job, startsChain).length;
      this.#maxParallelism.set(job, Math.min(this.#input.reasons.countByJob.get(job)!, chains));
    }
    return this.#maxParallelism.get(job)!;
  }

  #addSubmission(
    kind: "tasks" | "follow-up" | "relay",
    job: JobTasks | undefined,
    tasks: number[],
    settings: SubmitSettings,
    dependencies: PlannedDependency[],
  ): PlannedArray {
    const { limits } = this.#input;
    const most = limits.takesGraph ? Infinity : Math.max(2, limits.maxDependencies);
    let after = dependencies;
    // If one argument cannot name all the parents, relay jobs that do nothing wait for them.
    while (after.length > most) {
      after = chunk(after, most).map((some) => {
        const anyEnd = some.map((each): PlannedDependency => ({ ...each, kind: "afterany" }));
        return afterAny(this.#addHelperJob("relay", anyEnd));
      });
    }
    const array = this.#arrays.add(kind, job, tasks, settings, after);
    this.#slots.take(settings, limits.counts === "elements" ? sizeOf(array) : 1);
    return array;
  }

  #addHelperJob(kind: "follow-up" | "relay", after: PlannedDependency[]): PlannedArray {
    this.#hasFollowUp ||= kind === "follow-up";
    return this.#addSubmission(kind, undefined, [], this.#helperSettings, after);
  }

  #addFollowUpsBefore(submitOrder: number): void {
    this.#followUps.planBefore(submitOrder, (monitors) => {
      const followUp = this.#addHelperJob("follow-up", monitors.map(afterAny));
      followUp.monitors = monitors;
      return followUp;
    });
  }

  #addWaveFollowUp(): void {
    const planned = this.#arrays.list.filter(({ kind }) => kind === "tasks");
    const queued = [...this.#queuedTaskArrays, ...planned];
    const followUp = this.#addHelperJob("follow-up", olderHalf(queued).map(afterAny));
    followUp.submitsNextWave = true;
    if (queued.length === 0) followUp.delaySeconds = WAVE_DELAY_SECONDS;
  }

  /** Every follow-up job makes this same decision, so with a full queue it can be left to them. */
  #addNotifier(): void {
    const planned = this.#arrays.list.filter(
      ({ kind }) => kind === "tasks" || kind === "follow-up",
    );
    const queued = [...this.#queuedTaskArrays, ...this.#input.pendingFollowUps, ...planned];
    if (queued.length === 0) return;
    if (this.#hasFollowUp && this.#slots.free(this.#helperSettings, 0) < 1) return;
    this.#addHelperJob("follow-up", queued.map(afterAny)).notifies = true;
  }

  #addUnsubmitted(
    kind: "held-back" | "accepted",
    job: JobTasks,
    tasks: number[],
    settings: SubmitSettings,
  ): void {
    for (const part of chunk(tasks, MAX_TASKS_IN_ARRAY))
      this.#arrays.add(kind, job, part, settings);
  }
}

/** `test` takes a task's number in the pipeline. */
function tasksWhere(job: JobTasks, test: (number: number) => boolean): number[] {
  const tasks: number[] = [];
  forEachTask(job, (task) => {
    if (test(job.offset + task)) tasks.push(task);
  });
  return tasks;
}

/** A `serial` job needs an array for each position in its chains, in that order. */
function bySerialPosition({ serialPosition }: JobTasks, tasks: number[]): number[][] {
  if (!serialPosition) return [tasks];
  const byPosition = [...groupBy(tasks, (task) => serialPosition[task]!)];
  return byPosition.sort(([a], [b]) => a - b).map(([, atPosition]) => atPosition);
}

/** A task whose parent is excluded waits for that parent's parents, perhaps with `when: always`. */
function anyToleratesFailure(job: JobTasks, tasks: number[]): boolean {
  const hasExcludedParent = job.parents.some((parent) => parent.taskIndex.excluded);
  if (!jobToleratesFailure(job.job) && !hasExcludedParent) return false;
  return tasks.some((task) => job.dependencies(task).some((each) => each.toleratesFailure));
}
