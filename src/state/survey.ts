// Where every task stands: its latest attempt, read in the light of what it needs.
import type { Retry } from "../pipeline/model.js";
import { forEachTask, type JobTasks, perWait, type Tasks, type Wait } from "../tasks/model.js";
import type { Attempts } from "./attempts.js";
import { addDigests, digestOf } from "./digest.js";
import { cell } from "./format.js";
import { judge, judgeVanished, type Verdict, type Witness } from "./judge.js";
import { type Attempt, type Ledger, originOf } from "./ledger.js";
import type { Records } from "./records.js";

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
  digest: number;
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

const NOTHING: Upstream = { digest: 0, doomed: false, owed: false, newestStep: 0 };

export class Survey {
  readonly evidence: Evidence;
  /** By task number. */
  readonly standing: Standing[];
  /** Set where the latest attempt waited for other attempts than the task now would. */
  readonly moved: Uint8Array;
  /** For tasks that failed or were cancelled, those owed a retry included. */
  readonly verdicts = new Map<number, Verdict>();
  /** Attempts in the queue whose tasks the pipeline no longer has, or cannot count. */
  readonly strays: Attempt[];
  readonly #summary: (wait: Wait) => Upstream = perWait((wait) => this.#sumUp(wait));

  constructor(evidence: Evidence) {
    this.evidence = evidence;
    const { tasks, ledger, records, witness } = evidence;
    this.standing = new Array<Standing>(tasks.size).fill("new");
    this.moved = new Uint8Array(tasks.size);
    const later = new Set(ledger.header?.later);
    const laterCancelled = new Set(ledger.header?.laterCancelled);
    for (const job of tasks.jobs) {
      const untried = laterCancelled.has(job.name) ? "cancelled" : "new";
      const wanted = later.has(job.name);
      forEachTask(job, (task) => {
        const attempt = evidence.latest[job.offset + task];
        if (attempt) this.standing[job.offset + task] = this.#stand(job, task, attempt);
        else if (wanted) this.standing[job.offset + task] = this.upstream(job, task).doomed ? "blocked" : "owed";
        else this.standing[job.offset + task] = untried;
      });
    }
    this.strays = evidence.others.filter((attempt) => isInQueue(judge(attempt, records, witness).phase));
  }

  upstream(job: JobTasks, task: number): Upstream {
    const waits = job.waits(task);
    if (waits.length < 2) return waits[0] ? this.#summary(waits[0]) : NOTHING;
    const sum = { ...NOTHING };
    for (const wait of waits) {
      const part = this.#summary(wait);
      sum.digest = addDigests(sum.digest, part.digest);
      sum.blocker ??= part.blocker;
      sum.doomed ||= part.doomed;
      sum.owed ||= part.owed;
      if (part.newestStep > sum.newestStep) Object.assign(sum, { newest: part.newest, newestStep: part.newestStep });
    }
    return sum;
  }

  #stand(job: JobTasks, task: number, attempt: Attempt): Standing {
    const { records, witness } = this.evidence;
    const number = job.offset + task;
    let verdict = judge(attempt, records, witness);
    const upstream = this.upstream(job, task);
    const { needs } = attempt.batch;
    const moved = needs !== undefined && cell(needs, attempt.index) !== upstream.digest;
    if (moved) this.moved[number] = 1;
    switch (verdict.phase) {
      case "done":
      case "running":
        return verdict.phase;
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
      digest: 0,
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
      const attempt = this.evidence.latest[job.offset + task];
      const standing = this.standing[job.offset + task];
      sum.digest = addDigests(sum.digest, digestOf(attempt ? originOf(attempt) : 0));
      if (attempt && attempt.batch.step.number > sum.newestStep) {
        sum.newestStep = attempt.batch.step.number;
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
