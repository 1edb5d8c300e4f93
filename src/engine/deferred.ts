// Which jobs a step leaves to a follow-up, because their tasks are found at run time.
import type { Header } from "../store/format.js";
import type { Tasks } from "../tasks/task-graph.js";
import type { Assessment } from "./analyze.js";

/** The jobs that cannot be counted yet, and that a follow-up is to run once they can. */
export function laterJobs({ survey, goal }: Assessment, command: Header["command"]): Tasks["uncounted"] {
  const { tasks, ledger, others } = survey.evidence;
  const { later = [], laterCancelled = [] } = ledger.header ?? {};
  const begun = new Set([
    ...later,
    // A job that got no tasks, because the job that makes its files failed, is known from earlier steps alone.
    ...(command === "resubmit" ? [...laterCancelled, ...ledger.steps.flatMap(({ header }) => header.later)] : []),
    ...others.map(({ batch }) => batch.job),
  ]);
  if (command === "follow-up") for (const name of laterCancelled) begun.delete(name);
  return tasks.uncounted.filter(({ name }) =>
    command === "submit" ? !goal.jobs || goal.jobs.has(name) || later.includes(name) : begun.has(name),
  );
}

/** Jobs that can be counted by now, but that `--until` leaves to their follow-up. */
export function passedOver({ survey, goal }: Assessment): string[] {
  const { tasks, ledger } = survey.evidence;
  return (ledger.header?.later ?? []).filter((name) => tasks.byName.has(name) && goal.jobs?.has(name) === false);
}

export function stillCancelled(
  { survey, goal }: Assessment,
  command: Header["command"],
  later: Tasks["uncounted"],
): string[] {
  const revived = (name: string): boolean =>
    later.some((job) => job.name === name) || (command === "submit" && !goal.jobs);
  return (survey.evidence.ledger.header?.laterCancelled ?? []).filter((name) => !revived(name));
}
