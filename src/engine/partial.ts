// Works out which tasks a command may run, where a submit was given `--until` or `--only`.
import type { TaskRequest } from "../status/request.js";
import type { StepHeader } from "../store/model.js";
import { InputError } from "../system/errors.js";
import { type PartialRun, type Subgraph, subgraphOf } from "../tasks/partial-run.js";
import type { TaskGraph } from "../tasks/task-graph.js";

type Part = Pick<TaskRequest, "part" | "subgraph">;

/** For the submit that was given the options. */
export function partOfSubmit(tasks: TaskGraph, part: PartialRun): Part {
  const subgraph = subgraphOf(tasks, part);
  return subgraph ? { part, subgraph } : {};
}

/** For a later command that expands the deferred jobs: all tasks, but for those jobs' own. */
export function partOfDeferred(tasks: TaskGraph, header: StepHeader | undefined): Part {
  const limited = Object.entries(header?.deferredParts ?? {});
  if (limited.length === 0) return {};
  const allowed = new Uint8Array(tasks.size).fill(1);
  const known = new Map<string, Subgraph | undefined>();
  for (const [name, parts] of limited) {
    const job = tasks.byName.get(name);
    if (!job) continue;
    const subgraphs = parts.map((part) => {
      const key = JSON.stringify(part);
      if (!known.has(key)) known.set(key, subgraphIfAny(tasks, part));
      return known.get(key);
    });
    for (let number = job.offset; number < job.offset + job.taskIndex.size; number++) {
      allowed[number] = subgraphs.some((subgraph) => subgraph?.tasks[number]) ? 1 : 0;
    }
  }
  return {
    subgraph: { tasks: allowed, deferred: new Set(tasks.deferred.map(({ name }) => name)) },
  };
}

/** A selector of run-time tasks may turn out to match none, and that must not stop the retries. */
function subgraphIfAny(tasks: TaskGraph, part: PartialRun): Subgraph | undefined {
  try {
    return subgraphOf(tasks, part);
  } catch (error) {
    if (error instanceof InputError) return undefined;
    throw error;
  }
}
