// What a user may not ask of a run as it stands.
import type { SchedulerName } from "../../pipeline/model.js";
import { taskIdOf } from "../../state/ledger.js";
import { isInQueue } from "../../state/survey.js";
import { InputError } from "../../system/errors.js";
import { type Assessment, assess, type Scene } from "../run/assess.js";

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
