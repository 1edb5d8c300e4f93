// What flow needs from a scheduler. Every method that asks one throws SchedulerError when it gets no
// usable answer: an empty result always means "there is nothing", never "could not ask".
import type { Resources, SchedulerName, Site } from "../pipeline/model.js";
import type { Environment } from "../system/process.js";

export interface Context {
  site: Site;
  /**
   * The submitter's environment, less any enclosing job's scheduler variables. Scheduler commands
   * run in it.
   */
  env: Environment;
  /** Whose jobs these are. A colleague may be the one who asks. */
  user: string;
  /** Absolute paths. `stateFolder` is `.flow/NAME`, and does not exist during a first dry run. */
  workdir: string;
  stateFolder: string;
  /** Every token of this run starts with it. Lower-case letters and digits, a letter first. */
  runId: string;
  /** Tells the user something that is worth knowing and stops nothing. */
  note?: (message: string) => void;
}

export interface Limits {
  /** Elements in one submission. */
  maxArray: number;
  /** A further limit on them where this job would go. */
  maxArrayOf?(job: JobRequest): number | undefined;
  /** Submissions that one dependency argument can name. */
  maxDependencies: number;
  /**
   * The limit on all of this user's queued and running work, if there is one and it can be read.
   */
  maxQueued?: number;
  /**
   * The further limits that hold where this job would go, such as its QOS's. Call it after
   * `query`, whose answer gives `used`.
   */
  queueLimits?(job: JobRequest): QueueLimit[];
  /** Whether such a cap counts every element of an array, or the array once. */
  counts: "elements" | "submissions";
  /** The most that a job with these resources could be given, as far as is known. */
  ceiling(resources: Resources, raw?: string[]): Ceiling;
}

/** All but the time are for one node. */
export interface Ceiling {
  cpus?: number;
  gpus?: number;
  memoryMb?: number;
  seconds?: number;
}

/** What a job asks of the scheduler. */
export interface JobRequest {
  resources: Resources;
  /** The pipeline's raw arguments for this scheduler. */
  raw: string[];
}

/** A limit on queued and running work that covers only some of a user's jobs. */
export interface QueueLimit {
  /** Such as `QOS debug`. Jobs whose limits have the same name share that limit. */
  name: string;
  max: number;
  /** The user's queued and running work that counts against this limit. */
  used: number;
}

/** One call of sbatch, qsub or bsub. */
export interface Submission {
  /** `<runId>-<step>-<number>`: unique, and the way to find the job again when its id was lost. */
  token: string;
  /** `<job>.<token>`. Starts with a letter, and has at most 100 of `A-Za-z0-9_.-`. */
  name: string;
  /** The pipeline's job, for messages. */
  job: string;
  /** Elements, numbered from 1. */
  size: number;
  /** At most this many elements at once. */
  limit?: number;
  /** The scheduler is to start the job again if it is pre-empted or loses its node. */
  restartable?: boolean;
  /** For one element. */
  resources: Resources;
  /** The pipeline's raw arguments for this scheduler. */
  raw: string[];
  /**
   * Arguments for bash: the wrapper's absolute path, then plain words. The wrapper finds its
   * element's number in the scheduler's own variable (1 if that is unset), or in one more argument.
   * It exits 0 or 1.
   */
  wrapper: string[];
  /**
   * An element's own output is to be appended to `<folder>/<prefix><element><suffix>`. The folder
   * is absolute and exists; the prefix and suffix are made of `A-Za-z0-9_.-`. The wrapper writes
   * the task's log by itself, often to this same file, so this only catches what the scheduler or a
   * failed start has to say.
   */
  output: { folder: string; prefix: string; suffix: string };
}

