// Turns the tasks that are to run into submissions, as few as the scheduler's limits allow.
import type { Attempt, Batch } from "../store/history.js";
import type { Survey } from "../status/task-states.js";
import { forEachTask, isLenient, type JobTasks, type Tasks } from "../tasks/task-graph.js";
import { behindAttempt, Wiring } from "./dependencies.js";
import { olderHalf, Watch } from "./follow-ups.js";
import { type Capacity, type Draft, type Edge, Plan, sizeOf, type Target, type Terms } from "./planned-array.js";
import { splitLikePartners } from "./one-to-one.js";
import { findStrands } from "./dependency-groups.js";
import type { TermsOf } from "./resources.js";
import type { Wishes } from "../status/run-reasons.js";

/** A submission's logs are in one folder, and no folder should hold more. */
const MAX_TASKS_A_SUBMISSION = 10_000;
/** How long a wave waits when the queue is full of other work. */
const WAVE_DELAY_SECONDS = 60;

export interface Brief {
  survey: Survey;
  wishes: Wishes;
  accept: Uint8Array | undefined;
  capacity: Capacity;
  termsOf: TermsOf;
  /** For follow-ups and relays. */
  ownTerms: Terms;
  /** Earlier submissions of tasks that are still in the queue, oldest first, and the follow-ups that have not started. */
  live: Batch[];
  pendingFollowUps: Batch[];
  /** By task number: earlier attempts that are running, which the new one must not run beside. */
  running: Map<number, Attempt[]>;
  /** Jobs whose files other jobs are counted from. */
  awaited: Set<string>;
  siteHasTime: boolean;
}

export interface Planned {
  plan: Plan;
  wiring: Wiring;
  /** Tasks left for want of room. */
  waiting: number;
}

export function planBatches(brief: Brief): Planned {
  const whole = new Batcher(brief, false).run();
  return whole ?? new Batcher(brief, true).run()!;
}

class Batcher {
  readonly #brief: Brief;
  /** Not everything fits, so room is kept for a follow-up that sends the next wave. */
  readonly #inWaves: boolean;
  readonly #needsWave: boolean;
  readonly #plan: Plan;
  readonly #wiring: Wiring;
  readonly #watch: Watch;
  readonly #strands: Map<JobTasks, Uint8Array>;
  readonly #feedsLenient: Set<string>;
  readonly #parts = new Map<string, Target[]>();
  readonly #widths = new Map<JobTasks, number>();
  readonly #maxArray: number;
  #room: number;
  #waiting = 0;

