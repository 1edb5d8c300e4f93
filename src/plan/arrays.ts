// Puts the tasks that must run into job arrays: as few as the scheduler's limits allow.
import { withGroupsTogether } from "../pipeline/job-graph.js";
import { chunk, groupBy } from "../system/collections.js";
import { type JobTasks, jobToleratesFailure } from "../tasks/task-graph.js";
import {
  anyToleratesFailure,
  type Batch,
  batchOfTasks,
  bySerialPosition,
  MAX_TASKS_IN_ARRAY,
  type SubmissionContents,
  tasksWhere,
} from "./batches.js";
import { afterAttempt, DependencyBuilder, LimitChains } from "./dependencies.js";
import { FollowUpPlanner, needsNotifier, olderHalf, planEarlyFollowUp } from "./follow-ups.js";
import type { PlanInput } from "./input.js";
import { type PlaceLimit, QueuePlaces } from "./limits.js";
import {
  type ArrayRef,
  afterAny,
  type PlannedArray,
  PlannedArrays,
  type PlannedDependency,
  partsOf,
  type SubmitSettings,
  sizeOf,
  submissionsOf,
} from "./planned-array.js";
import { helperJobSettings, type SettingsOf, settingsResolver } from "./resources.js";
import { findLanes, type Lanes, splitLikeParents } from "./splitting.js";
import { batchesOfGroup } from "./units.js";

/** How long the next wave waits if the queue is full of jobs that are not this run's. */
const WAVE_DELAY_SECONDS = 60;

