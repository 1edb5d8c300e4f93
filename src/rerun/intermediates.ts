// Intermediate files may be deleted. This finds which tasks are final, which outputs each task
// reads, and so which done tasks must run again to remake a file for one that is to run.

import type { FileContext } from "../files/manifest.js";
import type { TaskRef } from "../status/task-states.js";
import { groupBy } from "../system/collections.js";
import type { TaskFile } from "../tasks/files.js";
import type { NamedPath } from "../tasks/named-paths.js";
import { outputsReadBySources } from "../tasks/output-index.js";
import { compilePattern, escapeValue } from "../tasks/patterns.js";
import {
  type Dependency,
  forEachTask,
  type JobTasks,
  memoizeShared,
  type TaskGraph,
} from "../tasks/task-graph.js";
import type { OutdatedCheck } from "./outdated.js";
import type { RunReason } from "./policy.js";

export interface RemakeRules {
  /** Whether the task with this number is done, has no reason to run yet, and may be given one. */
  mayRemake(number: number): boolean;
  remake(job: JobTasks, task: number, reason: RunReason): void;
}

export class MissingIntermediates {
  readonly #context: FileContext;
  readonly #outdated: OutdatedCheck;
  readonly #rules: RemakeRules;
  readonly #reads: ReadOutputs;
  readonly #checkedLists = new WeakSet<object>();
  readonly #ancestors = new Map<JobTasks, Set<string>>();
  /** By task number: whether any of the task's outputs is missing. */
  readonly #lacksOutput = new Map<number, boolean>();

  constructor(context: FileContext, outdated: OutdatedCheck, rules: RemakeRules) {
    this.#context = context;
    this.#outdated = outdated;
    this.#rules = rules;
    this.#reads = new ReadOutputs(context);
  }