export interface Dependency {
  id: string;
  /**
   * - `ok`: every element must succeed, so the scheduler may cancel the dependent job when one
   * fails.
   * - `pair`: element i waits for element i to end. Both are arrays of one size. It is the only
   * dependency, unless the scheduler's `pairs` allows more.
   * - `any`: wait for it to end in any way.
   * Treating `ok` or `pair` as `any` is always right, since the wrapper checks results itself.
   */
  kind: "ok" | "pair" | "any";
  /**
   * For `any` on an earlier step's array: the elements that matter, all live when the queue was
   * last read.
   */
  elements?: number[];
}

export interface StartConditions {
  hold: boolean;
  after: Dependency[];
  /**
   * A scheduler that can is to start the job as soon as one of these elements fails, all of which
   * belong to jobs in `after`. It may then also start it when just one of those jobs has ended.
   */
  orFailureOf?: { id: string; size: number; elements: number[] }[];
  /** Do not start sooner than this. */
  delaySeconds?: number;
}

/** Elements of one of this run's submissions that the scheduler still holds, all in one state. */
export interface QueueEntry {
  token: string;
  id: string;
  /** Inclusive ranges. */
  elements: [from: number, to: number][];
  /**
   * `held` may also be a wait for a dependency, where the two look alike. `error` will not start
   * until it is deleted.
   */
  state: "held" | "pending" | "running" | "error";
  /** In words: the cause of an `error`, or why a pending job can never start. */
  pendingReason?: string;
  /**
   * Set if these elements wait for a person to release them. A submit holds its own first jobs
   * until it has queued the rest, and that hold looks like the user's.
   */
  hold?: Hold;
  /** Why these elements have not started: the scheduler's own term, and what that means. */
  waiting?: { code: string; meaning?: string };
  /** Where they run. A job of several nodes has the scheduler's own list here. */
  node?: string;
  /** When they started, or when the scheduler expects them to, in seconds since the epoch. */
  startedAt?: number;
  expectedStartAt?: number;
  /** The time limit that the scheduler holds for each element. */
  limitSeconds?: number;
}

export interface Hold {
  by: "user" | "administrator";
  /** The command that lifts the hold, such as `scontrol release 12`. */
  releaseCommand: string;
  /** How long the scheduler may go on listing a hold that it has been told to lift. */
  releaseSeconds?: number;
}

export interface Queue {
  entries: QueueEntry[];
  /** All of the user's queued and running work, flow's or not, in the unit of `Limits.counts`. */
  used: number;
}

/** A submission that was made. */
export interface SubmissionRef {
  token: string;
  id: string;
  size: number;
}

/** An element that has left the queue. */
export interface FinishedElement extends SubmissionRef {
  element: number;
  resources: Resources;
  /** The end of the element's output file, read on demand. */
  output(): string;
}

export interface Accounting {
  /** Set only if the scheduler or the machine ended it; `cancelled` is by a person. */
  cause?: "memory" | "timeout" | "lost" | "cancelled";
  /** The cause in the scheduler's own words. */
  detail?: string;
  peakMemoryMb?: number;
  /** How long the element ran. */
  runSeconds?: number;
  /** The scheduler removed the element before it started, because of a job that it waited for. */
  dependencyFailed?: true;
}

interface SchedulerBase {
  name: SchedulerName;
  /**
   * A name that tells this cluster from any other, and is the same on each of its hosts. It costs
   * no call after `limits`, and otherwise at most one. Absent where there is no cluster.
   */
  cluster?(): Promise<string>;
  limits(): Promise<Limits>;
  /**
   * Throws InputError for what this scheduler can never run. Called after `limits`, before anything
   * is written.
   */
  check(submission: Submission): void;
  /**
   * One query. `open` lists the submissions whose end flow has not seen; `id` is empty where it was
   * lost.
   */
  query(open: SubmissionRef[]): Promise<Queue>;
  /**
   * What became of each element, in the same order and in few calls. Never throws: `{}` where
   * nothing is known.
   */
  accounting(ended: FinishedElement[]): Promise<Accounting[]>;
  /**
   * Cancels in the order given, which is children first: all elements, unless some are named. Jobs
   * that have ended are no error. Throws a SchedulerError of the kind `refused` if the scheduler
   * refused any job, as it does another user's. It has then still cancelled those that it could.
   */
  cancel(targets: (SubmissionRef & { elements?: number[] })[]): Promise<void>;
  /**
   * The command that lets a waiting job of one element start without its dependencies. The job's
   * owner must be able to run it on a compute node. Absent where there is none.
   */
  startNowCommand?(sent: SubmissionRef): string[];
  /** An element's id, as the scheduler's own commands take it. */
  elementId(sent: SubmissionRef, element: number): string;
}

