// What a step may not do to a run as it stands.
import type { SchedulerName } from "../pipeline/model.js";
import type { Planned } from "./arrays.js";
import { taskIdOf } from "../store/history.js";
import { isInQueue } from "../status/task-states.js";
import { InputError, SchedulerError } from "../system/errors.js";
import { type Assessment, assess, type Scene } from "../engine/analyze.js";

/** Asks only the run's own scheduler, so the refusal is the same whether or not the new one answers. */
export async function refuseChange(scene: Scene, scheduler: SchedulerName): Promise<void> {
  const { ledger, records, observer } = scene;
  const before = ledger.header?.scheduler ?? scheduler;
  if (before === scheduler) return;
  await observer.look(ledger, records);
  const [failure] = observer.failures.values();
  if (failure) throw failure;
  if (!(await assess(scene)).survey.anyInQueue) return;
  const message = `tasks are still on their way on ${before}, so the scheduler cannot change to ${scheduler}`;
  throw new InputError(message, "Wait for them with flow wait, or stop them with flow cancel.");
}

export function refuseAccept({ survey, goal }: Assessment): void {
  const job = survey.evidence.tasks.uncounted.find(({ name }) => goal.acceptUncounted?.includes(name));
  if (job) {
    const makers = job.after.join(", ");
    throw new InputError(
      `--accept: the tasks of "${job.name}" are not known until ${makers} is done`,
      `Run or accept ${makers} too.`,
    );
  }
  const number = goal.accept?.findIndex((accepted, each) => accepted > 0 && isInQueue(survey.standing[each]!)) ?? -1;
  if (number < 0) return;
  const id = taskIdOf(survey.evidence.latest.of(number)!);
  throw new InputError(`--accept: ${id} is on its way`, "Cancel it first, or wait for it.");
}

/** `spent` is set when the run has nothing in the queue but follow-ups and relays that have started, and counts those. */
export function refuseForRoom({ plan, waiting }: Planned, room: number, used: number, spent: number | undefined): void {
  const full = (lacking: string): SchedulerError =>
    new SchedulerError(
      "full",
      `your queue is full (${used} jobs), with no room ${lacking}; submit again when some have ended`,
    );
  if (room < 1 && plan.submissions.length > 0) throw full("even for a follow-up");
  if (spent === undefined || used > spent || waiting === 0 || plan.drafts.some(({ kind }) => kind === "tasks")) return;
  // Every wave has its own follow-up beside it. Any other is about to leave the queue, and then there is more room.
  if (spent > 1) throw full("for a task");
  const message = `a cap of ${room + used} queued jobs leaves no room for a task beside flow's follow-up jobs`;
  throw new SchedulerError("refused", `${message}; use "pack" or --until, so that less is queued at once`);
}
