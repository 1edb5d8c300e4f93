// What the commands take and return. The library exports these and `--json` prints them, so they
// only ever grow.
import type { Reason, SchedulerName } from "./pipeline/model.js";
import type { Problem } from "./system/errors.js";

/** Which run is meant. */
export interface Target {
  /** The pipeline file. May be left out where the directory holds one pipeline or one state. */
  file?: string;
  /** In place of a file: what the file would hold. It needs a `name`. */
  definition?: object;
  /** Default: the pipeline file's folder. */
  workdir?: string;
  /** A separate run of the same pipeline, with its own state. */
  name?: string;
  /** The site file. */
  site?: string;
  /** A file whose entries replace those of `vars`. Default: the last submit's. `false` is none. */
  vars?: string | false;
}

/** A pipeline without errors. Pass it to any command. */
export interface LoadedPipeline extends Target {
  name: string;
  workdir: string;
  /** Parents first. `tasks` is null where they are not known until run time. */
  jobs: { name: string; needs: string[]; tasks: number | null }[];
  warnings: Problem[];
}

export type State =
  | "new"
  | "queued"
  | "running"
  | "done"
  | "outdated"
  | "failed"
  | "blocked"
  | "cancelled"
  | "unknown";
/** Only the states that some task is in. */
export type Counts = Partial<Record<State, number>>;

export type FlowEvent =
  | { type: "warning"; problem: Problem }
  /** Something worth a line while the command runs, such as a wait for another flow. */
  | { type: "note"; message: string }
  /** A line that the solver prints while it builds the conda environment of this file. */
  | { type: "building"; file: string; line: string }
  /** After each scheduler call of a submit. */
  | { type: "submitted"; job: string; schedulerId: string; sent: number; total: number }
  /** While waiting, whenever the counts change. */
  | { type: "progress"; counts: Counts };

export interface Listener {
  onEvent?: (event: FlowEvent) => void;
  /**
   * Stops between scheduler calls, by throwing a FlowError that says what was queued and how to go
   * on.
   */
  signal?: AbortSignal;
}

export interface SubmitOptions extends Listener {
  scheduler?: SchedulerName;
  /** Remembered for later submits. */
  set?: Record<string, string>;
  unset?: string[];
  /** Selectors: only these tasks and what they need. Their missing outputs are made again. */
  until?: string[];
  /** `NAME=VALUE`: only the tasks of these rows and what they need, and no gather over others. */
  only?: string[];
  /** Selectors: run these and their descendants again. */
  from?: string[];
  /** Selectors: count these as done. */
  accept?: string[];
  /** Count as done each new task whose outputs exist, and whose needs are done or accepted. */
  acceptExisting?: boolean;
  /** Set aside, and keep, the files at outputs that no task left as they are. */
  overwrite?: boolean;
  /** Go on with the folder's run under this pipeline file, although it began under another. */
  adopt?: boolean;
  /** Leave failed tasks as they are, unless they are outdated. */
  skipFailed?: boolean;
  dryRun?: boolean;
}

export interface ResubmitOptions extends Listener {
  scheduler?: SchedulerName;
  selectors?: string[];
  /** Set aside, and keep, the files at outputs that no task left as they are. */
  overwrite?: boolean;
  /**
   * For these attempts alone. `memory` and `time` go to the tasks that failed, not to what waits on
   * them.
   */
  memory?: string;
  time?: string;
  set?: Record<string, string>;
  dryRun?: boolean;
}

export interface PlannedTask {
  id: string;
  job: string;
  vars: Record<string, string>;
  /** Such as `new`, `script changed` or `align[S3,L1] runs again`. */
  why: string;
}

export interface SubmitResult {
  pipeline: string;
  scheduler: SchedulerName;
  dryRun: boolean;
  /** The current `--set` values. */
  set: Record<string, string>;
  /** The vars file, if there is one. */
  vars?: string;
  /** Every task that is to run, held-back ones too. Built when it is first read. */
  readonly tasks: PlannedTask[];
  /**
   * The same by job, parents first. Reasons of one kind are counted together, and shown by their
   * first task.
   */
  jobs: { job: string; tasks: number; reasons: { count: number; id: string; why: string }[] }[];
  /**
   * `job` is `(follow-up)` or `(relay)` for flow's own. In a dry run `schedulerId` is null, and ids
   * in `argv` are `<job.N>`.
   */
  submissions: {
    job: string;
    argv: string[];
    schedulerId: string | null;
    /** Set if tasks share allocations. For a group, `job` is the group's name. */
    pack?: { jobs: string[]; tasks: number; allocations: number; parallel: number };
  }[];
  /** Tasks left to a follow-up because the queue is full. */
  waiting: number;
  /** Jobs left to a follow-up job, because their tasks are not known until the `after` jobs end. */
  later: { job: string; after: string[] }[];
  accepted: number;
  /** What the tasks cost if each runs to its time limit. Tasks with no limit are only counted. */
  asked: { coreHours: number; gpuHours: number; tasksWithoutLimit: number };
  /** The states of the tasks that are unchanged. */
  untouched: Counts;
}

