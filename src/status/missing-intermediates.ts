// Finds the done tasks that must run again, because a task that is to run reads a file of theirs
// that has been deleted.
import { outputsReadBySources } from "../tasks/source-reads.js";
import { forEachTask, type JobTasks, memoizeShared } from "../tasks/task-graph.js";
import type { InputContext } from "./changed-inputs.js";
import type { OutdatedCheck } from "./outdated.js";
import { type ListedOutputs, ReadOutputs } from "./read-outputs.js";
import type { RunReason } from "./request.js";
import type { TaskRef } from "./task-states.js";

export interface RemakeRules {
  /** Whether the task with this number is done, has no reason to run yet, and may be given one. */
  mayRemake(number: number): boolean;
  remake(job: JobTasks, task: number, reason: RunReason): void;
}

export class MissingIntermediates {
  readonly #context: InputContext;
  readonly #outdated: OutdatedCheck;
  readonly #rules: RemakeRules;
  readonly #reads: ReadOutputs;
  readonly #checkedLists = new WeakSet<object>();
  readonly #ancestors = new Map<JobTasks, Set<string>>();
  /** By task number: whether any of the task's outputs is missing. */
  readonly #lacksOutput = new Map<number, boolean>();

  constructor(context: InputContext, outdated: OutdatedCheck, rules: RemakeRules) {
    this.#context = context;
    this.#outdated = outdated;
    this.#rules = rules;
    this.#reads = new ReadOutputs(context);
  }

  /** Calls `remake` for each task that must make a missing file for this one. */
  check(job: JobTasks, task: number): void {
    const listed = this.#reads.listedBy(job, task);
    for (const owners of listed) {
      if (this.#checkedLists.has(owners)) continue;
      this.#checkedLists.add(owners);
      for (const owner of owners.values()) this.#checkListed(job, owner);
    }
    for (const dependency of job.dependencies(task)) {
      for (const parent of this.#parentsLackingOutput(dependency)) {
        const number = parent.job.offset + parent.task;
        if (!this.#rules.mayRemake(number)) continue;
        const matched = this.#reads.matchedBy(job, task, parent);
        const listsSome = matched.length > 0 || listed.some((owners) => owners.has(number));
        this.#remakeIfMissing(parent, listsSome ? matched : parent.job.outputs(parent.task));
      }
    }
  }

  /**
   * For a job of which some task is to run. Its sources are then read again as a whole, and a glob
   * would take the deleted files of its other tasks for files that never were.
   */
  checkSources(job: JobTasks): void {
    const read = outputsReadBySources(this.#context.tasks, job);
    if (!read) return;
    forEachTask(job, (task) => {
      if (this.#rules.mayRemake(job.offset + task))
        this.#remakeIfMissing({ job, task }, read(task));
    });
  }

  #checkListed(reader: JobTasks, owner: ListedOutputs): void {
    if (!this.#rules.mayRemake(owner.job.offset + owner.task)) return;
    if (this.#context.files.missing(owner.paths) === undefined) return;
    // Nothing would make the reader wait for a task that is not its ancestor.
    if (!this.#ancestors.has(reader)) {
      this.#ancestors.set(reader, this.#context.tasks.jobGraph.withAncestors([reader.name]));
    }
    const isAncestor = this.#ancestors.get(reader)!.has(owner.job.name);
    if (isAncestor && (owner.job !== reader || reader.serialPosition)) {
      this.#remakeIfMissing(owner, owner.paths);
    }
  }

  readonly #parentsLackingOutput = memoizeShared(({ job, tasks }): TaskRef[] => {
    if (!job.hasOutputs) return [];
    const lacking = tasks.filter((task) => {
      const number = job.offset + task;
      if (!this.#rules.mayRemake(number)) return false;
      if (!this.#lacksOutput.has(number)) {
        this.#lacksOutput.set(number, this.#context.files.missing(job.outputs(task)) !== undefined);
      }
      return this.#lacksOutput.get(number);
    });
    return lacking.map((task) => ({ job, task }));
  });

  #remakeIfMissing({ job, task }: TaskRef, paths: string[]): void {
    const reason = this.#outdated.missingOutput(job, task, paths);
    if (reason) this.#rules.remake(job, task, reason);
  }
}
