// Where a run's files are, and what flow says of one that it cannot trust.
// docs/internals/state.md describes what they hold.
import { dirname, join } from "node:path";
import { InputError } from "../system/errors.js";

/** Attempts in one folder of records, and in one task table. The wrapper has the same numbers. */
export const SHARD = 1000;
export const TABLE = 200;

type StepFile =
  | "journal.jsonl"
  | "plan.jsonl"
  | "plan-lines"
  | "outputs.jsonl"
  | "pipeline.json"
  | "environment.sh"
  | "wrapper.sh"
  | "upstream.tsv"
  | "cancelled";

export class RunPaths {
  readonly workdir: string;
  readonly name: string;
  /** The state folder, `.flow/NAME`. */
  readonly folder: string;

  constructor(workdir: string, name: string) {
    this.workdir = workdir;
    this.name = name;
    this.folder = join(workdir, ".flow", name);
  }

  get run(): string {
    return `${this.folder}/run.json`;
  }

  get compacted(): string {
    return `${this.folder}/compacted.jsonl`;
  }

  get adopted(): string {
    return `${this.folder}/adopted.json`;
  }

  get lock(): string {
    return `${this.folder}/lock`;
  }

  /** This file exists while a submit may still undo its replacement of queued attempts. */
  get replacing(): string {
    return `${this.folder}/replacing`;
  }

  /** Holds the command that starts the early follow-up job, until a wrapper has run it. */
  get earlyFollowUp(): string {
    return `${this.folder}/early-follow-up`;
  }

  /** A wrapper leaves this file when its task needs a retry in a new allocation. */
  get retryMark(): string {
    return `${this.folder}/retry-due`;
  }

  /** The copies of flow that follow-up jobs run. */
  get programs(): string {
    return `${this.folder}/flow`;
  }

  /** The stamps of long lists of files, which all attempts that found the same list share. */
  get stamps(): string {
    return `${this.folder}/stamps`;
  }

  get logs(): string {
    return `${this.folder}/logs`;
  }

  get notifications(): string {
    return `${this.folder}/notify`;
  }

  /** The record, script, summary or log of the `notify` that follows a step's tasks. */
  notification(step: number, ending: "json" | "sh" | "txt" | "log"): string {
    return `${this.notifications}/${step}.${ending}`;
  }

  get steps(): string {
    return `${this.folder}/steps`;
  }

  /** A step is written here, and gets its number once it is complete. */
  get draftStep(): string {
    return `${this.steps}/draft`;
  }

  step(step: number, file?: StepFile): string {
    return file ? `${this.steps}/${step}/${file}` : `${this.steps}/${step}`;
  }

  shard(step: number, shard: number): string {
    return `${this.steps}/${step}/${shard}`;
  }

  /** An attempt's records are named this, with `.claim`, `.done` and so on. */
  record(step: number, slot: number): string {
    return `${this.steps}/${recordPath(step, slot)}`;
  }
}

/** The same as `RunPaths.record`, relative to the steps folder. */
export function recordPath(step: number, slot: number): string {
  return `${step}/${Math.floor(slot / SHARD)}/${slot}`;
}

// Damage is never taken to mean "nothing has run".

/** `how` completes the sentence "the file is damaged: …". */
export function damagedStepFile(path: string, how: string): InputError {
  const hint = [
    "Restore it from a backup or a snapshot. If you have none:",
    "1. Cancel this run's jobs with the scheduler's own command, if any are left.",
    `2. Delete the folder ${dirname(path)}.`,
    "3. Run flow submit --accept-existing --dry-run, to see which tasks must run again.",
  ];
  return new InputError(`${path} is damaged: ${how}`, hint.join("\n"));
}

export function damagedRunFile(path: string, how: string): InputError {
  const hint = "Restore it from a backup or a snapshot, or start a separate run with --name.";
  return new InputError(`${path} is damaged: ${how}`, hint);
}

/** Undefined unless the text is a JSON object. */
export function parseObject<T extends object>(text: string): T | undefined {
  try {
    const value: unknown = JSON.parse(text);
    return typeof value === "object" && value !== null ? (value as T) : undefined;
  } catch {
    return undefined;
  }
}
