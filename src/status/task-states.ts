// Where every task stands: its latest attempt, read in the light of what it needs.
import type { Retry } from "../pipeline/model.js";
import { type JobTasks, perWait, type Tasks, type Wait } from "../tasks/task-graph.js";
import type { Attempts } from "./latest-attempts.js";
import { addDigests, digestOf } from "../store/digest.js";
import { cell } from "../store/format.js";
import { judge, judgeVanished, type Verdict, type Witness } from "./attempt-state.js";
import type { Attempt, Batch, Ledger } from "../store/history.js";
import { DONE, type Records } from "../store/records.js";

/** `owed` was asked for and is not in the queue: a retry, a task left for want of room, or one whose submit was cut short. */
export type Standing = "new" | "owed" | "queued" | "running" | "unknown" | "done" | "failed" | "blocked" | "cancelled";

export function isInQueue(standing: string): boolean {
  return standing === "queued" || standing === "running" || standing === "unknown";
}

export interface TaskRef {
  job: JobTasks;
  task: number;
}

/** What a task waits for, summed up. */
export interface Upstream {
  /** A task that did not succeed, if that leaves too few. */
  blocker?: TaskRef;
  /** Too few can succeed. */
  doomed: boolean;
  /** One of them is still to be queued. */
  owed: boolean;
  /** The one whose latest attempt is the most recent. */
  newest?: TaskRef;
  newestStep: number;
}

export interface Evidence extends Attempts {
  tasks: Tasks;
  ledger: Ledger;
  records: Records;
  witness: Witness;
}

const NOTHING: Upstream = { doomed: false, owed: false, newestStep: 0 };

