// A pipeline and a site file, checked and with defaults applied. Both are stored as JSON in a run's
// state, for follow-up jobs to read, so they hold plain data only and a change here is a change of
// the state format.

/** An offset into `Pipeline.text`, or past its end into one of `Pipeline.files`. */
export type Offset = number;

/** Text with `${name}` in it: `literals[0] + value(names[0]) + literals[1] + …`. */
export interface VarText {
  at: Offset;
  literals: string[];
  names: string[];
}

export interface Name {
  at: Offset;
  name: string;
}

/** Where a sheet's table is, if the pipeline says so. */
export interface SheetLayout {
  /** One character, or `whitespace`. */
  delimiter?: string;
  header?: number | false;
  range?: string;
}

/** What a join does with rows that have no match. */
export type Unmatched = "keep" | "drop" | "error";

/** The JSON Schema of a sheet: the path of its file, or the schema itself as JSON text. */
export type SheetSchema = { at: Offset; file: VarText } | { at: Offset; json: string };

/** One entry of `vars`. Numbers are VarTexts too, since they may use variables. */
export type VarSource = Name & {
  /** Whether the source may have no values. */
  optional?: true;
} & (
    | { kind: "value"; value: VarText }
    | { kind: "list"; values: VarText[] }
    /** A key that a row lacks is an empty cell. */
    | { kind: "table"; columns: string[]; rows: VarText[][] }
    | (SheetLayout & {
        kind: "sheet";
        file: VarText;
        join: Name[];
        unmatched?: Unmatched;
        section?: string;
        schema?: SheetSchema;
        encoding?: string;
        after?: string;
      })
    | { kind: "range"; from: VarText; to: VarText; step?: VarText }
    | { kind: "glob"; pattern: VarText; after?: string }
    | { kind: "lines"; file: VarText; encoding?: string; after?: string }
    | { kind: "blocks"; total: VarText; size: VarText }
    | {
        /** Seeds, or with `range` numbers from that range. */
        kind: "random";
        count: VarText;
        range?: { from: VarText; to: VarText; log: boolean };
        /** There is a draw of its own for each combination of these variables. */
        each?: Name[];
      }
    /** A variable that has been given no value yet. */
    | { kind: "required"; description: string }
  );

/** A clause holds for a row when each variable has one of the values. */
export type Clause = (Name & { values: VarText[] })[];

export interface Need {
  at: Offset;
  job: string;
  /** Whether the need has `when: always`. */
  always: boolean;
  atLeast?: { count: number } | { percent: number };
  all: boolean;
  only?: Clause;
  /** Whether the need follows from a file, and is not written in the pipeline. */
  implied?: boolean;
}

export const REASONS = ["exit", "memory", "timeout", "pattern", "input", "output", "lost"] as const;
/** Why a task failed. */
export type Reason = (typeof REASONS)[number];

export interface Retry {
  times: number;
  /** Reasons and exit codes. Every reason, if the pipeline names none. */
  for: (Reason | number)[];
  /** What memory and time are multiplied by when they run out. */
  memory: number;
  time: number;
}

/**
 * `cpus`, `memoryMb`, `gpus` and `ranks` are per node. `cpus` counts all of the node's ranks
 * together.
 */
export interface Resources {
  cpus?: number;
  memoryMb?: number;
  gpus?: { count: number; type?: string };
  ranks?: number;
  nodes?: number;
  seconds?: number;
  queue?: string;
  account?: string;
  priority?: number;
}

export const RESOURCE_KEYS = [
  "cpus",
  "memory",
  "gpus",
  "ranks",
  "nodes",
  "time",
  "queue",
  "account",
  "priority",
] as const;
export type ResourceKey = (typeof RESOURCE_KEYS)[number];

/**
 * The names that pipelines, site files and `--scheduler` use. The compiler demands an entry in
 * schedulers/registry.ts for each, and test/schedulers/registry.test.ts the schemas' keys.
 */
export const SCHEDULERS = ["local", "slurm", "sge", "lsf", "pbs", "yarn"] as const;
export type SchedulerName = (typeof SCHEDULERS)[number];

/** `${JOB.NAME}` in `inputs`, with the text on either side of it. */
export interface OutputReference {
  at: Offset;
  job: string;
  output: string;
  before: VarText;
  after: VarText;
}

/** Marks a path of `{ optional: PATH }`, which may be missing when the task starts. */
interface Optional {
  optional?: true;
}

export type InputPath = (VarText | OutputReference) & Optional;

/** One entry of `inputs`, which has a name if `inputs` is a mapping. */
export interface InputEntry {
  at: Offset;
  name?: string;
  /** Whether the entry, or one of its choices, is written as a list. */
  isList: boolean;
  /** One list of paths for each entry of `first`, and otherwise one in all. */
  choices: InputPath[][];
}