export interface TaskStatus {
  id: string;
  job: string;
  vars: Record<string, string>;
  state: State;
  reason: Reason | null;
  exitCode: number | null;
  /** The latest attempt's number; 0 before the first is queued. */
  attempt: number;
  schedulerId: string | null;
  /** An absolute path, once the attempt has started. */
  log: string | null;
  /**
   * The state in words: the line that matched, what blocks it, why it is outdated or what it waits
   * for.
   */
  detail: string | null;
}

/** Why a task in the queue has not started. */
export interface Waiting {
  /** The scheduler's own term, such as `Priority`. Null if it gives none. */
  code: string | null;
  meaning: string | null;
}

/** What `status --tasks` adds. Times are in seconds since 1970. */
export interface TaskProgress extends TaskStatus {
  waiting: Waiting | null;
  /** The scheduler's own guess, for a queued task. */
  expectedStartAt: number | null;
  startedAt: number | null;
  /** So far, if the task is running. */
  runSeconds: number | null;
  limitSeconds: number | null;
  node: string | null;
}

/** Tasks of one job that failed in the same way. */
export interface FailureGroup {
  job: string;
  reason: Reason;
  exitCode: number | null;
  tasks: string[];
  /** Of the first task: what its log or the scheduler says, and its attempt and log. */
  message: string | null;
  attempt: number;
  log: string | null;
  /** Where the first task's half-written outputs, and its last good ones, are now. */
  setAside: SetAside[];
  /** The most that any of them asked for, and was seen to use before it was killed. */
  asked: { memoryMb: number | null; seconds: number | null };
  peakMemoryMb: number | null;
  /** These are the tasks left over from too many groups, and their messages may differ. */
  mixed?: true;
}

/** How long a job's tasks took. */
export interface Took {
  /** How many done tasks were looked at. */
  tasks: number;
  medianSeconds: number;
  longestSeconds: number;
}

/** How much longer a run will take, if the cluster goes on giving it as much room as now. */
export interface Estimate {
  seconds: number;
  /** It rests on the times of this many done tasks, and on this many tasks running at once. */
  tasks: number;
  atOnce: number;
  /** Jobs with work left whose time is not known, so that `seconds` leaves them out. */
  without: string[];
}

export interface JobStatus {
  job: string;
  needs: string[];
  state: State;
  counts: Counts;
  /** Tasks whose latest attempt is one that `retry` gave them. */
  retried: number;
  /** Jobs that must end before this one's tasks are known; empty once they are. */
  after: string[];
  /** Present if the job has no tasks, and not because another job failed. */
  skipped?: true;
  /** The first task that is outdated for a reason of its own, and not for a parent's. */
  outdated?: { id: string; why: string };
  /** Present while the job has tasks to run, if some are done or were in an earlier run. */
  took?: Took;
  /** The commonest reason among the queued tasks that wait for no other task. */
  waiting?: Waiting;
}

export interface StatusOptions extends Listener {
  /** Give each task its time, node and reason for waiting. This opens a file for each. */
  tasks?: boolean;
  /** List only these tasks, as with `tasks`. */
  selectors?: string[];
}

export interface Status<Task extends TaskStatus = TaskStatus> {
  pipeline: string;
  workdir: string;
  /** Null before the first submit. */
  scheduler: SchedulerName | null;
  /** `running` or `queued` while any task is; `done` when all are; else the worst task state. */
  state: State;
  counts: Counts;
  /** Parents first. */
  jobs: JobStatus[];
  /** Built when it is first read. */
  readonly tasks: Task[];
  /** Built when it is first read. */
  readonly failures: FailureGroup[];
  /** Null unless a task is running, and there is a basis for one. */
  estimate: Estimate | null;
  /**
   * What the reader should know or do: a scheduler that did not answer, a job that can never start,
   * a lost follow-up.
   */
  notes: string[];
}

