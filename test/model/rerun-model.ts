// Which tasks may run, by the rules of docs/reruns.md. It shares no code with flow, and reads none
// of flow's state: it knows only what the user wrote and which scripts it saw start and end.
import { cleanOutput, sourcesOf, type Task, withAncestors } from "./project-tasks.js";

/** One execution of a script. */
export interface Run {
  task: Task;
  sources: string;
  /** The latest run of each parent when this one started. */
  parents: (Run | undefined)[];
  /** Undefined while it runs. */
  ok?: boolean;
  /** What it left in each output, if it succeeded. */
  wrote?: Record<string, string>;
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
      sources: watchedBy(task, files),
      parents: task.parents.map(({ id }) => this.last.get(id)),
      isSpoilt: false,
    };
    this.last.set(task.id, run);
    return run;
  }

  /** The user has written here. The tasks that made or read the file may have to run again. */
  mayRunAgain(path: string): void {
    const holds = (output: string): boolean => `${path}/`.startsWith(`${output}/`);
    for (const run of this.last.values()) {
      const paths = [...Object.values(run.task.outputs), ...run.task.wants.map((w) => w.path)];
      if (paths.some(holds)) run.isSpoilt = true;
    }
  }

  filesChanged(files: Record<string, string>): void {
    for (const run of this.last.values()) {
      if (run.ok === undefined && hasOtherSources(run, files)) run.isSpoilt = true;
    }
  }

  /** To a running task, this is like an edit that was taken back. */
  filesTouched(): void {
    for (const run of this.last.values()) {
      if (run.ok === undefined && run.sources !== "[]") run.isSpoilt = true;
    }
  }

  /** Adds what this command has reason to submit to `due`. */
  command(command: Command, all: Task[], files: Record<string, string>): void {
    const goals = all.filter(({ job }) => job.name === command.until);
    const wanted = withAncestors(command.until ? goals : all);
    const tasks = all.filter((task) => wanted.has(task));
    for (let before = -1; before < this.due.size; ) {
      before = this.due.size;
      // Resubmit runs what has failed, and looks at no other tasks than those that it builds on.
      const hasFailed = ({ id }: Task) => this.due.has(id) || this.last.get(id)?.ok === false;
      const checked = command.kind === "resubmit" ? withAncestors(tasks.filter(hasFailed)) : wanted;
      for (const task of tasks) {
        if (checked.has(task) && this.#hasOwnReason(command, task, all, files)) {
          this.due.add(task.id);
        }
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

  /**
   * The ids of exactly the tasks that a plain submit may run, if nothing is queued, nothing fails
   * and nothing is edited meanwhile. `due` is wider, since it knows no early stop.
   */
  needed(tasks: Task[], files: Record<string, string>): Set<string> {
    const changed = new Set<Task>();
    const isChangedFor = (reader: Task, parent: Task): boolean => {
      if (!changed.has(parent)) return false;
      const wrote = this.last.get(parent.id)?.wrote;
      if (!parent.job.isComplete || !wrote || this.due.has(parent.id)) return true;
      const named = reader.reads.filter(({ task }) => task === parent).map(({ name }) => name);
      const { outputs } = this.last.get(parent.id).task;
      return (named.length > 0 ? named : ["a", "b"]).some(
        (name) =>
          outputs[name] !== parent.outputs[name] ||
          wrote[name] !== cleanOutput(parent, name, files),
      );
    };
    for (const task of tasks) {
      const hasChanged = this.due.has(task.id) || this.#hasChanged(task, files);
      if (hasChanged || task.parents.some((each) => isChangedFor(task, each))) changed.add(task);
    }
    // A task that only remakes a file comes out the same, so it gives no other task a reason.
    const needed = new Set(changed);
    for (const task of tasks) if (this.#lacksResult(task, tasks, false)) needed.add(task);
    for (const task of needed) {
      for (const { task: maker, path } of task.wants)
        if (this.#lacks(maker, path)) needed.add(maker);
    }
    return new Set([...needed].map(({ id }) => id));
  }

  /** Call it when every task is up to date. The spared ones stand for their parents' last runs. */
  settle(tasks: Task[]): void {
    for (const task of tasks) {
      this.due.delete(task.id);
      Object.assign(this.last.get(task.id), {
        parents: task.parents.map(({ id }) => this.last.get(id)),
        isSpoilt: false,
      });
    }
  }

  #hasOwnReason({ kind, from, until }: Command, task: Task, all: Task[], files): boolean {
    const { job } = task;
    const run = this.last.get(task.id);
    if (kind === "follow-up") {
      // A task that is found at run time may have had an older attempt start since its submit.
      const isFoundLate = [...withAncestors([task])].some((each) => each.job.each === "part");
      if (isFoundLate && run && this.#hasChanged(task, files) && run.ok !== false) return true;
      return run?.ok === false && job.retry !== undefined;
    }
    if (job.name === from || this.#hasChanged(task, files)) return true;
    return this.#lacksResult(task, all, job.name === until);
  }

  #hasChanged(task: Task, files: Record<string, string>): boolean {
    const run = this.last.get(task.id);
    if (!run || run.ok === false || run.isSpoilt) return true;
    if (run.task.definition !== task.definition || hasOtherSources(run, files)) return true;
    const parents = task.parents.map(({ id }) => this.last.get(id));
    return parents.length !== run.parents.length || parents.some((p) => !run.parents.includes(p));
  }

  #lacksResult(task: Task, all: Task[], isGoal: boolean): boolean {
    const { job, outputs } = task;
    if (!isGoal && all.some((other) => other.parents.includes(task))) return false;
    return this.#lacks(task, outputs.b) || ((isGoal || !job.temp) && this.#lacks(task, outputs.a));
  }

  #lacks({ id }: Task, path: string): boolean {
    return this.last.get(id)?.ok === true && !this.#exists(path);
  }
}

function hasOtherSources(run: Run, files: Record<string, string>): boolean {
  return run.sources !== watchedBy(run.task, files);
}

/** A script that gets the rows may read the files in their cells, though these scripts do not. */
function watchedBy(task: Task, files: Record<string, string>): string {
  const cells = task.job.uses.includes("rows") ? task.rows.map(({ raw }) => [raw, files[raw]]) : [];
  return JSON.stringify([...sourcesOf(task, files), ...cells]);
}
