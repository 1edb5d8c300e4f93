// Finds which outputs of other tasks a task reads.
//
// A task that lists some of a parent's outputs in `inputs` reads only those. A task that lists none
// of them is taken to read them all. A task may also list the output of a more distant ancestor.
import type { TaskFile } from "../tasks/files.js";
import type { JobTasks } from "../tasks/task-graph.js";
import type { InputContext } from "./changed-inputs.js";
import type { TaskRef } from "./task-states.js";

/** Some outputs of one task, or files inside them. */
export interface ListedOutputs extends TaskRef {
  paths: string[];
}

export class ReadOutputs {
  readonly #context: InputContext;
  /** Many tasks may share one long list of inputs, which is then looked up once. */
  readonly #byList = new WeakMap<TaskFile[], Map<number, ListedOutputs>>();

  constructor(context: InputContext) {
    this.#context = context;
  }

  /** For each entry of a task's `inputs`: the outputs that it names, by their task's number. */
  listedBy(job: JobTasks, task: number): Map<number, ListedOutputs>[] {
    return job.hasInputs ? job.inputLists(task).map((list) => this.#ownersOf(list)) : [];
  }

  /** The outputs of `parent` that one of a task's input patterns matches. */
  matchedBy(job: JobTasks, task: number, parent: TaskRef): string[] {
    if (!job.hasInputPatterns) return [];
    const { tasks, listing } = this.#context;
    const canonical = (path: string): string => tasks.outputIndex.canonical(path);
    const patterns = job.inputPatterns(task).map(canonical);
    const isMatched = (output: string): boolean =>
      patterns.some((pattern) => listing.matches(pattern, canonical(output)));
    return parent.job.outputs(parent.task).filter(isMatched);
  }

  #ownersOf(list: TaskFile[]): Map<number, ListedOutputs> {
    const known = this.#byList.get(list);
    if (known) return known;
    const { outputIndex } = this.#context.tasks;
    const owners = new Map<number, ListedOutputs>();
    const add = ({ job, task }: TaskRef, path: string): void => {
      const listed = owners.get(job.offset + task) ?? { job, task, paths: [] };
      listed.paths.push(path);
      owners.set(job.offset + task, listed);
    };
    for (const { path, isPattern } of list) {
      const owner = outputIndex.ownerOf(path);
      // A pattern inside an output folder reads that folder.
      if (owner) add(owner, isPattern ? owner.path : path);
      if (owner || isPattern) continue;
      for (const inside of outputIndex.ownersUnder(path)) add(inside, inside.path);
    }
    this.#byList.set(list, owners);
    return owners;
  }
}