/** A file as an attempt found or left it. */
export interface RecordedFile {
  path: string;
  /** Null if only a checksum was recorded. */
  size: number | null;
  modifiedAt: number | null;
  /** The start of the file's SHA-256. A large file has none. */
  checksum: string | null;
  /** For an output that is a link: its target, with `_` for each unusual character. */
  link?: string;
  now: "same" | "changed" | "missing";
}

/** One run of a task's script, as its records have it. Times are in seconds since 1970. */
export interface TaskRun {
  attempt: number;
  /** `accepted` means that the task was counted as done, and that no script ran. */
  outcome: "done" | "accepted" | "unfinished";
  startedAt: number | null;
  endedAt: number | null;
  user: string;
  scheduler: SchedulerName;
  schedulerId: string | null;
  node: string | null;
  log: string | null;
  values: Record<string, string>;
  env: Record<string, string>;
  /** The submitter's variables that the script names. Their values are not recorded. */
  inherited: string[];
  setup: string | null;
  script: string | null;
  container: string | null;
  /** What the job's `versions` command printed, and the packages of its conda environment. */
  versions: string | null;
  packages: string[];
  /** `via` says how flow knew of a file that is not in `inputs`, such as `imported by a.py`. */
  read: (RecordedFile & { madeBy: string | null; via: string | null })[];
  wrote: RecordedFile[];
}

/** The tasks of one job that a result comes from. */
export interface ChainLink {
  job: string;
  tasks: string[];
  /** The jobs of the chain that these tasks waited for. */
  needs: string[];
  /** When the last of them ended. */
  endedAt: number | null;
  /** Those that have run again since, and those that were accepted as done. */
  ranAgain: string[];
  accepted: string[];
}

/** Files that were moved out of a task's way. */
export interface SetAside {
  /** `before` lay there when the attempt started. `failed` and `killed` are what it wrote. */
  kind: "before" | "failed" | "killed" | "leftover";
  attempt: number;
  /** `location` is absolute. */
  files: { path: string; location: string }[];
}

export interface WhyResult {
  pipeline: string;
  workdir: string;
  /** The file that was asked about, from the work directory. Null if a task was. */
  path: string | null;
  /** Null if no task makes the file. */
  task: {
    id: string;
    job: string;
    /** Null if the task has left the pipeline. */
    state: State | null;
    /** Why it is in that state, such as what it waits for or its log's last error. */
    detail: string | null;
    /** That of its latest attempt. */
    log: string | null;
    /** Why a submit would run it now, or null if none would. */
    runsAgain: string | null;
  } | null;
  /** The task's last success, or else its last attempt that started. */
  run: TaskRun | null;
  /** Nearest first. */
  chain: ChainLink[];
  /** What the task and its chain read, and no task makes. */
  sources: (RecordedFile & { readBy: string })[];
  /** Tasks of a very long chain whose records were not opened, so their sources are missing. */
  unopened: number;
  setAside: SetAside[];
  /** For a file that no task makes. */
  readBy: string[];
  /** Why the task's present state may be wrong, such as a pipeline file that has errors. */
  notes: string[];
}

export interface WaitResult {
  /** Whether every task that was submitted is done, and none that was asked for is outdated. */
  succeeded: boolean;
  status: Status;
}

export interface CancelOptions extends Listener {
  /** Default: everything. */
  selectors?: string[];
  /** Go on even if the scheduler cannot be reached, and never ask it about these jobs again. */
  forget?: boolean;
}

export interface CancelResult {
  pipeline: string;
  tasks: { id: string; job: string }[];
}

export interface FileProblem {
  path: string;
  /** `added` is for a file in an output folder. */
  problem: "missing" | "changed" | "added";
}

export interface VerifyResult {
  pipeline: string;
  /** The done tasks that have outputs. */
  checked: number;
  /** Those of them with no record of their outputs, which could only be looked for. */
  unrecorded: number;
  /** Only the tasks that have a problem. */
  tasks: { id: string; job: string; files: FileProblem[] }[];
}

export interface CleanResult {
  pipeline: string;
  /** Attempts whose logs and records were removed. */
  attempts: number;
  /** Whether the whole state was. */
  all: boolean;
  /** What `leftovers` has set aside, and where. */
  leftovers: { path: string; location: string }[];
  /** How much `setAside` has deleted, and how much is set aside now. */
  deleted: { files: number; bytes: number };
  setAside: { files: number; bytes: number };
}