  /** Calls `remake` for each task that must make a missing file for this one. */
  check(job: JobTasks, task: number): void {
    const listed = this.#reads.listedBy(job, task);
    for (const owners of [...listed, ...this.#reads.mentionedBy(job, task)]) {
      if (this.#checkedLists.has(owners)) continue;
      this.#checkedLists.add(owners);
      for (const owner of owners.values()) this.#checkListed(job, owner);
    }
    for (const dependency of job.dependencies(task).filter(({ implied }) => !implied)) {
      for (const parent of this.#parentsLackingOutput(dependency)) {
        const number = parent.job.offset + parent.task;
        if (!this.#rules.mayRemake(number) || listed.some((owners) => owners.has(number))) continue;
        this.#remakeIfMissing(parent, parent.job.outputs(parent.task));
      }
    }
  }

  /**
   * For a job of which some task is to run. Its sources are then read again as a whole, and a glob
   * would take the deleted files of its other tasks, or of its ancestors, for files that never were.
   */
  checkSources(job: JobTasks): void {
    const { tasks } = this.#context;
    for (const source of tasks.pipeline.sources) {
      if (source.kind !== "glob" || source.after !== job.name) continue;
      const { literals, names } = source.pattern;
      const values = names.map((name) => tasks.singleValue(name));
      const pieces = literals.map((literal, nth) => {
        const value = nth === names.length ? "" : values[nth];
        return literal.replace(/\{\w+\}/g, "*") + (value === undefined ? "*" : escapeValue(value));
      });
      for (const owner of tasks.outputIndex.reachOf(compilePattern(pieces.join(""))).sure) {
        this.#checkListed(job, { ...owner, paths: [owner.path] });
      }
    }
    const read = outputsReadBySources(tasks, job);
    if (!read) return;
    forEachTask(job, (task) => {
      if (this.#rules.mayRemake(job.offset + task))
        this.#remakeIfMissing({ job, task }, read(task));
    });
  }

  #checkListed(reader: JobTasks, owner: ListedOutputs): void {
    if (!this.#rules.mayRemake(owner.job.offset + owner.task)) return;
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
        this.#lacksOutput.set(
          number,
          this.#outdated.missingOutput(job, task, job.outputs(task)) !== undefined,
        );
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

/** Some outputs of one task, or files inside them. */
export interface ListedOutputs extends TaskRef {
  paths: string[];
}

/** One job's outputs in a folder, by the values of the `each` variables that it shares with a reader. */
interface MakersInFolder {
  names: string[];
  byValues: Map<string, Map<number, ListedOutputs>>;
}

/**
 * A task reads the outputs that it lists in `inputs`, and those that its values and its script name.
 * If it lists none of the outputs of a job in its `needs`, it is taken to read them all.
 */
export class ReadOutputs {
  readonly #context: FileContext;
  /** Many tasks may share one long list of paths, which is then looked up once. */
  readonly #byList = new WeakMap<object, Map<number, ListedOutputs>>();
  readonly #byWords = new WeakMap<object, MakersInFolder[]>();
  readonly #byFolder = new Map<string, MakersInFolder[]>();
  readonly #dependencies = new WeakMap<object, Dependency[]>();
  readonly #ancestors = new Map<JobTasks, Set<string>>();

  constructor(context: FileContext) {
    this.#context = context;
  }

  /** For each path of a task's `inputs`: the outputs that it names, by their task's number. */
  listedBy(job: JobTasks, task: number): Map<number, ListedOutputs>[] {
    if (!job.hasInputs) return [];
    return job.inputParts(task).map((list) => this.#ownersOf(list, "input"));
  }

  /** The same for each value, word and glob of the script. */
  mentionedBy(job: JobTasks, task: number): Map<number, ListedOutputs>[] {
    return [
      ...job.namedPaths.lists.map(({ paths }) => this.#ownersOf(paths(task), "word")),
      ...job.scriptGlobs.lists.map(({ paths }) => this.#ownersOf(paths(task), "glob")),
      ...(job.readInCode ? [this.#ownersOf(job.readInCode, "word")] : []),
      ...this.#inNamedFolders(job, task),
    ];
  }

  /**
   * The tasks of ancestor jobs whose outputs lie in a folder that a task lists or names. A folder
   * implies no need, so they may be missing from the task's dependencies.
   */
  inFolders(job: JobTasks, task: number): Dependency[] {
    const { outputIndex } = this.#context.tasks;
    const asDependencies = (key: object, owners: () => TaskRef[]): Dependency[] => {
      if (!this.#dependencies.has(key)) {
        const above = owners().filter((owner) => this.#isAbove(owner.job, job));
        const found = [...groupBy(above, (owner) => owner.job)].map(([maker, own]) => {
          const tasks = [...new Set(own.map((owner) => owner.task))];
          return { job: maker, tasks, minDone: 0, toleratesFailure: true, shared: true };
        });
        this.#dependencies.set(key, found);
      }
      return this.#dependencies.get(key)!;
    };
    return [
      ...(job.hasInputs ? job.inputParts(task) : []).flatMap((list) =>
        asDependencies(list, () => list.flatMap(({ path }) => outputIndex.ownersUnder(path))),
      ),
      ...this.#inNamedFolders(job, task).flatMap((owners) =>
        asDependencies(owners, () => [...owners.values()]),
      ),
    ];
  }

  /** All that a task names of a parent's outputs, or of the files in them. */
  namedBy(job: JobTasks, task: number, parent: TaskRef): string[] {
    return [...this.listedBy(job, task), ...this.mentionedBy(job, task)].flatMap(
      (owners) => owners.get(parent.job.offset + parent.task)?.paths ?? [],
    );
  }

  /**
   * The ancestors' outputs in the folders that a task's commands are given, as in `multiqc trimmed`.
   * A task for one sample is taken to read only that sample's.
   */
  #inNamedFolders(job: JobTasks, task: number): Map<number, ListedOutputs>[] {
    return job.namedPaths.lists.flatMap(({ paths }) => {
      const words = paths(task);
      if (!this.#byWords.has(words)) {
        const folders = words.filter(mayBeReadFolder).map(({ path }) => path);
        this.#byWords.set(
          words,
          folders.flatMap((folder) => this.#makersIn(folder, job)),
        );
      }
      return this.#byWords.get(words)!.flatMap(({ names, byValues }) => {
        return byValues.get(valuesOf({ job, task }, names)) ?? [];
      });
    });
  }

  #makersIn(folder: string, reader: JobTasks): MakersInFolder[] {
    const { outputIndex } = this.#context.tasks;
    // The work directory holds everything, so naming it says nothing.
    if (outputIndex.canonical(folder) === ".") return [];
    const key = `${reader.name} ${folder}`;
    if (!this.#byFolder.has(key)) {
      const above = outputIndex.ownersUnder(folder).filter(({ job }) => this.#isAbove(job, reader));
      if (above.length === 0) return [];
      const found = [...groupBy(above, ({ job }) => job)].map(([maker, owners]) => {
        const names = maker.taskIndex.each.filter((name) => reader.taskIndex.each.includes(name));
        const byValues: MakersInFolder["byValues"] = new Map();
        for (const owner of owners) {
          const values = valuesOf(owner, names);
          if (!byValues.has(values)) byValues.set(values, new Map());
          addOutput(byValues.get(values)!, owner, owner.path);
        }
        return { names, byValues };
      });
      this.#byFolder.set(key, found);
    }
    return this.#byFolder.get(key)!;
  }

  #isAbove(maker: JobTasks, reader: JobTasks): boolean {
    if (!this.#ancestors.has(reader)) {
      this.#ancestors.set(reader, this.#context.tasks.jobGraph.withAncestors([reader.name]));
    }
    return maker !== reader && this.#ancestors.get(reader)!.has(maker.name);
  }

  #ownersOf(
    list: Pick<TaskFile, "path" | "isPattern">[],
    kind: "input" | "word" | "glob",
  ): Map<number, ListedOutputs> {
    const known = this.#byList.get(list);
    if (known) return known;
    const { outputIndex } = this.#context.tasks;
    const owners = new Map<number, ListedOutputs>();
    const add = (owner: TaskRef, path: string): void => addOutput(owners, owner, path);
    for (const { path, isPattern } of list) {
      if (isPattern || kind === "glob") {
        // A pattern inside an output folder reads that folder.
        const { sure, possible } = outputIndex.reachOf(path);
        for (const owner of [...sure, ...possible]) add(owner, owner.path);
        continue;
      }
      const owner = outputIndex.ownerOf(path);
      if (owner) add(owner, path);
      else if (kind === "input") {
        for (const inside of outputIndex.ownersUnder(path)) add(inside, inside.path);
      }
    }
    this.#byList.set(list, owners);
    return owners;
  }
}

function addOutput(owners: Map<number, ListedOutputs>, { job, task }: TaskRef, path: string): void {
  const listed = owners.get(job.offset + task) ?? { job, task, paths: [] };
  listed.paths.push(path);
  owners.set(job.offset + task, listed);
}

/** A value alone may be only the start of a path, and the folder after `-o` is written to. */
function mayBeReadFolder({ command, option = "" }: NamedPath): boolean {
  return command !== undefined && command !== "mkdir" && !/^(-o|--out.*)$/.test(option);
}

function valuesOf({ job: { taskIndex }, task }: TaskRef, names: string[]): string {
  return names.map((name) => taskIndex.value(task, taskIndex.each.indexOf(name))).join("\0");
}

/**
 * A final task is one that no other waits for, like a goal of a Makefile. Most jobs can be judged
 * as a whole, so the tasks' dependencies are walked only on demand.
 */
export function finalTaskTest(tasks: TaskGraph): (job: JobTasks, task: number) => boolean {
  const partlyNeeded = new Set<string>();
  const whollyNeeded = new Set<string>();
  for (const job of tasks.order) {
    const taskIndex = tasks.byName.get(job.name)?.taskIndex;
    const hasAllRows = taskIndex && !taskIndex.excluded && taskIndex.filteredRows.size === 0;
    for (const need of job.needs) {
      partlyNeeded.add(need.job);
      // A child with all its rows needs each of the parent's tasks. A deferred child may need any.
      if (!taskIndex || (hasAllRows && !need.only && !need.implied)) whollyNeeded.add(need.job);
    }
  }
  let needed: Uint8Array | undefined;
  return (job, task) => {
    if (whollyNeeded.has(job.name)) return false;
    if (!partlyNeeded.has(job.name) && !job.serialPosition) return true;
    needed ??= markNeeded(tasks);
    return !needed[job.offset + task];
  };
}

function markNeeded(tasks: TaskGraph): Uint8Array {
  const needed = new Uint8Array(tasks.size);
  const mark = memoizeShared((dependency) => {
    for (const task of dependency.tasks) needed[dependency.job.offset + task] = 1;
  });
  for (const job of tasks.jobs) forEachTask(job, (task) => job.dependencies(task).forEach(mark));
  return needed;
}
