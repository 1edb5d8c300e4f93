// `flow shell`: finds one task, and writes the script that gives a shell what that task gets.
import { relative } from "node:path";
import { buildEnvironment } from "../engine/conda.js";
import { RunMonitor } from "../engine/monitor.js";
import { loadSite } from "../pipeline/site.js";
import type { SchedulerProvider } from "../status/queue.js";
import type { TaskRef } from "../status/task-states.js";
import { InputError } from "../system/errors.js";
import { select } from "../tasks/selector.js";
import { forEachTask, type TaskGraph } from "../tasks/task-graph.js";
import type { Listener, Target } from "../types.js";
import { standAloneScript } from "../wrapper/shell.js";
import { describeRun } from "./status.js";

export interface TaskScript {
  id: string;
  script: string;
  /** The tasks that it needs and that are not done, so that its inputs may be missing. */
  unfinished: { id: string; state: string }[];
}

/** Uses the pipeline as it is now, with the run's remembered values. Leaves the run as it is. */
export async function taskScript(
  target: Target,
  selector: string,
  mode: "run" | "shell",
  schedulers?: SchedulerProvider,
  listener: Listener = {},
): Promise<TaskScript> {
  const monitor = await RunMonitor.open(target, { pipeline: "current", schedulers });
  const builder = await describeRun(monitor);
  const { tasks, loadError } = builder.snapshot;
  // The copy that was submitted would hide the very edit that the user is trying out.
  if (loadError) throw loadError;
  const { workdir, folder } = monitor.target.paths;
  const site = await loadSite(target.site, workdir, process.env);
  const { job, task } = onlyTask(tasks, selector);
  if (job.conda)
    await buildEnvironment(job.conda, { pipeline: tasks.pipeline, site, workdir }, listener);
  const unfinished = new Map<string, string>();
  const script = standAloneScript(
    {
      job,
      task,
      attempt: builder.task(job, task).attempt || 1,
      resources: { ...site.resources, ...job.request(task).resources },
      workdir,
      stateFolder: relative(workdir, folder),
      scratch: site.scratch,
      condaDir: site.condaDir,
      stateOf(parent, number) {
        const { id, state } = builder.task(parent, number);
        // An outdated task has succeeded, and its files are there.
        if (state === "done" || state === "outdated") return "done";
        unfinished.set(id, state);
        return state;
      },
    },
    mode,
  );
  const id = job.taskIndex.id(task);
  return { id, script, unfinished: [...unfinished].map(([id, state]) => ({ id, state })) };
}

function onlyTask(tasks: TaskGraph, selector: string): TaskRef {
  const selection = select(tasks, [selector]);
  const [deferred] = selection.deferred;
  if (deferred !== undefined) {
    const { after } = tasks.deferred.find(({ name }) => name === deferred)!;
    throw new InputError(`the tasks of "${deferred}" are not known until ${after.join(", ")} ends`);
  }
  let first: TaskRef | undefined;
  let count = 0;
  for (const job of tasks.jobs) {
    forEachTask(job, (task) => {
      if (!selection.tasks[job.offset + task]) return;
      first ??= { job, task };
      count++;
    });
  }
  if (!first) throw new InputError(`"${selector}" has no tasks`);
  if (count === 1) return first;
  throw new InputError(
    `"${selector}" selects ${count.toLocaleString("en")} tasks, and a shell is for one`,
    `Name one, such as ${first.job.taskIndex.id(first.task)}`,
  );
}
