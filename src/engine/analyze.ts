// Compares the tasks with the state. Jobs that are counted at run time make this go in rounds: their files can be read
// only once it is known that the job that makes them has ended, and is not about to run again.

import { FileStats } from "../status/file-stats.js";
import { matchAttempts } from "../status/latest-attempts.js";
import type { QueueClient } from "../status/queue.js";
import {
  findTasksToRun,
  type Goal,
  type RunReason,
  type RunReasons,
} from "../status/run-reasons.js";
import { isInQueue, TaskStates } from "../status/task-states.js";
import { addDigests, digestOf } from "../store/digest.js";
import { attemptKeyOf, type RunHistory } from "../store/history.js";
import type { Records } from "../store/records.js";
import { InputError } from "../system/errors.js";
import type { ProducerResult } from "../tasks/file-cache.js";
import { forEachTask, type JobTasks, type TaskGraph } from "../tasks/task-graph.js";
import type { Params, PipelineSource } from "./source.js";

export interface Scene {
  source: PipelineSource;
  settings: Params;
  history: RunHistory;
  records: Records;
  queue: QueueClient;
}

export interface Analysis {
  taskStates: TaskStates;
  reasons: RunReasons;
  goal: Goal;
  fileStats: FileStats;
  ended: Map<string, ProducerResult>;
  /** Why files that a job has made could not be read. Only a user's own step throws this; the rest go on without them. */
  unreadable: InputError[];
}

/**
 * Without `goalFor`, it is only surveyed: no input or output is looked at. `looking` is the observer's look, if that is
 * still under way: the tasks are worked out meanwhile.
 */
export async function analyze(
  scene: Scene,
  goalFor?: (tasks: TaskGraph) => Goal,
  looking?: Promise<void>,
): Promise<Analysis> {
  const { source, settings, history, records, queue } = scene;
  const makers = new Set(
    source.pipeline.sources.flatMap((each) => ("after" in each && each.after ? [each.after] : [])),
  );
  const fileStats = new FileStats(history.paths.workdir, records);
  const ended = new Map<string, ProducerResult>();
  const forced = new Map<string, RunReason>();
  const unreadable: InputError[] = [];
  for (let tasks = await source.tasks(settings); ; tasks = await source.tasks(settings, ended)) {
    const evidence = { tasks, history, records, queue: queue, ...matchAttempts(tasks, history) };
    await looking;
    await records.load(evidence.latest.arrays);
    let taskStates = new TaskStates(evidence);
    while (await queue.findCauses()) taskStates = new TaskStates(evidence);
    const goal: Goal = {
      ...(goalFor?.(tasks) ?? { mode: "status" }),
      forced: forced.size > 0 ? forced : undefined,
    };
    const reasons = goalFor
      ? findTasksToRun(taskStates, fileStats, goal)
      : { of: [], counts: new Map(), blockedAtExpansion: [] };
    const last: Analysis = {
      taskStates,
      reasons,
      goal,
      fileStats,
      ended: new Map(ended),
      unreadable,
    };
    let changed = false;
    for (const name of makers) {
      const job = tasks.byName.get(name);
      const producerResult = job && producerResultOf(job, last);
      if (ended.has(name) === (producerResult !== undefined)) continue;
      changed = true;
      if (producerResult) ended.set(name, producerResult);
      else ended.delete(name);
      // One of the tasks just counted wants an output that is missing. That must not be forgotten along with them.
      for (const each of producerResult ? [] : tasks.jobs) {
        forEachTask(each, (task) => {
          const wish = reasons.of[each.offset + task];
          if (wish?.kind === "output") forced.set(each.taskIndex.id(task), wish);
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
  before: ReadonlyMap<string, ProducerResult>,
  ended: Map<string, ProducerResult>,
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
  for (const [name, producerResult] of added) {
    ended.set(name, producerResult);
    const error = await errorOf();
    if (!error) continue;
    ended.delete(name);
    errors.set(name, error);
  }
  return errors;
}

function producerResultOf(
  job: JobTasks,
  { taskStates, reasons, goal }: Analysis,
): ProducerResult | undefined {
  if (goal.mode !== "status" && reasons.counts.has(job)) return undefined;
  const producerResult = { version: 0, succeeded: true };
  let begun = job.count === 0;
  let underWay = false;
  forEachTask(job, (task) => {
    const standing = goal.accept?.[job.offset + task]
      ? "done"
      : taskStates.standing[job.offset + task]!;
    const attempt = taskStates.evidence.latest.of(job.offset + task);
    begun ||= standing !== "new";
    underWay ||= standing === "owed" || isInQueue(standing);
    producerResult.succeeded &&= standing === "done";
    if (attempt)
      producerResult.version = addDigests(
        producerResult.version,
        digestOf(attemptKeyOf(attempt)) + Number(standing === "done"),
      );
  });
  return begun && !underWay ? producerResult : undefined;
}
