// Which jobs a step leaves to a follow-up, because their tasks are found at run time.
import type { StepHeader } from "../store/format.js";
import type { TaskGraph } from "../tasks/task-graph.js";
import type { Analysis } from "./analyze.js";

/** The jobs that cannot be counted yet, and that a follow-up is to run once they can. */
export function laterJobs(
  { taskStates, goal }: Analysis,
  command: StepHeader["command"],
): TaskGraph["deferred"] {
  const { tasks, history, unmatched } = taskStates.evidence;
  const { later = [], laterCancelled = [] } = history.header ?? {};
  const begun = new Set([
    ...later,
    // A job that got no tasks, because the job that makes its files failed, is known from earlier steps alone.
    ...(command === "resubmit"
      ? [...laterCancelled, ...history.steps.flatMap(({ header }) => header.later)]
      : []),
    ...unmatched.map(({ array }) => array.job),
  ]);
  if (command === "follow-up") for (const name of laterCancelled) begun.delete(name);
  return tasks.deferred.filter(({ name }) =>
    command === "submit"
      ? !goal.jobs || goal.jobs.has(name) || later.includes(name)
      : begun.has(name),
  );
}

/** Jobs that can be counted by now, but that `--until` leaves to their follow-up. */
export function passedOver({ taskStates, goal }: Analysis): string[] {
  const { tasks, history } = taskStates.evidence;
  return (history.header?.later ?? []).filter(
    (name) => tasks.byName.has(name) && goal.jobs?.has(name) === false,
  );
}

export function stillCancelled(
  { taskStates, goal }: Analysis,
  command: StepHeader["command"],
  later: TaskGraph["deferred"],
): string[] {
  const revived = (name: string): boolean =>
    later.some((job) => job.name === name) || (command === "submit" && !goal.jobs);
  return (taskStates.evidence.history.header?.laterCancelled ?? []).filter(
    (name) => !revived(name),
  );
}
