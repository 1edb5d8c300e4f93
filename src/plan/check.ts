// What a step may not do to a run as it stands.

import { type Analysis, analyze, type Scene } from "../engine/analyze.js";
import type { SchedulerName } from "../pipeline/model.js";
import { isInQueue } from "../status/task-states.js";
import { taskIdOf } from "../store/history.js";
import { InputError, SchedulerError } from "../system/errors.js";
import type { Planned } from "./arrays.js";

/** Asks only the run's own scheduler, so the refusal is the same whether or not the new one answers. */
export async function refuseChange(scene: Scene, scheduler: SchedulerName): Promise<void> {
  const { history, records, queue } = scene;
  const before = history.header?.scheduler ?? scheduler;
  if (before === scheduler) return;
  await queue.look(history, records);
  const [failure] = queue.failures.values();
  if (failure) throw failure;
  if (!(await analyze(scene)).taskStates.anyInQueue) return;
  const message = `tasks are still on their way on ${before}, so the scheduler cannot change to ${scheduler}`;
  throw new InputError(message, "Wait for them with flow wait, or stop them with flow cancel.");
}

export function refuseAccept({ taskStates, goal }: Analysis): void {
  const job = taskStates.evidence.tasks.deferred.find(({ name }) =>
    goal.acceptDeferred?.includes(name),
  );
  if (job) {
    const makers = job.after.join(", ");
    throw new InputError(
      `--accept: the tasks of "${job.name}" are not known until ${makers} is done`,
      `Run or accept ${makers} too.`,
    );
  }
  const number =
    goal.accept?.findIndex(
      (accepted, each) => accepted > 0 && isInQueue(taskStates.standing[each]!),
    ) ?? -1;
  if (number < 0) return;
  const id = taskIdOf(taskStates.evidence.latest.of(number)!);
  throw new InputError(`--accept: ${id} is on its way`, "Cancel it first, or wait for it.");
}

/** `spent` is set when the run has nothing in the queue but follow-ups and relays that have started, and counts those. */
export function refuseForRoom(
  { plan, waiting }: Planned,
  freeSlots: number,
  used: number,
  spent: number | undefined,
): void {
  const full = (lacking: string): SchedulerError =>
    new SchedulerError(
      "full",
      `your queue is full (${used} jobs), with no room ${lacking}; submit again when some have ended`,
    );
  if (freeSlots < 1 && plan.submissions.length > 0) throw full("even for a follow-up");
  if (
    spent === undefined ||
    used > spent ||
    waiting === 0 ||
    plan.drafts.some(({ kind }) => kind === "tasks")
  )
    return;
  // Every wave has its own follow-up beside it. Any other is about to leave the queue, and then there is more room.
  if (spent > 1) throw full("for a task");
  const message = `a cap of ${freeSlots + used} queued jobs leaves no room for a task beside flow's follow-up jobs`;
  throw new SchedulerError(
    "refused",
    `${message}; use "pack" or --until, so that less is queued at once`,
  );
}