export class Survey {
  readonly evidence: Evidence;
  /** By task number. */
  readonly standing: Standing[];
  /** How many tasks are `owed`. */
  owed = 0;
  /** Some task is in the queue, or some stray. */
  anyInQueue = false;
  /** Set where the latest attempt waited for other attempts than the task now would. */
  readonly moved: Uint8Array;
  /** For tasks that failed or were cancelled, those owed a retry included. */
  readonly verdicts = new Map<number, Verdict>();
  /** Attempts in the queue whose tasks the pipeline no longer has, or cannot count. */
  readonly strays: Attempt[];
  readonly #allDone: Set<Batch | undefined>;
  readonly #summary: (wait: Wait) => Upstream = perWait((wait) => this.#sumUp(wait));
  readonly #digestOfWait: (wait: Wait) => number = perWait(({ job, tasks }) => {
    let sum = 0;
    for (const task of tasks) sum = addDigests(sum, digestOf(this.evidence.latest.originOf(job.offset + task)));
    return sum;
  });

  constructor(evidence: Evidence) {
    this.evidence = evidence;
    const { tasks, ledger, records, witness } = evidence;
    this.standing = new Array<Standing>(tasks.size).fill("new");
    this.moved = new Uint8Array(tasks.size);
    this.#allDone = new Set(evidence.latest.batches.filter((batch) => records.allHave(batch, DONE)));
    const later = new Set(ledger.header?.later);
    const laterCancelled = new Set(ledger.header?.laterCancelled);
    for (const job of tasks.jobs) {
      this.#noteMoves(job);
      this.#standAll(job, later.has(job.name) ? "owed" : laterCancelled.has(job.name) ? "cancelled" : "new");
    }
    this.strays = evidence.others.filter((attempt) => isInQueue(judge(attempt, records, witness).phase));
    this.anyInQueue ||= this.strays.length > 0;
  }

  upstream(job: JobTasks, task: number): Upstream {
    const waits = job.waits(task);
    if (waits.length < 2) return waits[0] ? this.#summary(waits[0]) : NOTHING;
    const sum = { ...NOTHING };
    for (const wait of waits) {
      const part = this.#summary(wait);
      sum.blocker ??= part.blocker;
      sum.doomed ||= part.doomed;
      sum.owed ||= part.owed;
      if (part.newestStep > sum.newestStep) Object.assign(sum, { newest: part.newest, newestStep: part.newestStep });
    }
    return sum;
  }

  #noteMoves(job: JobTasks): void {
    const { latest } = this.evidence;
    const { offset, twin } = job;
    for (let task = 0; task < job.space.size; task++) {
      const needs = latest.batchOf(offset + task)?.needs;
      if (needs === undefined) continue;
      // The commonest edge is worth a short cut, since every task is asked.
      const digest = twin ? digestOf(latest.originOf(twin.offset + task)) : this.#digest(job, task);
      if (cell(needs, latest.indexOf(offset + task)) !== digest) this.moved[offset + task] = 1;
    }
  }

  #digest(job: JobTasks, task: number): number {
    let sum = 0;
    for (const wait of job.waits(task)) sum = addDigests(sum, this.#digestOfWait(wait));
    return sum;
  }

  #standAll(job: JobTasks, untried: Standing): void {
    const { latest } = this.evidence;
    let last: Batch | undefined;
    let allDone = false;
    for (let task = 0; task < job.space.size; task++) {
      const batch = latest.batchOf(job.offset + task);
      if (batch !== last) allDone = this.#allDone.has(batch);
      last = batch;
      if (allDone) this.standing[job.offset + task] = "done";
      else if (job.space.has(task)) this.#set(job.offset + task, this.#stand(job, task, untried));
    }
  }

  #set(number: number, standing: Standing): void {
    this.standing[number] = standing;
    if (standing === "owed") this.owed++;
    this.anyInQueue ||= isInQueue(standing);
  }

  #stand(job: JobTasks, task: number, untried: Standing): Standing {
    const { latest, records, witness } = this.evidence;
    const number = job.offset + task;
    const attempt = latest.of(number);
    if (!attempt) return untried === "owed" && this.upstream(job, task).doomed ? "blocked" : untried;
    let verdict = judge(attempt, records, witness);
    if (verdict.phase === "done" || verdict.phase === "running") return verdict.phase;
    const upstream = this.upstream(job, task);
    const moved = this.moved[number] === 1;
    switch (verdict.phase) {
      case "unsent":
        return upstream.doomed ? "blocked" : "owed";
      case "queued":
      case "unknown":
        return upstream.doomed && !moved ? "blocked" : verdict.phase;
      case "blocked":
      case "vanished":
        if (upstream.doomed) return "blocked";
        if (upstream.owed || (verdict.phase === "blocked" && this.#lostItsGuard(attempt))) return "owed";
        if (verdict.phase === "blocked" || moved) return "blocked";
        verdict = judgeVanished(attempt, records, witness);
        // It goes again with the member that was killed, and uses up no retry of its own.
        if (verdict.packKilled && isRetried(job.job.retry, { ...verdict, reason: verdict.packKilled }, 0))
          return "owed";
    }
    this.verdicts.set(number, verdict);
    if (verdict.phase !== "failed") return "cancelled";
    const used = cell(attempt.batch.retried, attempt.index) + Math.max(0, records.tries(attempt) - 1);
    return isRetried(job.job.retry, verdict, used) && !upstream.doomed ? "owed" : "failed";
  }

  /** It held back because a follow-up had not had its say, not for anything that it needs. */
  #lostItsGuard({ batch }: Attempt): boolean {
    const { ledger, records, witness } = this.evidence;
    return (batch.guards ?? []).some((token) => {
      const guard = ledger.byToken.get(token);
      return guard && judge({ batch: guard, index: 0, previous: undefined }, records, witness).phase !== "done";
    });
  }

  #sumUp({ job, tasks, least }: Wait): Upstream {
    const sum: Upstream = {
      blocker: undefined,
      doomed: false,
      owed: false,
      newest: undefined,
      newestStep: 0,
    };
    let possible = tasks.length;
    let newest = -1;
    let blocker = -1;
    for (const task of tasks) {
      const step = this.evidence.latest.batchOf(job.offset + task)?.step.number ?? 0;
      const standing = this.standing[job.offset + task];
      if (step > sum.newestStep) {
        sum.newestStep = step;
        newest = task;
      }
      if (standing === "owed") sum.owed = true;
      else if (standing === "failed" || standing === "blocked" || standing === "cancelled") {
        possible--;
        if (blocker < 0) blocker = task;
      }
    }
    sum.doomed = possible < least;
    if (sum.doomed && blocker >= 0) sum.blocker = { job, task: blocker };
    if (newest >= 0) sum.newest = { job, task: newest };
    return sum;
  }
}

function isRetried(retry: Retry | undefined, { reason, exitCode }: Verdict, used: number): boolean {
  if (!retry || used >= retry.times) return false;
  return retry.for.includes(reason!) || (reason === "exit" && retry.for.includes(exitCode!));
}
