import { join } from "node:path";

/** Attempts to a folder of records, and to a table of the wrapper's. The wrapper has the same two numbers. */
export const SHARD = 1000;
export const TABLE = 200;

/** Where a run's files are. */
export class RunPaths {
  readonly workdir: string;
  readonly name: string;
  readonly folder: string;

  constructor(workdir: string, name: string) {
    this.workdir = workdir;
    this.name = name;
    this.folder = join(workdir, ".flow", name);
  }

  get run(): string {
    return `${this.folder}/run.json`;
  }

  get lock(): string {
    return `${this.folder}/lock`;
  }

  get steps(): string {
    return `${this.folder}/steps`;
  }

  step(step: number, file?: StepFile): string {
    return file ? `${this.steps}/${step}/${file}` : `${this.steps}/${step}`;
  }

  shard(step: number, shard: number): string {
    return `${this.steps}/${step}/${shard}`;
  }

  /** An attempt's records are this, with `.claim`, `.done` and so on. */
  record(step: number, slot: number): string {
    return `${this.steps}/${address(step, slot)}`;
  }
}

type StepFile =
  | "journal.jsonl"
  | "plan.jsonl"
  | "pipeline.json"
  | "environment.sh"
  | "wrapper.sh"
  | "upstream.tsv"
  | "cancelled";

/** An attempt's records, relative to the steps folder. */
export function address(step: number, slot: number): string {
  return `${step}/${Math.floor(slot / SHARD)}/${slot}`;
}