export interface ArrayPlan {
  arrays: PlannedArrays;
  dependencies: DependencyBuilder;
  /** How many tasks the queue limit leaves to a later wave. */
  heldBack: number;
  /** The limit that held those tasks back. */
  heldBackBy: PlaceLimit | undefined;
  /** A limit that has no place for a job which the plan cannot do without. */
  exceeded: PlaceLimit | undefined;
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
  readonly #lanes: Map<JobTasks, Lanes>;
  readonly #queuedTaskArrays: ArrayRef[];
  /** If the scheduler cancelled one of these jobs early, a task below could start too soon. */
  readonly #aboveTolerantJobs: Set<string>;
  readonly #limitChains: LimitChains;
  readonly #places: QueuePlaces;
  #heldBack = 0;
  /** Whether some follow-up job is planned, or is queued and has not started. */
  #hasFollowUp: boolean;
  #heldBackBy: PlaceLimit | undefined;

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
    const maySplit = limits.earlyStart === "split" && !inWaves;
    this.#lanes = maySplit ? findLanes(input, this.#settingsOf) : new Map();
    this.#queuedTaskArrays = submissionsOf(
      input.queuedArrays.filter(({ kind }) => kind === "tasks"),
    );
    const tolerant = tasks.order.filter(jobToleratesFailure);
    const theirParents = tolerant.flatMap((job) => job.needs.map((need) => need.job));
    this.#aboveTolerantJobs = tasks.jobGraph.withAncestors(theirParents);
    this.#limitChains = new LimitChains(input);
    this.#places = new QueuePlaces(limits, input.settings.scheduler, this.#helperSettings);
  }

  /** Unless it plans in waves, this stops as soon as a task is held back. */
  plan(): ArrayPlan {
    const { tasks, reasons, accepted } = this.#input;
    const orderOf = (job: JobTasks): number => this.#followUps.submitOrder(job.name);
    const jobs = withGroupsTogether(tasks.order)
      .flatMap(({ name }) => tasks.byName.get(name) ?? [])
      .sort((a, b) => orderOf(a) - orderOf(b));
    for (const job of accepted.size > 0 ? jobs : []) {
      const own = tasksWhere(job, (number) => accepted.has(number));
      this.#addUnsubmitted("accepted", job, own, this.#helperSettings);
    }
    // A follow-up job cannot run in the middle of an allocation, so a group is cut where one must.
    const together = groupBy(
      jobs.filter((job) => reasons.countByJob.has(job)),
      (job) => (job.job.group ? `${orderOf(job)} ${job.job.group.name}` : job),
    );
    for (const some of together.values()) {
      this.#addFollowUpsBefore(orderOf(some[0]!));
      this.#addJobs(some);
      if (this.#heldBack > 0 && !this.#inWaves) break;
    }
    this.#addFollowUpsBefore(Infinity);
    if (this.#needsWaveFollowUp) this.#addWaveFollowUp();
    if (this.#needsNotifier) this.#addNotifier();
    this.#addEarlyFollowUp();
    for (const [job, blocked] of groupBy(reasons.blockedAtExpansion, (each) => each.job)) {
      const own = blocked.map(({ task }) => task);
      this.#addUnsubmitted("held-back", job, own, this.#settingsOf(job, own[0]!));
    }
    return {
      arrays: this.#arrays,
      dependencies: this.#dependencies,
      heldBack: this.#heldBack,
      heldBackBy: this.#heldBackBy,
      exceeded: this.#places.exceeded(),
    };
  }

  /** The first wave is split in two, so that the second wave can start while half is running. */
  #maxArray(settings: SubmitSettings): number {
    const { limits } = this.#input;
    const { resources, raw } = settings;
    const maxArray = limits.maxArray({ resources, raw: raw[this.#input.settings.scheduler] ?? [] });
    const isFirstWave =
      this.#inWaves && limits.counts === "elements" && !this.#queuedTaskArrays.length;
    if (!isFirstWave) return Math.max(1, maxArray);
    const freePlaces = this.#places.freeAtStart(settings, Number(this.#needsWaveFollowUp));
    return Math.max(1, Math.min(maxArray, Math.ceil(freePlaces / 2)));
  }

  /** Adds one job, or the jobs of a group. */
  #addJobs(jobs: JobTasks[]): void {
    const isToRun = (number: number): boolean => this.#input.reasons.of[number] !== undefined;
    const toRun = jobs.map((job): [JobTasks, number[]] => [job, tasksWhere(job, isToRun)]);
    const [job, own] = toRun[0]!;
    if (job.job.group) {
      for (const batch of batchesOfGroup(this.#input, toRun, this.#settingsOf)) this.#add(batch);
      return;
    }
    for (const tasks of bySerialPosition(job, own)) {
      for (const [settings, part] of this.#split(job, tasks)) {
        this.#add(batchOfTasks(job, part, settings));
      }
    }
  }

  /** Gives lists of tasks that can share an array, ordered like their one-to-one parents. */
  #split(job: JobTasks, tasks: number[]): [SubmitSettings, number[]][] {
    const mayPair = this.#heldBack === 0 && !this.#input.limits.takesGraph;
    const size = Math.min(this.#maxArray(this.#settingsOf(job, tasks[0]!)), MAX_TASKS_IN_ARRAY);
    const likeParents = mayPair ? splitLikeParents(job, tasks, this.#arrays, size) : undefined;
    const lanes = this.#lanes.get(job);
    const parts: [SubmitSettings, number[]][] = [];
    for (const list of likeParents ?? [tasks]) {
      for (const [settings, alike] of groupBy(list, (task) => this.#settingsOf(job, task))) {
        const byLane = lanes ? groupBy(alike, (task) => lanes[task]).values() : [alike];
        for (const part of byLane) parts.push([settings, part]);
      }
    }
    return parts;
  }

  /** Adds submissions for as much as the queue limit allows, and holds the rest back. */
  #add(batch: Batch): void {
    const { settings } = batch;
    const names = batch.jobs.map(({ name }) => name);
    const maxElements = Math.min(this.#maxArray(settings), MAX_TASKS_IN_ARRAY);
    let added = 0;
    // Once one task is held back, so are all later ones, since they may need it.
    while (added < batch.length && this.#heldBack === 0) {
      const others = this.#followUps.pendingCount(...names) + Number(this.#needsWaveFollowUp);
      const helpers = others === 0 && this.#needsNotifier && !this.#hasFollowUp ? 1 : others;
      const freePlaces = this.#places.free(settings, helpers);
      if (freePlaces < 1) {
        this.#heldBackBy = this.#places.tightest(settings, helpers);
        break;
      }
      const countsElements = this.#input.limits.counts === "elements";
      const size = countsElements ? Math.min(maxElements, freePlaces) : maxElements;
      this.#addTasks(batch.slice(added, added + size * settings.pack));
      added += size * settings.pack;
    }
    if (added < batch.length) this.#holdBack(batch.slice(added, batch.length));
  }

  #holdBack({ arrays }: SubmissionContents): void {
    const { latest, reasons } = this.#input;
    for (const { job, tasks, settings } of arrays) {
      this.#heldBack += tasks.length;
      if (!this.#inWaves) continue;
      const isStoredAlready = (task: number): boolean =>
        latest.arrayOf(job!.offset + task)?.kind === "held-back" &&
        reasons.of[job!.offset + task]!.trigger === "unsubmitted";
      const toStore = tasks.filter((task) => !isStoredAlready(task));
      this.#addUnsubmitted("held-back", job!, toStore, settings);
    }
  }

  #addTasks(contents: SubmissionContents): void {
    const parts = contents.arrays.map((part) => this.#arrays.create("tasks", part));
    const array = parts[0]!;
    const pack = contents.pack && { ...contents.pack, arrays: parts };
    const afterRunning: PlannedDependency[][] = [];
    for (const part of parts) {
      const { job, tasks } = part;
      part.pack = pack;
      if (anyToleratesFailure(job!, tasks)) {
        part.waitsForFollowUps = this.#followUps.followUpsAbove(job!.name);
      }
      part.afterRunning = this.#afterRunningAttempts(job!, tasks);
      for (const each of part.afterRunning.values()) afterRunning.push(each);
    }
    array.afterForLimit = this.#limitChains.arraysBefore(array);
    const wholeArrays = [
      ...parts.flatMap((part) => part.waitsForFollowUps),
      ...array.afterForLimit,
    ];
    const dependencies = this.#dependencies.build({
      array,
      extra: [...wholeArrays.map(afterAny), ...afterRunning.flat()],
      mayBeCancelled: !parts.some(({ job }) => this.#aboveTolerantJobs.has(job!.name)),
    });
    this.#addSubmission(array, dependencies.after);
    array.startsEarly = dependencies.startsEarly;
    this.#dependencies.remember(array, dependencies);
    for (const { job } of parts) this.#followUps.monitor(job!.name, array);
    this.#limitChains.add(array);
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

  #addSubmission(array: PlannedArray, dependencies: PlannedDependency[]): void {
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
    array.after = after;
    for (const part of partsOf(array)) this.#arrays.append(part);
    const { settings } = array.pack ?? array;
    this.#places.take(settings, limits.counts === "elements" ? sizeOf(array) : 1);
  }

  #addHelperJob(kind: "follow-up" | "relay", after: PlannedDependency[]): PlannedArray {
    this.#hasFollowUp ||= kind === "follow-up";
    const contents = { job: undefined, tasks: [], settings: this.#helperSettings };
    const array = this.#arrays.create(kind, contents);
    this.#addSubmission(array, after);
    return array;
  }

  #addFollowUpsBefore(submitOrder: number): void {
    // The jobs of a group may each want a follow-up job, after the very same submissions.
    const added: PlannedArray[] = [];
    this.#followUps.planBefore(submitOrder, (arrays) => {
      const monitors = submissionsOf(arrays);
      const same = added.find((other) => monitors.every((one) => other.monitors.includes(one)));
      if (same) return same;
      const followUp = this.#addHelperJob("follow-up", monitors.map(afterAny));
      followUp.monitors = monitors;
      added.push(followUp);
      return followUp;
    });
  }

  #addWaveFollowUp(): void {
    const planned = submissionsOf(this.#arrays.list.filter(({ kind }) => kind === "tasks"));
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
    if (this.#hasFollowUp && this.#places.free(this.#helperSettings, 0) < 1) return;
    this.#addHelperJob("follow-up", submissionsOf(queued).map(afterAny)).notifies = true;
  }

  /** Each wave's follow-up job retries what has failed, so waves go without this one. */
  #addEarlyFollowUp(): void {
    if (this.#inWaves || this.#heldBack > 0) return;
    if (this.#places.free(this.#helperSettings, 0) < 1) return;
    const early = planEarlyFollowUp(this.#input, this.#dependencies);
    if (!early) return;
    const followUp = this.#addHelperJob("follow-up", early.after);
    followUp.startsOnFailureOf = early.watches;
    followUp.delaySeconds = early.delaySeconds;
  }

  #addUnsubmitted(
    kind: "held-back" | "accepted",
    job: JobTasks,
    tasks: number[],
    settings: SubmitSettings,
  ): void {
    for (const part of chunk(tasks, MAX_TASKS_IN_ARRAY)) {
      this.#arrays.append(this.#arrays.create(kind, { job, tasks: part, settings }));
    }
  }
}
