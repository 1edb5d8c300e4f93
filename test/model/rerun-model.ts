// Which tasks may run, by the rules of docs/reruns.md. It shares no code with flow, and reads none
// of flow's state: it knows only what the user wrote and which scripts it saw start and end.
import { sourcesOf, type Task, withAncestors } from "./project-tasks.js";

/** One execution of a script. */
export interface Run {
  task: Task;
  sources: string;
  /** The latest run of each parent when this one started. */
  parents: (Run | undefined)[];
  /** Undefined while it runs. */
  ok?: boolean;
  /** A source changed while it ran, or another task was submitted to write its output. */
  isSpoilt: boolean;
}

export interface Command {
  kind: "submit" | "resubmit" | "follow-up";
  from?: string;
  until?: string;
}

export class RerunModel {
  readonly last = new Map<string, Run>();
  /** The tasks that a command had reason to submit, and that have not started since. */
  readonly due = new Set<string>();
  readonly #exists: (path: string) => boolean;

  constructor(exists: (path: string) => boolean) {
    this.#exists = exists;
  }

  /** Undefined if nothing gave the task a reason to run. */
  start(task: Task, files: Record<string, string>): Run | undefined {
    const isRetry = task.job.retry && this.last.get(task.id)?.ok === false;
    if (!this.due.delete(task.id) && !isRetry) return undefined;
    const run: Run = {
      task,
      sources: JSON.stringify(sourcesOf(task, files)),
      parents: task.parents.map(({ id }) => this.last.get(id)),
      isSpoilt: false,
    };
    this.last.set(task.id, run);
    return run;
  }

  filesChanged(files: Record<string, string>): void {
    for (const run of this.last.values()) {
      if (run.ok === undefined && hasOtherSources(run, files)) run.isSpoilt = true;
    }
  }

  /** Adds what this command has reason to submit to `due`. */
  command(command: Command, all: Task[], files: Record<string, string>): void {
    const goals = all.filter(({ job }) => job.name === command.until);
    const wanted = withAncestors(command.until ? goals : all);
    const tasks = all.filter((task) => wanted.has(task));
    for (const task of tasks) {
      if (!this.#hasOwnReason(command, task, all, files)) continue;
      this.due.add(task.id);
    }
    for (let before = -1; before < this.due.size; ) {
      before = this.due.size;
      for (const task of tasks) {
        if (task.parents.some(({ id }) => this.due.has(id))) this.due.add(task.id);
        if (!this.due.has(task.id)) continue;
        for (const { task: maker, path } of task.wants) {
          if (this.#lacks(maker, path)) this.due.add(maker.id);
        }
      }
    }
    for (const { id, outputs } of tasks.filter((task) => this.due.has(task.id))) {
      for (const run of this.last.values()) {
        if (run.task.id !== id && run.task.outputs.a === outputs.a) run.isSpoilt = true;
      }
    }
  }

  #hasOwnReason({ kind, from, until }: Command, task: Task, all: Task[], files): boolean {
    const { job, outputs } = task;
    const run = this.last.get(task.id);
    if (kind === "follow-up") return run?.ok === false && job.retry !== undefined;
    if (kind === "resubmit") return run?.ok === false;
    if (!run || run.ok === false || run.isSpoilt || job.name === from) return true;
    if (run.task.definition !== task.definition || hasOtherSources(run, files)) return true;
    const parents = task.parents.map(({ id }) => this.last.get(id));
    if (parents.length !== run.parents.length) return true;
    if (parents.some((parent) => !run.parents.includes(parent))) return true;
    const isGoal = job.name === until;
    if (!isGoal && all.some((other) => other.parents.includes(task))) return false;
    return this.#lacks(task, outputs.b) || ((isGoal || !job.temp) && this.#lacks(task, outputs.a));
  }

  #lacks({ id }: Task, path: string): boolean {
    return this.last.get(id)?.ok === true && !this.#exists(path);
  }
}

function hasOtherSources(run: Run, files: Record<string, string>): boolean {
  return run.sources !== JSON.stringify(sourcesOf(run.task, files));
}
