// Compares the tasks with the state. Jobs that are counted at run time make this go in rounds: their files can be read
// only once it is known that the job that makes them has ended, and is not about to run again.
import { decide, type Goal, type Wish, type Wishes } from "../status/run-reasons.js";
import { matchAttempts } from "../status/latest-attempts.js";
import { addDigests, digestOf } from "../store/digest.js";
import { Disk } from "../status/file-stats.js";
import { type Ledger, originOf } from "../store/history.js";
import type { Records } from "../store/records.js";
import { isInQueue, Survey } from "../status/task-states.js";
import { InputError } from "../system/errors.js";
import { forEachTask, type JobTasks, type Tasks } from "../tasks/task-graph.js";
import type { Ending } from "../tasks/file-cache.js";
import type { Observer } from "../status/queue.js";
import type { Settings, Source } from "./source.js";

export interface Scene {
  source: Source;
  settings: Settings;
  ledger: Ledger;
  records: Records;
  observer: Observer;
}

export interface Assessment {
  survey: Survey;
  wishes: Wishes;
  goal: Goal;
  disk: Disk;
  ended: Map<string, Ending>;
  /** Why files that a job has made could not be read. Only a user's own step throws this; the rest go on without them. */
  unreadable: InputError[];
}

/**
 * Without `goalFor`, it is only surveyed: no input or output is looked at. `looking` is the observer's look, if that is
 * still under way: the tasks are worked out meanwhile.
 */
export async function assess(
  scene: Scene,
  goalFor?: (tasks: Tasks) => Goal,
  looking?: Promise<void>,
): Promise<Assessment> {
  const { source, settings, ledger, records, observer } = scene;
  const makers = new Set(
    source.pipeline.sources.flatMap((each) => ("after" in each && each.after ? [each.after] : [])),
  );
  const disk = new Disk(ledger.layout.workdir, records);
  const ended = new Map<string, Ending>();
  const forced = new Map<string, Wish>();
  const unreadable: InputError[] = [];
  for (let tasks = await source.tasks(settings); ; tasks = await source.tasks(settings, ended)) {
    const evidence = { tasks, ledger, records, witness: observer, ...matchAttempts(tasks, ledger) };
    await looking;
    await records.load(evidence.latest.batches);
    let survey = new Survey(evidence);
    while (await observer.findCauses()) survey = new Survey(evidence);
    const goal: Goal = { ...(goalFor?.(tasks) ?? { mode: "status" }), forced: forced.size > 0 ? forced : undefined };
    const wishes = goalFor ? decide(survey, disk, goal) : { of: [], counts: new Map(), parked: [] };
    const last: Assessment = { survey, wishes, goal, disk, ended: new Map(ended), unreadable };
    let changed = false;
    for (const name of makers) {
      const job = tasks.byName.get(name);
      const ending = job && endingOf(job, last);
      if (ended.has(name) === (ending !== undefined)) continue;
      changed = true;
      if (ending) ended.set(name, ending);
      else ended.delete(name);
      // One of the tasks just counted wants an output that is missing. That must not be forgotten along with them.
      for (const each of ending ? [] : tasks.jobs) {
        forEachTask(each, (task) => {
          const wish = wishes.of[each.offset + task];
          if (wish?.kind === "output") forced.set(each.space.id(task), wish);
        });
      }
    }
    if (!changed) return last;
    if (goal.mode === "submit" || goal.mode === "resubmit") continue;
    for (const [name, error] of await dropUnreadable(scene, last.ended, ended)) {
      makers.delete(name);
      unreadable.push(error);
    }
  }
}

export function cannotCount({ message }: InputError): string {
  return `cannot count the jobs that are found at run time: ${message.split("\n")[0]}`;
}

/** Takes out of `ended` the jobs, new since `before`, whose files give an error. */
async function dropUnreadable(
  { source, settings }: Scene,
  before: ReadonlyMap<string, Ending>,
  ended: Map<string, Ending>,
): Promise<Map<string, InputError>> {
  const errors = new Map<string, InputError>();
  const errorOf = (): Promise<InputError | undefined> =>
    source.tasks(settings, ended).then(
      () => undefined,
      (error: unknown) => (error instanceof InputError ? error : Promise.reject(error)),
    );
  if (!(await errorOf())) return errors;
  const added = [...ended].filter(([name]) => !before.has(name));
  for (const [name] of added) ended.delete(name);
  for (const [name, ending] of added) {
    ended.set(name, ending);
    const error = await errorOf();
    if (!error) continue;
    ended.delete(name);
    errors.set(name, error);
  }
  return errors;
}

function endingOf(job: JobTasks, { survey, wishes, goal }: Assessment): Ending | undefined {
  if (goal.mode !== "status" && wishes.counts.has(job)) return undefined;
  const ending = { stamp: 0, succeeded: true };
  let begun = job.count === 0;
  let underWay = false;
  forEachTask(job, (task) => {
    const standing = goal.accept?.[job.offset + task] ? "done" : survey.standing[job.offset + task]!;
    const attempt = survey.evidence.latest.of(job.offset + task);
    begun ||= standing !== "new";
    underWay ||= standing === "owed" || isInQueue(standing);
    ending.succeeded &&= standing === "done";
    if (attempt) ending.stamp = addDigests(ending.stamp, digestOf(originOf(attempt)) + Number(standing === "done"));
  });
  return begun && !underWay ? ending : undefined;
}
