// Finds the tasks whose output a `${JOB.NAME}` in `inputs` gives.
import type { Job } from "../pipeline/model.js";
import type { ResolvedNeed } from "./dependencies.js";
import type { Grouping } from "./grouping.js";
import type { PerTask, Scope } from "./scope.js";
import type { JobTasks } from "./task-graph.js";
import type { TaskIndex } from "./task-index.js";

export interface Makers {
  job: Job;
  scope: Scope;
  /** For one task of the reading job, in order. */
  of: PerTask<{ task: number; onlyIfDone?: { job: JobTasks; task: number } }[]>;
  /** Tasks that are together in all of these have the same makers. */
  groupings: Grouping[];
  /** This follows from the pipeline's text, so that a name keeps its type whatever the sheet. */
  isOneTask: boolean;
}

/** The tasks that the needs of a job pick. That job is missing only after an error. */
export function neededMakers(
  name: string,
  taskIndex: TaskIndex,
  allLinks: ResolvedNeed[],
): Makers | undefined {
  const links = allLinks.filter(({ parent }) => parent.name === name);
  if (links.length === 0) return undefined;
  const { need, parent } = links[0]!;
  return {
    job: parent.job,
    scope: parent.scope,
    of: (reader) =>
      neededTasks(links, reader)
        .filter(([task]) => parent.taskIndex.has(task))
        .map(([task, mayFail]) =>
          mayFail ? { task, onlyIfDone: { job: parent, task } } : { task },
        ),
    groupings: links.map(({ match }) => ({ count: match.count, groupOf: match.setOf })),
    isOneTask:
      parent.taskIndex.each.length === 0 ||
      (links.length === 1 &&
        !need.all &&
        !need.only &&
        parent.taskIndex.each.every((variable) => taskIndex.each.includes(variable))),
  };
}

/** The task before each one in its `serial` chain. */
export function previousMakers(job: Job, scope: Scope, previous: Int32Array): Makers {
  return {
    job,
    scope,
    of: (reader) => (previous[reader]! < 0 ? [] : [{ task: previous[reader]! }]),
    groupings: [{ count: previous.length, groupOf: (reader) => reader }],
    isOneTask: true,
  };
}

/** The tasks that some needs of one job pick, in order, each with whether it may fail. */
function neededTasks(links: ResolvedNeed[], task: number): [task: number, mayFail: boolean][] {
  const found = new Map<number, boolean>();
  for (const { need, match } of links) {
    const mayFail = need.always || need.atLeast !== undefined;
    for (const member of match.members(match.setOf(task))) {
      found.set(member, mayFail && found.get(member) !== false);
    }
  }
  return links.length === 1 ? [...found] : [...found].sort(([a], [b]) => a - b);
}