  constructor(brief: Brief, inWaves: boolean) {
    const { survey, capacity, wishes, live, pendingFollowUps } = brief;
    const { tasks } = survey.evidence;
    this.#brief = brief;
    this.#inWaves = inWaves;
    this.#needsWave = inWaves && !pendingFollowUps.some((followUp) => followUp.wave);
    this.#plan = new Plan(tasks.size);
    this.#wiring = new Wiring(this.#plan, survey);
    this.#watch = new Watch(tasks, brief.awaited, brief.siteHasTime, inWaves, live, pendingFollowUps);
    this.#strands = capacity.takesGraph || inWaves ? new Map() : findStrands(tasks, wishes);
    this.#feedsLenient = ancestorsOfLenient(tasks);
    this.#room = capacity.room - Number(this.#needsWave);
    const half =
      inWaves && capacity.counts === "elements" && live.length === 0 ? Math.ceil(this.#room / 2) : capacity.maxArray;
    this.#maxArray = Math.max(1, Math.min(capacity.maxArray, half));
    for (const batch of live) if (!this.#parts.get(batch.job)?.push(batch)) this.#parts.set(batch.job, [batch]);
  }

  /** Undefined if it does not all fit, and was not planned in waves. */
  run(): Planned | undefined {
    const { survey, wishes, accept, termsOf } = this.#brief;
    const jobs = survey.evidence.tasks.jobs.toSorted((a, b) => this.#watch.tier(a.name) - this.#watch.tier(b.name));
    for (const job of accept ? jobs : [])
      this.#writeDown(
        "accepted",
        job,
        this.#tasksOf(job, (number) => accept![number] === 1),
      );
    for (const job of jobs.filter((job) => wishes.counts.has(job))) {
      this.#followUps(this.#watch.tier(job.name));
      for (const round of inRounds(
        job,
        this.#tasksOf(job, (number) => wishes.of[number] !== undefined),
      )) {
        for (const [terms, tasks] of this.#group(job, round)) this.#send(job, tasks, terms);
        if (this.#waiting > 0 && !this.#inWaves) return undefined;
      }
    }
    this.#followUps(Number.POSITIVE_INFINITY);
    if (this.#needsWave) this.#nextWave();
    const parked = new Map<JobTasks, number[]>();
    for (const { job, task } of wishes.parked) if (!parked.get(job)?.push(task)) parked.set(job, [task]);
    for (const [job, tasks] of parked) this.#writeDown("waiting", job, tasks, termsOf(job, tasks[0]!, undefined));
    return { plan: this.#plan, wiring: this.#wiring, waiting: this.#waiting };
  }

  #tasksOf(job: JobTasks, test: (number: number) => boolean): number[] {
    const tasks: number[] = [];
    forEachTask(job, (task) => test(job.offset + task) && tasks.push(task));
    return tasks;
  }

  #writeDown(kind: "waiting" | "accepted", job: JobTasks, tasks: number[], terms: Terms = this.#brief.ownTerms): void {
    for (let at = 0; at < tasks.length; at += MAX_TASKS_A_SUBMISSION) {
      this.#plan.add(kind, job, tasks.slice(at, at + MAX_TASKS_A_SUBMISSION), terms);
    }
  }

  /** Tasks that can share an array, in the order of their partners if they have any. */
  #group(job: JobTasks, round: number[]): [Terms, number[]][] {
    const { termsOf, wishes } = this.#brief;
    const pairs = this.#waiting === 0 && !this.#brief.capacity.takesGraph;
    const size = Math.min(this.#maxArray, MAX_TASKS_A_SUBMISSION);
    const strands = this.#strands.get(job);
    const groups: [Terms, number[]][] = [];
    for (const part of (pairs && splitLikePartners(job, round, this.#plan, size)) || [round]) {
      const byTerms = new Map<Terms, number[][]>();
      for (const task of part) {
        const terms = termsOf(job, task, wishes.of[job.offset + task]);
        const byStrand = byTerms.get(terms) ?? byTerms.set(terms, []).get(terms)!;
        const strand = strands?.[task] ?? 0;
        if (byStrand[strand]?.push(task)) continue;
        byStrand[strand] = [task];
        groups.push([terms, byStrand[strand]]);
      }
    }
    return groups;
  }

  #send(job: JobTasks, tasks: number[], terms: Terms): void {
    const { capacity, survey, wishes } = this.#brief;
    const elements = Math.max(1, Math.min(this.#maxArray, Math.floor(MAX_TASKS_A_SUBMISSION / terms.pack)));
    let at = 0;
    // Once one task has had to wait, so do all after it: they may need it.
    while (at < tasks.length && this.#waiting === 0) {
      const room = this.#room - this.#watch.due(job.name);
      if (room < 1) break;
      const part = tasks.slice(
        at,
        at + terms.pack * (capacity.counts === "elements" ? Math.min(elements, room) : elements),
      );
      this.#submit(job, part, terms);
      at += part.length;
    }
    this.#waiting += tasks.length - at;
    const written = (task: number): boolean =>
      survey.evidence.latest.batchOf(job.offset + task)?.kind === "waiting" &&
      wishes.of[job.offset + task]!.source === "owed";
    if (this.#inWaves)
      this.#writeDown(
        "waiting",
        job,
        tasks.slice(at).filter((task) => !written(task)),
        terms,
      );
  }

  #submit(job: JobTasks, tasks: number[], terms: Terms): void {
    const { capacity, running } = this.#brief;
    const mayBeLenient = isLenient(job.job) || job.parents.some((parent) => parent.space.leftOut);
    const lenient = mayBeLenient && tasks.some((task) => job.waits(task).some((wait) => wait.lenient));
    const guards = lenient ? this.#watch.guards(job.name) : [];
    // Each part waits for all before it: waiting for the last alone would break the limit once that is cancelled.
    const earlier = terms.limit && !capacity.takesGraph ? (this.#parts.get(job.name) ?? []) : [];
    const extra = [...guards, ...earlier].map((target): Edge => ({ target, kind: "any" }));
    const overlapping = running.size > 0 ? tasks.filter((task) => running.has(job.offset + task)) : [];
    const behind = new Map(overlapping.map((task) => [task, running.get(job.offset + task)!.map(behindAttempt)]));
    for (const edges of behind.values()) extra.push(...edges);
    const wired = this.#wiring.edges(job, tasks, terms.pack, extra, !this.#feedsLenient.has(job.name));
    const draft = this.#add("tasks", job, tasks, terms, wired.edges);
    draft.guards = guards;
    if (behind.size > 0) draft.behind = behind;
    this.#wiring.note(draft, wired);
    this.#watch.add(draft);
    const binds = terms.limit && terms.limit < this.#widthOf(job);
    if (binds && !this.#parts.get(job.name)?.push(draft)) this.#parts.set(job.name, [draft]);
  }

  /** The most of this step's tasks of a job that could run at once with no limit. */
  #widthOf(job: JobTasks): number {
    if (!this.#widths.has(job)) {
      const chains = job.rank?.reduce((sum, rank, task) => sum + Number(rank === 0 && job.space.has(task)), 0);
      this.#widths.set(job, Math.min(this.#brief.wishes.counts.get(job)!, chains ?? job.count));
    }
    return this.#widths.get(job)!;
  }

  #add(kind: Draft["kind"], job: JobTasks | undefined, tasks: number[], terms: Terms, edges: Edge[]): Draft {
    const { capacity, ownTerms } = this.#brief;
    const most = Math.max(2, capacity.maxDependencies);
    let direct = edges;
    // More parents than one argument can name are gathered by jobs that do nothing.
    while (direct.length > most && !capacity.takesGraph) {
      const relays: Edge[] = [];
      for (let at = 0; at < direct.length; at += most) {
        const gathered = direct.slice(at, at + most).map((edge): Edge => ({ ...edge, kind: "any" }));
        relays.push({ target: this.#add("relay", undefined, [], ownTerms, gathered), kind: "any" });
      }
      direct = relays;
    }
    const draft = this.#plan.add(kind, job, tasks, terms, direct);
    this.#room -= capacity.counts === "elements" ? sizeOf(draft) : 1;
    return draft;
  }

  #followUp(after: Target[]): Draft {
    return this.#add(
      "follow-up",
      undefined,
      [],
      this.#brief.ownTerms,
      after.map((target) => ({ target, kind: "any" })),
    );
  }

  #followUps(belowTier: number): void {
    this.#watch.flush(belowTier, (watches) => Object.assign(this.#followUp(watches), { watches }));
  }

  #nextWave(): void {
    const queued = [...this.#brief.live, ...this.#plan.drafts.filter(({ kind }) => kind === "tasks")];
    const delaySeconds = queued.length === 0 ? WAVE_DELAY_SECONDS : undefined;
    Object.assign(this.#followUp(olderHalf(queued)), { wave: true, delaySeconds });
  }
}

/** A `serial` job goes one link of its chains at a time. */
function inRounds({ rank }: JobTasks, tasks: number[]): number[][] {
  if (!rank) return [tasks];
  const rounds: number[][] = [];
  for (const task of tasks) {
    if (!rounds[rank[task]!]?.push(task)) rounds[rank[task]!] = [task];
  }
  return rounds.filter(Boolean);
}

/** These must not be cancelled early, or what waits for their end would start before their other parents have ended. */
function ancestorsOfLenient({ order }: Tasks): Set<string> {
  const names = new Set<string>();
  for (const job of order.toReversed()) {
    if (names.has(job.name) || isLenient(job)) for (const need of job.needs) names.add(need.job);
  }
  return names;
}