/** A scheduler with its own dependencies and arrays, driven by the shared submit loop. */
export interface ArrayScheduler extends SchedulerBase {
  takes: "submissions";
  /** Whether it can keep to a `pair` beside other dependencies, or never can. Default `alone`. */
  pairs?: "alone" | "with-others" | "never";
  /**
   * Lets some waiting elements start without their dependencies. Never throws, since they start in
   * any case once those have ended. Wrappers do the same, in wrapper/early-start.sh.
   */
  startEarly?(targets: (SubmissionRef & { elements: number[] })[]): Promise<void>;
  /**
   * The exact command. Pure, once `limits` has been called; in a dry run the ids are placeholders.
   */
  command(submission: Submission, placement: StartConditions): string[];
  /** Runs that command once, and returns the job's id. */
  submit(submission: Submission, placement: StartConditions): Promise<string>;
  /** Jobs that have ended or are not held are no error. */
  release(ids: string[]): Promise<void>;
  /**
   * Ends a running, restartable job and queues it again under its id, which no limit on queued jobs
   * can refuse. The scheduler may use a delay of its own.
   */
  requeue?(id: string, delaySeconds: number): Promise<void>;
  /**
   * The queue, account and raw arguments that a follow-up or relay job takes from a pipeline's
   * jobs, because a site may insist on them. It never takes their size. Pure.
   */
  helperRequest?(jobs: JobRequest[]): JobRequest;
  /**
   * For `doctor`: asks whether a plain job would be accepted, and leaves none. Call it after
   * `limits`.
   */
  findRefusal?(): Promise<Refusal | undefined>;
}

/** The scheduler would refuse a job that has only the site file's defaults. */
export interface Refusal {
  /** The command and what it said. */
  text: string;
  /** Settings with which the scheduler accepts the job, if any were found. */
  fix?: SiteFix;
}

/** Keys to add to the site file, as they are written there. */
export interface SiteFix {
  [key: string]: number | Record<string, string | string[]>;
}

/** One step's work, element by element. */
export interface Graph {
  step: number;
  /**
   * The step's folder in the state. It exists, and the scheduler may keep files of its own in it.
   */
  folder: string;
  /**
   * The file, readable by its owner only, that the wrapper takes the environment from (or from
   * `$FLOW_ENVIRONMENT`).
   */
  environmentFile: string;
  /**
   * Parents come before their children. `gates[i]` lists the gates that element i + 1 waits for.
   */
  submissions: (Submission & { gates: number[][]; delaySeconds?: number })[];
  /**
   * A gate opens when all its elements have ended in any way. Many elements share one, which keeps
   * 3,000 tasks that wait for 3,000 others linear. A token may be one of `earlier`.
   */
  gates: [token: string, element: number][][];
  /**
   * Earlier steps' submissions that were still live. `limit` counts their running elements of the
   * same job too.
   */
  earlier: (SubmissionRef & { job: string })[];
}

/** A scheduler that takes a whole graph, and orders the work itself. */
export interface GraphScheduler extends SchedulerBase {
  takes: "graph";
  /**
   * Starts the graph, and returns the one id that all its submissions share. Called with the run's
   * lock held.
   */
  launch(graph: Graph): Promise<string>;
}

export type Scheduler = ArrayScheduler | GraphScheduler;
