// What a run's tasks really ran with. All of it comes from what each step froze, and none from the
// pipeline file, which may have been edited since.
import type { Resources, SchedulerName } from "../pipeline/model.js";

export interface Methods {
  /** The steps that queued the tasks that are described, oldest first. */
  steps: StepSummary[];
  /** By job name. A job is absent if none of its tasks has started or was accepted. */
  jobs: Map<string, JobMethods>;
  /** This reads every sheet's file again, to give its checksum. */
  readVariables(): Promise<Variables>;
}

export interface Variables {
  /** A variable is listed once for each value that some task ran under. */
  parameters: Parameter[];
  /** A file is listed once for each content that some task ran under. */
  sheets: Sheet[];
}

export interface StepSummary {
  step: number;
  command: string;
  /** In seconds since the epoch. */
  at: number;
  scheduler: SchedulerName;
  tasks: number;
}

export interface Parameter {
  name: string;
  /** How the values were made, such as `glob: *.fq`; null if they were written out. */
  form: string | null;
  values: string[];
  /** The values are not listed here. They are in the ids of the tasks that were made from them. */
  isRandom?: boolean;
  /** The value was given with `--set`. */
  overridden: boolean;
  steps: number[];
}

export interface Sheet {
  name: string;
  /** Null for a table that is written in the pipeline. */
  path: string | null;
  columns: string[];
  rows: string[][];
  /** SHA-256 of the table as it was read. docs/report.md gives the form that is summed. */
  tableChecksum: string;
  /** SHA-256 of the file, or null if the file no longer holds this table. */
  fileChecksum: string | null;
  steps: number[];
}

export interface JobMethods {
  /** More than one if the job's tasks ran under different scripts or values. Oldest first. */
  variants: Variant[];
  /** The ids of tasks that were accepted as done, so that flow cannot vouch for their results. */
  accepted: string[];
}

/** Tasks of one job that ran the same script with the same parameters. */
export interface Variant {
  tasks: string[];
  steps: number[];
  /** Null if the step's copy of the pipeline has been removed. */
  script: Script | null;
  /** The parameters that the job names and that have one value in the whole pipeline. */
  values: [name: string, value: string][];
  /** Digests of what the tasks were made from, such as `script` and `paths`. */
  digests: Record<string, string>;
  requests: { resources: Resources; tasks: number }[];
  /** Each different output of the job's `versions` command, and how many tasks printed it. */
  versions: Map<string, number>;
}

export interface Script {
  setup: string | null;
  run: string;
  container: string | null;
  env: [name: string, value: string][];
  /** A line for each entry, such as `bam: lanes/${sample}.bam`. */
  inputs: string[];
  outputs: string[];
}