export interface NamedOutput extends Name {
  isList: boolean;
  paths: VarText[];
}

export interface Job extends Name {
  /** `interpreter` is what follows `#!` on the first line. It is absent for bash and sh. */
  run: { at: Offset; text: string; interpreter?: string };
  setup?: { at: Offset; text: string };
  each: Name[];
  needs: Need[];
  only: Clause[];
  except: Clause[];
  serial?: Name;
  env: [name: string, value: VarText][];
  /**
   * Each list has the job's own value, then those of its templates and `defaults`. A task takes the
   * first that is not empty for it.
   */
  resources: Partial<Record<ResourceKey, VarText[]>>;
  /** Every path in `inputs` but the references to other jobs' outputs. */
  inputs: (VarText & Optional)[];
  /** Absent if `inputs` is a plain list of paths. */
  inputEntries?: InputEntry[];
  outputs: VarText[];
  /** Absent unless `outputs` is a mapping. */
  namedOutputs?: NamedOutput[];
  /** Whether old outputs are set aside before each attempt. Absent means that they are. */
  fresh?: boolean;
  /** In these three, the names of the job's own files are already written out. */
  keep?: VarText[];
  temp?: VarText[];
  /** The paths and patterns of `ignore`. */
  ignore?: VarText[];
  /** The inherited variables of `ignore`, without their `$`. */
  ignoreVariables?: string[];
  /** Whether later jobs read nothing of this job but its `outputs`. */
  completeOutputs?: boolean;
  limit?: VarText;
  /** `pack.tasks` and `pack.parallel`. */
  pack?: VarText;
  parallel?: VarText;
  group?: Name;
  retry?: Retry;
  pass: VarText[];
  fail: VarText[];
  container?: VarText;
  /** The path of a conda environment file, from the work directory. */
  conda?: VarText;
  scratch?: boolean;
  versions?: { at: Offset; text: string };
  /** The signal's name has no `SIG`. `exitZeroIsDone` stands for `exit-0: done`. */
  warn?: { at: Offset; signal: string; beforeSeconds: number; exitZeroIsDone?: true };
  graceSeconds?: number;
  raw: Partial<Record<SchedulerName, VarText[]>>;
}

/** A script to run when the run comes to rest in one of these states. */
export interface Notify {
  when: ("done" | "failed")[];
  run: string;
  /** Where it is written, if that is in an included file. */
  at?: Offset;
}

/** An included file or the vars file. */
export interface ExtraFile {
  kind: "include" | "vars";
  /** The path as the user would type it, for messages. */
  file: string;
  /** The same path from the work directory, or an absolute one. */
  path: string;
  text: string;
  /** The offset that stands for the start of `text`. */
  start: Offset;
}

export interface Pipeline {
  name: string;
  /** The path as the user gave it, for messages. */
  file: string;
  text: string;
  /** The file's folder, from the work directory or absolute. Absent if it is the work directory. */
  folder?: string;
  /** In the order of their offsets. */
  files?: ExtraFile[];
  /** In the file's order, after those of included files. */
  sources: VarSource[];
  /** In the file's order. Their `needs` name jobs that exist, and form no cycle. */
  jobs: Job[];
  notify?: Notify;
  /** The release that read the text. It is set only where that is slow enough to be worth sparing. */
  readBy?: string;
}

export interface Site {
  /** Where it was read from; absent if there is no site file. */
  file?: string;
  scheduler?: SchedulerName;
  resources: Resources;
  gpuQueue?: string;
  /** Where `scratch: true` makes its folders. Variables in it are put in on the node. */
  scratch?: string;
  /** The size of a node, if the site gives out only whole ones. */
  wholeNode?: { cpus: number; memoryMb?: number };
  /** The absolute path under which `conda` environments are built. */
  condaDir?: string;
  /** The absolute path under which the submitter's environment is kept. */
  environmentDir?: string;
  /** False if flow must not start a queued job ahead of its dependencies. Absent means true. */
  earlyStart?: boolean;
  maxQueued?: number;
  maxArray?: number;
  /** The most that a retry may ask for. */
  maxMemoryMb?: number;
  maxSeconds?: number;
  /** Scheduler calls under way at once. Default 4. */
  maxCalls: number;
  /** How long a task waits for a record that a shared file system is slow to show. Default 10. */
  recordWaitSeconds: number;
  /** Resources of follow-up jobs, and the path of Node on compute nodes. */
  followUp: { resources: Resources; node?: string };
  notify?: Notify;
  /** Each scheduler's own section, as written and checked against the schema. */
  sections: Partial<Record<SchedulerName, Record<string, unknown>>>;
}
